"""When observation ends, and what ended each patient's follow-up."""

from math import inf

import ibis
import polars as pl
from ibis import _

from riskset.cohort.queries import attach, shifted
from riskset.cohort.rules import FollowUpRules, OutcomeRules, Until
from riskset.core.errors import InputError
from riskset.core.settings import DAYS_PER_YEAR
from riskset.records.data_cut import Calendar
from riskset.records.records import Records

CENSORING = {  # By the column that holds each one's date. The first wins a tie.
    "maximum": "maximum follow-up",
    "stop": "stop code",
    "cut": "data cut",
    "period": "end of observation period",
    "lost": "last visit",
    "gap": "gap without visits",
}


def with_defaults(records: Records, rules: FollowUpRules) -> FollowUpRules:
    """Fill in the format's `until`, and the data cut where it is needed."""
    until = rules.until or records.default_until
    if until is None:
        raise InputError(
            "These records do not say when observation ends. Under [follow_up], set until = "
            '"last_visit" with grace = "1y" (or however long deaths are traced), or, if dates '
            'are real, until = "data_end" with end = the date of the data cut.'
        )
    if until == "observation_end" and records.periods is None:
        raise InputError(
            'These records have no observation periods. Set until = "data_end" or "last_visit".'
        )
    end = rules.end
    if end is None and _runs_to_cut(records, until, rules):
        end = records.data_end()
    if end is None and until == "data_end":
        raise InputError(
            'These records have no data cut for until = "data_end". Give its date as end, or, '
            'if dates are shifted, set until = "last_visit" with a grace such as "1y".'
        )
    return rules.model_copy(update={"until": until, "end": end})


def cautions(records: Records, rules: FollowUpRules, outcome: OutcomeRules) -> tuple[str, ...]:
    """The ways in which follow-up, under the rules as the user gave them, may mislead."""
    until = rules.until or records.default_until
    found = []
    if records.period_caution and until == "observation_end" and (rules.max or inf) > DAYS_PER_YEAR:
        found.append(records.period_caution)
    if rules.end and _runs_to_cut(records, until, rules):
        dated = records.events.select("date")
        if outcome.event is None:  # A register may trace deaths after the other records end.
            dated = dated.union(records.patients.select(date="death_date").drop_null())
        if last := Calendar.of(dated).silent_before(rules.end):
            found.append(
                f"Follow-up runs to end = {rules.end}, but there is no record between {last} and "
                "then. Unless events in that time would have been recorded, risks are too low: "
                "set end under [follow_up] to the date on which the records stop."
            )
    return tuple(found)


def with_censoring(records: Records, rules: FollowUpRules, table: ibis.Table) -> ibis.Table:
    """Add a column of `CENSORING` for each rule in force, and `observation_end`.

    `table` brings `stop` with it, since that is found in the same scan as the outcome.
    """
    if rules.until == "last_visit":
        table = attach(table, _last_visits(records, table))
    ends = {}
    if rules.max:
        ends["maximum"] = shifted(table.index_date, rules.max)
    if rules.end:
        ends["cut"] = ibis.literal(rules.end)
    if records.periods is not None and rules.until != "data_end":
        ends["period"] = table.period_end
    if rules.until == "last_visit" and rules.grace is None:
        ends["lost"] = ibis.coalesce(table.death_date, table.last_visit, table.index_date)
    elif rules.grace is not None:
        ends["lost"] = shifted(table.last_visit, rules.grace).coalesce(table.index_date)
    table = table.mutate(**ends)
    dates = [table[name] for name in ("death_date", *CENSORING) if name in table.columns]
    table = table.mutate(observation_end=ibis.least(*dates))
    if not rules.gap:
        return table
    table = attach(table, _silences(records, table, rules.gap))
    quiet_from = table.quiet_from.coalesce(table.entry_date)
    gap_end = shifted(quiet_from, rules.gap)
    if rules.gap_censors_at == "last_visit":  # Only a gap that was seen to its end is a gap.
        gap_end = (gap_end < table.observation_end).ifelse(quiet_from, ibis.null("date"))
    return table.mutate(gap=gap_end, observation_end=ibis.least(table.observation_end, gap_end))


def endings(table: pl.DataFrame, outcome: OutcomeRules) -> pl.DataFrame:
    """Add `entry`, and the `time`, `event` and `reason` of whatever first ends follow-up.

    On one day the outcome comes first, then the named competing events, death and censoring.
    """
    names = outcome.causes
    candidates = [
        *((f"next_{code}", code, names[code]) for code in outcome.coded),
        ("death_date", outcome.death_code, "death"),
        *((column, 0, reason) for column, reason in CENSORING.items() if column in table),
    ]
    candidates.sort(key=lambda candidate: candidate[1] != 1)  # Death may be the outcome.
    end = pl.min_horizontal(column for column, *_ in candidates)
    return table.with_columns(
        entry=(pl.col("entry_date") - pl.col("index_date")).dt.total_days(),
        time=(end - pl.col("index_date")).dt.total_days(),
        event=pl.coalesce(pl.when(pl.col(c) == end).then(code) for c, code, _ in candidates),
        reason=pl.coalesce(pl.when(pl.col(c) == end).then(pl.lit(why)) for c, _, why in candidates),
    )


def potential_end(table: pl.DataFrame, rules: FollowUpRules) -> pl.Expr:
    """When observation would have ended but for death; null where the records cannot say.

    A death stops visits, and may close an observation period, so only the dates that were
    fixed without regard to it are known for those who died under observation.
    """
    death, end = pl.col("death_date"), pl.col("observation_end")
    fixed = [column for column in ("maximum", "cut", "period") if column in table]
    known = pl.lit(rules.until != "last_visit" and not rules.gap)
    if "period" in fixed:
        known &= pl.col("period") > death
    had_they_lived = pl.when(known).then(pl.min_horizontal(pl.lit(None, pl.Date), *fixed))
    return pl.when(death == end).then(had_they_lived).otherwise(end)


def _runs_to_cut(records: Records, until: Until | None, rules: FollowUpRules) -> bool:
    """Whether only the data cut keeps someone from being followed beyond the records."""
    if until == "last_visit":
        return rules.grace is not None
    return until == "data_end" or records.open_periods


def _last_visits(records: Records, patients: ibis.Table) -> ibis.Table:
    """A contact dated after death, such as its certification, is no sign of observation."""
    visits = records.visits.join(patients.select("patient_id", "death_date"), "patient_id")
    in_life = visits.filter(_.death_date.isnull() | (_.date <= _.death_date))
    return in_life.group_by("patient_id").agg(last_visit=_.date.max())


def _silences(records: Records, patients: ibis.Table, gap: float) -> ibis.Table:
    """`quiet_from`: the first visit that no other follows within the gap. Entry counts as one."""
    entries = patients.select("patient_id", "entry_date")
    visits = records.visits.join(entries, "patient_id").filter(_.date > _.entry_date)
    contacts = visits.select("patient_id", "date").union(
        entries.rename(date="entry_date"), distinct=True
    )
    contacts = contacts.mutate(following=_.date.lead().over(group_by="patient_id", order_by="date"))
    silent = contacts.following.isnull() | (contacts.following > shifted(contacts.date, gap))
    return contacts.filter(silent).group_by("patient_id").agg(quiet_from=_.date.min())
