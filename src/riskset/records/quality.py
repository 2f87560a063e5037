"""Counts of what is odd in records of any format."""

from collections.abc import Mapping

import ibis

from riskset.records.running import querying

LIMITS = "values given as a limit, such as <5, and read as that number"

# Finding repeats holds every record in memory or on disk, unlike the other counts.
MAX_CHECKED_FOR_REPEATS = 10_000_000


@querying()
def counts_of(table: ibis.Table, counts: Mapping[str, ibis.Value]) -> dict[str, int]:
    """Run several counts in one query. A true/false column counts its true rows."""
    totals = {
        f"n{number}": table.count(where=count) if isinstance(count, ibis.Column) else count
        for number, count in enumerate(counts.values())
    }
    row = table.aggregate(**totals).to_pyarrow().to_pylist()[0]
    return {name: int(total or 0) for name, total in zip(counts, row.values(), strict=True)}


def count_oddities(patients: ibis.Table, events: ibis.Table) -> dict[str, int]:
    """What is odd in `patients`, and in `events` before any were set aside."""
    counts = counts_of(
        patients,
        {
            "patients without a birth date": patients.birth_date.isnull(),
            "patients whose sex is not recorded as female or male": patients.sex.isnull(),
            "patients who die before they are born": patients.death_date < patients.birth_date,
        },
    )
    lives = patients.select("birth_date", "death_date", known=patients.patient_id)
    joined = events.left_join(lives, events.patient_id == lives.known).select(
        "date", "code", "birth_date", "death_date", "known"
    )
    counts |= counts_of(
        joined,
        {
            "all": joined.count(),
            "records without a date, left out": joined.date.isnull(),
            "records without a code, left out": joined.code.isnull() & joined.date.notnull(),
            "codes rounded by a spreadsheet, such as 1.09E+16": joined.code.contains("+")
            & joined.code.re_search("^[0-9][.0-9]*[eE][+][0-9]+$"),
            "records of no known patient, left out": joined.known.isnull(),
            "records dated before birth": joined.date < joined.birth_date,
            "records dated after death": joined.date > joined.death_date,
        },
    )
    total = counts.pop("all")
    if total > MAX_CHECKED_FOR_REPEATS:
        return counts | {"records too many to check for repeats": total}
    repeats = total - count_rows(events.distinct())
    return counts | {"records with the same patient, time, code and value as another": repeats}


@querying()
def count_rows(table: ibis.Table) -> int:
    """Run a count."""
    return int(table.count().to_pyarrow().as_py())


def count_other_units(rows: ibis.Table) -> dict[str, int]:
    """The values, in a table with `code`, `value` and `unit`, that others cannot be set beside."""
    measured = rows.filter(rows.value.notnull(), rows.unit.notnull())
    by_unit = measured.group_by("code", "unit").aggregate(n=measured.count())
    by_code = by_unit.group_by("code").aggregate(others=by_unit.n.sum() - by_unit.n.max())
    phrase = "values in another unit than is usual for their code, not converted"
    return counts_of(by_code, {phrase: by_code.others.sum()})
