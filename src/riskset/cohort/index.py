"""Each patient's index date, and the stretch of observation that goes with it."""

import ibis
from ibis import _
from ibis.expr.types import BooleanValue

from riskset.cohort.queries import attach, matches, shifted
from riskset.cohort.rules import CohortRules
from riskset.records.records import Records


def index_dates(records: Records, rules: CohortRules) -> ibis.Table:
    """`patient_id`, `birth_date`, `death_date`, `qualified` and `index_date`.

    `qualified` is the date of the record that earned the index date, which is never earlier.
    """
    hits = records.events.filter(matches(records, rules.index)).select("patient_id", "date")
    if rules.confirm_within:
        hits = hits.distinct().mutate(
            previous=_.date.lag().over(group_by="patient_id", order_by="date")
        )
        hits = hits.filter(hits.date <= shifted(hits.previous, rules.confirm_within))
    first = hits.group_by("patient_id").agg(qualified=_.date.min())
    indexed = records.patients.select("patient_id", "birth_date", "death_date")
    indexed = indexed.join(first, "patient_id")
    indexed = indexed.mutate(index_date=shifted(indexed.qualified, rules.delay or 0))
    return _wait_until_eligible(records, rules, indexed) if rules.when_eligible else indexed


def with_observation(records: Records, rules: CohortRules, indexed: ibis.Table) -> ibis.Table:
    """Add `first_visit`, `period_start`, `period_end` and `entry_date`.

    The period is the one that holds the index date, or else the next, which is entered late.
    """
    table = attach(indexed, _first_visits(records))
    if records.periods is None:
        table = table.mutate(period_start=_.first_visit, period_end=ibis.null("date"))
    else:
        open_periods = indexed.join(_periods(records, rules), "patient_id").filter(
            _.end >= _.index_date
        )
        table = attach(
            table,
            open_periods.group_by("patient_id").agg(
                period_start=_.start.min(), period_end=_.end.min()
            ),
        )
    if not start_is_known(records, rules):
        return table.mutate(entry_date=_.index_date)
    return table.mutate(entry_date=ibis.greatest(table.index_date, table.period_start))


def start_is_known(records: Records, rules: CohortRules) -> bool:
    """Whether patients whose index date precedes their observation enter late."""
    return records.periods is not None or rules.late_entry is not None


def date_and_age_exclusions(table: ibis.Table, rules: CohortRules) -> dict[str, BooleanValue]:
    """Who fails each rule that needs no other record. Ages are in completed years."""
    index, birth = table.index_date, table.birth_date
    fails = {}
    if rules.earliest_index:
        fails[f"Index date before {rules.earliest_index}"] = index < rules.earliest_index
    if rules.latest_index:
        fails[f"Index date after {rules.latest_index}"] = index > rules.latest_index
    if rules.min_age is not None or rules.max_age is not None:
        fails["No birth date"] = birth.isnull()
    if rules.min_age is not None:
        fails[f"Younger than {rules.min_age}"] = index < shifted(birth, years=rules.min_age)
    if rules.max_age is not None:
        fails[f"Older than {rules.max_age}"] = index >= shifted(birth, years=rules.max_age + 1)
    return fails


def _wait_until_eligible(records: Records, rules: CohortRules, indexed: ibis.Table) -> ibis.Table:
    """Move the index to the first day that meets the age, date and washout rules."""
    earliest = [indexed.index_date]
    if rules.min_age is not None:
        earliest.append(shifted(indexed.birth_date, years=rules.min_age))
    if rules.earliest_index:
        earliest.append(ibis.literal(rules.earliest_index))
    if len(earliest) > 1:
        indexed = indexed.mutate(index_date=ibis.greatest(*earliest))
    if records.periods is not None:
        periods = _periods(records, rules)
    elif rules.washout or rules.late_entry:
        periods = _first_visits(records).select(
            "patient_id", start="first_visit", end=ibis.null("date")
        )
    else:
        return indexed
    options = indexed.join(periods, "patient_id")
    day = ibis.greatest(options.index_date, shifted(options.start, rules.washout or 0))
    options = options.mutate(day=day).filter(_.end.isnull() | (_.day <= _.end))
    table = attach(indexed, options.group_by("patient_id").agg(eligible=_.day.min()))
    # Whoever is never eligible keeps the earlier date, to be excluded and counted there.
    return table.mutate(index_date=_.eligible.coalesce(_.index_date)).drop("eligible")


def _first_visits(records: Records) -> ibis.Table:
    return records.visits.group_by("patient_id").agg(first_visit=_.date.min())


def _periods(records: Records, rules: CohortRules) -> ibis.Table:
    """The observation periods, none starting before the first visit under `late_entry`."""
    assert records.periods is not None
    if not rules.late_entry:
        return _merged(records.periods)
    table = records.periods.join(_first_visits(records), "patient_id")
    table = table.mutate(start=ibis.greatest(table.start, table.first_visit))
    return _merged(table.filter(table.start <= table.end))


def _merged(periods: ibis.Table) -> ibis.Table:
    """Join periods that overlap or touch, so that renewing a policy censors nobody."""
    table = periods.group_by("patient_id", "start").agg(end=_.end.max())
    so_far = {"group_by": "patient_id", "order_by": "start"}
    table = table.mutate(reach=_.end.max().over(rows=(None, -1), **so_far))
    opens = table.reach.isnull() | (table.start > shifted(table.reach, 1))
    table = table.mutate(start_of_run=opens.ifelse(table.start, ibis.null("date")))
    table = table.mutate(start=_.start_of_run.max().over(rows=(None, 0), **so_far))
    return table.group_by("patient_id", "start").agg(end=_.end.max())
