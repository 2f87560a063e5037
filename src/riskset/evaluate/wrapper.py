"""The base of estimators that choose how to fit another model, by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector
from riskset.core.outcome import Outcome
from riskset.evaluate.fitting import configured, fit_rows, indexable, run_jobs
from riskset.models.base import SurvivalModel
from riskset.prepare.folds import assign_folds, patient_numbers
from riskset.prepare.table import Predictors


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
        weights = None if self.weights is None else self.weights[test]
        return self.fit(model, training).score(self.X[test], self.y[test], sample_weight=weights)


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
        X = indexable(X)
        final = self.model[-1] if isinstance(self.model, Pipeline) else self.model
        cause = getattr(final, "cause", None) if self.cause is None else self.cause
        y, weights = self._learn_outcome(y, X.shape[0], sample_weight, cause)
        patient = None if groups is None else patient_numbers(groups, len(y))
        training = Training(X, y, None if sample_weight is None else weights, patient)
        return training, configured(self.model, cause=self.cause_)

    def _folds(self, data: Training) -> list[tuple[Ints, Ints]]:
        """The training and test rows of each fold."""
        fold = assign_folds(
            data.y,
            self.cv,
            cause=self.cause_,
            groups=data.groups,
            weights=data.weights,
            random_state=self.random_state,
        )
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(self.cv)]

    def _mean_score(
        self, data: Training, folds: list[tuple[Ints, Ints]], build: Callable[[int], Any]
    ) -> float:
        """The mean held-out concordance of the models that `build` gives for each fold."""
        jobs = [(build(k), *rows) for k, rows in enumerate(folds)]
        return float(np.mean(run_jobs("Cross-validating", data.score, jobs, self.n_jobs)))
