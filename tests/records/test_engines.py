"""The same records give the same answers on DuckDB, PostgreSQL and Spark."""

from dataclasses import fields
from datetime import date
from itertools import count

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from riskset import InputError
from riskset.cohort import CodeSet, FeatureRules, build_features, count_codes
from riskset.cohort.near_misses import find_near_misses
from riskset.cohort.queries import fetch, matches
from riskset.cohort.sequences import build_sequences
from riskset.records import RecordsSettings, open_records
from tests.records import engines, test_meds, test_mimic
from tests.records.random_omop import BLEED, INGREDIENT, LAB, random_omop, write_parquet
from tests.records.studies import cohort_of, opened, rows, write_tables

pytestmark = pytest.mark.xdist_group("engines")

AWKWARD = [
    "a'b",
    'a"b',
    "a%b",
    "a_b",
    "a\\b",
    "a\\\\b",
    "a\\",
    "a\\'b",
    "axb",
    "a\\nb",
    "ab",
    "${a}",
]

_serial = count()


@pytest.fixture(scope="module")
def server():
    with engines.postgres_server() as started:
        yield started


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with engines.spark_session(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


@pytest.fixture
def on_postgres(server, monkeypatch):
    admin, account = server
    monkeypatch.setenv("PGPASSWORD", engines.PASSWORD)

    def load(format, tables, before=""):
        schema = f"records_{next(_serial)}"
        engines.load_postgres(admin, schema, tables)
        admin.execute(f"SET search_path = {schema}; {before}")
        return opened(format, None, engine="postgres", database=account | {"schema": schema})

    return load


@pytest.fixture
def on_spark(spark, tmp_path):
    def load(format, tables):
        folder = write_parquet(tmp_path / f"spark_{next(_serial)}", tables)
        return open_records(RecordsSettings(format=format, path=folder), spark=spark)

    return load


@pytest.fixture
def on_duckdb(tmp_path):
    return lambda format, tables: opened(format, write_parquet(tmp_path / "duckdb", tables))


@pytest.fixture(params=["postgres", "spark"])
def on_engine(request):
    return request.getfixturevalue(f"on_{request.param}")


def plain_tables(codes, **events):
    n = len(codes)
    return {
        "patients": pl.DataFrame({"patient_id": range(n), "birth_date": date(1950, 1, 1)}),
        "events": pl.DataFrame(
            {"patient_id": range(n), "time": date(2020, 1, 1), "code": codes} | events
        ),
    }


def omop_study(records):
    index = {"codes": INGREDIENT, "descendants": True}
    cohort = cohort_of(records, index, {"codes": BLEED}, {"min_age": 21, "delay": "30d"}, max="4y")
    named = {
        "creatinine": {"codes": LAB, "take": "latest", "lookback": "1y"},
        "raised": {"codes": LAB, "above": 1.1, "take": "count"},
    }
    rules = FeatureRules(named=named, min_patients=2, windows=["all", "1y"])
    return cohort, build_features(records, cohort, rules), build_sequences(records, cohort)


def test_an_omop_study_is_identical(on_engine, on_duckdb):
    tables = random_omop()
    here, there = on_duckdb("omop", tables), on_engine("omop", tables)
    cohort, features, sequences = omop_study(there)
    known_cohort, known_features, known_sequences = omop_study(here)

    assert set(known_cohort.table["event"]) == {0, 1, 2}
    assert_frame_equal(cohort.table, known_cohort.table)
    assert_frame_equal(cohort.attrition, known_cohort.attrition)
    assert known_features.frame().width > 10
    assert_frame_equal(features.frame(), known_features.frame(), check_exact=True)
    assert features.choose() == known_features.choose()
    assert len(known_sequences.codes) > 50
    assert_frame_equal(sequences.patients, known_sequences.patients)
    for field in fields(sequences)[1:]:
        np.testing.assert_array_equal(
            getattr(sequences, field.name), getattr(known_sequences, field.name)
        )
    assert there.quality() == here.quality()
    (message,) = find_near_misses(there, [CodeSet(codes="K92", system="ICD10CM")])
    assert "'K92.2' did not count" in message


def test_near_misses_on_postgres_do_not_compare_every_concept_with_every_code(
    on_postgres, monkeypatch
):
    # With so little memory, the planner treats these tables as it does a hospital's.
    monkeypatch.setenv("PGOPTIONS", "-c work_mem=64kB -c statement_timeout=10s")
    tables, name = random_omop(), "condition_occurrence"
    keys = pl.Series(range(1000, 101_000))
    tables[name] = tables[name].sample(len(keys), with_replacement=True, seed=0)
    tables[name] = tables[name].with_columns(condition_concept_id=keys % 20_000)
    tables["concept"] = tables["concept"][[1] * len(keys)].with_columns(concept_id=keys)
    assert not find_near_misses(on_postgres("omop", tables), [CodeSet(codes="1000")])


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "spark"])
def test_codes_match_literally(engine, request):
    records = request.getfixturevalue(f"on_{engine}")("table", plain_tables(AWKWARD))
    prefixes = ["a%", "a_", "a\\", "a\\\\", "a'", "%", "$"]
    sets = [CodeSet(codes=code) for code in AWKWARD]
    sets += [CodeSet(codes=f"{prefix}*") for prefix in prefixes]
    sets.append(CodeSet(codes=["a%*", "a\\*", "a'b"]))
    wanted = [[code] for code in AWKWARD]
    wanted += [[code for code in AWKWARD if code.startswith(prefix)] for prefix in prefixes]
    wanted.append([code for code in AWKWARD if code.startswith(("a%", "a\\", "a'b"))])

    hits = {f"set_{i}": matches(records, codes) for i, codes in enumerate(sets)}
    found = pl.DataFrame(records.events.select("code", **hits).to_pyarrow())
    assert [set(found.filter(name)["code"]) for name in hits] == list(map(set, wanted))


