"""Format "table", and what the readers of files share."""

import gc
from datetime import date, datetime

import duckdb
import polars as pl
import pyreadstat
import pytest
from pydantic import ValidationError

from riskset import InputError, RisksetWarning
from riskset.cohort import FeatureRules, build_features, count_codes
from riskset.cohort.static import static_columns
from riskset.records import RecordsSettings
from riskset.records.column_names import identifies
from tests.records.studies import cohort_of, opened, rows, write_tables

PATIENTS = """
    patient_id,birth_date,death_date,sex,smoker
    007,1950-04-13,,female,yes
    8,1960-04-03,2021-01-01,M,no
"""
EVENTS = """
    patient_id,time,code,value
    007,2020-04-03,0389,
    007,2020-04-23T23:30:00-05:00,NA,1.25
    8,2020-05-06,250.0,1400
"""
KNOWN = [
    ("007", date(2020, 4, 3), "0389", None),
    ("007", date(2020, 4, 23), "NA", 1.25),
    ("8", date(2020, 5, 6), "250.0", 1400.0),
]


@pytest.fixture
def read(tmp_path):
    def write_and_open(patients=PATIENTS, events=EVENTS, **settings):
        return opened("table", write_tables(tmp_path, patients=patients, events=events), **settings)

    return write_and_open


def main_columns(records):
    return rows(records.events, "patient_id", "date", "code", "value")


def test_the_tables(read):
    records = read()
    assert rows(records.patients) == [
        ("007", date(1950, 4, 13), None, "F", "yes"),
        ("8", date(1960, 4, 3), date(2021, 1, 1), "M", "no"),
    ]
    assert main_columns(records) == KNOWN
    assert rows(records.events, "time")[1] == (datetime(2020, 4, 23, 23, 30),)
    assert set(rows(records.events, "source", "system")) == {("event", "")}
    assert rows(records.visits) == [row[:2] for row in KNOWN]
    assert (records.data_end(), records.quality()) == (date(2020, 5, 6), {})


def test_events_as_a_spreadsheet_saves_them(read):
    events = """
        Laboratory export

        Patient ID;Time;Code;Value
        007;03/04/2020;0389;.
        ;;;
        007;23/04/2020 23:30;NA;1,25
        8;6 May 2020; 250.0 ;1.400
    """
    records = read(events=events)
    assert (main_columns(records), records.quality()) == (KNOWN, {})


def test_other_names(read):
    events = "who,day,what,kind,label\n007,2020-04-03,I10,condition,Hypertension"
    names = {"patient_id": ["mrn", "who"], "time": "day", "code": "what", "description": "label"}
    records = read(
        PATIENTS.replace("patient_id", "MRN"), events, columns=names | {"source": "kind"}
    )
    assert rows(records.events, "patient_id", "source", "code") == [("007", "condition", "I10")]
    assert rows(records.descriptions) == [("", "I10", "Hypertension")]
    with pytest.raises(InputError, match=r"no column 'valeu'. Did you mean 'value'"):
        read(columns={"value": "valeu"})


def test_text_is_parsed_once(read, tmp_path):
    records = read()
    for file in tmp_path.iterdir():
        file.unlink()
    assert main_columns(records) == KNOWN


def test_parquet_is_scanned_in_place_with_filters_pushed_down(tmp_path):
    write_tables(tmp_path, patients="patient_id,birth_date\n1,1950-01-01\n2,1950-01-01")
    (tmp_path / "events").mkdir()
    (tmp_path / "events" / "_SUCCESS").touch()
    for part, value in (1, 7.1), (2, float("nan")):
        events = {"patient_id": [part], "time": [date(2020, 1, part)], "code": ["a"]}
        frame = pl.DataFrame(events | {"value": pl.Series([value], dtype=pl.Float32)})
        frame.write_parquet(tmp_path / "events" / f"{part}.parquet")
    records = opened("table", tmp_path)
    assert rows(records.events, "patient_id", "value") == [(1, 7.1), (2, None)]
    assert rows(records.patients, "patient_id") == [(1,), (2,)]
    query = records.events.filter(records.events.code == "a").select("patient_id")
    plan = query.get_backend().con.sql(query.compile()).explain()
    assert "parquet" in plan.lower()
    assert "filters:" in plan.lower()


