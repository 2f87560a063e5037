"""Writing a table of patients for the user to open."""

import io
import re
from pathlib import Path

import polars as pl

from riskset.core.errors import InputError
from riskset.core.files import check_folder, replacing
from riskset.core.table_files import open_table

_FORMULA = r"^([=+@\t\r]|-[^\d]|-\d+[^\d])"  # A negative whole number is an id, not a sum.
# What follows the patient's id in the tables of `riskset cohort` and `riskset predict`.
_OUR_COLUMNS = r",index_date,entry,time,event,reason|(,index_date)?(,risk(_[\d.][^,]*)?)+"


def check_table_path(path: Path) -> None:
    """Refuse a path at which no CSV or Parquet file can be written, before any work is done."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot tell how to write {path}. End its name in .csv or .parquet.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    check_folder(path.parent)


def check_not_data(path: Path) -> None:
    """Refuse to write over a table, such as the records, unless it is a cohort or risks."""
    if not path.exists() or not path.stat().st_size:
        return
    try:
        file = open_table(path)
        ours = re.fullmatch(_OUR_COLUMNS, "".join(f",{name}" for name in file.columns[1:]))
        is_data = not ours and (file.typed or any(file.numbered_rows()))
    except InputError:  # Text may only need an option, such as its encoding.
        is_data = path.suffix.lower() == ".csv"
    if is_data:
        raise InputError(f"{path} holds another table, which is kept. Choose another name.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet. In CSV, text that a spreadsheet would run is led by an apostrophe."""
    check_table_path(path)
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(content := io.BytesIO())  # Polars has no OSError for a full disk.
            file.write(content.getbuffer())
        else:
            text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
            safe = table.with_columns(text.cast(pl.String).str.replace(_FORMULA, "'$1"))
            safe.columns = pl.Series(table.columns).str.replace(_FORMULA, "'$1").to_list()
            safe.write_csv(file)
