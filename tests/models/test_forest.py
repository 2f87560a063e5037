import tracemalloc
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.core.risksets import RiskSets
from riskset.models.forest import growth, splits
from riskset.models.forest.bins import MISSING
from riskset.models.forest.grid import MAX_PERIODS, Grid
from riskset.models.forest.growth import CATEGORY, FLAG, NUMBER, Features, Limits, _grow
from tests.models.tree_cases import follow, linear


def scores_of(y, weights, rows):
    """The residual and expected events of `rows`, taken as one node."""
    grid, scores = Grid.lay(RiskSets(y)), np.empty((2, len(rows)), np.float32)
    steps = np.empty((grid.n_steps + 1, 3))
    splits.score_rows(rows.astype("u4"), grid.follow_up, weights.astype("f4"), steps, scores)
    return scores


def test_residuals_by_hand():
    """The hazard jumps by 1/6 at time 1, 2/4 at time 6 and 1/1 at time 9."""
    y = rs.outcome([1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1])
    residual, expected = scores_of(y, np.ones(6), np.arange(6))
    np.testing.assert_allclose(expected, np.array([1, 1, 4, 4, 4, 10]) / 6, rtol=1e-6)
    np.testing.assert_allclose(residual, np.array([5, -1, 2, 2, -4, -4]) / 6, rtol=1e-6)


@pytest.mark.parametrize(("n_times", "tolerance"), [(25, 1e-5), (5_000, 0.02)])
def test_a_nodes_residuals_are_its_own_log_rank_residuals(n_times, tolerance):
    """Exactly so with few distinct times; with more, up to the grid's coarseness."""
    rng = np.random.default_rng(0)
    time, weights = rng.integers(1, n_times, 2_000), rng.uniform(0.5, 2, 2_000)
    y = rs.outcome(time, rng.random(2_000) < 0.3, np.floor(time * rng.random(2_000) ** 3))
    node = np.flatnonzero(rng.random(2_000) < 0.4)
    exact = RiskSets(y[node], weights=weights[node], ties="breslow").evaluate(np.zeros(len(node)))
    assert np.abs(scores_of(y, weights, node)[0] - exact.gradient).mean() < tolerance


def chi_squared(right, residual, expected):
    return sum(residual[side].sum() ** 2 / expected[side].sum() for side in (right, ~right))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [FLAG, NUMBER, CATEGORY])
def test_the_split_is_the_best_of_all_that_are_allowed(kind, seed):
    rng, n = np.random.default_rng(seed), 600
    present = [0, 1] if kind == FLAG else [0, 3, 4, 9, 40, 62, MISSING]
    bins = rng.choice(present, n).astype(np.uint8)
    y = follow(rng.normal(size=64)[bins], rng)
    scores, grid = scores_of(y, np.ones(n), np.arange(n)), Grid.lay(RiskSets(y))
    if kind == NUMBER:
        tails = [present[k:-1] for k in range(1, len(present))]
        allowed = tails[:-1] + [[*tail, MISSING] for tail in tails]
    else:
        allowed = [list(s) for k in range(1, len(present)) for s in combinations(present, k)]
    best = max(chi_squared(np.isin(bins, subset), *scores) for subset in allowed)
    column = Features.of(bins[None], np.array([kind])), np.array([0])
    outcome = grid.follow_up, grid.n_steps, np.ones(n, "f4")
    tree = _grow(np.arange(n, dtype="u4"), *column, *outcome, Limits(5, 1, 1, MISSING), rng)
    found = chi_squared((tree[2][0] >> bins.astype(int)) & 1 == 1, *scores)
    assert found == pytest.approx(best, rel=1e-5)


def test_leaf_size_and_depth_are_kept():
    X, y = linear(1_000)
    assert len(np.unique(rs.SurvivalForest(1, 5, 3, max_depth=2).fit(X, y).predict(X))) == 4
    sizes = np.unique(rs.SurvivalForest(1, 40).fit(X, y).predict(X), return_counts=True)[1]
    assert sizes.min() >= 40
    assert len(sizes) > 8