def test_ids_that_would_collide_as_numbers_stay_text(tmp_path):
    write_tables(tmp_path, patients="patient_id,birth_date\n01,1950-01-01\n1,1960-01-01")
    events = {"patient_id": [1], "time": ["13/01/2020"], "code": [1118084.0]}
    pl.DataFrame(events).write_parquet(tmp_path / "events.parquet")
    records = opened("table", tmp_path)
    assert rows(records.patients, "patient_id") == [("01",), ("1",)]
    assert main_columns(records) == [("1", date(2020, 1, 13), "1118084", None)]


def test_codes_of_a_fixed_width_are_trimmed(tmp_path):
    write_tables(tmp_path, patients=PATIENTS)
    events = {"patient_id": "8", "time": date(2020, 1, 1), "code": ["I10  ", "I50.9"]}
    pl.DataFrame(events).write_parquet(tmp_path / "events.parquet")
    assert count_codes(opened("table", tmp_path), [" I10"])["code"].to_list() == ["I10"]


def test_a_placeholder_is_no_date_of_death(read):
    def living(placeholder, **settings):
        lines = "".join(f"\n{patient},1950-07-01,{placeholder}" for patient in range(5))
        records = read(f"patient_id,birth_date,death_date{lines}", **settings)
        return rows(records.patients, "death_date").count((None,))

    assert living("9999-12-31") == living("1900-01-01", missing=["1900-01-01"]) == 5
    assert living("1950-01-01") == 0  # Infants whose birthday was put in the middle of the year.
    with pytest.raises(InputError, match="5 patients die before they are born"):
        living("1900-01-01")


def test_deaths_under_another_name_are_pointed_out(read):
    with pytest.warns(RisksetWarning, match="as if alive. If 'died_on'"):
        read(PATIENTS.replace("death_date", "died_on"), static=["smoker"])
    with pytest.warns(RisksetWarning, match="as if alive. If 'Sterbedatum'"):
        records = read(PATIENTS.replace("death_date", "Sterbedatum"))
    assert records.quality()["patients taken to be alive, as there is no death_date"] == 2
    with pytest.raises(InputError, match=r"'DTHDT'.*name it as death_date"):
        read(PATIENTS.replace("death_date", "DTHDT"))


def test_ids_that_the_tables_write_differently_are_pointed_out(read):
    with pytest.warns(RisksetWarning, match="patient ids in the same way"):
        cohort_of(read(events=EVENTS.replace("007,", "P7,")), ["0389"], "death")


@pytest.mark.parametrize(
    "tables",
    [
        {"events": EVENTS.replace("007,", "7,", 1)},
        {"patients": PATIENTS.replace("007,", "7,")},
    ],
)
def test_ids_that_lost_their_zeros_in_some_rows_are_refused(read, tables):
    with pytest.raises(InputError, match=r"1 patient id that .* other leading zeros"):
        read(**tables)


def test_numbers_may_be_named_as_categories(read):
    patients = PATIENTS.replace("yes", "1.0").replace("no", "X")
    assert rows(read(patients, categories=["Smoker"]).patients, "smoker") == [("1",), ("X",)]
    with pytest.raises(InputError, match="no column 'smokr'"):
        read(categories=["smokr"])


@pytest.mark.parametrize(("keep_case", "levels"), [([], 1), (["Smoker"], 2)])
def test_named_categories_are_one_level_in_any_case(read, keep_case, levels):
    records = read(PATIENTS.replace("no", "Yes"), categories=["smoker"], keep_case=keep_case)
    cohort = cohort_of(records, ["0389", "250.0"], "death", end=date(2020, 5, 7))
    assert static_columns(records, cohort, ["smoker"]).n_unique() == levels


def test_a_column_taken_for_an_identifier_says_so_when_asked_for(read):
    records = read(PATIENTS.replace("smoker", "drug_name"))
    with pytest.raises(InputError, match="'drug_name' is taken for a name"):
        build_features(
            records, cohort_of(records, ["0389"], "death"), FeatureRules(static=["drug_name"])
        )


