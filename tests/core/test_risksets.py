import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import riskset as rs
from riskset.core.risksets import TIES, RiskSets, count_up_to
from tests.curves.classic import awkward


def slow_likelihood(y, eta, weights, strata, ties):
    """The log likelihood and each row's expected events, one risk set at a time."""
    entry = y["entry"] if "entry" in y.dtype.names else -1
    events = (y["event"] == 1) & (weights > 0)
    loglik, expected = weights[events] @ eta[events], np.zeros(len(y))
    for stratum, time in set(zip(strata[events], y["time"][events], strict=True)):
        at_risk = (strata == stratum) & (entry < time) & (time <= y["time"]) & (weights > 0)
        tied = at_risk & events & (y["time"] == time)
        for turn in range(tied.sum()):
            kept = (weights * (1 - tied * (ties == "efron") * turn / tied.sum()))[at_risk]
            log_total = logsumexp(eta[at_risk], b=kept)
            loglik -= weights[tied].mean() * log_total
            expected[at_risk] += weights[tied].mean() * kept * np.exp(eta[at_risk] - log_total)
    return loglik, expected


@given(
    seed=st.integers(0, 10_000),
    ties=st.sampled_from(TIES),
    late=st.booleans(),
    n_strata=st.sampled_from([1, 3, 20]),
    spread=st.sampled_from([1, 15, 120]),
)
def test_sums_match_a_slow_twin_even_for_extreme_predictors(seed, ties, late, n_strata, spread):
    y, _, weights = awkward(seed, causes=2, late=late)
    rng = np.random.default_rng(seed)
    strata, eta = rng.integers(0, n_strata, len(y)), rng.uniform(-spread, spread, len(y))
    fit = RiskSets(y, 1, weights, strata, ties).evaluate(eta)
    loglik, expected = slow_likelihood(y, eta, weights, strata, ties)
    assert fit.loglik == pytest.approx(loglik, rel=1e-10)
    assert_allclose(fit.expected, expected, rtol=1e-9)


@pytest.mark.parametrize("giant", [40.0, -40.0, 200.0])
def test_a_late_giant_does_not_wipe_out_the_others(giant):
    # Rows 0 and 1 share the first risk set; rows 2 and 3 enter later and share the second.
    y = rs.outcome([1, 2, 5, 6], [1, 0, 1, 0], entry=[0, 0, 3, 3])
    fit = RiskSets(y).evaluate(np.array([0, 0, giant, giant]))
    assert fit.loglik == pytest.approx(2 * np.log(0.5))
    assert_allclose(fit.expected, 0.5)


@pytest.mark.parametrize("n_times", [2, 7, 8, 33])
def test_totals_of_signed_values_under_late_entry(n_times):
    rng = np.random.default_rng(n_times)
    entry = rng.integers(0, n_times, 200)
    y = rs.outcome(rng.integers(entry + 1, n_times + 1), np.ones(200), entry)
    sets = RiskSets(y)
    values = rng.normal(size=200) * 1e6 ** entry.clip(max=20)
    at_risk = (entry < sets.times[:, None]) & (sets.times[:, None] <= y["time"])
    assert_allclose(sets.totals(values)[0], at_risk @ values, rtol=1e-9)


def test_a_row_that_is_never_at_risk_has_no_say():
    y = rs.outcome([0.5, 1, 2], [0, 1, 0])
    assert RiskSets(y).evaluate(np.array([5000.0, 0, 0])).loglik == pytest.approx(np.log(0.5))


@pytest.mark.parametrize("ties", TIES)
def test_gradient_and_curvature_match_finite_differences(ties):
    y, eta, weights = awkward(1, n=30, late=True)
    sets = RiskSets(y, 1, weights, np.arange(30) % 2, ties)
    fit, h = sets.evaluate(eta), 1e-4
    up, down = (np.array([sets.evaluate(eta + d).loglik for d in s * np.eye(30)]) for s in (h, -h))
    assert_allclose(fit.gradient, (up - down) / (2 * h), atol=1e-7)
    assert_allclose(sets.curvature(fit), (2 * fit.loglik - up - down) / h**2, atol=1e-5)


@given(st.lists(st.integers(0, 9), max_size=20))
def test_count_up_to_is_searchsorted(ordered):
    ordered, values = np.sort(np.array(ordered, float)), np.arange(-1, 10, 0.5)
    assert_allclose(count_up_to(ordered, values), np.searchsorted(ordered, values, "right"))


def test_no_events_give_an_empty_likelihood():
    fit = RiskSets(rs.outcome([1, 2], [0, 0])).evaluate(np.array([0.3, 0.1]))
    assert fit.loglik == 0
    assert not fit.gradient.any()
