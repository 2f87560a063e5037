"""The survival forest estimator."""

from contextlib import suppress
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Vector
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, check_intervals
from riskset.core.progress import step
from riskset.core.risksets import RiskSets
from riskset.metrics import concordance
from riskset.models.base import TabularModel
from riskset.models.forest.bins import MISSING, Bins
from riskset.models.forest.grid import Grid
from riskset.models.forest.growth import Limits, Sample, grow_forest
from riskset.models.forest.hazards import Hazard, incidence, log_ratio
from riskset.models.forest.options import as_count, as_portion, threads
from riskset.models.forest.trees import totals_of
from riskset.prepare.folds import patient_numbers
from riskset.prepare.table import Predictors

_MAX_DRAWS = 200_000


class SurvivalForest(TabularModel):
    """A random forest of log-rank trees, whose curves are calibrated out of bag.

    It takes numbers, categories and missing values as they are. Each competing cause gets a
    forest of its own.

    Parameters
    ----------
    n_estimators
        The number of trees.
    min_samples_leaf
        The fewest distinct rows in a leaf. By default it grows with the table, and with the
        rarity of events.
    max_features
        The columns tried at each node: a count, a share, or "sqrt".
    max_splits
        The most split points tried per column and node; None tries all.
    max_depth
        The most splits from root to leaf; None sets no limit.
    max_samples
        The patients drawn, with replacement, for each tree: a count or a share. By default as
        many as there are, up to 200,000.

    Attributes
    ----------
    oob_score_
        Harrell's C of the training rows, each scored by the trees that did not draw it; None if
        no pair of them can be compared.
    min_samples_leaf_, max_features_
        The values used for the cause of interest.
    """

    def __init__(
        self,
        n_estimators: int = 300,
        min_samples_leaf: int | None = None,
        max_features: int | float | str = "sqrt",
        *,
        max_splits: int | None = None,
        max_depth: int | None = None,
        max_samples: int | float | None = None,
        cause: int | None = None,
        unknown: str = "error",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_splits = max_splits
        self.max_depth = max_depth
        self.max_samples = max_samples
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
        """Fit. Rows with the same value of `groups` are one patient, and are drawn together."""
        n_trees = as_count("n_estimators", self.n_estimators)
        table, y, weights = self._learn_inputs(X, y, sample_weight)
        patient = patient_numbers(groups, len(y))
        if groups is not None:
            check_intervals(y, patient)
        rng = np.random.default_rng(self.random_state)
        forests, hazards = [], []
        with (
            threads(self.n_jobs, len(y)) as run,
            step("Growing the forest", n_trees * len(self.causes_)) as advance,
        ):
            self.bins_ = Bins.learn(table, weights > 0, run)
            binned = self.bins_.apply(table, run)
            sample = Sample.of(binned, self.bins_.unordered(table), weights, patient)
            n_draws = as_portion("max_samples", self.max_samples, sample.n_patients, _MAX_DRAWS)
            for cause in self.causes_:
                sets = RiskSets(y, cause, sample.weights)
                grid, limits = Grid.lay(sets), self._limits(sample, sets, n_draws)
                trees, out_of_bag = grow_forest(
                    sample, grid, limits, n_draws, rng.spawn(n_trees), run, advance
                )
                forests.append(trees)
                hazards.append(Hazard.fit(out_of_bag, y, cause, sample.weights, grid.cuts))
                if cause == self.cause_:
                    self.min_samples_leaf_, self.max_features_ = (
                        limits.min_leaf,
                        limits.max_features,
                    )
                    self._held_out = log_ratio(out_of_bag)
                    self.oob_score_ = self._score_out_of_bag(y, weights * out_of_bag.any(axis=1))
        self.trees_, self.hazards_ = tuple(forests), tuple(hazards)
        return self

    def predict(self, X: Predictors) -> Floats:
        """The log of observed over expected events among similar training patients."""
        table = self._read(X)
        trees = self.trees_[self.causes_.index(self.cause_)]
        return log_ratio(totals_of([trees], self.bins_, table, self.n_jobs)[0])

    def held_out_scores(self) -> Floats:
        """`predict` for each training row, from the trees that did not draw its patient."""
        check_is_fitted(self)
        if not hasattr(self, "_held_out"):
            raise InputError("A model file does not keep held-out scores. Fit the model again.")
        return self._held_out

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        leaves = totals_of(self.trees_, self.bins_, self._read(X), self.n_jobs)
        return incidence(self.hazards_, leaves, times)

    def _limits(self, sample: Sample, sets: RiskSets, n_draws: int) -> Limits:
        n_rows, n_columns = int(np.count_nonzero(sample.weights)), max(len(sample.usable), 1)
        per_event = n_rows / sets.event_counts.sum()
        leaf = max(5, min(3 * per_event, n_rows / 20), n_rows * n_draws / sample.n_patients / 4000)
        root = int(np.ceil(np.sqrt(n_columns)))
        features = None if self.max_features == "sqrt" else self.max_features
        return Limits(
            min_leaf=min(as_count("min_samples_leaf", self.min_samples_leaf, round(leaf)), n_rows),
            max_depth=min(as_count("max_depth", self.max_depth, n_rows), n_rows),
            max_features=as_portion("max_features", features, n_columns, root),
            max_splits=min(as_count("max_splits", self.max_splits, MISSING), MISSING),
        )

    def _score_out_of_bag(self, y: Outcome, weights: Floats) -> float | None:
        with suppress(InputError):
            return concordance(y, self._held_out, cause=self.cause_, weights=weights).estimate
        return None
