from datetime import date

import pytest

from riskset import RisksetWarning
from tests.records.studies import cohort_of, opened, rows, write_tables

TABLES = {
    "patients": "subject_id,gender,anchor_age,anchor_year,dod\n1,F,91,2150,2151-03-01",
    "admissions": """
        subject_id,hadm_id,admittime,dischtime,admission_type,discharge_location
        1,10,2150-01-01 22:00:00,2150-01-09 10:00:00,URGENT,HOME
        1,11,2150-06-01 08:00:00,2150-06-03 10:00:00,ELECTIVE,
    """,
    "diagnoses_icd": """
        subject_id,hadm_id,icd_code,icd_version
        1,10,0389,9
        1,10,E8809,9
        1,11,E8809,10
        1,12,I10,10
    """,
    "d_icd_diagnoses": "icd_code,icd_version,long_title\nE8809,9,Fall\nE8809,10,Plasma protein",
    "labevents": """
        subject_id,hadm_id,itemid,charttime,value,valuenum
        1,,50912,2149-12-01 09:00:00,___,1.4
    """,
    "omr": "subject_id,chartdate,result_name,result_value\n1,2150-02-01,Blood Pressure,120/80",
}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return opened("mimic", write_tables(tmp_path_factory.mktemp("mimic") / "hosp", **TABLES).parent)


def of(records, source, *columns):
    return rows(records.events.filter(records.events.source == source), *columns)


def test_diagnoses_are_dated_at_discharge(records):
    assert of(records, "condition", "date", "system", "code") == [
        (date(2150, 1, 9), "ICD9", "0389"),
        (date(2150, 1, 9), "ICD9", "E8809"),
        (date(2150, 6, 3), "ICD10", "E8809"),
    ]
    assert ("ICD9", "E8809", "Fall") in rows(records.descriptions)
    assert records.quality() == {
        "records without a date, left out": 1,
        "patients over 89, whose age is given as 91": 1,
    }


def test_stays_and_measurements(records):
    assert of(records, "visit", "code") == [("admission:ELECTIVE",), ("admission:URGENT",)]
    assert of(records, "measurement", "code", "value") == [
        ("50912", 1.4),
        ("Blood Pressure diastolic", 80.0),
        ("Blood Pressure systolic", 120.0),
    ]


def test_observation_runs_to_a_year_after_the_last_discharge(records):
    assert rows(records.patients) == [(1, date(2059, 1, 1), date(2151, 3, 1), "F")]
    assert rows(records.periods) == [(1, date(2150, 1, 1), date(2151, 6, 3))]
    assert records.shifted
    assert (records.default_until, records.data_end()) == ("observation_end", None)


def test_follow_up_beyond_a_year_is_pointed_out(records):
    with pytest.warns(RisksetWarning, match='admitted again.*max = "1y"'):
        assert cohort_of(records, ["admission*"], "death").cautions
    assert not cohort_of(records, ["admission*"], "death", max="1y").cautions
