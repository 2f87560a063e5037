import json
from datetime import date

import pytest

from riskset import InputError
from riskset.cohort import CodeSet, count_codes
from tests.records.studies import opened, rows

SNOMED, ICD10 = "http://snomed.info/sct", "http://hl7.org/fhir/sid/icd-10-cm"


def concept(*codings):
    return {"coding": [{"system": system, "code": code} for system, code in codings]}


def coded(code):
    return concept((SNOMED, code))


def resource(kind, reference="Patient/a", **fields):
    return {"resourceType": kind, "subject": {"reference": reference}} | fields


PATIENT = {"resourceType": "Patient", "id": "a", "gender": "female", "birthDate": "1950"}
DAY = "2020-03-04"
RESOURCES = [
    PATIENT | {"name": [{"family": "Doe"}], "deceasedBoolean": True},
    resource(
        "Encounter", id="e", period={"start": f"{DAY}T23:30:00-05:00"}, **{"class": {"code": "AMB"}}
    ),
    resource("Encounter", status="planned", period={"start": "2999-01-01"}),
    resource(
        "Condition",
        "https://example.org/fhir/Patient/a/_history/2",
        code=concept(("local", "x1"), (ICD10, "I10"), (SNOMED, "38341003")),
        onsetPeriod={"start": "2020-02"},
        recordedDate=DAY,
        encounter={"reference": "Encounter/e"},
    ),
    resource("Condition", "urn:uuid:a", code=concept((ICD10, "I10")), recordedDate=DAY),
    resource("Condition", code=coded("no"), recordedDate=DAY, verificationStatus=coded("refuted")),
    resource("Procedure", code=coded("no"), performedDateTime=DAY, status="not-done"),
    resource("Procedure", "Group/a", code=coded("group"), performedDateTime=DAY),
    resource(
        "Observation",
        code=coded("pressure"),
        effectiveDateTime=DAY,
        component=[{"code": coded("systolic"), "valueQuantity": {"value": 120}}],
    ),
    {"resourceType": "Medication", "id": "m", "code": coded("linked")},
    resource(
        "MedicationRequest", medicationReference={"reference": "Medication/m"}, authoredOn=DAY
    ),
    resource(
        "MedicationRequest",
        contained=[{"resourceType": "Medication", "id": "m", "code": coded("contained")}],
        medicationReference={"reference": "#m"},
        authoredOn=DAY,
    ),
    {
        "resourceType": "Immunization",
        "patient": {"reference": "Patient/a"},
        "vaccineCode": coded("03"),
        "occurrenceDateTime": "2020-03-09",
    },
]


def write_lines(folder, resources):
    (folder / "All.000.ndjson").write_text("\n".join(map(json.dumps, resources)))
    (folder / "log.ndjson").write_text('{"eventId": "kickoff"}')
    return folder


def write_bundle(folder, resources):
    entries = [entry if "resource" in entry else {"resource": entry} for entry in resources]
    bundle = {"resourceType": "Bundle", "type": "collection", "entry": entries}
    (folder / "patient.json").write_text(json.dumps(bundle, indent=2))
    (folder / "hospital.json").write_text('{"resourceType": "Bundle"}')
    return folder


@pytest.fixture(scope="module", params=[write_lines, write_bundle])
def records(request, tmp_path_factory):
    return opened("fhir", request.param(tmp_path_factory.mktemp("fhir"), RESOURCES))


def test_records_in_each_of_their_forms(records):
    day = date(2020, 3, 4)
    own = records.events.filter(records.events.patient_id == "a")
    assert rows(own, "source", "date", "code", "value", "visit_id") == [
        ("condition", date(2020, 2, 29), "38341003", None, "e"),
        ("condition", day, "I10", None, None),
        ("immunization", date(2020, 3, 9), "03", None, None),
        ("measurement", day, "pressure", None, None),
        ("measurement", day, "systolic", 120.0, None),
        ("medication", day, "contained", None, None),
        ("medication", day, "linked", None, None),
        ("visit", day, "AMB", None, "e"),
    ]
    assert rows(records.patients) == [("a", date(1950, 7, 1), date(2020, 3, 9), "F")]
    assert records.data_end() == day
    assert records.quality() == {
        "records of no known patient, left out": 1,
        "records entered in error, refuted or never carried out, left out": 3,
        "records dated by month or year only, placed on its last day": 1,
        "deaths without a date, placed on the last record": 1,
    }


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ({"codes": "I10"}, 2),
        ({"codes": "I10", "system": "ICD10"}, 2),
        ({"codes": "I10", "system": "SNOMED"}, 0),
        ({"codes": ["I10", "38341003", "x1"]}, 2),
    ],
)
def test_any_coding_finds_a_record_once(records, codes, expected):
    assert count_codes(records, CodeSet(**codes))["records"].sum() == expected


def test_a_bundle_refers_to_a_patient_by_its_full_url(tmp_path):
    entries = [
        {"fullUrl": "urn:uuid:1234", "resource": PATIENT},
        resource("Condition", "urn:uuid:1234", code=coded("1"), onsetDateTime=DAY),
    ]
    assert rows(opened("fhir", write_bundle(tmp_path, entries)).events, "patient_id") == [("a",)]


def test_bad_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"no \.ndjson or \.json files"):
        opened("fhir", tmp_path)
    undatable = resource("Condition", code=coded("1"), onsetDateTime="03/04/2020")
    with pytest.raises(InputError, match=r"1 resource .* '03/04/2020'"):
        opened("fhir", write_lines(tmp_path, [PATIENT, undatable]))
    with pytest.raises(InputError, match="repeat an earlier id"):
        opened("fhir", write_lines(tmp_path, [PATIENT, PATIENT | {"birthDate": "1951"}]))
    (tmp_path / "All.000.ndjson").write_text(json.dumps(RESOURCES[0])[:-3])
    with pytest.raises(InputError, match=r"All\.000\.ndjson") as caught:
        opened("fhir", tmp_path)
    assert "Doe" not in str(caught.value)
