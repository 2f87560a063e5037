"""The survival forest estimator."""

import math
from contextlib import suppress
from typing import Self

import numpy as np

from riskset.core.arrays import Floats, Vector
from riskset.core.errors import InputError, check_choice
from riskset.core.options import as_count, as_generator, as_portion, threads
from riskset.core.outcome import Outcome
from riskset.core.progress import step
from riskset.core.risksets import RiskSets
from riskset.metrics import concordance
from riskset.models.forest.bins import MISSING
from riskset.models.forest.ensemble import TreeModel
from riskset.models.forest.grid import Grid
from riskset.models.forest.growth import Limits, Sample, grow_forest
from riskset.models.forest.hazards import Hazard, Ratios, incidence
from riskset.prepare.table import Predictors

MAX_TREES = 100_000

_MAX_DRAWS = 200_000
# A default leaf expects a few events, but stays small enough to single out a rare risk factor.
_EVENTS_PER_LEAF = 8
_MIN_LEAF, _MAX_LEAF, _MAX_LEAF_SHARE = 5, 50, 1 / 30


class SurvivalForest(TreeModel):
    """A random forest of log-rank trees, whose curves are calibrated out of bag.

    It takes numbers, categories and missing values as they are. Each competing cause gets a
    forest of its own.

    Parameters
    ----------
    n_estimators
        The number of trees.
    min_samples_leaf
        The fewest distinct rows in a leaf. By default enough to expect eight events, but from 5
        to 50, and fewer on a small table.
    max_features
        The columns tried at each node: a count, a share, or "sqrt". By default a quarter of
        them, but from one to three times the square root.
    max_splits
        The split points tried per numeric column and node, placed at random; None tries all.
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
    """

    def __init__(
        self,
        n_estimators: int = 200,
        min_samples_leaf: int | None = None,
        max_features: int | float | str | None = None,
        *,
        max_splits: int | None = 1,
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
        n_trees = as_count("n_estimators", self.n_estimators, most=MAX_TREES)
        binned, unordered, y, weights, patient = self._learn_bins(X, y, sample_weight, groups)
        sample = Sample.of(binned, unordered, weights, patient)
        n_draws = as_portion("max_samples", self.max_samples, sample.n_patients, _MAX_DRAWS)
        rng = as_generator(self.random_state)
        forests, hazards = [], []
        with (
            threads(self.n_jobs, len(y)) as run,
            step("Growing the forest", n_trees * len(self.causes_)) as advance,
        ):
            for cause in self.causes_:
                sets = RiskSets(y, cause, weights)
                grid, limits = Grid.lay(sets), self._limits(sample, sets)
                trees, leaves = grow_forest(
                    sample, grid, limits, n_draws, rng.spawn(n_trees), run, advance
                )
                forests.append(trees)
                hazards.append(Hazard.fit(leaves, y, cause, weights, grid.cuts, run))
                if cause == self.cause_:
                    self._held_out = Ratios(leaves).score
                    self.oob_score_ = self._score_out_of_bag(y, weights * leaves.any(axis=1))
        self.trees_, self.hazards_ = tuple(forests), tuple(hazards)
        return self

    def predict(self, X: Predictors) -> Floats:
        """The log of observed over expected events among similar training patients."""
        return Ratios(self._leaves(X, of_interest=True)[0]).score

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        return incidence(self.hazards_, self._leaves(X), times)

    def _limits(self, sample: Sample, sets: RiskSets) -> Limits:
        n_rows, n_columns = int(np.count_nonzero(sample.weights)), max(len(sample.usable), 1)
        share = min(_EVENTS_PER_LEAF / sets.event_counts.sum(), _MAX_LEAF_SHARE)
        leaf = min(max(round(share * n_rows), _MIN_LEAF), _MAX_LEAF)
        root = math.ceil(math.sqrt(n_columns))
        features = self.max_features
        if isinstance(features, str):
            check_choice("max_features", features, ["sqrt"])
            features = root
        # Among hundreds of useless flags, the usual square root seldom holds a useful column.
        enough = max(root, min(n_columns // 4, 3 * root))
        return Limits(
            min_leaf=min(as_count("min_samples_leaf", self.min_samples_leaf, leaf), n_rows),
            max_depth=min(as_count("max_depth", self.max_depth, n_rows), n_rows),
            max_features=as_portion("max_features", features, n_columns, enough),
            max_splits=min(as_count("max_splits", self.max_splits, MISSING), MISSING),
        )

    def _score_out_of_bag(self, y: Outcome, weights: Floats) -> float | None:
        with suppress(InputError):
            return concordance(y, self._held_out, cause=self.cause_, weights=weights).estimate
        return None
