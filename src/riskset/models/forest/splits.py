"""The best log-rank split of one node.

One pass gives each row its observed less expected events under the node's own hazard. The
log-rank score of any subset is the sum of those, so a candidate column costs one histogram.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel, vector_kernel
from riskset.models.forest.bins import MISSING, Binned

Rows: TypeAlias = NDArray[np.uint32]
Singles: TypeAlias = NDArray[np.float32]

RESIDUAL, EXPECTED, COUNT = range(3)
_LEAST_SHARE = 1e-5  # Of the expected events, on either side. Less may be rounding.


@kernel
def score_rows(
    rows: Rows, follow_up: Singles, weights: Singles, steps: Floats, scores: Singles
) -> tuple[float, float]:
    """Fill `scores` with the residual and expected events. Returns the two totals."""
    n_steps = len(steps) - 1
    for k in range(n_steps + 1):
        steps[k, 0] = steps[k, 1] = steps[k, 2] = 0.0
    for row in rows:
        entry, exit_, weight = follow_up[row, 0], follow_up[row, 1], weights[row]
        last = np.uint32(exit_)
        steps[last, 0] += weight
        steps[last, 1] += weight * (exit_ - last)
        steps[np.uint32(follow_up[row, 2]), 2] += weight
        if entry > 0:
            first = np.uint32(entry)
            steps[first, 0] -= weight
            steps[first, 1] -= weight * (entry - first)
    # Leavers, part-steps and events become the hazard before each step and within it.
    throughout = 0.0
    for k in range(n_steps - 1, -1, -1):
        throughout += steps[k + 1, 0]
        events, exposure = steps[k + 1, 2], throughout + steps[k, 1]
        steps[k, 1] = events / exposure if events > 0 and exposure > 0 else 0.0
    hazard = 0.0
    for k in range(n_steps + 1):
        steps[k, 0] = hazard
        hazard += steps[k, 1]
    total = squares = 0.0
    for i in range(len(rows)):
        row = rows[i]
        entry, exit_, weight = follow_up[row, 0], follow_up[row, 1], weights[row]
        last = np.uint32(exit_)
        expected = steps[last, 0] + steps[last, 1] * (exit_ - last)
        if entry > 0:
            first = np.uint32(entry)
            expected -= steps[first, 0] + steps[first, 1] * (entry - first)
        residual = weight * ((follow_up[row, 2] > 0) - expected)
        scores[RESIDUAL, i], scores[EXPECTED, i] = residual, weight * expected
        total += weight * expected
        squares += residual * residual
    return total, squares


@kernel
def fill_histogram(rows: Rows, binned: Binned, column: int, scores: Singles, sums: Singles) -> None:
    """Per bin, the rows' residual, expected events and count."""
    for b in range(MISSING + 1):
        for k in range(4):
            sums[b, k] = 0.0
    for i in range(len(rows)):
        b = binned[column, rows[i]]
        sums[b, RESIDUAL] += scores[RESIDUAL, i]
        sums[b, EXPECTED] += scores[EXPECTED, i]
        sums[b, COUNT] += np.float32(1)


@vector_kernel
def split_flag(
    rows: Rows,
    binned: Binned,
    column: int,
    scores: Singles,
    raised: Binned,
    total: float,
    min_leaf: int,
) -> tuple[float, float]:
    """The statistic of a 0/1 column, which needs no histogram, and its count of 1s."""
    for i in range(len(rows)):
        raised[i] = binned[column, rows[i]]
    residual = expected = count = np.float32(0)
    for i in range(len(rows)):
        flag = np.float32(raised[i])
        residual += flag * scores[RESIDUAL, i]
        expected += flag * scores[EXPECTED, i]
        count += flag
    side = np.float64(residual), np.float64(expected), np.float64(count)
    return statistic(*side, total, len(rows), min_leaf), side[COUNT]


