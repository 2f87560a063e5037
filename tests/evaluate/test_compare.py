from datetime import date, timedelta

import joblib
import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import riskset as rs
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
    assert found.table.select("concordance", "auc").row(0) == pytest.approx((0.5, 0.5))


def test_columns_chosen_from_the_data_are_chosen_on_training_rows():
    seen = []
    compare(X=lambda rows: seen.append(rows) or X)
    assert seen
    assert all(np.array_equal(rows, np.flatnonzero(~TEST)) for rows in seen)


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