def test_trying_every_split_point_finds_a_threshold_and_a_cap_does_not():
    x = np.repeat(np.arange(20.0), 50)[:, None]
    y = follow(3.0 * (x[:, 0] > 12), np.random.default_rng(0))
    cuts = [
        set(rs.SurvivalForest(20, max_splits=cap, max_depth=1).fit(x, y).trees_[0].goes_right)
        for cap in (None, 1)
    ]
    assert {int(bins) & (2**20 - 1) for bins in cuts[0]} == {2**20 - 2**13}
    assert len(cuts[1]) > 8


def test_a_useless_category_with_many_levels_does_not_outbid_a_real_effect():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"flag": rng.random(2_000) < 0.5, "site": rng.integers(60, size=2_000)})
    X = X.with_columns(site=pl.format("site {}", "site"))
    y = follow(0.45 * X["flag"].to_numpy(), rng)
    stumps = rs.SurvivalForest(50, max_features=2, max_depth=1).fit(X, y).trees_[0]
    assert (stumps.columns == 0).mean() > 0.8


def test_curves_and_the_out_of_bag_score_hold_in_new_patients():
    model, (X, y) = rs.SurvivalForest().fit(*linear(3_000, columns=12)), linear(8_000, 1, 12)
    assert model.oob_score_ == pytest.approx(model.score(X, y), abs=0.015)
    fit = rs.calibration(y, model.predict_risk(X, 1)[:, 0], 1)
    assert fit.slope == pytest.approx(1, abs=0.1)
    assert fit.mean_gap < 0.02


def test_noise_gives_nearly_the_same_risk_to_all():
    X, y = linear(600, columns=20)
    assert rs.SurvivalForest().fit(X[:, 1:], y).predict_risk(X[:, 1:], 1).std() < 0.05


def test_curves_can_cross():
    rng = np.random.default_rng(0)
    group = np.arange(6_000) % 2
    shapes, times = np.array([0.6, 2.5]), np.array([0.35, 1.3])
    onset = rng.weibull(shapes[group])
    model = rs.SurvivalForest(40).fit(group[:, None], rs.outcome(onset.clip(max=1.5), onset < 1.5))
    truth = 1 - np.exp(-(times ** shapes[:, None]))
    np.testing.assert_allclose(model.predict_risk(np.array([[0], [1]]), times), truth, atol=0.04)


def test_leaves_stay_small_and_scores_need_no_curves_however_many_times_there_are():
    X, y = linear(10_000)
    model = rs.SurvivalForest(3).fit(X, y)
    assert model.trees_[0].values.shape[1] == 2 * MAX_PERIODS
    model.predict(X[:1])
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(X)  # A curve would take 40,000 bytes a patient.


def test_a_rare_strong_flag_is_found_among_hundreds_with_rare_events():
    rng = np.random.default_rng(0)
    X = rng.random((6_000, 200)) < 0.03
    model = rs.SurvivalForest(60).fit(X, follow(2.5 * X[:, 0] - 4, rng))
    risk = model.predict_risk(np.eye(200), 1)[:, 0]
    assert risk[0] > 3 * np.median(risk)
    assert risk.argmax() == 0


def test_listing_rare_flags_changes_no_split(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((3_000, 30)) < 0.03
    y, weights = follow(X[:, :5].sum(axis=1), rng), rng.choice([0, 1, 2.5], len(X))
    listed = rs.SurvivalForest(5).fit(X, y, weights).trees_[0]
    monkeypatch.setattr(growth, "_RARE", 0)
    read = rs.SurvivalForest(5).fit(X, y, weights).trees_[0]
    assert len(listed.columns) > 50
    np.testing.assert_array_equal(listed.columns, read.columns)
    np.testing.assert_array_equal(listed.values, read.values)


def test_fewer_draws_leave_more_rows_out():
    X, y = linear(1_000)
    left_out = [
        np.count_nonzero(rs.SurvivalForest(1, max_samples=share).fit(X, y).held_out_scores())
        for share in (None, 0.2)
    ]
    np.testing.assert_allclose(left_out, 1_000 * np.exp([-1, -0.2]), atol=40)
