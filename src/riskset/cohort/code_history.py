"""Every code that each patient had by the index date, and the columns that they make."""

from collections.abc import Sequence
from dataclasses import dataclass

import ibis
import numpy as np
import polars as pl
from ibis import _

from riskset.cohort.feature_rules import FeatureColumn, FeatureRules
from riskset.cohort.lookup import CODE_KEYS, describe_codes
from riskset.cohort.population import Population
from riskset.cohort.queries import fetch_batches, latest_values, matches, within
from riskset.cohort.rules import whole_days
from riskset.core.arrays import Bools, Ints
from riskset.core.settings import describe_duration
from riskset.records.records import Records

Key = tuple[str, str, str]

_ENTRY = pl.Schema({"row": pl.UInt32, "days_before": pl.Int32, "value": pl.Float64})


@dataclass(frozen=True)
class CodeHistory:
    """A sparse table of patients by codes.

    Attributes
    ----------
    entries
        By source, system and code: a patient's `row`, `days_before` the index date and `value`.
        A patient has at most two: their last record with a value, and their last without.
    descriptions
        By system and code.
    """

    patients: int
    entries: dict[Key, pl.DataFrame]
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
                if len(entries) < rules.min_patients:
                    continue
                have, measured = _count(entries, lookback, training)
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
        key = (str(column.source), str(column.system), str(column.code))
        entries = self.entries[key] if key in self.entries else pl.DataFrame(schema=_ENTRY)
        rows, values = _in_window(entries, column.lookback)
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
    index_dates = cohort.table["index_date"]
    parts: dict[Key, list[pl.DataFrame]] = {}
    for query in _last_records(records, cohort, rules, wanted):
        for batch in fetch_batches(query):
            found = cohort.locate(batch).with_columns(pl.col(*CODE_KEYS).fill_null(""))
            days = (index_dates.gather(found["row"]) - found["date"]).dt.total_days()
            found = found.select(*CODE_KEYS, "row", days_before=days, value="value").cast(_ENTRY)
            for key, part in found.partition_by(CODE_KEYS, as_dict=True, include_key=False).items():
                parts.setdefault(key, []).append(part)
    entries = {key: pl.concat(parts.pop(key), rechunk=True) for key in list(parts)}
    common = sorted({key[2] for key, rows in entries.items() if len(rows) >= rules.min_patients})
    described = describe_codes(records, common).iter_rows() if common and columns is None else ()
    return CodeHistory(len(cohort), entries, {(s, code): text for s, code, text in described})


def _last_records(
    records: Records, cohort: Population, rules: FeatureRules, wanted: list[str] | None
) -> list[ibis.Table]:
    """A patient's last record of each code without a value, and their last with one."""
    events = records.events
    if rules.omit:
        events = events.filter(~matches(records, rules.omit).fill_null(False))
    if wanted:
        events = events.filter(events.code.isin(wanted))
    events = events.join(cohort.anchors, "patient_id")
    events = events.filter(within(events.date, events.index_date, max(rules.windows, key=_reach)))
    keys = ["patient_id", *CODE_KEYS]
    bare = events.filter(_.value.isnull()).group_by(keys).agg(date=_.date.max())
    valued = latest_values(events.select(*keys, "date", "time", "value"), keys)
    return [bare.mutate(value=ibis.null("float64")), valued.drop("time")]


def _reach(lookback: float | None) -> float:
    return np.inf if lookback is None else whole_days(lookback)


def _in_window(entries: pl.DataFrame, lookback: float | None) -> tuple[Ints, np.ndarray]:
    inside = entries["days_before"].to_numpy() <= _reach(lookback)
    return entries["row"].to_numpy()[inside], entries["value"].to_numpy()[inside]


def _count(entries: pl.DataFrame, lookback: float | None, training: Bools) -> tuple[int, int]:
    """How many training patients have the code in the window, and how many a value for it."""
    rows, values = _in_window(entries, lookback)
    used = training[rows]
    rows, measured = rows[used], int((~np.isnan(values[used])).sum())
    mixed = 0 < measured < len(rows)  # Only then can a patient appear twice.
    return len(np.unique(rows)) if mixed else len(rows), measured