def test_events_beyond_the_memory_limit_are_scanned_where_they_lie(tmp_path):
    """Two million records with notes of 200 bytes would fill the limit several times over."""
    duckdb.execute(f"""
        COPY (SELECT i AS patient_id, DATE '1950-01-01' AS birth_date FROM range(100) t(i))
        TO '{tmp_path}/patients.parquet';
        COPY (
            SELECT i % 100 AS patient_id, DATE '2010-01-01' + (i // 1000)::INT AS time,
                if(i // 1000 = 9, 'IN', 'other') AS code, i AS value, repeat('x', 200) AS note
            FROM range(2000000) t(i)
        ) TO '{tmp_path}/events.parquet'
    """)
    records = opened("table", tmp_path, memory_limit="100MB")
    cohort = cohort_of(records, ["IN"], "death")
    assert cohort.table["time"].to_list() == [1990] * 100
    latest = build_features(records, cohort).frame()["event/other"]
    assert latest.to_list() == list(range(8900, 9000))
    assert "note" not in records.events.columns


def test_rounded_codes_in_parquet_are_counted(tmp_path):
    write_tables(tmp_path, patients=PATIENTS)
    events = {"patient_id": "8", "time": date(2020, 1, 1), "code": ["1.09399E+16", "CD4+"]}
    pl.DataFrame(events).write_parquet(tmp_path / "events.parquet")
    assert list(opened("table", tmp_path).quality().values()) == [1]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta"])
def test_typed_files_keep_their_numbers_and_lose_what_is_declared_missing(tmp_path, suffix):
    write_tables(tmp_path, patients=PATIENTS)
    events = {"patient_id": 8.0, "time": date(2020, 1, 1), "code": 250.0, "value": [1.234, -99]}
    frame, path = pl.DataFrame(events), tmp_path / f"events.{suffix}"
    writers = {"parquet": pl.DataFrame.write_parquet, "xlsx": pl.DataFrame.write_excel}
    writers.get(suffix, pyreadstat.write_dta)(frame, path)
    records = opened("table", tmp_path, missing=["-99"], decimal=",")
    assert main_columns(records) == [("8", date(2020, 1, 1), "250", v) for v in (None, 1.234)]


def test_row_numbers_are_not_a_characteristic(read):
    records = read(",patient_id,birth_date,studied,\n0,8,1950-01-01,law,")
    assert records.patients.columns[4:] == ("studied",)


def test_oddities_are_counted(read):
    odd = """
        8,2020-05-06,250.0,1400
        8,,I10,
        8,2020-01-01,,
        9,2020-01-01,I10,
        8,1959-01-01,I10,high
        8,2021-01-02,I10,
    """
    records = read(events=EVENTS + odd)
    assert records.quality() == {
        "records with the same patient, time, code and value as another": 1,
        "records without a date, left out": 1,
        "records without a code, left out": 1,
        "records of no known patient, left out": 1,
        "records dated before birth": 1,
        "records dated after death": 1,
        "values that are not numbers, read as records without a value": 1,
    }


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("events", "2020-05-06", "06/05/2020", r"'06/05/2020' in 1 row \(row 4\).*date_order"),
        ("events", "2020-05-06", "2020-02-30", "not a date"),
        ("events", "2020-05-06", "43957", "not a date"),
        ("events", "250.0", "1.09399E+16", "lost its last digits"),
        ("events", ",code,", ",cod,", "no column 'code'"),
        ("events", "1400", "1400,extra", "Row 4 has more cells"),
        ("patients", "8,", "007,", "repeat an earlier id in 1 row"),
        ("patients", "8,", ",", "no id in 1 row"),
        ("patients", "2021-01-01", "deceased", "not a date"),
        ("patients", "death_date", "died_on", "name it as death_date"),
        ("patients", "sex,smoker", "smoker,sex", "sex of 2 patients"),
    ],
)
def test_bad_input_is_refused(read, table, old, new, message):
    text = {"patients": PATIENTS, "events": EVENTS}[table]
    with pytest.raises(InputError, match=message):
        read(**{table: text.replace(old, new)})


