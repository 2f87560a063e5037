"""Pieces of Ibis that mean the same on DuckDB, PostgreSQL and Spark."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from uuid import uuid4

import ibis
import polars as pl
from ibis.expr.types import BooleanValue, DateValue, StringValue

from riskset.cohort.codesets import CodeSet
from riskset.cohort.rules import whole_days
from riskset.core.errors import InputError
from riskset.records.records import Records
from riskset.records.running import querying

_BATCH_ROWS = 1_000_000
_SHORT_LIST = 200
_SEPARATOR = "\x1f"
_AS_WRITTEN = "source"  # The system of OMOP's source values.


@querying()
def fetch(table: ibis.Table) -> pl.DataFrame:
    """Run a query whose result has about a row a patient or a code."""
    return pl.DataFrame(table.to_pyarrow())


def fetch_batches(table: ibis.Table) -> Iterator[pl.DataFrame]:
    """Run a query with a long result, and convert it in pieces so that it is never held twice."""
    with querying():
        result = table.to_pyarrow()  # Ibis 12 cannot stream batches from DuckDB 2.
    for start in range(0, len(result), _BATCH_ROWS):
        yield pl.DataFrame(result.slice(start, _BATCH_ROWS))


@querying()
def held(table: ibis.Table) -> ibis.Table:
    """A table that later queries share. DuckDB keeps it; servers, never written to, rerun it."""
    if not _is_local(table):
        return table
    return table.get_backend().create_table(f"held_{uuid4().hex}", table, temp=True)


def narrowed(table: ibis.Table, patient_ids: pl.Series) -> ibis.Table:
    """Spare DuckDB the rows of other patients. A server cannot be sent the ids, and keeps them."""
    if not _is_local(table):
        return table
    wanted = ibis.memtable(patient_ids.to_frame("id").to_arrow())
    return held(table.filter(table.patient_id.cast("string").isin(wanted.id)))


def shifted(day: DateValue, days: float = 0, *, years: int = 0) -> DateValue:
    """A later date, or an earlier one if `days` is negative."""
    if not days and not years:
        return day
    whole = whole_days(days) if days > 0 else -whole_days(-days)
    interval = ibis.interval(years=years) if years else ibis.interval(days=whole)
    # Engines answer date + interval with a timestamp, and Ibis drops a cast from date to date.
    return (day.cast("timestamp") + interval).cast("date")


def within(day: DateValue, index: DateValue, lookback: float | None) -> BooleanValue:
    """Whether a day lies in [index - lookback, index]: the one window that features see."""
    return day <= index if lookback is None else day.between(shifted(index, -lookback), index)


def attach(patients: ibis.Table, other: ibis.Table) -> ibis.Table:
    """Add the columns of a table that has at most one row a patient."""
    return patients.left_join(other, "patient_id").drop("patient_id_right")


def among(column: StringValue, values: Sequence[str]) -> BooleanValue:
    """`isin`, with a long list sent as one literal: Ibis takes seconds to compile thousands."""
    if len(values) <= _SHORT_LIST:
        return column.isin(values)
    listed = ibis.literal(_SEPARATOR.join(values)).split(_SEPARATOR).unnest().name("entry")
    return column.isin(listed.as_table().entry)


def is_listed(code: StringValue, listed: Iterable[str]) -> BooleanValue:
    """Literal matching. LIKE is avoided, since it reads % _ and backslashes as patterns."""
    exact = [entry for entry in listed if not entry.endswith("*")]
    by_length: dict[int, list[str]] = {}
    for entry in listed:
        if entry.endswith("*"):
            by_length.setdefault(len(entry) - 1, []).append(entry[:-1])
    tests = [among(code, exact)] if exact else []
    for length, prefixes in by_length.items():
        several = len(prefixes) > 1
        tests.append(
            among(code.left(length), prefixes) if several else code.startswith(prefixes[0])
        )
    return ibis.or_(*tests)


def matches(records: Records, codes: CodeSet) -> BooleanValue:
    """Whether each row of `records.events` is in the set. Null means that it is not."""
    return _matches(records, codes, None, False)


def events_in(records: Records, codes: CodeSet | Sequence[str]) -> ibis.Table:
    """The rows of `records.events` that are in the set, or have one of the codes."""
    codes = codes if isinstance(codes, CodeSet) else CodeSet.model_validate({"codes": codes})
    return records.events.filter(matches(records, codes))


def events_without(records: Records, codes: CodeSet | None) -> ibis.Table:
    """The rows of `records.events` that are not in the set, if one is given."""
    events = records.events
    return events.filter(~matches(records, codes).fill_null(False)) if codes else events


def answers_to(records: Records, aliases: ibis.Table) -> BooleanValue:
    """Whether each row of `records.events` is known by one of some rows of `records.aliases`."""
    return records.events.code.isin(aliases.key) | records.events.alias_key.isin(aliases.key)


def tagged(records: Records, patients: ibis.Table, sets: Mapping[str, CodeSet]) -> ibis.Table:
    """The patients' records in any of the sets, with a flag for each set. One scan serves all."""
    hits = {name: matches(records, codes) for name, codes in sets.items()}
    events = records.events.filter(ibis.or_(*hits.values()))
    return events.select("patient_id", "date", "time", "value", **hits).join(patients, "patient_id")


