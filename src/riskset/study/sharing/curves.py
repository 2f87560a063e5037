"""The times at which curves and numbers at risk may be shown."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.core.outcome import Outcome
from riskset.core.settings import DAYS_PER_YEAR
from riskset.curves import cumulative_incidence
from riskset.curves.steps import Timeline
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure

_LEAST_AT_RISK = 10  # A curve that rests on fewer patients is mostly noise.
_THIN_START = (
    "Because of late entry, an early event happened while very few patients were at risk. It sways "
    "the whole of the curve that follows, so rely on the rates and hazard ratios, or start the "
    "clock at entry with when_eligible = true."
)


@dataclass(frozen=True)
class TimeAxis:
    """Round times, in days, that span the part of follow-up with enough patients left."""

    unit: str
    days: float
    spacing: float
    end: float

    @classmethod
    def spanning(cls, times: Floats, disclosure: Disclosure) -> "TimeAxis":
        least = max(_LEAST_AT_RISK, disclosure.min_count)
        last = max(np.sort(times)[max(len(times) - least, 0)], 1.0)
        unit, days, spacings = "days", 1.0, (1, 2, 5, 10, 15, 30)
        if last > 3 * DAYS_PER_YEAR:
            unit, days, spacings = "years", DAYS_PER_YEAR, (1, 2, 5, 10, 20, 100)
        elif last > 190:
            unit, days, spacings = "months", DAYS_PER_YEAR / 12, (1, 2, 3, 6, 12, 12)
        spacing = days * next((n for n in spacings if last <= 8.5 * n * days), spacings[-1])
        # The part day lets a follow-up of "5y", which is 1,826 whole days, reach its tick.
        return cls(unit, days, spacing, math.floor((last + 0.99) / spacing * 20) * spacing / 20)

    def times(self, per_tick: int = 1) -> Floats:
        """Equally spaced times from 0, as whole days."""
        count = math.floor(self.end / self.spacing * per_tick + 1e-9)
        return np.unique(np.floor(np.arange(count + 1) * self.spacing / per_tick + 1e-6))

    def grid(self, y: Outcome, cause: int, disclosure: Disclosure) -> Floats:
        """The times at which the whole cohort's curve for a cause may be shown."""
        candidates = [self.times(per_tick) for per_tick in (1, 5, 20)]
        return disclosure.grid(candidates, [y["time"][y["event"] == cause]])

    def shareable(self) -> Document:
        return {"unit": self.unit, "days": self.days, "ticks": self.times(), "end": self.end}


def shared_curve(
    name: str, y: Outcome, cause: int, grid: Floats, disclosure: Disclosure
) -> Document:
    """A curve at the grid's times, as far as enough patients remain."""
    curve = cumulative_incidence(y, cause)
    enough = grid[(curve.at_risk(grid)["at_risk"] >= disclosure.min_count).to_numpy()]
    times = grid[grid <= enough.max(initial=-1)]
    return {"name": name, "points": curve.at(times).drop("se") if len(times) > 1 else []}


def shared_at_risk(name: str, y: Outcome, axis: TimeAxis, disclosure: Disclosure) -> Document:
    """Numbers at risk at the ticks, without any from which a small change follows."""
    ticks = np.maximum(axis.times(), 0.5)  # Those followed from the index date count at 0.
    at_risk = cumulative_incidence(y).at_risk(ticks)["at_risk"].cast(pl.Int64)
    counts: list[int | None] = []
    shown, since = len(y), 0.0
    for tick, count in zip(ticks, at_risk, strict=True):
        exits = y["event"][(y["time"] >= since) & (y["time"] < tick)]
        # A cause's curve tells its part of the fall, and so what is left for all other reasons.
        others = len(exits) - np.bincount(exits)[1:]
        if disclosure.is_small(count, abs(shown - count), *others):
            counts.append(None)
        else:
            counts.append(count)
            shown, since = count, tick
    return {"name": name, "counts": counts}


def shared_endings(y: Outcome, disclosure: Disclosure) -> list[int | None]:
    """The patients with each event code from 0. Every section must hide the same ones."""
    return disclosure.parts(np.bincount(y["event"], minlength=2).tolist(), spare=1)


def entry_cautions(*groups: Outcome) -> list[str]:
    """What a reader must know if late entry makes the curve of any group unreliable."""
    return [_THIN_START] if any(Timeline(y, None).thin_start() for y in groups) else []
