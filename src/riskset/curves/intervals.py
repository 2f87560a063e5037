"""Confidence limits from an estimate and its standard error."""

from numbers import Real
from statistics import NormalDist

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.errors import InputError

INTERVALS = ("log", "log-log", "plain")


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a proportion."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval extends."""
    check_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)


def limits(
    estimate: Floats, se: Floats, interval: str, level: float, ceiling: float = 1.0
) -> tuple[Floats, Floats]:
    """Limits that are symmetric on the named scale, kept between 0 and `ceiling`."""
    margin = normal_quantile(level) * se
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if interval == "plain":
            lower, upper = estimate - margin, estimate + margin
        elif interval == "log":
            factor = np.exp(margin / estimate)
            lower, upper = estimate / factor, estimate * factor
        elif interval == "log-log":
            power = np.exp(margin / np.abs(estimate * np.log(estimate)))
            lower, upper = estimate**power, estimate ** (1 / power)
        else:  # The logit scale, for measures that lie strictly between 0 and 1.
            factor, odds_against = np.exp(margin / (estimate * (1 - estimate))), 1 / estimate - 1
            lower, upper = 1 / (1 + odds_against * factor), 1 / (1 + odds_against / factor)
    certain = se == 0
    return (
        np.where(certain, estimate, np.maximum(lower, 0)),
        np.where(certain, estimate, np.minimum(upper, ceiling)),
    )
