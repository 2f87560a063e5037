"""Visit sequences, and outcomes with known truth drawn on any sequences."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.optimize import brentq

from riskset.core.arrays import Floats, Ints, Seed, Vector, as_floats
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError, check_choice, listing, plural
from riskset.core.outcome import Outcome, outcome
from riskset.core.sequences import VisitSequences, as_sequences, offsets_of
from riskset.core.settings import DAYS_PER_YEAR
from riskset.metrics import concordance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIGNALS = ("burden", "codes", "order", "none")

_BURDEN_WEIGHTS = (0.4, 0.4, 0.2)
_CODE_EFFECTS = {"PLANTED/1": 1.0, "PLANTED/2": 0.8, "PLANTED/3": 0.6, "PLANTED/4": -0.8}
_CODE_PREVALENCE = 0.25
_PAIR = ("PLANTED/A", "PLANTED/B")
_PAIR_PREVALENCE = 0.6
_ORDER_EFFECT = 1.0
_BASE_RATE = 1 / (5 * DAYS_PER_YEAR)
_CONDITIONS = 12


def visit_sequences(
    patients: int = 1_000,
    *,
    visits: float = 15,
    codes_per_visit: float = 5,
    codes: int = 500,
    through: float = 0.0,
    seed: Seed = 0,
) -> VisitSequences:
    """Simulate ten years of visits before day 0, and `through` days after it.

    `visits` (in the ten years) and `codes_per_visit` are means of skewed distributions, as in real
    records. A patient's codes cluster around a hidden condition, and every tenth has a value.
    """
    if patients < 1 or visits <= 0 or codes_per_visit < 1 or codes < 1 or not 0 <= through < np.inf:
        raise InputError("Sequences need patients, visits, a code per visit and a finite through.")
    rng = np.random.default_rng(seed)
    span = 10 * DAYS_PER_YEAR
    owner = np.repeat(np.arange(patients), _skewed(visits * (1 + through / span), patients, rng))
    days = rng.integers(-int(span), int(through), len(owner), endpoint=True)
    visit = np.repeat(np.arange(len(owner)), 1 + _skewed(codes_per_visit - 1, len(owner), rng))
    row = owner[visit]

    popularity = 1 / np.arange(3, codes + 3)
    code = rng.choice(codes, len(row), p=popularity / popularity.sum())
    condition = rng.integers(_CONDITIONS, size=patients) * (codes // _CONDITIONS)
    code = (code + condition[row] * (rng.random(len(row)) < 0.5)) % codes
    level = rng.standard_normal(patients)[row] + rng.standard_normal(len(row))
    people = {
        "patient_id": np.arange(patients),
        "age": rng.uniform(30, 85, patients).round(1),
        "sex": rng.choice(["female", "male"], patients),
    }
    names = pl.Series([f"SIM/{number:04d}" for number in range(codes)], dtype=pl.Categorical)
    records = {
        "row": row,
        "day": days[visit],
        "code": names.gather(code),
        "value": np.where(code % 10 == 0, (100 + 10 * level).round(1), np.nan),
        "visit_id": visit,
    }
    return VisitSequences.from_rows(pl.DataFrame(people), pl.DataFrame(records), through)


def _skewed(mean: float, size: int, rng: np.random.Generator) -> Ints:
    """Poisson counts around log-normal means."""
    spread = 0.8
    return rng.poisson(mean * rng.lognormal(-(spread**2) / 2, spread, size))


@dataclass(frozen=True, repr=False)
class SequenceOutcome(Printable):
    """Outcomes drawn on sequences, with their truth.

    Attributes
    ----------
    sequences
        The given sequences with any planted codes, each ended where its follow-up ends.
    y
        The outcome, in days from day 0.
    true_risk
        The log hazard ratio of cause 1, which depends on the history alone.
    rates
        Causes x patients: the constant hazards per day.
    planted
        The codes that were added to carry the signal.
    """

    sequences: VisitSequences
    y: Outcome
    true_risk: Floats
    rates: Floats
    planted: tuple[str, ...]

    @property
    def event_rate(self) -> float:
        """The share of patients seen to have the event."""
        return float(np.mean(self.y["event"] == 1))

    @property
    def ceiling(self) -> float:
        """The concordance of the true risk, which no forecast beats except by chance."""
        return concordance(self.y, self.true_risk, cause=1).estimate

    @property
    def correlation(self) -> float | None:
        """Pearson's correlation of true risk and time among events; None if either is constant."""
        events = self.y["event"] == 1
        risk, time = self.true_risk[events], self.y["time"][events]
        varies = len(risk) and np.ptp(risk) and np.ptp(time)
        return float(np.corrcoef(risk, time)[0, 1]) if varies else None

    def risk_by(self, horizon: float) -> Floats:
        """Each patient's true chance of the event by `horizon` days."""
        total = self.rates.sum(axis=0)
        return -self.rates[0] / total * np.expm1(-total * horizon)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw time against true risk, for events and for everyone else."""
        ax = axes(ax)
        events = self.y["event"] == 1
        for chosen, label, marker in (events, "Event", "."), (~events, "No event", "+"):
            time, risk = self.y["time"][chosen], self.true_risk[chosen]
            ax.plot(risk, time, marker, markersize=4, alpha=0.5, label=label)
        ax.set(xlabel="True log hazard ratio", ylabel="Days of follow-up", yscale="log")
        ax.legend(frameon=False)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        if (r := self.correlation) is None:
            diagnosis = "The risk is the same for every patient with an event"
        else:
            verdict = "reversed" if r > 0 else "good" if r < -0.3 else "weak"
            diagnosis = f"Correlation of risk and time among events: {r:.2f} ({verdict})"
        first = self.sequences.patients.select(
            "patient_id", true_risk=self.true_risk, time=self.y["time"], event=self.y["event"]
        )
        return (
            f"Simulated outcomes of {plural(len(self.y), 'patient')}; "
            f"{self.event_rate:.0%} had the event\n"
            f"Concordance of the true risk, the ceiling for any model: {self.ceiling:.3f}\n"
            f"{diagnosis}",
            first.head(10),
        )


def sequence_outcomes(
    sequences: VisitSequences,
    signal: str = "burden",
    *,
    weights: Vector | None = None,
    strength: float = 1.0,
    censoring: float = 0.3,
    competing: float = 0.0,
    seed: Seed = 0,
) -> SequenceOutcome:
    """Draw events at a constant hazard, exp(strength x signal) per five years, set by the history.

    Parameters
    ----------
    signal
        "burden": a standardised score of comorbidity, visit frequency and repetition of codes.
        "codes": four codes planted at random, three harmful and one protective.
        "order": those, and a pair that harms in one order and protects in the other.
        "none": the same hazard for everyone.
    weights
        The weights of the burden's three parts; by default 0.4, 0.4 and 0.2.
    censoring
        The expected share censored, at exponential times that are independent of the patient.
    competing
        The hazard of a competing cause 2, as a multiple of once per five years.
    """
    check_choice("signal", signal, SIGNALS)
    if not (0 <= censoring < 1 and 0 <= competing < np.inf and abs(strength) <= 10):
        raise InputError(
            "censoring must be from 0 to below 1, competing 0 or more, and strength at most 10."
        )
    if weights is not None and signal != "burden":
        raise InputError(f"weights belong to signal='burden', not to {signal!r}.")
    rng = np.random.default_rng(seed)
    X, score = as_sequences(sequences), np.zeros(len(sequences))
    planted: tuple[str, ...] = ()
    if signal == "burden":
        score = _burden(X.history(), _BURDEN_WEIGHTS if weights is None else weights)
    elif signal != "none":
        planted = (*_CODE_EFFECTS, *(_PAIR if signal == "order" else ()))
        X, score = _plant(X, planted, rng)
    true_risk = strength * score
    rates = _BASE_RATE * np.array([np.exp(true_risk), np.full(len(X), competing)])
    y = _draw(rates, censoring, rng)
    observed = X.days <= np.repeat(y["time"], np.diff(X.record_offsets))
    return SequenceOutcome(
        X.filter(observed), y, true_risk, rates[: 2 if competing else 1], planted
    )


def _burden(history: VisitSequences, weights: Vector) -> Floats:
    """The published risk score, from the history alone, as a standard score."""
    visits, records = history.visit_counts, np.diff(history.record_offsets)
    days, offsets = np.append(history.visit_days, 0.0), history.patient_offsets
    years = np.maximum((days[offsets[1:] - 1] - days[offsets[:-1]]) / DAYS_PER_YEAR, 0.1)
    repeats = records - np.diff(history.code_counts().indptr)
    parts = [records / np.maximum(visits, 1) / 20, visits / years / 5, repeats / records.clip(1)]
    score = np.clip(as_floats(weights, "weights", len(parts)) @ parts, 0.1, 0.9)
    return (score - score.mean()) / score.std() if np.ptp(score) else np.zeros(len(score))


def _plant(
    X: VisitSequences, planted: tuple[str, ...], rng: np.random.Generator
) -> tuple[VisitSequences, Floats]:
    """Add the codes to random past visits, and return their joint effect."""
    if taken := [code for code in planted if code in X.code_names]:
        raise InputError(f"The sequences already hold {listing(taken)}. Plant in the originals.")
    past, score = X.history_counts(), np.zeros(len(X))
    places: dict[str, Ints] = {}
    for code, effect in _CODE_EFFECTS.items():
        row = np.flatnonzero((rng.random(len(X)) < _CODE_PREVALENCE) & (past > 0))
        places[code] = X.patient_offsets[row] + rng.integers(past[row])
        score[row] += effect
    if _PAIR[0] in planted:
        row = np.flatnonzero((rng.random(len(X)) < _PAIR_PREVALENCE) & (past > 1))
        a = rng.integers(past[row])
        b = (a + rng.integers(1, past[row])) % past[row]
        places |= dict(zip(_PAIR, X.patient_offsets[row] + [a, b], strict=True))
        score[row] += _ORDER_EFFECT * np.sign(b - a)
    return _with_codes(X, places), score


def _with_codes(X: VisitSequences, places: dict[str, Ints]) -> VisitSequences:
    """Put each code first in its visits, where a limit on codes cannot drop it."""
    visits = np.concatenate(list(places.values()))
    added = pl.Series(np.repeat(list(places), [len(own) for own in places.values()]))
    names = pl.concat([X.code_names, pl.Series(list(places))]).sort()
    order = np.argsort(visits, kind="stable")
    visits, before = visits[order], X.visit_offsets[visits[order]]
    return replace(
        X,
        visit_offsets=X.visit_offsets + offsets_of(np.bincount(visits, None, len(X.visit_days))),
        days=np.insert(X.days, before, X.visit_days[visits]),
        codes=np.insert(
            names.search_sorted(X.code_names).to_numpy().astype(np.int32)[X.codes],
            before,
            names.search_sorted(added).to_numpy()[order],
        ),
        values=np.insert(X.values, before, np.nan),
        code_names=names,
    )


def _draw(rates: Floats, censoring: float, rng: np.random.Generator) -> Outcome:
    """The earliest of each cause and of censoring."""
    total = rates.sum(axis=0)
    dropout = 0.0
    if censoring:
        odds = censoring / (1 - censoring)
        bracket = total.min() * odds / 2, total.max() * odds * 2
        dropout = brentq(lambda rate: np.mean(rate / (rate + total)) - censoring, *bracket)
    with np.errstate(divide="ignore"):
        times = rng.exponential(size=(3, len(total))) / [np.full(len(total), dropout), *rates]
    return outcome(times.min(axis=0), times.argmin(axis=0), codes={0: 0, 1: 1, 2: 2})
