"""Columns that a caller names for the parts they play: an outcome, a label, predictors."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, as_floats, rows
from riskset.core.errors import InputError, listing


def as_names(names: Iterable[str] | str | None) -> list[str]:
    """No column name, one or several, as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def check_names(*names: object) -> None:
    """Refuse a column's values in place of its name, and a column that has two roles."""
    given = [name for name in names if name is not None]
    if odd := [name for name in given if not isinstance(name, str)]:
        raise InputError(
            f"A column of data must be given by its name, as text, not as {type(odd[0]).__name__}."
        )
    if twice := [name for name, count in Counter(given).items() if count > 1]:
        raise InputError(f"Column {listing(twice)} is named twice. Give each column one role.")


def read_numbers(column: pl.Series, *, allow_missing: bool = False) -> Floats:
    """Finite numbers, with NaN for any that are allowed to be missing."""
    if column.null_count() == len(column):  # An empty column of a CSV file is read as text.
        column = column.cast(pl.Float64)
    return as_floats(column, f"Column {column.name!r}", allow_missing=allow_missing)


def read_flags(column: pl.Series, *, allow_missing: bool = False) -> Floats:
    """The same for a column of 1s and 0s."""
    values = read_numbers(column, allow_missing=allow_missing)
    if (odd := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise InputError(
            f"Column {column.name!r} must be 1 or 0, but is something else in {rows(odd)}. "
            "Recode it."
        )
    return values
