import warnings
from datetime import date, timedelta

import joblib
import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import riskset as rs
from riskset.evaluate import scoring
from riskset.evaluate.lineup import PAPER
from riskset.evaluate.splits import TRAINING, resolve_split
from tests.models.test_contract import cohort

X, Y = cohort(900)
TEST = np.arange(len(Y)) % 3 == 0
COX = {"all": rs.Cox(missing="indicator"), "age": rs.Cox(formula="age")}


def compare(models=COX, X=X, y=Y, **options):
    return rs.compare(
        models, X, y, **{"horizon": 2, "cause": 1, "split": TEST, "n_resamples": 30} | options
    )


def test_every_estimate_is_that_of_the_public_metric_on_the_test_rows():
    model = rs.Cox(missing="indicator", cause=1).fit(X.filter(~TEST), Y[~TEST])
    times, y = np.linspace(0, 2, 11), Y[TEST]
    risks = model.predict_risk(X.filter(TEST), times)
    risk, row = risks[:, -1], compare().table.row(0, named=True)
    by_hand = {
        "model": "all",
        "concordance": rs.concordance(y, risk, cause=1).estimate,
        "uno": rs.uno_concordance(y, risk, 2, cause=1).estimate,
        "auc": rs.time_dependent_auc(y, risk, 2, cause=1).estimate,
        "brier": rs.brier_score(y, risk, 2, cause=1).estimate,
        "integrated_brier": rs.integrated_brier_score(y, risks, times, cause=1).estimate,
        "calibration": rs.calibration(y, risk, 2, cause=1).score,
    }
    assert {key: row[key] for key in by_hand} == pytest.approx(by_hand)


def test_resampled_errors_agree_with_the_jackknife_and_differences_are_paired():
    found = compare(COX | {"twin": COX["all"]}, n_resamples=300)
    jackknife = rs.concordance(Y[TEST], found.predictions("all")["score"], cause=1).se
    # 300 resamples give a standard error to about 4%.
    assert found.metrics.filter(model="all", metric="concordance")["se"].item() == pytest.approx(
        jackknife, rel=0.15
    )
    behind = (
        found.differences("all")
        .filter(metric="concordance")
        .rows_by_key("model", named=True, unique=True)
    )
    assert behind["twin"]["lower"] == behind["twin"]["upper"] == 0
    assert behind["age"]["upper"] < 0


def test_nothing_about_other_test_patients_reaches_any_standard_model():
    models = rs.standard_models(["paper", "coxnet"])
    assert set(PAPER) < set(models)
    X, y, test = cohort(360)[0], cohort(360)[1], TEST[:360]
    changed = pl.Series(test & (np.arange(360) >= 60))
    other_X, other_y = cohort(360, seed=5)
    other_X = X.select(
        pl.when(changed).then(other_X[c] * 3 if c == "lab" else other_X[c]).otherwise(X[c])
        for c in X.columns
    )
    first = compare(models, X, y, split=test, n_resamples=20)
    second = compare(
        models, other_X, np.where(changed, other_y, y), split=test, n_resamples=20, n_jobs=1
    )
    for name in models:
        before, after = (found.predictions(name)["risk"] for found in (first, second))
        np.testing.assert_allclose(before[:20], after[:20], rtol=1e-9, err_msg=name)
        assert not before.equals(after)


def test_selection_among_noise_does_not_flatter():
    rng = np.random.default_rng(0)
    noise, y = (
        rng.normal(size=(300, 400)),
        rs.outcome(rng.exponential(size=300), rng.random(300) < 0.7),
    )
    model = rs.SelectedModel(rs.Cox(), n_variables=15)
    found = rs.compare({"selected": model}, noise, y, horizon=1, n_resamples=30)
    assert "cross-validation" in found.split.description
    assert found.models["selected"].score(noise, y) > 0.62
    assert found.table["lower"].item() < 0.5 < found.table["upper"].item()


