"""Any library's data frame as a Polars frame."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import narwhals as nw
import polars as pl

from riskset.core.arrays import as_series
from riskset.core.errors import InputError, listing, suggestion

Frame: TypeAlias = Any
"""A pandas, Polars or Arrow frame, or a mapping from column name to values."""


def as_frame(data: Frame, name: str = "data", columns: Iterable[str] | None = None) -> pl.DataFrame:
    """Convert `data`, or only the given columns of it. NaN becomes null."""
    source = _columns_by_name(data, name)
    wanted = list(source if columns is None else dict.fromkeys(columns))
    require_columns(source, wanted, name)
    series = [as_series(source[column], f"Column {column!r}").alias(column) for column in wanted]
    if len(lengths := {len(column) for column in series}) > 1:
        raise InputError(f"The columns of {name} differ in length: {listing(sorted(lengths))}.")
    return pl.DataFrame(series)


def require_columns(present: Iterable[str], wanted: Iterable[str], name: str = "data") -> None:
    """Refuse a table that lacks any of the wanted columns."""
    known = dict.fromkeys(present)
    if absent := [column for column in wanted if column not in known]:
        raise InputError(
            f"{name} has no column {listing(absent)}. {suggestion(str(absent[0]), known)}"
        )


def _columns_by_name(data: Frame, name: str) -> Mapping[str, Any]:
    if isinstance(data, Mapping):
        return {str(column): values for column, values in data.items()}
    if isinstance(data, pl.DataFrame):
        return data.to_dict()
    labels = getattr(data, "column_names", getattr(data, "columns", ()))
    if repeated := [label for label, count in Counter(map(str, labels)).items() if count > 1]:
        raise InputError(f"{name} has several columns named {listing(repeated)}. Rename them.")
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"{name} must be a pandas, Polars or Arrow frame, not {type(data).__name__}."
        )
    if frame.implementation.is_pandas():  # Several times faster than asking Narwhals.
        return {str(column): values for column, values in data.items()}
    return {str(column.name): column.to_native() for column in frame.iter_columns()}
