"""The penalised fit over a set of columns, by a proximal quasi-Newton method.

Passes over the rows are what costs, so each one gives an exact gradient, and all other work is
done on a small matrix. The whole search is one kernel, because on a small table a pass takes less
time than Python would need to ask for it.
"""

from typing import NamedTuple

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel, vector_kernel
from riskset.core.risksets import Layout, loglik_and_gradient
from riskset.models.coxnet.columns import Runs, Singles, dots, product
from riskset.models.coxnet.quadratic import learn_secant, minimise, penalty_change

_MAX_HALVINGS = 40


class WorkingSet(NamedTuple):
    """The columns that a search may use. It changes `hessian`, `coefs` and `slope` in place.

    Attributes
    ----------
    scale
        What each column is multiplied by. All that follows is on that scale.
    l1, l2
        The weights of |b| and b²/2 at a penalty of 1.
    coefs, slope
        The last point at which the gradient was taken, and minus that gradient.
    """

    which: Ints
    hessian: Singles
    scale: Floats
    l1: Floats
    l2: Floats
    coefs: Floats
    slope: Floats


@kernel
def search(
    runs: Runs,
    sets: Layout,
    work: WorkingSet,
    loglik: float,
    residuals: Floats,
    penalties: Floats,
    tol: float,
    patience: float,
    floor: float,
) -> tuple[Floats, float, Floats, float]:
    """Solve each penalty in turn, up to a step that gains under `tol` per non-zero coefficient.

    The search ends early if the residuals' size falls below `floor`, or it has wasted more passes
    than `patience`: those that a better matrix would have saved. Returns the solutions so far, the
    `loglik` and `residuals` at the new `work.coefs`, and the passes wasted.
    """
    width = len(work.which)
    solutions, unscaled = np.empty((len(penalties), width)), np.empty(width)
    done, steps, wasted = 0, 0, 0.0
    while done < len(penalties) and wasted <= patience:
        l1, l2, enough = _terms(work, penalties[done], tol)
        target, gain = minimise(work.hessian, work.slope, work.coefs, l1, l2, enough * 1e-2)
        if gain < enough:  # So small a step needs no pass to check it.
            if _size(residuals) < floor:
                break
            for j in range(width):
                solutions[done, j] = target[j]
            done, steps = done + 1, 0
            continue
        for halvings in range(_MAX_HALVINGS):  # Until the step helps. A wild one gives NaN.
            for j in range(width):
                unscaled[j] = target[j] * work.scale[j]
            eta = product(runs, work.which, unscaled, len(residuals))
            reached, left = loglik_and_gradient(sets, eta)
            gained = reached - loglik - penalty_change(work.coefs, target, l1, l2)
            if np.inf > gained > 1e-3 * gain / (1 << halvings) - 1e-13 * abs(loglik):
                loglik, residuals = reached, left
                # A plain False would be taken as a type of its own, and compile `dots` again.
                _move(work, target, dots(runs, work.which, residuals, np.False_))
                break
            for j in range(width):
                target[j] = (work.coefs[j] + target[j]) / 2
        steps, wasted = steps + 1, wasted + (steps > 0) + 4 * halvings
    return solutions[:done], loglik, residuals, wasted


@kernel
def _terms(work: WorkingSet, penalty: float, tol: float) -> tuple[Floats, Floats, float]:
    """The weights of |b| and b²/2, and the least gain that is worth a pass."""
    l1, l2, n_kept = np.empty(len(work.which)), np.empty(len(work.which)), 0
    for j in range(len(work.which)):
        l1[j], l2[j] = penalty * work.l1[j], penalty * work.l2[j]
        n_kept += work.coefs[j] != 0
    return l1, l2, tol * max(n_kept, 1)


@kernel
def _move(work: WorkingSet, target: Floats, score: Floats) -> None:
    """Go to `target`, where the unscaled gradient is `score`, and learn from the change."""
    step, rise = np.empty(len(target)), np.empty(len(target))
    for j in range(len(target)):
        slope = -score[j] * work.scale[j]
        step[j], rise[j] = target[j] - work.coefs[j], slope - work.slope[j]
        work.coefs[j], work.slope[j] = target[j], slope
    learn_secant(work.hessian, step, rise)


@vector_kernel
def _size(residuals: Floats) -> float:
    total = 0.0
    for i in range(len(residuals)):
        total += abs(residuals[i])
    return total
