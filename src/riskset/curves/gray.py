"""The score of Gray's test and its variance, in one sweep over each stratum's rows.

An event in group g moves the score at once, by g's *contrast* at that time, and through every later
risk set of g, by a sum of its later contrasts. The variance is a sum of squares of such moves.
Gathered by the later time of each product, it needs only running sums over the times before.
"""

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
from riskset.core.outcome import Outcome
from riskset.curves.groups import rows_by_code
from riskset.curves.steps import CENSORED, COMPETING, EVENT, Timeline

_JOINING = 3  # Beside the three ways of leaving.


def gray_score(
    y: Outcome, cause: int, group: Ints, stratum: Ints | None, rho: float
) -> tuple[Floats, Floats, Floats]:
    """Each group's observed and expected events, and the variance of their differences."""
    line, n_groups = Timeline(y, cause), int(group.max()) + 1
    stratum = np.zeros_like(group) if stratum is None else stratum
    # Each row joins the risk set and leaves it. One integer says when, how and in which group.
    when = np.append(np.zeros_like(group) if line.first is None else line.first, line.last)
    how = np.append(np.full_like(group, _JOINING), line.kind)
    changes = (when * 4 + how) * n_groups + np.tile(group, 2)
    observed, expected, half = np.zeros(n_groups), np.zeros(n_groups), np.zeros((n_groups,) * 2)
    for rows in rows_by_code(np.tile(stratum, 2)):
        _sweep(np.sort(changes[rows]), float(rho), observed, expected, half)
    return observed, expected, half + half.T


@kernel
def _sweep(changes: Ints, rho: float, observed: Floats, expected: Floats, half: Floats) -> None:
    """Add one stratum to the totals. `half` and its transpose sum to the variance."""
    n = len(observed)
    counts, at_risk, size = np.zeros((4, n)), np.zeros(n), np.zeros(n)
    survival, incidence, spared = np.ones(n), np.zeros(n), 1.0
    # Per group, sums over earlier times: of weights, and of weighted contrasts.
    weight, contrasts, pooled = np.zeros(n), np.zeros((n, n)), np.zeros(n)
    i = 0
    while i < len(changes):
        origin = changes[i] - changes[i] % (4 * n)
        while i < len(changes) and changes[i] < origin + 4 * n:
            counts[(changes[i] - origin) // n, (changes[i] - origin) % n] += 1
            i += 1
        total = exposed = failing = 0.0
        for g in range(n):
            at_risk[g] += counts[_JOINING, g]
            size[g] = _ratio(at_risk[g], survival[g])  # How many would be in view, had none failed.
            total += size[g]
            exposed += size[g] * (1 - incidence[g])
            failing += counts[EVENT, g]
        jump = _ratio(failing, total)
        emphasis, hazard = max(spared, 0.0) ** rho, _ratio(jump, spared)
        spared -= jump
        for g in range(n):
            events, others, mass = counts[EVENT, g], counts[COMPETING, g], _ratio(1.0, size[g])
            observed[g] += emphasis * events
            expected[g] += emphasis * failing * _ratio(size[g] * (1 - incidence[g]), exposed)
            # The variances of the two counts, corrected for ties.
            of_events = mass * jump * (1 - _ratio(failing - 1, total * survival[g] - 1))
            of_others = mass * mass * others * (1 - _ratio(others - 1, at_risk[g] - 1))
            incidence[g] += mass * events
            survival[g] *= 1 - _ratio(events + others, at_risk[g])
            at_risk[g] -= events + others + counts[CENSORED, g]
            relative = _ratio(spared, survival[g])
            if jump > 0:
                square = (of_events + weight[g] * hazard * hazard) / 2
                cross = of_events * (1 - relative) + weight[g] * hazard
                for h in range(n):
                    contrast = emphasis * size[g] * ((g == h) - size[h] / total)
                    partner = emphasis * size[g] * (square * contrast + hazard * contrasts[g, h])
                    contrasts[g, h] += cross * contrast
                    half[g, h] += partner
                    pooled[h] += partner
            weight[g] += of_events * (1 - relative) ** 2 + of_others * relative**2
        for h in range(n if jump > 0 else 0):
            for g in range(n):
                half[g, h] -= size[g] / total * pooled[h]
            pooled[h] = 0.0
        counts[:] = 0.0


@kernel
def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else 0.0
