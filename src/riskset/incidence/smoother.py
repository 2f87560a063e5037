"""Local quadratic regression on follow-up, adjusted for baseline covariates, over all patients."""

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.jit import kernel
from riskset.incidence.kernels import REACH, bell, linear_bins, near

_RIDGE = 1e-10  # A level absent near some time, or too few distinct times, then gets no slope.
_SQUARED_REACH = 4.0  # A squared kernel fades sooner.


class LocalQuadratic:
    """Smooths several responses at once, from sums over bins that are taken only once.

    The terms are 1, the covariates, and the distance from the time and its square. Covariates
    have mean 0, so the intercept is the mean response of the whole cohort at that time.
    """

    def __init__(
        self,
        follow_up: Floats,
        weights: Floats,
        covariates: Floats,
        responses: Floats,
        bandwidth: float,
    ) -> None:
        self._follow_up, self._weights, self._responses = follow_up, weights, responses
        self._covariates = np.ascontiguousarray(covariates)
        self._bandwidth = bandwidth
        self._nodes, bins = linear_bins(follow_up, bandwidth)
        terms = np.column_stack([np.ones(len(follow_up)), covariates])
        right = np.column_stack([terms, responses])
        self._sums = np.stack([bins @ (right * (weights * term)[:, None]) for term in terms.T], 1)

    def fit(self, times: Floats) -> tuple[Floats, Floats]:
        """Per time, the coefficients (terms x responses) and the intercept's row of the inverse."""
        p = self._sums.shape[1]
        # moments[time, power of the distance, 1 or covariate, 1 or covariate or response]
        moments = np.stack([self._moments(time) for time in times])
        by_term = np.concatenate([moments[:, 0], moments[:, 1:3, 0]], axis=1)
        by_distance = np.concatenate([moments[:, 1:3, :, 0], moments[:, [[2, 3], [3, 4]], 0, 0]], 2)
        gram = np.concatenate([by_term[..., :p], by_distance.swapaxes(1, 2)], axis=2)
        gram[:, 1:, 1:] += _RIDGE * gram[:, :1, :1] * np.eye(p + 1)
        inverse = np.linalg.inv(gram)
        return inverse @ by_term[..., p:], inverse[:, 0]

    def variance(self, times: Floats, coefs: Floats, inverse: Floats) -> Floats:
        """The sampling variance of the first response's intercept, given its `coefs`."""
        response = np.ascontiguousarray(self._responses[:, 0])
        scatter = np.empty(len(times))
        for k, time in enumerate(times):
            window = near(self._follow_up, time, _SQUARED_REACH * self._bandwidth)
            scatter[k] = _weighted_scatter(
                (self._follow_up[window] - time) / self._bandwidth,
                self._weights[window],
                self._covariates[window],
                response[window],
                coefs[k].copy(),
                inverse[k].copy(),
            )
        n = len(response)
        slopes = coefs[:, 1:-2]
        covariance = self._covariates.T @ self._covariates / (n - 1)
        return scatter + ((slopes @ covariance) * slopes).sum(axis=1) / n

    def _moments(self, time: float) -> Floats:
        window = near(self._nodes, time, REACH * self._bandwidth)
        distance = (self._nodes[window] - time) / self._bandwidth
        powers = np.vander(distance, 5, increasing=True).T * bell(distance)
        sums = self._sums[window]
        return (powers @ sums.reshape(len(sums), -1)).reshape(5, *sums.shape[1:])


@kernel
def _weighted_scatter(
    distance: Floats,
    weights: Floats,
    covariates: Floats,
    response: Floats,
    coefs: Floats,
    inverse: Floats,
) -> float:
    """The sum of (each patient's share in the intercept x their residual) squared."""
    total = 0.0
    for i in range(len(distance)):
        d = distance[i]
        share = inverse[0] + d * (inverse[-2] + d * inverse[-1])
        residual = response[i] - coefs[0] - d * (coefs[-2] + d * coefs[-1])
        for j in range(covariates.shape[1]):
            share += inverse[j + 1] * covariates[i, j]
            residual -= coefs[j + 1] * covariates[i, j]
        total += np.exp(-d * d) * (weights[i] * share * residual) ** 2
    return total
