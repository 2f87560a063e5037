"""What the network's outputs mean: their likelihood, and the risks that follow from them.

Outputs are states x causes x `width`. Each loss is a weighted sum over patients, and comes with
its gradient by the outputs, so that PyTorch differentiates the network alone.

`with_baseline` refits what all patients share, once the network is fixed. Dropout and early
stopping would otherwise leave the overall risk a little too high or too low.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from riskset.core.arrays import Floats, Ints, rows
from riskset.core.errors import InputError, listing
from riskset.core.outcome import Outcome, enters_late, entry_of
from riskset.core.risksets import RiskSets
from riskset.core.sequences import offsets_of, owners_of, ranks_of
from riskset.models.baseline import Baseline
from riskset.models.lstm.inputs import Sample

MAX_INTERVALS = 1_000

_MAX_LOG_RATE = 300.0
_EVENTS_PER_INTERVAL = 10
_SCALING_ROUNDS = 8
_PSEUDO_EVENTS = 0.1  # Keeps a rate above 0 where no event was seen.


@dataclass(frozen=True)
class CalendarHead:
    """A constant rate for each cause in each interval of time since the prediction.

    Attributes
    ----------
    cuts
        The ends of the intervals, from 0 to the end of follow-up.
    log_rates
        Causes x intervals: the rates at a linear term of 0, to which the outputs are added.
    """

    causes: tuple[int, ...]
    cuts: Floats
    log_rates: Floats

    @classmethod
    def learn(
        cls, sample: Sample, causes: tuple[int, ...], intervals: int, end: float
    ) -> "CalendarHead":
        """Cut at quantiles of the event times, and fit the rates given the linear term."""
        y = sample.y
        if not y["time"].any():
            raise InputError("Every training patient's time is 0, so no rate can be estimated.")
        times = y["time"][y["event"] > 0]
        intervals = max(1, min(intervals, len(times) // _EVENTS_PER_INTERVAL))
        inner = np.quantile(times, np.arange(1, intervals) / intervals, method="lower")
        cuts = np.unique([0.0, *inner[inner < y["time"].max()], end])
        unit_rates = cls(causes, cuts, np.zeros((len(causes), len(cuts) - 1)))
        return unit_rates.with_baseline(sample.linear[:, :, None], y, sample.weights)

    @property
    def width(self) -> int:
        return len(self.cuts) - 1

    def loss(self, outputs: Floats, y: Outcome, weights: Floats) -> tuple[float, Floats]:
        events, exposure = _events_and_exposure(y, self.causes, self.cuts)
        log_rates = self._log_rates(outputs)
        expected = np.exp(log_rates) * exposure[:, None]
        each = (expected - events * log_rates).sum(axis=(1, 2))
        return float(weights @ each), weights[:, None, None] * (expected - events)

    def with_baseline(self, outputs: Floats, y: Outcome, weights: Floats) -> "CalendarHead":
        events, exposure = _events_and_exposure(y, self.causes, self.cuts)
        at_risk = np.exp(np.clip(outputs, -_MAX_LOG_RATE, _MAX_LOG_RATE)) * exposure[:, None]
        counts = np.maximum(np.tensordot(weights, events, 1), _PSEUDO_EVENTS)
        return replace(self, log_rates=np.log(counts / np.tensordot(weights, at_risk, 1)))

    def score(self, outputs: Floats, cause: int) -> Floats:
        """The mean risk by the middles of the intervals, which share the training events."""
        middles = (self.cuts[:-1] + self.cuts[1:]) / 2
        return self.incidence(outputs, middles)[self.causes.index(cause)].mean(axis=1)

    def incidence(self, outputs: Floats, times: Floats) -> Floats:
        rates = np.exp(self._log_rates(outputs)).transpose(1, 0, 2)
        incidence = np.zeros((*rates.shape[:2], len(times)))
        survival = np.ones((len(outputs), 1))
        for k, length in enumerate(np.diff(self.cuts)):
            rate, elapsed = rates[:, :, [k]], np.clip(times - self.cuts[k], 0, length)
            total = rate.sum(axis=0)
            incidence -= rate / total * survival * np.expm1(-total * elapsed)
            survival = survival * np.exp(-total * length)
        return np.minimum(incidence, 1)

    def _log_rates(self, outputs: Floats) -> Floats:
        return np.clip(outputs + self.log_rates, -_MAX_LOG_RATE, _MAX_LOG_RATE)


def _events_and_exposure(
    y: Outcome, causes: tuple[int, ...], cuts: Floats
) -> tuple[Floats, Floats]:
    """Patients x causes x intervals, 1 at each event; and patients x intervals, time at risk."""
    exposure = np.diff(np.minimum(y["time"][:, None], cuts))
    if (entry := entry_of(y)) is not None:
        exposure -= np.diff(np.minimum(entry[:, None], cuts))
    last = np.searchsorted(cuts[1:-1], y["time"])[:, None] == np.arange(len(cuts) - 1)
    return (y["event"][:, None] == causes)[:, :, None] * last[:, None].astype(float), exposure


@dataclass(frozen=True)
class VisitHead:
    """From each state, the chance of each cause at each of the next `width` visits.

    The chances are a softmax in which "no event" has the logit 0.

    Attributes
    ----------
    logits
        Per cause, the log odds at a linear term of 0, to which the outputs are added.
    """

    causes: tuple[int, ...]
    width: int
    logits: Floats

    def __post_init__(self) -> None:
        if self.width > MAX_INTERVALS:
            raise ValueError(f"A head looks at most {MAX_INTERVALS:,} visits ahead.")

    @classmethod
    def learn(
        cls, sample: Sample, causes: tuple[int, ...], intervals: int, end: float
    ) -> "VisitHead":
        y, outputs = sample.y, sample.linear[_patient_of_state(sample.y)[0], :, None]
        even_odds = cls(causes, min(intervals, int(y["time"].max())), np.zeros(len(causes)))
        return even_odds.with_baseline(outputs, y, sample.weights)

    @staticmethod
    def check(y: Outcome) -> None:
        """Refuse an outcome that is not counted in visits."""
        if enters_late(y):
            raise InputError("head='visit' cannot use entry times. Use head='calendar'.")
        if (odd := (y["time"] % 1 != 0) | ((y["time"] == 0) & (y["event"] > 0))).any():
            raise InputError(
                f"With head='visit', y counts visits, but time is {listing(y['time'][odd])} in "
                f"{rows(odd)}. Pass X.in_visits(y)."
            )

    def loss(self, outputs: Floats, y: Outcome, weights: Floats) -> tuple[float, Floats]:
        events, weight = self._labels(y, weights)
        logits, log_total = self._logits(outputs)
        loss = (weight * log_total).sum() - (weight * events * logits).sum()
        return float(loss), weight * (np.exp(logits - log_total) - events)

    def with_baseline(self, outputs: Floats, y: Outcome, weights: Floats) -> "VisitHead":
        """Scale each cause's odds until the expected and observed odds agree."""
        events, weight = self._labels(y, weights)

        def log_odds(chances: Floats) -> Floats:
            totals = (weight * chances).sum(axis=(0, 2))
            return np.log(
                (totals + _PSEUDO_EVENTS) / (weight.sum() - totals.sum() + _PSEUDO_EVENTS)
            )

        head, observed = self, log_odds(events)
        for _ in range(_SCALING_ROUNDS):
            logits, log_total = head._logits(outputs)
            head = replace(
                head, logits=head.logits + observed - log_odds(np.exp(logits - log_total))
            )
        return head

    def score(self, outputs: Floats, cause: int) -> Floats:
        """The mean risk by each of the visits ahead."""
        ahead = np.arange(1.0, self.width + 1)
        return self.incidence(outputs, ahead)[self.causes.index(cause)].mean(axis=1)

    def incidence(self, outputs: Floats, times: Floats) -> Floats:
        logits, log_total = self._logits(outputs)
        log_survival_before = log_total - np.cumsum(log_total, axis=2)
        by_step = np.cumsum(np.exp(log_survival_before + logits - log_total), axis=2)
        padded = np.pad(np.minimum(by_step, 1), [(0, 0), (0, 0), (1, 0)])
        return padded[:, :, times.astype(np.int64)].transpose(1, 0, 2)

    def _labels(self, y: Outcome, weights: Floats) -> tuple[Floats, Floats]:
        """By state, cause and step ahead: 1 at an event; and the weight, 0 past follow-up."""
        patient, passed = _patient_of_state(y)
        remaining, ahead = (y["time"][patient] - passed)[:, None, None], 1 + np.arange(self.width)
        events = (remaining == ahead) & (y["event"][patient, None] == self.causes)[:, :, None]
        return events.astype(float), weights[patient, None, None] * (ahead <= remaining)

    def _logits(self, outputs: Floats) -> tuple[Floats, Floats]:
        logits = outputs + self.logits[:, None]
        return logits, np.logaddexp.reduce(logits, axis=1, keepdims=True, initial=0.0)


