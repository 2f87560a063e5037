"""Every code that each patient had by the index date, and the columns that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import ibis
import numpy as np
import polars as pl
from ibis import _

from riskset.cohort.feature_rules import FeatureColumn, FeatureRules
from riskset.cohort.lookup import CODE_KEYS, describe_codes
from riskset.cohort.population import Population
from riskset.cohort.queries import among, events_without, fetch_batches, latest_values, within
from riskset.cohort.rules import whole_days
from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import listing, plural, warn
from riskset.core.settings import describe_duration
from riskset.records.records import Records

Key = tuple[str, str, str]

# Fewer new patients may by chance have no record from one source, or from any.
_ENOUGH_FOR_ONE, _ENOUGH_FOR_ANY = 100, 10


class Entries(NamedTuple):
    """The records of one code: at most a patient's last with a value, and their last without."""

    rows: Ints = np.empty(0, np.uint32)
    days_before: Ints = np.empty(0, np.int32)
    values: Floats = np.empty(0)

    def since(self, lookback: float | None) -> tuple[Ints, Floats]:
        """The cohort rows and the values, NaN for none, of those in a look-back."""
        inside = slice(None) if lookback is None else self.days_before <= _reach(lookback)
        return self.rows[inside], self.values[inside]

    def tally(self, lookback: float | None, training: Bools) -> tuple[int, int]:
        """How many training patients have the code in a look-back, and how many a value."""
        rows, values = self.since(lookback)
        used = training[rows]
        entries, measured = int(used.sum()), int((used & ~np.isnan(values)).sum())
        mixed = 0 < measured < entries  # Only then can a patient appear twice.
        return len(np.unique(rows[used])) if mixed else entries, measured


@dataclass(frozen=True)
class CodeHistory:
    """A sparse table of patients by source, system and code."""

    patients: int
    entries: dict[Key, Entries]
    descriptions: dict[tuple[str, str], str]

    def choose(self, rules: FeatureRules, rows: Ints | Bools | None) -> tuple[FeatureColumn, ...]:
        """Each source's least missing codes among the rows, window by window, widest first."""
        training = np.zeros(self.patients, bool)
        training[slice(None) if rows is None else rows] = True
        everyone = int(training.sum())
        quota = None if rules.per_source == "all" else rules.per_source
        chosen: dict[tuple[Key, bool, int], FeatureColumn] = {}
        for lookback in sorted(set(rules.windows), key=_reach, reverse=True):
            candidates: dict[str, list[tuple[int, Key, bool]]] = {}
            for key, entries in self.entries.items():
                if len(entries.rows) < rules.min_patients:
                    continue
                have, measured = entries.tally(lookback, training)
                is_value = 2 * measured >= have
                count = measured if is_value else have
                # A flag that everyone has, such as the index code, tells nobody apart.
                if count >= rules.min_patients and (is_value or count < everyone):
                    candidates.setdefault(key[0], []).append((-count, key, is_value))
            for source in sorted(candidates):
                for count, key, is_value in sorted(candidates[source])[:quota]:
                    # A narrower window with as many patients would repeat the column.
                    if (key, is_value, count) not in chosen:
                        chosen[key, is_value, count] = self._column(key, is_value, lookback)
        return tuple(chosen.values())

    def build(self, column: FeatureColumn) -> pl.Series:
        """A data-driven column for every patient."""
        rows, values = self.entries.get(_key(column), Entries()).since(column.lookback)
        if column.kind == "flag":
            flags = np.zeros(self.patients, np.int8)
            flags[rows] = 1
            return pl.Series(column.name, flags)
        latest, measured = np.full(self.patients, np.nan), ~np.isnan(values)
        latest[rows[measured]] = values[measured]
        return pl.Series(column.name, latest, nan_to_null=True)

    def _column(self, key: Key, is_value: bool, lookback: float | None) -> FeatureColumn:
        source, system, code = key
        label = self.descriptions.get((system, code)) or f"{system} {code}".strip()
        window = "" if lookback is None else f" (last {describe_duration(lookback)})"
        return FeatureColumn(
            name="/".join(filter(None, key)) + window,
            label=label + window,
            kind="value" if is_value else "flag",
            source=source,
            system=system,
            code=code,
        ).model_copy(update={"lookback": lookback})


