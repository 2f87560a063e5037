"""Splitting rows by group."""

from typing import Any

import numpy as np

from riskset.core.arrays import Ints, Vector, as_groups


def split(by: Vector | None, length: int, name: str = "by") -> dict[Any, Ints | slice]:
    """Each group's rows, by label in sorted order; without groups, all rows under None."""
    if by is None:
        return {None: slice(None)}
    codes, labels = as_groups(by, name, length)
    return dict(zip(labels, rows_by_code(codes), strict=True))


def rows_by_code(codes: Ints) -> list[Ints]:
    """The rows with each code, from 0 to the largest."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return list(np.split(order, np.cumsum(sizes)[:-1]))


def in_group(label: Any) -> str:
    """Words that locate a message, if there are groups."""
    return "" if label is None else f" in group {label!r}"
