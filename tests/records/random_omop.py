"""A small random OMOP database, with what readers and engines are likely to disagree on."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

INGREDIENT, PRODUCTS, BLEED, LAB = 100, [101, 102], 200, 300


def random_omop(patients=40, seed=0):
    """The tables by name. Some patients have two periods, some die, some codes are unmapped."""
    rng = np.random.default_rng(seed)
    ids = np.arange(1, patients + 1)

    def days(numbers):
        return [date(2010, 1, 1) + timedelta(int(number)) for number in numbers]

    def records(prefix, dated, concepts, n, **more):
        moments = [
            datetime(2010, 1, 1) + timedelta(hours=int(h)) for h in rng.integers(0, 70_000, n)
        ]
        return pl.DataFrame(
            {
                "person_id": rng.choice(ids, n),
                f"{prefix}_concept_id": rng.choice(concepts, n),
                f"{dated}_date": [moment.date() for moment in moments],
                f"{dated}_datetime": [moment if moment.hour % 3 else None for moment in moments],
                "visit_occurrence_id": pl.Series(rng.integers(0, 9, n)).replace(0, None),
                **more,
            }
        )

    twice, dead = ids[::3], ids[::5]
    return {
        "person": pl.DataFrame(
            {
                "person_id": ids,
                "gender_concept_id": rng.choice([8507, 8532, 0], patients),
                "year_of_birth": rng.integers(1930, 1995, patients),
                "month_of_birth": pl.Series(rng.integers(0, 13, patients)).replace(0, None),
                "race_concept_id": rng.choice([8527, 8516, 0], patients),
            }
        ),
        "observation_period": pl.DataFrame(
            {
                "person_id": [*ids, *twice],
                "observation_period_start_date": days(
                    [*rng.integers(0, 400, patients), *rng.integers(1500, 2500, len(twice))]
                ),
                "observation_period_end_date": days(
                    [*rng.integers(1200, 2400, patients), *[2900] * len(twice)]
                ),
            }
        ),
        "death": pl.DataFrame(
            {"person_id": dead, "death_date": days(rng.integers(500, 2500, len(dead)))}
        ),
        "visit_occurrence": records("visit", "visit_start", [9201, 9202], 6 * patients),
        "drug_exposure": records("drug", "drug_exposure_start", [*PRODUCTS, 103], 4 * patients),
        "condition_occurrence": records(
            "condition",
            "condition_start",
            [BLEED, 201, 202, 203, 204, 0],
            8 * patients,
            condition_source_value=rng.choice(["x", "y"], 8 * patients),
        ).with_columns(
            condition_source_concept_id=(pl.col("condition_concept_id") == BLEED).cast(int) * 900
        ),
        "measurement": records(
            "measurement",
            "measurement",
            [LAB, 301],
            12 * patients,
            value_as_number=pl.Series(rng.integers(0, 30, 12 * patients) / 10).replace(0, None),
        ),
        "concept": pl.DataFrame(
            [
                (INGREDIENT, "Aspirin", "RxNorm", "1191"),
                (BLEED, "Gastrointestinal hemorrhage", "SNOMED", "74474003"),
                (900, "Hemorrhage, unspecified", "ICD10CM", "K92.2"),
                (LAB, "Creatinine", "LOINC", "2160-0"),
            ],
            ["concept_id", "concept_name", "vocabulary_id", "concept_code"],
            orient="row",
        ),
        "concept_ancestor": pl.DataFrame(
            {"ancestor_concept_id": INGREDIENT, "descendant_concept_id": PRODUCTS}
        ),
    }


def write_parquet(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in tables.items():
        frame.write_parquet(folder / f"{name}.parquet")
    return folder
