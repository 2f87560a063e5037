"""A cohort and its features from many events, beside hand-written DuckDB for the same result.

    python -m benchmarks.accuracy.large_records --events 10000000 100000000

Each side runs in its own process, on Parquet files that are made for the run and then deleted.
"""

import argparse
import hashlib
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from benchmarks.timing import peak_mb

EVENTS_PER_PATIENT = 100
MEMORY_LIMIT = "2GB"

# Of the events, 1% are the index code, which 63% of patients then have, and 0.3% the outcome.
# The rest are spread unevenly over 2,000 conditions, 1,000 drugs and 50 measurements.
GENERATE = """
CREATE MACRO uniform(i, salt) AS (hash(i * 16 + salt) % 1000000) / 1e6;
COPY (
    SELECT i AS patient_id,
        DATE '1930-01-01' + (uniform(i, 1) * 25000)::INT AS birth_date,
        if(uniform(i, 2) < 0.1, DATE '2019-01-01' + (uniform(i, 3) * 700)::INT, NULL) AS death_date,
        if(uniform(i, 4) < 0.5, 'F', 'M') AS sex
    FROM range({patients}) t(i)
) TO '{folder}/patients.parquet';
COPY (
    SELECT i // {per_patient} AS patient_id,
        TIMESTAMP '2005-01-01' + to_minutes((uniform(i, 5) * 8e6)::INT) AS time,
        CASE WHEN u < 0.4 THEN 'condition' WHEN u < 0.6 THEN 'medication'
            ELSE 'measurement' END AS source,
        CASE WHEN u < 0.4 THEN 'ICD10' WHEN u < 0.6 THEN 'RxNorm' ELSE 'LOINC' END AS system,
        CASE WHEN u < 0.01 THEN 'I10' WHEN u < 0.013 THEN 'I63.' || (rank * 9)::INT
            WHEN u < 0.4 THEN 'C' || (rank * 1999)::INT WHEN u < 0.6 THEN 'D' || (rank * 999)::INT
            ELSE 'L' || (rank * 49)::INT END AS code,
        if(u >= 0.6, round(uniform(i, 8) * 100, 1), NULL) AS value
    FROM (SELECT i, uniform(i, 6) AS u, uniform(i, 7) ** 4 AS rank FROM range({events}) t(i))
) TO '{folder}/events.parquet';
"""

COHORT = """
SET enable_progress_bar = false;
CREATE VIEW events AS SELECT *, time::DATE AS day FROM '{folder}/events.parquet';
CREATE TABLE seen AS SELECT patient_id, min(day) AS first, max(day) AS last FROM events GROUP BY 1;
CREATE TABLE cohort AS
WITH coded AS (
    SELECT patient_id, min(day) FILTER (code = 'I10') AS index_date,
        min(day) FILTER (code <> 'I10') AS onset
    FROM events WHERE code = 'I10' OR starts_with(code, 'I63') GROUP BY 1
), ended AS (
    SELECT *, least(onset, death_date, (SELECT max(last) FROM seen)) AS exit
    FROM coded JOIN '{folder}/patients.parquet' USING (patient_id) JOIN seen USING (patient_id)
)
SELECT row_number() OVER (ORDER BY patient_id) - 1 AS row, patient_id, index_date,
    exit - index_date AS time,
    CASE exit WHEN onset THEN 1 WHEN death_date THEN 2 ELSE 0 END AS event,
    first AS first_visit, (index_date - birth_date) / 365.25 AS age, sex
FROM ended WHERE exit > index_date AND index_date >= birth_date + INTERVAL 18 YEAR ORDER BY row;
"""

FEATURES = """
CREATE TABLE history AS
SELECT row::INT AS row, source, system, code, arg_max(value, (e.time, value)) AS value
FROM events e JOIN cohort USING (patient_id) WHERE day <= index_date GROUP BY ALL;
WITH chosen AS (
    SELECT source, system, code FROM history GROUP BY source, system, code
    HAVING count(*) BETWEEN 5 AND (SELECT count(*) - 1 FROM cohort) OR count(value) >= 5
    QUALIFY row_number() OVER (PARTITION BY source ORDER BY count(*) DESC, system, code) <= 100
)
SELECT concat_ws('/', source, system, code) AS name, list(row) AS rows, list(value) AS values
FROM history JOIN chosen USING (source, system, code) GROUP BY source, system, code
"""


def with_riskset(folder):
    from riskset.cohort import CohortRules, OutcomeRules, build_cohort, build_features
    from riskset.records import RecordsSettings, open_records

    def run():
        settings = RecordsSettings(format="table", path=folder, memory_limit=MEMORY_LIMIT)
        records = open_records(settings)
        rules = CohortRules(index=["I10"], min_age=18), OutcomeRules(event=["I63*"])
        cohort = build_cohort(records, *rules)
        return cohort.table, build_features(records, cohort).frame()

    return run


def by_hand(folder):
    def run():
        config = {"memory_limit": MEMORY_LIMIT, "temp_directory": str(folder / "spill")}
        connection = duckdb.connect(config=config)
        connection.execute(COHORT.format(folder=folder))
        cohort = connection.sql("FROM cohort").pl()
        columns = [cohort["age"], cohort["sex"]]
        found = connection.sql(FEATURES).pl()
        for name, rows, values in zip(*found, strict=True):
            flag = not values.count()
            column = np.zeros(len(cohort), np.int8) if flag else np.full(len(cohort), np.nan)
            column[rows.to_numpy()] = 1 if flag else values.to_numpy()
            columns.append(pl.Series(name, column, nan_to_null=True))
        return cohort, pl.DataFrame(columns)

    return run


def measure(contender, folder):
    run = contender(folder)
    start, wall = time.process_time(), time.perf_counter()
    cohort, features = run()
    cpu, wall, memory = time.process_time() - start, time.perf_counter() - wall, peak_mb()
    digest = hashlib.sha256(str(sorted(features.columns)).encode())
    numbers = features.with_columns(pl.col("sex") == "M", pl.col("age").round(6))
    labels = cohort.select("patient_id", "index_date", "time", "event", "first_visit")
    for column in (*labels, *numbers.select(sorted(numbers.columns))):
        digest.update(column.to_physical().cast(pl.Float64).fill_null(-1).to_numpy().tobytes())
    print(
        f"  {contender.__name__:13}{cpu:7.1f} CPU s{wall:7.1f} s{memory:7,.0f} MB   "
        f"{len(cohort):,} patients x {features.width} features",
        flush=True,
    )
    return cpu, digest.hexdigest()


def generate(folder, events):
    sizes = {"patients": events // EVENTS_PER_PATIENT, "per_patient": EVENTS_PER_PATIENT}
    with duckdb.connect(config={"memory_limit": MEMORY_LIMIT}) as connection:
        connection.execute(GENERATE.format(folder=folder, events=events, **sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, nargs="+", default=[10_000_000])
    spawn = multiprocessing.get_context("spawn")
    for events in parser.parse_args().events:
        print(f"{events:,} events", flush=True)
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
        ):
            generate(folder, events)
            (ours, our_result), (theirs, their_result) = (
                pool.submit(measure, contender, Path(folder)).result()
                for contender in (with_riskset, by_hand)
            )
        if our_result != their_result:
            raise SystemExit("The two results differ.")
        print(f"  The results are identical; riskset takes {ours / theirs:.2f} times as long.")


if __name__ == "__main__":
    main()
