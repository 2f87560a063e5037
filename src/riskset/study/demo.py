"""A whole study on simulated records, with the truth beside each estimate."""

from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

import numpy as np
import polars as pl

from riskset.association import corrected_association
from riskset.cohort import Cohort, whole_days
from riskset.core.display import Printable
from riskset.core.errors import InputError
from riskset.core.export import write_table
from riskset.core.files import replacing
from riskset.core.outcome import Outcome, outcome
from riskset.core.progress import step
from riskset.core.settings import DAYS_PER_YEAR
from riskset.curves import cumulative_incidence
from riskset.metrics import concordance
from riskset.simulate.ehr import records
from riskset.simulate.population import HAZARD_RATIOS
from riskset.study.results import Document, Results
from riskset.study.review.sheet import WINDOWS
from riskset.study.study import Study

CHARTS = 400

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
    truth = study.cohort().align(simulated.truth)
    y = _true_outcome(study.cohort(), truth["heart_failure"])
    with step("Simulating a chart review"):
        write_table(_answered_sheet(study, truth["heart_failure"]), folder / "review.csv")
    results = study.run()
    return replace(results, truth=_what_to_find(study, results, y, truth["log_hazard"]))


def _answered_sheet(study: Study, onset: pl.Series) -> pl.DataFrame:
    """The charts that `riskset review` would draw, answered by a reviewer who is never wrong."""
    cohort = study.data.cohort  # The draw then shares the features that the run needs.
    sheet = study.review(CHARTS)
    onsets = sheet["patient_id"].replace_strict(cohort.table["patient_id"], onset)

    def answer(window: str) -> pl.Expr:
        last_day = pl.col(window).str.split(" to ").list.last().str.to_date()
        return pl.when(last_day >= onsets).then(pl.lit("yes")).otherwise(pl.lit("no"))

    answers = {question: answer(window) for question, window in WINDOWS.items()}
    return sheet.with_columns(**answers, notes=pl.lit("simulated"))


def _what_to_find(study: Study, results: Results, y: Outcome, log_hazard: pl.Series) -> Document:
    """The true hazard ratios, and each other analysis as the true onsets would give it."""
    curve = cumulative_incidence(y).at(np.linspace(0, y["time"].max(), 61))
    assert study.settings.association
    window, names = results["association"].window, study.settings.association.predictors or ()
    by_horizon = (y["event"] == 1) & (y["time"] <= whole_days(window.horizon))
    table = study.features().with_columns(study.data.group, case=by_horizon).filter(window.kept)
    odds = corrected_association(
        table, outcome="case", predictors=names, method="naive", interval="wald"
    )
    comparison = results["prediction"].comparison
    tested = comparison.predictions()["row"]
    return {
        "curves": curve.select("time", "estimate"),
        "incidence": curve.select("time", "estimate"),
        "exposure": {"lisinopril": HAZARD_RATIOS["lisinopril"]},
        "risk_factors": {_TERMS.get(name, name): ratio for name, ratio in HAZARD_RATIOS.items()},
        "association": dict(odds.summary().select("term", "ratio").rows()),
        "prediction": {
            "concordance": concordance(comparison.held_out.y, log_hazard[tested], cause=1).estimate
        },
    }


@dataclass(frozen=True, repr=False)
class Scorecard(Printable):
    """One estimate from each analysis of the demo, beside its truth."""

    results: Results

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        results, truth = self.results, self.results.truth
        curve, odds = results["incidence"].curve.table, results["association"].ratios()
        day = float(np.median(curve["time"]))
        best = results["prediction"].comparison.table.row(0, named=True)
        diabetes = dict(odds.filter(term="diabetes").select("method", "ratio").rows())
        rows = [
            (
                f"Risk of heart failure by {day / DAYS_PER_YEAR:.1f} years",
                results["curves"].curve().at(day)["estimate"].item(),
                np.interp(day, curve["time"], curve["estimate"]),
                np.interp(day, *truth["incidence"]),
                "chart review",
            ),
            (
                "Hazard ratio of lisinopril",
                *(results["exposure"].ratios(fit)["ratio"].item() for fit in ("crude", "adjusted")),
                truth["exposure"]["lisinopril"],
                "adjustment",
            ),
            (
                "Odds ratio of diabetes",
                diabetes["naive"],
                diabetes["pie"],
                truth["association"]["diabetes"],
                "chart review",
            ),
            (
                "Held-out concordance",
                results["prediction"].comparison.table.filter(model="age")["concordance"].item(),
                best["concordance"],
                truth["prediction"]["concordance"],
                f"{best['model']}, against age alone",
            ),
        ]
        table = pl.DataFrame(rows, ["measure", "naive", "riskset", "truth", "by"], orient="row")
        heading = (
            f"{results['cohort']}\n\nEstimates beside the truth; the chart review is simulated too"
        )
        return heading, table.with_columns(pl.selectors.float().round(3))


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


def _true_outcome(cohort: Cohort, onset: pl.Series) -> Outcome:
    """The outcome as it would be if heart failure were coded on the day it began, and only then."""
    end = pl.col("observation_end")
    table = cohort.table.select(
        time=(pl.min_horizontal(onset, end) - pl.col("index_date")).dt.total_days(),
        event=pl.when(onset <= end).then(1).when(pl.col("death_date") <= end).then(2).otherwise(0),
    )
    return outcome(table["time"], table["event"])
