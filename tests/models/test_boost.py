import sys
import tracemalloc
from unittest import mock

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.models import boost
from tests.models.tree_cases import follow, linear


def test_one_round_by_hand():
    """At 0, each side's value is its residuals over its curvature, plus the penalty.

    The risk sets of the four events have 4, 3, 2 and 1 rows. The first two rows' residuals are
    3/4 and 5/12; the curvatures are 3/16, 59/144, 95/144 and 95/144.
    """
    X, y = np.array([[1], [1], [0], [0]]), rs.outcome([1, 2, 3, 4], [1, 1, 1, 1])
    scores = rs.SurvivalBoost(1, 0.5, max_samples=1.0, penalty=1, cv=0).fit(X, y).predict(X)
    assert scores[0] - scores[2] == pytest.approx(0.5 * 7 / 6 * (144 / 230 + 144 / 334))
    assert scores.mean() == pytest.approx(0, abs=1e-7)


def test_our_arrays_predict_what_lightgbm_does():
    rng, n = np.random.default_rng(0), 3_000
    lab, flag, level = rng.normal(size=n), rng.random(n) < 0.8, rng.integers(40, size=n)
    gaps = rng.random((3, n)) < 0.2
    y = follow(lab + flag + level % 3 + gaps.T @ [1, -1, 1] - 2, rng)
    holed = np.where(gaps, np.nan, [lab, flag, level])
    X = pl.DataFrame(np.vstack([holed, lab, flag, level]).T, nan_to_null=True)
    X = X.with_columns(pl.format("level {}", name).alias(name) for name in X.columns[2::3])
    model = rs.SurvivalBoost(max_depth=5)
    binned, unordered, y, weights, _ = model._learn_bins(X, y, None, None)
    settings = model._settings(*binned.shape)
    data = boost.as_dataset(binned, unordered, settings)
    run = boost._Run(data, settings, y, 1, weights, np.zeros(n, bool))
    for _ in range(41):
        run.advance()
    run.keep()
    trees = run.trees()
    assert set(trees.columns) == set(range(6))
    np.testing.assert_allclose(trees.total(binned)[:, 0], run.scores, atol=1e-6)


def test_with_one_flag_it_converges_to_cox():
    rng = np.random.default_rng(0)
    X = rng.random((500, 1)) < 0.4
    y = follow(0.8 * X[:, 0], rng)
    low, high = rs.SurvivalBoost(300, max_samples=1.0, cv=0).fit(X, y).predict(np.array([[0], [1]]))
    assert high - low == pytest.approx(rs.Cox().fit(X, y).coef_[0], abs=1e-4)


def test_leaf_values_are_bounded_when_a_flag_separates_the_outcomes():
    X, y = (np.arange(300) < 5)[:, None], rs.outcome(np.arange(300), np.ones(300))
    model = rs.SurvivalBoost(30, 1.0, max_samples=1.0, penalty=0, cv=0).fit(X, y)
    assert np.ptp(model.trees_[0].values[:2]) == pytest.approx(2, abs=0.05)
    assert np.abs(model.trees_[0].values).max() <= 2.1
    assert np.isfinite(model.predict_risk(X, [1, 100])).all()


def test_a_large_cohort_is_sorted_once_and_needs_memory_in_proportion():
    rng, n = np.random.default_rng(0), 20_000
    X, y = rng.normal(size=(n, 2)), rs.outcome(rng.random(n), np.ones(n))
    X[::5, 0] = np.nan
    with mock.patch.object(boost, "RiskSets", wraps=boost.RiskSets) as sort:
        rs.SurvivalBoost(1).fit(X, y)
        for_one_round = sort.call_count
        tracemalloc.start()
        model = rs.SurvivalBoost(10).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert sort.call_count == 2 * for_one_round
    assert peak < 1_000 * n
    assert len(np.unique(model.predict(X[:, [0, 0]]))) <= 2 * 64


def test_it_stops_at_once_on_noise_with_few_events():
    spreads = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(300, 30)), follow(np.full(300, -2.5), rng)
        spreads.append(rs.SurvivalBoost().fit(X, y).predict(X).std())
    assert np.median(spreads) < 0.1 < 0.3 < rs.SurvivalBoost(400, cv=0).fit(X, y).predict(X).std()


def test_an_interaction_is_learned_and_curves_hold_in_new_patients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 5))
    eta = X[:, 0] * (X[:, 1] > 0) + 0.5 * np.abs(X[:, 2]) - 1
    y = follow(eta, rng)
    model = rs.SurvivalBoost().fit(X[:4_000], y[:4_000])
    assert (
        model.score(X[4_000:], y[4_000:]) > rs.concordance(y[4_000:], eta[4_000:]).estimate - 0.015
    )
    assert rs.calibration(y[4_000:], model.predict_risk(X[4_000:], 1)[:, 0], 1).mean_gap < 0.02


def test_cv_says_which_rows_are_held_out():
    X, y = linear(8_000)
    shares = [
        np.isfinite(rs.SurvivalBoost(2, cv=cv).fit(X, y).held_out_scores()).mean()
        for cv in (0, None, 3)
    ]
    assert shares == pytest.approx([0, 1 / (y["event"].sum() // 600), 1], abs=1e-3)


def test_a_loaded_model_predicts_without_lightgbm(tmp_path, monkeypatch):
    rs.save(rs.SurvivalBoost(5).fit(*linear(200)), tmp_path / "model.riskset")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert 0.4 < rs.load(tmp_path / "model.riskset").predict_risk([[0, 0, 0]], 1)[0, 0] < 0.8


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"learning_rate": 0}, "learning_rate"),
        ({"penalty": -1}, "penalty"),
        ({"max_depth": 40}, "from 1 to 12"),
        ({"cv": 1}, "folds"),
        ({"cv": "all"}, "cv"),
        ({"cv": 90}, "too few for 90 folds"),
    ],
)
def test_bad_options_are_refused(option, message):
    with pytest.raises(rs.InputError, match=message):
        rs.SurvivalBoost(**option).fit(*linear(100))


def test_sweeping_small_trees_gives_what_walking_them_does(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 3)) < 0.1, np.nan, rng.normal(size=(300, 3)))
    y = follow(np.nan_to_num(X).sum(axis=1), rng)
    monkeypatch.setattr("riskset.models.forest.trees._BLOCK_ROWS", 128)
    for model in rs.SurvivalBoost(20).fit(X, y), rs.SurvivalForest(5, 1).fit(X, y):
        found = []
        for limit in 0, 10**6:
            monkeypatch.setattr("riskset.models.forest.trees._FEW_SPLITS", limit)
            found.append(model.predict_risk(X, np.quantile(y["time"], [0.2, 0.8])))
        np.testing.assert_array_equal(*found)
        assert found[0].std() > 0.01
