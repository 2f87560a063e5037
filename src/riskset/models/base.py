"""What every survival model promises."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector, as_times, as_weights
from riskset.core.errors import InputError, check_choice, listing
from riskset.core.outcome import (
    Outcome,
    as_outcome,
    causes_of,
    check_intervals,
    enters_late,
    resolve_cause,
)
from riskset.curves.steps import nudged
from riskset.metrics import concordance
from riskset.prepare.folds import patient_numbers
from riskset.prepare.table import UNKNOWN, Columnar, Predictors, Table


class SurvivalModel(BaseEstimator, ABC):
    """A scikit-learn estimator of time to an event, with competing causes.

    Fitted attributes end in an underscore, are what a model file keeps, and hold no patient
    rows. Anything per patient goes in an attribute that starts with one.

    Attributes
    ----------
    cause_
        The cause that `predict`, `predict_risk` and `score` are about.
    causes_
        Every cause seen in training.
    max_time_
        The end of follow-up in training, past which nothing is predicted.
    """

    cause: int | None
    uses_entry: ClassVar[bool] = True
    uses_weights: ClassVar[bool] = True

    @abstractmethod
    def fit(self, X: Predictors, y: Outcome, sample_weight: Vector | None = None) -> Any:
        """Learn from the predictors `X` and the outcome `y`."""

    @abstractmethod
    def predict(self, X: Predictors) -> Floats:
        """A score per patient: the higher, the earlier the event."""

    @abstractmethod
    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        """Cumulative incidence as `causes_` x patients x `times`, which ascend."""

    def predict_risk(
        self, X: Predictors, times: Vector | float, cause: int | None = None
    ) -> Floats:
        """The chance of the cause of interest, or another, by each time: patients x times."""
        check_is_fitted(self)
        cause = self.cause_ if cause is None else cause
        if cause not in self.causes_:
            raise InputError(f"Training saw cause {listing(self.causes_)}, not {cause!r}.")
        return self.predict_incidence(X, times)[self.causes_.index(cause)]

    def predict_survival(self, X: Predictors, times: Vector | float) -> Floats:
        """The chance of being free of every cause at each time: patients x times."""
        return np.maximum(1 - self.predict_incidence(X, times).sum(axis=0), 0)

    def predict_incidence(self, X: Predictors, times: Vector | float) -> Floats:
        """The risk of every cause at once: `causes_` x patients x times."""
        check_is_fitted(self)
        asked = as_times(times)
        if (late := nudged(asked, -1) > self.max_time_).any():
            raise InputError(
                f"Follow-up in training ends at {self.max_time_:g}, so risk at "
                f"{listing(asked[late])} is unknown. Ask for times from 0 to {self.max_time_:g}."
            )
        ascending, position = np.unique(asked, return_inverse=True)
        # An event at 0.8 has happened by 0.1 + 0.7, which rounds to less.
        reached = np.maximum.accumulate(nudged(ascending)).clip(max=self.max_time_)
        incidence = self._incidence(X, reached)
        return incidence if np.array_equal(asked, ascending) else incidence[:, :, position]

    def score(self, X: Predictors, y: Outcome, sample_weight: Vector | None = None) -> float:
        """Harrell's concordance of `predict` with the outcome."""
        return concordance(y, self.predict(X), cause=self.cause_, weights=sample_weight).estimate

    def _learn_outcome(
        self, y: Outcome, n_rows: int, sample_weight: Vector | None, cause: int | None = None
    ) -> tuple[Outcome, Floats]:
        """Check the outcome and weights, refuse what this model cannot use, note the causes."""
        y, name = as_outcome(y), type(self).__name__
        if len(y) != n_rows:
            raise InputError(f"X has {n_rows:,} rows but y has {len(y):,}. They must match.")
        if enters_late(y) and not self.uses_entry:
            raise InputError(f"{name} cannot use entry times. Use Cox, which can.")
        if sample_weight is not None and not self.uses_weights:
            raise InputError(f"{name} cannot use sample weights. Use Cox, which can.")
        weights = as_weights(sample_weight, n_rows, "sample_weight")
        counted = y if weights.all() else y[weights > 0]
        cause, causes = resolve_cause(y, cause or self.cause), causes_of(counted)
        if cause not in causes:
            raise InputError(
                f"y has no event of cause {cause}, so {name} has nothing to learn from. "
                "Check the event coding, or follow more patients."
            )
        # A refit that fails or is interrupted must not leave a mix of two models.
        for attribute in [key for key in vars(self) if key.endswith("_")]:
            delattr(self, attribute)
        self.cause_, self.causes_ = cause, tuple(causes)
        self.max_time_ = float(counted["time"].max())
        return y, weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class TabularModel(Columnar, SurvivalModel):
    """A model of one table row per patient.

    Its `unknown` argument says what a category unseen in training is: an "error", or "missing".
    """

    unknown: str

    def _learn_inputs(
        self, X: Predictors, y: Outcome, sample_weight: Vector | None
    ) -> tuple[Table, Outcome, Floats]:
        """Check the arguments of `fit`, and note the columns and causes."""
        check_choice("unknown", self.unknown, UNKNOWN)
        table = Table.learn(X)
        y, weights = self._learn_outcome(y, len(table), sample_weight)
        self.schema_ = table.schema
        return table, y, weights

    def _learn_patients(
        self, X: Predictors, y: Outcome, sample_weight: Vector | None, groups: Vector | None
    ) -> tuple[Table, Outcome, Floats, Ints]:
        """`_learn_inputs`, and each row's patient as a number from 0."""
        table, y, weights = self._learn_inputs(X, y, sample_weight)
        patient = patient_numbers(groups, len(y))
        if groups is not None:
            check_intervals(y, patient)
            table.refuse_identifiers(int(patient.max()) + 1)
        return table, y, weights, patient

    def _read(self, X: Predictors) -> Table:
        """View new rows as the training columns."""
        check_is_fitted(self)
        return self.schema_.read(X, self.unknown)
