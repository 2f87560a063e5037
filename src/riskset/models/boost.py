"""Gradient-boosted Cox regression. LightGBM grows the trees, which are then kept as arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskset.core.arrays import Bools, Floats, Ints, Vector
from riskset.core.outcome import Outcome, check_intervals
from riskset.core.progress import step
from riskset.core.risksets import RiskSets
from riskset.models.base import TabularModel
from riskset.models.baseline import Baseline
from riskset.models.forest.bins import MISSING, Binned, Bins
from riskset.models.forest.options import as_count, as_share, count_threads
from riskset.models.forest.trees import Trees, totals_of
from riskset.prepare.folds import assign_folds, patient_numbers
from riskset.prepare.table import Predictors

MAX_DEPTH = 12

_FOLDS = 5
_HELD_OUT_EVENTS = 1_000  # Enough to tell when to stop.
_MAX_STEP = 2.0  # In log hazard, before the learning rate.
_PATIENCE = 3.0  # Rounds without gain, times the learning rate.


class SurvivalBoost(TabularModel):
    """Boosted trees."""

    def __init__(
        self,
        n_estimators: int = 2_000,
        learning_rate: float = 0.1,
        max_depth: int = 3,
        *,
        min_samples_leaf: int = 10,
        max_features: float = 0.3,
        penalty: float = 20.0,
        early_stopping: bool = True,
        cause: int | None = None,
        unknown: str = "error",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.penalty = penalty
        self.early_stopping = early_stopping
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
        table, y, weights = self._learn_inputs(X, y, sample_weight)
        patient = patient_numbers(groups, len(y))
        if groups is not None:
            check_intervals(y, patient)
        weights = weights / weights[weights > 0].mean()
        settings = self._settings(len(y))
        self.bins_ = Bins.learn(table, weights > 0)
        binned = self.bins_.apply(table)
        data = _dataset(binned, self.bins_.unordered(table), settings)
        ensembles, hazards = [], []
        with step("Boosting", len(self.causes_)) as advance:
            for cause in self.causes_:
                held_out = self._hold_out(y, cause, patient, weights)
                runs = [_Run(data, settings, y, cause, weights, rows) for rows in held_out]
                n_rounds = self._boost(runs)
                trees, eta = _average(runs, n_rounds, binned, weights)
                sets = RiskSets(y, cause, weights)
                ensembles.append(trees)
                hazards.append((sets.times, sets.evaluate(eta).log_hazard))
                if cause == self.cause_:
                    self.n_estimators_ = n_rounds
                advance()
        self.trees_, self.baseline_ = tuple(ensembles), Baseline.merge(hazards)
        return self

    def predict(self, X: Predictors) -> Floats:
        """The log hazard of the cause of interest, against the average training patient's."""
        table = self._read(X)
        trees = self.trees_[self.causes_.index(self.cause_)]
        return totals_of([trees], self.bins_, table, self.n_jobs)[0][:, 0]

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        eta = totals_of(self.trees_, self.bins_, self._read(X), self.n_jobs)
        return self.baseline_.incidence(np.hstack(eta), times)

    def _settings(self, n_rows: int) -> dict[str, Any]:
        depth = as_count("max_depth", self.max_depth)
        return {
            "objective": "none",
            "learning_rate": as_share("learning_rate", self.learning_rate),
            "max_depth": depth,
            "num_leaves": 2**depth,
            "min_data_in_leaf": as_count("min_samples_leaf", self.min_samples_leaf),
            "feature_fraction": as_share("max_features", self.max_features),
            "lambda_l2": self.penalty,
            "max_delta_step": _MAX_STEP,
            "min_data_in_bin": 1,
            "min_data_per_group": 10,
            "feature_pre_filter": False,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": count_threads(self.n_jobs, n_rows),
            "seed": int(np.random.default_rng(self.random_state).integers(2**30)),
            "verbosity": -1,
        }

    def _hold_out(self, y: Outcome, cause: int, patient: Ints, weights: Floats) -> list[Bools]:
        cases = len(np.unique(patient[(y["event"] == cause) & (weights > 0)]))
        if not self.early_stopping or cases < 2:
            return [np.zeros(len(y), bool)]
        alone = cases >= _FOLDS * _HELD_OUT_EVENTS
        n_folds = min(cases // _HELD_OUT_EVENTS, 10) if alone else min(_FOLDS, cases)
        fold = assign_folds(
            y, n_folds, cause=cause, groups=patient, weights=weights, random_state=self.random_state
        )
        return [fold == k for k in range(1 if alone else n_folds)]

    def _boost(self, runs: list["_Run"]) -> int:
        limit = as_count("n_estimators", self.n_estimators)
        best, best_round = -np.inf, 0
        for n_rounds in range(1, limit + 1):
            loglik = sum(run.advance() for run in runs)
            if loglik > best or not self.early_stopping:
                best, best_round = loglik, n_rounds
            elif (n_rounds - best_round) * self.learning_rate >= _PATIENCE:
                break
        return best_round


class _Run:
    def __init__(self, data, settings, y, cause, weights, held_out):
        import lightgbm

        self.held_out = held_out
        self.booster = lightgbm.Booster(settings, data)
        self.training = RiskSets(y, cause, weights * ~held_out)
        self.rows = np.flatnonzero(held_out)
        self.testing = RiskSets(y[held_out], cause, weights[held_out]) if len(self.rows) else None
        self.loglik = 0.0

    def advance(self) -> float:
        self.booster.update(fobj=self._derivatives)
        return self.loglik

    def _derivatives(self, eta, _):
        if self.testing:
            self.loglik = self.testing.evaluate(eta[self.rows]).loglik
        fit = self.training.evaluate(eta)
        return -fit.gradient, np.maximum(self.training.curvature(fit), 0)


def _average(runs, n_rounds, binned, weights):
    parts, eta = [], np.zeros(len(weights))
    for k, run in enumerate(runs):
        dump = run.booster.dump_model(num_iteration=n_rounds)
        trees = _as_trees([tree["tree_structure"] for tree in dump["tree_info"]])
        own = trees.total(binned)[:, 0]
        centre = np.average(own, weights=weights)
        eta = np.where(run.held_out | (k == 0), own - centre, eta)
        values = (trees.values - centre / len(trees)) / len(runs)
        parts.append(replace(trees, values=values.astype(np.float32)))
    return Trees.join(parts), eta


def _dataset(binned: Binned, unordered: Bools, settings: dict[str, Any]) -> Any:
    import lightgbm

    rows = [np.flatnonzero(column != 0).astype(np.int32) for column in binned]
    bins = np.concatenate([column[own] for column, own in zip(binned, rows, strict=True)])
    values = np.append(np.arange(MISSING), np.nan).astype(np.float32)[bins]
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csc_matrix((values, np.concatenate(rows), starts), binned.shape[::-1])
    categories = np.flatnonzero(unordered).tolist()
    return lightgbm.Dataset(matrix, categorical_feature=categories, params=settings).construct()


def _as_trees(structures: list[dict[str, Any]]) -> Trees:
    columns, goes_right, children, values = [], [], [], []

    def link(node: dict[str, Any]) -> int:
        if "leaf_value" in node:
            values.append(node["leaf_value"])
            return -len(values)
        children.append((link(node["left_child"]), link(node["right_child"])))
        columns.append(node["split_feature"])
        goes_right.append(_bins_to_the_right(node))
        return len(columns) - 1

    roots = [link(structure) for structure in structures]
    return Trees(
        np.array(roots, np.int32),
        np.array(columns, np.int32),
        np.array(goes_right, np.uint64).view(np.int64),
        np.array(children, np.int32).reshape(-1, 2),
        np.array(values, np.float32)[:, None],
    )


def _bins_to_the_right(node: dict[str, Any]) -> int:
    if node["decision_type"] == "==":
        left = sum(1 << int(level) for level in str(node["threshold"]).split("||"))
    else:
        left = (1 << int(min(node["threshold"] + 1, MISSING))) - 1
        if node["missing_type"] == "NaN":
            left |= node["default_left"] << MISSING
        else:
            sizes = [
                node[side].get("leaf_count") or node[side]["internal_count"]
                for side in ("left_child", "right_child")
            ]
            left |= (sizes[0] >= sizes[1]) << MISSING
    return left ^ (2**64 - 1)