def test_a_horizon_before_any_training_event_does_not_tie_the_ranking():
    first = Y["time"][Y["event"] == 1].min()
    test = TEST | (Y["time"] == first)
    found = compare(split=test, horizon=first)
    assert found.predictions()["risk"].max() == 0
    assert found.table["concordance"][0] == pytest.approx(
        compare(split=test).table["concordance"][0], abs=0.01
    )


def test_patients_scored_by_different_fits_are_never_compared():
    # Holding out the site with more events lowers the risks for it, which pooling would punish.
    site = (Y["event"] == 1) ^ (np.arange(len(Y)) % 4 == 0)
    flat = {"flat": rs.AgeCurves()}
    found = compare(flat, X.with_columns(age=50.0), split=rs.split_by_site(site))
    assert found.table.select("concordance", "uno", "auc").row(0) == pytest.approx((0.5,) * 3)
    assert found.table["slope"].item() is None


def test_the_slope_by_site_is_that_within_the_sites():
    rng = np.random.default_rng(0)
    site, x = np.arange(3000) % 3, rng.normal(size=(3000, 1))
    y = rs.outcome(rng.exponential(6 / np.exp(0.6 * x[:, 0] + 0.6 * (site - 1))), np.ones(3000))
    found = compare({"cox": rs.Cox()}, x, y, split=rs.split_by_site(site), n_resamples=20)
    risk = found.predictions()["risk"].to_numpy()
    within = np.mean([rs.calibration(y[site == k], risk[site == k], 2).slope for k in range(3)])
    assert found.table["slope"].item() == pytest.approx(within, abs=0.1)
    assert rs.calibration(y, risk, 2).slope < within - 0.3


def test_a_true_model_has_slope_1_however_the_sites_differ_in_case_mix():
    rng, site = np.random.default_rng(0), np.arange(3000) % 3
    x = rng.normal(size=3000) + 2 * (site - 1)
    y = rs.outcome(rng.exponential(10 / np.exp(0.7 * x)), np.ones(3000))
    found = compare({"cox": rs.Cox()}, x[:, None], y, split=rs.split_by_site(site), n_resamples=20)
    assert found.table["slope"].item() == pytest.approx(1, abs=0.12)


def test_too_few_events_to_tune_an_elastic_net_are_refused_before_any_fit():
    y = rs.outcome(np.arange(1, 101), (np.arange(100) % 8 == 0) & (np.arange(100) < 96))

    def never(training):
        raise AssertionError("A fit began.")

    with pytest.raises(rs.InputError, match=r"'coxnet' chooses .* 10 folds .* only 9 training"):
        compare(["cox", "coxnet"], never, y, split="cv", horizon=50)
    fixed = {"net": rs.CoxNet(penalty=0.001)}
    assert compare(fixed, X["age"][:100].to_frame(), y, split="cv", horizon=50).best == "net"


def test_a_site_without_events_is_tested_and_leaves_no_measure_undefined():
    site = np.where((Y["event"] == 0) & TEST, 2, np.arange(len(Y)) % 2)
    found = compare({"cox": COX["all"]}, split=rs.split_by_site(site))
    assert np.isfinite(found.metrics.drop("model", "metric").to_numpy()).all()
    assert found.importance(n_repeats=2).table["importance"].is_finite().all()


def test_resampling_part_of_many_patients_gives_the_errors_of_them_all(monkeypatch):
    monkeypatch.setattr(scoring, "_ENOUGH_PATIENTS", 150)
    monkeypatch.setattr(scoring, "_ENOUGH_CASES", 10)
    found = compare({"cox": COX["all"]}, split=0.7, n_resamples=80)
    whole = rs.concordance(found.held_out.y, found.predictions()["score"], cause=1)
    row = found.metrics.row(0, named=True)
    assert row["estimate"] == pytest.approx(whole.estimate)
    assert row["se"] == pytest.approx(whole.se, rel=0.25)  # Unscaled, it would be twice as large.


