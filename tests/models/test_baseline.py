import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from riskset.models import baseline as series
from riskset.models.baseline import Baseline


def make(n_times, n_causes, seed=0):
    """Jumps that grow as risk sets shrink, with causes tied at every seventh time."""
    rng, k = np.random.default_rng(seed), np.arange(n_times)
    log_jumps = np.full((n_causes, n_times), -np.inf)
    log_jumps[rng.integers(0, n_causes, n_times), k] = -np.log(n_times - k)
    log_jumps[:, ::7] = -np.log(3 * n_times)
    eta = rng.normal(-1, 2.5, (30, n_causes))
    return Baseline(k + 1.0, log_jumps), eta, np.array([0, 0.1, 0.5, 0.51, 1]) * n_times


def slow_incidence(baseline, eta, times):
    hazards = np.exp(eta.T[:, :, None] + baseline.log_jumps[:, None])
    total = hazards.sum(axis=0)
    falls = np.exp(total - total.cumsum(axis=1)) * -np.expm1(-total)
    return (falls * hazards / total) @ (baseline.times[:, None] <= times)


@pytest.mark.parametrize(("n_times", "n_causes"), [(9, 1), (9, 2), (20_000, 2), (5000, 3), (99, 7)])
def test_incidence_matches_the_sum_over_every_time(n_times, n_causes):
    baseline, eta, times = make(n_times, n_causes)
    expected = slow_incidence(baseline, eta, times)
    assert_allclose(baseline.incidence(eta, times), expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("n_causes", [4, 6, 12, 20])
def test_many_causes_take_a_shorter_series_that_is_still_close(n_causes, monkeypatch):
    baseline, eta, times = make(20_000, n_causes)
    eta, lengths, moments = eta[:4].clip(max=-1) - np.log(n_causes), [], series._moments
    monkeypatch.setattr(series, "_moments", lambda *a: lengths.append(len(a[3])) or moments(*a))
    assert_allclose(baseline.incidence(eta, times), slow_incidence(baseline, eta, times), 1e-6)
    assert min(lengths) > 1  # No patient took a step per time.


def test_a_patient_gets_the_same_bits_alone_as_in_a_batch():
    baseline, eta, times = make(5000, 2)
    alone = np.concatenate([baseline.incidence(row[None], times) for row in eta], axis=1)
    assert_array_equal(alone, baseline.incidence(eta, times))


def test_absurd_predictors_still_give_probabilities():
    baseline, _, times = make(5000, 2)
    risks = baseline.incidence(np.array([[1e4, 0], [-1e4, -1e4], [1e4, 1e4], [0, 1e4]]), times)
    assert_allclose(risks[:, :, -1], [[1, 0, 0.5, 0], [0, 0, 0.5, 1]], atol=0.49)
    assert_allclose(risks[:, :, -1].sum(axis=0), [1, 0, 1, 1])
    assert (np.diff(risks) >= 0).all()


def test_no_jumps_no_times_and_no_patients():
    baseline, eta, times = make(50, 2)
    assert not Baseline(np.empty(0), np.empty((2, 0))).incidence(eta, times).any()
    assert baseline.incidence(eta, np.empty(0)).shape == (2, 30, 0)
    assert baseline.incidence(eta[:0], times).shape == (2, 0, 5)
