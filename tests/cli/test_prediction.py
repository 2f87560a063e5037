import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import riskset as rs
from tests.cli.test_study import RECORDS, RULES, riskset
from tests.models.test_contract import cohort
from tests.study.records import simulated

pytestmark = pytest.mark.xdist_group("prediction")

OUTCOME = ("--time", "days", "--event", "status")


def table(seed=0):
    X, y = cohort(400, seed)
    status = pl.Series(["alive", "stroke", "died"]).gather(y["event"])
    return X.with_columns(days=y["time"], status=status, ID=pl.format("00{}", pl.int_range(400)))


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    table().write_csv(folder / "table.csv")
    words = [
        "--censored",
        "alive",
        "--cause",
        "stroke",
        "--horizon",
        "2",
        "--models",
        "age,cox",
        "--split",
        "random",
    ]
    done = riskset("compare", folder / "table.csv", *OUTCOME, *words, "--out", folder)
    assert done.exit_code == 0, done.output
    return folder


def test_compare_gives_what_python_gives_and_leaves_the_id_out(compared):
    document = json.loads((compared / "results.json").read_text())
    X, y = cohort(400)
    by_hand = rs.compare(["cox"], X, y, horizon=2, cause=1, split="random").table
    assert document["cohort"]["events"] == (y["event"] == 1).sum()
    found = document["prediction"]["models"]["cox"]["concordance"]
    assert list(found.values()) == pytest.approx(by_hand.row(0)[1:4])
    assert document["prediction"]["explanation"]["importance"][0]["variable"] == "age"
    assert rs.load(compared / "models" / "cox.riskset").variables_ == tuple(X.columns)


def test_predict_keeps_ids_and_validates_when_told_the_outcome(compared, tmp_path):
    model, new, out = (
        compared / "models" / "cox.riskset",
        tmp_path / "new.csv",
        tmp_path / "risks.csv",
    )
    table(1).rename({"age": "Age "}).write_csv(new, separator=";", decimal_comma=True)
    done = riskset(
        "predict", model, new, "--out", out, *OUTCOME, "--censored", "alive", "--cause", "stroke"
    )
    X, y = cohort(400, 1)
    risk, written = (
        rs.load(model).predict_risk(X, 2)[:, 0],
        pl.read_csv(out, schema_overrides={"ID": pl.String}),
    )
    assert written["ID"].equals(table()["ID"])
    np.testing.assert_allclose(written["risk"], risk)
    assert f"{rs.concordance(y, risk, cause=1).estimate:.4g}" in done.stdout


def test_predict_points_to_units_that_are_not_those_of_training(compared, tmp_path):
    new = table(1).with_columns(pl.col("age") * 12 + 800, pl.col("days") / 365)
    new.write_csv(tmp_path / "new.csv")
    words = compared / "models/cox.riskset", tmp_path / "new.csv", "--out", tmp_path / "risks.csv"
    assert "Most risks are 0 or 1" in riskset("predict", *words).stderr
    done = riskset("predict", *words, *OUTCOME, "--censored", "alive", "--cause", "stroke")
    assert "Convert it if its unit differs" in done.stderr


def test_an_unseen_category_is_an_error_unless_allowed(compared, tmp_path):
    table().with_columns(smoking=pl.lit("pipe")).write_parquet(tmp_path / "new.parquet")
    words = (
        "predict",
        compared / "models" / "cox.riskset",
        tmp_path / "new.parquet",
        "--out",
        tmp_path / "risks.csv",
    )
    assert "'pipe'" in riskset(*words).stderr
    assert not (tmp_path / "risks.csv").exists()
    assert riskset(*words, "--unknown", "missing").exit_code == 0


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        ({}, "", "Say which means censored"),
        ({"status": 1 + pl.int_range(400) % 2}, "", "holds 1, 2 and no 0"),
        ({}, "--censored alive", "event of interest, with --cause"),
        (
            {"days": pl.when(pl.int_range(400) != 7).then("days")},
            "",
            r"'days' is empty in 1 row \(row 9 ",
        ),
        ({"status": pl.int_range(400) % 2}, "--split site", "--split-by"),
        (
            {"months": (30 * pl.col("days")).round()},
            "--censored alive --cause stroke",
            "'months' gives the time of the event away",
        ),
        ({}, "--decimal x", "decimal cannot be 'x'"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, change, words, message):
    table().with_columns(**change).write_csv(tmp_path / "table.csv")
    done = riskset(
        "compare",
        tmp_path / "table.csv",
        *OUTCOME,
        *words.split(),
        "--horizon",
        2,
        "--out",
        tmp_path / "out",
    )
    assert done.exit_code == 2
    assert re.search(message, done.stderr)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    simulated(800).write(folder)
    prediction = '[prediction]\nhorizon = "3y"\nmodels = ["cox"]\nsplit = "time"\n'
    (folder / "study.toml").write_text(RECORDS + RULES + prediction)
    study = rs.Study.from_file(folder / "study.toml")
    results = study.run()
    results.write(folder)
    return folder, study, results


def test_a_study_tests_on_its_latest_patients_and_words_its_codes(trained):
    folder, study, results = trained
    tested, dates = (
        results["prediction"].comparison.predictions()["row"],
        study.cohort().table["index_date"],
    )
    assert (
        dates[tested].min()
        > dates.filter(~pl.int_range(len(dates), eager=True).is_in(tested.implode())).max()
    )
    assert "Type 2 diabetes" in (folder / "report.html").read_text().partition('id="prediction"')[2]
    assert not re.search(rb"P\d{7}", (folder / "models" / "cox.riskset").read_bytes())