def test_patients_may_all_enter_after_time_zero():
    y = rs.outcome(Y["time"] + 1, Y["event"], np.ones(len(Y)))
    late, plain = compare(y=y, horizon=3).table, compare().table
    for metric in "concordance", "uno", "auc", "brier", "slope":
        assert late[metric].to_list() == pytest.approx(plain[metric].to_list())
    # The integral starts at the first exit.
    assert late["integrated_brier"][0] == pytest.approx(plain["integrated_brier"][0], rel=0.03)


def test_a_column_constant_or_collinear_in_one_fold_is_named_once_and_the_fits_carry_on():
    site = np.arange(len(Y)) % 3
    table = X.select("age", local=(site == 0) * X["flag"].to_numpy(), twin=2 * pl.col("age"))
    models = {"cox": rs.Cox(), "net": rs.CoxNet(penalty=0.01)}
    with pytest.warns(rs.RisksetWarning) as heard:
        found = compare(models, table, split=rs.split_by_site(site), n_jobs=2)
    (message,) = (str(warning.message) for warning in heard)
    assert message.startswith("In a fit of 'cox': Not estimable: 'local', 'twin'.")
    assert (found.table["lower"] > 0.6).all()
    with pytest.warns(rs.RisksetWarning, match="Not estimable: 'twin'"):
        assert found.models["cox"].aliased_ == ("twin",)


def test_comparing_leaves_the_warning_filters_as_they_were():
    before = list(warnings.filters), warnings.showwarning
    compare({"tuned": rs.TunedModel(COX["age"], {"ridge": [0, 1]}, n_jobs=2)}, n_jobs=2)
    assert (warnings.filters, warnings.showwarning) == before


def test_the_imputer_is_refitted_in_each_fold_without_test_rows_or_outcome():
    site = np.arange(len(Y)) % 2
    model = make_pipeline(rs.ChainedImputer(1, n_iter=1), rs.Cox(cause=1))
    found = compare({"imputed": model}, split=rs.split_by_site(site)).predictions()
    for k in range(2):
        imputer = rs.ChainedImputer(1, n_iter=1).fit(X.filter(site != k))
        cox = rs.Cox(cause=1).fit(imputer.transform(X.filter(site != k)), Y[site != k])
        by_hand = cox.predict_risk(imputer.transform(X.filter(site == k)), 2)[:, 0]
        np.testing.assert_allclose(found.filter(fold=k)["risk"], by_hand)


def test_the_times_that_compare_chooses_stay_inside_follow_up():
    # The 30th event, at which risks would rank patients, comes after the training patients end.
    events = np.flatnonzero(Y["event"] == 1)
    events = events[np.argsort(Y["time"][events])]
    event = np.where(np.isin(np.arange(len(Y)), events[20:-10]), 0, Y["event"])
    test = TEST | (Y["time"] > 2)
    found = compare({"age": COX["age"]}, y=rs.outcome(Y["time"], event), split=test, horizon=1)
    assert Y["time"][events[-1]] > found.models["age"].max_time_
    assert (found.held_out.times[0], found.held_out.times[-1]) == (0, 1)
    assert found.table["concordance"].item() > 0.5


def test_columns_chosen_from_the_data_are_chosen_on_training_rows():
    seen = []
    compare(X=lambda rows: seen.append(rows) or X)
    (rows,) = seen  # Once for both models.
    assert np.array_equal(rows, np.flatnonzero(~TEST))


def test_matrices_and_pipelines_are_accepted():
    numbers = X.select("age", "flag")
    models = {"binned": make_pipeline(rs.Discretizer(4), rs.Cox())}
    tables = [
        compare(models, own).table
        for own in (numbers.to_pandas(), sparse.coo_array(numbers.to_numpy()))
    ]
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("split", ["random", "cv", 0.25])
def test_a_split_keeps_each_patient_whole_and_shares_out_the_events(split):
    patient = np.arange(len(Y)) // 3
    for fold in resolve_split(split, Y, 1, patient, 0).folds:
        assert (fold.reshape(-1, 3) == fold[::3, None]).all()
        share = {"random": 1 / 3, "cv": 1 / 5}.get(split, split)
        assert (fold[Y["event"] == 1] == 0).mean() == pytest.approx(share, abs=0.04)


