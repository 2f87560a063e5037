import errno
import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.report import render
from riskset.study.description.curves import CodedIncidence
from riskset.study.description.quality import DataQuality
from riskset.study.results import Results, StoredModel
from riskset.study.review.draw import draw_sheet
from riskset.study.sharing.disclosure import Disclosure
from tests.study.records import DRUGS, HEART_FAILURE, simulated, study_of

pytestmark = pytest.mark.xdist_group("study")

NAMED = {"diabetes": {"codes": ["E11*"]}, "egfr": {"codes": ["33914-3"], "take": "latest"}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    return study_of(folder, features={"named": NAMED}, exposure={"groups": DRUGS})


@pytest.fixture(scope="module")
def results(study):
    return study.run()


def test_the_adjusted_ratio_is_that_of_a_cox_model_made_by_hand(study, results):
    truth = study.cohort().align(simulated(800).truth)
    X = study.features().select("age", "sex", "diabetes", "egfr").with_columns(truth["lisinopril"])
    fit = rs.Cox(missing="indicator", cause=1).fit(X, study.cohort().outcome).summary()
    (shown,) = results.shareable()["exposure"]["ratios"]["adjusted"]
    assert shown["label"] == "lisinopril against amlodipine"
    for key in "ratio", "ratio_lower", "p":
        assert shown[key] == pytest.approx(fit[key][-1], rel=1e-6)


def test_a_ratio_is_for_the_step_in_its_label(results):
    age = results.shareable()["risk_factors"]["terms"][0]
    assert age["label"] == "age, per 10"
    assert age["ratio"] == pytest.approx(np.exp(10 * results["risk_factors"].ratios.model.coef_[0]))


def test_standardised_differences_by_hand(study, results):
    treated = (study.data.group == "lisinopril").to_numpy()
    table = results["baseline"].table.filter(pl.col("level").is_null(), group="lisinopril")
    smd = dict(table.select("variable", "smd").rows())
    for name, ddof in ("age", 1), ("diabetes", 0):
        values = study.features()[name].to_numpy()
        one, other = values[treated], values[~treated]
        spread = np.sqrt((one.var(ddof=ddof) + other.var(ddof=ddof)) / 2)
        assert smd[name] == pytest.approx((one.mean() - other.mean()) / spread)


def test_shared_curves_are_exact_at_their_points_with_enough_events_between(study, results):
    document, y = results.shareable(), study.cohort().outcome
    members = {name: (study.data.group == name).to_numpy() for name in DRUGS}
    for curve in document["curves"]["curves"][0], *document["exposure"]["curves"]:
        own = y[members.get(curve["name"], slice(None))]
        points = pl.DataFrame(curve["points"])
        exact = rs.cumulative_incidence(own).at(points["time"])
        np.testing.assert_allclose(points["estimate"], exact["estimate"], rtol=1e-9)
        so_far = [
            ((own["event"] == 1) & (own["time"] <= t)).sum() for t in (*points["time"], np.inf)
        ]
        assert len(points) > 5
        assert not set(np.diff(so_far)) & {1, 2, 3, 4}


def counts_in(value, key=None):
    if isinstance(value, dict):
        return [n for name, item in value.items() if name != "codes" for n in counts_in(item, name)]
    if isinstance(value, list):
        return [n for item in value for n in counts_in(item, key)]
    return (
        [value] if key in ("patients", "events", "count", "counts", "excluded", "remaining") else []
    )


@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
@pytest.mark.parametrize("patients", [14, 30, 90])
def test_a_small_study_shares_no_small_count_and_no_id(tmp_path, patients):
    study_of(tmp_path, patients, exposure={"groups": DRUGS}).run().write(tmp_path / "out")
    texts = [(tmp_path / "out" / name).read_text() for name in ("results.json", "report.html")]
    counts = counts_in(json.loads(texts[0]))
    assert None in counts
    assert not set(counts) & {1, 2, 3, 4}
    assert not any(re.search(r"P\d{7}", text) for text in texts)


def test_held_out_concordance_is_chance_when_only_noise_is_fitted(tmp_path):
    records = simulated(800)
    noise = {
        f"noise{j}": column for j, column in enumerate(np.random.default_rng(0).random((40, 800)))
    }
    replace(records, patients=records.patients.with_columns(**noise)).write(tmp_path)
    study = rs.Study.from_dict(
        HEART_FAILURE | {"risk_factors": {"variables": list(noise)}}, tmp_path
    )
    found = study.run()["risk_factors"]
    assert found.ratios.model.score(study.features(), study.cohort().outcome) > 0.6
    assert found.concordance.lower < 0.5 < found.concordance.upper


def test_adjusting_for_the_exposure_itself_is_refused(tmp_path):
    study = study_of(
        tmp_path, features={"named": {"drug": DRUGS["lisinopril"]}}, exposure={"groups": DRUGS}
    )
    with pytest.raises(rs.InputError, match="tell which group a patient is in"):
        study.run()


def test_an_empty_cohort_is_explained_by_its_attrition(tmp_path):
    study = study_of(tmp_path, 30, cohort={"index": {"codes": ["I10"]}, "min_age": 120})
    assert study.cohort().table.is_empty()
    with pytest.raises(rs.InputError, match=r"(?s)No patient qualifies.*Younger than 120"):
        study.run()


def test_users_text_stays_text_in_the_report(tmp_path):
    name = r"<script>alert(1)</script> $\frac{$ {{ 7 * 7 }}"
    groups = {"_plain": DRUGS["amlodipine"], name: DRUGS["lisinopril"]}
    sections = {"features": {"named": {name: NAMED["diabetes"]}}, "exposure": {"groups": groups}}
    study_of(tmp_path, report={"title": name}, **sections).run().write(tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page
    assert r"<h1>&lt;script&gt;alert(1)&lt;/script&gt; $\frac{$ {{ 7 * 7 }}</h1>" in page
    assert re.search(r"<text[^>]*>&lt;script&gt;alert\(1\)&lt;/script&gt; \$\\frac", page)
    assert not re.search(r'(src|href)="(?!#)', page)


def test_a_rerun_replaces_its_own_files_only_and_a_failed_one_changes_nothing(
    results, tmp_path, monkeypatch
):
    def contents():
        return {
            str(p.relative_to(tmp_path)): p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()
        }

    brief = replace(results, parts={"cohort": results["cohort"]})
    model = StoredModel(results["risk_factors"].ratios.model)
    replace(brief, models={"old": model}).write(tmp_path)
    rs.save(model.model, tmp_path / "models" / "mine.riskset")
    renewed = replace(brief, models={"new": model})
    renewed.write(tmp_path)
    before = contents()
    assert set(before) == {
        "report.html",
        "results.json",
        "models/new.riskset",
        "models/mine.riskset",
    }

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    with pytest.raises(rs.InputError, match=rf"{tmp_path.name}.models.new\.riskset: No space left"):
        replace(renewed, title="Another").write(tmp_path)
    assert contents() == before


def test_three_groups_by_column_against_a_cox_model_made_by_hand(tmp_path):
    outcome = HEART_FAILURE["outcome"] | {"or_death": True}
    study = study_of(tmp_path, outcome=outcome, exposure={"column": "site", "reference": "south"})
    results = study.run()
    model = rs.Cox(formula="age + sex + C(site, ref='south')")
    fit = model.fit(study.features(), study.cohort().outcome).summary()[2:]
    ratios = results["exposure"].ratios()
    assert [f"site[{name}]" for name in ratios["term"]] == fit["term"].to_list()
    np.testing.assert_allclose(ratios["ratio"], fit["ratio"], rtol=1e-6)
    assert results.title == "Heart failure or death after essential hypertension"


def test_the_report_says_when_late_entry_makes_a_curve_unreliable():
    y = rs.outcome(np.r_[10, np.arange(101, 200)], np.ones(100, int), np.r_[0, np.full(99, 100)])
    with pytest.warns(rs.RisksetWarning, match="Late entry"):
        results = Results("Late", {"curves": CodedIncidence(y, {1: "outcome"})}).shareable()
    assert "very few patients were at risk" in render(results)


@pytest.mark.parametrize("code", ["Z720", "z72*"])
def test_a_code_spelt_otherwise_is_pointed_out_though_others_in_its_set_match(tmp_path, code):
    study = study_of(tmp_path, 90, features={"named": {"risky": {"codes": ["E11*", code]}}})
    with pytest.warns(rs.RisksetWarning, match=rf"'Z72.0' did not count as '{re.escape(code)}'"):
        (caution,) = study.cohort().cautions
    assert code in caution
    assert "Z72.0" not in caution  # One patient alone may have it, and the report is shared.


def test_a_count_of_all_the_records_does_not_give_away_a_small_exclusion():
    counts = {"patients taken to be alive": 102, "repeats": 60, "undated": 105}
    shown = DataQuality(counts, {}, cohort_size=100).shareable(Disclosure())["records"]
    assert [row["count"] for row in shown] == [None, 60, 105]


def test_a_set_may_list_both_spellings_and_codes_that_never_occur(tmp_path):
    study = study_of(tmp_path, 90, outcome={"event": ["Z720", "Z72.0", "z72*", "Q99.9"]})
    assert not study.cohort().cautions


def test_follow_up_that_favours_the_dead_is_named_in_the_terminal_and_the_report(tmp_path):
    results = study_of(tmp_path, 30, follow_up={"until": "last_visit"}).run()
    assert "overstates mortality" in str(results)
    assert "overstates mortality" in results.shareable()["cohort"]["cautions"][0]


def test_the_report_shows_names_as_they_were_written(tmp_path):
    study = study_of(
        tmp_path,
        outcome={"event": ["I50*"], "name": "nyha failure"},
        features={"named": {"bmi": {"codes": ["39156-5"], "take": "latest"}}},
    )
    page = render(study.run().shareable())
    assert "<td>bmi</td>" in page
    assert not re.search("Bmi|Nyha", page)


@pytest.mark.parametrize("baseline", [None, [], ["age", "diabetes"], ["condition/ICD10/E11.9"]])
def test_a_review_draws_the_same_charts_from_only_the_features_that_it_needs(tmp_path, baseline):
    incidence = {"baseline": baseline}
    study = study_of(tmp_path, features={"named": NAMED}, incidence=incidence)
    sheet = study.review(30)
    assert ("data" in vars(study)) == ("/" in str(baseline))
    assert sheet.equals(draw_sheet(study.data, 30, study.settings.incidence, None))


def test_a_model_gets_no_code_that_repeats_a_named_feature(tmp_path):
    prediction = {"horizon": "3y", "models": ["boost"], "split": "random"}
    study = study_of(tmp_path, features={"named": NAMED}, prediction=prediction)
    names = study.run().models["boost"].model.feature_names_in_
    copy, other = "measurement/LOINC/33914-3", "measurement/LOINC/39156-5"
    assert study.features()[copy].equals(study.features()["egfr"])
    assert {"egfr", copy, other} & set(names) == {"egfr", other}
