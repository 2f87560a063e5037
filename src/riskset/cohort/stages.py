"""Each patient's path through ordered stages, as a row per stay."""

from typing import Self

import polars as pl
from pydantic import model_validator

from riskset.cohort.codesets import CodeSet, Text
from riskset.cohort.lookup import require_match
from riskset.cohort.population import Cohort
from riskset.cohort.summaries import summarize_codes
from riskset.core.errors import InputError
from riskset.core.settings import Section
from riskset.records.records import Records

DEATH = "death"
MAX_STAGES = 10


class StageRules(Section):
    """`[progression]`: named code sets, from the mildest stage to the most advanced.

    `before` names the state of patients who have no record of any stage yet.
    """

    stages: dict[Text, CodeSet]
    before: Text = "no stage"

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if not 1 <= len(self.stages) <= MAX_STAGES:
            raise InputError(
                f"There are {len(self.stages)} stages. Name 1 to {MAX_STAGES}, mildest first, as "
                'in stages."stage 4" = { codes = ["N18.4"] }.'
            )
        if len({name.casefold() for name in self.states}) < len(self.states):
            raise InputError(
                f"Each stage needs a name of its own, other than {self.before!r} and {DEATH!r}. "
                "Death is always the last state, and need not be listed."
            )
        return self

    @property
    def states(self) -> list[str]:
        """Every state, in order."""
        return [self.before, *self.stages, DEATH]

    def describe(self) -> str:
        """The rules as sentences."""
        stages = "; ".join(f"{name} ({codes.describe()})" for name, codes in self.stages.items())
        return (
            f"The stages were {stages}. A patient was in the most advanced stage recorded so far, "
            "and was followed to death or the end of observation."
        )


def build_transitions(records: Records, cohort: Cohort, rules: StageRules) -> pl.DataFrame:
    """`patient_id, from, to, entry, time`: a row per stay in a state, in days from the index date.

    `to` is null where observation ended first. A patient starts in the most advanced stage on
    record at entry, and never moves back. A stage first recorded on the day of death is placed
    half a day earlier, so that both count.
    """
    days = (pl.col("observation_end") - pl.col("index_date")).dt.total_days().cast(pl.Float64)
    patients = cohort.table.select(
        "patient_id",
        start=pl.col("entry").cast(pl.Float64),
        end=days,
        died=pl.col("death_date").eq_missing(pl.col("observation_end")),
    ).with_row_index("row")
    day, end, died = pl.col("day"), pl.col("end"), pl.col("died")
    reached = [patients.with_columns(day="start", state=0)]
    for state, (name, codes) in enumerate(rules.stages.items(), 1):
        first = summarize_codes(records, cohort, codes, through="observation_end")["first_time"]
        if not first.count():
            require_match(records, codes, f"the stage {name!r}")
        found = patients.with_columns(day=first.cast(pl.Float64), state=state).drop_nulls("day")
        in_life = pl.when(died & (day == end)).then(day - 0.5).otherwise(day)
        reached.append(found.with_columns(day=pl.max_horizontal(in_life, "start")))
    reached.append(patients.filter(died).with_columns(day=end, state=len(rules.stages) + 1))
    return _stays(pl.concat(reached), rules.states)


def _stays(reached: pl.DataFrame, states: list[str]) -> pl.DataFrame:
    """Join each day on which a patient advanced to the next such day."""
    # Counting states across patients lets one running maximum serve them all.
    rank = pl.col("row").cast(pl.Int64) * len(states) + pl.col("state")
    advances = reached.sort("row", "day", -pl.col("state")).filter(rank == rank.cum_max())
    moves_on = pl.col("row") == pl.col("row").shift(-1)
    used = states if (advances["state"] == 0).any() else states[1:]
    names = {state: name for state, name in enumerate(states) if name in used}
    name = pl.col("state").replace_strict(names, return_dtype=pl.Enum(used))
    return advances.select(
        "patient_id",
        name.alias("from"),
        to=pl.when(moves_on).then(name.shift(-1)),
        entry="day",
        time=pl.when(moves_on).then(pl.col("day").shift(-1)).otherwise("end"),
    ).filter(pl.col("entry") < pl.col("time"))
