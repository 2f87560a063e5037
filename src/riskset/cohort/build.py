"""From records and rules to a cohort."""

from dataclasses import replace
from datetime import date

import ibis
import polars as pl

from riskset.cohort.codesets import CodeSet
from riskset.cohort.follow_up import cautions, endings, potential_end, with_censoring, with_defaults
from riskset.cohort.index import (
    date_and_age_exclusions,
    index_dates,
    start_is_known,
    with_observation,
)
from riskset.cohort.lookup import explain_no_match, require_match
from riskset.cohort.population import Cohort, Population
from riskset.cohort.queries import attach, fetch, held, narrowed, tagged
from riskset.cohort.rules import CohortRules, FollowUpRules, OutcomeRules, whole_days
from riskset.core.errors import InputError, warn
from riskset.core.progress import step
from riskset.core.settings import describe_duration
from riskset.records.records import Records

_INDEX = pl.col("index_date")
_LABELS = ("patient_id", "index_date", "entry", "time", "event", "reason")
_DATES = ("birth_date", "death_date", "first_visit", "observation_end")


def build_cohort(
    records: Records,
    cohort: CohortRules,
    outcome: OutcomeRules,
    follow_up: FollowUpRules | None = None,
) -> Cohort:
    """Find the eligible patients, and follow each to an event or to censoring."""
    follow_up = follow_up or FollowUpRules()
    _check_calendar(records, cohort, follow_up)
    with step("Building the cohort"):
        doubts = cautions(records, follow_up, outcome)
        follow_up = with_defaults(records, follow_up)
        indexed = held(index_dates(records, cohort))
        table = _with_history(records, indexed, cohort, outcome, follow_up.stop)
        table = held(with_censoring(records, follow_up, table))
        everyone = _fetch_indexed(records, cohort, indexed, table)
        _check_matches(records, everyone.table, cohort, outcome, follow_up.stop)
    for doubt in doubts:
        warn(doubt)
    eligible = everyone.without(_exclusions(cohort, outcome))
    followed = eligible.without(_never_at_risk(records, cohort, outcome))
    ended = endings(followed.table, outcome)
    return Cohort(
        ended.select(
            *_LABELS,
            *_DATES,
            potential_end=potential_end(ended, follow_up),
            prior_outcome="prior_1" if outcome.event else pl.lit(None, pl.Date),
        ),
        followed.attrition,
        narrowed(followed.anchors, ended["patient_id"]),
        dict(sorted(outcome.causes.items())),
        follow_up,
        table.select("patient_id", "index_date", "observation_end"),
        doubts,
    )


def eligible_patients(
    records: Records, cohort: CohortRules, outcome: OutcomeRules, end: date | None = None
) -> Population:
    """The patients who were eligible on their index date, with or without any follow-up.

    These are the ones to predict for, so the outcome's codes need not occur in the records.
    `end` is the data cut, in place of the one found in the records.
    """
    _check_calendar(records, cohort, FollowUpRules())
    with step("Finding eligible patients"):
        indexed = held(index_dates(records, cohort))
        table = _with_history(records, indexed, cohort, outcome, None)
        everyone = _fetch_indexed(records, cohort, indexed, table)
    exclusions = _exclusions(cohort, outcome)
    if (cohort.delay or cohort.when_eligible) and (cut := end or records.data_end()):
        exclusions["Index date not yet reached"] = cut < _INDEX
    eligible = everyone.without(exclusions)
    kept = eligible.table.select("patient_id", "index_date", "birth_date", "death_date")
    return replace(eligible, table=kept)


def _check_calendar(records: Records, cohort: CohortRules, follow_up: FollowUpRules) -> None:
    if records.shifted and (cohort.earliest_index or cohort.latest_index or follow_up.end):
        raise InputError(
            "Each patient's dates are shifted in these records, so a calendar date means "
            "nothing. Remove earliest_index, latest_index and end."
        )


def _baseline_sets(cohort: CohortRules, outcome: OutcomeRules) -> dict[str, CodeSet]:
    """The code sets whose last record up to the index date matters, by a column for it."""
    return {
        **{f"required_{i}": codes for i, codes in enumerate(cohort.require.values())},
        **{f"excluded_{i}": codes for i, codes in enumerate(cohort.exclude.values())},
        **{f"prior_{code}": codes for code, codes in outcome.coded.items()},
    }


def _with_history(
    records: Records,
    indexed: ibis.Table,
    cohort: CohortRules,
    outcome: OutcomeRules,
    stop: CodeSet | None,
) -> ibis.Table:
    """Add the observation period, and the dates of each code set nearest the index date."""
    table = with_observation(records, cohort, indexed)
    baseline = _baseline_sets(cohort, outcome)
    sets = baseline | ({"stop": stop} if stop else {})
    if not sets:
        return table
    events = tagged(records, indexed.select("patient_id", "qualified", "index_date"), sets)
    day, later = events.date, events.date > events.index_date
    dates = {name: day.max(where=events[name] & ~later) for name in baseline}
    for code in outcome.coded:
        dates[f"next_{code}"] = day.min(where=events[f"prior_{code}"] & later)
    if stop:  # Stopping while waiting for a delayed index leaves nothing to follow.
        dates["stop"] = day.min(where=events.stop & (day >= events.qualified))
    return attach(table, events.group_by("patient_id").agg(**dates))


