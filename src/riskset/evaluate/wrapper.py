"""The base of estimators that choose how to fit another model, by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector
from riskset.core.outcome import Outcome
from riskset.evaluate.fitting import (
    configured,
    fit_rows,
    indexable,
    require_model,
    run_jobs,
    stated_cause,
)
from riskset.evaluate.scoring import has_pairs
from riskset.models.base import SurvivalModel
from riskset.prepare.folds import assign_folds, patient_numbers
from riskset.prepare.table import Predictors

Folds: TypeAlias = Sequence[tuple[Ints, Ints]]
"""The training and test rows of each fold."""


@dataclass(frozen=True)
class Training:
    """The arguments of one call of `fit`, ready to be cut into folds."""

    X: Any
    y: Outcome
    weights: Floats | None
    groups: Ints | None

    def fit(self, model: Any, rows: Ints | slice = slice(None)) -> Any:
        return fit_rows(model, self.X, self.y, rows, sample_weight=self.weights, groups=self.groups)

    def score(self, model: Any, training: Ints, test: Ints) -> float:
        """The held-out concordance. A level that only the test rows have counts as missing."""
        fitted = self.fit(configured(model, unknown="missing", missing="indicator"), training)
        weights = None if self.weights is None else self.weights[test]
        return fitted.score(self.X[test], self.y[test], sample_weight=weights)


class Wrapper(SurvivalModel):
    """Predictions come from `model_`, a copy of `model` fitted on all the training rows."""

    model: Any
    model_: Any
    cv: int
    n_jobs: int | None
    random_state: int | None

    def predict(self, X: Predictors) -> Floats:
        """The chosen model's score: the higher, the earlier the event."""
        inputs = self.inputs(X)
        return self.model_.predict(inputs)

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        return self.model_.predict_incidence(self.inputs(X), times)

    def inputs(self, X: Predictors) -> Any:
        """What `model_` is given of X."""
        check_is_fitted(self)
        return X

    def _begin(
        self, X: Predictors, y: Outcome, sample_weight: Vector | None, groups: Vector | None
    ) -> tuple[Training, Any]:
        """Check the arguments of `fit`, and give the model this estimator's cause."""
        require_model(self.model, "model")
        X, cause = indexable(X), self.cause or stated_cause([self.model])
        y, weights = self._learn_outcome(y, X.shape[0], sample_weight, cause)
        patient = None if groups is None else patient_numbers(groups, len(y))
        training = Training(X, y, None if sample_weight is None else weights, patient)
        return training, configured(self.model, cause=self.cause_)

    def _folds(self, data: Training) -> Folds:
        fold = assign_folds(
            data.y,
            self.cv,
            cause=self.cause_,
            groups=data.groups,
            weights=data.weights,
            random_state=self.random_state,
        )
        weights = np.ones(len(fold)) if data.weights is None else data.weights
        folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(self.cv)]
        # A fold whose only event is its last exit has no concordance, whatever the model.
        usable = [
            (training, test)
            for training, test in folds
            if has_pairs(data.y[test[weights[test] > 0]], self.cause_)
        ]
        return usable or folds

    def _mean_scores(self, data: Training, folds: Folds, candidates: list[list[Any]]) -> Floats:
        """The mean held-out concordance of each candidate, which is a model for each fold."""
        jobs = [
            (model, *rows) for own in candidates for model, rows in zip(own, folds, strict=True)
        ]
        scores = run_jobs("Cross-validating", data.score, jobs, len(jobs), self.n_jobs)
        return np.reshape(scores, (len(candidates), -1)).mean(axis=1)
