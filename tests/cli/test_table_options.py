"""The commands on a ready table read it as its user says."""

import json
import re

import polars as pl
import pytest
from typer.testing import CliRunner

import riskset as rs
from riskset.cli import app


@pytest.fixture
def run(tmp_path):
    def invoke(command, table, options):
        table.write_csv(tmp_path / "table.csv", null_value="unknown")
        files = [str(tmp_path / "table.csv"), "--out", str(tmp_path / "out")]
        return CliRunner().invoke(app, [command, *files, *options.split()])

    return invoke


def test_association(run, tmp_path):
    stages = ["2", "3", "10", "4a"]
    data = rs.simulate.misclassified_cohort(400, x_sd=1).with_columns(
        x1=pl.when(pl.int_range(400) >= 60).then("x1"),
        stage=pl.Series(stages * 100, dtype=pl.Enum(stages)),
    )
    model = "--outcome flagged --predictors x1,stage --categories stage --method naive"
    assert re.search("--missing.*--categories", run("association", data, model).output)
    assert "--gaps indicator" in run("association", data, f"{model} --missing unknown").output
    done = run("association", data, f"{model} --missing unknown --gaps indicator")
    assert done.exit_code == 0, done.output
    expected = rs.corrected_association(
        data, outcome="flagged", predictors=["x1", "stage"], method="naive", missing="indicator"
    )
    written = json.loads((tmp_path / "out" / "results.json").read_text())["association"]
    ratios = [row["ratio"] for row in written["fits"]["naive"]]
    assert ratios == pytest.approx(expected.summary()["ratio"][1:].to_list())


def test_incidence(run):
    rows = pl.int_range(300, eager=True)
    data = pl.select(years=1 + rows / 100, label=pl.when(rows % 2 == 0).then(rows % 7 < rows / 75))
    roles = "--follow-up years --label label --method ipcw"
    assert "'unknown' in 150 rows" in run("incidence", data, roles).output
    stray = data.with_columns(years=pl.when(rows > 0).then("years"))
    assert run("incidence", stray, roles).output.endswith("no value under --missing.\n")
    done = run("incidence", data, f"{roles} --missing unknown")
    assert done.exit_code == 0, done.output
