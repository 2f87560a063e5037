"""Files, cohorts and commands."""

import io
import re
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

import riskset as rs
from benchmarks.scaling.steps import HORIZON, TIED, call, table
from riskset import cohort as rules
from riskset.cli import app
from riskset.cohort.sequences import build_sequences
from riskset.cohort.stages import StageRules, build_transitions
from riskset.core.export import write_table
from riskset.core.tables import read_table
from riskset.records import RecordsSettings, open_records
from riskset.study.review.sheet import ANSWER, blank_sheet, read_reviews, write_sheet

STUDY = """
records = { format = "table", path = "records" }
cohort = { index = ["I10"], washout = "1y" }
outcome = { event = ["I50*"] }
features.named = { diabetes = ["E11*"] }
incidence = { screen = ["R06.0", "4603"] }
prediction = { horizon = "5y", models = ["cox"] }
"""


def table_files(n, kind):
    rows = table(n, kind).rows
    with tempfile.TemporaryDirectory() as folder:
        for name in "table.csv", "table.parquet":
            path = Path(folder) / name
            yield f"write {name}", partial(write_table, rows, path)
            yield f"read {name}", partial(read_table, path)


def cohorts(n, _):
    with tempfile.TemporaryDirectory() as folder:
        rs.simulate.records(n).write(folder)
        records = open_records(RecordsSettings(format="table", path=folder))
        outcome = rules.OutcomeRules(event=["I50*"])
        strict = rules.CohortRules(
            index=["8480-6"], confirm_within="2y", washout="1y", when_eligible=True
        )
        gaps = rules.FollowUpRules(until="last_visit", grace="1y", gap="2y")
        yield (
            "build_cohort, every rule",
            partial(rules.build_cohort, records, strict, outcome, gaps),
        )
        cohort = rules.build_cohort(records, rules.CohortRules(index=["I10"]), outcome)
        drugs = rules.ExposureRules(groups={"lisinopril": ["29046"], "amlodipine": ["17767"]})
        stages = StageRules(stages={"3": ["N18.3*"], "4": ["N18.4"]})
        yield "quality", records.quality
        yield call(rules.find_codes, records, "heart")
        yield call(rules.build_features, records, cohort)
        yield call(build_sequences, records, cohort)
        yield call(rules.summarize_visits, records, cohort, after=0, through="observation_end")
        yield call(rules.assign_exposure, records, cohort, drugs)
        yield call(build_transitions, records, cohort, stages)


def review_sheet(n, _):
    """Four hundred answers, read back against a cohort of any size."""
    with tempfile.TemporaryDirectory() as name:
        folder, study = Path(name), Path(name, "study.toml")
        study.write_text(STUDY)
        rs.simulate.records(100).write(folder / "records")
        small = rs.Study.from_file(study).cohort()
        rows = small.table.sample(n, with_replacement=True, seed=0)
        cohort = replace(small, table=rows.with_columns(patient_id=pl.int_range(n).cast(pl.String)))
        drawn = pl.select(chosen=pl.int_range(n) < 400, sampling_probability=400 / n)
        windows, screen = pl.Series(["2010-01-02 to 2015-01-01"] * n), pl.Series([True] * n)
        sheet = blank_sheet(cohort, {ANSWER: windows}, screen, drawn)
        yield call(write_sheet, sheet.with_columns(had_event=pl.lit("no")), folder / "sheet.csv")
        yield call(read_reviews, folder / "sheet.csv", cohort, ANSWER, windows)


def command(name, *words):
    def run():
        with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
            status = app([name, *map(str, words)], standalone_mode=False)
        if status:
            raise RuntimeError(said.getvalue())

    return name, run


def study_commands(n, _):
    with tempfile.TemporaryDirectory() as name:
        folder, study = Path(name), Path(name, "study.toml")
        study.write_text(STUDY)
        yield "simulate", lambda: rs.simulate.records(n).write(folder / "records")
        yield command("codes", study, "heart")
        yield command("cohort", study, "--out", folder / "cohort.csv")
        yield command("review", study, "--charts", 20, "--out", folder / "review.csv")
        study.write_text(re.sub("incidence.*", "", STUDY))  # Nobody has filled the sheet in.
        yield command("run", study, "--out", folder)
        yield command("predict", folder / "models/cox.riskset", study, "--out", folder / "p.csv")


def table_commands(n, _):
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), Path(name, "rows.csv")
        table(n, "tied").rows.write_csv(rows)
        options = f"--time time --event event --horizon {HORIZON} --models cox --exclude true_risk"
        yield command("compare", rows, *options.split(), "--out", folder)
        yield command("predict", folder / "models/cox.riskset", rows, "--out", folder / "p.csv")
        rs.simulate.reviewed_cohort(patients=n, charts=60).table.write_csv(rows)
        options = "--follow-up follow_up --label label --screen screen --code-times code_time"
        yield command("incidence", rows, *options.split(), "--out", folder / "incidence")
        rs.simulate.misclassified_cohort(n).write_csv(rows)
        options = "--outcome flagged --predictors x1 --sensitivity beta(86,16) --specificity 0.9"
        yield command("association", rows, *options.split(), "--out", folder / "association")


JOBS = {
    "table files": (table_files, TIED),
    "cohorts": (cohorts, TIED),
    "review sheet": (review_sheet, TIED),
    "study commands": (study_commands, TIED),
    "table commands": (table_commands, TIED),
}
