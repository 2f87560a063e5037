"""Writing files so that a failure leaves what was there before."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from riskset.core.errors import InputError

_SCRATCH = ".riskset-"


@contextmanager
def staging(folder: Path, target: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, from which finished files can be renamed into place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        final = Path(*(part for part in target.parts if not part.startswith(_SCRATCH)))
        raise InputError(
            f"Could not write {final}: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only if the block succeeds."""
    target = Path(path)
    with staging(target.parent, target) as scratch:
        draft = scratch / target.name
        yield draft
        draft.replace(target)