def _fetch_indexed(
    records: Records, rules: CohortRules, indexed: ibis.Table, table: ibis.Table
) -> Population:
    """Run the query, and apply the rules on dates and ages."""
    fails = date_and_age_exclusions(table, rules)
    found = fetch(table.mutate(**{f"fails_{i}": fail for i, fail in enumerate(fails.values())}))
    if found.is_empty():
        require_match(records, rules.index, "the index")
        if not rules.confirm_within:
            warn(
                "No record with an index code belongs to a known patient. Check that the tables "
                "write patient ids in the same way."
            )
    total = fetch(records.patients.aggregate(n=records.patients.count())).item()
    never = "No confirmed index code" if rules.confirm_within else "No index code"
    attrition = pl.DataFrame(
        [("Patients in the records", 0, total), (never, total - len(found), len(found))],
        {"step": pl.String, "excluded": pl.Int64, "remaining": pl.Int64},
        orient="row",
    )
    # Shorter first, so that numbers are in order whether they are stored as text or not.
    ids = pl.col("patient_id")
    found = found.with_columns(ids.cast(pl.String)).sort(ids.str.len_bytes(), ids)
    passes = [~fail for fail in date_and_age_exclusions(indexed, rules).values()]
    anchors = (indexed.filter(passes) if passes else indexed).select("patient_id", "index_date")
    exclusions = {reason: pl.col(f"fails_{i}") for i, reason in enumerate(fails)}
    # A placeholder such as 1900-01-01 would add a century without events. A record from the
    # womb, or before a birthday that was filled in, is less early.
    if found.select((misdated := pl.col("birth_date").dt.offset_by("-2y") > _INDEX).any()).item():
        exclusions = {"Index date over two years before birth": misdated} | exclusions
    return Population(found, attrition, anchors).without(exclusions)


def _check_matches(
    records: Records,
    found: pl.DataFrame,
    cohort: CohortRules,
    outcome: OutcomeRules,
    stop: CodeSet | None,
) -> None:
    """Look in the whole of the records for any code set that these patients lack."""
    others: list[tuple[str, CodeSet, pl.Series]] = [
        (repr(name), codes, found[f"{kind}_{i}"])
        for kind, sets in (("required", cohort.require), ("excluded", cohort.exclude))
        for i, (name, codes) in enumerate(sets.items())
    ]
    for code, codes in outcome.coded.items():
        dates = found[f"prior_{code}"].fill_null(found[f"next_{code}"])
        if code > 1:
            others.append((repr(outcome.causes[code]), codes, dates))
        elif not dates.count():
            require_match(records, codes, "the outcome")
    if stop:
        others.append(("the stop code", stop, found["stop"]))
    for role, codes, dates in others:
        if not dates.count() and (message := explain_no_match(records, codes, role)):
            warn(message)


def _exclusions(cohort: CohortRules, outcome: OutcomeRules) -> dict[str, pl.Expr]:
    """The other rules of eligibility. None of them looks past the index date."""

    def recent(column: str, lookback: float | None) -> pl.Expr:
        days = (_INDEX - pl.col(column)).dt.total_days()
        return days.is_not_null() & (lookback is None or days <= whole_days(lookback))

    fails = {}
    if cohort.washout:
        observed = (_INDEX - pl.col("period_start")).dt.total_days().fill_null(-1)
        reason = f"Observed for less than {describe_duration(cohort.washout)} before the index date"
        fails[reason] = observed < whole_days(cohort.washout)
    for i, (name, codes) in enumerate(cohort.require.items()):
        fails[f"Without {name}"] = ~recent(f"required_{i}", codes.lookback)
    for i, (name, codes) in enumerate(cohort.exclude.items()):
        fails[f"With {name}"] = recent(f"excluded_{i}", codes.lookback)
    if outcome.prevalent == "exclude":
        for code in outcome.coded:
            reason = f"Prior {outcome.causes[code]}, on or before the index date"
            fails[reason] = recent(f"prior_{code}", outcome.lookback)
    fails["Died on or before the index date"] = pl.col("death_date") <= _INDEX
    return fails


def _never_at_risk(
    records: Records, cohort: CohortRules, outcome: OutcomeRules
) -> dict[str, pl.Expr]:
    entry = pl.col("entry_date")
    fails = {}
    if start_is_known(records, cohort):
        fails["Not observed on or after the index date"] = pl.col("period_start").is_null()
        first_event = pl.min_horizontal("death_date", *(f"next_{code}" for code in outcome.coded))
        fails["Event before entering observation"] = first_event <= entry
    when = "becoming eligible" if cohort.when_eligible else "the index date"
    fails[f"No follow-up after {when}"] = pl.col("observation_end") <= entry
    return fails
