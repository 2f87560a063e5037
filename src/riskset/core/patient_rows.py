"""A ready table's patient ids, and the check that no patient is counted twice."""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from riskset.core import cells
from riskset.core.errors import InputError
from riskset.core.table_files import TableFile, folded
from riskset.core.tables import file_rows, filled_rows, find_column

ID_NAMES = ("patient_id", "subject_id", "person_id", "id", "pid", "patid", "eid", "mrn")

_MANY, _ENOUGH_COLUMNS, _NEARLY_ALL = 20, 30, 0.9


def id_columns(columns: Iterable[str]) -> list[str]:
    """The columns that are called like a patient's id, the likeliest first."""
    usual = list(map(folded, ID_NAMES))
    found = [name for name in columns if folded(name) in usual]
    return sorted(found, key=lambda name: usual.index(folded(name)))


def is_serial_number(column: pl.Series) -> bool:
    """Whether whole numbers all differ, though a measurement of that spread would often repeat.

    Row numbers and ids often follow the outcome, as when a file was sorted by it.
    """
    if not column.dtype.is_integer() or column.has_nulls() or column.n_unique() < len(column):
        return False
    return bool(len(column) ** 2 / 2 > _MANY * np.ptp(column.to_numpy().astype(float)))


def check_one_row_each(file: TableFile, used: Collection[str], patient: str | None) -> None:
    """Refuse repeated ids or, without ids, copied rows. `used` columns have another role."""
    if patient:
        ids = [find_column(file.columns, patient, file.path, file.options)]
    else:
        ids = [name for name in id_columns(file.columns) if name not in used]
    if not ids:
        refuse_copies(file, filled_rows(file, [*file.columns[:_ENOUGH_COLUMNS], *used]))
        return
    written = filled_rows(file, ids[:1]).to_series()
    known = cells.without_missing(written, file.options.missing).is_not_null()
    if written.dtype == pl.String:  # Ids that a spreadsheet has rounded no longer tell.
        known &= ~written.str.contains(r"^\d([.,]\d+)?E\+\d+$")
    if (again := known & ~written.is_first_distinct()).any():
        raise InputError(
            f"Column {written.name!r} repeats an earlier id in "
            f"{file_rows(file.path, again, file.options)}, so those patients would count twice. "
            "Keep one row for each. If that column is not the patient's id, rename it, or name "
            "the right one with --id."
        )


def refuse_copies(file: TableFile, rows: pl.DataFrame) -> None:
    """Refuse equal rows, unless different patients could well have given them."""
    rows = rows.select(~pl.selectors.nested())
    hashes = rows.hash_rows()
    first, counts = hashes.is_first_distinct(), hashes.unique_counts()
    if first.all() or len(counts) <= _MANY:
        return
    doubled = (counts == 2).sum() > _NEARLY_ALL * len(counts)
    if doubled or any(map(_is_identifier, rows.filter(first))):
        raise InputError(
            f"An earlier row is repeated in {file_rows(file.path, ~first, file.options)}, so "
            "those patients would count twice. Remove the copies. If they are different "
            "patients, add a column of ids called patient_id."
        )


def _is_identifier(column: pl.Series) -> bool:
    """Whether it numbers the rows, perhaps behind letters, as in P0012."""
    digits = column.cast(pl.String, strict=False).str.extract(r"^[\p{L} _-]*(\d+)(\.0)?$")
    return is_serial_number(digits.cast(pl.Int64, strict=False))
