"""Several models, judged on the same held-out patients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.core.arrays import Ints, Vector, rows
from riskset.core.display import Printable, axes, plain
from riskset.core.errors import InputError, check_choice
from riskset.core.outcome import Outcome, as_outcome, enters_late, resolve_cause
from riskset.core.sequences import VisitSequences
from riskset.evaluate.fitting import configured, indexable, run_jobs
from riskset.evaluate.importance import Importance, permutation_importance
from riskset.evaluate.lineup import standard_models
from riskset.evaluate.scoring import (
    METRICS,
    RESAMPLED,
    UNBOUNDED,
    HeldOut,
    Measures,
    Predictions,
    interval,
    measure,
    spread,
)
from riskset.evaluate.splits import TRAINING, Split, resolve_split
from riskset.evaluate.trials import Inputs, Trial, gather, run_trials
from riskset.metrics import Calibration, DecisionCurve, Horizon, calibration, decision_curve
from riskset.metrics.inputs import as_horizon
from riskset.prepare.folds import patient_numbers
from riskset.prepare.table import Predictors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS_TO_HORIZON = 10
_EVENTS_TO_RANK = 30


def compare(
    models: Mapping[str, Any] | Sequence[str],
    X: Predictors,
    y: Outcome,
    *,
    horizon: float,
    split: Any = "auto",
    groups: Vector | None = None,
    sequences: Any = None,
    cause: int | None = None,
    n_resamples: int = 200,
    n_jobs: int | None = -1,
    random_state: int = 0,
) -> Comparison:
    """Fit copies of the models on training patients, and judge them all on the same others.

    Parameters
    ----------
    models
        Estimators or pipelines by name, or a list of the names in `standard_models`.
    X
        The predictors. Or a function from the numbers of the training rows to a table of all
        rows, if the columns themselves are chosen from the data.
    horizon
        The time at which risks are judged.
    split
        "random" tests on a third of the patients, and "cv" is 5-fold cross-validation repeated
        3 times; "auto" takes "cv" below 500 events. Or the share to test on, True for each
        test row, `split_by_time(...)` or `split_by_site(...)`.
    groups
        The patient of each row, where one has several episodes, each with its own time 0.
    sequences
        The same patients' `VisitSequences`, for an LSTM.
    n_resamples
        Resamples of the test patients, which give the intervals and paired differences.
    """
    if not isinstance(models, Mapping):
        models = standard_models(models, random_state=random_state)
    if not models or n_resamples < 20:
        raise InputError("compare needs at least one model, and n_resamples of 20 or more.")
    y, horizon = as_outcome(y), as_horizon(horizon)
    cause = resolve_cause(y, _stated_cause(models, cause))
    if groups is None and isinstance(sequences, VisitSequences):
        ids = sequences.patients["patient_id"]  # Stacked landmarks repeat a patient.
        groups = ids if ids.is_duplicated().any() else None
    patient = patient_numbers(groups, len(y))
    _refuse_intervals(y, patient)
    split = resolve_split(split, y, cause, patient, random_state)
    test = _held_out(y, patient, split, cause, horizon)
    table = X if X is None or callable(X) else indexable(X)
    inputs = Inputs(table, sequences, y, None if groups is None else patient)
    models = {name: configured(model, cause=cause) for name, model in models.items()}

    ranked_at = _ranking_time(y, split, cause, horizon)
    every = run_trials(models, inputs, split, test.times, ranked_at, n_jobs)
    trials = {name: [trial for trial in every if trial.name == name] for name in models}
    predictions = {name: gather(own, split) for name, own in trials.items()}
    jobs = [(test, own, n_resamples, random_state) for own in predictions.values()]
    measures = dict(zip(models, run_jobs("Resampling", measure, jobs, n_jobs), strict=True))
    return Comparison(
        horizon, split, test, inputs, trials, predictions, measures, ranked_at, n_jobs
    )


def _stated_cause(models: Mapping[str, Any], cause: int | None) -> int | None:
    stated = {cause}
    for name, model in models.items():
        if not hasattr(model, "get_params"):
            raise InputError(f"Model {name!r} must be an estimator, such as riskset.Cox().")
        stated |= {
            own for key, own in model.get_params().items() if key.rpartition("__")[2] == "cause"
        }
    stated.discard(None)
    if len(stated) > 1:
        raise InputError("The models and cause= name different causes. Compare one at a time.")
    return stated.pop() if stated else None


def _refuse_intervals(y: Outcome, patient: Ints) -> None:
    if enters_late(y) and (repeated := np.bincount(patient)[patient] > 1).any():
        raise InputError(
            f"Patients have several start-stop rows, in {rows(repeated)}. A later row holds what "
            "was unknown at time 0, when the risk is predicted. Keep one row per patient, with "
            "the first predictors and the whole follow-up."
        )


def _training_end(y: Outcome, split: Split) -> float:
    """The last time that every training set reaches."""
    return min(
        y["time"][fold != k].max()
        for fold in split.folds
        for k in np.unique(fold[fold != TRAINING])
    )


def _ranking_time(y: Outcome, split: Split, cause: int, horizon: float) -> float:
    """The horizon, unless so few events precede it that the risks by then are noise, or all 0."""
    enough = np.sort(y["time"][y["event"] == cause])[:_EVENTS_TO_RANK][-1]
    return float(np.clip(enough, horizon, _training_end(y, split)))


def _held_out(y: Outcome, patient: Ints, split: Split, cause: int, horizon: float) -> HeldOut:
    """The test rows. A horizon that they cannot judge is refused before any fitting."""
    tested = split.folds[0] != TRAINING
    if (first := y["time"][tested & (y["event"] == cause)].min()) > horizon:
        raise InputError(
            f"No test patient has the event by the horizon {horizon:g}, so the risks cannot be "
            f"judged. The first has it at {first:g}: choose a horizon well after that."
        )
    try:
        known = Horizon(y[tested], cause, horizon)
        known.require_contrast(known.masses(np.ones(tested.sum())), "The accuracy")
    except InputError as error:
        raise InputError(f"Among the test patients: {error}") from None
    if (end := _training_end(y, split)) < horizon:
        raise InputError(
            f"Follow-up of the training patients can end as early as {end:g}, so the risk by the "
            f"horizon {horizon:g} cannot be learned. Choose a horizon from 0 to {end:g}."
        )
    times = np.linspace(0, horizon, _STEPS_TO_HORIZON + 1)
    numbers = np.unique(patient[tested], return_inverse=True)[1]
    return HeldOut(y[tested], numbers, split.folds[:, tested], cause, times)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """Each model's accuracy on held-out patients, with 95% intervals.

    The metrics are `concordance` (Harrell's), `uno`, `auc`, `brier`, `integrated_brier`, and of
    calibration its score (`calibration`), `mean_gap`, `slope` and `observed_expected`.
    """

    horizon: float
    split: Split
    held_out: HeldOut
    _inputs: Inputs
    _trials: dict[str, list[Trial]]
    _predictions: dict[str, Predictions]
    _measures: dict[str, Measures]
    _ranked_at: float
    _n_jobs: int | None

    @cached_property
    def names(self) -> list[str]:
        """The models, from the highest concordance to the lowest."""
        return sorted(self._measures, key=lambda name: -self._measures[name].estimate[0])

    @property
    def best(self) -> str:
        """The model with the highest concordance."""
        return self.names[0]

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """`model, metric, estimate, se, lower, upper`."""
        table = pl.concat(
            _rows(name, METRICS, self._measures[name].estimate, self._measures[name].se)
            for name in self.names
        )
        ceiling = pl.when(pl.col("metric").is_in(UNBOUNDED)).then(np.inf).otherwise(1.0)
        floor = pl.when(pl.col("metric") == "slope").then(-np.inf).otherwise(0.0)
        return table.with_columns(pl.col("lower", "upper").clip(floor, ceiling))

    @property
    def table(self) -> pl.DataFrame:
        """The leaderboard: `model`, `concordance` with `lower` and `upper`, and the rest."""
        ranked = self.metrics.filter(metric="concordance").select(
            "model", pl.col("estimate").alias("concordance"), "lower", "upper"
        )
        others = self.metrics.pivot("metric", index="model", values="estimate").drop("concordance")
        return ranked.join(others, "model", maintain_order="left")

    def differences(self, reference: str | None = None) -> pl.DataFrame:
        """Each model less the `reference` (by default the best), on the same resamples."""
        base = self._measures[self._checked(reference)]
        return pl.concat(
            _rows(
                name,
                RESAMPLED,
                (own.estimate - base.estimate)[: len(RESAMPLED)],
                spread(own.resamples - base.resamples),
            )
            for name, own in ((name, self._measures[name]) for name in self.names)
        )

    def predictions(self, name: str | None = None) -> pl.DataFrame:
        """Each tested `row` with its `fold`, held-out `score` and `risk`, from the first repeat."""
        own = self._predictions[self._checked(name)]
        columns = {
            "row": np.flatnonzero(self.split.folds[0] != TRAINING),
            "fold": self.held_out.folds[0],
            "score": own.score[0],
            "risk": own.risk[0, :, -1],
        }
        return pl.DataFrame(columns)

    def calibration(self, name: str | None = None, n_groups: int = 10) -> Calibration:
        """One model's calibration curve."""
        risk, test = self.predictions(name)["risk"], self.held_out
        return calibration(test.y, risk, self.horizon, cause=test.cause, n_groups=n_groups)

    def decision_curve(
        self, name: str | None = None, thresholds: Vector | None = None
    ) -> DecisionCurve:
        """One model's net benefit."""
        risk, test = self.predictions(name)["risk"], self.held_out
        return decision_curve(test.y, risk, self.horizon, thresholds=thresholds, cause=test.cause)

    def importance(self, name: str | None = None, **options: Any) -> Importance:
        """`permutation_importance` on the held-out patients, averaged over the folds.

        A variable that a fold did not try counts as 0 there.
        """
        found = []
        for trial in self._trials[self._checked(name)]:
            y = self._inputs.y[trial.test]
            if trial.model is not None and (y["event"] == self.held_out.cause).any():
                X = self._inputs.table(trial.model, trial.training)[trial.test]
                found.append(
                    permutation_importance(trial.model, X, y, horizon=self._ranked_at, **options)
                )
        table = (
            pl.concat(own.table for own in found)
            .group_by("variable", maintain_order=True)
            .agg(pl.col("importance").sum() / len(found), pl.col("sd").mean() / np.sqrt(len(found)))
        )
        table = table.sort("importance", descending=True, maintain_order=True)
        return Importance(
            table.head(options.get("top") or len(table)),
            float(np.mean([own.concordance for own in found])),
        )

    @property
    def outcome(self) -> Outcome:
        """That of every row, tested or not."""
        return self._inputs.y

    @property
    def patients(self) -> Ints:
        """The patient of every row, as a number from 0."""
        groups = self._inputs.groups
        return np.arange(len(self.outcome)) if groups is None else groups

    @property
    def training_rows(self) -> Ints:
        """The rows on which `models` were fitted."""
        return np.flatnonzero((self.split.folds[0] == TRAINING) | (not self.split.is_holdout))

    @cached_property
    def models(self) -> dict[str, Any]:
        """Fitted models: the very ones tested or, after cross-validation, refits on every row."""
        tested = {name: trials[0].model for name, trials in self._trials.items()}
        if self.split.is_holdout:
            return tested
        jobs = [(name, model, self.training_rows) for name, model in tested.items()]
        refits = run_jobs("Fitting the final models", self._inputs.fit, jobs, self._n_jobs)
        return {name: model for name, (model, _) in zip(tested, refits, strict=True)}

    def plot(self, ax: Axes | None = None, metric: str = "concordance") -> Axes:
        """Draw one metric of every model, with its interval."""
        check_choice("metric", metric, METRICS)
        ax, shown = axes(ax), self.metrics.filter(metric=metric).reverse()
        (dots,) = ax.plot(shown["estimate"], at := range(len(shown)), "o")
        ax.hlines(at, shown["lower"].to_numpy(), shown["upper"].to_numpy(), dots.get_color())
        ax.set_yticks(at, list(map(plain, shown["model"])))
        ax.set_xlabel(metric.replace("_", " ").capitalize())
        return ax

    def _checked(self, name: str | None) -> str:
        check_choice("The model", name or self.best, self.names)
        return name or self.best

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        shown = self.table.select(
            "model", "concordance", "lower", "upper", "auc", "brier", "calibration"
        )
        return f"Held-out accuracy at time {self.horizon:g}, from {self.split.description}", shown


def _rows(name: str, metrics: Sequence[str], estimate: Any, se: Any) -> pl.DataFrame:
    lower, upper = interval(estimate, se)
    columns = {"metric": metrics, "estimate": estimate, "se": se, "lower": lower, "upper": upper}
    return pl.DataFrame({"model": name, **columns}, nan_to_null=True)
