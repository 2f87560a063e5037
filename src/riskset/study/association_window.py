"""Who can be said to have had the outcome within a fixed window, or not.

Keeping a patient because their event came before they were lost would overstate the odds. So a
patient stays only if they would have been observed to the window's end whatever happened to them.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort import Cohort, whole_days
from riskset.core.errors import InputError, plural
from riskset.core.outcome import outcome
from riskset.core.settings import describe_duration
from riskset.curves import kaplan_meier
from riskset.study.disclosure import Disclosure
from riskset.study.results import Document

_LATE = "Entered observation after the index date"
_LOST = "Observation ended, or would have but for death, before the window did"


@dataclass(frozen=True)
class Window:
    """The `horizon` in days, and a value for each patient of the cohort.

    Attributes
    ----------
    reason
        Why the patient is left out; null for those who are kept.
    flagged
        Whether the outcome was recorded within the window.
    events
        How many had it recorded at any time.
    """

    horizon: float
    reason: pl.Series
    flagged: pl.Series
    events: int

    @classmethod
    def of(cls, cohort: Cohort, horizon: float, seed: int) -> "Window":
        days, table = whole_days(horizon), cohort.table
        on_time = table["entry"] == 0
        lasts = pl.Series(_would_last(table, on_time, days, seed))
        reason = pl.when(~on_time).then(pl.lit(_LATE)).when(~lasts).then(pl.lit(_LOST))
        event = table["event"] == 1
        return cls(
            horizon,
            pl.select(reason).to_series(),
            event & (table["time"] <= days),
            int(event.sum()),
        )

    @property
    def kept(self) -> pl.Series:
        return self.reason.is_null()

    @property
    def left_out(self) -> dict[str, int]:
        """How many patients were left out, by reason."""
        return {reason: int((self.reason == reason).sum()) for reason in (_LATE, _LOST)}

    def require_flags(self) -> None:
        """Refuse a window that leaves nothing to model."""
        flagged = self.flagged.filter(self.kept)
        if flagged.all() or not flagged.any():
            raise InputError(
                f"{plural(len(flagged), 'patient')} could be followed for "
                f"{describe_duration(self.horizon)}, and {flagged.sum():,} had the outcome by then. "
                "Choose another horizon."
            )

    def shareable(self, disclosure: Disclosure) -> Document:
        # The cohort's size and its number of events are shown elsewhere.
        kept, flagged = int(self.kept.sum()), int((self.kept & self.flagged).sum())
        patients, *others = disclosure.parts([kept, *self.left_out.values()], spare=0)
        hide = disclosure.is_small(flagged, kept - flagged, self.events - flagged)
        return {
            "window": describe_duration(self.horizon),
            "patients": patients,
            "flagged": None if hide else flagged,
            "left_out": [
                {"reason": reason, "patients": count}
                for reason, count in zip(self.left_out, others, strict=True)
                if count != 0
            ],
        }


def _would_last(table: pl.DataFrame, on_time: pl.Series, days: int, seed: int) -> np.ndarray:
    """Whether observation would have lasted `days`, had the patient not died.

    Where a death hides that, it is drawn with the chance that others who had been observed for as
    long went on to last. Keeping all of the dead, or none, would select on their fate.
    """
    known = table["potential_end"].is_not_null().to_numpy()
    end = table["potential_end"].fill_null(table["observation_end"])
    observed = (end - table["index_date"]).dt.total_days().to_numpy()
    lasts = observed >= days
    hidden = np.flatnonzero(~known & ~lasts & on_time.to_numpy())
    if len(hidden) and lasts[on_time].any():
        # An end on the day of a death would not have hidden it, so deaths come just before.
        staying = kaplan_meier(outcome((observed - 0.5 * ~known)[on_time], known[on_time]))
        chance = staying.at([days - 1, *(observed[hidden] - 1)])["estimate"].to_numpy()
        lasts[hidden] = np.random.default_rng(seed).random(len(hidden)) < chance[0] / chance[1:]
    return lasts
