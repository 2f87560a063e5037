"""Who can be said to have had the outcome within a fixed window, or not.

Keeping a patient because an event or a death came before they were lost would select on the
outcome. So a patient stays only if observation would have lasted to the window's end regardless.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort import Cohort, whole_days
from riskset.core.errors import InputError, plural
from riskset.core.settings import describe_duration
from riskset.study.results import Document
from riskset.study.review.cohort import potential_follow_up
from riskset.study.sharing.disclosure import Disclosure


@dataclass(frozen=True)
class Window:
    """The outcome within `horizon` days, for each patient of the cohort.

    Attributes
    ----------
    kept, flagged
        Whether the patient is analysed, and whether the outcome was recorded within the window.
    left_out
        How many are not analysed, by reason.
    events
        How many had the outcome recorded at any time.
    """

    horizon: float
    kept: pl.Series
    flagged: pl.Series
    left_out: dict[str, int]
    events: int

    @classmethod
    def of(cls, cohort: Cohort, horizon: float, seed: int) -> "Window":
        days, table = whole_days(horizon), cohort.table
        on_time, event = table["entry"] == 0, table["event"] == 1
        lasts = potential_follow_up(cohort, np.random.default_rng(seed))[0] >= days
        kept, flagged = on_time & pl.Series(lasts), event & (table["time"] <= days)
        if not 0 < (cases := int((kept & flagged).sum())) < kept.sum():
            raise InputError(
                f"[association]: {plural(int(kept.sum()), 'patient')} could be followed for "
                f"{describe_duration(horizon)}, and {cases:,} of them had the outcome by then. "
                "Choose another horizon."
            )
        left_out = {
            "Entered observation after the index date": int((~on_time).sum()),
            "Not observable to the end of the window": int((on_time & ~kept).sum()),
        }
        return cls(horizon, kept, flagged, left_out, int(event.sum()))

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
