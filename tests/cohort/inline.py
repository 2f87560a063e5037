"""Small record sets, written with days counted from an origin."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import ibis
import polars as pl

from riskset.cohort import CohortRules, FollowUpRules, OutcomeRules, build_cohort
from riskset.records.records import Records

ORIGIN = date(2010, 1, 1)


class Event(NamedTuple):
    patient_id: str
    day: int
    code: str
    value: float | None = None
    hour: int = 0
    system: str = "ICD10"
    source: str = "condition"


def on(day):
    return None if day is None else ORIGIN + timedelta(day)


def tables_of(events, *, births=None, deaths=None, periods=None, ancestors=None, static=None):
    """The tables of a `Records`, as Polars frames. A record of the code VISIT is a visit."""
    events = [Event(*event) for event in events]
    births, deaths = births or {}, deaths or {}
    ids = sorted({event.patient_id for event in events} | {*births, *deaths})
    text, day = pl.String, pl.Date

    def frame(rows, **schema):
        return pl.DataFrame(list(rows), schema, orient="row")

    patients = frame(
        ((i, births.get(i, date(1950, 1, 1)), on(deaths.get(i)), "F") for i in ids),
        patient_id=text, birth_date=day, death_date=day, sex=text,
    )  # fmt: skip
    rows = frame(
        (
            (e.patient_id, on(e.day), datetime.combine(on(e.day), time(e.hour)),
             e.source, e.system, e.code, e.value, None)
            for e in events
        ),
        patient_id=text, date=day, time=pl.Datetime("us"),
        source=text, system=text, code=text, value=pl.Float64, visit_id=text,
    )  # fmt: skip
    tables = {
        "patients": patients.with_columns(pl.Series(k, v) for k, v in (static or {}).items()),
        "events": rows,
        "visits": rows.filter(code="VISIT").select("patient_id", "date"),
        "descriptions": frame(
            [("ICD10", "I10", "Essential hypertension"), ("LOINC", "EGFR", "Filtration rate")],
            system=text, code=text, description=text,
        ),
    }  # fmt: skip
    if periods is not None:
        spans = ((i, on(start), on(end)) for i, start, end in periods)
        tables["periods"] = frame(spans, patient_id=text, start=day, end=day)
    if ancestors is not None:
        tables["ancestors"] = frame(ancestors, ancestor=text, code=text)
    return tables


def records_on(tables, cut=1000):
    """Records from Ibis tables on any engine."""
    return Records(
        **tables,
        data_end=lambda: on(cut),
        quality=dict,
        default_until="observation_end" if "periods" in tables else "data_end",
    )


def records_of(events, cut=1000, **others):
    frames = tables_of(events, **others)
    return records_on({name: ibis.memtable(f.to_arrow()) for name, f in frames.items()}, cut)


def cohort_of(records, cohort=None, outcome=None, follow_up=None):
    """A cohort from IN to OUT, unless the rules say otherwise."""
    return build_cohort(
        records,
        CohortRules.model_validate({"index": {"codes": ["IN"]}} | (cohort or {})),
        OutcomeRules.model_validate({"event": {"codes": ["OUT"]}} | (outcome or {})),
        FollowUpRules.model_validate(follow_up or {}),
    )


def labels(cohort, *columns):
    """Each patient's time and event, or the given columns."""
    table = cohort.table.select("patient_id", *(columns or ("time", "event")))
    return {row[0]: row[1:] for row in table.iter_rows()}


def excluded(cohort):
    return {step: count for step, count, _ in cohort.attrition.iter_rows() if count}
