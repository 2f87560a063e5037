"""A whole study on simulated records, with the truth beside each estimate."""

from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np
import polars as pl

from riskset.cohort import Cohort
from riskset.core.errors import InputError
from riskset.core.files import replacing
from riskset.core.outcome import Outcome, outcome
from riskset.core.progress import step
from riskset.curves import cumulative_incidence
from riskset.simulate.ehr import records
from riskset.simulate.population import HAZARD_RATIOS
from riskset.study.results import Results
from riskset.study.study import Study

_TERMS = {
    "male": "sex[M]",
    "atrial_fibrillation": "atrial fibrillation",
    "systolic": "systolic pressure",
    "bmi": "BMI",
    "egfr": "eGFR",
}


def run_demo(folder: Path, patients: int, seed: int) -> Results:
    """Write records and their study file into `folder`, and run it."""
    text = resources.files("riskset.study").joinpath("demo.toml").read_text(encoding="utf-8")
    _check_folder(folder, text)
    with step("Simulating records"):
        simulated = records(patients, seed)
        with replacing(folder / "study.toml") as draft:
            draft.write_text(text, encoding="utf-8")
        simulated.write(folder / "records")
    study = Study.from_file(folder / "study.toml")
    y = _true_outcome(study.cohort(), simulated.truth)
    truth = {
        "curves": cumulative_incidence(y).at(np.linspace(0, y["time"].max(), 61)),
        "exposure": {"lisinopril": HAZARD_RATIOS["lisinopril"]},
        "risk_factors": {_TERMS.get(name, name): ratio for name, ratio in HAZARD_RATIOS.items()},
    }
    return replace(study.run(), truth=truth)


def _check_folder(folder: Path, text: str) -> None:
    """Write over an earlier demo, but never over anyone's own study."""
    study_file = folder / "study.toml"
    untouched = (
        study_file.is_file() and study_file.read_bytes().splitlines() == text.encode().splitlines()
    )
    if not untouched and any(folder.glob("*")):
        raise InputError(
            f"{folder} holds files that the demo could overwrite. Give --out a new or empty folder."
        )


def _true_outcome(cohort: Cohort, truth: pl.DataFrame) -> Outcome:
    """The outcome as it would be if heart failure were coded on the day it began, and only then."""
    onset, end = cohort.align(truth)["heart_failure"], pl.col("observation_end")
    table = cohort.table.select(
        time=(pl.min_horizontal(onset, end) - pl.col("index_date")).dt.total_days(),
        event=pl.when(onset <= end).then(1).when(pl.col("death_date") <= end).then(2).otherwise(0),
    )
    return outcome(table["time"], table["event"])
