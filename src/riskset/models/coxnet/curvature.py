"""A quick stand-in for the information matrix, which steers the solver's steps.

It is the information of a model whose baseline hazard may be rescaled in each of a few periods:
the weighted cross-products of the columns, less the part that the periods' means explain. That
is never indefinite, and equals Breslow's information when every event time is its own period.
The exact gradient decides what the solution is, so single precision is enough here.
"""

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
from riskset.core.risksets import PartialLikelihood, RiskSets
from riskset.models.coxnet.columns import Columns, Runs, Singles

_PERIODS = 64
_BITSET_FROM = 100_000  # Rows x flags.
_WEIGHT_SPREAD = 1.05  # Rows share a word of a bitset only if their weights are this close.
_WEIGHT_STEPS = 2**24
_DAMPING = 1e-5  # Outweighs rounding, so that collinear columns leave the matrix definite.


def information(
    columns: Columns, which: Ints, scale: Floats, risk_sets: RiskSets, fit: PartialLikelihood
) -> Singles:
    """The matrix for the columns `which`, flags first, each multiplied by its `scale`."""
    hazard = np.append(0.0, np.cumsum(fit.inverse[:, 0]))
    weights = fit.risk * (hazard[risk_sets.stop] - hazard[risk_sets.first])
    matrix = np.empty((len(which), len(which)), np.float32)
    n_flags = int(np.count_nonzero(columns.is_flag[which]))
    if n_flags * columns.n_rows < _BITSET_FROM:
        n_flags = 0
    else:
        weights = _flag_products(columns, which[:n_flags], scale, weights, matrix)
    means = columns.dots(which, weights / weights.sum())
    if n_flags < len(which):
        products, roots = np.zeros(matrix[n_flags:].shape), np.sqrt(weights).astype(np.float32)
        for rows, block in columns.chunks(which, means, scale):
            block *= roots[rows]
            products += block[n_flags:] @ block.T
        matrix[n_flags:] = products
        matrix[:n_flags, n_flags:] = products[:, :n_flags].T
    damping = _DAMPING * matrix.diagonal() + 1e-12
    drift = _period_means(columns, which, means, risk_sets, fit.risk, hazard) * scale[:, None]
    drift = drift.astype(np.float32)
    matrix -= drift @ drift.T
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), 0) + damping)
    return matrix


def _flag_products(
    columns: Columns, flags: Ints, scale: Floats, weights: Floats, matrix: Singles
) -> Floats:
    """Put the flags' centred cross-products in the corner of `matrix`, 64 rows at a stroke.

    Rows of nearly equal weight share a word, and all take the largest. Returns those weights.
    """
    unit = weights.max() / _WEIGHT_STEPS
    steps = np.ceil(weights / unit).astype(np.uint32)
    position, word_steps = _assign_bits(steps, np.argsort(weights))
    rounded = word_steps[position >> 6] * unit
    bits = _bitsets(columns.runs, flags, position, len(word_steps))
    centres = columns.dots(flags, rounded / np.sqrt(rounded.sum()))
    _count_pairs(bits, word_steps, unit, centres, scale, matrix)
    return rounded


def _period_means(
    columns: Columns, which: Ints, means: Floats, risk_sets: RiskSets, risk: Floats, hazard: Floats
) -> Floats:
    """Columns x periods: the mean less `means`, times the root of the period's expected events."""
    n_times = len(hazard) - 1
    n_periods = min(_PERIODS, n_times)
    edges = np.arange(n_periods + 1) * n_times // n_periods
    lengths = np.diff(hazard[edges])
    sums, events = np.zeros((len(which), n_periods)), np.zeros(n_periods)
    # Time at risk is the time up to exit, less the time up to entry.
    for sign, end in (1.0, risk_sets.stop), (-1.0, risk_sets.first):
        if end.any():
            period = np.maximum(np.searchsorted(edges, end) - 1, 0)
            # What a row adds to every earlier period, by its length, and to its own.
            parts = np.column_stack([risk, risk * (hazard[end] - hazard[edges[period]])])
            binned = _bin(columns.runs, which, period.astype(np.uint8), parts, n_periods)
            later = np.cumsum(binned[:, :0:-1, 0], axis=1)[:, ::-1]
            binned[:, :-1, 1] += later * lengths[:-1]
            sums += sign * binned[:-1, :, 1]
            events += sign * binned[-1, :, 1]
    return (sums - np.outer(means, events)) / np.sqrt(events)


@kernel
def _assign_bits(steps: Ints, ascending: Ints) -> tuple[Ints, Ints]:
    """Each row's bit, and each word's weight. Rows of weight 0 all share bit 0 of word 0."""
    position, word_steps = np.zeros(len(steps), np.uint32), np.zeros(len(steps) + 1, np.uint32)
    word, bit, lightest = 0, 64, 0.0
    for i in ascending:
        if steps[i] > 0:
            if bit == 64 or steps[i] > _WEIGHT_SPREAD * lightest:
                word, bit, lightest = word + 1, 0, steps[i]
            position[i], word_steps[word] = 64 * word + bit, steps[i]
            bit += 1
    return position, word_steps[: word + 1]


@kernel
def _bitsets(runs: Runs, flags: Ints, position: Ints, n_words: int) -> Ints:
    bits = np.zeros((len(flags), n_words), np.uint64)
    for c in range(len(flags)):
        for i in runs.rows[runs.row_starts[flags[c]] : runs.row_starts[flags[c] + 1]]:
            bits[c, np.uint32(position[i] >> 6)] |= np.uint64(1) << np.uint64(position[i] & 63)
    return bits


@kernel
def _count_pairs(
    bits: Ints, word_steps: Ints, unit: float, centres: Floats, scale: Floats, matrix: Singles
) -> None:
    u = np.uint64
    for top in range(0, len(bits), 32):  # A band of 32 bitsets stays in the cache.
        bottom = min(top + 32, len(bits))
        for b in range(bottom):
            for a in range(max(top, b), bottom):
                total = u(0)
                for k in range(len(word_steps)):
                    # The compiler turns this into the processor's population count.
                    x = bits[a, k] & bits[b, k]
                    x -= (x >> u(1)) & u(0x5555555555555555)
                    x = (x & u(0x3333333333333333)) + ((x >> u(2)) & u(0x3333333333333333))
                    x = (x + (x >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
                    total += ((x * u(0x0101010101010101)) >> u(56)) * u(word_steps[k])
                centred = total * unit - centres[a] * centres[b]
                matrix[a, b] = matrix[b, a] = centred * scale[a] * scale[b]


@kernel
def _bin(runs: Runs, which: Ints, period: Ints, parts: Floats, n_periods: int) -> Floats:
    """By period, both `parts` summed against each column, and then against a column of ones."""
    row_starts, rows, value_starts, values = runs
    sums = np.zeros((len(which) + 1, n_periods, 2))
    for c in range(len(which) + 1):
        where, x, count = rows[:0], values[:0], len(period)
        if c < len(which):
            where = rows[row_starts[which[c]] : row_starts[which[c] + 1]]
            x = values[value_starts[which[c]] : value_starts[which[c] + 1]]
            count = max(len(where), len(x))
        for k in range(count):
            i = where[k] if len(where) else np.uint32(k)
            value = x[k] if len(x) else 1.0
            sums[c, period[i], 0] += value * parts[i, 0]
            sums[c, period[i], 1] += value * parts[i, 1]
    return sums
