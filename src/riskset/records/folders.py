"""Finding the tables in a folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from riskset.core.errors import InputError, listing
from riskset.core.table_files import reading, suffix_of

# Where a format keeps tables one level down.
_SUBFOLDERS = {"mimic": "hosp", "meds": "metadata"}


def tables_in(folder: Path, format: str) -> dict[str, list[Path]]:
    """The files and subfolders that may be tables, by their name without its ending."""
    nested = folder / _SUBFOLDERS.get(format, "")
    found = defaultdict(list)
    with reading(folder):
        for path in sorted({*folder.iterdir(), *(nested.iterdir() if nested.is_dir() else ())}):
            suffix = suffix_of(path)
            if (suffix or path.is_dir()) and not path.name.startswith((".", "~$")):
                found[path.name.lower().removesuffix(suffix or "")].append(path)
    return dict(found)


def table_parts(candidates: Sequence[Path]) -> tuple[Path, list[Path]]:
    """A table's one file or folder, and the files that make it up."""
    path, *others = candidates
    if others:
        raise InputError(
            f"{path.parent} holds a table more than once, as "
            f"{listing(each.name for each in candidates)}. Keep one of them."
        )
    parts = [part for part in files_under(path) if suffix_of(part)]
    if not parts:
        raise InputError(f"The folder {path} holds no table files. Check it, or remove it.")
    return path, parts


def files_under(path: Path) -> list[Path]:
    """A file itself, or those of a folder, without the hidden ones and markers that tools leave."""
    if path.is_file():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        if not any(name.startswith((".", "_")) for name in file.relative_to(path).parts)
    )
