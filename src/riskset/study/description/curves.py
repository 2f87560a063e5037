"""Cumulative incidence and rates, going by the records as they stand."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from riskset.core.display import Printable
from riskset.core.outcome import Outcome, causes_of
from riskset.curves import cumulative_incidence, incidence_rate
from riskset.curves.results import IncidenceCurve
from riskset.study.data import StudyData
from riskset.study.results import Document
from riskset.study.sharing.curves import (
    TimeAxis,
    entry_cautions,
    shared_at_risk,
    shared_curve,
    shared_endings,
)
from riskset.study.sharing.disclosure import Disclosure


@dataclass(frozen=True, repr=False)
class CodedIncidence(Printable):
    """How often each cause occurred, going by the records as they stand."""

    outcome: Outcome
    causes: Mapping[int, str]

    @classmethod
    def of(cls, data: StudyData) -> "CodedIncidence":
        y = data.cohort.outcome
        return cls(y, {cause: data.cohort.causes[cause] for cause in sorted({1, *causes_of(y)})})

    def curve(self, cause: int = 1) -> IncidenceCurve:
        """The exact Aalen-Johansen curve, in days."""
        return cumulative_incidence(self.outcome, cause)

    @property
    def rates(self) -> pl.DataFrame:
        """Each cause's `events`, `person_years`, and rate per 1,000 with its interval."""
        return pl.concat(
            incidence_rate(self.outcome, unit="days", cause=cause).table.select(
                pl.lit(name).alias("cause"), pl.all()
            )
            for cause, name in self.causes.items()
        ).cast({"events": pl.Int64})

    def shareable(self, disclosure: Disclosure) -> Document:
        y = self.outcome
        axis = TimeAxis.spanning(y["time"], disclosure)
        counts = shared_endings(y, disclosure)
        # A rate gives its count away, and so does the height at which a curve ends.
        safe = [counts[c] is not None and not disclosure.is_small(len(y)) for c in self.causes]
        curves = [
            shared_curve(name, y, cause, axis.grid(y, cause, disclosure), disclosure)
            for (cause, name), shown in zip(self.causes.items(), safe, strict=True)
            if shown
        ]
        return {
            "axis": axis.shareable(),
            "curves": [curve for curve in curves if len(curve["points"])],
            "at_risk": [shared_at_risk("All patients", y, axis, disclosure)],
            "rates": self.rates.filter(safe).drop("person_years"),
            "cautions": entry_cautions(y),
            "methods": "Cumulative incidence was estimated by the Aalen-Johansen method, in which "
            "a competing event ends the risk of the outcome. Rates have exact Poisson intervals.",
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return "Events per 1,000 person-years", self.rates