def test_a_patient_repeated_in_the_sequences_stays_on_one_side():
    patient = np.arange(len(Y)) // 3
    stacked = rs.simulate.visit_sequences(len(Y) // 3, visits=2)[patient]
    fold = compare(split="random", sequences=stacked).split.folds[0]
    assert (fold == fold[3 * patient]).all()


def test_splits_by_time_and_site():
    days = [date(2020, 1, 1) + timedelta(day) for day in (5, 0, 3, 1, 4, 2)]
    assert (rs.split_by_time(days).folds[0] == 0).tolist() == [
        True,
        False,
        False,
        False,
        True,
        False,
    ]
    assert (rs.split_by_time(days, date(2020, 1, 4)).folds == 0).sum() == 3
    assert (rs.split_by_time(days, "2020-01-04").folds == 0).sum() == 3
    assert rs.split_by_time([2019, 2020], 2019.5).folds.tolist() == [[TRAINING, 0]]
    for dates, first in (days, 2020), ([2019, 2020], days[0]), (days, "04/01/2020"):
        with pytest.raises(rs.InputError, match="like the split's dates"):
            rs.split_by_time(dates, first)
    assert rs.split_by_site([1.0, 2.0], 1).folds.tolist() == [[0, TRAINING]]
    assert rs.split_by_site(["b", "a", "b"], "b").folds.tolist() == [[0, TRAINING, 0]]
    found = compare(split=rs.split_by_site(np.arange(len(Y)) % 4))
    assert found.predictions()["fold"].to_list() == (np.arange(len(Y)) % 4).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(len(Y)) // 2}, "parts a patient's rows"),
        ({"split": Y["event"] == 0}, "both need events"),
        ({"split": "cv", "y": rs.outcome(Y["time"], np.arange(len(Y)) < 3)}, "too few for 5 folds"),
        ({"horizon": 50}, "Among the test patients.*choose a horizon"),
        ({"horizon": 0}, "No test patient has the event by the horizon 0"),
        ({"split": TEST | (Y["time"] > 1.5)}, "training patients can end as early"),
        ({"split": 3}, "split must be"),
        ({"split": "time"}, "pass split=split_by_time"),
        ({"random_state": None}, "random_state must be"),  # Resamples would not be paired.
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"models": [rs.Cox()]}, "Give each estimator a name"),
        ({"models": {"bins": rs.Discretizer()}}, "must be an estimator with predict_risk"),
        ({"models": ["coxnett"]}, "Did you mean 'coxnet'"),
        (
            {"models": {"plain": rs.Cox()}},
            "'plain', on the training patients: Column 'lab' is missing",
        ),
        ({"models": {"other": rs.Cox(cause=2)}}, "different causes"),
        ({"models": ["lstm"]}, "sequences="),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        compare(**options)


def test_a_dask_cluster_gives_the_same_comparison():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config("dask"):
            remote = compare(split="cv").metrics
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] >= 30
    np.testing.assert_allclose(remote["lower"], compare(split="cv").metrics["lower"], rtol=1e-9)


def test_a_patient_entered_twice_does_not_narrow_the_errors_that_are_not_resampled():
    twice = np.repeat(np.arange(len(Y)), 2)
    once, again = compare(), compare(X=X[twice], y=Y[twice], split=TEST[twice], groups=twice)
    own = pl.col("metric").is_in(["uno", "integrated_brier"])
    np.testing.assert_allclose(*(found.metrics.filter(own)["se"] for found in (once, again)), 0.01)


def test_unos_c_within_strata_has_no_pair_across_them():
    stratum, risk = np.arange(len(Y)) % 3, X["age"].to_numpy()
    plain, shifted = (
        rs.uno_concordance(Y, score, 2, cause=1, strata=stratum)
        for score in (risk, risk + 1000 * stratum)
    )
    assert (plain.estimate, plain.se) == pytest.approx((shifted.estimate, shifted.se))
    across = rs.uno_concordance(Y, stratum, 2, cause=1)
    assert plain.pairs == pytest.approx(across.tied_score)
