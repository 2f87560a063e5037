"""Forecasts from visit sequences, judged at landmarks beside Cox on the same history."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone

from riskset.core.arrays import Bools, Floats, Vector, as_times
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError, check_choice, plural
from riskset.core.options import as_count
from riskset.core.outcome import Outcome, resolve_cause
from riskset.core.progress import step
from riskset.core.sequences import VisitSequences, as_sequences
from riskset.evaluate import scoring
from riskset.evaluate.splits import resolve_split
from riskset.metrics import Horizon
from riskset.metrics.inputs import as_horizon
from riskset.models.coxnet import CoxNet
from riskset.models.lstm import SurvivalLSTM
from riskset.prepare.folds import patient_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "concordance": "Harrell's C",
    "uno": "Uno's C",
    "auc": "Time-dependent AUC",
    "brier": "Brier score",
    "slope": "Calibration slope",
    "observed_expected": "Observed / expected",
}
MODELS = ("lstm", "cox")

_MIN_PATIENTS = 5
_SHOWN = [scoring.METRICS.index(metric) for metric in METRICS]


@dataclass(frozen=True, repr=False)
class LandmarkEvaluation(Printable):
    """How well the forecasts did on the test patients.

    Attributes
    ----------
    table
        `landmark`, `metric`, `model`, `estimate`, `lower`, `upper`. The models are "lstm", "cox",
        and "difference", which is the first less the second on the same resamples. Uno's C has
        its own standard error, and no interval for the difference.
    counts
        Per `landmark`, the test `patients` at risk and their `events` within the horizon.
    """

    table: pl.DataFrame
    counts: pl.DataFrame
    horizon: float

    def plot(self, ax: Axes | None = None, metric: str = "concordance") -> Axes:
        """Draw one metric of both models, with its intervals, by landmark."""
        check_choice("metric", metric, METRICS)
        ax = axes(ax)
        nudge = 0.01 * np.ptp(self.counts["landmark"].to_numpy()) or 0.5  # Intervals would overlap.
        for model, label, side in zip(MODELS, ("LSTM", "Cox on code counts"), (-1, 1), strict=True):
            rows = self.table.filter(metric=metric, model=model)
            days = rows["landmark"] + side * nudge
            (line,) = ax.plot(days, rows["estimate"], marker="o", label=label)
            ax.vlines(days, rows["lower"].to_numpy(), rows["upper"].to_numpy(), line.get_color())
        ax.set_xticks(self.counts["landmark"])
        ax.set(xlabel="Landmark (days)", ylabel=METRICS[metric])
        ax.legend(frameon=False)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        lines = [f"Forecasts for the next {self.horizon:g} days, with 95% intervals"]
        lines += [
            f"Day {day:g}: {plural(patients, 'test patient')}, {plural(events, 'event')}"
            for day, patients, events in self.counts.iter_rows()
        ]
        estimate, lower, upper = (pl.col(c).round(3) for c in ("estimate", "lower", "upper"))
        shown = pl.coalesce(pl.format("{} ({} to {})", estimate, lower, upper), estimate.cast(str))
        cells = self.table.with_columns(pl.col("metric").replace(METRICS), shown=shown)
        return "\n".join(lines), cells.pivot("model", index=["landmark", "metric"], values="shown")


def evaluate_landmarks(
    model: SurvivalLSTM,
    sequences: VisitSequences,
    y: Outcome,
    *,
    horizon: float,
    landmarks: Vector | float = 0.0,
    split: float | Vector = 0.25,
    n_resamples: int = 200,
    random_state: int = 0,
) -> LandmarkEvaluation:
    """Judge the risk of an event in the `horizon` days after each landmark.

    Test patients are set aside first: a share of them, or any one `split` that `compare` takes.
    At each landmark, a copy of `model` and a penalised Cox model on code counts are fitted to the
    others still at risk, on the records up to that day.
    Intervals come from resampling the test patients.
    """
    if not isinstance(model, SurvivalLSTM):
        raise InputError(f"model must be a SurvivalLSTM, not {type(model).__name__}.")
    if model.head == "visit":
        raise InputError("Landmarks and horizons are in days, which head='visit' does not predict.")
    y, horizon = as_sequences(sequences).matched(y), as_horizon(horizon)
    days, cause = np.unique(as_times(landmarks, "landmarks")), resolve_cause(y, model.cause)
    if not len(days):
        raise InputError("landmarks is empty. Give at least one day.")
    n_resamples = as_count("n_resamples", n_resamples, least=scoring.LEAST_RESAMPLES)
    seed = as_count("random_state", random_state, least=0)
    patient = patient_numbers(sequences.patients["patient_id"], len(y))
    folds = resolve_split(split, y, cause, patient, seed).folds
    if folds.max() > 0:
        raise InputError("Landmarks need one set of test patients. Pass a share, as in split=0.25.")
    test = folds[0] == 0
    # An impossible landmark is refused before any training.
    tests = [_test_set(sequences[test], y[test], day, horizon, cause) for day in days]
    tables = []
    with step("Evaluating at landmarks", len(days)) as advance:
        for day, (X_test, held_out) in zip(days, tests, strict=True):
            X_train, y_train = sequences[~test].landmark(y[~test], day)
            risks = [
                clone(model).fit(X_train, y_train).predict_risk(X_test, held_out.times),
                cox_on_counts(X_train, y_train, X_test, held_out.times, cause),
            ]
            predictions = [scoring.Predictions(risk[None, :, -1], risk[None]) for risk in risks]
            measures = [scoring.measure(held_out, p, n_resamples, seed) for p in predictions]
            tables.append(_table(day, *measures))
            advance()
    counts = {
        "landmark": days,
        "patients": [len(held_out.y) for _, held_out in tests],
        "events": [int((held_out.y["event"] == cause).sum()) for _, held_out in tests],
    }
    return LandmarkEvaluation(pl.concat(tables), pl.DataFrame(counts), horizon)


def cox_on_counts(
    train: VisitSequences, y: Outcome, test: VisitSequences, times: Vector | float, cause: int = 1
) -> Floats:
    """The test patients' risks from an elastic-net Cox model on log(1 + count), age and sex."""
    if not train.code_names.equals(test.code_names):
        raise InputError("train and test must be rows of the same VisitSequences.")
    common: Bools = (train.code_counts() > 0).sum(axis=0) >= _MIN_PATIENTS
    sexes = train.patients["sex"].drop_nulls().unique().sort()

    def table(X: VisitSequences) -> sparse.csr_array:
        flags = [X.patients["sex"].eq_missing(sex).to_numpy() for sex in sexes[1:]]
        fixed = np.column_stack([X.patients["age"].to_numpy(), *flags])
        return sparse.hstack([sparse.csr_array(fixed), X.code_counts()[:, common].log1p()])

    model = CoxNet(cv=5, cause=cause).fit(table(train), y, groups=train.patients["patient_id"])
    return model.predict_risk(table(test), times)


