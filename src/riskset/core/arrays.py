"""Array types, and checked conversion of the vectors that users pass."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskset.core.errors import InputError, listing, plural

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Vector: TypeAlias = Any
"""A list, a NumPy array, or a pandas, Polars or Arrow column."""
Column: TypeAlias = NDArray[Any] | pl.Series
Seed: TypeAlias = int | np.random.Generator | None

_TOO_WIDE = frozenset({pl.Int128, pl.UInt128})  # For NumPy.


LOCATOR: ContextVar[tuple[int, Callable[[Bools], str]] | None] = ContextVar("rows", default=None)
"""While the data come from a file: how many rows it has, and what says where they are in it."""


def rows(mask: Bools) -> str:
    """Count and locate offending rows: `2 rows (positions 4, 17)`."""
    if (locator := LOCATOR.get()) and locator[0] == len(mask):
        return locator[1](mask)
    positions = np.flatnonzero(mask)
    word = "position" if len(positions) == 1 else "positions"
    return f"{plural(len(positions), 'row')} ({word} {listing(positions)})"


def is_plain(dtype: Any) -> bool:
    """Whether a type is one of NumPy's own for numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def as_column(values: Vector, name: str, length: int | None = None) -> Column:
    """One value per row: plain numbers as NumPy holds them, anything else in Polars.

    It has no name, since Polars' own methods fail on one like "*" or "^a$".
    """
    dtype = getattr(values, "dtype", None)
    column: Column
    if is_plain(dtype) and values.ndim == 1:
        column = values.to_numpy() if hasattr(values, "to_numpy") else unmasked(values)
    elif isinstance(values, pl.Series):
        column = values.alias("")
    else:
        try:
            column = _to_polars(values, name).alias("")
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} mixes kinds of value ({error}). Make it all numbers or all text."
            ) from error
    if length is not None and len(column) != length:
        raise InputError(f"{name} has {len(column):,} values, but there are {length:,} rows.")
    return column


def as_series(values: Vector, name: str, length: int | None = None) -> pl.Series:
    """One Polars column, with null for every kind of missing value."""
    column = as_column(values, name, length)
    if isinstance(column, np.ndarray):
        return pl.Series(name, column, nan_to_null=True)
    # A sum finds NaN in a tenth of the time that Polars takes to plan its replacement.
    has_nan = column.dtype.is_float() and math.isnan(column.sum())
    return (column.fill_nan(None) if has_nan else column).alias(name)


def unmasked(array: NDArray[Any]) -> NDArray[Any]:
    """A plain array of numbers, with NaN for any that were masked."""
    if isinstance(array, np.ma.MaskedArray) and array.mask.any():
        return np.where(array.mask, np.nan, array.data)
    return np.asarray(array)


def _to_polars(values: Vector, name: str) -> pl.Series:
    if isinstance(values, str):
        raise InputError(f"{name} takes a column's values, as in table[{values!r}], not its name.")
    column = nw.from_native(values, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if array.ndim != 1:
            raise InputError(f"{name} must hold one value per row, but has shape {array.shape}.")
        if array.dtype != object:
            return pl.Series(array)
        items = [item.item() if isinstance(item, np.generic) else item for item in array]
        return pl.Series([None if item != item else item for item in items], strict=False)
    if column.implementation.is_pandas_like() and column.dtype in (nw.Categorical, nw.Enum):
        # Plain conversion loses the order of the levels, and makes numbers of 1, 2, 3.
        levels = level_names(_to_polars(list(values.cat.categories), name)).to_list()
        codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
        return pl.Series(levels, dtype=pl.Enum(levels)).gather(codes)
    if hasattr(values, "sparse"):
        return as_series(values.sparse.to_dense(), name)
    return column.to_polars()


def level_names(column: pl.Series) -> pl.Series:
    """A column as text, in which 2 and 2.0 are the same level."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Object:  # Such as the intervals of pandas.cut.
        return pl.Series(column.name, map(str, column))
    return column.cast(pl.String)


def as_floats(
    values: Vector, name: str, length: int | None = None, *, allow_missing: bool = False
) -> Floats:
    """Finite numbers as a contiguous, writable array; missing ones are NaN where allowed."""
    numbers = as_numbers(as_column(values, name, length), name)
    # Numba compiles again for read-only or strided arrays, so hand it one layout only.
    floats: Floats = numbers.astype(np.float64, order="C", copy=not numbers.flags.writeable)
    if numbers.dtype.kind == "f" and not np.isfinite(floats).all():
        if (infinite := np.isinf(floats)).any():
            raise InputError(f"{name} is infinite in {rows(infinite)}. Correct those values.")
        if not allow_missing:
            raise InputError(
                f"{name} is missing in {rows(np.isnan(floats))}. Fill in or remove those rows."
            )
    return floats


def as_numbers(column: Column, name: str) -> NDArray[Any]:
    """A column in whichever of NumPy's types is nearest, with NaN for missing."""
    if isinstance(column, np.ndarray):
        return column
    dtype = column.dtype
    if dtype.is_float() or (dtype.is_integer() and dtype not in _TOO_WIDE):
        return column.to_numpy()
    if dtype.is_numeric() or dtype == pl.Boolean:
        return column.cast(pl.Float64).to_numpy()
    if column.null_count() == len(column):  # Readers call an empty column text.
        return np.full(len(column), np.nan)
    examples = listing(column.drop_nulls().unique(maintain_order=True).head(3).to_list())
    raise InputError(f"{name} must be numbers, but holds {examples}. Convert it first.")


def as_weights(weights: Vector | None, length: int, name: str = "weights") -> Floats:
    """Non-negative row weights; all 1 if none are given."""
    if weights is None:
        return np.ones(length)
    values = as_floats(weights, name, length)
    if (values < 0).any():
        raise InputError(f"{name} is negative in {rows(values < 0)}. Weights must be 0 or more.")
    if length and not values.any():
        raise InputError(f"{name} is 0 in every row. At least one weight must be positive.")
    return values


def as_groups(values: Vector, name: str, length: int) -> tuple[Ints, list[Any]]:
    """Each row's group as a number from 0, and the groups' labels in sorted order."""
    series = as_series(values, name, length)
    if series.has_nulls():
        raise InputError(
            f"{name} is missing in {rows(series.is_null().to_numpy())}. "
            "Give those rows a group of their own, or remove them."
        )
    if isinstance(series.dtype, pl.Categorical):
        series = series.cast(pl.String)
    codes = series.to_physical().rank("dense").to_numpy().astype(np.int64) - 1
    return codes, series.unique().sort().to_list()


def as_times(times: Vector | float, name: str = "times") -> Floats:
    """One or several times at which to evaluate a curve, in the caller's order."""
    values = as_floats(np.atleast_1d(times) if np.ndim(times) == 0 else times, name)
    if (values < 0).any():
        raise InputError(f"{name} cannot be negative, but includes {listing(values[values < 0])}.")
    return values
