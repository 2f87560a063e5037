"""Estimates, intervals and p-values on the scale of the user's columns."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtrc

from riskset.association.bayes import Posterior
from riskset.association.model import Fit
from riskset.association.sample import Terms
from riskset.core.arrays import Floats
from riskset.core.progress import step
from riskset.curves.intervals import normal_quantile


@dataclass(frozen=True)
class Estimates:
    """A number per term, or NaN where there is none to give."""

    names: list[str]
    estimate: Floats
    covariance: Floats
    lower: Floats
    upper: Floats
    p: Floats

    def table(self) -> pl.DataFrame:
        columns = {
            "term": self.names,
            "estimate": self.estimate,
            "se": np.sqrt(self.covariance.diagonal()),
            "lower": self.lower,
            "upper": self.upper,
            "p": self.p,
        }
        return pl.DataFrame(columns, nan_to_null=True).with_columns(
            ratio=pl.col("estimate").exp(),
            ratio_lower=pl.col("lower").exp(),
            ratio_upper=pl.col("upper").exp(),
        )


def wald(fit: Fit, level: float, withhold: bool = False) -> Estimates:
    """From the curvature at the maximum. A runaway, or with `withhold` every term, is blank."""
    blank = np.where(fit.runaway | withhold, np.nan, 1.0)
    matrix = fit.terms.to_reported
    estimate = matrix @ fit.top.point * blank
    covariance = matrix @ fit.covariance @ matrix.T * np.outer(blank, blank)
    se = np.sqrt(covariance.diagonal())
    margin = normal_quantile(level) * se
    p = chdtrc(1, (estimate / se) ** 2)
    return Estimates(fit.terms.names, estimate, covariance, estimate - margin, estimate + margin, p)


def likelihood_ratio(fit: Fit, level: float) -> Estimates:
    """From the profile likelihood. A term that runs away alone still has its finite bound."""
    result = wald(fit, level)
    if fit.found_maximum:
        z = normal_quantile(level)
        with step("Finding likelihood-ratio intervals", len(result.names)) as advance:
            for term in range(len(result.names)):
                profile = fit.profile(term)
                result.lower[term], result.upper[term] = profile.end(-z), profile.end(z)
                result.p[term] = chdtrc(1, profile.statistic(0.0))
                advance()
    return result


def credible(posterior: Posterior, terms: Terms, level: float) -> Estimates:
    """Posterior medians and equal-tailed intervals; p is twice the smaller chance of a sign."""
    draws = posterior.coefs @ terms.to_reported.T
    tails = [(1 - level) / 2, 0.5, (1 + level) / 2]
    lower, median, upper = np.quantile(
        draws, tails, axis=0, weights=posterior.weights, method="inverted_cdf"
    )
    positive = np.average(draws > 0, axis=0, weights=posterior.weights)
    # The draws cannot resolve a smaller probability than one in their number.
    p = np.maximum(2 * np.minimum(positive, 1 - positive), 1 / posterior.effective_draws)
    return Estimates(terms.names, median, posterior.moments(draws)[1], lower, upper, p)
