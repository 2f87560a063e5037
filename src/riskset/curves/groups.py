"""Splitting rows by group, and joining the groups' results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Ints, Vector, as_groups


def split(
    by: Vector | None, length: int, name: str = "by", only: Bools | None = None
) -> dict[Any, Ints | slice]:
    """Each group's rows, by label in sorted order; without groups, all rows under None.

    Rows outside `only` are left out, so a group may be empty.
    """
    if by is None:
        return {None: slice(None) if only is None or only.all() else np.flatnonzero(only)}
    codes, labels = as_groups(by, name, length)
    parts = (rows if only is None else rows[only[rows]] for rows in rows_by_code(codes))
    return dict(zip(labels, parts, strict=True))


def rows_by_code(codes: Ints) -> list[Ints]:
    """The rows with each code, from 0 to the largest."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return list(np.split(order, np.cumsum(sizes)[:-1]))


def stacked(groups: Mapping[Any, Mapping[str, Vector]]) -> pl.DataFrame:
    """The groups' columns as one table, after `group` if there are labels. NaN becomes null."""
    parts = list(groups.values())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    table = pl.DataFrame(columns, nan_to_null=True)
    if None in groups:
        return table
    owner = np.repeat(np.arange(len(parts)), [len(part[table.columns[0]]) for part in parts])
    return table.insert_column(0, pl.Series("group", list(groups))[owner])


def in_group(label: Any) -> str:
    """Words that locate a message, if there are groups."""
    return "" if label is None else f" in group {label!r}"
