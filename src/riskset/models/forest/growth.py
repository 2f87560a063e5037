"""Growing one cause's trees, each on a bootstrap sample of patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.jit import kernel
from riskset.core.options import Map
from riskset.models.forest import splits
from riskset.models.forest.bins import MISSING, Binned
from riskset.models.forest.grid import Grid
from riskset.models.forest.splits import Rows, Singles
from riskset.models.forest.trees import BinSets, Links, Trees, add_leaves, find_leaves

FLAG, NUMBER, CATEGORY = range(3)

_SMALL_NODE = 1_000
_RARE = 0.05  # The share of rows below which a flag's 1s are listed.
_LOOKUP_COST = 3  # Of looking for a listed row in a node, against reading one of the node's rows.
_PATIENCE = 3  # A node looks at up to this many times `max_features` columns for usable ones.
# Among levels that do not differ, sorting by risk adds about this much chi-squared per level.
_SORTING_GAIN = 2 / np.pi


class Limits(NamedTuple):
    min_leaf: int
    max_depth: int
    max_features: int
    max_splits: int


class Features(NamedTuple):
    """The binned table in the forms that nodes read fastest.

    Attributes
    ----------
    by_row
        `by_column` again, with each row contiguous. A small node's rows then stay in the cache.
    kinds
        Per column; a `FLAG` has no missing value.
    ones
        A rare flag j is 1 in the rows `ones[starts[j]:starts[j + 1]]`. Such flags peel a few rows
        at a time off a large node, which would otherwise be read whole for each one tried.
    """

    by_column: Binned
    by_row: Binned
    kinds: Ints
    starts: Ints
    ones: Rows

    @classmethod
    def of(cls, binned: Binned, kinds: Ints) -> "Features":
        runs = [np.empty(0, np.uint32)]
        for column, kind in zip(binned, kinds, strict=True):
            rare = kind == FLAG and np.count_nonzero(column) < _RARE * len(column)
            runs.append(np.flatnonzero(column == 1).astype(np.uint32) if rare else runs[0])
        starts = np.cumsum([len(run) for run in runs])
        return cls(binned, binned.T.copy(), kinds, starts, np.concatenate(runs))


class _Scratch(NamedTuple):
    """Room that a tree's nodes take turns to use."""

    scores: Singles
    sums: Singles
    order: Ints
    raised: Binned
    place: Rows


@dataclass(frozen=True)
class Sample:
    """The training rows, as every tree of every cause sees them.

    Attributes
    ----------
    usable
        The columns that vary.
    patient
        Per row, from 0 to `n_patients`, which stands for rows of weight 0 and is never drawn.
    """

    features: Features
    usable: Ints
    weights: Floats
    patient: Ints
    n_patients: int

    @classmethod
    def of(cls, binned: Binned, unordered: Bools, weights: Floats, patient: Ints) -> "Sample":
        counted = weights > 0
        where = True if counted.all() else counted
        highest = binned.max(axis=1, where=where, initial=0)
        usable = np.flatnonzero(binned.min(axis=1, where=where, initial=MISSING) < highest)
        kinds = np.where(highest <= 1, FLAG, np.where(unordered, CATEGORY, NUMBER))
        drawn, numbers = np.unique(patient[counted], return_inverse=True)
        patient = np.full(len(weights), len(drawn))
        patient[counted] = numbers
        return cls(Features.of(binned, kinds), usable, weights, patient, len(drawn))


def grow_forest(
    sample: Sample,
    grid: Grid,
    limits: Limits,
    n_draws: int,
    seeds: Sequence[np.random.Generator],
    run: Map,
    advance: Callable[[], None],
) -> tuple[Trees, Floats]:
    """A tree per seed, and each row's mean leaf over the trees that left it out (0 if none did).

    A leaf holds its observed events per patient in each period, then its expected ones.
    """

    def grow(rng: np.random.Generator) -> tuple[Trees, Rows, Links]:
        draws = rng.integers(sample.n_patients, size=n_draws)
        weights, rows, left_out = _bag(draws, sample.patient, sample.n_patients, sample.weights)
        root, columns, goes_right, children, ends = _grow(
            rows,
            sample.features,
            sample.usable.copy(),
            grid.follow_up,
            grid.n_steps,
            weights,
            limits,
            rng,
        )
        values = _count_leaves(rows, ends, weights, grid.period, grid.expected)
        binned = sample.features.by_column
        leaves = find_leaves(left_out, binned, np.int32(root), columns, goes_right, children)
        tree = Trees(np.array([root], np.int32), columns, goes_right, children, values)
        return tree, left_out, leaves

    totals = np.zeros((len(grid.expected), 2 * grid.expected.shape[1]))
    votes, trees = np.zeros(len(totals)), []
    for tree, left_out, leaves in run(grow, seeds):  # In order, so that threads change no sum.
        add_leaves(totals, left_out, leaves, tree.values)
        votes[left_out] += 1
        trees.append(tree)
        advance()
    totals /= np.maximum(votes, 1)[:, None]
    return Trees.join(trees), totals


@kernel
def _bag(
    draws: Ints, patient: Ints, n_patients: int, weights: Floats
) -> tuple[Singles, Rows, Rows]:
    """Each row's weight in one tree, the rows drawn, and the others."""
    copies = np.zeros(n_patients + 1, np.int32)
    for drawn in draws:
        copies[drawn] += 1
    bagged = np.empty(len(patient), np.float32)
    inside, outside = np.empty(len(patient), np.uint32), np.empty(len(patient), np.uint32)
    n_inside = 0
    for row in range(len(patient)):
        bagged[row] = copies[patient[row]] * weights[row]
        inside[n_inside] = outside[row - n_inside] = row
        n_inside += bagged[row] > 0
    return bagged, inside[:n_inside], outside[: len(patient) - n_inside]


