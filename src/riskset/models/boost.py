"""Gradient-boosted Cox regression. LightGBM grows the trees, which are then kept as arrays."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from riskset.core.arrays import Bools, Floats, Ints, Vector
from riskset.core.errors import InputError
from riskset.core.options import as_count, as_generator, as_share, count_threads
from riskset.core.outcome import Outcome
from riskset.core.progress import step
from riskset.core.risksets import RiskSets
from riskset.models.baseline import Baseline
from riskset.models.boost_format import as_dataset, as_trees
from riskset.models.cox.solver import maximise
from riskset.models.forest.ensemble import TreeModel
from riskset.models.forest.trees import Trees
from riskset.prepare.folds import assign_folds, count_cases
from riskset.prepare.table import Predictors

MAX_DEPTH = 12

_MIN_FOLDS, _MAX_FOLDS = 5, 10
_HELD_OUT_CASES = 600  # Enough to tell when to stop.
_PATIENCE = 5.0  # Rounds without gain, times the learning rate.
_MIN_GAIN = 3e-4  # In log likelihood per held-out event.
_SLOPE_VARIANCE = 0.15**2  # Of the calibration slope about 1, before seeing the folds.
_MAX_LEAF_VALUE = 2.0  # In log hazard, before the learning rate.
# LightGBM's threads meet many times a tree, which on a busy machine costs more than they save.
_MIN_THREADED_CELLS = 50_000_000
_QUANTUM = 2.0**-26  # Multiples of this add up exactly, so in any order and on any thread.


class SurvivalBoost(TreeModel):
    """Shallow trees boosted on the Cox partial likelihood, stopped early on training rows.

    It takes numbers, categories and missing values as they are. Each competing cause gets a
    model of its own.

    Parameters
    ----------
    n_estimators
        The most rounds of boosting.
    learning_rate
        The share of each tree's step that is taken. By default from 0.2 on up to 100 columns
        down to 0.08 on hundreds, where a tree is more likely to follow noise.
    max_depth
        The most splits from root to leaf; 1 gives an additive model.
    max_features
        The share of columns tried at each node.
    max_samples
        The share of rows that each tree sees.
    penalty
        The expected events at which a leaf's value is shrunk by half.
    cv
        The number of folds. A model is boosted without each; all stop at the round that is best
        on the folds, and are averaged. By default, only as many folds are held out as make up
        600 events. With 0, there is no early stopping.

    Attributes
    ----------
    n_estimators_
        The rounds kept for the cause of interest.
    """

    def __init__(
        self,
        n_estimators: int = 2_000,
        learning_rate: float | None = None,
        max_depth: int = 3,
        *,
        max_features: float = 0.5,
        max_samples: float = 0.5,
        penalty: float = 50.0,
        cv: int | None = None,
        cause: int | None = None,
        unknown: str = "error",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_features = max_features
        self.max_samples = max_samples
        self.penalty = penalty
        self.cv = cv
        self.cause = cause
        self.unknown = unknown
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> Self:
        """Fit. Rows with the same value of `groups` are one patient, and are held out together."""
        as_count("cv", self.cv, default=0, least=0)
        binned, unordered, y, weights, patient = self._learn_bins(X, y, sample_weight, groups)
        settings = self._settings(*binned.shape)
        data = as_dataset(binned, unordered, settings)
        ensembles, hazards = [], []
        with step("Boosting", len(self.causes_)) as advance:
            for cause in self.causes_:
                folds = self._folds(y, cause, patient, weights)
                runs = [_Run(data, settings, y, cause, weights, fold) for fold in folds]
                n_rounds = self._boost(runs, _PATIENCE / settings["learning_rate"])
                trees, eta = _average(runs, weights)
                held_out = np.any([np.zeros(len(y), bool), *folds], axis=0)
                slope = _slope(eta[held_out], y[held_out], cause, weights[held_out])
                eta *= slope
                sets = RiskSets(y, cause, weights)
                ensembles.append(replace(trees, values=trees.values * slope))
                hazards.append((sets.times, sets.evaluate(eta).log_hazard))
                if cause == self.cause_:
                    self.n_estimators_ = n_rounds
                    self._held_out = np.where(held_out, eta, np.nan)
                advance()
        self.trees_, self.baseline_ = tuple(ensembles), Baseline.merge(hazards)
        return self

    def predict(self, X: Predictors) -> Floats:
        """The log hazard of the cause of interest, less its mean in training."""
        return self._leaves(X, of_interest=True)[0][:, 0]

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        return self.baseline_.incidence(np.hstack(self._leaves(X)), times)

    def _settings(self, n_columns: int, n_rows: int) -> dict[str, Any]:
        depth = as_count("max_depth", self.max_depth, most=MAX_DEPTH)
        if not isinstance(self.penalty, int | float | np.number) or not 0 <= self.penalty < np.inf:
            raise InputError(f"penalty must be a number from 0, not {self.penalty!r}.")
        usual_rate = min(max(2 / math.sqrt(n_columns), 0.08), 0.2)
        rate = usual_rate if self.learning_rate is None else self.learning_rate
        return {
            "objective": "none",
            "learning_rate": as_share("learning_rate", rate),
            "max_depth": depth,
            "num_leaves": 2**depth,
            "feature_fraction_bynode": as_share("max_features", self.max_features),
            "bagging_fraction": max(as_share("max_samples", self.max_samples), min(2 / n_rows, 1)),
            "bagging_freq": 5,
            "extra_trees": True,  # One random split point per column overfits less than the best.
            "lambda_l2": float(self.penalty),
            "max_delta_step": _MAX_LEAF_VALUE,
            # LightGBM guesses a leaf's rows from its curvature, and so misses those who die early.
            "min_data_in_leaf": 0,
            "min_data_per_group": 10,
            "min_data_in_bin": 1,
            "enable_bundle": False,
            "force_row_wise": True,
            "deterministic": True,
            "num_threads": count_threads(self.n_jobs, n_columns * n_rows >= _MIN_THREADED_CELLS),
            "seed": int(as_generator(self.random_state).integers(2**30)),
            "verbosity": -1,
        }

    def _folds(self, y: Outcome, cause: int, patient: Ints, weights: Floats) -> list[Bools]:
        """The rows that each model leaves out. A competing cause with one event gets no model."""
        if self.cv == 0:
            return [np.zeros(len(y), bool)]
        cases = count_cases(y, cause, patient, weights)
        usual = min(max(cases // _HELD_OUT_CASES, _MIN_FOLDS), _MAX_FOLDS)
        n_folds = min(usual, max(cases, 2)) if self.cv is None else self.cv
        if cause != self.cause_ and (n_folds := min(n_folds, cases)) == 1:
            return []
        fold = assign_folds(
            y, n_folds, cause=cause, groups=patient, weights=weights, random_state=self.random_state
        )
        needed = n_folds if self.cv else math.ceil(n_folds * _HELD_OUT_CASES / cases)
        return [fold == k for k in range(min(needed, n_folds))]

    def _boost(self, runs: list["_Run"], patience: float) -> int:
        """Advance all runs together, keep the rounds that suit their folds best, and count them."""
        best, best_round = -np.inf, 0
        for n_rounds in range(as_count("n_estimators", self.n_estimators) + 1):
            loglik = sum(run.advance() for run in runs) / max(len(runs), 1)
            # One round is always kept, so that patients are ranked however weak the signal.
            if loglik > best + _MIN_GAIN or n_rounds == 1 or self.cv == 0:
                best, best_round = loglik, n_rounds
                for run in runs:
                    run.keep()
            elif n_rounds - best_round >= patience:
                break
        return best_round


class _Run:
    """One booster. Its held-out rows stay in the data, with no gradient and no curvature."""

    def __init__(
        self,
        data: Any,
        settings: dict[str, Any],
        y: Outcome,
        cause: int,
        weights: Floats,
        fold: Bools,
    ) -> None:
        import lightgbm

        self.held_out = np.flatnonzero(fold)
        self._training = RiskSets(y, cause, weights * ~fold)
        self._checking = RiskSets(y[fold], cause, weights[fold]) if fold.any() else None
        self._booster = lightgbm.Booster(settings, data) if data else None
        self._loglik, self._eta, self._n_trees = 0.0, np.zeros(len(y)), 0
        self.keep()

    def advance(self) -> float:
        """Begin another round. Returns the held-out log likelihood per event of those before."""
        if self._booster:
            self._n_trees = self._booster.num_trees()  # A round that finds no split adds none.
            self._booster.update(fobj=self._derivatives)
        return self._loglik

    def keep(self) -> None:
        """Let `scores` and `trees` be those that the last log likelihood judged."""
        self.scores, self._n_kept = self._eta, self._n_trees

    def trees(self) -> Trees:
        if not self._booster or not self._n_kept:
            return as_trees([])
        dump = self._booster.dump_model(num_iteration=self._n_kept)
        return as_trees([tree["tree_structure"] for tree in dump["tree_info"]])

    def _derivatives(self, eta: Any, _: Any) -> tuple[Floats, Floats]:
        self._eta = eta.copy()
        if self._checking:
            loglik = self._checking.evaluate(eta[self.held_out]).loglik
            self._loglik = loglik / self._checking.event_weights.sum()
        fit = self._training.evaluate(eta)
        curvature = np.maximum(self._training.curvature(fit), 0)
        return -_quantised(fit.gradient), _quantised(curvature)


def _quantised(values: Floats) -> Floats:
    return np.rint(values / _QUANTUM) * _QUANTUM


def _average(runs: list[_Run], weights: Floats) -> tuple[Trees, Floats]:
    """The mean of the runs, and each row's log hazard: from a run that left it out, if any did."""
    if not runs:
        return as_trees([]), np.zeros(len(weights))
    scores = np.array([run.scores for run in runs])
    centres = np.average(scores, axis=1, weights=weights)
    scores -= centres[:, None]
    eta = scores.mean(axis=0)
    for run, own in zip(runs, scores, strict=True):
        eta[run.held_out] = own[run.held_out]
    trees = Trees.join([run.trees() for run in runs])
    values = trees.values / len(runs) - centres.mean() / len(trees)
    return replace(trees, values=values.astype(np.float32)), eta


def _slope(eta: Floats, y: Outcome, cause: int, weights: Floats) -> float:
    """How far held-out scores should be stretched: their Cox coefficient, shrunk towards 1."""
    if not len(eta):
        return 1.0
    found = maximise((eta - eta.mean())[:, None], RiskSets(y, cause, weights))
    if found.aliased[0] or found.unbounded[0]:
        return 1.0
    trust = _SLOPE_VARIANCE / (_SLOPE_VARIANCE + found.covariance[0, 0])
    return float(np.clip(1 + trust * (found.coef[0] - 1), 0.5, 2))
