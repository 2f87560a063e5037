"""SCORNET (Ahuja et al. 2021): impute status by a local model at each time, and average."""

from collections.abc import Callable

import numpy as np

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.jit import kernel
from riskset.incidence.follow_up import FollowUpModel
from riskset.incidence.kernels import REACH, Estimate, kernel_shares, near
from riskset.incidence.logistic import fit_logistic
from riskset.incidence.status import CurrentStatus, with_intercept

_RIDGE = 1e-9  # Matters only where labels are separated or terms are collinear.
_CELLS_AT_ONCE = 2_000_000


def scornet_bandwidths(patients: CurrentStatus) -> tuple[float, float]:
    """The bandwidths over all patients and over the reviewed ones."""
    spread = patients.spread
    return spread * len(patients) ** -0.25, spread * len(patients.reviewed) ** -0.25


def scornet(patients: CurrentStatus, times: Floats, bandwidths: tuple[float, float]) -> Estimate:
    """Impute from baseline covariates, surrogates and code times."""
    return _by_own_density(patients, times, bandwidths, local_features(patients))


def ipcw(patients: CurrentStatus, times: Floats, bandwidths: tuple[float, float]) -> Estimate:
    """The same with nothing to impute from: a weighted mean of nearby labels."""
    return _by_own_density(patients, times, bandwidths, np.ones((len(patients), 1)))


def local_features(patients: CurrentStatus) -> Floats:
    """The imputation model's design. A patient never coded takes the end of follow-up."""
    coded = ~np.isnan(patients.code_times)
    code_times = np.where(coded, patients.code_times, patients.follow_up[:, None])
    return with_intercept(patients.baseline, patients.surrogates, code_times, coded)


def local_imputation(
    patients: CurrentStatus,
    times: Floats,
    bandwidths: tuple[float, float],
    x: Floats,
    weights_at: Callable[[Floats, Ints | slice], Floats],
) -> Estimate:
    """`weights_at(times, rows)` undoes the dependence of follow-up on baseline covariates."""
    a, b = bandwidths
    reviewed = patients.reviewed
    weights = weights_at(times[:, None], reviewed) / patients.probability[reviewed]
    shares = kernel_shares(patients.follow_up[reviewed], weights, times, b)
    coefs, label_variance = _local_models(x[reviewed], patients.label[reviewed], shares)

    estimate, variance = np.empty(len(times)), np.empty(len(times))
    for k, time in enumerate(times):
        window = near(patients.follow_up, time, REACH * a)
        estimate[k], screened_share, scatter = _average(
            (patients.follow_up[window] - time) / a,
            weights_at(time, window),
            patients.screen[window],
            x[window] @ coefs[k],
        )
        variance[k] = screened_share**2 * label_variance[k] + scatter
    return Estimate.from_shares(estimate, variance, shares)


def _by_own_density(
    patients: CurrentStatus, times: Floats, bandwidths: tuple[float, float], x: Floats
) -> Estimate:
    weights = FollowUpModel.fit(patients).inverse_densities(bandwidths[0])
    return local_imputation(patients, times, bandwidths, x, lambda _, rows: weights[rows])


def _local_models(x: Floats, label: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Per time, the coefficients and the variance of the weighted mean residual."""
    coefs, variance = [], []
    for batch in np.array_split(shares, 1 + len(shares) * x.size // _CELLS_AT_ONCE):
        fits = fit_logistic(x, label, batch, _RIDGE)
        coefs.append(fits.coefs)
        variance.append(((batch * fits.left_out) ** 2).sum(axis=1))
    return np.concatenate(coefs), np.concatenate(variance)


@kernel
def _average(
    distance: Floats, weights: Floats, screen: Bools, log_odds: Floats
) -> tuple[float, float, float]:
    """The kernel means of imputed status and of the screen, and the variance of the first."""
    total = screened = cases = square = square_cases = square_cases_twice = 0.0
    for i in range(len(distance)):
        weight = weights[i] * np.exp(-0.5 * distance[i] ** 2)
        total += weight
        square += weight * weight
        if screen[i]:
            imputed = weight / (1 + np.exp(-log_odds[i]))
            screened += weight
            cases += imputed
            square_cases += weight * imputed
            square_cases_twice += imputed * imputed
    mean = cases / total
    scatter = square_cases_twice - 2 * mean * square_cases + mean * mean * square
    return mean, screened / total, max(scatter, 0.0) / total**2
