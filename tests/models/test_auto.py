import numpy as np
import polars as pl
import pytest
from scipy import sparse

import riskset as rs
from riskset.models import auto
from tests.models.coxnet_cases import cohort


def bent(rows, seed, rival=0.0):
    """A U-shaped effect, an interaction and a category; and the true risk by time 1."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows))
    site = rng.choice(["north", "south", "west"], rows)
    rate = 0.3 * np.exp(0.4 * np.minimum(a**2, 5) + 0.3 * b + 0.7 * b * (site == "west"))
    other = 1e-12 + rival * np.exp(noise)
    times = np.array(
        [rng.uniform(0, 3, rows), rng.exponential(1 / rate), rng.exponential(1 / other)]
    )
    noise_seen = np.where(rng.random(rows) < 0.1, np.nan, noise)
    X = pl.DataFrame({"a": np.exp(a), "b": b, "site": site, "noise": noise_seen})
    risk = -rate / (rate + other) * np.expm1(-rate - other)
    return X, rs.outcome(times.min(axis=0), times.argmin(axis=0)), risk


@pytest.fixture(scope="module")
def fitted():
    return rs.AutoSurvival().fit(*bent(2000, 0)[:2])


def test_it_finds_curves_and_interactions_and_is_calibrated(fitted):
    X, y, truth = bent(4000, 1)
    straight = rs.CoxNet().fit(*bent(2000, 0)[:2])
    assert fitted.score(X, y) > rs.concordance(y, truth).estimate - 0.01 > straight.score(X, y)
    risk = fitted.predict_risk(X, 1)[:, 0]
    assert np.abs(risk - truth).mean() < 0.04
    assert risk.mean() == pytest.approx(truth.mean(), abs=0.02)


def test_the_weights_are_shown_and_favour_what_fits(fitted):
    weight = dict(fitted.summary().select("member", "weight").iter_rows())
    assert list(weight) == ["linear", "curved", "forest", "boost", "blend"]
    assert weight["curved"] > 2 * weight["linear"] >= 0
    assert weight["blend"] == pytest.approx(sum(weight.values()) / 2)


def test_a_wild_value_counts_as_no_more_than_an_extreme_one(fitted):
    X = bent(2, 2)[0][[0, 0]].with_columns(b=pl.Series([10.0, 1e12]))
    first, second = fitted.predict(X)
    assert first == second


def test_a_saved_model_predicts_the_same_row_by_row(fitted, tmp_path):
    X = bent(30, 2)[0]
    rs.save(fitted, tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    np.testing.assert_array_equal(
        [loaded.predict(X[k])[0] for k in range(5)], fitted.predict(X)[:5]
    )
    assert loaded.summary().equals(fitted.summary())


def test_competing_causes_give_the_true_cumulative_incidence():
    model = rs.AutoSurvival(cause=1).fit(*bent(2000, 0, rival=0.5)[:2])
    X, _, truth = bent(2000, 1, rival=0.5)
    assert np.abs(model.predict_risk(X, 1)[:, 0] - truth).mean() < 0.05
    np.testing.assert_array_equal(model.predict(X), model.predict_risk(X, model.horizon_)[:, 0])


def test_weights_and_late_entry_undo_a_biased_sample():
    X, y, truth = bent(5000, 3)
    rng = np.random.default_rng(0)
    entry = rng.uniform(-0.3, 0.7, len(y)).clip(0)
    chance = np.where(y["event"], 1, 0.4)
    kept = (entry < y["time"]) & (rng.random(len(y)) < chance)
    seen = rs.outcome(y["time"][kept], y["event"][kept], entry[kept])
    model = rs.AutoSurvival().fit(X.filter(kept), seen, 1 / chance[kept])
    assert model.predict_risk(X, 1).mean() == pytest.approx(truth.mean(), abs=0.03)


def test_noise_gives_nearly_flat_risks_even_when_patients_repeat():
    X, y = cohort(rows=150, numbers=30)
    y = np.random.default_rng(0).permutation(y)
    model = rs.AutoSurvival().fit(X.repeat(3, axis=0), y.repeat(3), groups=np.arange(150).repeat(3))
    assert model.summary()["concordance"][-1] < 0.6
    assert model.predict_risk(cohort(rows=150, numbers=30, seed=1)[0], 5).std() < 0.06


@pytest.mark.parametrize(("rows", "cases"), [(4, 2), (12, 3), (200, 6)])
def test_tiny_tables_and_few_events(rows, cases):
    X, y = cohort(rows=rows)
    y["event"] = np.arange(rows) < cases
    y["event"][-1] = 2
    risks = (
        rs.AutoSurvival(cause=1).fit(sparse.csr_array(X), y).predict_incidence(X, y["time"].max())
    )
    assert risks.mean(axis=1).min() > 0
    assert risks.sum(axis=0).max() <= 1 + 1e-12


def test_one_event_is_refused():
    X, y = cohort(rows=20)
    y["event"] = np.arange(20) == 3
    with pytest.raises(rs.InputError, match="Only 1 patient had an event"):
        rs.AutoSurvival().fit(X, y)


def test_weighing_recovers_a_known_mix_when_boosting_holds_out_only_some_rows():
    rng = np.random.default_rng(0)
    a, b, useless = rng.normal(size=(3, 20_000))
    y = rs.outcome(rng.exponential(np.exp(-a - b / 2)), np.ones(len(a)))
    boost = np.where(np.arange(len(a)) % 4, np.nan, a + b / 2)
    shares, _ = auto._weigh({"linear": a + b / 2, "forest": -a + useless}, y, np.ones(len(a)))
    np.testing.assert_allclose(shares, [1, 0], atol=0.04)
    shares, eta = auto._weigh({"linear": a, "boost": boost}, y, np.ones(len(a)))
    np.testing.assert_allclose(shares, [0, 1], atol=0.06)
    assert np.isfinite(eta).all()


def test_causes_tied_on_a_coarse_clock_give_the_cumulative_incidence():
    X, y, _ = bent(300, 0, rival=0.8)
    y = rs.outcome(np.ceil(y["time"]), y["event"])
    risk = rs.AutoSurvival(cause=1).fit(X[["b"]], y).predict_risk(X, [1, 2]).mean(axis=0)
    np.testing.assert_allclose(risk, rs.cumulative_incidence(y).at([1, 2])["estimate"], atol=0.015)


def test_the_outcome_of_a_row_of_weight_0_and_the_scale_of_weights_are_ignored():
    X, y, _ = bent(60, 0)
    weights, other = 1.0 * (np.arange(60) % 4 > 0), y.copy()
    other["time"][::4], other["event"][::4] = 0.01, 1
    one, two = rs.AutoSurvival().fit(X, y, weights), rs.AutoSurvival().fit(X, other, 64 * weights)
    np.testing.assert_allclose(one.predict_risk(X, 1), two.predict_risk(X, 1), atol=1e-10)


def test_sparse_counts_too_many_to_hold_densely_are_refused():
    X = 2.0 * sparse.eye_array(200_000, 3_000, format="csc")
    with pytest.raises(rs.InputError, match="200,000 rows by 6,000 columns"):
        rs.AutoSurvival().fit(X, rs.outcome(np.ones(200_000), np.ones(200_000)))
