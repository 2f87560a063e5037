"""The one reader for ready tables, review sheets and code lists."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import polars as pl

from riskset.core import cells
from riskset.core.arrays import LOCATOR
from riskset.core.errors import InputError, listing, plural, suggestion
from riskset.core.labels import one_case, parse_labels
from riskset.core.table_files import Parquet, TableFile, Workbook, folded, open_table
from riskset.core.table_options import TableOptions
from riskset.core.workbooks import other_sheets

__all__ = ["TableOptions", "file_rows", "find_column", "read_table", "yes_no"]

_MANY = 10  # More distinct numbers than a column of categories usually has.
_MOST_CODES = 20  # With more, models take a column of digits for a measurement.
_ANSWERS = dict.fromkeys(["1", "01", "1.0", "y", "yes", "t", "true"], True)
_ANSWERS |= dict.fromkeys(["0", "00", "0.0", "n", "no", "f", "false"], False)


def read_table(
    path: str | Path | TableFile,
    *,
    text: Collection[str] | bool = (),
    ids: Collection[str] = (),
    categories: Collection[str] = (),
    numbers: Collection[str] = (),
    dates: Collection[str] = (),
    columns: Collection[str] | None = None,
    options: TableOptions | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file as people save it.

    Title rows and empty rows are skipped. A column becomes numbers, dates, true/false or text
    by what it holds, and anything doubtful is an `InputError`. Columns keep the file's names;
    the arguments match them whatever their case and spaces.

    Parameters
    ----------
    text
        Columns to keep as text, such as codes; True for all. Only an empty cell
        is missing in them, as `NA` may be sodium.
    ids
        Identifiers: text too, in which `NA` is missing and `12.0` is `12`.
    categories
        The same, but `Yes` and `yes` are one.
    numbers
        Columns that cannot be codes, so that `08` is 8.
    dates
        Columns that must be dates, which lets 20200403 be one.
    columns
        Read only these, which must exist. The other arguments may name absent columns.
    options
        What the user said about the file. Without them, a message offers none as a remedy.
    """
    file = path if isinstance(path, TableFile) else open_alone(path, options)
    wanted = [find_column(file.columns, name, file.path, file.options) for name in columns or ()]
    table = parse_columns(
        file,
        wanted or file.columns,
        text=text,
        ids=[*ids, *categories],
        numbers=numbers,
        dates=dates,
    )
    exact, levels = set(map(folded, ids)), set(map(folded, categories))
    return table.with_columns(
        parse_labels(own) if folded(own.name) in exact else _levels(own, file.options)
        for own in table.select(pl.col(pl.String))
        if folded(own.name) in exact or folded(own.name) in levels
    )


def open_alone(path: str | Path, options: TableOptions | None = None) -> TableFile:
    """Open a file whose options are about no other, and so must all apply to it."""
    file = open_table(path, options)
    if file.options.encoding and isinstance(file, Workbook | Parquet):
        raise InputError(f"{path} is not a text file, so it needs no encoding. Remove that option.")
    if file.options.sheet is not None and not isinstance(file, Workbook):
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove that option.")
    for name in file.options.keep_case:
        find_column(file.columns, name, file.path, file.options)
    return file


def parse_columns(
    file: TableFile,
    columns: Iterable[str],
    *,
    text: Collection[str] | bool = (),
    ids: Collection[str] = (),
    numbers: Collection[str] = (),
    dates: Collection[str] = (),
) -> pl.DataFrame:
    """`read_table` for a file that is already open, with `columns` as it spells them."""
    raw = filled_rows(file, columns)
    _refuse_totals(file, raw)

    text = raw.columns if text is True else text or ()
    named = {"numbers": numbers, "categories": file.categories}
    named |= {"text": text, "dates": dates, "ids": ids}
    kinds = {folded(name): kind for kind, names in named.items() for name in names}
    # A code such as 428.0 says nothing of how the file writes its numbers.
    evidence = [own for own in raw if kinds.get(folded(own.name)) in (None, "numbers", "dates")]
    reader, parsed = _Reader(file, evidence), []
    for number, column in enumerate(raw, 1):
        if column.name == f"column_{number}" and column.null_count() == len(column):
            continue
        try:
            parsed.append(reader.read(column, kinds.get(folded(column.name))))
        except cells.BadCells as bad:
            count = int(column.cast(pl.String).is_in(bad.values).sum())
            raise file.refusal(column.name, bad, count) from None
    return pl.DataFrame(parsed)