@kernel
def _grow(
    rows: Rows,
    features: Features,
    usable: Ints,
    follow_up: Singles,
    n_steps: int,
    weights: Singles,
    limits: Limits,
    rng: np.random.Generator,
) -> tuple[np.int32, NDArray[np.int32], BinSets, Links, Ints]:
    """One tree, depth first. Leaves `rows` sorted by leaf, and returns where each leaf ends."""
    room = len(rows) // limits.min_leaf + 2
    columns, goes_right = np.empty(room, np.int32), np.empty(room, np.int64)
    links, ends = np.empty(2 * room, np.int32), np.empty(room, np.int64)
    steps, spare = np.empty((n_steps + 1, 3)), np.empty(len(rows), np.uint32)
    scratch = _Scratch(
        np.empty((2, len(rows)), np.float32),
        np.empty((MISSING + 1, 4), np.float32),
        np.empty(MISSING + 1, np.int64),
        np.empty(len(rows), np.uint8),
        np.empty(len(weights), np.uint32),
    )

    n_splits = n_leaves = 0
    waiting = [(0, len(rows), 0, len(links) - 1)]
    while waiting:
        start, stop, depth, link = waiting.pop()
        node, column, right = rows[start:stop], -1, 0
        binned = features.by_row.T if len(node) <= _SMALL_NODE else features.by_column
        if len(node) >= 2 * limits.min_leaf and depth < limits.max_depth:
            total, squares = splits.score_rows(node, follow_up, weights, steps, scratch.scores)
            if total > 0:
                column, right = _choose(
                    node, binned, features, usable, total, squares / total, limits, rng, scratch
                )
        if column < 0:
            links[link], ends[n_leaves] = ~n_leaves, stop
            n_leaves += 1
            continue
        middle = start + _partition(node, binned, column, right, spare)
        links[link], columns[n_splits], goes_right[n_splits] = n_splits, column, right
        waiting.append((middle, stop, depth + 1, 2 * n_splits + 1))
        waiting.append((start, middle, depth + 1, 2 * n_splits))
        n_splits += 1
    children = links[: 2 * n_splits].reshape((n_splits, 2))
    return links[-1], columns[:n_splits], goes_right[:n_splits], children, ends[:n_leaves]


@kernel
def _choose(
    rows: Rows,
    binned: Binned,
    features: Features,
    usable: Ints,
    total: float,
    noise: float,
    limits: Limits,
    rng: np.random.Generator,
    scratch: _Scratch,
) -> tuple[int, int]:
    """The best of a random few columns, or -1, and its bins that go right.

    `noise` is the mean statistic of a useless split, which repeated draws raise above 1.
    """
    _, _, kinds, starts, ones = features
    scores, sums, order, raised, place = scratch
    for i in range(len(rows) if len(ones) else 0):
        place[rows[i]] = i
    best, best_column, right, tried = -np.inf, -1, 0, 0
    for k in range(min(len(usable), _PATIENCE * limits.max_features)):
        pick = k + int(rng.random() * (len(usable) - k))
        column = usable[pick]
        usable[pick], usable[k] = usable[k], column
        if kinds[column] == FLAG:
            if 0 < _LOOKUP_COST * (starts[column + 1] - starts[column]) < len(rows):
                listed = ones[starts[column] : starts[column + 1]]
                found, count = splits.split_rare_flag(
                    rows, listed, place, scores, total, limits.min_leaf
                )
            else:
                found, count = splits.split_flag(
                    rows, binned, column, scores, raised, total, limits.min_leaf
                )
            if found >= 0 and found > best:
                best, best_column, right = found, column, 2 | (2 * count > len(rows)) << MISSING
        else:
            by_risk = kinds[column] == CATEGORY
            splits.fill_histogram(rows, binned, column, scores, sums)
            n_bins = splits.order_bins(sums, by_risk, noise, order)
            max_splits = MISSING if by_risk else limits.max_splits
            found, size, missing_left = splits.best_cut(
                sums, order, n_bins, total, len(rows), limits.min_leaf, max_splits, rng.random()
            )
            merit = found - by_risk * _SORTING_GAIN * noise * max(n_bins - 2, 0)
            if found >= 0 and merit > best:
                best, best_column = merit, column
                right = splits.bins_to_the_right(
                    sums, order, n_bins, size, missing_left, by_risk, len(rows)
                )
        tried += found >= 0
        if tried == limits.max_features:
            break
    return best_column, right


@kernel
def _partition(rows: Rows, binned: Binned, column: int, goes_right: int, spare: Rows) -> int:
    """Move the rows that go left to the front, keeping their order, and count them."""
    n_left = n_right = 0
    for i in range(len(rows)):
        rows[np.uint32(n_left)] = spare[np.uint32(n_right)] = row = rows[i]
        side = (goes_right >> binned[column, row]) & 1
        n_left, n_right = n_left + 1 - side, n_right + side
    for i in range(n_right):
        rows[n_left + i] = spare[i]
    return n_left


@kernel
def _count_leaves(
    rows: Rows, ends: Ints, weights: Singles, period: NDArray[np.int8], expected: Singles
) -> Singles:
    n_periods = expected.shape[1]
    values = np.zeros((len(ends), 2 * n_periods), np.float32)
    start = 0
    for leaf in range(len(ends)):
        whole = 0.0
        for i in range(start, ends[leaf]):
            whole += weights[rows[i]]
        for i in range(start, ends[leaf]):
            row = rows[i]
            share = weights[row] / whole
            values[leaf, max(period[row], 0)] += share * (period[row] >= 0)
            for p in range(n_periods):
                values[leaf, n_periods + p] += share * expected[row, p]
        start = ends[leaf]
    return values
