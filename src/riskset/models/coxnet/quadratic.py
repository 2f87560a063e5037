"""Minimising a quadratic under an elastic-net penalty."""

import numpy as np
from scipy.linalg import lapack

from riskset.core.arrays import Floats
from riskset.core.jit import vector_kernel
from riskset.models.coxnet.columns import Singles

_ROUNDS = 10
_SHARE_LEFT = 1e-3  # The quadratic is itself only an approximation.


def minimise(
    hessian: Singles, slope: Floats, start: Floats, l1: Floats, l2: Floats, enough: float
) -> tuple[Floats, float]:
    """The b that minimises slope.d + d'Hd/2 + l1.|b| + l2.b²/2, where d = b - start.

    Returns b and the fall in that objective. A fall of less than `enough` is not pursued.
    """
    b, moved = start.copy(), np.zeros(len(start), np.float32)  # moved = H (b - start)
    sweeps = 30 + int(np.count_nonzero(start)) // 30  # As costly as one factorisation.
    for _ in range(_ROUNDS):
        if _descend(hessian, slope, l1, l2, b, moved, sweeps, enough):
            break
        b = _jump(hessian, slope + moved, b, l1, l2)
        moved = hessian @ (b - start).astype(np.float32)
    return b, -_change(slope, moved, start, b, l1, l2)


def penalty_change(old: Floats, new: Floats, l1: Floats, l2: Floats) -> float:
    return float(l1 @ (np.abs(new) - np.abs(old)) + l2 @ ((new - old) * (new + old)) / 2)


def _change(
    slope: Floats, moved: Singles, old: Floats, new: Floats, l1: Floats, l2: Floats
) -> float:
    return float((slope + moved / 2) @ (new - old)) + penalty_change(old, new, l1, l2)


def _jump(hessian: Singles, slope: Floats, b: Floats, l1: Floats, l2: Floats) -> Floats:
    """Solve for the non-zero coefficients at once, which correlated columns do not slow."""
    free = np.flatnonzero(b)
    system = hessian[np.ix_(free, free)].astype(np.float64)
    system[np.diag_indices(len(free))] += l2[free]
    _, solution, failed = lapack.dposv(system.T, (slope + l1 * np.sign(b) + l2 * b)[free])
    step = np.zeros(len(b))
    step[free] = -solution
    for _ in range(0 if failed else 12):
        new = b + step
        new[(new * b < 0) & (l1 > 0)] = 0
        if _change(slope, hessian @ (new - b).astype(np.float32), b, new, l1, l2) < 0:
            return new
        step /= 2
    return b


@vector_kernel
def _descend(
    hessian: Singles,
    slope: Floats,
    l1: Floats,
    l2: Floats,
    b: Floats,
    moved: Singles,
    sweeps: int,
    enough: float,
) -> bool:
    """Coordinate descent on `b` and `moved`, in place. Whether it converged."""
    total, before = 0.0, 0.0
    for _ in range(sweeps):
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
def learn_secant(hessian: Singles, step: Floats, rise: Floats) -> None:
    """The BFGS update, in place: afterwards `hessian @ step` is `rise`, the change in slope."""
    size = len(step)
    old, new, short = (
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.float32),
    )
    for j in range(size):
        short[j] = step[j]
    expected, found = 0.0, 0.0
    for j in range(size):
        total = np.float32(0)
        for k in range(size):
            total += hessian[j, k] * short[k]
        old[j] = total
        expected += total * step[j]
        found += rise[j] * step[j]
    if not found > 0.05 * expected > 0:  # So large a correction could be lost to rounding.
        return
    for j in range(size):
        old[j] /= np.sqrt(expected)
        new[j] = rise[j] / np.sqrt(found)
    for j in range(size):
        row, added, removed = hessian[j], new[j], old[j]
        for k in range(size):
            row[k] += added * new[k] - removed * old[k]
