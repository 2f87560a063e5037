"""Splitting rows by group."""

from typing import Any

import numpy as np

from riskset.core.arrays import Ints, Vector, as_groups


def split(by: Vector | None, length: int, name: str = "by") -> dict[Any, Ints | slice]:
    """Each group's rows, by label in sorted order; without groups, all rows under None."""
    if by is None:
        return {None: slice(None)}
    codes, labels = as_groups(by, name, length)
    order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
    return dict(zip(labels, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True))
