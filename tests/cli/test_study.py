import json

import polars as pl
import pytest
from typer.testing import CliRunner

from riskset.cli import app
from tests.study.records import simulated

RECORDS = '[records]\nformat = "table"\npath = "."\n'
RULES = '[cohort]\nindex = { codes = ["I10"] }\n[outcome]\nevent = { codes = ["I50*"] }\n'


def riskset(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture
def study(tmp_path):
    simulated(90).write(tmp_path)
    (tmp_path / "study.toml").write_text(RECORDS + RULES)
    return tmp_path / "study.toml"


def test_codes_needs_only_the_records_section(study):
    study.write_text(RECORDS)
    patients = simulated(90).events.filter(code="I50.9")["patient_id"].n_unique()
    row = riskset("codes", study, "heart fail").stdout.splitlines()[-1].split()
    assert row[:6] == ["condition", "ICD10", "I50.9", "Heart", "failure", str(patients)]
    assert "No code or description" in riskset("codes", study, "zebra").stdout


def test_cohort_writes_the_same_table_as_csv_or_parquet(study, tmp_path):
    for name in "cohort.csv", "cohort.parquet":
        assert "No index code" in riskset("cohort", study, "--out", tmp_path / name).stdout
    table = pl.read_csv(tmp_path / "cohort.csv", try_parse_dates=True)
    assert table.columns[:5] == ["patient_id", "index_date", "entry", "time", "event"]
    assert table.rows() == pl.read_parquet(tmp_path / "cohort.parquet").rows()


def test_bad_input_exits_with_2_and_writes_nothing(study, tmp_path):
    study.write_text(RECORDS + RULES.replace("I50*", "I50"))
    done = riskset("run", study, "--out", tmp_path / "out")
    assert done.exit_code == 2
    assert "I50.9" in done.stderr
    assert "Traceback" not in done.output
    assert not (tmp_path / "out").exists()


def test_the_demo_will_not_overwrite_a_real_study(study):
    assert "new or empty folder" in riskset("demo", "--out", study.parent).stderr
    assert study.read_text() == RECORDS + RULES


def test_the_demo_finds_the_drugs_true_effect(tmp_path):
    done = riskset("demo", "--out", tmp_path, "--patients", 3000)
    assert done.exit_code == 0, done.output
    exposure = json.loads((tmp_path / "results.json").read_text())["exposure"]
    (crude,), (adjusted,) = exposure["ratios"].values()
    assert adjusted["ratio_lower"] < exposure["truth"]["lisinopril"] < adjusted["ratio_upper"]
    assert crude["ratio_lower"] > exposure["truth"]["lisinopril"]
    assert "Truth" in (tmp_path / "report.html").read_text()


def test_hypertension_to_stroke_in_a_synthea_export(test_data, tmp_path):
    (tmp_path / "study.toml").write_text(
        f"[records]\nformat = 'synthea'\npath = '{test_data / 'synthea_2017'}'\n"
        "[cohort]\nindex = { codes = ['38341003', '59621000'] }\n"
        "[outcome]\nevent = { codes = ['230690007', '22298006', '53741008'] }\n"
    )
    assert riskset("run", tmp_path / "study.toml", "--out", tmp_path).exit_code == 0
    document = json.loads((tmp_path / "results.json").read_text())
    assert (document["cohort"]["patients"], document["cohort"]["events"]) == (365, 79)
    assert document["title"].endswith("after hypertension")
    assert (tmp_path / "report.html").read_text().count("<svg") == 2
