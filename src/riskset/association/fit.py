"""Logistic regression for an outcome that is recorded with error."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.association import diagnostics, inference
from riskset.association.accuracy import MEASURES
from riskset.association.bayes import ENOUGH_DRAWS, sample_posterior
from riskset.association.diagnostics import Diagnostic
from riskset.association.model import Fit, Model
from riskset.association.priors import PriorLike
from riskset.association.result import Association
from riskset.association.sample import read_sample
from riskset.core.arrays import Floats, Seed
from riskset.core.errors import InputError, check_choice, listing, warn
from riskset.core.frames import Frame
from riskset.curves.intervals import check_level

METHODS = ("pie", "naive", "fixed", "joint", "bayes")
INTERVALS = ("likelihood", "wald")

_PRIORS = ("sensitivity", "specificity", "accuracy")
_NEED_NO_PRIOR = ("naive", "joint")
_NOT_TAKEN = {"naive": ("reviewed",), "joint": ("reviewed", "periods")}


def corrected_association(
    data: Frame,
    *,
    outcome: str,
    predictors: Sequence[str],
    sensitivity: PriorLike = None,
    specificity: PriorLike = None,
    accuracy: PriorLike = None,
    method: str = "pie",
    interval: str = "likelihood",
    reviewed: str | None = None,
    sampling_probability: str | None = None,
    by: str | None = None,
    periods: str | None = None,
    penalty: bool = False,
    categories: Collection[str] = (),
    missing: str = "error",
    level: float = 0.95,
    random_state: Seed = 0,
) -> Association:
    """Odds ratios for a true outcome, from a flag that misses some cases and invents others.

    Parameters
    ----------
    outcome, predictors
        Columns of `data`: the flag, 0 or 1, and what may go with the true outcome.
    sensitivity, specificity
        A number or a prior for each; see `riskset.priors`. There is no default.
    accuracy
        In their place, one prior for both, from `priors.validation` or `priors.joint`.
    method
        `"pie"` integrates accuracy over its prior. `"fixed"` takes the prior's mean as known.
        `"bayes"` gives the full posterior, with the penalty as the coefficients' prior. `"naive"`
        trusts the flag, and `"joint"` estimates accuracy from the data alone; with these two,
        priors are optional, and give only the fixed-accuracy fit that is shown beside them.
    interval
        `"likelihood"` for likelihood-ratio intervals and p-values, or the cheaper `"wald"`.
    reviewed
        A column with the true status where the chart was reviewed, and missing elsewhere. Flagged
        charts then stand in for a prior on specificity, and unflagged ones on sensitivity.
    sampling_probability
        A column with each reviewed chart's chance of being drawn. It is needed if the draw
        looked at anything but the flag and the predictors.
    by
        A column of groups, each with its own accuracy. A prior may then be a dict by group.
    periods
        For a time to event: a column with the period, from 1, of the first flag or of censoring.
        Accuracy is then per period, and the odds ratios are of the hazard.
    penalty
        Give each coefficient a weak normal prior, which stops a fit running away: SD 2.5 per SD
        of a measurement or per unit of a flag, and 5 for the intercept.
    categories, missing
        Numeric columns that are categories; and `"indicator"` to allow missing predictors.
    """
    priors = dict(zip(_PRIORS, (sensitivity, specificity, accuracy), strict=True))
    roles = {
        "by": by,
        "reviewed": reviewed,
        "sampling_probability": sampling_probability,
        "periods": periods,
    }
    given = {name for name, value in (priors | roles).items() if value is not None}
    _check_options(method, interval, level, penalty, given)
    sample = read_sample(data, outcome, predictors, categories=categories, missing=missing, **roles)
    stated = method not in _NEED_NO_PRIOR or given.intersection(_PRIORS)
    model = Model(sample, priors if stated else None, penalty or method == "bayes")
    _check_model(method, model)
    answer = (
        _sample(model, level, random_state)
        if method == "bayes"
        else _maximise(model, method, interval, level)
    )
    doubts = tuple(_doubts(model, method, answer))
    for doubt in doubts:
        warn(doubt.message)
    return Association(
        method,
        "credible" if method == "bayes" else interval,
        level,
        len(sample.flagged),
        int(sample.flagged.sum()),
        0 if sample.truth is None else int((sample.truth >= 0).sum()),
        _accuracy_table(model, method, answer),
        doubts,
        answer.effective_draws,
        answer.estimates,
        model,
        answer.fit,
    )


@dataclass(frozen=True)
class _Answer:
    """`accuracy` and its SD run through each group's sensitivity and specificity in turn."""

    fit: Fit
    estimates: inference.Estimates
    accuracy: Floats
    accuracy_sd: Floats
    effective_draws: float | None = None