def _patient_of_state(y: Outcome) -> tuple[Ints, Ints]:
    """Each state's patient, and the steps passed before it. Day 0 is a state even with no step."""
    offsets = offsets_of(np.maximum(y["time"], 1).astype(np.int64))
    return owners_of(offsets), ranks_of(offsets)


@dataclass(frozen=True)
class CoxHead:
    """One log hazard ratio per cause. The risk sets of a loss are those of the patients given."""

    causes: tuple[int, ...]
    baseline: Baseline | None = None

    @classmethod
    def learn(
        cls, sample: Sample, causes: tuple[int, ...], intervals: int, end: float
    ) -> "CoxHead":
        return cls(causes)

    @property
    def width(self) -> int:
        return 1

    def loss(self, outputs: Floats, y: Outcome, weights: Floats) -> tuple[float, Floats]:
        loss, gradient = 0.0, np.zeros_like(outputs)
        for c, cause in enumerate(self.causes):
            if (y["event"] == cause).any():
                fit = RiskSets(y, cause, weights).evaluate(outputs[:, c, 0].copy())
                loss -= fit.loglik
                gradient[:, c, 0] = -fit.gradient
        return loss, gradient

    def with_baseline(self, outputs: Floats, y: Outcome, weights: Floats) -> "CoxHead":
        hazards = []
        for c, cause in enumerate(self.causes):
            risk_sets = RiskSets(y, cause, weights)
            fit = risk_sets.evaluate(outputs[:, c, 0].copy())
            hazards.append((risk_sets.times, fit.log_hazard))
        return CoxHead(self.causes, Baseline.merge(hazards))

    def score(self, outputs: Floats, cause: int) -> Floats:
        return outputs[:, self.causes.index(cause), 0]

    def incidence(self, outputs: Floats, times: Floats) -> Floats:
        assert self.baseline is not None
        return self.baseline.incidence(outputs[:, :, 0], times)


Head: TypeAlias = CalendarHead | VisitHead | CoxHead
HEADS: dict[str, type[Head]] = {"calendar": CalendarHead, "visit": VisitHead, "cox": CoxHead}