def test_text_columns_are_checked_before_they_are_cast(on_engine):
    times = ["2020-01-02T23:30:00-05:00", "2020-01-03"]
    records = on_engine("table", plain_tables(["a", "b"], time=times, value=["1.5", "high"]))
    assert rows(records.events, "date", "value") == [
        (date(2020, 1, 2), 1.5),
        (date(2020, 1, 3), None),
    ]
    with pytest.raises(InputError, match=r"In 1 row of table 'events'.*'time' is not a date"):
        on_engine("table", plain_tables(["a", "b"], time=["2020-01-02", "03/04/2020"]))


def test_long_ids_survive_beside_missing_ones(on_engine):
    long = 2**60 + 1
    records = on_engine("table", plain_tables(["a", "b"], visit_id=[long, None]))
    assert fetch(records.events.order_by("code"))["visit_id"].to_list() == [long, None]


def test_mimic_on_postgres(on_postgres, tmp_path):
    folder = write_tables(tmp_path, **test_mimic.TABLES)
    tables = {file.stem: pl.read_csv(file, infer_schema=False) for file in folder.iterdir()}
    there = on_postgres("mimic", tables, "ALTER TABLE diagnoses_icd ALTER icd_code TYPE char(7)")
    here = opened("mimic", folder)
    for table in "patients", "events", "periods", "descriptions":
        assert rows(getattr(there, table)) == rows(getattr(here, table))


def test_a_table_that_cannot_be_read_is_not_taken_for_absent(on_postgres):
    with pytest.raises(InputError, match="may not read table 'death'"):
        on_postgres("omop", random_omop(), "REVOKE SELECT ON death FROM reader")


def test_the_password_is_in_no_error(server, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", engines.PASSWORD[::-1])
    with pytest.raises(InputError, match=r"password authentication failed.*PGPASSWORD") as caught:
        opened("omop", None, engine="postgres", database=server[1])
    assert engines.PASSWORD[::-1] not in str(caught.getrepr(funcargs=True, showlocals=True))


def test_a_query_that_postgres_stops_says_why(on_postgres, server):
    records = on_postgres("table", plain_tables(["a", "b"]))
    server[0].execute("REVOKE SELECT ON events FROM reader")
    with pytest.raises(InputError, match="permission denied for table events") as caught:
        fetch(records.events)
    assert engines.PASSWORD not in str(caught.getrepr(funcargs=True, showlocals=True))
    server[0].execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'reader'"
    )
    with pytest.raises(InputError, match="Check the connection"):
        fetch(records.patients)


def test_a_query_that_spark_stops_says_why(on_spark, tmp_path):
    records = on_spark("table", plain_tables(["a", "b"]))
    next(tmp_path.rglob("events.parquet")).unlink()
    with pytest.raises(InputError, match=r"events\.parquet.*still in place"):
        fetch(records.events)


def test_the_vocabulary_may_have_its_own_schema(server, monkeypatch):
    admin, account = server
    monkeypatch.setenv("PGPASSWORD", engines.PASSWORD)
    tables = random_omop()
    engines.load_postgres(
        admin, "words", {n: tables.pop(n) for n in ("concept", "concept_ancestor")}
    )
    engines.load_postgres(admin, "cdm", tables)
    schemas = {"schema": "cdm", "vocabulary_schema": "words"}
    records = opened("omop", None, engine="postgres", database=account | schemas)
    found = count_codes(records, CodeSet(codes=INGREDIENT, descendants=True))
    assert sorted(found["code"]) == ["101", "102"]
    with pytest.raises(InputError, match="no tables in schema 'wrods'"):
        opened(
            "omop",
            None,
            engine="postgres",
            database=account | schemas | {"vocabulary_schema": "wrods"},
        )


def test_spark_reads_its_catalog(spark, tmp_path):
    folder = write_parquet(tmp_path, plain_tables(["a", "b"]))
    spark.sql("CREATE SCHEMA ehr")
    for name in "patients", "events":
        spark.catalog.createTable(f"ehr.{name}", str(folder / f"{name}.parquet"), "parquet")
    records = opened("table", None, engine="spark", database={"schema": "ehr"})
    assert rows(records.events, "patient_id", "code") == [(0, "a"), (1, "b")]


def test_meds_on_spark(spark, tmp_path):
    settings = RecordsSettings(format="meds", path=test_meds.write_dataset(tmp_path))
    there, here = open_records(settings, spark=spark), open_records(settings)
    for table in "patients", "events", "ancestors":
        assert rows(getattr(there, table)) == rows(getattr(here, table))