@kernel
def split_rare_flag(
    rows: Rows, ones: Rows, place: Rows, scores: Singles, total: float, min_leaf: int
) -> tuple[float, float]:
    """`split_flag` from the table's rows that hold a 1, where those are fewer than the node's.

    `place` is each of `rows`' position among them, and anything at all for other rows.
    """
    residual = expected = count = 0.0
    for row in ones:
        i = np.uint32(min(place[row], len(rows) - 1))
        inside = 1.0 * (rows[i] == row)
        residual += inside * scores[RESIDUAL, i]
        expected += inside * scores[EXPECTED, i]
        count += inside
    return statistic(residual, expected, count, total, len(rows), min_leaf), count


@kernel
def statistic(
    residual: float, expected: float, count: float, total: float, n_rows: int, min_leaf: int
) -> float:
    """The log-rank chi-squared, (O - E)² / E summed over both sides; -1 if a side is too small."""
    rest = total - expected
    if min(count, n_rows - count) < min_leaf or min(expected, rest) < _LEAST_SHARE * total:
        return -1.0
    return residual * residual * total / (expected * rest)


@kernel
def order_bins(sums: Singles, by_risk: bool, prior: float, order: Ints) -> int:
    """List the occupied bins but the missing one, and count them.

    Levels go by risk, shrunk with `prior` events, as the best subset is then a leading run.
    """
    n_bins = 0
    for b in range(MISSING):
        order[n_bins] = b
        n_bins += sums[b, COUNT] > 0
    for k in range(n_bins if by_risk else 0):
        b = order[k]
        sums[b, 3] = sums[b, RESIDUAL] / (sums[b, EXPECTED] + prior)
        while k and sums[order[k - 1], 3] > sums[b, 3]:
            order[k] = order[k - 1]
            k -= 1
        order[k] = b
    return n_bins


@kernel
def best_cut(
    sums: Singles,
    order: Ints,
    n_bins: int,
    total: float,
    n_rows: int,
    min_leaf: int,
    max_splits: int,
    offset: float,
) -> tuple[float, int, bool]:
    """The best statistic, how many bins of `order` go left, and whether missing values do.

    Of the cuts that leave enough rows, `max_splits` are tried, at even intervals from `offset`
    (0 to 1) and with missing values on either side. One more parts the missing from the rest.
    """
    best, best_size, best_missing = -1.0, 0, False
    absent = sums[MISSING, RESIDUAL], sums[MISSING, EXPECTED], sums[MISSING, COUNT]
    too_early, n_cuts, count = 0, 0, 0.0
    for k in range(n_bins - 1):
        count += sums[order[k], COUNT]
        too_early += count + absent[COUNT] < min_leaf
        n_cuts += count + absent[COUNT] >= min_leaf and n_rows - count >= min_leaf
    stride = max(n_cuts / max_splits, 1.0)
    due = too_early + offset * stride
    residual = expected = count = 0.0
    for size in range(1, n_bins + 1):
        b = order[size - 1]
        residual += sums[b, RESIDUAL]
        expected += sums[b, EXPECTED]
        count += sums[b, COUNT]
        if size <= due and size < n_bins:
            continue
        due += stride
        found = statistic(residual, expected, count, total, n_rows, min_leaf)
        if found > best:
            best, best_size, best_missing = found, size, not absent[COUNT] and 2 * count >= n_rows
        if absent[COUNT]:
            joined = residual + absent[RESIDUAL], expected + absent[EXPECTED], count + absent[COUNT]
            found = statistic(*joined, total, n_rows, min_leaf)
            if found > best:
                best, best_size, best_missing = found, size, True
    return best, best_size, best_missing


@kernel
def bins_to_the_right(
    sums: Singles,
    order: Ints,
    n_bins: int,
    size: int,
    missing_left: bool,
    by_risk: bool,
    n_rows: int,
) -> int:
    """A cut as a set of bins. Unseen numbers go to the nearer side, unseen levels to the larger."""
    left, count = 0, sums[MISSING, COUNT] * missing_left
    seen = 0
    for k in range(n_bins):
        seen |= 1 << order[k]
        if k < size:
            left |= 1 << order[k]
            count += sums[order[k], COUNT]
    if size == n_bins:
        left = -1
    elif not by_risk:
        left = (2 << (order[size - 1] + order[size] - 1) // 2) - 1
    elif 2 * count >= n_rows:
        left |= ~seen
    return ~(left | 1 << MISSING) if missing_left else ~left | 1 << MISSING
