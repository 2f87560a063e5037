"""`[exposure]`: compare groups by their curves, and by crude and adjusted hazard ratios."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.display import Printable
from riskset.core.errors import InputError, listing
from riskset.core.outcome import Outcome, enters_late
from riskset.core.progress import step
from riskset.curves import cumulative_incidence, gray_test, incidence_rate, logrank
from riskset.curves.results import IncidenceCurve
from riskset.models.cox import Cox
from riskset.study.data import StudyData, levels_of
from riskset.study.hazards.ratios import GROUP, HazardRatios
from riskset.study.results import Document
from riskset.study.settings import ExposureSettings
from riskset.study.sharing.curves import TimeAxis, entry_cautions, shared_at_risk, shared_curve
from riskset.study.sharing.disclosure import Disclosure

_INTERVAL = ("estimate", "lower", "upper")


@dataclass(frozen=True, repr=False)
class GroupComparison(Printable):
    """Exposure groups side by side.

    Attributes
    ----------
    fits
        The "crude" and "adjusted" Cox fits; none if there were no events.
    tests
        The p-value of each test that applies.
    """

    design: str
    outcome: Outcome
    group: pl.Series
    adjusted_for: list[str]
    fits: dict[str, HazardRatios]
    tests: dict[str, float]

    @property
    def levels(self) -> list[str]:
        """The groups, with the reference first."""
        return levels_of(self.group)

    def curve(self, cause: int = 1) -> IncidenceCurve:
        """The exact Aalen-Johansen curves by group, in days."""
        return cumulative_incidence(self.outcome, cause, by=self.group)

    @property
    def rates(self) -> pl.DataFrame:
        """Each group's `patients`, `events`, `person_years` and rate per 1,000."""
        table = incidence_rate(self.outcome, self.group, unit="days", cause=1).table
        sizes = pl.Series("patients", np.bincount(self.group.to_physical()))
        return table.insert_column(1, sizes).cast({"events": pl.Int64})

    def ratios(self, fit: str = "adjusted") -> pl.DataFrame:
        """Each group's hazard ratio against the reference, from the crude or adjusted fit."""
        reference, *others = self.levels
        rows = self.fits[fit].table.tail(len(others)).drop("per", "patients")
        labels = [f"{name} against {reference}" for name in others]
        return rows.with_columns(term=pl.Series(others), label=pl.Series(labels))

    def shareable(self, disclosure: Disclosure) -> Document:
        rates = self.rates
        events, sizes = rates["events"].to_numpy(), rates["patients"].to_numpy()
        counts = disclosure.table(np.column_stack([events, sizes - events]))[:-1]
        groups = [
            {
                "name": row["group"],
                "patients": size,
                "events": cases,
                # Even with no events, the interval gives the group's time at risk away.
                "rate": None if None in (size, cases) else {k: row[k] for k in _INTERVAL},
            }
            for row, (cases, _, size) in zip(rates.to_dicts(), counts, strict=True)
        ]
        described = {"design": self.design, "groups": groups}
        # Curves, ratios and tests would each give away a hidden number of events.
        if not self.fits or any(group["events"] is None for group in groups):
            return described | {"ratios": {}}
        adjusted = self.fits.get("adjusted", self.fits["crude"]).shareable(disclosure)
        # The height of a step is a number of events over the size of the group.
        sized = all(group["patients"] is not None for group in groups)
        return described | {
            **(self._shared_curves(disclosure) if sized else {"curves": []}),
            "ratios": {name: self.ratios(name) for name in self.fits},
            "adjusted_for": self.adjusted_for,
            "tests": self.tests,
            "ph_p": self.fits["crude"].ph_p,
            "cautions": adjusted["cautions"] + entry_cautions(*self._members.values()),
            "methods": "Exposure groups were fixed on the index date, and compared by Cox models "
            "of the outcome's cause-specific hazard, in which a missing value was given the mean "
            "and a term of its own. Standardised differences use the mean of the two groups' "
            "variances.",
        }

    @property
    def _members(self) -> dict[str, Outcome]:
        return {name: self.outcome[(self.group == name).to_numpy()] for name in self.levels}

    def _shared_curves(self, disclosure: Disclosure) -> Document:
        y, members = self.outcome, self._members
        axis = TimeAxis.spanning(y["time"], disclosure)
        # Points of the whole cohort's grid only, or the two together would show finer steps.
        whole = axis.grid(y, 1, disclosure)
        events = [own["time"][own["event"] == 1] for own in members.values()]
        grid = disclosure.grid([np.intersect1d(whole, axis.times()), whole], events)
        curves = [shared_curve(name, own, 1, grid, disclosure) for name, own in members.items()]
        at_risk = [shared_at_risk(name, own, axis, disclosure) for name, own in members.items()]
        # The whole cohort's number is shown too, so a tick is hidden for all groups or for none.
        for k, tick in enumerate(zip(*(row["counts"] for row in at_risk), strict=True)):
            for row in at_risk if None in tick else ():
                row["counts"][k] = None
        drawn = [curve for curve in curves if len(curve["points"])]
        return {"axis": axis.shareable(), "curves": drawn, "at_risk": at_risk}

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        if not self.fits:
            return "Exposure groups: there were no events to compare", self.rates
        tables = [
            self.ratios(fit).select(pl.lit(fit).alias("fit"), pl.exclude("term"))
            for fit in self.fits
        ]
        return "Hazard ratios of the exposure groups", pl.concat(tables)


def compare_groups(data: StudyData, settings: ExposureSettings) -> GroupComparison:
    """Test the groups' curves, and fit the crude and adjusted models."""
    group, y = data.group, data.cohort.outcome
    assert group is not None
    if empty := [name for name in levels_of(group) if not (group == name).any()]:
        raise InputError(
            f"[exposure]: no patient in the cohort is in the group {listing(empty)} alone. "
            "Check its codes and look-back, or remove it."
        )
    columns = data.covariates(settings.adjust, "[exposure] adjust")
    columns = [column for column in columns if column.name != settings.column]
    labels = {column.name: column.label for column in columns}
    fits, tests = {}, {}
    if (y["event"] == 1).any():
        with step("Comparing exposure groups"):
            # Last, so that it is the group that is not estimable if the features settle it.
            X = pl.DataFrame([*data.features.frame(columns), group.alias(GROUP)])
            fits["crude"] = HazardRatios.fit(X.select(GROUP), y, labels)
            if columns:
                fits["adjusted"] = HazardRatios.fit(X, y, labels)
                _check_overlap(fits["crude"].model, fits["adjusted"].model, labels)
            tests["logrank"] = logrank(y, group, cause=1).p
            if y["event"].max() > 1 and not enters_late(y):
                tests["gray"] = gray_test(y, group).p
    return GroupComparison(settings.describe(), y, group, list(labels.values()), fits, tests)


def _check_overlap(crude: Cox, adjusted: Cox, features: Iterable[str]) -> None:
    """Refuse features that leave no patients of different groups to compare."""
    if set(crude.terms_).difference(crude.aliased_).intersection(adjusted.aliased_):
        raise InputError(
            f"[exposure]: the features {listing(features)} tell which group a patient is in, so "
            "the comparison cannot be adjusted for them. List others under adjust."
        )
