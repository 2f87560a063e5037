from datetime import date, datetime

import polars as pl
import pytest

from riskset import InputError
from tests.records.random_omop import write_parquet
from tests.records.studies import cohort_of, opened, rows

SCHEMA = {
    "subject_id": pl.Int64,
    "time": pl.Datetime,
    "code": pl.String,
    "numeric_value": pl.Float32,
}
TRAIN = [
    (1, None, "GENDER//F", None),
    (1, None, "RACE//WHITE", None),
    (1, None, "HEIGHT", 170.1),
    (1, None, "ZIP//02155", None),
    (1, datetime(2100, 1, 1), "MEDS_BIRTH", None),
    (1, datetime(2150, 1, 1, 9), "LAB//50912//mg/dL", 7.1),
    (1, datetime(2151, 1, 1), "MEDS_DEATH//hospital", None),
]
HELD_OUT = [(2, datetime(2160, 1, 1), "MEDS_BIRTHDAY", None)]
CODES = {
    "code": ["LAB//50912//mg/dL", "LOINC/2160-0"],
    "description": ["Creatinine", None],
    "parent_codes": [["LOINC/2160-0"], ["kidney"]],
}


def write_dataset(folder):
    for split, events in ("train", TRAIN), ("held_out", HELD_OUT):
        write_parquet(folder / "data" / split, {"0": pl.DataFrame(events, SCHEMA, orient="row")})
    write_parquet(folder / "metadata", {"codes": pl.DataFrame(CODES)})
    return folder


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return opened("meds", write_dataset(tmp_path_factory.mktemp("meds")))


def test_static_facts_become_columns(records):
    assert records.patients.columns[3:] == ("sex", "height", "race")
    assert rows(records.patients) == [
        (1, date(2100, 1, 1), date(2151, 1, 1), "F", 170.1, "WHITE"),
        (2, None, None, None, None, None),
    ]
    assert records.quality()["kinds of static fact not read, as identifiers or too many"] == 1


def test_birth_and_death_are_not_visits(records):
    assert rows(records.events, "source", "code", "value") == [
        ("event", "MEDS_BIRTHDAY", None),
        ("lab", "LAB//50912//mg/dL", 7.1),
        ("meds_death", "MEDS_DEATH//hospital", None),
    ]
    assert rows(records.visits) == [(1, date(2150, 1, 1)), (2, date(2160, 1, 1))]


def test_metadata(records):
    assert rows(records.descriptions) == [("", "LAB//50912//mg/dL", "Creatinine")]
    assert ("kidney", "LAB//50912//mg/dL") in rows(records.ancestors)


def test_the_study_must_say_when_observation_ends(records):
    with pytest.raises(InputError, match="until"):
        cohort_of(records, ["LAB*"], "death")
