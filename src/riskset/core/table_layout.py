"""Finds a saved table's separator and header from its first rows.

The sniffers of DuckDB and of `csv` will not do: they take decimal commas for separators, a title
misleads them, and DuckDB's skips the rows above one that has a cell too many.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from riskset.core.errors import InputError

SAMPLE_SIZE, SAMPLE_ROWS = 4_000_000, 50

Row = Sequence[Any]

# The module has one limit for the whole process, which is less than a long clinical note.
csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_SIZE))


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Rows of cells, split as DuckDB splits them."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def folded(name: str) -> str:
    """A name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def text_of(cell: Any) -> str:
    """A cell as trimmed text, which is empty for a null or NaN."""
    return "" if cell is None or cell != cell else str(cell).strip()


def numbered(rows: Iterable[Row], skip: int = 0) -> Iterator[tuple[int, Row]]:
    """The rows that are not empty, after the first `skip`, numbered as a spreadsheet would."""
    return ((n, row) for n, row in enumerate(rows, 1) if n > skip and any(map(text_of, row)))


def separator_of(sample: str) -> str:
    """The mark that splits most rows into one number of cells; for a lone column, a comma."""

    def agreement(mark: str) -> int:
        width, count = _usual_width(islice(split(io.StringIO(sample), mark), SAMPLE_ROWS))
        return count if width > 1 else 0

    counts = {mark: agreement(mark) for mark in "\t;|,"}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","


def has_row_names(sample: str, separator: str, path: Path) -> bool:
    """Whether R's `write.table` wrote this, which gives its row numbers no cell in the header."""
    header, *rows = list(islice(split(io.StringIO(sample), separator), SAMPLE_ROWS)) or [[]]
    rows = [row for row in rows if any(map(text_of, row))]
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1] for row in rows):
        return False
    if re.match(rf'".*"\n"\d+"[{separator}]', sample):
        return True
    # Without R's quotes, any name may be the missing one. Fewer names may be a title.
    if len(header) > 2 and all(header) and any(map(_is_number, rows[0])):
        raise InputError(
            f"The header of {path} has one cell fewer than its rows, as when R writes row names. "
            "Save it with row.names = FALSE, or give every column a name."
        )
    return False


def header_of(rows: Iterable[Row], path: Path) -> tuple[int, Row]:
    """The first row that is neither empty nor a title (of a cell or two), and its position."""
    sample = list(islice(rows, SAMPLE_ROWS))
    width, _ = _usual_width(sample)
    filled = [sum(bool(text_of(cell)) for cell in row) for row in sample]
    fullest = max(
        (n for n, row in zip(filled, sample, strict=True) if len(row) == width), default=0
    )
    for position, (count, row) in enumerate(zip(filled, sample, strict=True)):
        unnamed_index = count == fullest - 1 and len(row) == width and not text_of(row[0])
        if count and (count >= fullest or unnamed_index or count > max(2, fullest / 2)):
            if any(filled[:position]) and sum(map(_is_number, row)) * 2 > count:
                raise InputError(
                    f"Row {position + 1} of {path} holds data, but no row above it names every "
                    "column. Give each column a name, and remove any title."
                )
            return position, row
    raise InputError(f"{path} is empty. A table needs at least a row of column names.")


def _is_number(cell: Any) -> bool:
    return re.fullmatch(r"[-+\d.,/]+", text_of(cell)) is not None


def _usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for _, row in numbered(rows))
    width = max(widths, key=lambda width: (widths[width] + (width > 1), width), default=0)
    return width, widths[width]
