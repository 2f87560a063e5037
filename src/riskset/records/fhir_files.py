"""Flattens FHIR's JSON into a table. Only the fields named here are kept."""

import json
from collections.abc import Sequence
from pathlib import Path

from riskset.core.errors import InputError
from riskset.core.sql import sql_paths, sql_text
from riskset.records.common import SYSTEMS
from riskset.records.folders import files_under

SOURCES = {
    "Encounter": "visit",
    "Condition": "condition",
    "Procedure": "procedure",
    "Observation": "measurement",
    "MedicationRequest": "medication",
    "MedicationStatement": "medication",
    "MedicationDispense": "medication",
    "MedicationAdministration": "medication",
    "Immunization": "immunization",
    "AllergyIntolerance": "allergy",
}

# The fields that can date a resource, best first.
_TIMES = (
    *("period.start", "onsetDateTime", "onsetPeriod.start", "recordedDate"),
    *("performedDateTime", "performedPeriod.start", "occurrenceDateTime"),
    *("effectiveDateTime", "effectivePeriod.start", "effectiveInstant", "issued"),
    *("authoredOn", "whenHandedOver", "dateAsserted"),
)
_NEVER_HAPPENED = (
    *("entered-in-error", "refuted", "cancelled", "not-done", "not-taken", "declined"),
    *("planned", "draft", "intended", "preparation"),
)

_CONCEPT = {"coding": [{"system": "VARCHAR", "code": "VARCHAR", "display": "VARCHAR"}]}
_REFERENCE = {"reference": "VARCHAR"}
_RESULT = {
    "code": _CONCEPT,
    "valueQuantity": {"value": "DOUBLE", "code": "VARCHAR", "comparator": "VARCHAR"},
    "valueInteger": "DOUBLE",
}
_RESOURCE = {
    **dict.fromkeys(["resourceType", "id", "status", "gender"], "VARCHAR"),
    **dict.fromkeys(["birthDate", "deceasedDateTime"], "VARCHAR"),
    **dict.fromkeys(["deceasedBoolean", "doNotPerform"], "BOOLEAN"),
    **dict.fromkeys(["subject", "patient", "encounter", "medicationReference"], _REFERENCE),
    **dict.fromkeys(["verificationStatus", "vaccineCode", "medicationCodeableConcept"], _CONCEPT),
    **{name.split(".")[0]: {"start": "VARCHAR"} if "." in name else "VARCHAR" for name in _TIMES},
    **_RESULT,
    "component": [_RESULT],
    "type": [_CONCEPT],
    "class": _CONCEPT["coding"][0],
    "contained": [{"id": "VARCHAR", "code": _CONCEPT}],
}
_BUNDLE = {"entry": [{"fullUrl": "VARCHAR", "resource": _RESOURCE}]}

_MIN_OBJECT_BYTES = 2**24


def resources_query(path: Path) -> str:
    """SQL for every resource under `path`, as a struct `r`, with its `url` in a bundle."""
    files = [(file, file.name.lower().removesuffix(".gz")) for file in files_under(path)]
    lines = [file for file, name in files if name.endswith((".ndjson", ".jsonl"))]
    documents = [file for file, name in files if name.endswith(".json")]
    if not lines and not documents:
        raise InputError(f"{path} holds no .ndjson or .json files. Check the path and the format.")
    scans = [_scan(lines, "newline_delimited", _MIN_OBJECT_BYTES)] if lines else []
    if documents:
        largest = max(_MIN_OBJECT_BYTES, *map(_unpacked_size, documents))
        scans.append(_scan(documents, "unstructured", largest))
    kinds = ", ".join(map(sql_text, [*SOURCES, "Patient", "Medication"]))
    return f"""
        SELECT entry.fullUrl AS url, entry.resource AS r FROM (
            SELECT unnest(CASE WHEN json ->> 'resourceType' = 'Bundle'
                THEN json_transform(json, {sql_text(json.dumps(_BUNDLE))}).entry
                ELSE [{{
                    fullUrl: NULL::VARCHAR,
                    resource: json_transform(json, {sql_text(json.dumps(_RESOURCE))})
                }}] END) AS entry
            FROM ({" UNION ALL ".join(scans)}))
        WHERE entry.resource.resourceType IN ({kinds})"""


def _scan(files: Sequence[Path], layout: str, largest: int) -> str:
    return (
        f"SELECT json FROM read_json_objects({sql_paths(files)}, format = '{layout}', "
        f"maximum_object_size = {largest})"
    )


