"""Several models, judged on the same held-out patients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Ints, Vector, rows
from riskset.core.display import Printable, axes, plain
from riskset.core.errors import InputError, check_choice, plural
from riskset.core.options import as_count
from riskset.core.outcome import Outcome, as_outcome, causes_of, enters_late, resolve_cause
from riskset.core.sequences import as_sequences
from riskset.evaluate.fitting import configured, indexable, require_model, run_jobs, stated_cause
from riskset.evaluate.importance import Importance, permutation_importance
from riskset.evaluate.lineup import standard_models
from riskset.evaluate.scoring import (
    LEAST_RESAMPLES,
    METRICS,
    RESAMPLED,
    UNBOUNDED,
    HeldOut,
    Measures,
    Predictions,
    has_pairs,
    interval,
    measure,
)
from riskset.evaluate.splits import Split, count_patients, resolve_split
from riskset.evaluate.trials import Inputs, Trial, gather, refit, run_trials
from riskset.metrics import Calibration, DecisionCurve, calibration, decision_curve
from riskset.metrics.inputs import as_horizon
from riskset.models.coxnet import CoxNet
from riskset.prepare.folds import patient_numbers
from riskset.prepare.table import Predictors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
        The measures of calibration take a quarter of them.
    """
    n_resamples = as_count("n_resamples", n_resamples, least=LEAST_RESAMPLES)
    seed = as_count("random_state", random_state, least=0)
    models = _by_name(models, seed)
    y, horizon = as_outcome(y), as_horizon(horizon)
    cause = resolve_cause(y, stated_cause(models.values(), cause))
    models = {name: configured(model, cause=cause) for name, model in models.items()}
    inputs = _inputs(X, sequences, y, groups)
    patient = patient_numbers(inputs.groups, len(y))
    _refuse_intervals(y, patient)
    split = resolve_split(split, y, cause, patient, seed)
    test = _held_out(y, patient, split, cause, horizon)
    _check_tuning(models, split, y["event"] == cause, patient)
    ranked_at = _ranking_time(y, split, cause, horizon)

    trials = run_trials(models, inputs, split, test.times, ranked_at, n_jobs)
    predictions = {name: gather(own, split) for name, own in trials.items()}
    jobs = [(test, own, n_resamples, seed) for own in predictions.values()]
    found = run_jobs("Resampling", measure, jobs, len(jobs), n_jobs)
    measures = dict(zip(models, found, strict=True))
    return Comparison(
        horizon, split, test, inputs, trials, predictions, measures, ranked_at, n_jobs
    )


def _by_name(models: Mapping[str, Any] | Sequence[str], seed: int) -> Mapping[str, Any]:
    if not isinstance(models, Mapping):
        if hasattr(models, "fit") or not all(isinstance(name, str) for name in models):
            raise InputError('Give each estimator a name, as in {"cox": riskset.Cox()}.')
        models = standard_models(models, random_state=seed)
    if not models:
        raise InputError("compare needs at least one model.")
    for name, model in models.items():
        require_model(model, f"Model {name!r}")
    return models


def _inputs(X: Predictors, sequences: Any, y: Outcome, groups: Vector | None) -> Inputs:
    if sequences is not None:
        if len(ids := as_sequences(sequences).patients["patient_id"]) != len(y):
            raise InputError(f"sequences has {len(ids):,} rows but y has {len(y):,}.")
        if groups is None and ids.is_duplicated().any():  # Stacked landmarks repeat a patient.
            groups = ids
    table = X if X is None or callable(X) else indexable(X, y)
    return Inputs(table, sequences, y, None if groups is None else patient_numbers(groups, len(y)))


def _refuse_intervals(y: Outcome, patient: Ints) -> None:
    if enters_late(y) and (repeated := np.bincount(patient)[patient] > 1).any():
        raise InputError(
            f"Patients have several start-stop rows, in {rows(repeated)}. A later row holds what "
            "was unknown at time 0, when the risk is predicted. Keep one row per patient, with "
            "the first predictors and the whole follow-up."
        )


def _check_tuning(models: Mapping[str, Any], split: Split, is_case: Bools, patient: Ints) -> None:
    """Refuse an elastic net that has more folds than some training set has events."""
    fewest = min(count_patients(patient[own[is_case[own]]]) for _, own, _ in split.parts())
    for name, model in models.items():
        for part in model, *model.get_params().values():
            if (
                isinstance(part, CoxNet)
                and part.penalty is None
                and fewest < as_count("cv", part.cv)
            ):
                raise InputError(
                    f"Model {name!r} chooses its penalty on {part.cv} folds that each need an "
                    f"event, but only {plural(fewest, 'training patient')} may have one. "
                    "Leave that model out, or follow more patients."
                )


def _training_end(y: Outcome, split: Split) -> float:
    """The last time that every training set reaches."""
    return float(min(y["time"][training].max() for _, training, _ in split.parts()))


def _ranking_time(y: Outcome, split: Split, cause: int, horizon: float) -> float | None:
    """Where causes compete, a high hazard need not mean a high risk, so risks rank patients.

    They are those at the horizon, unless so few events precede it that they are noise, or all 0.
    """
    if len(causes_of(y)) < 2:
        return None
    enough = np.sort(y["time"][y["event"] == cause])[:_EVENTS_TO_RANK][-1]
    return float(np.clip(enough, horizon, _training_end(y, split)))


def _held_out(y: Outcome, patient: Ints, split: Split, cause: int, horizon: float) -> HeldOut:
    """The test rows. A horizon that they cannot judge is refused before any fitting."""
    tested = split.tested
    test = HeldOut.at(horizon, y[tested], cause, patient[tested], split.folds[:, tested])
    if (end := _training_end(y, split)) < horizon:
        raise InputError(
            f"Follow-up of the training patients can end as early as {end:g}, so the risk by the "
            f"horizon {horizon:g} cannot be learned. Choose a horizon from 0 to {end:g}."
        )
    return test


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
    _ranked_at: float | None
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
        table = pl.concat(_rows(name, self._measures[name]) for name in self.names)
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
        table = pl.concat(_rows(name, self._measures[name] - base) for name in self.names)
        return table.filter(pl.col("metric").is_in(RESAMPLED))

    def predictions(self, name: str | None = None) -> pl.DataFrame:
        """Each tested `row` with its `fold`, held-out `score` and `risk`, from the first repeat."""
        own = self._predictions[self._checked(name)]
        columns = {
            "row": np.flatnonzero(self.split.tested),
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
        options = {"horizon": self._ranked_at} | options
        found = [
            permutation_importance(trial.model, trial.X, y, **options)
            for trial in self._trials[self._checked(name)]
            if not trial.repeat and has_pairs(y := self.outcome[trial.test], self.held_out.cause)
        ]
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
        return np.flatnonzero(~self.split.tested | (not self.split.is_holdout))

    @cached_property
    def models(self) -> dict[str, Any]:
        """Fitted models: the very ones tested or, after cross-validation, refits on every row."""
        tested = {name: trials[0].model for name, trials in self._trials.items()}
        if self.split.is_holdout:
            return tested
        return refit(tested, self._inputs, self.training_rows, self._n_jobs)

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


def _rows(name: str, found: Measures) -> pl.DataFrame:
    lower, upper = interval(found.estimate, found.se)
    columns = {"estimate": found.estimate, "se": found.se, "lower": lower, "upper": upper}
    return pl.DataFrame({"model": name, "metric": METRICS, **columns}, nan_to_null=True)
