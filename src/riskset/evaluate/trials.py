"""Fitting each model without each fold, and gathering its predictions for that fold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.evaluate.fitting import fit_rows, indexable, ranking, run_jobs
from riskset.evaluate.scoring import Predictions
from riskset.evaluate.splits import TRAINING, Split
from riskset.models.lstm import SurvivalLSTM


@dataclass(frozen=True)
class Inputs:
    """What models are fitted on. `X` is a table, or makes one from the training rows' numbers."""

    X: Any
    sequences: Any
    y: Outcome
    groups: Ints | None

    def table(self, model: Any, training: Ints) -> Any:
        """Every patient's inputs for a model that learns from the given rows."""
        if isinstance(model, SurvivalLSTM):
            if self.sequences is None:
                raise InputError("An LSTM reads visits, not a table. Pass sequences= as well.")
            table, size = self.sequences, len(self.sequences)
        else:
            table = indexable(self.X(training)) if callable(self.X) else self.X
            size = 0 if table is None else table.shape[0]
        if size != len(self.y):
            raise InputError(
                f"Its inputs have {size:,} rows but y has {len(self.y):,}. They must match."
            )
        return table

    def fit(self, name: str, model: Any, training: Ints) -> tuple[Any, Any]:
        """A fitted copy of the model, and the table that it reads."""
        try:
            table = self.table(model, training)
            return fit_rows(clone(model), table, self.y, training, groups=self.groups), table
        except InputError as error:
            raise InputError(f"Model {name!r}: {error}") from None


@dataclass(frozen=True)
class Trial:
    """A model fitted on the `training` rows, and its predictions for the `test` rows."""

    name: str
    repeat: int
    training: Ints
    test: Ints
    model: Any
    score: Floats
    risk: Floats


def run_trials(
    models: Mapping[str, Any],
    inputs: Inputs,
    split: Split,
    times: Floats,
    ranked_at: float,
    n_jobs: int | None,
) -> list[Trial]:
    """Every model on every fold. Only the first repeat keeps its fitted models."""
    jobs = [
        (name, model, inputs, repeat, fold == k, times, ranked_at)
        for name, model in list(models.items())[::-1]  # The slowest tend to be listed last.
        for repeat, fold in enumerate(split.folds)
        for k in np.unique(fold[fold != TRAINING])
    ]
    return run_jobs("Fitting and testing models", _trial, jobs, n_jobs)


def _trial(
    name: str,
    model: Any,
    inputs: Inputs,
    repeat: int,
    is_test: Any,
    times: Floats,
    ranked_at: float,
) -> Trial:
    training, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    fitted, table = inputs.fit(name, model, training)
    try:
        X = table[test]
        risk, score = fitted.predict_risk(X, times), ranking(fitted, X, inputs.y, ranked_at)
    except InputError as error:
        raise InputError(f"Model {name!r}, on the test patients: {error}") from None
    return Trial(name, repeat, training, test, None if repeat else fitted, score, risk)


def gather(trials: list[Trial], split: Split) -> Predictions:
    """One model's predictions for the rows that are ever tested."""
    tested = split.folds[0] != TRAINING
    position = np.cumsum(tested) - 1
    score = np.empty((len(split.folds), tested.sum()))
    risk = np.empty((*score.shape, trials[0].risk.shape[1]))
    for trial in trials:
        score[trial.repeat, position[trial.test]] = trial.score
        risk[trial.repeat, position[trial.test]] = trial.risk
    return Predictions(score, risk)