def _test_set(
    X: VisitSequences, y: Outcome, landmark: float, horizon: float, cause: int
) -> tuple[VisitSequences, scoring.HeldOut]:
    """The test patients at risk. Events past the horizon do not count, even in Harrell's C."""
    X, y = X.landmark(y, landmark)
    patient = patient_numbers(X.patients["patient_id"], len(y))
    try:
        test = scoring.HeldOut.at(horizon, y, cause, patient, np.zeros((1, len(y)), np.int64))
    except InputError as error:
        raise InputError(f"At landmark {landmark:g}: {error}") from None
    y["event"] *= Horizon(y, cause, horizon).failed
    return X, replace(test, y=y)


def _table(landmark: float, lstm: scoring.Measures, cox: scoring.Measures) -> pl.DataFrame:
    found = lstm, cox, lstm - cox
    estimate = np.column_stack([own.estimate for own in found])[_SHOWN].ravel()
    se = np.column_stack([own.se for own in found])[_SHOWN].ravel()
    lower, upper = scoring.interval(estimate, se)
    names = [(landmark, metric, model) for metric in METRICS for model in (*MODELS, "difference")]
    table = pl.DataFrame(names, ["landmark", "metric", "model"], orient="row")
    return table.with_columns(estimate=estimate, lower=lower, upper=upper).fill_nan(None)
