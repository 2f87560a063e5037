"""The penalised fit at one penalty, by a proximal quasi-Newton method.

Passes over the rows are what costs, so each one gives an exact gradient, and all other work is
done on a small matrix. The whole search is one kernel, because on a small table a pass takes less
time than Python would need to ask for it.
"""

from typing import NamedTuple

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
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
    penalty: float,
    tol: float,
    patience: float,
) -> tuple[bool, Floats, float, Floats, int]:
    """Step until the next would gain under `tol` per coefficient; no pass need check that one.

    Passes that a better matrix would have saved are wasted, and more than `patience` of them end
    the search. Returns whether it converged, the solution, the new `loglik` and `residuals` at
    `work.coefs`, and the passes wasted.
    """
    which, hessian, scale, coefs, slope = (
        work.which,
        work.hessian,
        work.scale,
        work.coefs,
        work.slope,
    )
    l1, l2, n_kept = np.empty(len(which)), np.empty(len(which)), 0
    for j in range(len(which)):
        l1[j], l2[j] = penalty * work.l1[j], penalty * work.l2[j]
        n_kept += coefs[j] != 0
    enough = tol * max(n_kept, 1)
    unscaled, step, rise = np.empty(len(which)), np.empty(len(which)), np.empty(len(which))
    wasted, first = 0, True
    while True:
        target, gain = minimise(hessian, slope, coefs, l1, l2, enough * 1e-2)
        if gain < enough:
            return True, target, loglik, residuals, wasted

        # Halve the step until it helps. A wild one gives NaN.
        least = 1e-3 * gain
        for _ in range(_MAX_HALVINGS):
            for j in range(len(which)):
                unscaled[j] = target[j] * scale[j]
            eta = product(runs, which, unscaled, len(residuals))
            reached, new_residuals = loglik_and_gradient(sets, eta)
            gained = reached - loglik - penalty_change(coefs, target, l1, l2)
            if np.inf > gained > least - 1e-13 * abs(loglik):
                break
            wasted, least = wasted + 4, least / 2
            for j in range(len(which)):
                target[j] = (coefs[j] + target[j]) / 2
        else:
            return False, target, loglik, residuals, wasted

        loglik, residuals = reached, new_residuals
        score = dots(runs, which, residuals, np.False_)
        for j in range(len(which)):
            step[j], rise[j] = target[j] - coefs[j], -score[j] * scale[j] - slope[j]
            coefs[j], slope[j] = target[j], -score[j] * scale[j]
        wasted, first = wasted + (not first), False
        if wasted > patience:
            return False, target, loglik, residuals, wasted
        learn_secant(hessian, step, rise)
