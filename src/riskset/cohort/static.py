"""Columns of the patients table. They carry no date, so any of them could describe the future."""

from collections.abc import Sequence

import polars as pl

from riskset.cohort.population import Population
from riskset.cohort.queries import fetch
from riskset.core.errors import InputError, listing, warn
from riskset.core.frames import require_columns
from riskset.core.labels import one_case
from riskset.core.table_files import folded
from riskset.records.column_names import identifies, tells_future
from riskset.records.records import Records

MAX_STATIC_LEVELS = 50

# 2019, 201903, 20190301 or 2019-03-01, stored as a number or as text.
_DATE = r"^((?:19|2[01])\d\d)(?:[-/]?[01]\d(?:[-/]?[0-3]\d(?:[T ].*)?)?)?(?:\.0)?$"


def static_columns(
    records: Records, cohort: Population, names: Sequence[str] | None
) -> pl.DataFrame:
    """Columns of the patients table, in cohort order; by default those fit to be features."""
    # A stored age is the age at export or at death, which would give the outcome away.
    usable = [
        name
        for name, kind in records.patients.schema().items()
        if name not in ("patient_id", "age") and not kind.is_temporal()
    ]
    if unread := [name for name in names or () if name not in usable and identifies(name)]:
        raise InputError(
            f"A column called {listing(unread)} is taken for a name, an address or an identifier, "
            "and is never read. If it is none of these, rename it."
        )
    require_columns(usable, names or (), "Dates and age aside, the patients table")
    wanted = usable if names is None else list(dict.fromkeys(names))
    if not wanted:
        return pl.DataFrame()
    members = records.patients.semi_join(cohort.anchors, "patient_id")
    table = cohort.align(fetch(members.select("patient_id", *wanted))).drop("patient_id")
    # Text from a server, or named as a category, has not been through the rules for files.
    kept = set(map(folded, records.keep_case))
    table = table.with_columns(
        one_case(own) for own in table if own.dtype == pl.String and folded(own.name) not in kept
    )
    if names is not None:
        return table
    columns = [column for column in table if _is_characteristic(column)]
    if leaking := [column.name for column in columns if _may_leak(column, cohort.table)]:
        warn(
            f"The patients' {listing(leaking, limit=20)} may describe death or the time after the "
            "index date, and so were not made features. To choose for yourself, list the columns "
            "that were known on that date as static in [features]."
        )
    return pl.DataFrame([column for column in columns if column.name not in leaking])


def _is_characteristic(column: pl.Series) -> bool:
    """Neither empty nor, like an identifier or a postcode, text that few patients share."""
    limit = min(MAX_STATIC_LEVELS, max(0.75 * column.count(), 2))
    too_varied = column.dtype == pl.String and column.drop_nulls().n_unique() > limit
    return not too_varied and (column.count() > 0 or column.is_empty())


def _may_leak(column: pl.Series, patients: pl.DataFrame) -> bool:
    if column.name == "sex" or column.dtype.is_nested():
        return False
    return (
        tells_future(column.name)
        or _has_later_dates(column, patients["index_date"])
        or _marks_death(column, patients["death_date"].is_not_null())
    )


def _has_later_dates(column: pl.Series, index_dates: pl.Series) -> bool:
    """Whether it holds years or dates, some of them in a later year than the index date."""
    years = column.cast(pl.String).str.extract(_DATE).cast(pl.Int32)
    return years.count() == column.count() and bool((years > index_dates.dt.year()).any())


def _marks_death(column: pl.Series, dead: pl.Series) -> bool:
    """Whether it is filled only for the dead, as a cause is, or repeats who died, as a flag does.

    No true risk factor is so exact, nor is chance among this many patients.
    """
    living = column.filter(~dead)
    if len(living) < 20:
        return False
    usual = living.mode().head(1)
    marked = column.ne_missing(usual)
    hits, misses = int((marked & dead).sum()), int((marked & ~dead).sum())
    share = 0.5 if usual.has_nulls() else 0.95
    return hits >= max(10, share * int(dead.sum())) and misses <= 0.02 * min(hits, len(living))
