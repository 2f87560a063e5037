"""Minimising a quadratic under an elastic-net penalty."""

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.jit import vector_kernel
from riskset.models.coxnet.columns import Singles

_ROUNDS = 20
_SWEEPS = 8  # Of coordinate descent in a round, which choose the coefficients that are not 0.
_CONJUGATE_STEPS = 40
_SHARE_LEFT = 1e-3  # The quadratic is itself only an approximation.


@vector_kernel
def minimise(
    hessian: Singles, slope: Floats, start: Floats, l1: Floats, l2: Floats, enough: float
) -> tuple[Floats, float]:
    """The b that minimises slope.d + d'Hd/2 + l1.|b| + l2.b²/2, where d = b - start.

    Returns b and the fall in that objective. A fall of less than `enough` is not pursued.
    """
    b, moved = start.copy(), np.zeros(len(start), np.float32)  # moved = H (b - start)
    fall = 0.0
    for _ in range(_ROUNDS):
        if _descend(hessian, slope, l1, l2, b, moved, fall, enough):
            break
        _jump(hessian, slope, l1, l2, b, moved)
        fall = -_change(slope, moved, start, b, l1, l2)
    return b, -_change(slope, moved, start, b, l1, l2)


@vector_kernel
def penalty_change(old: Floats, new: Floats, l1: Floats, l2: Floats) -> float:
    total = 0.0
    for j in range(len(old)):
        total += l1[j] * (abs(new[j]) - abs(old[j]))
        total += l2[j] * (new[j] - old[j]) * (new[j] + old[j]) / 2
    return total


@vector_kernel
def learn_secant(hessian: Singles, step: Floats, rise: Floats) -> None:
    """The BFGS update, in place: afterwards `hessian @ step` is `rise`, the change in slope."""
    old, new = _times(hessian, step), np.empty(len(step), np.float32)
    expected = found = 0.0
    for j in range(len(step)):
        expected += old[j] * step[j]
        found += rise[j] * step[j]
    if not found > 0.05 * expected > 0:  # So large a correction could be lost to rounding.
        return
    for j in range(len(step)):
        old[j] /= np.sqrt(expected)
        new[j] = rise[j] / np.sqrt(found)
    for j in range(len(step)):
        row, added, removed = hessian[j], new[j], old[j]
        for k in range(len(step)):
            row[k] += added * new[k] - removed * old[k]


@vector_kernel
def _descend(
    hessian: Singles,
    slope: Floats,
    l1: Floats,
    l2: Floats,
    b: Floats,
    moved: Singles,
    total: float,
    enough: float,
) -> bool:
    """Coordinate descent on `b` and `moved`, after a fall of `total`. Whether it converged."""
    before = 0.0
    for _ in range(_SWEEPS):
        fall = 0.0
        for j in range(len(b)):
            row = hessian[j]
            pull = row[j] * b[j] - slope[j] - moved[j]
            new = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / (row[j] + l2[j])
            if new != b[j]:
                step = np.float32(new - b[j])
                fall += (row[j] + l2[j]) * step * step / 2
                b[j] = new
                for k in range(len(b)):
                    moved[k] += step * row[k]
        total += fall
        # If the falls shrink geometrically, fall x before / (before - fall) is left from here.
        if fall <= 1e-20 or fall * before <= (before - fall) * max(_SHARE_LEFT * total, enough):
            return True
        before = fall
    return False


@vector_kernel
def _jump(
    hessian: Singles, slope: Floats, l1: Floats, l2: Floats, b: Floats, moved: Singles
) -> None:
    """Conjugate gradients on the non-zero coefficients, which correlated columns do not slow.

    A coefficient that would change its sign stops at 0, and the others start afresh from there.
    """
    direction, pull, inverse = np.zeros(len(b)), np.empty(len(b)), np.empty(len(b))
    for j in range(len(b)):
        inverse[j] = 1 / (hessian[j, j] + l2[j])
    largest, before = 0.0, np.inf
    for _ in range(_CONJUGATE_STEPS):
        size = 0.0
        for j in range(len(b)):
            pull[j] = -(slope[j] + moved[j] + l1[j] * np.sign(b[j]) + l2[j] * b[j]) * (b[j] != 0)
            size += pull[j] * pull[j] * inverse[j]
        for j in range(len(b)):
            direction[j] = pull[j] * inverse[j] + size / before * direction[j]
        bent, curvature, descent = _times(hessian, direction), 0.0, 0.0
        for j in range(len(b)):
            curvature += direction[j] * (bent[j] + l2[j] * direction[j])
            descent += direction[j] * pull[j]
        if not (size > _SHARE_LEFT * largest and curvature > 0 and descent > 0):
            return
        length, blocked = descent / curvature, -1
        for j in range(len(b)):
            if l1[j] and (b[j] + length * direction[j]) * b[j] < 0:
                length, blocked = -b[j] / direction[j], j
        for j in range(len(b)):
            b[j] += length * direction[j]
            moved[j] += length * bent[j]
        largest, before = largest or size, size
        if blocked >= 0:
            b[blocked], before = 0.0, np.inf


@vector_kernel
def _change(
    slope: Floats, moved: Singles, old: Floats, new: Floats, l1: Floats, l2: Floats
) -> float:
    """The objective's change from `old`, which has this `slope`, where moved = H (new - old)."""
    total = penalty_change(old, new, l1, l2)
    for j in range(len(old)):
        total += (slope[j] + moved[j] / 2) * (new[j] - old[j])
    return total


@vector_kernel
def _times(hessian: Singles, vector: Floats) -> Singles:
    total = np.zeros(len(vector), np.float32)
    for j in range(len(vector)):
        if vector[j]:
            row, factor = hessian[j], np.float32(vector[j])
            for k in range(len(vector)):
                total[k] += factor * row[k]
    return total
