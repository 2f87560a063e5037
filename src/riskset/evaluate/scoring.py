"""Held-out predictions, their measures, and intervals by resampling the test patients.

Scores of different fits differ in level, so whatever sets one patient against another (both
concordances, the AUC and the calibration slope) does so within a fold. The other metrics judge
each patient's risk as it stands, and pool the folds.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, enters_late
from riskset.evaluate.splits import count_patients
from riskset.metrics import (
    Calibrator,
    ComparablePairs,
    Horizon,
    integrated_brier_score,
    uno_concordance,
)

_ACCURACY = ("concordance", "auc", "brier")
_CALIBRATION = ("calibration", "mean_gap", "slope", "observed_expected")
RESAMPLED = (*_ACCURACY, *_CALIBRATION)
METRICS = (*RESAMPLED, "uno", "integrated_brier")
UNBOUNDED = ("slope", "observed_expected")
LEAST_RESAMPLES = 20

_STEPS_TO_HORIZON = 10
_LEAST_DEFINED = 0.9  # The share of resamples in which a measure must exist to have an interval.
_ENOUGH_PATIENTS, _ENOUGH_CASES = 20_000, 2_000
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

    @classmethod
    def at(cls, horizon: float, y: Outcome, cause: int, patient: Ints, folds: Ints) -> Self:
        """Refuses a horizon that these rows cannot judge."""
        if horizon < (first := y["time"][y["event"] == cause].min(initial=np.inf)) < np.inf:
            raise InputError(
                f"No test patient has the event by the horizon {horizon:g}, so the risks cannot "
                f"be judged. The first has it at {first:g}: choose a horizon well after that."
            )
        try:
            known = Horizon(y, cause, horizon)
            known.require_contrast(known.masses(np.ones(len(y))), "The accuracy")
        except InputError as error:
            raise InputError(f"Among the test patients: {error}") from None
        # Nothing is known of the time before anyone came under view.
        start = y["time"].min() if enters_late(y) and y["entry"].all() else 0
        times = np.unique(np.linspace(start, horizon, _STEPS_TO_HORIZON + 1))
        return cls(y, np.unique(patient, return_inverse=True)[1], folds, cause, times)

    @property
    def n_patients(self) -> int:
        return int(self.patient.max()) + 1


@dataclass(frozen=True)
class Predictions:
    """One model's held-out `score` (repeats x rows) and `risk` (repeats x rows x times)."""

    score: Floats
    risk: Floats


@dataclass(frozen=True)
class Measures:
    """Per metric, the `estimate` and its `se`.

    `errors` has a table of resamples x metrics for `_ACCURACY`, and another for `_CALIBRATION`.
    """

    estimate: Floats
    se: Floats
    errors: tuple[Floats, ...]

    def __sub__(self, other: "Measures") -> "Measures":
        """The paired differences. Only those of `RESAMPLED` have a standard error."""
        errors = tuple(a - b for a, b in zip(self.errors, other.errors, strict=True))
        se = np.append(_spread(errors), [np.nan] * (len(METRICS) - len(RESAMPLED)))
        return Measures(self.estimate - other.estimate, se, errors)


def measure(test: HeldOut, predictions: Predictions, n_resamples: int, seed: int) -> Measures:
    """Every metric, averaged over repeats. One seed gives every model the same resamples."""
    rng = np.random.default_rng(seed)
    judges = _judges(test, predictions)
    estimate = np.mean([[*own.accuracy, *own.calibration] for own in judges], axis=0)
    sample, rows = _enough_of(test, rng)
    if sample is not test:
        judges = _judges(sample, Predictions(predictions.score[:, rows], predictions.risk[:, rows]))
    scale = np.sqrt(sample.n_patients / test.n_patients)
    errors = tuple(scale * np.array(own) for own in _resample(sample, judges, n_resamples, rng))
    repeats = zip(test.folds, predictions.score, predictions.risk, strict=True)
    direct = np.mean([_with_own_errors(test, *repeat) for repeat in repeats], axis=0)
    se = np.where(np.isnan(estimate), np.nan, _spread(errors))
    return Measures(np.append(estimate, direct[:, 0]), np.append(se, direct[:, 1]), errors)


def interval(estimate: Floats, se: Floats) -> tuple[Floats, Floats]:
    return estimate - _Z * se, estimate + _Z * se


def has_pairs(y: Outcome, cause: int) -> bool:
    """Whether these rows have a concordance, which does not depend on the score."""
    with suppress(InputError):
        return bool(len(y) and ComparablePairs.of(y, cause).rank(np.zeros(len(y))).concordance())
    return False


