"""The patients of a study, and the count of those who left at each step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import ibis
import polars as pl

from riskset.cohort.follow_up import CENSORING
from riskset.cohort.rules import FollowUpRules
from riskset.core.display import Printable
from riskset.core.errors import InputError, plural
from riskset.core.outcome import Outcome, outcome
from riskset.core.settings import DAYS_PER_YEAR


@dataclass(frozen=True, repr=False, eq=False)
class Population(Printable):
    """Patients who were eligible on their index date.

    Attributes
    ----------
    table
        `patient_id` (text), `index_date`, `birth_date` and `death_date`, in order of patient.
    attrition
        `step`, `excluded` and `remaining`. A patient counts under the first rule they fail.
    anchors
        A lazy `patient_id` and `index_date`, for joining to the records where they are. It
        may hold some excluded patients: pass what comes back through `align` or `locate`.
    """

    table: pl.DataFrame
    attrition: pl.DataFrame
    anchors: ibis.Table

    def __len__(self) -> int:
        return len(self.table)

    @property
    def age(self) -> pl.Series:
        """Each patient's age on the index date, in years."""
        days = (self.table["index_date"] - self.table["birth_date"]).dt.total_days()
        return (days / DAYS_PER_YEAR).alias("age")

    def without(self, exclusions: Mapping[str, pl.Expr | pl.Series]) -> Self:
        """Leave out the patients for whom a condition holds, counting each under its reason."""
        kept = pl.repeat(True, len(self), eager=True)
        steps = []
        for reason, condition in exclusions.items():
            failed = self.table.select(condition).to_series()
            leaving = kept & failed.fill_null(False)
            kept &= ~leaving
            steps.append((reason, leaving.sum(), kept.sum()))
        counted = pl.DataFrame(steps, self.attrition.schema, orient="row")
        return replace(
            self, table=self.table.filter(kept), attrition=pl.concat([self.attrition, counted])
        )

    def align(self, found: pl.DataFrame) -> pl.DataFrame:
        """Put a query's rows, at most one a patient, in this order. Others get nulls."""
        found = found.with_columns(pl.col("patient_id").cast(pl.String))
        patients = self.table.select("patient_id")
        return patients.join(found, "patient_id", "left", maintain_order="left")

    def locate(self, found: pl.DataFrame) -> pl.DataFrame:
        """Replace `patient_id` by `row`, its position in `table`. Other patients' rows go."""
        ids = self.table["patient_id"].cast(found.schema["patient_id"])
        return found.join(ids.to_frame().with_row_index("row"), "patient_id").drop("patient_id")

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return f"{plural(len(self), 'eligible patient')}", self.attrition


@dataclass(frozen=True, repr=False, eq=False)
class Cohort(Population):
    """Eligible patients with their follow-up.

    Attributes
    ----------
    table
        `patient_id`, `index_date`; `entry` and `time` in days from it; `event` (0 censored,
        1 the outcome, 2 death, 3 and up named competing events); the `reason` that follow-up
        ended; `birth_date`, `death_date` (which may lie beyond observation), `first_visit`;
        `prior_outcome`, its last date up to the index, in patients who were kept despite one;
        `observation_end`, the date of death or censoring whatever events came first; and
        `potential_end`, that date had the patient not died, or null if that is unknown.
    causes
        The name of each event code.
    follow_up
        The rules as applied, with `until` and the data cut filled in.
    observed
        Like `anchors`, with `observation_end` too.
    cautions
        The warnings about codes and follow-up that were given when the cohort was built.
    """

    causes: Mapping[int, str]
    follow_up: FollowUpRules
    observed: ibis.Table
    cautions: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        """The outcome for curves and models, in days. It has entry times if anyone enters late."""
        if not len(self):
            raise InputError(f"No patient is left to follow.\n{self}")
        entry = self.table["entry"] if self.table["entry"].max() else None
        codes = {code: code for code in (0, *self.causes)}
        return outcome(self.table["time"], self.table["event"], entry, codes=codes)

    @property
    def counts(self) -> dict[str, int]:
        """Patients whom a reader of the results should know about, by a phrase for each."""
        late, first_visit = pl.col("entry") > 0, pl.col("first_visit")
        censored = (pl.col("event") == 0) & (pl.col("reason") != CENSORING["maximum"])
        flags = {
            "Entered late, after the index date": late,
            "Index date before the first visit": ~late & (pl.col("index_date") < first_visit),
            "No visit on record": first_visit.is_null(),
            "Index date before the birth date": pl.col("index_date") < pl.col("birth_date"),
            "Outcome on the index date, not counted": pl.col("prior_outcome")
            == pl.col("index_date"),
            "Censored, with a later death on record": censored & pl.col("death_date").is_not_null(),
        }
        return self.table.select(**flags).sum().row(0, named=True)

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        events = self.table["event"]
        ends = (f"{name} {(events == code).sum():,}" for code, name in sorted(self.causes.items()))
        heading = f"Cohort of {plural(len(self), 'patient')}: {', '.join(ends)}"
        heading += f", censored {(events == 0).sum():,}"
        return "\n".join([heading, *self.follow_up.biases]), self.attrition
