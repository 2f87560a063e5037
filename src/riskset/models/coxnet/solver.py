"""The penalised fit at one penalty after another, each starting from the last.

A proximal quasi-Newton method. Passes over the rows are what costs, so each one gives an exact
gradient, and all other work is done on a small matrix that is kept from penalty to penalty.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.core.risksets import PartialLikelihood, RiskSets
from riskset.models.coxnet.columns import Columns, Singles
from riskset.models.coxnet.curvature import information
from riskset.models.coxnet.quadratic import learn_secant, minimise, penalty_change

MAX_ACTIVE = 10_000
"""The most columns that can be in play at one penalty."""

_MAX_STEPS = 100
_EXACT = 1e-8  # Without a penalty, only a strict search tells a large effect from an endless one.
_SATURATED = 1e-3  # Of the first residuals' size.


class Diverged(Exception):
    """There is no usable solution at this penalty. The message says why."""


@dataclass(frozen=True)
class Problem:
    """Everything that defines a fit except the penalty.

    Attributes
    ----------
    penalized, standardized
        Per column, whether it is penalised, and whether per standard deviation.
    tol
        A step ends the search if it gains less log likelihood than this per non-zero coefficient.
    """

    columns: Columns
    y: Outcome
    weights: Floats
    cause: int
    ties: str
    penalized: Bools
    standardized: Bools
    tol: float

    def risk_sets(self) -> RiskSets:
        return RiskSets(self.y, self.cause, self.weights, ties=self.ties)


class Solver:
    """Follows one problem's solution as the penalty falls.

    It works on columns of standard deviation 1, and on the log likelihood not divided by n.
    A `guide` solves nearly the same problem, as with a tenth more rows, and lends its matrix.
    """

    def __init__(self, problem: Problem, l1_ratio: float, guide: "Solver | None" = None) -> None:
        self.risk_sets = problem.risk_sets()
        self._columns, self._tol, self._guide = problem.columns, problem.tol, guide
        self.deviations = deviations = self._columns.deviations(problem.weights)
        self._usable = deviations > 0
        self._scale = np.divide(1, deviations, out=np.zeros_like(deviations), where=self._usable)
        units = np.where(problem.standardized, 1.0, self._scale) * problem.penalized
        self._l1 = problem.weights.sum() * l1_ratio * units
        self._l2 = problem.weights.sum() * (1 - l1_ratio) * units**2

        # The last point at which the gradient was taken.
        self._coefs = np.zeros(len(deviations))
        self._fit = self.risk_sets.evaluate(np.zeros(len(problem.y)))
        self._slope = np.zeros(len(deviations))
        self._first_residuals = np.abs(self._fit.gradient).sum()
        self._take_slope(np.flatnonzero(self._usable))
        # The columns that the matrix covers, and the work that a fresh one might have saved.
        self._working: Ints = np.empty(0, np.int64)
        self._outside = self._usable.copy()
        self._hessian = np.empty((0, 0), np.float32)
        self._wasted = 0.0

        self.unbounded: Ints = np.empty(0, np.int64)
        if (free := self._usable & ~problem.penalized).any():
            self._start_from(np.flatnonzero(free))
        # Ridge never removes a column, so like glmnet it starts where a trace of lasso would.
        bars = problem.weights.sum() * max(l1_ratio, 1e-3) * units
        ratios = np.abs(self._slope[bars > 0]) / bars[bars > 0]
        self.largest_penalty = float(ratios.max(initial=0.0)) * (1 + 1e-9)
        self._penalty = self.largest_penalty

    def solve(self, penalty: float) -> Floats:
        """The coefficients, on the columns' own scale. Ask for penalties in falling order."""
        while 0 < 2 * penalty < self._penalty and self._l1.any():  # Long strides overshoot.
            self._solve(self._penalty / 2)
        return self._solve(penalty)

    def prepare(self, penalty: float, followers: Iterable["Solver"]) -> None:
        """As their guide, cover every column that the followers will ask for at `penalty`."""
        wanted = [each._due(each._screen(penalty)) for each in followers]
        self._admit(np.any(wanted, axis=0))

    def _screen(self, penalty: float) -> float:
        """Tibshirani's strong rule: a gradient below this is unlikely to reach `penalty`."""
        return max(2 * penalty - self._penalty, penalty / 2)

    def _due(self, penalty: float) -> Bools:
        """The columns that are in the model, or whose gradient outweighs `penalty`."""
        return (self._coefs != 0) | (np.abs(self._slope) > penalty * self._l1)

    def _solve(self, penalty: float) -> Floats:
        self._admit(self._due(self._screen(penalty)))
        while True:
            before = self._fit
            solution = self._converge(penalty)
            if self._fit is not before:
                self._take_slope(np.flatnonzero(self._outside))
            if not self._admit(self._due(penalty)):
                break
        self._penalty = penalty
        runaway = penalty == 0 and len(self._still_moving(solution)) > len(self.unbounded)
        if runaway or np.abs(self._fit.gradient).sum() < _SATURATED * self._first_residuals:
            raise Diverged("some coefficients grow without bound")
        coefs = np.zeros(len(self._coefs))
        coefs[self._working] = solution
        return coefs * self._scale

    def _start_from(self, free: Ints) -> None:
        """Fit the unpenalised columns alone."""
        self._cover(free)
        try:
            self.unbounded = self._still_moving(self._converge(0.0))
        except Diverged as error:
            raise InputError(
                f"The unpenalised columns cannot be fitted: {error}. Penalise more of them."
            ) from error
        self._take_slope(np.flatnonzero(self._outside))

    def _still_moving(self, solution: Floats) -> Ints:
        """The columns whose last step was long although it gained nothing."""
        which = self._working
        units = np.where(self._columns.is_flag[which], self._scale[which], 1.0)
        return which[np.abs(solution - self._coefs[which]) * units > 0.1]

    def _admit(self, due: Bools) -> bool:
        """Make sure that the matrix covers the columns `due`. Whether it had to change."""
        if not self._outside[due].any():
            return False
        due = due | (self._coefs != 0)
        if self._guide is not None and not self._guide._outside[due].any():
            self._borrow(self._guide)
            return True
        if (needed := int(np.count_nonzero(due))) > MAX_ACTIVE:
            raise Diverged(f"more than {MAX_ACTIVE:,} columns are in play")
        # Those next in line come too, so that the matrix is rebuilt only a few times.
        ranked = (self._l1 > 0) & ~due
        claims = np.divide(np.abs(self._slope), self._l1, np.full(len(due), np.inf), where=ranked)
        usable = np.flatnonzero(self._usable)
        spare = 60 + min(2 * needed, self._columns.n_rows // 10)  # Few rows make rebuilding cheap.
        count = min(needed + spare, MAX_ACTIVE)
        if count > 0.7 * len(usable) and len(usable) <= MAX_ACTIVE:
            count = len(usable)
        self._cover(usable[np.argsort(-claims[usable], kind="stable")[:count]])
        return True

    def _cover(self, chosen: Ints) -> None:
        """Build the matrix afresh, for the chosen columns."""
        which = chosen[np.lexsort((chosen, ~self._columns.is_flag[chosen]))]
        scale = self._scale[which]
        self._work_on(which, information(self._columns, which, scale, self.risk_sets, self._fit))

    def _borrow(self, guide: "Solver") -> None:
        kept = np.flatnonzero(self._usable[guide._working])
        share = self.risk_sets.event_weights.sum() / guide.risk_sets.event_weights.sum()
        hessian = guide._hessian.take(kept, axis=0).take(kept, axis=1)
        self._work_on(guide._working[kept], hessian * np.float32(share))

    def _work_on(self, which: Ints, hessian: Singles) -> None:
        self._working, self._hessian, self._wasted = which, hessian, 0.0
        self._outside = self._usable.copy()
        self._outside[which] = False

    def _converge(self, penalty: float) -> Floats:
        """The solution over the working columns. Its last, tiny step needs no pass to check it."""
        which = self._working
        l1, l2 = penalty * self._l1[which], penalty * self._l2[which]
        for steps in range(_MAX_STEPS):
            start, slope = self._coefs[which], self._slope[which]
            enough = self._tol * max(int(np.count_nonzero(start)), 1) if penalty else _EXACT
            target, gain = minimise(self._hessian, slope, start, l1, l2, enough * 1e-2)
            if gain < enough:
                return target
            full_step = self._move(target, gain, l1, l2)
            self._take_slope(which)
            self._wasted += (steps > 0) + 4 * (not full_step)
            if self._wasted > 8 + len(which) / 30:  # Roughly the passes that a matrix costs.
                self._cover(which)
            else:
                learn_secant(self._hessian, self._coefs[which] - start, self._slope[which] - slope)
        raise Diverged("the fit does not converge")

    def _move(self, target: Floats, gain: float, l1: Floats, l2: Floats) -> bool:
        """Go towards `target`, halving the step until it helps. Whether it was taken whole."""
        start = self._coefs[self._working]
        for halvings in range(40):
            fit = self._evaluate(target)
            rise = fit.loglik - self._fit.loglik - penalty_change(start, target, l1, l2)
            if np.inf > rise > 1e-3 * gain / 2**halvings - 1e-13 * abs(self._fit.loglik):
                self._coefs[self._working], self._fit = target, fit
                return halvings == 0
            target = (start + target) / 2
        raise Diverged("no step improves the fit")

    def _evaluate(self, coefs: Floats) -> PartialLikelihood:
        eta = self._columns.product(self._working, coefs * self._scale[self._working])
        with np.errstate(all="ignore"):  # A wild step gives NaN, and is then halved.
            return self.risk_sets.evaluate(eta)

    def _take_slope(self, which: Ints) -> None:
        self._slope[which] = -self._columns.dots(which, self._fit.gradient) * self._scale[which]
