"""Fitting each model without each fold, and gathering its predictions for that fold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError, held_warnings, listing, warn
from riskset.core.outcome import Outcome
from riskset.evaluate.fitting import fit_rows, indexable, run_jobs
from riskset.evaluate.scoring import Predictions
from riskset.evaluate.splits import Split
from riskset.models.lstm import SurvivalLSTM

_ENDING = 30  # Warnings of one kind end in the same advice.


@dataclass(frozen=True)
class Fit:
    """A fitted model, and what it warned of."""

    model: Any
    warnings: list[str]


@dataclass(frozen=True)
class Inputs:
    """What models are fitted on. `X` is a table, or makes one from the training rows' numbers."""

    X: Any
    sequences: Any
    y: Outcome
    groups: Ints | None

    def learned_from(self, training: Ints) -> "Inputs":
        """With `X` as a table, whose columns are chosen from the given rows."""
        return replace(self, X=indexable(self.X(training), self.y)) if callable(self.X) else self

    def of(self, model: Any) -> Any:
        """Every patient's inputs for this model."""
        if isinstance(model, SurvivalLSTM):
            if self.sequences is None:
                raise InputError("An LSTM reads visits, not a table. Pass sequences= as well.")
            return self.sequences
        if self.X is None:
            raise InputError("Only an LSTM does without a table. Pass the predictors as X.")
        return self.X

    def fit(self, name: str, model: Any, training: Ints) -> Fit:
        """Fit a copy of the model."""
        X = self.of(model)
        try:
            with held_warnings() as heard:
                return Fit(fit_rows(clone(model), X, self.y, training, groups=self.groups), heard)
        except InputError as error:
            raise InputError(f"Model {name!r}, on the training patients: {error}") from None


@dataclass(frozen=True)
class Trial(Fit):
    """A fit, and its predictions for the `test` rows, whose inputs are `X`."""

    repeat: int
    test: Ints
    X: Any
    score: Floats
    risk: Floats


def run_trials(
    models: Mapping[str, Any],
    inputs: Inputs,
    split: Split,
    times: Floats,
    ranked_at: float | None,
    n_jobs: int | None,
) -> dict[str, list[Trial]]:
    """Every model on every fold. Only the first repeat keeps its fitted models and inputs.

    The score is the risk at `ranked_at`, or without that the model's own.
    """
    names = list(models)[::-1]  # The slowest tend to be listed last.

    def jobs() -> Iterator[tuple[Any, ...]]:
        for repeat, training, test in split.parts():
            learned = inputs.learned_from(training)
            for name in names:
                yield name, models[name], learned, repeat, training, test, times, ranked_at

    total = len(names) * sum(1 for _ in split.parts())
    every = run_jobs("Fitting and testing models", _trial, jobs(), total, n_jobs)
    trials = {name: every[names.index(name) :: len(names)] for name in models}
    _pass_on(trials)
    return trials


def refit(
    models: Mapping[str, Any], inputs: Inputs, rows: Ints, n_jobs: int | None
) -> dict[str, Any]:
    """Copies of the models, fitted on the given rows."""
    jobs = [(name, model, rows) for name, model in models.items()]
    work = inputs.learned_from(rows).fit
    fits = run_jobs("Fitting the final models", work, jobs, len(jobs), n_jobs)
    _pass_on({name: [fit] for name, fit in zip(models, fits, strict=True)})
    return {name: fit.model for name, fit in zip(models, fits, strict=True)}


def gather(trials: list[Trial], split: Split) -> Predictions:
    """One model's predictions for the rows that are ever tested."""
    position = np.cumsum(split.tested) - 1
    score = np.empty((len(split.folds), split.tested.sum()))
    risk = np.empty((*score.shape, trials[0].risk.shape[1]))
    for trial in trials:
        score[trial.repeat, position[trial.test]] = trial.score
        risk[trial.repeat, position[trial.test]] = trial.risk
    return Predictions(score, risk)


def _trial(
    name: str,
    model: Any,
    inputs: Inputs,
    repeat: int,
    training: Ints,
    test: Ints,
    times: Floats,
    ranked_at: float | None,
) -> Trial:
    fit = inputs.fit(name, model, training)
    model, X = fit.model, inputs.of(model)[test]
    try:
        with held_warnings() as heard:
            if ranked_at is None:
                risk, score = model.predict_risk(X, times), model.predict(X)
            else:
                both = model.predict_risk(X, [*times, ranked_at])
                risk, score = both[:, :-1], both[:, -1]
    except InputError as error:
        raise InputError(f"Model {name!r}, on the test patients: {error}") from None
    if repeat:
        model = X = None
    return Trial(model, fit.warnings + heard, repeat, test, X, score, risk)


def _pass_on(fits: Mapping[str, Sequence[Fit]]) -> None:
    """Warn once of each thing that the models' fits said, though folds name different columns."""
    by_ending: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, own in fits.items():
        for message in (message for fit in own for message in fit.warnings):
            by_ending[message[-_ENDING:]].append((name, message))
    for said in by_ending.values():
        names, messages = zip(*said, strict=True)
        warn(f"In a fit of {listing(dict.fromkeys(names), 15)}: {max(messages, key=len)}")
