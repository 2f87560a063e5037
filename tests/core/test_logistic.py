import numpy as np
import pytest
from scipy.special import expit

from riskset.core.logistic import logistic_coefs


def test_shares_of_cases_give_their_log_odds():
    x, shares = np.array([[1.0, 0], [1, 1]]), np.array([0.25, 0.9])
    found = logistic_coefs(x, shares, np.array([[4.0, 10]]), np.zeros(2))
    assert found[0] == pytest.approx([np.log(1 / 3), np.log(27)], abs=1e-12)


def test_each_fit_solves_its_own_score_equations_even_under_separation():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(60), rng.standard_cauchy((60, 2))])
    label = (rng.random(60) < expit(x[:, 1])) * 1.0
    weights = np.array([rng.exponential(size=60), label, label == (x[:, 1] > 0)])
    penalty = np.array([1e-8, 1e-4, 1e-4])
    coefs = logistic_coefs(x, label, weights, penalty)
    score = (weights * (label - expit(coefs @ x.T))) @ x - penalty * coefs
    assert np.abs(score).max() < 1e-9