def read_history(
    records: Records,
    cohort: Population,
    rules: FeatureRules,
    columns: Sequence[FeatureColumn] | None,
) -> CodeHistory:
    """Fetch the history, or only what the given columns need of it."""
    wanted = None if columns is None else sorted({c.code for c in columns if c.code is not None})
    if not rules.per_source or wanted == []:
        return CodeHistory(len(cohort), {}, {})
    queries = _last_records(records, cohort, rules, wanted)
    parts = [_compact(batch, cohort) for query in queries for batch in fetch_batches(query)]
    entries = _by_code(pl.concat(parts)) if parts else {}
    if columns is not None:
        _check_vocabulary(entries, columns, len(cohort))
        return CodeHistory(len(cohort), entries, {})
    common = sorted({key[2] for key in entries if len(entries[key].rows) >= rules.min_patients})
    described = describe_codes(records, common).iter_rows() if common else ()
    return CodeHistory(len(cohort), entries, {(s, code): text for s, code, text in described})


def _last_records(
    records: Records, cohort: Population, rules: FeatureRules, wanted: list[str] | None
) -> list[ibis.Table]:
    """A patient's last record of each code without a value, and their last with one."""
    events = events_without(records, rules.omit)
    if wanted:
        events = events.filter(among(events.code, wanted))
    events = events.join(cohort.anchors, "patient_id")
    events = events.filter(within(events.date, events.index_date, max(rules.windows, key=_reach)))
    keys = ["patient_id", *CODE_KEYS]
    bare = events.filter(_.value.isnull()).group_by(keys).agg(date=_.date.max())
    valued = latest_values(events.select(*keys, "date", "time", "value"), keys)
    return [bare.mutate(value=ibis.null("float64")), valued.drop("time")]


def _compact(batch: pl.DataFrame, cohort: Population) -> pl.DataFrame:
    found = cohort.locate(batch.with_columns(pl.col(CODE_KEYS).cast(pl.Categorical)))
    index_dates = cohort.table["index_date"].gather(found["row"])
    return found.select(
        *CODE_KEYS,
        rows="row",
        days_before=(index_dates - found["date"]).dt.total_days().cast(pl.Int32),
        values=pl.col("value").fill_null(np.nan),
    )


def _by_code(found: pl.DataFrame) -> dict[Key, Entries]:
    by_code = found.group_by(CODE_KEYS).agg(pl.all())
    lists = (by_code[field] for field in Entries._fields)
    return {
        key: Entries(*(field.to_numpy() for field in fields))
        for key, *fields in zip(by_code.select(CODE_KEYS).rows(), *lists, strict=True)
    }


def _check_vocabulary(
    entries: dict[Key, Entries], columns: Sequence[FeatureColumn], patients: int
) -> None:
    """New patients may lack any one code. If they lack all of a source's, it is coded otherwise."""
    stored = [column for column in columns if not column.expert]
    found = {column.source for column in stored if _key(column) in entries}
    absent = [column for column in stored if column.source not in found]
    codes = {column.code for column in absent}
    unused = sorted(entries.keys() - set(map(_key, columns)))
    instead = ["/".join(filter(None, key)) for key in unused if key[2] in codes]
    if not absent or (not instead and patients < (_ENOUGH_FOR_ONE if found else _ENOUGH_FOR_ANY)):
        return
    warn(
        f"No patient has any of {plural(len(absent), 'stored feature')} "
        f"({listing((column.name for column in absent), limit=3)}), so those are all 0 or missing. "
        + (f"These records have {listing(instead, limit=1)} instead. " if instead else "")
        + "Check that sources, systems and codes are written as they were in the study."
    )


def _key(column: FeatureColumn) -> Key:
    return str(column.source), str(column.system), str(column.code)


def _reach(lookback: float | None) -> float:
    return np.inf if lookback is None else whole_days(lookback)