def filled_rows(file: TableFile, columns: Iterable[str]) -> pl.DataFrame:
    """Those columns as stored, but trimmed, and without the rows that are wholly empty."""
    columns = list(dict.fromkeys(columns))
    # Polars would take these names for patterns.
    if odd := [name for name in columns if re.fullmatch(r"\*|\^.*\$", name)]:
        raise InputError(f"A column cannot be called {listing(odd)}. Rename it in {file.path}.")
    raw = _trimmed(file, columns)
    filled = _is_filled(raw)
    # A row may be empty in these columns only, and is then still a row.
    if not filled.all() and raw.width < len(file.columns):
        filled = _is_filled(_trimmed(file, file.columns))
    return raw.filter(filled)


def _refuse_totals(file: TableFile, raw: pl.DataFrame) -> None:
    """A spreadsheet's row of sums would pass for one more patient."""
    first = raw.to_series()
    if first.dtype == pl.String and len(first) > 1:
        is_total = first.str.contains("(?i)^(grand )?(totals?|sum):?$")
        if is_total[-1] and is_total.sum() == 1:
            raise InputError(f"The last row of {file.path} is headed {first[-1]!r}. Remove it.")


def _trimmed(file: TableFile, columns: Sequence[str]) -> pl.DataFrame:
    return file.frame(columns).with_columns(
        pl.selectors.string().str.strip_chars().replace("", None),
        pl.selectors.float().fill_nan(None),
    )


def _is_filled(rows: pl.DataFrame) -> pl.Series:
    return rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()


