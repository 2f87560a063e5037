"""Writing files so that a failure leaves what was there before."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from riskset.core.errors import InputError

_SCRATCH = ".riskset-"


def check_folder(folder: Path) -> None:
    """Refuse a folder that could be neither made nor written in, before any work is done."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, where a folder is needed. Choose another path.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"You may not write in {nearest}. Choose another folder.")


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
        if target.is_file():  # Its owner may have closed it to other users.
            shutil.copymode(target, draft)
        draft.replace(target)
