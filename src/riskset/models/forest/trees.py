"""Fitted trees as flat arrays, and the walk from root to leaf."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Floats
from riskset.core.jit import kernel
from riskset.core.options import Map
from riskset.models.forest.bins import MISSING, Binned

Links: TypeAlias = NDArray[np.int32]
"""A split's position from 0, or `~k` for leaf k."""
BinSets: TypeAlias = NDArray[np.int64]
"""Bit b says whether bin b belongs."""
Values: TypeAlias = NDArray[np.float32]

_BLOCK_ROWS = 8_192  # Sent down a tree at once.
_FEW_SPLITS = 15  # Per tree.


@dataclass(frozen=True)
class Trees:
    """Any number of trees.

    Attributes
    ----------
    roots
        Where each tree starts.
    columns, goes_right, children
        Per split: the binned column that it reads, the bins that go right, and the two links.
    values
        Leaves x what each holds.
    """

    roots: Links
    columns: NDArray[np.int32]
    goes_right: BinSets
    children: Links
    values: Values

    def __post_init__(self) -> None:
        n_splits, n_leaves = len(self.columns), len(self.values)
        layout: list[tuple[NDArray[Any], type, tuple[int, ...]]] = [
            (self.roots, np.int32, (n_leaves - n_splits,)),
            (self.columns, np.int32, (n_splits,)),
            (self.goes_right, np.int64, (n_splits,)),
            (self.children, np.int32, (n_splits, 2)),
            (self.values, np.float32, (n_leaves, self.values.shape[-1])),
        ]
        if any(array.dtype != dtype or array.shape != shape for array, dtype, shape in layout):
            raise ValueError("The arrays of the trees do not fit together.")
        # With exactly one way into every split and leaf, a walk from a root can never loop.
        links = np.sort(np.append(self.roots, self.children))
        if not np.array_equal(links, np.arange(-n_leaves, n_splits)):
            raise ValueError("Every split and leaf needs exactly one parent.")
        if self.columns.min(initial=0) < 0 or not np.isfinite(self.values).all():
            raise ValueError("Trees need columns from 0 and finite leaves.")

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        """All the trees of `parts`, in order."""
        roots: list[Links] = []
        children: list[Links] = []
        n_splits = n_leaves = 0
        for part in parts:
            for moved, links in (roots, part.roots), (children, part.children):
                moved.append(np.where(links < 0, links - n_leaves, links + n_splits))
            n_splits, n_leaves = n_splits + len(part.columns), n_leaves + len(part.values)
        return cls(
            np.concatenate(roots),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.goes_right for part in parts]),
            np.concatenate(children),
            np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.roots)

    def total(self, binned: Binned, run: Map = map) -> Floats:
        """Per row, the sum over trees of the values in its leaf."""
        if self.columns.max(initial=0) >= len(binned):
            raise ValueError("The trees read a column that the table lacks.")
        n_rows = binned.shape[1]
        totals = np.zeros((n_rows, self.values.shape[1]))
        add = _sweep_trees if len(self.columns) <= _FEW_SPLITS * len(self) else _walk_trees

        def fill(start: int) -> None:
            rows = np.arange(start, min(start + _BLOCK_ROWS, n_rows), dtype=np.uint32)
            splits = self.columns, self.goes_right, self.children
            add(totals, rows, binned, self.roots, *splits, self.values)

        list(run(fill, range(0, n_rows, _BLOCK_ROWS)))
        return totals


@kernel
def find_leaves(
    rows: NDArray[np.uint32],
    binned: Binned,
    root: np.int32,
    columns: NDArray[np.int32],
    goes_right: BinSets,
    children: Links,
) -> Links:
    """The leaf that each of `rows` reaches.

    All take one step before any takes the next, so that no read has to wait for another.
    """
    at, walking = np.empty(len(rows), np.int32), np.empty(len(rows), np.uint32)
    for i in range(len(rows)):
        at[i], walking[i] = root, i
    n_walking = len(rows) if root >= 0 else 0
    while n_walking:
        kept = 0
        for k in range(n_walking):
            i = walking[k]
            split = np.uint32(at[i])
            bin_ = binned[np.uint32(columns[split]), rows[i]] & MISSING
            at[i] = link = children[split, (goes_right[split] >> bin_) & 1]
            walking[np.uint32(kept)] = i
            kept += link >= 0
        n_walking = kept
    for i in range(len(rows)):
        at[i] = ~at[i]
    return at


@kernel
def add_leaves(totals: Floats, rows: NDArray[np.uint32], leaves: Links, values: Values) -> None:
    """Add to each row's total the values of its leaf."""
    for i in range(len(rows)):
        for k in range(values.shape[1]):
            totals[rows[i], k] += values[leaves[i], k]


@kernel
def _walk_trees(
    totals: Floats,
    rows: NDArray[np.uint32],
    binned: Binned,
    roots: Links,
    columns: NDArray[np.int32],
    goes_right: BinSets,
    children: Links,
    values: Values,
) -> None:
    for root in roots:
        leaves = find_leaves(rows, binned, root, columns, goes_right, children)
        add_leaves(totals, rows, leaves, values)


@kernel
def _sweep_trees(
    totals: Floats,
    rows: NDArray[np.uint32],
    binned: Binned,
    roots: Links,
    columns: NDArray[np.int32],
    goes_right: BinSets,
    children: Links,
    values: Values,
) -> None:
    """`_walk_trees` for small trees. Each split sees the whole run of rows, which suits SIMD."""
    at, waiting = np.empty(len(rows), np.int32), np.empty(len(columns) + 1, np.int32)
    own = totals[rows[0] :]
    for root in roots:
        for i in range(len(at)):
            at[i] = root
        waiting[0], n_waiting = root, 1
        while n_waiting:
            n_waiting -= 1
            split = waiting[n_waiting]
            if split >= 0:
                left, right = children[split, 0], children[split, 1]
                _divide(
                    at, split, binned[columns[split], rows[0] :], goes_right[split], left, right
                )
                waiting[n_waiting], waiting[n_waiting + 1] = left, right
                n_waiting += 2
        for k in range(values.shape[1]):
            for i in range(len(at)):
                own[i, k] += values[np.uint32(~at[i]), k]


@kernel
def _divide(at: Links, split: int, bins: Binned, goes_right: int, left: int, right: int) -> None:
    for i in range(len(at)):
        link = right if (goes_right >> (bins[i] & MISSING)) & 1 else left
        at[i] += (at[i] == split) * (link - split)  # A branch would become a slow masked store.
