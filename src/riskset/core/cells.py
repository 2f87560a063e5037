"""How the text in a table's cells becomes numbers, dates and identifiers.

Each rule takes a column of trimmed text, and either reads every cell or raises `BadCells`.
"""

from collections.abc import Iterable, Sequence

import polars as pl

MISSING = ("", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n")
"""What statistical packages, spreadsheets and databases write for a missing value."""

EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""A number whose one separator may mark decimals or thousands."""

PADDED = r"^0\d+(\.\d+)?$"
"""A code, or a number with leading zeros."""

FLOAT_FORM = r"^\d+\.0$|^\d(\.\d+)?[eE]\+\d+$"
"""An integer that has been through a floating-point number."""

# Digits that survive a double and a spreadsheet; and the most that Excel shows in full.
EXACT_DIGITS, _SHOWN_DIGITS = 15, 11

_GAPS = "[ \u00a0\u202f'’]"
_NUMBER = {
    ".": r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$",
    ",": r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?$",
}
_UNIT_AFTER = r"^[+-]?\d[\d.,]*\s?([%€]|[\p{L}°][\p{L}/.]*[2²]?)$"
_UNIT_BEFORE = r"^([$€£¥])\s?\d[\d.,]*$"
_FIELDS = ("year", "month", "day", "first", "other", "hour", "minute", "second", "half")
_CLOCK = (
    r"(?:[t :,]+(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,]\d+)?)? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|[+-]\d\d(?::?\d\d)?)?)?$"
)
_DATES = (
    r"^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)",
    r"^(?<first>\d\d?)[-/.] ?(?<other>\d\d?)[-/.] ?(?<year>\d{4})",
    r"^(?<day>\d\d?)[-/. ]*(?<month>[a-z]{3,9})[-/., ]*(?<year>\d{4})",
    r"^(?<month>[a-z]{3,9})\.? (?<day>\d\d?),? (?<year>\d{4})",
    r"^(?<year>(?:18|19|2\d)\d\d)(?<month>\d\d)(?<day>\d\d)",
)
_SHORT_YEAR = r"^(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.|\d\d?[- ]?[a-z]{3}[- ]?)\d\d" + _CLOCK
_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for length in (3, 4, 9)
}
_ROUNDED = (
    "A long id or code stored as a floating-point number has lost its last digits, and cannot "
    "be repaired. Export the column again as text, without passing it through a spreadsheet."
)


class BadCells(Exception):
    """Cells that a rule cannot read. Whoever knows the file turns this into an `InputError`.

    `options` are those that would spare the user correcting the file.
    """

    def __init__(self, cells: pl.Series, problem: str, options: Sequence[str]) -> None:
        self.values: list[str] = cells.cast(pl.String).unique(maintain_order=True).to_list()
        self.problem, self.options = problem, options


def refuse(cells: pl.Series, bad: pl.Series, problem: str, *options: str) -> None:
    """Raise `BadCells` for the filled cells that are marked `bad`, if there are any."""
    if len(offending := cells.filter(bad).drop_nulls()):
        raise BadCells(offending, problem, options)


def missing_words(extra: Iterable[str]) -> list[str]:
    """Every spelling of a missing value, in lower case."""
    words = [word.strip().lower() for word in extra]
    return [*MISSING, *words, *(f"{word}.0" for word in words if word.lstrip("-").isdigit())]


def without_missing(cells: pl.Series, extra: Iterable[str] = ()) -> pl.Series:
    """Null for each spelling of a missing value."""
    absent = cells.cast(pl.String).str.to_lowercase().is_in(missing_words(extra))
    return pl.select(pl.when(~absent).then(cells)).to_series()


def parse_identifiers(cells: pl.Series, *, code: bool = False) -> pl.Series:
    """Ids or codes as text, undoing what a pass through floating point did to them."""
    if cells.dtype.is_float():
        inexact = cells.abs() >= (2**24 if cells.dtype == pl.Float32 else 10**EXACT_DIGITS)
        refuse(cells, inexact, _ROUNDED)
        return cells.cast(pl.String).str.strip_suffix(".0")
    cells = cells.cast(pl.String)
    if not cells.str.contains(FLOAT_FORM).any():
        return cells
    power = cells.str.extract(r"^\d(?:\.\d+)?[eE]\+(\d+)$").cast(pl.Float64)
    too_long = cells.str.contains(rf"^\d{{{EXACT_DIGITS + 1},}}\.0$")
    refuse(cells, (power >= _SHOWN_DIGITS) | too_long, _ROUNDED)
    # R writes 100000 as 1e+05, and loses nothing.
    whole = cells.cast(pl.Float64, strict=False).round().cast(pl.Int64, strict=False)
    cells = whole.cast(pl.String).zip_with(power.is_not_null(), cells)
    # ICD codes such as 250.0 have at most three digits before the point.
    return cells.str.replace(r"^(\d{4,})\.0$" if code else r"^(\d+)\.0$", "$1")


def _readings(cells: pl.Series) -> dict[str, pl.Series]:
    """The cells as numbers under each decimal mark; null where they are none."""
    compact = cells.str.replace("^−", "-").str.replace_all(rf"{_GAPS}(\d{{3}})\b", "$1")
    return {
        mark: compact.str.extract(pattern, 0)
        .str.replace_all("," if mark == "." else ".", "", literal=True)
        .str.replace(",", ".", literal=True)
        .cast(pl.Float64, strict=False)
        for mark, pattern in _NUMBER.items()
    }


def decimal_mark(cells: pl.Series) -> str | None:
    """The decimal mark, if some cells prove one and none the other."""
    point, comma = _readings(cells.filter(cells.str.contains("[.,]")).unique()).values()
    return _sole(
        {".": point.is_not_null() & comma.is_null(), ",": comma.is_not_null() & point.is_null()}
    )


def looks_like_number(cells: pl.Series) -> pl.Series:
    """Which cells are numbers under one decimal mark or the other."""
    point, comma = _readings(cells).values()
    return point.is_not_null() | comma.is_not_null()


def has_unit(cells: pl.Series) -> pl.Series:
    """Which cells are a number with the column's commonest unit, as in `71.5 kg` or `$20`."""
    units = cells.str.extract(_UNIT_AFTER).fill_null(cells.str.extract(_UNIT_BEFORE))
    return units.is_in(units.drop_nulls().mode().sort().head(1).to_list())


def parse_numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Floats, with null for words. `decimal` settles cells such as 1,234."""
    doubtful = cells.str.contains(EITHER_MARK)
    if decimal is None:
        problem = "The separator may mark decimals or thousands. Save the file with commas "
        refuse(cells, doubtful, f"{problem}between cells, and numbers as 1234.5.", "decimal")
    readings = _readings(cells)
    preferred, other = readings.pop(decimal or "."), readings.popitem()[1]
    if doubtful.any():
        refuse(
            cells,
            preferred.is_null() & other.is_not_null(),
            f"The decimal mark should be {decimal!r}, so this leaves in doubt what "
            f"{cells.filter(doubtful)[0]!r} means. Write the column's numbers in one way.",
        )
    return preferred.fill_null(other)


def _date_parts(cells: pl.Series) -> pl.DataFrame:
    """Each date's fields as numbers. In 03/04/2020, they are `first` and `other`."""
    lowered = cells.str.to_lowercase()
    forms = [lowered.str.extract_groups(form + _CLOCK).struct.unnest() for form in _DATES]
    fields = {name: [form[name] for form in forms if name in form] for name in _FIELDS}
    parts = pl.select(pl.coalesce(found).alias(name) for name, found in fields.items())
    return parts.with_columns(
        pl.col("month").replace(_MONTHS), pl.col("half").replace({"am": "0", "pm": "12"})
    ).cast(pl.Int32, strict=False)


def looks_like_date(cells: pl.Series) -> pl.Series:
    """Which cells are written as dates, valid or not. Eight digits are taken for a number."""
    months = "|".join(_MONTHS)
    lowered = cells.str.to_lowercase()
    worded = lowered.str.contains(months) | ~lowered.str.contains("^[^:]*[a-z]{3}")
    forms = [lowered.str.contains(form + _CLOCK) for form in _DATES[:-1]]
    return (
        pl.select(pl.any_horizontal(*forms, lowered.str.contains(_SHORT_YEAR))).to_series() & worded
    )


def date_order(cells: pl.Series) -> str | None:
    """Whether the day or the month comes first, if some cells prove one and none the other."""
    parts = cells.unique().str.to_lowercase().str.extract_groups(_DATES[1]).struct.unnest()
    first, other = parts["first"].cast(pl.Int32), parts["other"].cast(pl.Int32)
    return _sole({"dmy": (first > 12) & (other <= 12), "mdy": (other > 12) & (first <= 12)})


def parse_times(cells: pl.Series, order: str | None) -> pl.Series:
    """Timestamps as written: a time zone is ignored. `order` settles 03/04/2020."""
    refuse(
        cells,
        cells.str.to_lowercase().str.contains(_SHORT_YEAR),
        "A two-digit year leaves the century open. Save the dates with four-digit years.",
    )
    parts = _date_parts(cells)
    if order is None:
        refuse(
            cells,
            parts["first"] != parts["other"],
            "Either the day or the month may come first, and the other dates do not settle it. "
            "Write them as 2020-04-03.",
            "date_order",
        )
    day, month = ("first", "other") if order == "dmy" else ("other", "first")
    hour = pl.coalesce(pl.col("hour") % 12 + pl.col("half"), "hour")
    fields = [pl.col("year"), pl.coalesce("month", month), pl.coalesce("day", day)]
    clock = [part.fill_null(0) for part in (hour, pl.col("minute"), pl.col("second"))]
    written = parts.select(pl.format("{}-{}-{} {}:{}:{}", *fields, *clock)).to_series()
    times = written.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    refuse(
        cells,
        times.is_null(),
        "That is not a date. Write it as 2020-04-03, or leave the cell empty.",
        "missing",
    )
    return times.alias(cells.name)


def stacked(columns: Sequence[pl.Series]) -> pl.Series:
    """The cells of several text columns together, as evidence of a file's habits."""
    return pl.concat([pl.Series(dtype=pl.String), *(column.alias("") for column in columns)])


def _sole(evidence: dict[str, pl.Series]) -> str | None:
    proven = [name for name, cells in evidence.items() if cells.any()]
    return proven[0] if len(proven) == 1 else None
