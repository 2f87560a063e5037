"""Which sheet of a workbook holds the table, and whether it holds all of it."""

import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from riskset.core import table_layout as layout
from riskset.core.errors import InputError, listing
from riskset.core.table_options import NoOptions, TableOptions

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_SHEET_CELLS = 100_000_000

_FULL = (65_536, 1_048_576)  # The rows that an old and a new sheet can hold.


def load_text(book: Any, path: Path, sheet: str, **how: Any) -> Any:
    """A sheet with its cells as text, from the first row."""
    _check_extent(path, book.sheet_names.index(sheet) + 1)
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string", **how)


def check_first_sheet(
    book: Any, path: Path, text: pl.DataFrame, header: Sequence[Any], options: TableOptions
) -> None:
    """Where no sheet was named, refuse a first one that is no table, or only part of one."""
    first, *others = book.sheet_names
    option = options.spelling("sheet")
    if len(header) < 2 and others and option:
        raise InputError(
            f"The first sheet of {path}, {first!r}, holds no table. Name one of "
            f"{listing(others, 15)} with {option}."
        )
    if more := [name for name in others if _continues(book, path, name, header, len(text))]:
        raise InputError(
            f"The table on sheet {first!r} of {path} seems to go on in {listing(more)}, with the "
            "same columns. Put all its rows on one sheet or in one CSV file, and delete the "
            f"other sheets.{options.offer('sheet')}"
        )


def other_sheets(path: Path, options: TableOptions | None = None) -> str:
    """Sentences to end a message about a missing column, if it may be on an unread sheet."""
    options = options or NoOptions()
    if options.sheet or path.suffix.lower() not in SUFFIXES:
        return ""
    import fastexcel

    first, *others = fastexcel.read_excel(path).sheet_names
    if not others:
        return ""
    return (
        f" Only the first sheet, {first!r}, was read. If the table is on another tab "
        f"({listing(others)}), move that tab to the front.{options.offer('sheet')}"
    )


def _continues(book: Any, path: Path, name: str, header: Sequence[Any], height: int) -> bool:
    """Whether a visible sheet has rows under the same header, or follows on from a full sheet."""
    import fastexcel

    with suppress(InputError, fastexcel.FastExcelError):  # It may be a chart, or vast.
        sheet = load_text(book, path, name, n_rows=layout.SAMPLE_ROWS)
        rows = [_names(row) for _, row in layout.numbered(sheet.to_polars().iter_rows())]
        overflow = height in _FULL and sheet.width == len(header)
        return sheet.visible == "visible" and (overflow or _names(header) in rows[:-1])
    return False


def _names(row: Sequence[Any]) -> set[str]:
    return {layout.folded(layout.text_of(cell)) for cell in row} - {""}


def _check_extent(path: Path, sheet: int) -> None:
    """The library allocates every cell up to the last, and aborts the process if it cannot."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as book:
        start = book.open(f"xl/worksheets/sheet{sheet}.xml").read(4096).decode("latin-1")
        if last := re.search(r'<dimension ref="\w+:(([A-Z]+)(\d+))"', start):
            width = sum(26**n * (ord(letter) - 64) for n, letter in enumerate(last[2][::-1]))
            if width * int(last[3]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"The sheet in {path} reaches to {last[1]}, and the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Copy the table to a new sheet, or save it as CSV."
                )