class _Judge:
    """One repeat's values of `RESAMPLED` under any weights, with the sorting done once.

    A resample may have no case, or nobody left at the horizon. Its values are then NaN.
    """

    def __init__(self, test: HeldOut, fold: Ints, score: Floats, risk: Floats) -> None:
        y, cause, horizon = test.y, test.cause, float(test.times[-1])
        self._known = Horizon(y, cause, horizon)
        self._harrell = ComparablePairs.of(y, cause, fold if fold.any() else None).rank(score)
        self._auc, self._loss = self._known.pairs(fold).rank(risk), self._known.squared_error(risk)
        self._calibrator = Calibrator(y, risk, horizon, cause, fold)
        self.accuracy = self.accuracy_under(np.ones(len(y)))
        self.calibration = self.calibration_under(np.ones(len(y)))

    def accuracy_under(self, counts: Floats) -> Floats:
        values = np.full(len(_ACCURACY), np.nan)
        with suppress(InputError):
            values[0] = self._harrell.concordance(counts)
        with suppress(InputError):
            values[2] = (masses := self._known.masses(counts)) @ self._loss
            values[1] = self._auc.concordance(masses)
        return values

    def calibration_under(self, counts: Floats) -> Floats:
        values = np.full(len(_CALIBRATION), np.nan)
        with suppress(InputError):
            fit = self._calibrator.measure(counts)
            values[:] = fit.score, fit.mean_gap, fit.slope, fit.observed_expected
        return np.where(np.isfinite(values), values, np.nan)


def _judges(test: HeldOut, predictions: Predictions) -> list[_Judge]:
    repeats = zip(test.folds, predictions.score, predictions.risk, strict=True)
    return [_Judge(test, fold, score, risk[:, -1].copy()) for fold, score, risk in repeats]


def _resample(
    test: HeldOut, judges: list[_Judge], n_resamples: int, rng: np.random.Generator
) -> tuple[list[Floats], list[Floats]]:
    """How far each resample moves the measures of accuracy, and those of calibration.

    Calibration costs ten times as much, so it takes a quarter of the resamples and one repeat for
    each. With 50 in place of 200, a 95% interval covers half a point less often.
    """
    accuracy, calibration, size = [], [], test.n_patients
    for k in range(n_resamples):
        drawn = np.bincount(rng.integers(size, size=size), minlength=size)
        counts = drawn.astype(float)[test.patient]
        accuracy.append(np.mean([own.accuracy_under(counts) - own.accuracy for own in judges], 0))
        if k < max(n_resamples / 4, LEAST_RESAMPLES):
            judge = judges[k % len(judges)]
            calibration.append(judge.calibration_under(counts) - judge.calibration)
    return accuracy, calibration


def _spread(errors: tuple[Floats, ...]) -> Floats:
    """The standard deviation of each column; NaN where it was too often undefined."""
    return np.array(
        [
            np.nanstd(own, ddof=1) if np.isfinite(own).mean() >= _LEAST_DEFINED else np.nan
            for table in errors
            for own in table.T
        ]
    )


def _enough_of(test: HeldOut, rng: np.random.Generator) -> tuple[HeldOut, Bools | slice]:
    """Some of very many patients, and their rows. Errors shrink as the root of the number.

    Late entrants are all kept, since a few early ones can carry much of the error.
    """
    known = Horizon(test.y, test.cause, float(test.times[-1]))
    rarer = min(count_patients(test.patient[rows]) for rows in (known.is_case, known.is_free))
    share = max(_ENOUGH_PATIENTS / test.n_patients, _ENOUGH_CASES / max(rarer, 1))
    if share >= 1 or enters_late(test.y):
        return test, slice(None)
    rows = (rng.random(test.n_patients) < share)[test.patient]
    patient = np.unique(test.patient[rows], return_inverse=True)[1]
    return replace(test, y=test.y[rows], patient=patient, folds=test.folds[:, rows]), rows


def _with_own_errors(test: HeldOut, fold: Ints, score: Floats, risk: Floats) -> Floats:
    """The estimate and standard error of each metric that is not resampled."""
    y, found = test.y, np.full((2, 2), np.nan)
    with suppress(InputError):
        uno = uno_concordance(
            y, score, test.times[-1], cause=test.cause, strata=fold, groups=test.patient
        )
        found[0] = uno.estimate, uno.se
    with suppress(InputError):
        brier = integrated_brier_score(y, risk, test.times, cause=test.cause, groups=test.patient)
        found[1] = brier.estimate, brier.se
    return found
