"""Per-patient summaries of a code set, or of visits, in a window around the index date."""

from collections.abc import Sequence
from math import isfinite
from typing import Literal, TypeAlias

import ibis
import polars as pl
from ibis import _
from ibis.expr.types import BooleanValue

from riskset.cohort.codesets import CodeSet
from riskset.cohort.population import Cohort, Population
from riskset.cohort.queries import events_in, fetch, latest_values, shifted, tagged, within
from riskset.cohort.rules import History
from riskset.core.errors import InputError
from riskset.records.records import Records

Through: TypeAlias = float | Literal["observation_end"] | None


def summarize_codes(
    records: Records,
    cohort: Population,
    codes: CodeSet | Sequence[str],
    *,
    after: float | None = None,
    through: Through = 0,
) -> pl.DataFrame:
    """Each patient's records of a code set in (index + `after`, index + `through`].

    The ends are in days, and None leaves one unbounded. The default is all history up to and
    including the index date; `after=0, through="observation_end"` is all of follow-up.

    Returns
    -------
    In cohort order: `patient_id`, `first_date`, `first_time` (in days from the index date) and
    `count`, the number of days with a record, which duplicates do not inflate.
    """
    return _summarize(events_in(records, codes), cohort, after, through)


def summarize_visits(
    records: Records, cohort: Population, *, after: float | None = None, through: Through = 0
) -> pl.DataFrame:
    """Each patient's visits, in the window and form of `summarize_codes`."""
    return _summarize(records.visits, cohort, after, through)


def count_history(records: Records, cohort: Population, sets: Sequence[History]) -> list[pl.Series]:
    """For each code set, every patient's number of days with a record in its look-back."""
    if not sets:
        return []
    events, hits = _history(records, cohort, sets)
    counts = {f"set_{i}": events.date.nunique(where=hit) for i, hit in enumerate(hits)}
    found = cohort.align(fetch(events.group_by("patient_id").agg(**counts)))
    return [found[name].fill_null(0) for name in counts]


def latest_history(
    records: Records, cohort: Population, sets: Sequence[History]
) -> list[pl.Series]:
    """For each code set, every patient's latest value in its look-back, or null."""
    if not sets:
        return []
    events, hits = _history(records, cohort, sets)
    each = [
        events.filter(hit).select("patient_id", "time", "value", which=ibis.literal(i, "int32"))
        for i, hit in enumerate(hits)
    ]
    found = fetch(latest_values(ibis.union(*each), ["patient_id", "which"]).drop("time"))
    return [cohort.align(found.filter(which=i))["value"] for i in range(len(sets))]


def _history(
    records: Records, cohort: Population, sets: Sequence[History]
) -> tuple[ibis.Table, list[BooleanValue]]:
    named = {f"set_{i}": codes for i, codes in enumerate(sets)}
    events = tagged(records, cohort.anchors, named)
    return events, [
        events[name] & within(events.date, events.index_date, codes.lookback)
        for name, codes in named.items()
    ]


def _check_window(after: float | None, through: Through) -> None:
    ends = [end for end in (after, through) if end not in (None, "observation_end")]
    if isinstance(after, str) or any(isinstance(end, str) or not isfinite(end) for end in ends):
        raise InputError("after and through are numbers of days, or None for no limit.")
    if after is not None and isinstance(through, int | float) and after > through:
        raise InputError(
            f"No day is after day {after:g} and up to day {through:g}. Give a later through, "
            'such as through="observation_end".'
        )


def _summarize(
    dated: ibis.Table, cohort: Population, after: float | None, through: Through
) -> pl.DataFrame:
    _check_window(after, through)
    dated = dated.select("patient_id", "date")
    if isinstance(through, str):
        if not isinstance(cohort, Cohort):
            raise InputError("These patients have no follow-up, so through must be in days.")
        rows = dated.join(cohort.observed, "patient_id").filter(_.date <= _.observation_end)
    else:
        rows = dated.join(cohort.anchors, "patient_id")
        if through is not None:
            rows = rows.filter(rows.date <= shifted(rows.index_date, through))
    if after is not None:
        rows = rows.filter(rows.date > shifted(rows.index_date, after))
    found = fetch(rows.group_by("patient_id").agg(first_date=_.date.min(), count=_.date.nunique()))
    return cohort.align(found).select(
        "patient_id",
        "first_date",
        first_time=(pl.col("first_date") - cohort.table["index_date"]).dt.total_days(),
        count=pl.col("count").fill_null(0),
    )
