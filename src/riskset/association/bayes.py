"""The full posterior by importance sampling, with no Markov chain.

Accuracy is drawn first, the coefficients are fitted at each draw, and a few are drawn around each
fit. That follows the posterior's ridge however it bends. Half the draws of accuracy come from near
its prior, and half from where the data have put it, which at a million rows is far narrower.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri, gammaln, logsumexp, ndtri

from riskset.association.likelihood import Sum
from riskset.association.model import Model
from riskset.association.newton import inverse_information, maximise
from riskset.core.arrays import Floats, Seed
from riskset.core.options import as_generator
from riskset.core.progress import step

ENOUGH_DRAWS = 800
_ACCURACY_DRAWS, _DRAWS_PER_FIT, _MAX_ROUNDS = 512, 6, 4
_DF = 4


@dataclass(frozen=True)
class Posterior:
    """Weighted draws of the standardised coefficients, and of each group's accuracy in turn."""

    coefs: Floats
    accuracy: Floats
    weights: Floats

    @property
    def effective_draws(self) -> float:
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of `values`, which has a row per draw."""
        weights = self.weights / self.weights.sum()
        mean = values[0] + weights @ (values - values[0])
        return mean, ((values - mean).T * weights) @ (values - mean)


@dataclass(frozen=True)
class _StudentT:
    centre: Floats
    covariance: Floats

    def draw(self, uniform: Floats) -> Floats:
        """One draw from each row of uniform numbers, which has a column to spare."""
        spread = np.sqrt(_DF / chdtri(_DF, uniform[:, :1]))
        return self.centre + spread * ndtri(uniform[:, 1:]) @ np.linalg.cholesky(self.covariance).T

    def log_density(self, points: Floats) -> Floats:
        size, root = len(self.centre), np.linalg.cholesky(self.covariance)
        distance = np.square(np.linalg.solve(root, (points - self.centre).T)).sum(axis=0)
        constant = gammaln((_DF + size) / 2) - gammaln(_DF / 2) - size / 2 * np.log(_DF * np.pi)
        return (
            constant - np.log(root.diagonal()).sum() - (_DF + size) / 2 * np.log1p(distance / _DF)
        )


def sample_posterior(model: Model, seed: Seed) -> Posterior:
    """Draw from the posterior of a penalised model, whose penalty is the coefficients' prior."""
    rng = as_generator(seed)
    free = [2 * k + axis for k, group in enumerate(model.groups) for axis in group.stated.uncertain]
    square = np.ix_(free, free)
    spread = block_diag(*(group.plausible.covariance for group in model.groups))[square]
    broad = _StudentT(model.centre.ravel()[free], spread)
    mean, covariance = model.pie.accuracy()
    rounds: list[Posterior] = []
    for _ in range(_MAX_ROUNDS):
        narrow = _StudentT(mean[free], covariance[square] + 1e-6 * spread)
        with step("Sampling the posterior", _ACCURACY_DRAWS) as advance:
            rounds.append(_round(model, free, (broad, narrow), rng, advance))
        pooled = Posterior(
            np.vstack([part.coefs for part in rounds]),
            np.vstack([part.accuracy for part in rounds]),
            np.concatenate([part.weights * part.effective_draws for part in rounds]),
        )
        if pooled.effective_draws >= ENOUGH_DRAWS:
            break
        mean, covariance = pooled.moments(pooled.accuracy)
    return pooled


def _round(
    model: Model,
    free: list[int],
    proposals: tuple[_StudentT, _StudentT],
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Posterior:
    from scipy.stats import qmc

    uniform = qmc.Sobol(len(free) + 1, seed=rng).random(_ACCURACY_DRAWS).clip(1e-12, 1 - 1e-12)
    halves = zip(proposals, np.split(uniform, 2), strict=True)
    drawn = np.vstack([proposal.draw(half) for proposal, half in halves])
    accuracy = np.tile(model.centre.ravel(), (_ACCURACY_DRAWS, 1))
    accuracy[:, free] = drawn
    log_ratios = _log_prior(model, accuracy) - np.logaddexp(
        *(p.log_density(drawn) for p in proposals)
    )

    start = model.pie.top.point
    coefs = np.tile(start, (_ACCURACY_DRAWS, _DRAWS_PER_FIT, 1))
    logs = np.full((_ACCURACY_DRAWS, _DRAWS_PER_FIT), -np.inf)
    fitted_at, tops = model.pie.accuracy()[0][None], [start]
    for k, log_ratio in enumerate(log_ratios):
        advance()
        if np.isfinite(log_ratio):
            parts = model.parts(accuracy[k].reshape(-1, 2))
            nearest = np.square(fitted_at - accuracy[k]).sum(axis=1).argmin()
            top = maximise(Sum(parts), tops[nearest], tolerance=0.05)
            fitted_at, tops = np.vstack([fitted_at, accuracy[k]]), [*tops, top.point]
            around = _StudentT(top.point, inverse_information(top.at.hessian))
            coefs[k] = around.draw(rng.uniform(1e-12, 1, (_DRAWS_PER_FIT, len(start) + 1)))
            values = [sum(part.value(point) for part in parts) for point in coefs[k]]
            logs[k] = log_ratio + np.array(values) - around.log_density(coefs[k])
    return Posterior(
        coefs.reshape(logs.size, -1),
        accuracy.repeat(_DRAWS_PER_FIT, axis=0),
        np.exp(logs - logsumexp(logs)).ravel(),
    )


def _log_prior(model: Model, accuracy: Floats) -> Floats:
    total = np.zeros(len(accuracy))
    for group, pairs in zip(model.groups, np.hsplit(accuracy, len(model.groups)), strict=True):
        lowest, highest = np.array(group.prior.bounds).T
        inside = ((lowest <= pairs) & (pairs <= highest)).all(axis=1) & (pairs.sum(axis=1) > 1)
        total[inside] += group.prior.log_density(*pairs[inside].T)
        total[~inside] = -np.inf
    return total