def latest_values(events: ibis.Table, by: Iterable[str]) -> ibis.Table:
    """The last record with a value in each group; of several at one moment, the highest."""
    valued = events.filter(events.value.notnull())
    order = [valued.time.desc(), valued.value.desc()]
    return valued.filter(ibis.row_number().over(group_by=list(by), order_by=order) == 0)


def _is_local(table: ibis.Table) -> bool:
    return table.get_backend().name == "duckdb"


def _matches(
    records: Records, codes: CodeSet, system: str | None, descendants: bool
) -> BooleanValue:
    """`matches`, under the system and descendants of the sets that enclose this one."""
    if codes.system and system not in (None, codes.system.lower()):
        return ibis.literal(False)
    system = codes.system.lower() if codes.system else system
    descendants |= codes.descendants
    if codes.any_of:
        hit = ibis.or_(*(_matches(records, part, system, descendants) for part in codes.any_of))
    else:
        hit = _has_code(records, codes.codes, system, descendants)
    events = records.events
    if codes.source is not None:
        hit &= events.source.lower() == codes.source.lower()
    if codes.above is not None:
        hit &= events.value > codes.above
    if codes.below is not None:
        hit &= events.value < codes.below
    return hit


def _has_code(
    records: Records, listed: Sequence[str], system: str | None, descendants: bool
) -> BooleanValue:
    """Whether a record has a listed code: as its own, as an alias, or as an ancestor of either."""
    events, tree, aliases = records.events, records.ancestors, records.aliases
    if descendants and (tree is None or system == _AS_WRITTEN):
        raise InputError(
            f"The descendants of {listed[0]!r} cannot be found, because these codes have no "
            "hierarchy (in OMOP, rows in concept_ancestor). List the codes, or use a prefix such "
            "as 'I21*'."
        )
    if system == _AS_WRITTEN and "source_value" in events.columns:
        return is_listed(events.source_value, listed)
    hit = is_listed(events.code, listed)
    if descendants and tree is not None:
        hit |= events.code.isin(tree.filter(is_listed(tree.ancestor, listed)).code)
    if system:
        hit &= events.system.lower() == system
    if aliases is not None:
        applies = aliases.system.lower() == system if system else ~aliases.needs_system
        aliases = aliases.filter(applies, is_listed(aliases.code, listed))
        hit |= answers_to(records, aliases)
        if descendants and tree is not None:
            hit |= events.code.isin(tree.filter(tree.ancestor.isin(aliases.key)).code)
    return hit
