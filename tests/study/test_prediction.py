"""What a comparison shares, and how a stored model reads new patients."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.cohort import CohortRules, FeatureColumn, FeatureRules, OutcomeRules
from riskset.core.table_options import TableOptions
from riskset.report.figures import svg
from riskset.report.sections.prediction import figures
from riskset.study.prediction.apply import StoredPredictor
from riskset.study.prediction.explanation import explain
from riskset.study.prediction.findings import ModelComparison
from riskset.study.prediction.new_records import predict_for_records
from riskset.study.prediction.recipe import Recipe
from riskset.study.prediction.screening import check_predictors
from riskset.study.sharing.disclosure import Disclosure
from tests.cli.test_study import riskset
from tests.models.test_contract import cohort
from tests.study.records import simulated

X, Y = cohort(300)
X = X.with_columns(treated=pl.Series(["No", "Yes"]).gather(np.arange(300) // 2 % 2))
TEST = np.arange(300) % 2 == 0


def shared(X=X, y=Y, horizon=2, explained=False):
    found = rs.compare(["cox"], X, y, horizon=horizon, cause=1, split=TEST, n_resamples=20)
    explanation = explain(found, X, {}, None, 0) if explained else None
    part = ModelComparison(found, "then", explanation).shareable(Disclosure())
    return found, json.loads(json.dumps(part, default=pl.DataFrame.to_dicts))


def test_a_calibration_curve_stops_short_of_the_few_most_extreme_patients():
    found, part = shared()
    risk = found.predictions()["risk"].sort()
    drawn = [point["predicted"] for point in part["calibration"]["cox"]["curve"]]
    assert risk[4] <= min(drawn) < max(drawn) <= risk[-5]


@pytest.mark.parametrize(("later", "shown"), [(2, False), (20, True)])
def test_the_few_events_after_the_horizon_do_not_follow_by_subtraction(later, shown):
    y = rs.outcome(np.where(Y["event"] == 0, 9, Y["time"]), Y["event"])
    horizon = np.unique(y["time"][TEST & (y["event"] == 1)])[-later - 1]
    part = shared(y=y, horizon=horizon)[1]
    assert bool(part["decision_curve"]) == bool(part["calibration"]["cox"]["groups"]) == shown


def test_awkward_names_stay_text_and_a_rare_code_is_not_shown():
    name, level = "<b>age</b> $x^2$ " + "long " * 40, "</text><script> $5 and $6, or more"
    ward = np.where(X["flag"] == 1, level, "other")
    stage = np.where(np.arange(300) < 3, 2, 1 + 2 * (X["lab"].fill_null(0) > 0).to_numpy())
    part = shared(pl.DataFrame({name: X["age"], "ward": ward, "stage": stage}), explained=True)[1]
    points = {own["variable"]: own["points"] for own in part["explanation"]["dependence"]}
    assert [point["value"] for point in points["stage"]] == [1, 3]
    drawn = svg(figures(part)["dependence"], "dependence")
    assert "&lt;b&gt;age&lt;/b&gt; $x^2$ long" in drawn
    assert "&lt;/text&gt;&lt;script&gt;…" in drawn
    assert "<script" not in drawn


@pytest.fixture(scope="module")
def predictor():
    return StoredPredictor(rs.Cox(missing="indicator", cause=1).fit(X, Y), Recipe(), {"risk": 2})


def predict(predictor, folder, table):
    table.write_csv(folder / "new.csv")
    roles = dict.fromkeys(("time", "event", "entry", "censored", "cause"))
    return predictor.on_table(folder / "new.csv", TableOptions(), None, **roles)


@pytest.mark.parametrize(
    "change",
    [
        {"flag": pl.col("flag").replace_strict({0: "no", 1: "Y"})},
        {"flag": pl.col("flag") == 1, "treated": pl.col("treated") == "Yes"},
        {"treated": (pl.col("treated") == "Yes").cast(int)},
        {"smoking": pl.col("smoking").str.to_uppercase()},
        {"unused": pl.Series(["stray", *map(str, range(299))])},
    ],
)
def test_a_table_spelt_another_way_gives_the_same_risks(predictor, tmp_path, change):
    risks = predict(predictor, tmp_path, X.with_columns(**change).rename(str.upper))
    np.testing.assert_allclose(risks.table["risk"], predictor.model.predict_risk(X, 2)[:, 0])


def test_missing_columns_and_other_codings_are_named(predictor, tmp_path):
    with pytest.raises(rs.InputError, match="lacks 2 columns that the model needs: 'lab', 'flag'"):
        predict(predictor, tmp_path, X.drop("lab", "flag"))
    with pytest.raises(rs.InputError, match="'flag' held 0 and 1 in training, but has 'F'"):
        predict(predictor, tmp_path, X.with_columns(flag=pl.lit("F")))
    with pytest.warns(rs.RisksetWarning, match="'flag' was never other than 0 or 1"):
        risks = predict(predictor, tmp_path, X.with_columns(pl.col("flag") + 1, lab=None))
    assert "No row has a value of 'lab'." in risks.notes


def test_yes_and_no_are_not_taken_for_two_of_three_levels(tmp_path):
    graded = X.select(grade=(pl.int_range(pl.len()) % 3).cast(pl.String))
    predictor = StoredPredictor(rs.Cox(cause=1).fit(graded, Y), Recipe(), {"risk": 2})
    with pytest.raises(rs.InputError, match="'yes'"):
        predict(predictor, tmp_path, pl.DataFrame({"grade": ["yes", "no"]}))


def test_a_model_from_another_study_says_how_the_records_differ(tmp_path):
    simulated(800).write(tmp_path)
    file = tmp_path / "new.toml"
    file.write_text(
        'records = { format = "table", path = "." }\n'
        'cohort.index = ["I10"]\noutcome = { name = "any name", event = ["I50*"] }'
    )
    recipe = Recipe(
        cohort=CohortRules(index=["I10"]),
        outcome=OutcomeRules(event=["I50*"]),
        features=FeatureRules(named={"flag": ["M10"]}),
        columns=(
            FeatureColumn(name="age", label="age", kind="age"),
            FeatureColumn(name="flag", label="flag", kind="named"),
        ),
    )
    model = rs.Cox(cause=1).fit(X.select("age", "flag"), Y)
    own = StoredPredictor(model, Recipe.read(recipe.stored(), file), {"risk": 2})
    notes = str(predict_for_records(own, file))
    assert "No patient has a record for 'flag'" in notes
    assert "The file's" not in notes
    other = recipe.model_copy(update={"outcome": OutcomeRules(event="death")})
    assert "[outcome] is not the model's" in str(
        predict_for_records(replace(own, recipe=other), file)
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [("--named age", "--named does not apply to 'forest'"), ("--age age", "--age applies only")],
)
def test_an_option_that_no_chosen_model_uses_is_refused(tmp_path, words, message):
    X.with_columns(time=Y["time"], event=Y["event"] == 1).write_csv(tmp_path / "table.csv")
    usual = "--time time --event event --horizon 2 --models forest"
    done = riskset(
        "compare", tmp_path / "table.csv", *f"{usual} {words}".split(), "--out", tmp_path
    )
    assert done.exit_code == 2
    assert message in done.stderr


def test_on_the_scale_of_age_the_year_of_birth_is_a_fair_predictor():
    rng = np.random.default_rng(0)
    entry, years = rng.uniform(40, 90, 500), rng.exponential(10, 500).clip(max=5)
    y = rs.outcome(entry + years, years < 5, entry)
    check_predictors(pl.DataFrame({"born": (2010 - entry).round()}), y)
    with pytest.raises(rs.InputError, match="gives the time of the event away"):
        check_predictors(pl.DataFrame({"days": 365 * years}), y)


def test_horizons_in_any_order_and_at_the_rounded_end_of_follow_up_are_sound():
    model, y = (
        rs.Cox(cause=1, missing="indicator").fit(X, Y),
        rs.outcome(Y["time"].clip(max=0.3), Y["event"]),
    )
    predictor = StoredPredictor(model, Recipe(), {"late": 0.1 + 0.2, "soon": 0})
    risks = predictor.risks(X)
    assert len(replace(predictor, horizons={"late": 0.1 + 0.2}).validate(X, risks[["late"]], y)[1])


def test_a_number_in_training_may_have_leading_zeros(predictor, tmp_path):
    clean = X[:2].with_columns(age=pl.Series([8, 60]))
    padded = predict(predictor, tmp_path, clean.with_columns(age=pl.Series(["08", "60"])))
    assert padded.table.equals(predict(predictor, tmp_path, clean).table)


@pytest.mark.parametrize("levels", [["Low", "High"], ["Low", "low"]])
def test_new_patients_levels_are_matched_as_the_model_was_trained(tmp_path, levels):
    model = rs.Cox(cause=1).fit(pl.DataFrame({"grade": levels * 150}), Y)
    recipe = Recipe(
        cohort=CohortRules(index=["I10"]),
        outcome=OutcomeRules(event="death"),
        columns=(FeatureColumn(name="grade", label="grade", kind="static"),),
    )
    predictor = StoredPredictor(model, recipe, {"risk": 2})
    ids = {"patient_id": ["1", "2", "3"]}
    patients = pl.DataFrame(ids | {"dob": "1950-01-01", "grade": ["Low", "low", "low"]})
    patients.write_csv(tmp_path / "patients.csv")
    pl.DataFrame(ids | {"time": "2020-01-01", "code": "I10"}).write_csv(tmp_path / "events.csv")
    (file := tmp_path / "new.toml").write_text('records = { format = "table", path = "." }')
    meant = pl.DataFrame({"grade": ["Low", *["low" if "low" in levels else "Low"] * 2]})
    for risks in predict_for_records(predictor, file), predict(predictor, tmp_path, patients):
        np.testing.assert_allclose(risks.table["risk"], model.predict_risk(meant, 2)[:, 0])