class _Reader:
    """Types the columns of one file. What one column leaves open, the others may settle."""

    def __init__(self, file: TableFile, evidence: Sequence[pl.Series]) -> None:
        self._file, self._options, self._evidence = file, file.options, evidence

    def read(self, column: pl.Series, kind: str | None) -> pl.Series:
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            return column
        if kind == "text":
            return cells.parse_identifiers(column, code=True)
        if self._options.missing:
            column = cells.without_missing(column, self._options.missing)
        if kind == "categories":
            return _levels(cells.without_missing(column), self._options).cast(pl.Categorical)
        if column.dtype != pl.String and not (kind == "dates" and column.dtype.is_numeric()):
            return cells.parse_identifiers(column) if kind == "ids" else _stored(column)
        if kind in (None, "numbers"):
            return self._infer(column, may_be_codes=kind is None)
        column = cells.without_missing(cells.parse_identifiers(column))
        return column if kind == "ids" else self._dates(column)

    def _infer(self, column: pl.Series, *, may_be_codes: bool) -> pl.Series:
        # Most columns hold plain numbers, which one cast reads; and in a wide table, counts.
        counts = column.cast(pl.Int32, strict=False)
        if counts.cast(pl.String).equals(column):
            return counts.cast(pl.Int64)
        numbers = column.cast(pl.Float64, strict=False).fill_nan(None)
        if numbers.null_count() > column.null_count():
            column = cells.without_missing(column)
        if may_be_codes and _has_codes(column):
            _refuse_stray_zeros(column)
            return column
        if numbers.null_count() == column.null_count() and not self._may_group_by_points(column):
            return _narrowed(numbers)

        distinct = column.drop_nulls().unique(maintain_order=True)
        if _mostly(column, distinct.filter(cells.looks_like_date(distinct))):
            return self._dates(column)
        if distinct.str.to_lowercase().is_in(["true", "false"]).all():
            return column.str.to_lowercase() == "true"
        is_number = cells.looks_like_number(distinct)
        if _mostly(column, distinct.filter(is_number)):
            problem = "The rest of the column is numbers. Correct or empty those cells."
            cells.refuse(distinct, ~is_number, problem, "missing", "categories")
            return self._numbers(column, distinct)
        has_unit = cells.has_unit(distinct)
        if has_unit.sum() > _MANY and _mostly(column, distinct.filter(has_unit | is_number)):
            cells.refuse(distinct, has_unit, "Write numbers without their unit.", "categories")
        return _levels(column, self._options)

    def _may_group_by_points(self, column: pl.Series) -> bool:
        """Whether 1.234 might be over a thousand in a column that reads as plain numbers."""
        doubtful = column.str.contains(cells.EITHER_MARK).sum()
        if not doubtful or self._options.decimal:
            return bool(doubtful)
        if column.str.contains(".", literal=True).sum() > doubtful:
            return False
        return self._file.semicolons or self._file_mark == ","

    def _numbers(self, column: pl.Series, distinct: pl.Series) -> pl.Series:
        mark = self._options.decimal or cells.decimal_mark(distinct)
        # Without semicolons, a 1,2 elsewhere may be a list: too little to make 1.234 a thousand.
        if mark is None and (self._file.semicolons or distinct.str.contains(",").any()):
            mark = self._file_mark
        return _narrowed(column.replace_strict(distinct, cells.parse_numbers(distinct, mark)))

    def _dates(self, column: pl.Series) -> pl.Series:
        distinct = column.drop_nulls().unique(maintain_order=True)
        order = self._options.date_order or cells.date_order(distinct)
        if order is None and not distinct.str.contains(r"^\d{4}").all():
            order = self._file_order
        times = cells.parse_times(distinct, order)
        return _stored(column.replace_strict(distinct, times, default=None).cast(times.dtype))

    @cached_property
    def _all_cells(self) -> pl.Series:
        return cells.stacked([own.unique() for own in self._evidence if own.dtype == pl.String])

    @cached_property
    def _file_mark(self) -> str | None:
        return cells.decimal_mark(self._all_cells)

    @cached_property
    def _file_order(self) -> str | None:
        return cells.date_order(self._all_cells)


def _has_codes(column: pl.Series) -> bool:
    """Whether reading the column as numbers would lose leading zeros or last digits."""
    return bool(column.str.contains(rf"{cells.PADDED}|^\d{{{cells.EXACT_DIGITS + 1},}}$").any())


