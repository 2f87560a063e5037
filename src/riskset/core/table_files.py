"""Table files of each kind, opened as far as their column names and raw cells."""

import codecs
import csv
import gzip
import io
import re
import shutil
import tempfile
import weakref
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import duckdb
import polars as pl

from riskset.core import table_layout as layout
from riskset.core import table_quotes as quotes
from riskset.core import workbooks
from riskset.core.cells import BadCells
from riskset.core.errors import InputError, listing, plural, suggestion
from riskset.core.sql import connect, sql_name, sql_paths, sql_text
from riskset.core.table_layout import folded as folded
from riskset.core.table_options import NoOptions, TableOptions

MAX_COLUMNS = 20_000

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".psv")
_EXCEL = workbooks.SUFFIXES
_PARQUET = (".parquet", ".pq")
_STATISTICAL = {
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
}
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SUFFIXES = (*_TEXT, *(f"{suffix}.gz" for suffix in _TEXT), *_EXCEL, *_PARQUET, *_STATISTICAL)


def suffix_of(path: Path) -> str | None:
    """The ending that marks `path` as a table file, if it has one."""
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


class TableFile(ABC):
    """A file's header, and its cells as stored: text in a CSV file, typed in the others.

    Attributes
    ----------
    columns
        The trimmed names. A column without one is called `column_3`, by its position.
    typed
        Whether a program wrote the file with types, so that its text needs no cleaning.
    semicolons
        Whether they separate the cells, as they do where 1.234 is over a thousand.
    categories
        The columns that the file itself calls categorical.
    """

    columns: list[str]
    typed = semicolons = False
    categories: Collection[str] = ()

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path, self.options = path, options

    @abstractmethod
    def sql(self, connection: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> str:
        """What to select those columns from."""

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        """Those columns, in memory."""
        with connect() as connection, reading(self.path, options=self.options):
            names = ", ".join(map(sql_name, columns))
            return connection.sql(f"SELECT {names} FROM {self.sql(connection, columns)}").pl()

    def numbered_rows(self) -> Iterator[tuple[int, Sequence[Any]]]:
        """Each row of data that is not empty, with the number that its user would see."""
        return layout.numbered(self.frame(self.columns).iter_rows())

    def refusal(self, column: str, bad: BadCells, count: int) -> InputError:
        """The error for `count` rows of a column whose cells a rule could not read."""
        position, values = self.columns.index(column), set(bad.values)
        found = (
            row for row, cells in self.numbered_rows() if layout.text_of(cells[position]) in values
        )
        first = next(found, None)
        where = "" if first is None else f" ({'first in ' if count > 1 else ''}row {first:,})"
        return InputError(
            f"Column {column!r} of {self.path} holds {listing(bad.values, 3)} in "
            f"{plural(count, 'row')}{where}. {bad.problem}{self.options.offer(*bad.options)}"
        )

    def _name_columns(self, header: Sequence[Any]) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{self.path} has too many columns: the limit is {MAX_COLUMNS:,}. "
                "Keep the ones that you need."
            )
        names = (" ".join(layout.text_of(name).split()) for name in header)
        self.columns = [name or f"column_{number}" for number, name in enumerate(names, 1)]
        counts = Counter(name.casefold() for name in self.columns)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                f"{self.path} has several columns named {listing(repeated)}. Rename them, and "
                "check that the table has a header row."
            )


def open_table(
    path: str | Path, options: TableOptions | None = None, scratch: Path | None = None
) -> TableFile:
    """Open a table by its ending; anything unknown is taken for delimited text."""
    path, options = Path(path), options or NoOptions()
    suffix = suffix_of(path)
    with reading(path, options=options):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the table's file.")
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
        if suffix in _EXCEL:
            return Workbook(path, options)
        if suffix in _PARQUET:
            return Parquet(path, options)
        if suffix in _STATISTICAL:
            return Statistical(path, options)
        return Delimited(path, options, scratch)


@contextmanager
def reading(
    path: Path, *errors: type[Exception], options: TableOptions | None = None
) -> Iterator[None]:
    """Turn a library's complaint about a file into an `InputError`."""
    complaints: tuple[type[Exception], ...]
    complaints = (duckdb.Error, OSError, EOFError, UnicodeError, zlib.error, csv.Error, *errors)
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(
            f"{path} does not fit in memory. Keep the columns that you need; or, for "
            "records, raise memory_limit."
        ) from None
    except complaints as error:
        # Not chained, and not quoted in full: DuckDB prints the patient's row.
        cause = _cause(error, options or TableOptions())
        raise InputError(f"Could not read {path}. {cause}") from None


