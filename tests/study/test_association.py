import datetime
import json

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.report import render
from riskset.study import Results
from riskset.study.association.from_study import correct_associations
from riskset.study.association.odds_ratios import OddsRatios
from riskset.study.association.window import Window
from tests.study.records import DRUGS, HEART_FAILURE, simulated, study_of

pytestmark = pytest.mark.xdist_group("association")

PATIENTS = 2_500
NAMED = {"named": {"diabetes": {"codes": ["E11*"]}}}
PRIORS = {"sensitivity": "beta(66, 34)", "specificity": "beta(490, 10)"}
SHEET = {"horizon": "4y", "reviews": "sheet.csv"}


def tiny_study(folder, lives):
    """A life is the days from the index date to the data cut, the outcome and death."""
    cut, patients, events = datetime.date(2020, 1, 1), [], []
    for k, (until, coded, died) in enumerate(lives):
        index = cut - datetime.timedelta(until)
        coded, died = (day and index + datetime.timedelta(day) for day in (coded, died))
        patients.append((k, datetime.date(1950, 1, 1), died))
        events += [(k, index, "I10"), *([(k, coded, "I50")] if coded else [])]
    pl.DataFrame(patients, ["patient_id", "birth_date", "death_date"], orient="row").write_parquet(
        folder / "patients.parquet"
    )
    pl.DataFrame(events, ["patient_id", "time", "code"], orient="row").write_parquet(
        folder / "events.parquet"
    )
    return rs.Study.from_dict(HEART_FAILURE | {"follow_up": {"end": cut}}, folder)


