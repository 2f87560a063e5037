"""The example study files on records made by hand, and public exports with known answers."""

import tomllib
from pathlib import Path

import polars as pl
import pytest

from riskset.cohort import FeatureRules
from riskset.records import RecordsSettings, open_records
from tests.cohort.inline import Event, cohort_of, labels, records_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def lab(patient, day, code, value):
    return Event(patient, day, code, value, system="LOINC")


def starts(patients, code, system="ICD10"):
    return [Event(patient, 0, code, system=system) for patient in patients]


# The data are cut on day 1000, and patient d dies on day 20.
BY_HAND = {
    "progression": (
        [
            *starts("abcde", "N18.31"),
            *[("a", 90, "N18.32"), ("a", 200, "N18.4"), lab("a", 100, "33914-3", 30)],
            *[lab("b", 150, "33914-3", 29.9), ("b", 300, "N18.5")],
            *[("e", -1, "585.6"), ("f", 5, "N18.4")],
        ],
        {"a": (200, 1), "b": (150, 1), "c": (1000, 0), "d": (20, 2)},
    ),
    "treatment_response": (
        [
            *starts("abcd", "6809", "RxNorm"),
            *[lab("a", -183, "4548-4", 6), lab("a", 60, "4548-4", 7), lab("a", 120, "4548-4", 6.9)],
            *[("b", 50, "STOP-METFORMIN"), lab("b", 51, "4548-4", 6), lab("c", -182, "4548-4", 6)],
        ],
        {"a": (120, 1), "b": (50, 0), "d": (20, 2)},
    ),
    "adverse_event": (
        [
            *starts("abcd", "11289", "RxNorm"),
            *[("a", -91, "K92.2"), ("a", 30, "K92.2"), ("b", 31, "K92.2"), ("c", -90, "K92.1")],
        ],
        {"a": (30, 1), "b": (30, 0), "d": (20, 2)},
    ),
    "competing_risks": (
        [
            *starts("abcde", "I10"),
            *[("a", 40, "I63.9"), ("a", 41, "I21.9"), ("b", 40, "I21.0"), ("b", 41, "I63.9")],
            ("e", -400, "I21.9"),
        ],
        {"a": (40, 1), "b": (40, 3), "c": (1000, 0), "d": (20, 2)},
    ),
    "resource_use": (
        [
            *starts("abcd", "I50.9"),
            *[(patient, 10, "I50.1") for patient in "abd"],
            *[("a", 5, "ICU"), ("a", 70, "DIALYSIS"), ("b", 110, "VISIT"), ("b", 900, "ICU")],
        ],
        {"a": (60, 1), "b": (830, 0), "d": (10, 2)},
    ),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_example_gives_the_labels_worked_out_by_hand(name):
    study = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
    events, expected = BY_HAND[name]
    records = records_of(events, deaths={"d": 20})
    FeatureRules.model_validate(study.get("features", {}))
    cohort = cohort_of(records, study["cohort"], study["outcome"], study.get("follow_up"))
    assert labels(cohort) == expected


HYPERTENSION = ["38341003", "59621000"], ["230690007", "22298006", "53741008"]
OBESITY = ["162864005"], ["15777000", "59621000"]
EMPLOYMENT = ["160903007"], ["73595000"]


@pytest.mark.parametrize(
    ("export", "studies"),
    [
        (
            "2017",
            {"A": HYPERTENSION, "B": HYPERTENSION, "diabetes_A": (["44054006"], ["127013003"])},
        ),
        ("2025", {"A": OBESITY, "B": OBESITY}),
        ("tiny", {"A": EMPLOYMENT, "B": EMPLOYMENT}),
    ],
)
def test_synthea_studies_match_patient_for_patient(test_data, export, studies):
    records = open_records(RecordsSettings(format="synthea", path=test_data / f"synthea_{export}"))
    for name, (index, event) in studies.items():
        follow_up = {"until": "last_visit"} if name.endswith("A") else {}
        cohort = cohort_of(records, {"index": index}, {"event": event}, follow_up)
        path = test_data / "expected_cohorts" / f"synthea_{export}_{name}.csv"
        expected = {row[0]: row[1:] for row in pl.read_csv(path, try_parse_dates=True).iter_rows()}
        assert labels(cohort, "index_date", "time", "event") == expected
