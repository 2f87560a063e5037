"""Choosing the penalty by cross-validation, and the coefficients' spread by resampling."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.options import Map
from riskset.core.progress import step
from riskset.models.coxnet.path import report_divergence
from riskset.models.coxnet.solver import Diverged, Problem, Solver

_PER_DECADE = 12
_PATIENCE = 4
_CLEARLY = 2.0  # Log likelihood, and also standard errors.
_BEYOND_TRAINING = 2.0  # In log hazard.
_FOLD_TOL = 1e-3  # Within a twentieth of a standard error: plenty for choosing a penalty.


@dataclass(frozen=True)
class Validation:
    """How one l1_ratio fared at the penalties that were reached.

    Attributes
    ----------
    losses
        Penalties x folds: minus the log likelihood that each fold's rows add to the others'.
    events
        Each fold's total event weight.
    coefs
        Per penalty, folds x columns.
    """

    l1_ratio: float
    penalties: Floats
    losses: Floats
    events: Floats
    coefs: list[Floats]

    @property
    def loss(self) -> Floats:
        """Per event."""
        return self.losses.sum(axis=1) / self.events.sum()

    @property
    def se(self) -> Floats:
        gaps = self.losses / self.events - self.loss[:, None]
        return np.sqrt(np.average(gaps**2, 1, self.events) / (len(self.events) - 1))


def candidate_penalties(solver: Solver, l1_ratio: float) -> Floats:
    """Four decades from the top; more near ridge, whose top is far above any useful penalty."""
    decades = 4 - np.log10(max(l1_ratio, 1e-3))
    return np.unique(solver.largest_penalty * 10 ** -np.arange(0, decades, 1 / _PER_DECADE))[::-1]


def cross_validate(
    problem: Problem, l1_ratio: float, penalties: Floats, fold: Ints, run: Map, *, stop_early: bool
) -> Validation:
    """Walk all folds down the path together, until one diverges or the loss has turned."""
    rough = replace(problem, tol=_FOLD_TOL)
    guide = Solver(rough, l1_ratio)
    everyone = guide.risk_sets
    n_folds = fold.max() + 1

    def start(k: int) -> Solver:
        weights = problem.weights * (fold != k)
        return Solver(replace(rough, weights=weights), l1_ratio, guide)

    def held_out(penalty: float, solver: Solver) -> tuple[Floats, float]:
        coefs = solver.solve(penalty)
        eta = _fold_predictor(problem, coefs, solver.risk_sets.weights)
        with np.errstate(all="ignore"):  # Far down the path, the loss can be infinite.
            loss = solver.risk_sets.evaluate(eta).loglik - everyone.evaluate(eta).loglik
        return coefs, loss

    solvers = list(run(start, range(n_folds)))
    coefs: list[Floats] = []
    losses = np.empty((0, n_folds))
    with step("Choosing the penalty"):
        for penalty in penalties:
            try:
                guide.solve(penalty)
                guide.prepare(penalty, solvers)
                solutions, loss = zip(*run(partial(held_out, penalty), solvers), strict=True)
                if not np.isfinite(loss).all():
                    raise Diverged("the held-out loss is infinite")
            except Diverged as error:
                # A path that we chose ourselves is not missed once it is past its best.
                if not (stop_early and coefs and losses.sum(axis=1).argmin() < len(coefs) - 1):
                    report_divergence(error, penalties, len(coefs))
                break
            coefs.append(np.array(solutions))
            losses = np.vstack([losses, loss])
            if stop_early and _settled(losses):
                break
    events = np.bincount(fold, problem.weights * everyone.is_event).astype(np.float64)
    return Validation(l1_ratio, penalties[: len(coefs)], losses, events, coefs)


def held_out_scores(problem: Problem, coefs: Floats, fold: Ints) -> Floats:
    """Each row's linear predictor under its fold's `coefs`."""
    scores = np.empty(len(fold))
    for k, own in enumerate(coefs):
        scores[fold == k] = _fold_predictor(problem, own, problem.weights * (fold != k))[fold == k]
    return scores


def _fold_predictor(problem: Problem, coefs: Floats, training: Floats) -> Floats:
    """Centred on the `training` weights. One wild held-out value must not decide the penalty."""
    eta = problem.columns.product(np.arange(len(coefs)), coefs)
    eta -= np.average(eta, weights=training)
    seen = eta[training > 0]
    return eta.clip(seen.min() - _BEYOND_TRAINING, seen.max() + _BEYOND_TRAINING)


def _settled(losses: Floats) -> bool:
    """Whether the loss has clearly turned upwards, or has fallen and come to rest."""
    totals = losses.sum(axis=1)
    if len(totals) - 1 - totals.argmin() >= _PATIENCE:
        rise = losses[-1] - losses[totals.argmin()]
        if rise.sum() > _CLEARLY * max(1.0, rise.std(ddof=1) * np.sqrt(len(rise))):
            return True
    return bool(totals[0] - totals[-1] > _CLEARLY and np.ptp(totals[-_PER_DECADE // 2 :]) < 0.02)


def resample(
    problem: Problem,
    l1_ratio: float,
    penalty: float,
    patient: Ints,
    seeds: Iterable[np.random.Generator],
    run: Map,
) -> Floats:
    """Resamples x columns: refits at one penalty, on patients drawn with replacement."""
    n_patients = patient.max() + 1

    def refit(rng: np.random.Generator) -> Floats:
        while True:
            draws = np.bincount(rng.integers(n_patients, size=n_patients), minlength=n_patients)
            weights = problem.weights * draws[patient]
            if weights[problem.y["event"] == problem.cause].any():
                return Solver(replace(problem, weights=weights), l1_ratio).solve(penalty)

    try:
        with step("Refitting on resampled patients"):
            return np.array(list(run(refit, seeds)))
    except Diverged as error:
        raise InputError(
            f"On resampled patients at a penalty of {penalty:.3g}, {error}. "
            "Use a larger penalty, or n_resamples=0."
        ) from error
