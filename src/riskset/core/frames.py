"""Any library's data frame, as columns by name or as a Polars frame."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import narwhals as nw
import polars as pl

from riskset.core.arrays import Column, as_column, as_series, is_plain
from riskset.core.errors import InputError, listing, suggestion

Frame: TypeAlias = Any
"""A pandas, Polars or Arrow frame, or a mapping from column name to values."""

_FEW_ROWS, _FEW_CELLS = 5_000, 2_000_000


def as_frame(data: Frame, name: str = "data", columns: Iterable[str] | None = None) -> pl.DataFrame:
    """Convert `data`, or only the given columns of it. NaN becomes null."""
    found = as_columns(data, name, columns)
    # From a list of columns, Polars would rename one whose name is empty.
    return pl.DataFrame({label: as_series(values, label) for label, values in found.items()})


def as_columns(
    data: Frame, name: str = "data", columns: Iterable[str] | None = None
) -> dict[str, Column]:
    """The columns of `data`, or only the given ones, by name as text. Long ones are not copied."""
    source = _columns_by_name(data, name)
    wanted = list(source if columns is None else columns)
    require_columns(source, wanted, name)
    found = {label: as_column(source[label], f"Column {label!r}") for label in wanted}
    if len(lengths := {len(column) for column in found.values()}) > 1:
        raise InputError(f"The columns of {name} differ in length: {listing(sorted(lengths))}.")
    return found


def require_columns(present: Iterable[str], wanted: Iterable[str], name: str = "data") -> None:
    """Refuse a table that lacks any of the wanted columns."""
    known = dict.fromkeys(present)
    if absent := [column for column in wanted if column not in known]:
        raise InputError(
            f"{name} has no column {listing(absent)}. {suggestion(str(absent[0]), known)}"
        )


def _columns_by_name(data: Frame, name: str) -> dict[str, Any]:
    if isinstance(data, pl.DataFrame):
        return data.to_dict()
    if (
        nw.dependencies.is_pandas_dataframe(data)
        and len(data) < _FEW_ROWS
        and data.size < _FEW_CELLS
    ):
        pairs = _items_by_type(data)
    elif isinstance(data, Mapping) or nw.dependencies.is_pandas_dataframe(data):
        pairs = list(data.items())
    elif nw.dependencies.is_pyarrow_table(data):
        pairs = list(zip(data.column_names, data.columns, strict=True))
    elif isinstance(frame := nw.from_native(data, pass_through=True), nw.DataFrame):
        pairs = [(column.name, column.to_native()) for column in frame.iter_columns()]
    else:
        raise InputError(
            f"{name} must be a pandas, Polars or Arrow frame, not {type(data).__name__}."
        )
    source = {str(label): values for label, values in pairs}
    if len(source) < len(pairs):
        counts = Counter(str(label) for label, _ in pairs)
        repeated = [label for label, count in counts.items() if count > 1]
        raise InputError(f"{name} has several columns named {listing(repeated)}. Rename them.")
    return source


def _items_by_type(frame: Any) -> list[tuple[Any, Any]]:
    """As `frame.items()`, which takes longer over a short column than copying it does."""
    positions = defaultdict(list)
    for j, dtype in enumerate(frame.dtypes.tolist()):
        positions[dtype.char if is_plain(dtype) else ""].append(j)
    found: dict[int, Any] = {}
    for plain, own in positions.items():
        part = frame.take(own, axis=1) if len(positions) > 1 else frame
        columns = part.to_numpy().T if plain else (column for _, column in part.items())
        found.update(zip(own, columns, strict=True))
    return [(label, found[j]) for j, label in enumerate(frame.columns.tolist())]
