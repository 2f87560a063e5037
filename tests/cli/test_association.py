import json

import polars as pl
import pytest
from typer.testing import CliRunner

import riskset as rs
from riskset.cli import app

PRIORS = ("--sensitivity", "beta(86, 16)", "--specificity", "uniform(0.85, 0.95)")


@pytest.fixture(scope="module")
def data():
    cohort = rs.simulate.misclassified_cohort(600, x_sd=1)
    return cohort.with_columns(
        site=pl.Series(["a", "b: annex"] * 300),
        chart=pl.when(pl.int_range(600) < 250).then("truth"),
    )


@pytest.fixture
def association(data, tmp_path):
    words = pl.col("flagged", "chart").replace_strict({0: "no", 1: "Yes"}, default=None)
    data.with_columns(words).write_csv(tmp_path / "table.csv")

    def run(*options):
        fixed = [
            tmp_path / "table.csv",
            "--outcome",
            "Flagged",
            "--predictors",
            "x1",
            "--out",
            tmp_path / "out",
        ]
        return CliRunner().invoke(app, ["association", *map(str, fixed), *options])

    return run


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        (
            PRIORS,
            {"sensitivity": rs.priors.beta(86, 16), "specificity": rs.priors.uniform(0.85, 0.95)},
        ),
        (("--reviewed", "chart"), {"reviewed": "chart"}),
        (("--method", "naive"), {"method": "naive"}),
        (
            (
                "--by",
                "site",
                "--sensitivity",
                "a:0.8",
                "--sensitivity",
                "b: annex:0.9",
                "--specificity",
                "0.9",
            ),
            {"by": "site", "sensitivity": {"a": 0.8, "b: annex": 0.9}, "specificity": 0.9},
        ),
    ],
)
def test_it_writes_what_the_library_finds(association, data, tmp_path, options, arguments):
    done = association(*options)
    assert done.exit_code == 0, done.output
    expected = rs.corrected_association(data, outcome="flagged", predictors=["x1"], **arguments)
    written = json.loads((tmp_path / "out" / "results.json").read_text())["association"]
    (row,) = written["fits"][written["method"]]
    assert row["ratio_upper"] == pytest.approx(expected.summary()["ratio_upper"][1])
    assert f"{row['ratio']:.2f} (" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "sensitivity needs a prior"),
        (("--sensitivity", "85", "--specificity", "90"), "neither a proportion"),
        ((*PRIORS, "--sensitivity", "0.8"), "once for each group"),
        ((*PRIORS, "--by", "place"), "no column 'place'"),
        ((*PRIORS, "--reviewed", "site"), "Write yes or no"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(association, tmp_path, options, message):
    done = association(*options)
    assert (done.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert message in done.stderr