def _cause(error: Exception, options: TableOptions) -> str:
    message = getattr(error, "strerror", None) or str(error)
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f"Row {int(line[1]):,}" if line else "It"
    if isinstance(error, UnicodeError) or "Invalid unicode" in message:
        problem = f"{where} is not text in the expected encoding. Save it as CSV in UTF-8."
        return problem + options.offer("encoding")
    if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        more = "more" if int(widths[2]) > int(widths[1]) else "fewer"
        return (
            f"{where} has {more} cells than the header's {widths[1]}. Remove notes below the "
            "table, put quotes around text that holds the separator, and check that the file "
            "is complete."
        )
    if "Maximum line size" in message or "larger than field limit" in message:
        row = where if line else "A row"
        return f"{row} is over 2 MB long. Look for a quote that is never closed, or use Parquet."
    if line or "CSV Parser state machine" in message:
        return f"{where} is malformed. Look for a quote that is never closed, or mixed line ends."
    return f"{message.strip().splitlines()[0].rstrip('.')}. Check it, or export it again."


def _encoding_of(sample: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252. Given more to choose from, the library misreads Zürich."""
    from charset_normalizer import from_bytes

    known = ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(sample, cp_isolation=known, threshold=10, preemptive_behaviour=False)
    # Its own first choice turns ≥ into â‰¥. Bytes do not form UTF-8 by accident.
    best = max(matches, key=lambda match: match.multi_byte_usage, default=None)
    if best is None or "\0" in str(best):
        raise UnicodeError
    return best.encoding


def _open(path: Path, mode: str, **how: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **how)


class Delimited(TableFile):
    """CSV and its relatives, perhaps gzipped. Python parses only a sample."""

    quoted = True

    def __init__(self, path: Path, options: TableOptions, scratch: Path | None) -> None:
        super().__init__(path, options)
        self._scratch = scratch
        with _open(path, "rb") as file:
            start = file.read(layout.SAMPLE_SIZE)
        if len(start) == layout.SAMPLE_SIZE:
            start = start[: start.rfind(b"\n")]  # Never half a letter.
        self._encoding = codecs.lookup(options.encoding or _encoding_of(start)).name
        mixed_ends = 0 < start.count(b"\r\n") < start.count(b"\n")
        self._untidy = mixed_ends or re.search(rb"\n +\t*\r?(\n|$)", start) is not None
        with self._text() as text:
            sample = text.read(layout.SAMPLE_SIZE)
        self.delimiter = layout.separator_of(sample)
        self.semicolons = self.delimiter == ";"
        rows = layout.split(io.StringIO(sample), self.delimiter)
        self._row_names = layout.has_row_names(sample, self.delimiter, path)
        self._header, names = (
            (0, ["", *next(rows)]) if self._row_names else layout.header_of(rows, path)
        )
        self._name_columns(names)

    def sql(self, connection: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> str:
        if self.quoted and self._stray_quote:
            raise InputError(
                f"Row {self._stray_quote:,} of {self.path} has a cell that begins with a quote "
                '("), which would swallow the rows below it up to the next quote. Remove that '
                "quote, or export the table with its text in quotes, or as Parquet."
            )
        types = ", ".join(f"{sql_text(name)}: 'VARCHAR'" for name in self.columns)
        quote = sql_text('"' if self.quoted else "")
        return (
            f"read_csv({sql_paths([self._uniform])}, auto_detect = false, columns = {{{types}}}, "
            f"delim = {sql_text(self.delimiter)}, quote = {quote}, escape = {quote}, "
            f"header = {not self._row_names}, skip = {self._header + self._row_names}, "
            "hive_partitioning = false)"
        )

    def numbered_rows(self) -> Iterator[tuple[int, Sequence[Any]]]:
        with reading(self.path, options=self.options), self._text() as text:
            yield from layout.numbered(layout.split(text, self.delimiter), skip=self._header + 1)

    def _text(self) -> IO[str]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        return _open(self.path, "rt", encoding=encoding)

    @cached_property
    def _stray_quote(self) -> int | None:
        """The first row whose quote hides other rows, if there is one."""
        shape = self.delimiter, len(self.columns)
        with _open(self._uniform, "rb") as file:
            if not quotes.may_hide_rows(file, *shape):
                return None
        with self._text() as text:
            return quotes.first_stray(layout.split(text, self.delimiter), *shape)

    @cached_property
    def _uniform(self) -> Path:
        """The file, or a copy for DuckDB: UTF-8, one kind of line end, no line of spaces."""
        if self._encoding == "utf-8" and not self._untidy:
            return self.path
        folder = Path(tempfile.mkdtemp(prefix="riskset-", dir=self._scratch))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy = folder / "table.csv"
        with self._text() as text, copy.open("w", encoding="utf-8") as out:
            out.writelines("\n" if line.isspace() else line for line in text)
        return copy


class Parquet(TableFile):
    """A Parquet file, or a folder of them, scanned in place."""

    typed = True

    def __init__(self, path: Path, options: TableOptions, parts: Sequence[Path] = ()) -> None:
        import pyarrow as pa
        from pyarrow.parquet import read_schema

        super().__init__(path, options)
        self._scan = f"read_parquet({sql_paths(parts or [path])}, union_by_name = true"
        self._scan += ")" if parts else ", hive_partitioning = false)"
        with connect() as connection, reading(path, pa.ArrowException):
            stored = connection.sql(f"FROM {self._scan}")
            self._name_columns(stored.columns)
            types = dict(zip(self.columns, map(str, stored.types), strict=True))
            # DuckDB sees no categories, and takes a data frame's durations for whole numbers.
            schema = read_schema((parts or [path])[0].absolute())
        self.categories = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        self._seconds = {
            name: f"epoch({sql_name(name)})" for name in types if types[name] == "INTERVAL"
        } | {
            field.name: f"{sql_name(field.name)} / {_TICKS[field.type.unit]}"
            for field in schema
            if pa.types.is_duration(field.type)
        }

    def sql(self, connection: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> str:
        source = f"{self._scan} AS stored({', '.join(map(sql_name, self.columns))})"
        days = [
            f"{self._seconds[name]} / 86400 AS {sql_name(name)}"
            for name in columns
            if name in self._seconds
        ]
        return f"(SELECT * REPLACE ({', '.join(days)}) FROM {source})" if days else source


class _InMemory(TableFile):
    """A file that a library other than DuckDB reads."""

    @abstractmethod
    def frame(self, columns: Sequence[str]) -> pl.DataFrame: ...

    def sql(self, connection: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> str:
        connection.register(f"file_{id(self)}", self.frame(columns).to_arrow())
        return f"file_{id(self)}"


class Workbook(_InMemory):
    """One sheet of an Excel or OpenDocument workbook."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        import fastexcel

        super().__init__(path, options)
        with reading(path, fastexcel.FastExcelError):
            book = fastexcel.read_excel(path)
            sheet = options.sheet or book.sheet_names[0]
            if sheet not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}"
                )
            self._text = workbooks.load_text(book, path, sheet).to_polars()
            self._header, names = layout.header_of(self._text.iter_rows(), path)
            self._name_columns(names)
            if not options.sheet:
                workbooks.check_first_sheet(book, path, self._text, names, options)
            typed = book.load_sheet(sheet, header_row=self._header, schema_sample_rows=None)
            self._typed = typed.to_polars()

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame(self._column(name) for name in columns)

    def numbered_rows(self) -> Iterator[tuple[int, Sequence[Any]]]:
        return layout.numbered(self._text.iter_rows(), skip=self._header + 1)

    def _column(self, name: str) -> pl.Series:
        """Cells go by the rules for text, except numbers, which text would round."""
        text = self._text.to_series(self.columns.index(name))[self._header + 1 :]
        typed = self._typed.to_series(self.columns.index(name))
        exact = typed.dtype.is_float() and typed.null_count() == text.null_count()
        return (typed if exact else text).alias(name)


class Statistical(_InMemory):
    """SAS, Stata and SPSS files. Value labels are not applied: 1 stays 1."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        super().__init__(path, options)
        # Alone of these, a transport file does not count its rows; but it comes in blocks of 80.
        if path.suffix.lower() == ".xpt" and path.stat().st_size % 80:
            raise InputError(f"{path} is cut short, or is no SAS transport file. Export it again.")
        self._stored = self._read(metadataonly=True)[1].column_names
        self._name_columns(self._stored)

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        names = {self._stored[self.columns.index(name)]: name for name in columns}
        frame, meta = self._read(usecols=list(names))
        short = [name for name in names if meta.readstat_variable_types[name] == "float"]
        return frame.select(list(names)).cast(dict.fromkeys(short, pl.Float32)).rename(names)

    def _read(self, **how: Any) -> Any:
        import pyreadstat

        read = getattr(pyreadstat, f"read_{_STATISTICAL[self.path.suffix.lower()]}")
        with reading(self.path, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
            return read(self.path, encoding=self.options.encoding, output_format="polars", **how)