def test_new_records_without_follow_up_get_the_risks_of_the_study(trained, tmp_path):
    folder, study, results = trained
    tested = results["prediction"].comparison.predictions()
    patients = study.cohort().table[tested["row"]].select("patient_id", "index_date")
    records = simulated(800)
    history = records.events.join(patients, "patient_id").filter(
        pl.col("time") <= pl.col("index_date")
    )
    replace(
        records, events=history.drop("index_date"), patients=records.patients.drop("death_date")
    ).write(tmp_path)
    (tmp_path / "new.toml").write_text(RECORDS)
    done = riskset(
        "predict",
        folder / "models" / "cox.riskset",
        tmp_path / "new.toml",
        "--out",
        tmp_path / "risks.csv",
    )
    assert "Not validated" in done.stdout, done.output
    written = pl.read_csv(tmp_path / "risks.csv")
    assert written["patient_id"].equals(patients["patient_id"])
    np.testing.assert_allclose(written["risk"], tested["risk"])


def test_new_records_with_outcomes_validate_the_model(trained, tmp_path):
    simulated(900, 7).write(tmp_path)
    (tmp_path / "new.toml").write_text(RECORDS + RULES)
    words = "--out", tmp_path / "risks.parquet", "--horizon", "1y,3y"
    done = riskset("predict", trained[0] / "models" / "cox.riskset", tmp_path / "new.toml", *words)
    assert float(re.search(r"1,095 +concordance +(\S+)", done.stdout)[1]) > 0.55
    written = pl.read_parquet(tmp_path / "risks.parquet")
    assert (written["risk_1y"] < written["risk_3y"]).all()


def compare(folder, frame, *words):
    frame.write_csv(folder / "table.csv")
    usual = (
        "--censored",
        "alive",
        "--cause",
        "stroke",
        "--horizon",
        2,
        "--models",
        "cox",
        "--split",
        "random",
    )
    return riskset("compare", folder / "table.csv", *OUTCOME, *usual, *words, "--out", folder)


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        ({"last": pl.min_horizontal("days", 3)}, "", "'last' mostly repeats the follow-up"),
        ({"kind": pl.when(pl.col("status") == "stroke").then(1 + pl.col("age"))}, "", "tells who"),
        ({"ended": pl.col("status") != "alive"}, "", "'ended' tells who had the event"),
        ({"name": pl.format("Name{}x", pl.int_range(400) // 2)}, "", "like a name"),
        ({}, "--cause alive", "'alive' means censored"),
        ({}, "--named days", "another part to play"),
        ({"ID": pl.int_range(400) // 2, "from": pl.col("days") / 2}, "--entry from", "start-stop"),
    ],
)
def test_what_would_leak_is_refused(tmp_path, change, words, message):
    done = compare(tmp_path, table().with_columns(**change), *words.split())
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_serial_number_is_no_predictor_and_one_patients_rows_show_no_level(tmp_path):
    row, rarity = pl.int_range(400), pl.when(pl.col("ID") == 0).then(pl.lit("Progeria"))
    frame = (
        table()
        .sort("days")
        .with_columns(number=3 * row, ID=pl.when(row < 8).then(0).otherwise(row))
    )
    common = (
        pl.when(pl.col("age") > pl.col("age").median())
        .then(pl.lit("old"))
        .otherwise(pl.lit("young"))
    )
    frame = frame.with_columns(dx=rarity.otherwise(common)).drop("age")
    assert "Not used to predict: 'ID', 'number'" in compare(tmp_path, frame).stdout
    text = (tmp_path / "results.json").read_text()
    assert json.loads(text)["cohort"]["patients"] == 393
    assert '"young"' in text
    assert "Progeria" not in text


def test_with_few_events_by_the_horizon_only_concordance_is_shared(tmp_path):
    third = table().filter(status="stroke")["days"].sort()[2]
    done = compare(tmp_path, table(), "--horizon", third, "--split", "cv")
    assert "imprecise" in done.stdout, done.output
    found = json.loads((tmp_path / "results.json").read_text())["prediction"]
    assert found["models"]["cox"]["concordance"]["lower"] > 0.5
    assert not {"auc", "brier", "observed_expected"} & set(found["models"]["cox"])
    assert not found["calibration"]


def test_a_model_saved_from_python_reads_categories_as_a_file_spells_them(tmp_path):
    X, y = cohort(200)
    X = X.select("age", old=pl.col("age") > pl.col("age").median(), dose=pl.format("{}.0", "flag"))
    model = rs.Cox(strata="old", cause=2).fit(X, y)
    rs.save(model, tmp_path / "cox.riskset")
    typed = X.with_columns(pl.col("dose").str.replace(".", ",", literal=True))
    typed.to_pandas().to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    paths = tmp_path / "cox.riskset", tmp_path / "new.csv", "--out", tmp_path / "risks.csv"
    assert "risk of cause 2" in riskset("predict", *paths, "--horizon", 2).stdout
    np.testing.assert_allclose(pl.read_csv(paths[-1])["risk"], model.predict_risk(X, 2)[:, 0])