def test_staying_in_the_window_never_depends_on_the_outcome_or_on_death(tmp_path):
    lives = {
        (100, None, None): (True, False),
        (100, 100, None): (True, True),
        (200, 101, None): (True, False),
        (100, 20, 30): (True, True),
        (100, None, 30): (True, False),
        (99, None, None): (False, False),
        (99, 20, None): (False, True),
        (99, None, 30): (False, False),
    }
    cohort = tiny_study(tmp_path, lives).cohort()
    window = Window.of(cohort, 100, seed=0)
    assert list(zip(window.kept, window.flagged, strict=True)) == list(lives.values())
    assert list(window.left_out.values()) == [0, 3]
    with pytest.raises(rs.InputError, match="0 patients could be followed for 1 year"):
        Window.of(cohort, 365.25, seed=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def study(folder):
    return study_of(folder, PATIENTS, features=NAMED, exposure={"groups": DRUGS}, association=SHEET)


@pytest.fixture(scope="module")
def truth(study):
    """Whether heart failure truly began within the window."""
    onset = study.cohort().align(simulated(PATIENTS).truth)["heart_failure"]
    return ((onset - study.cohort().table["index_date"]).dt.total_days() <= 1461).fill_null(False)


@pytest.fixture(scope="module")
def sheet(study, truth, folder):
    answers = study.cohort().table.select("patient_id", had_event_by_fixed_date=truth.cast(pl.Int8))
    return study.review(200, folder / "blank.csv", screen_negatives=400).update(
        answers.cast(pl.String), on="patient_id"
    )


def corrected(study, sheet, **changes):
    sheet.write_csv(study.settings.association.reviews)
    return correct_associations(study.data, study.settings.association.model_copy(update=changes))


def test_the_sheet_recovers_the_true_accuracy_through_its_design(study, truth, sheet):
    ratios = corrected(study, sheet)
    kept, flagged = ratios.window.kept, ratios.window.flagged
    actual = flagged.filter(kept & truth).mean(), 1 - flagged.filter(kept & ~truth).mean()
    accuracy = ratios.association.accuracy
    assert (abs(accuracy["fitted"] - pl.Series(actual)) < 2.5 * accuracy["expected_sd"]).all()
    assert ratios.association.terms == [
        "intercept",
        "exposure[lisinopril]",
        "age",
        "sex[M]",
        "diabetes",
    ]

    table = study.cohort().align(
        sheet.select(
            "patient_id", "sampling_probability", chart=pl.col("had_event_by_fixed_date").cast(int)
        )
    )
    table = table.hstack(study.features().select("age", "sex", "diabetes")).with_columns(
        group=study.data.group, flagged=flagged
    )
    by_hand = rs.corrected_association(
        table.filter(kept),
        outcome="flagged",
        predictors=["group", "age", "sex", "diabetes"],
        reviewed="chart",
        sampling_probability="sampling_probability",
        interval="wald",
    )
    np.testing.assert_allclose(
        ratios.association.summary()["ratio"], by_hand.summary()["ratio"], rtol=1e-6
    )


def test_the_sheet_of_incidence_serves_if_it_has_answers_at_the_fixed_date(study, sheet, folder):
    changes = {"reviews": None, "interval": "wald", **PRIORS}
    settings = study.settings.association.model_copy(update=changes)
    for written, used in (sheet, True), (sheet.drop("had_event_by_fixed_date"), False):
        written.write_csv(folder / "shared.csv")
        ratios = correct_associations(study.data, settings, shared_sheet=folder / "shared.csv")
        assert bool(ratios.association.reviewed) == used


def test_without_screen_negatives_sensitivity_needs_a_prior(study, sheet):
    positives = sheet.filter(screen=1)
    with pytest.raises(rs.InputError, match=r"sensitivity needs a prior.*both sides of the screen"):
        corrected(study, positives)
    ratios = corrected(study, positives, sensitivity=PRIORS["sensitivity"], interval="wald")
    assert ratios.charts[1].sum() == 0
    assert "sensitivity rests on its prior" in repr(ratios)


def test_deleting_unanswered_rows_is_the_same_as_leaving_them_blank(study, sheet):
    read = (pl.col("screen") == 1) | (pl.int_range(pl.len()).over("screen") < 60)
    blanked = sheet.with_columns(pl.when(read).then("had_event_by_fixed_date"))
    first, second = (
        corrected(study, edited, interval="wald").association.accuracy["fitted"]
        for edited in (blanked, sheet.filter(read))
    )
    np.testing.assert_allclose(first, second)


def test_the_sheet_of_another_outcome_in_the_same_cohort_is_refused(study, sheet):
    """Its patients and windows fit, but it calls screen-negative some who have these codes."""
    other = sheet.with_columns(pl.col("screen").reverse())
    with pytest.raises(rs.InputError, match="another study's"):
        corrected(study, other)


def test_with_neither_priors_nor_charts_it_says_what_to_do(study, sheet):
    with pytest.raises(rs.InputError, match="needs a prior for both"):
        corrected(study, sheet, reviews=None, specificity=0.99)
    with pytest.raises(rs.InputError, match=r"No screen-positive .* has an answer"):
        corrected(study, sheet.with_columns(had_event_by_fixed_date=None))


def test_a_mistyped_prior_is_refused_when_the_file_is_read():
    with pytest.raises(rs.InputError, match=r"\[association\] specificity: .*Did you mean 'beta'"):
        rs.Study.from_dict(
            HEART_FAILURE | {"association": {"horizon": "1y", "specificity": "bet(9, 1)"}}
        )


def test_a_run_reports_naive_beside_corrected_with_priors_by_group(tmp_path):
    by_sex = {"sensitivity": {"F": "uniform(0.5, 0.7)", "M": 0.7}, "by": "sex"}
    study = study_of(tmp_path, 1_200, association={"horizon": "4y", **PRIORS, **by_sex})
    results = study.run()
    document = results.shareable()["association"]
    assert document["patients"] + document["left_out"][0]["patients"] == len(study.cohort())
    age = document["fits"]["pie"][0]
    assert age["label"] == "age, per 10"
    assert age["ratio"] == pytest.approx(
        results["association"].association.summary()["ratio"][1] ** 10
    )
    assert age["ratio"] > document["fits"]["naive"][0]["ratio"] > 1
    assert [row["expected"] for row in document["accuracy"]][::2] == [0.6, 0.7]


def shared(data, predictors, **options):
    ratios = OddsRatios.fit(data, "flagged", predictors, {}, interval="wald", **options)
    return Results("Test", {"association": ratios}).shareable()


def test_a_naive_fit_with_priors_is_never_called_corrected():
    data = rs.simulate.misclassified_cohort(500)
    page = render(shared(data, ["x1"], method="naive", sensitivity=0.85, specificity=0.9))
    assert "At fixed accuracy" in page
    assert ">Corrected<" not in page


def test_a_level_with_few_cases_is_hidden_with_one_more_to_cover_it():
    data = rs.simulate.misclassified_cohort(600).sort("flagged")
    site = ["<tiny>"] * 9 + ["a", "a", "a", "b", "b", "c"] * 98 + ["<tiny>"] * 3
    document = shared(
        data.with_columns(site=pl.Series(site)), ["x1", "site"], sensitivity=0.9, specificity=0.95
    )
    part = document["association"]
    assert part["hidden_terms"] == ["site: c against a", "site: <tiny> against a"]
    assert {row["term"] for rows in part["fits"].values() for row in rows} == {"x1", "site[b]"}
    page = render(document)
    assert "&lt;tiny&gt;" in page
    assert "<tiny>" not in page


def test_a_level_that_one_patient_has_is_not_named():
    note = pl.Series(["P0017", "P0018", *["none"] * 498])
    data = rs.simulate.misclassified_cohort(500).with_columns(note=note)
    document = shared(data, ["x1", "note"], sensitivity=0.85, specificity=0.9)
    assert document["association"]["hidden_terms"] == ["note: some levels"]
    assert "P001" not in json.dumps(document) + render(document)


def test_a_small_count_of_charts_hides_the_accuracy_that_would_give_it_away():
    data = rs.simulate.misclassified_cohort(2_000)
    rank = pl.int_range(pl.len()).over("flagged", "truth")
    wanted = pl.when(pl.col("flagged") == pl.col("truth")).then(40).otherwise(3)
    part = shared(
        data.with_columns(chart=pl.when(rank < wanted).then("truth")), ["x1"], reviewed="chart"
    )["association"]
    assert part["charts"][:2] == [[None, None, 43], [None, None, 43]]
    assert part["accuracy"] == []
    assert {point["sensitivity"] for point in part["over_accuracy"]["points"]} == {0.6, 0.8, 1}


def test_so_does_a_small_count_of_charts_within_one_group():
    data = rs.simulate.misclassified_cohort(2_000).with_columns(site=pl.int_range(2_000) % 2)
    rank = pl.int_range(pl.len()).over("flagged", "truth", "site")
    wanted = pl.when(pl.col("flagged") == pl.col("truth")).then(40).otherwise(3)
    data = data.with_columns(chart=pl.when(rank < wanted).then("truth"))
    part = shared(data, ["x1"], reviewed="chart", by="site")["association"]
    assert (part["charts"][0], part["accuracy"]) == ([80, 6, 86], [])


def test_so_do_a_few_flagged_in_a_group_whose_expected_specificity_is_cut_to_fit_them():
    data = rs.simulate.misclassified_cohort(1_000).sort("flagged")
    data = data.with_columns(site=pl.Series([1] * 97 + [2] * 900 + [1] * 3))
    priors = {"sensitivity": 0.85, "specificity": {1: "uniform(0.9, 1)", 2: 0.9}}
    part = shared(data, ["x1"], by="site", **priors)["association"]
    assert (part["accuracy"], part["over_accuracy"]) == ([], None)


def test_charts_are_not_counted_if_that_leaves_a_few_flagged_patients_unreviewed():
    data = rs.simulate.misclassified_cohort(500).sort("flagged")
    data = data.with_columns(chart=pl.when(pl.int_range(500).is_between(100, 497)).then("truth"))
    document = shared(data, ["x1"], reviewed="chart")
    assert (document["association"]["charts"], document["association"]["accuracy"]) == (None, [])
    assert "specificity are hidden" in render(document)


def test_a_few_flagged_patients_give_no_ratios():
    data = rs.simulate.misclassified_cohort(300).with_columns(flagged=pl.int_range(300) < 3)
    document = shared(data, ["x1"], sensitivity=0.8, specificity=1)
    assert (document["association"]["flagged"], document["association"]["fits"]) == (None, {})
    assert "too few patients" in render(document)


def test_a_runaway_and_the_truth_reach_the_page():
    data = rs.simulate.misclassified_cohort(1_000, (0, 1, 0)).with_columns(
        x2=pl.int_range(1_000) < 100
    )
    data = data.with_columns(
        flagged=pl.when("x2").then(pl.int_range(1_000) < 6).otherwise("flagged")
    )
    document = shared(data, ["x1", "x2"], sensitivity=0.85, specificity=0.85)
    json.dumps(document, allow_nan=False)
    document["association"]["truth"] = {"x1": np.e}
    page = render(document)
    assert "<td>no finite estimate</td>" in page
    assert page.count(">Truth<") == 2
