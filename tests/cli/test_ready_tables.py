"""A ready table as people save it gives the clean table's result, or says how to."""

import json
import re

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from riskset.cli import app

ASSOCIATION = "association --outcome died --predictors age,treated --method naive"
INCIDENCE = "incidence --follow-up days --label died --screen screen --method ipcw"
COMPARE = "compare --time days --event died --horizon 400 --models cox --split random"

_random = np.random.default_rng(0)
CLEAN = pl.DataFrame(
    {
        "pid": range(1, 301),
        "age": _random.integers(20, 90, 300),
        "treated": _random.choice(["no", "yes"], 300),
        "days": _random.integers(10, 990, 300),
        "died": _random.integers(0, 2, 300),
        "screen": 1,
    }
)


@pytest.fixture
def run(tmp_path):
    """The results, or the message."""

    def invoke(command, table):
        table.write_csv(path := tmp_path / "table.csv")
        done = CliRunner().invoke(app, [*command.split(), str(path), "--out", str(tmp_path / "o")])
        assert done.exit_code in (0, 2), done.exception
        if done.exit_code:
            return done.stderr
        results = json.loads((tmp_path / "o" / "results.json").read_text())
        return results[command.split()[0].replace("compare", "cohort")]

    return invoke


def padded(name, width):
    return pl.col(name).cast(pl.String).str.zfill(width)


def test_case_does_not_split_a_level(run):
    treated = pl.when(pl.col("pid") % 3 == 0).then(pl.col("treated").str.to_titlecase())
    mixed = CLEAN.with_columns(treated.otherwise("treated"))
    assert run(ASSOCIATION, mixed) == run(ASSOCIATION, CLEAN)
    assert len(run(f"{ASSOCIATION} --keep-case treated", mixed)["fits"]["naive"]) == 4


@pytest.mark.parametrize("command", [ASSOCIATION, INCIDENCE])
def test_a_repeated_id_is_refused(run, command):
    again = pl.concat([CLEAN, CLEAN[:2].with_columns(pl.col("days") + 1)])
    assert re.search(r"'pid' repeats .*rows 302, 303 of.*Keep one row", run(command, again))
    assert "'No' repeats" in run(f"{command} --id no", again.rename({"pid": "No"}))
    families = CLEAN.with_columns(pid=pl.col("pid") // 2, person="pid")
    assert run(f"{command} --id person", families) == run(command, CLEAN)


@pytest.mark.parametrize("command", [ASSOCIATION, INCIDENCE, COMPARE])
def test_copied_rows_are_refused_without_ids(run, command):
    assert "Remove the copies" in run(command, pl.concat([CLEAN, CLEAN]).drop("pid"))
    numbered = CLEAN.with_columns(study=pl.format("S{}", "pid")).drop("pid")
    assert "row 302 of" in run(command, pl.concat([numbered, numbered[:1]]))


def test_patients_may_be_alike_or_lack_an_id(run):
    expected = run(ASSOCIATION, CLEAN)
    assert run(ASSOCIATION, CLEAN.select("age", "treated", "died")) == expected
    assert run(ASSOCIATION, CLEAN.with_columns(pid=pl.lit("NA"))) == expected


@pytest.mark.parametrize("command", [INCIDENCE, COMPARE])
def test_times_and_events_may_have_leading_zeros(run, command):
    zeros = CLEAN.with_columns(padded("days", 4), padded("died", 2))
    assert run(command, zeros) == run(command, CLEAN)


def test_an_event_may_be_named_with_its_zeros(run):
    zeros = CLEAN.with_columns(padded("died", 2))
    assert run(f"{COMPARE} --censored 00 --cause 01", zeros)["events"] == CLEAN["died"].sum()


@pytest.mark.parametrize("command", [ASSOCIATION, f"{INCIDENCE} --baseline age", COMPARE])
def test_leading_zeros_in_a_predictor_are_named(run, command):
    assert "'age' has leading zeros" in run(command, CLEAN.with_columns(padded("age", 3)))


def test_codes_that_are_mostly_not_numbers_may_have_leading_zeros(run):
    codes = [*(f"0{n}" for n in range(380, 402)), *(f"V{n}" for n in range(10, 38))]
    table = CLEAN.with_columns(diagnosis=pl.Series(codes * 6))
    assert "'diagnosis'" in run(COMPARE, table)["design"]["Predictors"]


def test_an_outcome_coded_1_and_2(run):
    reviewed = CLEAN.with_columns(chart=pl.when(pl.col("pid") % 2 == 0).then("died"))
    coded = reviewed.with_columns(pl.col("died") + 1)
    assert "'1', '2'. Say which means yes, with --positive" in run(ASSOCIATION, coded)
    assert "--positive is one" in run(f"{ASSOCIATION} --positive 3", coded)
    assert run(f"{ASSOCIATION} --positive 2", coded) == run(ASSOCIATION, CLEAN)
    command = "association --outcome died --predictors age --reviewed chart"
    for table in coded, coded.with_columns(pl.col("chart") + 1):
        assert run(f"{command} --positive 2", table) == run(command, reviewed)


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        (INCIDENCE, "screen", "row 2 of .* 0 for the rest"),
        (INCIDENCE, "days", "row 2 of"),
        (ASSOCIATION, "died", "row 2 of"),
    ],
)
def test_an_empty_cell_is_found_by_its_row_in_the_file(run, command, name, message):
    table = CLEAN.with_columns(pl.when(pl.col("pid") > 1).then(name))
    assert re.search(message, run(command, table))
