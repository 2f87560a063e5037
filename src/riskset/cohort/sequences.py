"""A cohort's records as visit sequences."""

import ibis
import numpy as np
import polars as pl

from riskset.cohort.population import Cohort, Population
from riskset.cohort.queries import events_without, fetch, fetch_batches, shifted
from riskset.cohort.rules import MAX_YEARS
from riskset.cohort.sequence_rules import SequenceRules
from riskset.core.arrays import Bools, Ints
from riskset.core.errors import InputError, plural, suggestion, warn
from riskset.core.jit import kernel
from riskset.core.progress import step
from riskset.core.sequences import VisitSequences
from riskset.records.records import Records

_WINDOW_HOURS = 24.0
_MICROSECONDS_PER_HOUR = 3_600_000_000


def build_sequences(
    records: Records,
    cohort: Population,
    rules: SequenceRules | None = None,
    through: float = 0.0,
) -> VisitSequences:
    """Each patient's visits up to and including the index date, which is day 0, in cohort order.

    `through` also gathers the records of that many later days, for landmarks; `math.inf` gathers
    all of follow-up. Records are cut before they are grouped. A code is written `system/code`.
    """
    rules = rules or SequenceRules()
    if not through >= 0:
        raise InputError(f"through must be 0 or more days, not {through!r}.")
    with step("Gathering visit sequences"):
        found = _fetch_records(_query(records, cohort, rules, through), cohort)
        sexes = records.patients.semi_join(cohort.anchors, "patient_id").select("patient_id", "sex")
        patients = cohort.align(fetch(sexes))
        _check_sources(records, rules, found)
    if through and isinstance(cohort, Cohort):
        # Nothing is forecast from the day of an event, or from after follow-up has ended.
        last_day = cohort.table["time"] - (cohort.table["event"] > 0).cast(pl.Int64)
        found = found.filter(pl.col("day") <= last_day.gather(found["row"]))
    if len(cohort) and found.is_empty():
        warn(f"None of the {plural(len(cohort), 'patient')} has a record that [sequences] admits.")
    patients = patients.with_columns(cohort.age)
    return VisitSequences.from_rows(patients, _grouped(found, rules), through)


def _query(
    records: Records, cohort: Population, rules: SequenceRules, through: float
) -> ibis.Table:
    """The wanted records, cut at the last day."""
    events = events_without(records, rules.omit)
    if rules.sources:
        events = events.filter(events.source.lower().isin(_ranks(rules)))
    events = events.join(cohort.anchors, "patient_id")
    if through < MAX_YEARS * 366:
        events = events.filter(events.date <= shifted(events.index_date, through))
    if rules.lookback is not None:
        events = events.filter(events.date >= shifted(events.index_date, -rules.lookback))
    by_id = rules.grouping in ("hybrid", "encounter")
    return events.select(
        "patient_id",
        "date",
        "time",
        "value",
        code=(events.system.nullif("") + "/").fill_null("") + events.code,
        visit_id=events.visit_id.cast("string") if by_id else ibis.null("string"),
        rank=events.source.lower().substitute(_ranks(rules), else_=0) if rules.sources else 0,
    )


def _ranks(rules: SequenceRules) -> dict[str, int]:
    sources = dict.fromkeys(source.lower() for source in rules.sources or ())
    return {source: rank for rank, source in enumerate(sources)}


def _fetch_records(query: ibis.Table, cohort: Population) -> pl.DataFrame:
    """The records in an order that no engine's collation or file order can change."""
    batches = list(fetch_batches(query)) or [fetch(query.limit(0))]
    found = pl.concat(cohort.locate(batch) for batch in batches)
    days = (found["date"] - cohort.table["index_date"].gather(found["row"])).dt.total_days()
    found = found.with_columns(day=days).drop("date")
    return found.sort("row", "day", "time", "code", "value", "visit_id", "rank")


def _grouped(found: pl.DataFrame, rules: SequenceRules) -> pl.DataFrame:
    """Give each record its visit's id; null leaves it to be grouped by date."""
    if rules.grouping == "encounter":
        alone = pl.int_range(pl.len()).cast(pl.String)
        return found.with_columns(visit_id=pl.coalesce("id " + pl.col("visit_id"), alone))
    if rules.grouping == "time_window":
        hours = _WINDOW_HOURS if rules.window_hours is None else rules.window_hours
        starts = _window_starts(
            found["row"].cast(pl.Int64).to_numpy(writable=True),
            found["time"].dt.epoch("us").to_numpy(writable=True),
            round(hours * _MICROSECONDS_PER_HOUR),
        )
        return found.with_columns(visit_id=np.cumsum(starts))
    return found


@kernel
def _window_starts(patient: Ints, time: Ints, window: int) -> Bools:
    """Which records open a window. Each depends on the one before, which SQL cannot express."""
    starts = np.zeros(len(time), np.bool_)
    first = 0
    for i in range(len(time)):
        if i == 0 or patient[i] != patient[first] or time[i] - time[first] > window:
            starts[i], first = True, i
    return starts


def _check_sources(records: Records, rules: SequenceRules, found: pl.DataFrame) -> None:
    """Refuse a source that the records do not have at all, which is a misspelling."""
    unused = [source for source, rank in _ranks(rules).items() if rank not in found["rank"]]
    if unused:
        present = fetch(records.events.select("source").distinct())["source"].drop_nulls()
        known = present.str.to_lowercase().sort().to_list()
        if absent := [source for source in unused if source not in known]:
            raise InputError(
                f"These records have no source {absent[0]!r}. {suggestion(absent[0], known)}"
            )
