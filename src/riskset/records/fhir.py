"""FHIR R4, as bulk NDJSON files or as bundles."""

import ibis
from ibis import _

from riskset.core.errors import InputError, listing, plural
from riskset.records.common import as_events, as_sex, assemble, described
from riskset.records.fhir_files import patients_query, records_query, resources_query
from riskset.records.local import LocalStore
from riskset.records.quality import LIMITS, count_other_units, count_rows, counts_of
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings
from riskset.records.synthea import simulation_artefacts


def read(store: LocalStore, settings: RecordsSettings) -> Records:
    """A record's code is its coding in a standard vocabulary; the others are its aliases."""
    resources = store.define("TABLE", resources_query(store.path)).get_name()
    people = store.define("TABLE", patients_query(resources))
    rows = store.define("VIEW", records_query(resources))
    rows = rows.mutate(time=_latest_moment(rows.written), alias_key=rows.codings.cast("string"))
    rows = store.settle(rows, keep=True)
    store.duckdb.execute(f"DROP TABLE {resources}")
    _check_times(rows, rows.written, rows.time, store.place)
    for written in people.born, people.died:
        _check_times(people, written, _latest_moment(written), store.place)

    left_out = simulation_artefacts(rows) | {
        "records entered in error, refuted or never carried out, left out": rows.void
    }
    kept = store.settle(rows.filter(~ibis.or_(*left_out.values()).fill_null(False)))
    visits = kept.filter(kept.source == "visit", kept.patient_id.notnull(), ~_partial(kept.written))
    undated_death = people.dead & people.died.isnull()

    def oddities() -> dict[str, int]:
        flags = {
            "records dated by month or year only, placed on its last day": _partial(rows.written),
            LIMITS: rows.comparator.notnull(),
        }
        return {
            **counts_of(rows, left_out | flags),
            **counts_of(
                people, {"deaths without a date, placed on the last record": undated_death}
            ),
            **count_other_units(kept),
        }

    return assemble(
        store,
        _patients(people, kept),
        as_events(kept, "alias_key"),
        visits.select("patient_id", date=_.time),
        described(kept),
        oddities=oddities,
        aliases=_aliases(store, kept),
    )


def _patients(people: ibis.Table, rows: ibis.Table) -> ibis.Table:
    last = rows.group_by("patient_id").aggregate(last_record=_.time.max())
    table = people.left_join(last, "patient_id")
    born = table.born.length().cases(
        (4, table.born + "-07-01"), (7, table.born + "-15"), else_=table.born
    )
    return table.select(
        "patient_id",
        birth_date=_latest_moment(born),
        death_date=_latest_moment(table.died).coalesce(table.dead.ifelse(table.last_record, None)),
        sex=as_sex(table.sex),
    )


def _partial(written: ibis.Column) -> ibis.Column:
    return written.length() < len("2020-04-03")


def _latest_moment(written: ibis.Column) -> ibis.Column:
    """The time as written, without its zone. A bare month or year ends late, so nothing leaks."""

    def parsed(text: ibis.Column) -> ibis.Column:
        return text.try_cast("timestamp(6)")

    month_end = parsed(written + "-01") + ibis.interval(months=1) - ibis.interval(days=1)
    moment = written.length().cases(
        (4, parsed(written + "-12-31")), (7, month_end), else_=parsed(written.left(19))
    )
    return written.re_search("^[0-9]{4}($|-)").ifelse(moment, None)


def _check_times(table: ibis.Table, written: ibis.Column, read: ibis.Column, place: str) -> None:
    bad = table.filter(written.notnull(), read.isnull())
    if count := count_rows(bad):
        examples = bad.select(written.get_name()).distinct().limit(3).to_pyarrow().column(0)
        raise InputError(
            f"{plural(count, 'resource')} in {place} cannot be dated: "
            f"{listing(examples.to_pylist())}. FHIR writes dates as 2020-04-03. Correct them."
        )


def _aliases(store: LocalStore, rows: ibis.Table) -> ibis.Table | None:
    several = rows.filter(rows.alias_key.notnull()).select("alias_key", "codings").distinct()
    each = several.select(key=_.alias_key, coding=_.codings.unnest()).unpack("coding")
    aliases = each.select("key", "system", "code", description=_.display, needs_system=False)
    aliases = store.settle(aliases, keep=True)
    return aliases if count_rows(aliases) else None
