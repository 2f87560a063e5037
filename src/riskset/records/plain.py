"""Format "table": one table of patients and one of their events."""

import re
from collections.abc import Iterable

import ibis

from riskset.core.errors import InputError, listing, plural, warn
from riskset.core.frames import require_columns
from riskset.core.table_files import folded
from riskset.records.column_names import identifies, is_about_death
from riskset.records.common import as_events, as_sex, assemble, described
from riskset.records.quality import count_rows, counts_of
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings
from riskset.records.store import Column, Kind, Store, column

_UNNAMED = r"column_\d+|Unnamed: \d+"  # Row numbers, as R and pandas save them.


def read(store: Store, settings: RecordsSettings) -> Records:
    """Every dated event counts as a visit."""

    def named(key: str, kind: Kind, *aliases: str, required: bool = False) -> Column:
        given = getattr(settings.columns, key)
        return Column(kind, given or (key, *aliases), required or bool(given))

    fixed = {
        "patient_id": named("patient_id", "id", required=True),
        "birth_date": named("birth_date", "time", "date_of_birth", "dob", required=True),
        "death_date": named("death_date", "time", "date_of_death", "dod"),
        "sex": named("sex", "static", "gender"),
    }
    present = store.columns(store.require(settings.tables.patients))
    others = [name for name in present if name not in {c.find(present) for c in fixed.values()}]
    static = _static(others, settings.static, fixed)
    if settings.static is None:
        _check_deaths(static, store.place)
    labels = _categories(settings.categories, static)
    kinds = {name: column("id" if name in labels else "static", name) for name in static}
    patients = store.table(settings.tables.patients, **fixed, **kinds)
    patients = patients.cast(dict.fromkeys(labels, "string")) if labels else patients
    if deathless := not fixed["death_date"].find(present):
        unread = [name for name in others if name not in static and is_about_death(name)]
        _point_out_deaths(unread or _some_patients_dates(patients, static), store.place)
    rows = store.table(
        settings.tables.events,
        patient_id=fixed["patient_id"],
        time=named("time", "time", "date", required=True),
        code=named("code", "code", required=True),
        system=named("system", "text"),
        value=named("value", "number"),
        visit_id=named("visit_id", "id"),
        source=named("source", "text"),
        description=named("description", "text"),
    )
    _check_sex(patients, store.place)
    patients, rows = _one_id_type(patients, rows)
    _check_zeros(patients, rows, store.place)
    rows = rows.mutate(source=rows.source.fill_null("event"), system=rows.system.fill_null(""))
    # Codes from a fixed-width column would match nothing. Trimming slows every scan, so look first.
    if count_rows(rows.filter(rows.code.startswith(" ") | rows.code.endswith(" ")).limit(1)):
        rows = rows.mutate(code=rows.code.strip())
    left_out = sum(map(identifies, others))
    has_descriptions = named("description", "text").find(
        store.columns(store.require(settings.tables.events))
    )
    return assemble(
        store,
        patients.mutate(sex=as_sex(patients.sex)),
        as_events(rows),
        rows.select("patient_id", date=rows.time),
        described(rows if has_descriptions else rows.limit(0)),
        oddities=lambda: {
            "columns of names, addresses or identifiers, not read": left_out,
            "patients taken to be alive, as there is no death_date": deathless
            and count_rows(patients),
        },
    )


def _static(others: list[str], chosen: Iterable[str] | None, taken: Iterable[str]) -> list[str]:
    if chosen is None:
        reserved = set(map(folded, taken))
        named = [name for name in others if not re.fullmatch(_UNNAMED, name)]
        return [name for name in named if not identifies(name) and folded(name) not in reserved]
    if refused := [name for name in chosen if identifies(name) or name in taken]:
        raise InputError(
            f"static cannot include {listing(refused)}: names, addresses and identifiers are "
            "never read, and sex and the dates always are. Rename a column that is none of these."
        )
    return list(chosen)


def _categories(named: Iterable[str], static: list[str]) -> list[str]:
    found = {name: column("static", name).find(static) for name in named}
    require_columns(static, [name for name in found if not found[name]], "The static columns")
    return list(filter(None, found.values()))


def _check_deaths(static: list[str], place: str) -> None:
    """Refuse to take a column about death, which lies in the future, for a characteristic."""
    if found := [name for name in static if is_about_death(name)]:
        raise InputError(
            f"The patients in {place} have a column {listing(found)}, which would give the future "
            "away as a feature. If it is the date of death, name it as death_date in "
            "[records.columns]; otherwise list the columns that you want as static in [records]."
        )


def _some_patients_dates(patients: ibis.Table, static: list[str]) -> list[str]:
    """The columns of dates that are empty for some, as that of death is in any language."""
    gaps = {name: patients[name].isnull() for name in static if patients[name].type().is_temporal()}
    return [name for name, count in counts_of(patients, gaps).items() if count] if gaps else []


def _point_out_deaths(found: list[str], place: str) -> None:
    if found:
        warn(
            f"The patients in {place} have no death_date, so all are followed as if alive. If "
            f"{listing(found)} holds that date, name it as death_date in [records.columns]."
        )


def _check_sex(patients: ibis.Table, place: str) -> None:
    """Refuse a column that would otherwise become null throughout, such as one of 1 and 2."""
    found = counts_of(
        patients, {"given": patients.sex.count(), "read": as_sex(patients.sex).count()}
    )
    if found["read"] * 2 < found["given"]:
        raise InputError(
            f"The sex of {plural(found['given'] - found['read'], 'patient')} in {place} is not "
            "F, M, female or male, and codes such as 1 and 2 differ between hospitals. Recode "
            "the column, or give it another name to keep it as a static column."
        )


def _check_zeros(patients: ibis.Table, rows: ibis.Table, place: str) -> None:
    """Refuse ids that a spreadsheet stripped of their zeros in one table, or in part of it."""
    if not patients.patient_id.type().is_string():
        return
    numbers = patients.filter(patients.patient_id.re_search("^[0-9]+$"))
    if not count_rows(numbers.limit(1)):
        return
    unknown = rows.select("patient_id").distinct().anti_join(patients, "patient_id")
    bare = unknown.patient_id.re_replace("^0+", "")
    if count := count_rows(unknown.filter(bare.isin(numbers.patient_id.re_replace("^0+", "")))):
        raise InputError(
            f"In {place}, the events have {plural(count, 'patient id')} that the patients have "
            "only with other leading zeros, as happens in a spreadsheet. Those records would be "
            "lost: save the ids of both tables as text, written alike."
        )


def _one_id_type(patients: ibis.Table, rows: ibis.Table) -> tuple[ibis.Table, ibis.Table]:
    """Cast the small table if that loses nothing, and else both to text."""
    target = rows.patient_id.type()
    if target.is_integer():
        ids = patients.patient_id.cast("string")
        odd = ~ids.re_search(r"^(0|-?[1-9][0-9]*)$") | (ids.length() > 18)
        if counts_of(patients, {"odd": odd})["odd"]:
            target = "string"
        elif patients.patient_id.type() != target:
            target = "int64"
    return patients.cast({"patient_id": target}), rows.cast({"patient_id": target})
