"""Held-out predictions, their measures, and intervals by resampling the test patients."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.metrics import (
    Calibrator,
    ComparablePairs,
    Horizon,
    integrated_brier_score,
    uno_concordance,
)

RESAMPLED = ("concordance", "auc", "brier", "calibration", "mean_gap", "slope", "observed_expected")
METRICS = (*RESAMPLED, "uno", "integrated_brier")
UNBOUNDED = ("slope", "observed_expected")

_LEAST_DEFINED = 0.9  # The share of resamples in which a measure must exist to have an interval.
_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class HeldOut:
    """The rows that are ever tested: their outcome, patient, and fold in each repeat."""

    y: Outcome
    patient: Ints
    folds: Ints
    cause: int
    times: Floats
    """Even steps up to the horizon, which is the last."""


@dataclass(frozen=True)
class Predictions:
    """One model's held-out `score` (repeats x rows) and `risk` (repeats x rows x times)."""

    score: Floats
    risk: Floats


@dataclass(frozen=True)
class Measures:
    """Per metric: the `estimate`, its `se`, and for those in `RESAMPLED`, each resample's value."""

    estimate: Floats
    se: Floats
    resamples: Floats


def measure(test: HeldOut, predictions: Predictions, n_resamples: int, seed: int) -> Measures:
    """Every metric, averaged over repeats. One seed gives every model the same resamples."""
    repeats = list(zip(test.folds, predictions.score, predictions.risk, strict=True))
    judges = [_judge(test, fold, score, risk[:, -1].copy()) for fold, score, risk in repeats]
    n_patients, rng = int(test.patient.max()) + 1, np.random.default_rng(seed)
    values = np.empty((1 + n_resamples, len(RESAMPLED)))
    for k in range(len(values)):
        drawn = rng.integers(n_patients, size=n_patients) if k else np.arange(n_patients)
        counts = np.bincount(drawn, minlength=n_patients).astype(float)[test.patient]
        values[k] = np.mean([judge(counts) for judge in judges], axis=0)
    direct = np.mean([_with_own_errors(test, score, risk) for _, score, risk in repeats], axis=0)
    return Measures(
        np.append(values[0], direct[:, 0]), np.append(spread(values[1:]), direct[:, 1]), values[1:]
    )


def spread(resamples: Floats) -> Floats:
    """The standard deviation of each column; NaN where it was too often undefined."""
    se = np.full(resamples.shape[1], np.nan)
    defined = np.isfinite(resamples).mean(axis=0) >= _LEAST_DEFINED
    se[defined] = np.nanstd(resamples[:, defined], axis=0, ddof=1)
    return se


def interval(estimate: Floats, se: Floats) -> tuple[Floats, Floats]:
    return estimate - _Z * se, estimate + _Z * se


def _judge(test: HeldOut, fold: Ints, score: Floats, risk: Floats) -> Callable[[Floats], Floats]:
    """The values of `RESAMPLED` under any weights, with the sorting done once."""
    horizon = float(test.times[-1])
    # Only patients scored by the same fit are compared: scores of different fits differ in level.
    harrell = ComparablePairs.of(test.y, test.cause, fold if fold.any() else None).rank(score)
    known = Horizon(test.y, test.cause, horizon)
    errors = known.squared_error(risk)
    auc, calibrator = known.pairs(fold).rank(risk), Calibrator(test.y, risk, horizon, test.cause)

    def judge(counts: Floats) -> Floats:
        values = np.full(len(RESAMPLED), np.nan)
        with suppress(InputError):  # A resample may have no case, or nobody left at the horizon.
            values[0] = harrell.concordance(counts)
            masses = known.masses(counts)
            values[1:3] = auc.concordance(masses), masses @ errors
            fit = calibrator.measure(counts)
            slope = np.nan if fit.slope is None else fit.slope
            values[3:] = fit.score, fit.mean_gap, slope, fit.observed_expected
        return np.where(np.isfinite(values), values, np.nan)

    return judge


def _with_own_errors(test: HeldOut, score: Floats, risk: Floats) -> list[tuple[float, float]]:
    y, cause = test.y, test.cause
    ranked = risk[:, -1] if test.folds.any() else score
    uno = uno_concordance(y, ranked, test.times[-1], cause=cause, groups=test.patient)
    brier = integrated_brier_score(y, risk, test.times, cause=cause)
    return [(uno.estimate, uno.se), (brier.estimate, brier.se)]