def _unpacked_size(file: Path) -> int:
    size = file.stat().st_size
    if file.suffix.lower() != ".gz" or size < 4:
        return size
    with file.open("rb") as packed:
        packed.seek(-4, 2)
        return int.from_bytes(packed.read(), "little")


def patients_query(resources: str) -> str:
    """SQL for the patients. One that several bundles repeat is one row."""
    return f"""
        SELECT DISTINCT {_OWN_ID} AS patient_id, r.birthDate AS born, r.deceasedDateTime AS died,
            r.deceasedBoolean AS dead, r.gender AS sex
        FROM {resources} WHERE r.resourceType = 'Patient'"""


def records_query(resources: str) -> str:
    """SQL for the clinical resources, with a further row for each component of an observation."""
    sources = " ".join(f"WHEN {sql_text(kind)} THEN {sql_text(to)}" for kind, to in SOURCES.items())
    never = f"[{', '.join(map(sql_text, _NEVER_HAPPENED))}]"
    return f"""
        WITH targets AS (
            SELECT DISTINCT ON (address) * FROM (
                SELECT unnest([url, r.resourceType || '/' || r.id, 'urn:uuid:' || r.id]) AS address,
                    {_OWN_ID} AS id, r.code.coding AS codings, r.resourceType AS kind
                FROM {resources} WHERE r.resourceType IN ('Patient', 'Medication'))
        ), results AS (
            SELECT r, {_OWN_ID} AS own_id, unnest(list_prepend(
                {{code: r.code, valueQuantity: r.valueQuantity, valueInteger: r.valueInteger}},
                coalesce(r.component, []))) AS result
            FROM {resources} WHERE r.resourceType NOT IN ('Patient', 'Medication')
        ), coded AS (
            SELECT r, own_id, result, person.id AS patient_id, {_ranked(_CODINGS)} AS codings
            FROM results
            LEFT JOIN targets person ON person.kind = 'Patient' AND person.address
                = {_address("coalesce(r.subject.reference, r.patient.reference)")}
            LEFT JOIN targets drug ON drug.address = {_address("r.medicationReference.reference")}
        )
        SELECT patient_id, coalesce({", ".join(f"r.{name}" for name in _TIMES)}) AS written,
            CASE r.resourceType {sources} END AS source,
            coalesce(codings[1].system, '') AS system, codings[1].code AS code,
            codings[1].display AS description,
            CASE WHEN len(codings) > 1 THEN codings END AS codings,
            coalesce(result.valueQuantity.value, result.valueInteger) AS value,
            result.valueQuantity.code AS unit, result.valueQuantity.comparator AS comparator,
            CASE WHEN r.resourceType = 'Encounter' THEN own_id
                ELSE {_last_part(_address("r.encounter.reference"))} END AS visit_id,
            coalesce(list_contains({never}, r.status) OR r.doNotPerform OR list_has_any({never},
                list_transform(r.verificationStatus.coding, lambda c: c.code)), false) AS void
        FROM coded"""


def _last_part(address: str) -> str:
    return f"split_part(replace({address}, ':', '/'), '/', -1)"


def _address(reference: str) -> str:
    """`Patient/1` for `https://host/fhir/Patient/1/_history/2`; a URN stays as it is."""
    pattern = "^(?:.*?/)??([A-Z][A-Za-z]+/[^/]+)(/_history/.*)?$"
    short = f"regexp_replace({reference}, '{pattern}', '\\1')"
    # The pattern is slow, and few references need it.
    return f"CASE WHEN {reference} LIKE '%/%/%' THEN {short} ELSE {reference} END"


def _ranked(codings: str) -> str:
    """The codings with short system names; the standard vocabularies first, in a fixed order."""
    addresses = f"[{', '.join(map(sql_text, SYSTEMS))}]"
    names = f"[{', '.join(map(sql_text, SYSTEMS.values()))}]"
    coded = f"list_filter({codings}, lambda c: c.code IS NOT NULL)"
    return f"""list_sort(list_transform({coded}, lambda c: {{
        rank: coalesce(list_position({addresses}, c.system), {len(SYSTEMS) + 1}),
        system: coalesce({names}[list_position({addresses}, c.system)], c.system, ''),
        code: c.code, display: c.display}}))"""


_OWN_ID = f"coalesce(r.id, {_last_part('url')})"
_CODINGS = """CASE WHEN r.resourceType = 'Encounter'
    THEN coalesce(r.type[1].coding, [r.class])
    ELSE coalesce(result.code.coding, r.vaccineCode.coding, r.medicationCodeableConcept.coding,
        drug.codings, list_filter(r.contained,
            lambda c: '#' || c.id = r.medicationReference.reference)[1].code.coding) END"""
