"""The pooled estimator: one imputation model for all times, corrected by nearby residuals."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from riskset.core.arrays import Floats
from riskset.incidence.follow_up import FollowUpModel
from riskset.incidence.kernels import Estimate, count_near, kernel_shares
from riskset.incidence.logistic import fit_logistic
from riskset.incidence.smoother import LocalQuadratic
from riskset.incidence.status import CurrentStatus, standardised, with_intercept

_RIDGE = 0.3
_AMPLE_PATIENTS = 50


def pooled_bandwidths(patients: CurrentStatus) -> tuple[float, float]:
    """The bandwidths over all patients and over the reviewed ones."""
    spread = patients.spread
    return 1.5 * spread * len(patients) ** -0.2, 1.25 * spread * len(patients.reviewed) ** -0.25


def pooled(patients: CurrentStatus, times: Floats, bandwidths: tuple[float, float]) -> Estimate:
    """Consistent if the follow-up model is right, whether or not the imputation model is."""
    a, b = bandwidths
    weights = FollowUpModel.fit(patients).stabilised_weights()
    positives = np.flatnonzero(patients.screen)
    screened = patients.take(positives)
    reviewed = screened.reviewed
    x, label = _features(screened), screened.label[reviewed]
    model = fit_logistic(x[reviewed], label, np.ones((1, len(label))), _RIDGE)
    imputed = expit(x @ model.coefs[0])

    # Smooth the imputed status, the screen, and the former's derivative by each coefficient.
    responses = np.zeros((len(patients), 2 + x.shape[1]))
    slope = imputed * (1 - imputed)
    responses[positives] = np.column_stack([imputed, np.ones(len(x)), x * slope[:, None]])
    covariates = standardised(patients.baseline)
    smoother = LocalQuadratic(patients.follow_up, weights, covariates, responses, a)
    coefs, inverse = smoother.fit(times)
    smoothed, derivative = coefs[:, 0, 0], coefs[:, 0, 2:]
    screened_share = coefs[:, 0, 1:2].clip(0, 1)

    chart_weights = weights[positives[reviewed]] / screened.probability[reviewed]
    shares = kernel_shares(screened.follow_up[reviewed], chart_weights, times, b)
    direct = screened_share * shares
    residual = label - model.fitted[0]
    estimate = smoothed + direct @ residual
    # Where the model is wrong over a short stretch, a narrower kernel corrects by another amount.
    nearer = kernel_shares(screened.follow_up[reviewed], chart_weights, times, b / 2)
    bias = (direct - screened_share * nearer) @ residual

    # A label counts directly, and through the coefficients as far as the correction leaves them.
    uncorrected = derivative - (direct * slope[reviewed]) @ x[reviewed]
    square = (direct + uncorrected @ model.influence[0]) ** 2
    variance = np.maximum(square @ model.left_out[0] ** 2, square @ slope[reviewed])
    variance += smoother.variance(times, coefs[..., 0], inverse)
    # A time with hardly any patients must not pull the others towards its own estimate.
    support = count_near(patients.follow_up, times, a).clip(0.1, _AMPLE_PATIENTS)
    rising = isotonic_regression(estimate.clip(0, 1), weights=support**2).x
    return Estimate.from_shares(rising, variance, shares, bias)


def _features(patients: CurrentStatus) -> Floats:
    follow_up = patients.follow_up
    since_code = follow_up[:, None] - patients.code_times
    return with_intercept(
        follow_up,
        np.sqrt(follow_up),
        patients.baseline,
        patients.surrogates,
        np.nan_to_num(since_code),
        np.isnan(since_code),
    )