def test_a_date_in_the_future_is_not_the_data_cut(read):
    events = EVENTS.replace("2020-05-06", "2920-05-06")
    with pytest.raises(InputError, match="in the future, but 1 record is dated '2920-05-06'"):
        read(events=events).data_end()
    shifted = read(events=events, shifted_dates=True)
    assert (shifted.data_end(), shifted.default_until, shifted.shifted) == (None, None, True)


def test_identifiers_are_never_read(read):
    patients = (
        "patient_id,birth_date,Last Name,SSN,homeAddress,bmi\n8,1950-01-01,Doe,1,2 High St,25"
    )
    records = read(patients)
    assert records.patients.columns == ("patient_id", "birth_date", "death_date", "sex", "bmi")
    assert records.quality()["columns of names, addresses or identifiers, not read"] == 3
    assert "bmi" not in read(patients, static=[]).patients.columns
    with pytest.raises(InputError, match="cannot include 'SSN'"):
        read(patients, static=["SSN"])


def test_which_names_identify():
    assert all(
        map(identifies, ["FIRST", "surname", "NHSNumber", "zip_code", "post code", "e-mail"])
    )
    assert not any(
        map(identifies, ["ethnicity", "last_hba1c", "family_history", "insulin", "lipid"])
    )


def test_spilling_is_limited_and_cleared(read, tmp_path):
    (scratch := tmp_path / ".scratch").mkdir()
    records = read(memory_limit="64MiB", temp_folder=scratch)
    connection = records.events.get_backend().con
    settings = dict(connection.sql("SELECT name, value FROM duckdb_settings()").fetchall())
    assert settings["memory_limit"] == "64.0 MiB"
    assert settings["temp_directory"].startswith(str(scratch))
    assert settings["autoinstall_known_extensions"] == "false"
    del records, connection
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_query_that_fails_later_says_why(tmp_path):
    write_tables(tmp_path, patients=PATIENTS)
    events = {"patient_id": "8", "time": date(2020, 1, 1), "code": "I10"}
    pl.DataFrame(events).write_parquet(tmp_path / "events.parquet")
    records = opened("table", tmp_path)
    (tmp_path / "events.parquet").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="still in place"):
        cohort_of(records, ["I10"], "death")
    (tmp_path / "moved").rename(tmp_path / "events.parquet")
    records.events.get_backend().con.execute("SET memory_limit = '1MB'")
    with pytest.raises(InputError, match="Raise memory_limit"):
        cohort_of(records, ["I10"], "death")


def test_a_table_must_be_there_once(read, tmp_path):
    with pytest.raises(InputError, match=r"no table 'evnts'. Did you mean 'events'"):
        read(tables={"events": "evnts"})
    (tmp_path / "Events.parquet").touch()
    with pytest.raises(InputError, match="more than once"):
        read()
    with pytest.raises(InputError, match="There is no folder"):
        opened("table", tmp_path / "absent")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "table"}, "Say where the records are"),
        ({"format": "omop", "path": ".", "columns": {"time": "day"}}, "columns applies only"),
        ({"format": "omop", "path": ".", "engine": "spark", "memory_limit": "1GB"}, "memory_limit"),
        ({"format": "omop", "path": ".", "memory_limit": "lots"}, "memory_limit"),
        ({"format": "omop", "engine": "postgres"}, "name of the database"),
        (
            {"format": "omop", "engine": "postgres", "database": {"password": "s3cret"}},
            "PGPASSWORD",
        ),
        (
            {"format": "omop", "engine": "postgres", "database": {"name": "u:s3cret@h"}},
            "plain name",
        ),
        ({"format": "fhir", "path": ".", "engine": "spark"}, "FHIR files"),
    ],
)
def test_settings_that_do_not_apply_are_rejected(settings, message):
    with pytest.raises(ValidationError, match=message) as caught:
        RecordsSettings(**settings)
    assert "s3cret" not in str(caught.value)
