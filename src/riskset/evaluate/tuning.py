"""Choosing a model's settings by cross-validated concordance."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from riskset.core.arrays import Vector
from riskset.core.errors import InputError, check_choice
from riskset.core.outcome import Outcome
from riskset.evaluate.wrapper import Wrapper
from riskset.prepare.table import Predictors


class TunedModel(Wrapper):
    """`model`, with the settings in `grid` that rank held-out patients best.

    Unlike scikit-learn's grid search, it shares the events out among the folds, keeps each
    patient in one, predicts curves and can be saved.

    Parameters
    ----------
    grid
        Values to try for each argument, such as `{"min_samples_leaf": [10, 30, 100]}`, or
        `{"bins__n_bins": [10, 20]}` for a pipeline's step.

    Attributes
    ----------
    best_params_
        The settings chosen.
    cv_results_
        The `settings` tried, as text, and their `concordance`.
    """

    def __init__(
        self,
        model: Any,
        grid: Mapping[str, Sequence[Any]],
        cv: int = 3,
        *,
        cause: int | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.grid = grid
        self.cv = cv
        self.cause = cause
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> Self:
        """Try every combination on the same folds, and fit the best on all rows."""
        data, model = self._begin(X, y, sample_weight, groups)
        try:
            candidates = list(ParameterGrid(dict(self.grid)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"grid must give a list of values for each argument: {error}"
            ) from None
        for name in self.grid:
            check_choice("An argument in grid", name, model.get_params())

        folds = self._folds(data)
        tried = [[clone(model).set_params(**own)] * len(folds) for own in candidates]
        scores = self._mean_scores(data, folds, tried)
        self.cv_results_ = pl.DataFrame(
            {"settings": list(map(str, candidates)), "concordance": scores}
        )
        self.best_params_ = candidates[int(np.argmax(scores))]
        self.model_ = data.fit(model.set_params(**self.best_params_))
        return self
