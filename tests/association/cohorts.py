"""Shared priors, a fitting shortcut, and the likelihoods written out the slow way."""

import numpy as np
from scipy.special import expit, logsumexp

import riskset as rs

cohort = rs.simulate.misclassified_cohort

PIE1 = {
    "sensitivity": rs.priors.scaled_logit_normal(0.67, 0.60),
    "specificity": rs.priors.scaled_logit_normal(0.73, 0.80),
}


def fit(data, **options):
    predictors = [name for name in data.columns if name.startswith("x")]
    defaults = {"outcome": "flagged", "predictors": predictors, "interval": "wald"}
    return rs.corrected_association(data, **(defaults | options))


def values(result, column="estimate"):
    return result.summary()[column].to_numpy()


def design(data):
    return np.column_stack([np.ones(len(data)), data.select("^x.*$").to_numpy()])


def flag_loglik(data, coefs, a, b):
    """Per row, for scalars or for columns of accuracies."""
    case = expit(design(data) @ coefs)
    flag = a * case + (1 - b) * (1 - case)
    return np.log(np.where(data["flagged"], flag, 1 - flag))


def on_grid(a_range, b_range, size=48):
    """Columns of sensitivities and specificities, and their log weights."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    a, b = (lo + (hi - lo) * (nodes + 1) / 2 for lo, hi in (a_range, b_range))
    return (
        np.repeat(a, size)[:, None],
        np.tile(b, size)[:, None],
        np.log(np.outer(weights, weights)).ravel(),
    )


def integrated_loglik(data, coefs, a_range, b_range, size=48):
    """Under uniform priors, with every row at every node."""
    a, b, log_weights = on_grid(a_range, b_range, size)
    return logsumexp(flag_loglik(data, coefs, a, b).sum(axis=1) + log_weights)


def assert_is_maximum(result, loglik, step=1e-3):
    """By finite differences, `loglik` peaks at the estimate and curves as the errors say."""
    top, se = values(result), values(result, "se")
    moves = np.diag(step * 10 * se)
    gradient = np.array([loglik(top + d) - loglik(top - d) for d in moves]) / (2 * moves.diagonal())
    hessian = np.array(
        [
            [
                loglik(top + d + e)
                - loglik(top + d - e)
                - loglik(top - d + e)
                + loglik(top - d - e)
                for d in moves
            ]
            for e in moves
        ]
    ) / (4 * np.outer(moves.diagonal(), moves.diagonal()))
    covariance = np.linalg.inv(-hessian)
    np.testing.assert_allclose(covariance @ gradient / se, 0, atol=1e-3)
    np.testing.assert_allclose(np.sqrt(covariance.diagonal()), se, rtol=1e-3)
