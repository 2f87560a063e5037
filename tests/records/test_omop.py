from datetime import date, datetime

import duckdb
import pytest

from riskset import InputError
from riskset.cohort import CodeSet, count_codes, find_codes
from riskset.cohort.near_misses import find_near_misses
from tests.records.random_omop import random_omop, write_parquet
from tests.records.studies import cohort_of, opened, rows, write_tables

TABLES = {
    "PERSON": """
        person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth,race_concept_id
        1.0,8532.0,1950.0,2.0,3.0,8516
        2,8507,1960,,,0
        3,0,1970,5,,38003574
    """,
    "OBSERVATION_PERIOD": """
        person_id,observation_period_start_date,observation_period_end_date
        1,2010-01-01,2010-12-31
        1,2015-01-01,2015-12-31
        2,2010-01-01,2010-06-30
        2,2010-06-01,2099-12-31
        9,2010-01-01,2010-12-31
    """,
    "DEATH": "person_id,death_date\n3,2012-01-01\n3,2011-01-01\n2,",
    "CONDITION_OCCURRENCE": """
        person_id,condition_concept_id,condition_start_date,condition_start_datetime,\
condition_source_value,condition_source_concept_id
        1,201826,,2010-03-01 08:00:00,E119,45
        1,312327,2015-03-01,,I21,0
        2,201826,2010-03-01,,250.00,46
        2,0,2012-03-01,,201826,0
        2,0,2016-03-01,,local,
    """,
    "MEASUREMENT": """
        person_id,measurement_concept_id,measurement_date,value_as_number,unit_concept_id,\
operator_concept_id
        1,30,2010-02-01,1.0,8840,4172703
        1,30,2010-02-02,0.2,8840,4171756
        1,30,2012-02-03,88,8749,
    """,
    "CONCEPT": """
        concept_id\tconcept_name\tvocabulary_id\tconcept_code
        201826\t"Type 2" diabetes\tSNOMED\t44054006
        45\tDiabetes without complications\tICD10CM\tE11.9
        46\tDiabetes mellitus\tICD9CM\t250.00
        47\tAnother thing altogether\tRxNorm\t312327
    """,
    "CONCEPT_ANCESTOR": "ancestor_concept_id,descendant_concept_id",
}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return opened("omop", write_tables(tmp_path_factory.mktemp("omop"), **TABLES))


def test_a_source_code_without_its_dot_is_pointed_out(records):
    def messages(code):
        return find_near_misses(records, [CodeSet(codes=[code], system="ICD10CM")])

    (message,) = messages("E119")
    assert "'E11.9' did not count as 'E119'" in message
    assert not messages("E11.9")


def test_patients(records):
    assert rows(records.patients) == [
        (1, date(1950, 2, 3), None, "F", "Black or African American", None),
        (2, date(1960, 7, 1), None, "M", None, None),
        (3, date(1970, 5, 15), date(2011, 1, 1), None, "38003574", None),
    ]


def test_concept_0_is_never_one_code(records):
    conditions = records.events.filter(records.events.source == "condition")
    assert rows(conditions, "time", "code") == [
        (datetime(2010, 3, 1), "201826"),
        (datetime(2010, 3, 1, 8), "201826"),
        (datetime(2012, 3, 1), "unmapped:201826"),
        (datetime(2015, 3, 1), "312327"),
        (datetime(2016, 3, 1), "unmapped:local"),
    ]
    assert ("OMOP", "201826", '"Type 2" diabetes') in rows(records.descriptions)


def test_follow_up_ends_with_the_period_of_the_index_date(records):
    # The first patient's infarction is in a later period; the second's periods merge and stay open.
    table = cohort_of(records, ["201826"], ["312327"]).table
    assert table["observation_end"].to_list() == [date(2010, 12, 31), date(2016, 3, 1)]
    assert table["event"].to_list() == [0, 0]


def test_the_study_may_end_an_open_period_where_a_record_is_misdated(tmp_path):
    conditions = TABLES["CONDITION_OCCURRENCE"].replace("2016-03-01", "2916-03-01")
    records = opened(
        "omop", write_tables(tmp_path, **TABLES | {"CONDITION_OCCURRENCE": conditions})
    )
    with pytest.raises(InputError, match="2916-03-01"):
        cohort_of(records, ["201826"], ["312327"])
    table = cohort_of(records, ["201826"], ["312327"], end="2017-01-01").table
    assert table["observation_end"].to_list() == [date(2010, 12, 31), date(2017, 1, 1)]


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ({"codes": "E11*", "system": "ICD10CM"}, 1),
        ({"codes": "E11.9", "system": "icd10"}, 1),
        ({"codes": "44054006", "system": "SNOMED"}, 2),
        ({"codes": "I21", "system": "source"}, 1),
        ({"codes": "312327", "system": "RxNorm"}, 0),
        ({"codes": "44054006"}, 0),
        ([{"codes": "201826"}, {"codes": "E11.9", "system": "ICD10"}], 2),
    ],
)
def test_source_codes_find_a_record_once(records, codes, expected):
    assert count_codes(records, CodeSet.model_validate(codes))["records"].sum() == expected


def test_a_source_code_leads_to_its_concept(records):
    assert find_codes(records, "E11")["code", "records"].rows() == [("201826", 1)]


def test_descendants_need_a_hierarchy(records):
    with pytest.raises(InputError, match="concept_ancestor"):
        count_codes(records, CodeSet(codes="201826", descendants=True))


def test_oddities(records):
    quality = dict(records.quality())
    assert quality.pop(next(key for key in quality if "drug_exposure" in key)) == 5
    assert quality == {
        "patients whose sex is not recorded as female or male": 1,
        "further deaths of one patient, where the first was used": 1,
        "deaths without a date, left out": 1,
        "records with concept 0, known by their source value": 2,
        "records with a source value but no source concept": 3,
        "values given as a limit, such as <5, and read as that number": 1,
        "values in another unit than is usual for their code, not converted": 1,
        "records outside every observation period": 1,
        "observation periods that overlap another, and were merged": 1,
        "observation periods with no end, or one in the future": 1,
        "observation periods of no known patient": 1,
        "patients without an observation period": 1,
    }


def test_csv_parquet_and_a_duckdb_file_agree(tmp_path):
    tables = random_omop()
    write_tables(tmp_path / "csv", **{name: frame.write_csv() for name, frame in tables.items()})
    with duckdb.connect(tmp_path / "omop.duckdb") as database:
        database.execute("CREATE SCHEMA cdm")
        for name, frame in tables.items():
            database.from_arrow(frame.to_arrow()).create(f"cdm.{name}")
    known = opened("omop", write_parquet(tmp_path / "parquet", tables))
    stored = opened("omop", tmp_path / "omop.duckdb", database={"schema": "cdm"})
    for records in opened("omop", tmp_path / "csv"), stored:
        for table in "patients", "events", "periods", "ancestors":
            assert rows(getattr(records, table)) == rows(getattr(known, table))


def test_an_impossible_birthday_is_refused(tmp_path):
    tables = TABLES | {"PERSON": TABLES["PERSON"].replace("2.0,3.0", "2,30")}
    with pytest.raises(InputError, match="1950-2-30"):
        opened("omop", write_tables(tmp_path, **tables))
