"""A scikit-learn pipeline that also predicts risk."""

from typing import Any

from sklearn.pipeline import Pipeline

from riskset.core.arrays import Floats, Vector
from riskset.prepare.table import Predictors


class SurvivalPipeline(Pipeline):
    """Transformers followed by a survival model, with that model's curves.

    `SurvivalPipeline(pipeline.steps)` gives them to a plain pipeline, fitted or not.
    """

    @property
    def cause_(self) -> int:
        return self[-1].cause_

    @property
    def causes_(self) -> tuple[int, ...]:
        return self[-1].causes_

    @property
    def max_time_(self) -> float:
        return self[-1].max_time_

    def predict_risk(
        self, X: Predictors, times: Vector | float, cause: int | None = None
    ) -> Floats:
        """The chance of the cause of interest, or another, by each time: patients x times."""
        return self[-1].predict_risk(self._prepared(X), times, cause)

    def predict_survival(self, X: Predictors, times: Vector | float) -> Floats:
        """The chance of being free of every cause at each time: patients x times."""
        return self[-1].predict_survival(self._prepared(X), times)

    def predict_incidence(self, X: Predictors, times: Vector | float) -> Floats:
        """The risk of every cause at once: `causes_` x patients x times."""
        return self[-1].predict_incidence(self._prepared(X), times)

    def _prepared(self, X: Predictors) -> Any:
        return self[:-1].transform(X) if len(self) > 1 else X


def with_curves(model: Any) -> Any:
    """A pipeline as one that predicts risk, sharing its steps. Any other model is unchanged."""
    return SurvivalPipeline(model.steps) if isinstance(model, Pipeline) else model


def first_reader(model: Any) -> Any:
    """The part of a fitted pipeline or wrapper that reads the table."""
    if isinstance(model, Pipeline):
        return first_reader(next(own for _, own in model.steps if own not in (None, "passthrough")))
    return first_reader(model.model_) if hasattr(model, "model_") else model
