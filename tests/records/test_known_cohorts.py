"""Public exports in each format, against cohorts that were derived from them independently."""

from functools import cache

import polars as pl
import pytest

from riskset import RisksetWarning
from tests.records.studies import cohort_of, opened

HYPERTENSION = ["38341003", "59621000"]
VASCULAR = ["230690007", "22298006", "53741008"]
BLEED = {"codes": "192671", "descendants": True}
KIDNEY = [{"codes": "584*", "system": "ICD9"}, {"codes": "N17*", "system": "ICD10"}]
MEDS_KIDNEY = ["DIAGNOSIS//ICD//9//584*", "DIAGNOSIS//ICD//10//N17*"]

FOLDERS = {
    "omop_gibleed": "omop",
    "omop_synthea27nj": "omop",
    "mimic_iv_demo": "mimic",
    "meds_mimic_demo": "meds",
    "fhir_r4_ndjson": "fhir",
    "fhir_bulk_small": "fhir",
}
STUDIES = {
    "omop_gibleed_celecoxib": ({"codes": "1118084", "descendants": True}, BLEED),
    "omop_gibleed_diclofenac": ({"codes": "1124300", "descendants": True}, BLEED),
    "omop_gibleed_acetaminophen": ({"codes": "1125315", "descendants": True}, BLEED),
    "omop_synthea27nj": (["40481087"], ["4112343"]),
    "mimic_iv_demo_aki": (["admission*"], KIDNEY),
    "mimic_iv_demo_death": (["admission*"], "death"),
    "meds_mimic_demo_aki": (["HOSPITAL_ADMISSION*"], MEDS_KIDNEY),
    "meds_mimic_demo_death": (["HOSPITAL_ADMISSION*"], "death"),
    "fhir_r4_ndjson_A": (HYPERTENSION, VASCULAR),
    "fhir_r4_ndjson_prediabetes_A": (["15777000"], VASCULAR),
    "fhir_bulk_small_A": (["160903007"], ["73595000"]),
}

pytestmark = pytest.mark.xdist_group("public exports")


@cache
def export(test_data, folder):
    return opened(FOLDERS[folder], test_data / folder)


@pytest.mark.parametrize("study", STUDIES)
def test_cohort_matches_patient_for_patient(test_data, study):
    folder = next(name for name in FOLDERS if study.startswith(name))
    rules = {} if FOLDERS[folder] == "omop" else {"until": "last_visit"}
    cohort = cohort_of(export(test_data, folder), *STUDIES[study], **rules)
    known = pl.read_csv(
        test_data / "expected_cohorts" / f"{study}.csv",
        schema_overrides={"patient_id": pl.String, "index_date": pl.Date},
    )
    found = cohort.table.select("patient_id", "index_date", "time", "event")
    assert sorted(found.rows()) == sorted(known.rows())


def test_mimic_follows_the_living_and_the_dead_alike(test_data):
    records = export(test_data, "mimic_iv_demo")
    with pytest.warns(RisksetWarning, match="Beyond the first year"):
        default = cohort_of(records, ["admission*"], "death").table
    graced = cohort_of(records, ["admission*"], "death", until="last_visit", grace="365d").table
    assert default["event"].sum() == 31
    assert default["time", "event"].equals(graced["time", "event"])
    assert default.filter(event=0)["time"].min() >= 365


@pytest.mark.parametrize(
    ("folder", "phrase", "count"),
    [
        ("omop_gibleed", "observation periods of no known patient", 2649),
        ("meds_mimic_demo", "records dated after death", 79),
    ],
)
def test_documented_oddities_are_counted(test_data, folder, phrase, count):
    assert export(test_data, folder).quality()[phrase] == count


def test_bundles_and_lines_give_the_same_records(test_data):
    bundles = opened("fhir", test_data / "fhir_r4_bundles")
    patients = bundles.patients.to_polars()
    assert (len(patients), patients["death_date"].count()) == (10, 3)

    def shared(records):
        events = records.events.filter(records.events.patient_id.isin(list(patients["patient_id"])))
        events = events.filter(events.source.notin(["immunization", "allergy"])).to_polars()
        return events.sort(events.columns)

    assert len(shared(bundles)) > 2000
    assert shared(bundles).equals(shared(export(test_data, "fhir_r4_ndjson")))
