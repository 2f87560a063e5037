"""Forecasts from visit sequences, judged at landmarks beside Cox on the same history."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone

from riskset.core.arrays import Bools, Floats, Vector, as_times
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError, check_choice, plural
from riskset.core.outcome import Outcome, resolve_cause
from riskset.core.progress import step
from riskset.core.sequences import VisitSequences, as_sequences
from riskset.curves.intervals import check_level
from riskset.metrics import Calibrator, ComparablePairs, Horizon, uno_concordance
from riskset.metrics.inputs import as_horizon
from riskset.models.coxnet import CoxNet
from riskset.models.lstm import SurvivalLSTM
from riskset.prepare.folds import assign_folds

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
_MIN_DEFINED = 0.9  # The share of resamples in which a measure must exist to have an interval.


@dataclass(frozen=True, repr=False)
class LandmarkEvaluation(Printable):
    """How well the forecasts did on the test patients.

    Attributes
    ----------
    table
        `landmark`, `metric`, `model`, `estimate`, `lower`, `upper`. The models are "lstm", "cox",
        and "difference", which is the first less the second on the same resamples.
    counts
        Per `landmark`, the test `patients` at risk and their `events` within the horizon.
    """

    table: pl.DataFrame
    counts: pl.DataFrame
    horizon: float
    level: float

    def plot(self, ax: Axes | None = None, metric: str = "concordance") -> Axes:
        """Draw one metric of both models, with its intervals, by landmark."""
        check_choice("metric", metric, METRICS)
        ax = axes(ax)
        for model, label in zip(MODELS, ("LSTM", "Cox on code counts"), strict=True):
            rows = self.table.filter(metric=metric, model=model)
            (line,) = ax.plot(rows["landmark"], rows["estimate"], marker="o", label=label)
            limits = rows["landmark"], rows["lower"].to_numpy(), rows["upper"].to_numpy()
            ax.vlines(*limits, color=line.get_color(), linewidth=5, alpha=0.35)
        ax.set(xlabel="Landmark (days)", ylabel=METRICS[metric])
        ax.legend(frameon=False)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        lines = [f"Forecasts for the next {self.horizon:g} days, with {self.level:.0%} intervals"]
        lines += [
            f"Day {day:g}: {plural(patients, 'test patient')}, {plural(events, 'event')}"
            for day, patients, events in self.counts.iter_rows()
        ]
        shown = pl.format(
            "{} ({} to {})",
            *(pl.col(c).round(3).cast(str).fill_null("?") for c in ("estimate", "lower", "upper")),
        )
        cells = self.table.with_columns(pl.col("metric").replace(METRICS), shown=shown)
        return "\n".join(lines), cells.pivot("model", index=["landmark", "metric"], values="shown")


def evaluate_landmarks(
    model: SurvivalLSTM,
    sequences: VisitSequences,
    y: Outcome,
    *,
    horizon: float,
    landmarks: Vector | float = 0.0,
    test_fraction: float = 0.25,
    n_resamples: int = 200,
    level: float = 0.95,
    random_state: int = 0,
) -> LandmarkEvaluation:
    """Judge the risk of an event in the `horizon` days after each landmark.

    Test patients are set aside first. At each landmark, a copy of `model` and a penalised Cox
    model on code counts are fitted to the other patients still at risk, on the records up to
    that day. Intervals come from resampling the test patients.
    """
    y, horizon = as_sequences(sequences).matched(y), as_horizon(horizon)
    days, cause = np.unique(as_times(landmarks, "landmarks")), resolve_cause(y, model.cause)
    check_level(level)
    if model.head == "visit":
        raise InputError("Landmarks and horizons are in days, which head='visit' does not predict.")
    if not (len(days) and 0 < test_fraction <= 0.5 and n_resamples >= 20):
        raise InputError(
            "Give at least one landmark, a test_fraction up to 0.5, and 20 or more resamples."
        )
    rng = np.random.default_rng(random_state)
    ids = sequences.patients["patient_id"]
    test = assign_folds(y, round(1 / test_fraction), cause=cause, groups=ids, random_state=rng) == 0
    for day in days:  # Refuse an impossible landmark before any training.
        _Judge(sequences[test].landmark(y[test], day)[1], cause, horizon, day)
    tables, counts = [], []
    with step("Evaluating at landmarks", len(days)) as advance:
        for day in days:
            X_train, y_train = sequences[~test].landmark(y[~test], day)
            X_test, y_test = sequences[test].landmark(y[test], day)
            risks = [
                clone(model).fit(X_train, y_train).predict_risk(X_test, horizon)[:, 0],
                cox_on_counts(X_train, y_train, X_test, horizon, cause),
            ]
            judge = _Judge(y_test, cause, horizon, day)
            tables.append(judge.table(risks, n_resamples, level, rng))
            counts.append((day, len(y_test), int(judge.known.is_case.sum())))
            advance()
    sizes = pl.DataFrame(counts, ["landmark", "patients", "events"], orient="row")
    return LandmarkEvaluation(pl.concat(tables), sizes, horizon, level)


def cox_on_counts(
    train: VisitSequences, y: Outcome, test: VisitSequences, horizon: float, cause: int = 1
) -> Floats:
    """The test patients' risk from an elastic-net Cox model on log(1 + count), age and sex."""
    if not train.code_names.equals(test.code_names):
        raise InputError("train and test must be rows of the same VisitSequences.")
    common: Bools = (train.code_counts() > 0).sum(axis=0) >= _MIN_PATIENTS
    sexes = train.patients["sex"].drop_nulls().unique().sort()

    def table(X: VisitSequences) -> sparse.csr_array:
        flags = [X.patients["sex"].eq_missing(sex).to_numpy() for sex in sexes[1:]]
        fixed = np.column_stack([X.patients["age"].to_numpy(), *flags])
        return sparse.hstack([sparse.csr_array(fixed), X.code_counts()[:, common].log1p()])

    return CoxNet(cv=5, cause=cause).fit(table(train), y).predict_risk(table(test), horizon)[:, 0]