def _maximise(model: Model, method: str, interval: str, level: float) -> _Answer:
    fit: Fit = getattr(model, method)
    withhold = method not in _NEED_NO_PRIOR and diagnostics.contradicted(model)
    if interval == "wald" or withhold:
        estimates = inference.wald(fit, level, withhold)
    else:
        estimates = inference.likelihood_ratio(fit, level)
    blank = 1.0 if fit.found_maximum else np.nan
    variances = np.concatenate([group.covariance.diagonal() for group in fit.top.at.accuracy])
    return _Answer(fit, estimates, blank * fit.accuracy()[0], blank * np.sqrt(variances))


def _sample(model: Model, level: float, seed: Seed) -> _Answer:
    if diagnostics.contradicted(model):
        return _maximise(model, "pie", "wald", level)
    posterior = sample_posterior(model, seed)
    mean, covariance = posterior.moments(posterior.accuracy)
    estimates = inference.credible(posterior, model.terms, level)
    spread = np.sqrt(covariance.diagonal())
    return _Answer(model.pie, estimates, mean, spread, posterior.effective_draws)


def _doubts(model: Model, method: str, answer: _Answer) -> Iterator[Diagnostic]:
    yield from diagnostics.flagged_share(model)
    if method not in _NEED_NO_PRIOR and diagnostics.contradicted(model):
        return
    if answer.effective_draws is None:
        yield from diagnostics.runaway(answer.fit)
    elif answer.effective_draws < ENOUGH_DRAWS / 4:
        yield Diagnostic(
            "few_draws",
            f"The posterior rests on only {answer.effective_draws:.0f} effective draws, so its "
            "limits are rough. Use the method 'pie' with the penalty, or fewer groups.",
        )
    if method == "joint":
        yield from diagnostics.boundary(model, answer.accuracy)
    elif method in ("pie", "bayes"):
        yield from diagnostics.prior_identified(model)
        if not np.isnan(answer.accuracy).any():
            yield from diagnostics.prior_tail(model, answer.accuracy)


def _accuracy_table(model: Model, method: str, answer: _Answer) -> pl.DataFrame:
    blank = np.nan if method == "joint" and not model.has_priors else 1.0
    groups = [group for group in model.groups for _ in MEASURES]
    variances = np.concatenate([group.plausible.covariance.diagonal() for group in model.groups])
    columns: Mapping[str, object] = {
        "group": [group.label for group in groups],
        "measure": MEASURES * len(model.groups),
        "expected": blank * model.centre.ravel(),
        "expected_sd": blank * np.sqrt(variances),
        "fitted": answer.accuracy,
        "fitted_sd": answer.accuracy_sd,
        "flagged_share": [group.share for group in groups],
        "share_probability": blank * np.array([group.agreement for group in groups]),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _check_options(
    method: str, interval: str, level: float, penalty: bool, given: set[str]
) -> None:
    check_choice("method", method, METHODS)
    check_choice("interval", interval, INTERVALS)
    check_level(level)
    if not isinstance(penalty, bool):
        raise InputError(f"penalty is true or false, not {penalty!r}. Its strength is fixed.")
    if unused := [name for name in _NOT_TAKEN.get(method, ()) if name in given]:
        raise InputError(
            f"The method {method!r} makes no use of {listing(unused)}. "
            "Leave that out, or use the method 'pie'."
        )
    if method == "naive" and "by" in given and given.isdisjoint(_PRIORS):
        raise InputError("by names groups whose accuracy differs. Give their priors, or omit it.")
    if method == "bayes" and interval == "wald":
        raise InputError("The method 'bayes' gives credible intervals. Leave out interval.")
    if "sampling_probability" in given and "reviewed" not in given:
        raise InputError(
            "sampling_probability applies to reviewed charts. Name them with reviewed."
        )
    if {"periods", "reviewed"} <= given:
        raise InputError(
            "A reviewed status does not say when the outcome began, so it cannot be used with "
            "periods. Give priors for the accuracy per period."
        )


def _check_model(method: str, model: Model) -> None:
    if method == "joint" and diagnostics.spare_patterns(model, 2 * len(model.groups)) < 0:
        raise InputError(
            "The predictors take too few combinations of values for the data to identify accuracy. "
            "Give priors and use the method 'pie', or add a continuous predictor."
        )
