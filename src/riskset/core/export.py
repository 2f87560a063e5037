"""Writing a table of patients for the user to open."""

from pathlib import Path

import polars as pl

from riskset.core.errors import InputError
from riskset.core.files import replacing

_FORMULA = r"^([=+@\t\r]|-[^\d]|-\d+[^\d])"  # A negative whole number is an id, not a sum.


def check_table_path(path: Path) -> None:
    """Refuse a file name whose ending says neither CSV nor Parquet, before any work is done."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot tell how to write {path}. End its name in .csv or .parquet.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet. In CSV, text that a spreadsheet would run is led by an apostrophe."""
    check_table_path(path)
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(file)
        else:
            text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
            safe = table.with_columns(text.cast(pl.String).str.replace(_FORMULA, "'$1"))
            safe.columns = pl.Series(table.columns).str.replace(_FORMULA, "'$1").to_list()
            safe.write_csv(file)