class _Judge:
    """The test patients' outcomes from one landmark on."""

    def __init__(self, y: Outcome, cause: int, horizon: float, landmark: float) -> None:
        self.y, self.landmark = y, landmark
        try:
            self.known = Horizon(y, cause, horizon)
            self.known.require_contrast(self.known.masses(np.ones(len(y))), "The accuracy")
        except InputError as error:
            raise InputError(f"Among test patients at landmark {landmark:g}: {error}") from None

    def table(
        self, risks: list[Floats], n_resamples: int, level: float, rng: np.random.Generator
    ) -> pl.DataFrame:
        """Every metric of both models and of their difference, with percentile intervals."""
        n, measures = len(self.y), [self._measure(risk) for risk in risks]
        values = np.full((1 + n_resamples, len(METRICS), len(MODELS) + 1), np.nan)
        values[0, :, :-1] = np.transpose([measure(np.ones(n)) for measure in measures])
        for resample in values[1:]:
            counts = np.bincount(rng.integers(n, size=n), minlength=n).astype(float)
            with suppress(InputError):  # The resample has no case, or nobody at the horizon.
                resample[:, :-1] = np.transpose([measure(counts) for measure in measures])
        values[..., -1] = values[..., 0] - values[..., 1]
        values = values.reshape(len(values), -1)
        defined = np.isfinite(values[1:]).mean(axis=0) >= _MIN_DEFINED
        limits = np.full((2, len(defined)), np.nan)
        tails = (1 - level) / 2, (1 + level) / 2
        limits[:, defined] = np.nanquantile(values[1:, defined], tails, axis=0)
        names = [(self.landmark, m, model) for m in METRICS for model in (*MODELS, "difference")]
        table = pl.DataFrame(names, ["landmark", "metric", "model"], orient="row")
        return table.with_columns(estimate=values[0], lower=limits[0], upper=limits[1]).fill_nan(
            None
        )

    def _measure(self, risk: Floats) -> Callable[[Floats], list[float]]:
        """The metrics of these risks, in the order of `METRICS`, under any patient weights."""
        y, known = self.y, self.known
        within = y.copy()
        within["event"] *= known.failed
        harrell = ComparablePairs.of(within, known.cause).rank(risk)
        auc, calibrator = known.pairs().rank(risk), Calibrator(y, risk, known.time, known.cause)

        def measure(weights: Floats) -> list[float]:
            masses, calibration = known.masses(weights), calibrator.measure(weights)
            return [
                harrell.concordance(weights),
                uno_concordance(y, risk, known.time, cause=known.cause, weights=weights).estimate,
                auc.concordance(masses),
                float(masses @ known.squared_error(risk)),
                np.nan if calibration.slope is None else calibration.slope,
                calibration.observed_expected,
            ]

        return measure
