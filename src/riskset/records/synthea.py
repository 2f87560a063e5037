"""Synthea's CSV exports, from the 2017 layout to today's."""

import ibis

from riskset.records.common import as_events, as_sex, assemble, described, short_system
from riskset.records.quality import count_other_units, counts_of
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings
from riskset.records.store import Store, column

# Each table's source, and the system that it implies where it names none.
_TABLES = {
    "encounters": ("visit", "SNOMED"),
    "conditions": ("condition", "SNOMED"),
    "medications": ("medication", "RxNorm"),
    "procedures": ("procedure", "SNOMED"),
    "observations": ("measurement", "LOINC"),
    "immunizations": ("immunization", "CVX"),
    "allergies": ("allergy", "SNOMED"),
    "careplans": ("careplan", "SNOMED"),
    "devices": ("device", "SNOMED"),
}


def read(store: Store, settings: RecordsSettings) -> Records:
    """Marital status and income are left out: they describe the day of the export."""
    patients = store.table(
        "patients",
        patient_id=column("id", "Id"),
        birth_date=column("time", "BIRTHDATE"),
        death_date=column("time", "DEATHDATE"),
        sex=column("text", "GENDER"),
        race=column("text", "RACE").optional,
        ethnicity=column("text", "ETHNICITY").optional,
    )
    store.require("encounters")
    rows = ibis.union(*(_records(store, name) for name in _TABLES if store.find(name)))
    rows = store.settle(rows.mutate(system=short_system(rows.system)))
    artefacts = simulation_artefacts(rows)
    kept = rows.filter(~ibis.or_(*artefacts.values()).fill_null(False))
    visits = kept.filter(kept.source == "visit")
    odd = artefacts | {"records that stop before they start": rows.stop.date() < rows.time.date()}
    return assemble(
        store,
        patients.mutate(sex=as_sex(patients.sex)),
        as_events(kept),
        visits.select("patient_id", date=visits.time),
        described(kept),
        oddities=lambda: counts_of(rows, odd) | count_other_units(kept),
    )


def simulation_artefacts(rows: ibis.Table) -> dict[str, ibis.Column]:
    """The rows that Synthea writes, in any format, for something other than care."""
    certificate = (rows.source == "visit") & (rows.code == "308646001")
    return {
        "death certifications, not counted as visits": certificate,
        "simulation scores (QALY, DALY, QOLS), left out": rows.code.isin(["QALY", "DALY", "QOLS"]),
    }


def _records(store: Store, name: str) -> ibis.Table:
    source, system = _TABLES[name]
    table = store.table(
        name,
        patient_id=column("id", "PATIENT"),
        time=column("time", "START", "DATE"),
        stop=column("time", "STOP").optional,
        system=column("text", "SYSTEM").optional,
        code=column("code", "CODE"),
        description=column("text", "DESCRIPTION").optional,
        value=column("number", "VALUE").optional,
        unit=column("text", "UNITS").optional,
        visit_id=column("text", "Id" if name == "encounters" else "ENCOUNTER").optional,
    )
    return table.mutate(
        source=ibis.literal(source), system=table.system.nullif("Unknown").fill_null(system)
    )