def _refuse_stray_zeros(column: pl.Series) -> None:
    """Codes are padded alike. A 02 beside 2, or a rare one beside 1 and 3, may be a number."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    numbers, padded = distinct.cast(pl.Float64, strict=False), distinct.str.contains(cells.PADDED)
    if numbers.has_nulls():
        return
    twice = len(distinct) <= _MOST_CODES and numbers.is_duplicated().filter(padded).any()
    rare = column.str.contains(cells.PADDED).sum() * 2 < column.count()
    if twice or (rare and distinct.str.contains("^[1-9]$").any()):
        problem = "Leading zeros mark a code, but other cells have none. Write all in one way."
        cells.refuse(distinct, padded, problem, "categories")


def refuse_padded_numbers(
    columns: Iterable[pl.Series], path: Path, options: TableOptions | None = None
) -> None:
    """Refuse predictors that only leading zeros made text, with too many values for codes."""
    for column in (own for own in columns if own.dtype == pl.String):
        padded = column.str.contains(cells.PADDED)
        numbers = column.drop_nulls().unique().cast(pl.Float64, strict=False)
        if padded.any() and numbers.count() > max(_MOST_CODES, numbers.null_count()):
            raise InputError(
                f"Column {column.name!r} has leading zeros, as in {column.filter(padded)[0]!r}, in "
                f"{file_rows(path, padded, options)}, so it may hold codes. If it holds numbers, "
                f"remove the zeros.{options.offer('categories') if options else ''}"
            )


def _levels(column: pl.Series, options: TableOptions) -> pl.Series:
    labels = parse_labels(column)
    return labels if folded(column.name) in map(folded, options.keep_case) else one_case(labels)


def _mostly(column: pl.Series, fitting: pl.Series) -> bool:
    """Whether all but these distinct values are strays: a minority, or a word or two among many."""
    if column.is_in(fitting.implode()).sum() * 2 > column.count():
        return True
    return len(fitting) > _MANY and column.drop_nulls().n_unique() - len(fitting) <= 3


def _narrowed(numbers: pl.Series) -> pl.Series:
    if not numbers.count() or not numbers.equals(numbers.floor()):
        return numbers
    return numbers.cast(pl.Int64) if (numbers.abs() < 10**cells.EXACT_DIGITS).all() else numbers


def _stored(column: pl.Series) -> pl.Series:
    """One type for the same values, whichever kind of file held them."""
    if column.dtype == pl.Float32:
        column = column.cast(pl.String).cast(pl.Float64)  # Widened, 7.1 would be 7.0999999.
    if column.dtype.is_float() or column.dtype.is_decimal():
        return _narrowed(column.cast(pl.Float64))
    if column.dtype == pl.Datetime:
        column = column.dt.replace_time_zone(None).cast(pl.Datetime("us"))
        return column.dt.date() if (column == column.dt.truncate("1d")).all() else column
    return column


def find_column(
    columns: Iterable[str],
    name: str,
    table: str | Path = "The table",
    options: TableOptions | None = None,
) -> str:
    """The table's own spelling of `name`, whatever its case, spaces and underscores."""
    known = list(columns)
    found = [name] if name in known else [each for each in known if folded(each) == folded(name)]
    if not found:
        tabs = other_sheets(table, options) if isinstance(table, Path) else ""
        raise InputError(f"{table} has no column {name!r}. {suggestion(name, known)}{tabs}")
    if len(found) > 1:
        raise InputError(f"{table} has columns {listing(found)}. Say which one {name!r} means.")
    return found[0]


def file_rows(path: str | Path, mask: Iterable[bool], options: TableOptions | None = None) -> str:
    """Count the marked rows of what `read_table` gave, and say where they are in the file.

    As in `2 rows (rows 5, 19 of review.csv)`, numbered as a spreadsheet shows them.
    """
    marks = [bool(mark) for mark in mask]
    rows = zip(marks, open_table(path, options).numbered_rows(), strict=False)
    first = list(islice((number for mark, (number, _) in rows if mark), 5))
    count = sum(marks)
    where = f"{'row' if count == 1 else 'rows'} {listing(first)}{', ...' if count > 5 else ''}"
    return f"{plural(count, 'row')} ({where} of {path})"


@contextmanager
def numbered_as_in(file: TableFile, count: int) -> Iterator[None]:
    """Within this, messages about the file's `count` rows give its row numbers, not positions."""
    token = LOCATOR.set((count, partial(file_rows, file.path, options=file.options)))
    try:
        yield
    finally:
        LOCATOR.reset(token)


def yes_no(
    column: pl.Series, path: str | Path | None = None, options: TableOptions | None = None
) -> pl.Series:
    """Read yes/no, y/n, true/false or 1/0 in any case. Missing stays missing.

    Given the `path` that the column came from, an error names the rows of that file.
    """
    written = column.cast(pl.String).str.strip_chars()
    words = cells.without_missing(written, options.missing if options else ()).str.to_lowercase()
    answers = words.replace_strict(_ANSWERS, default=None, return_dtype=pl.Boolean)
    bad = answers.is_null() & words.is_not_null()
    if bad.any():
        where = file_rows(path, bad, options) if path else plural(int(bad.sum()), "row")
        raise InputError(
            f"Column {column.name!r} holds {listing(written.filter(bad).unique().sort(), 3)} in "
            f"{where}. Write yes or no (or 1 or 0), or leave the cell empty."
        )
    return answers
