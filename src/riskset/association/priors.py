"""Priors for the sensitivity and specificity of a coded outcome.

Wherever a prior is asked for, a number, a frozen SciPy distribution, or text such as
`"beta(80, 20)"` will also do. `validation` and `joint` describe both at once, and are passed as
`accuracy=`.
"""

import ast
import inspect
import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy.special import betaln, expit, logit, ndtri, xlog1py, xlogy

from riskset.association.accuracy import JointPrior, Prior, point
from riskset.association.charts import Tally
from riskset.association.quadrature import LogDensity, Range, integrate
from riskset.core.arrays import Floats, Vector, as_floats
from riskset.core.errors import InputError, check_choice, suggestion

__all__ = ["beta", "interval", "joint", "reported", "scaled_logit_normal", "uniform", "validation"]

PriorLike: TypeAlias = Any
"""A `Prior`, a number, a frozen SciPy distribution, or a prior written as text."""

DESIGNS = ("random", "truth", "flag")
_DRAWS = 100_000
_MASS_TOLERANCE = 2e-3
_LEAST_SHAPE = 0.5


def uniform(lo: float, hi: float) -> Prior:
    """Every value from `lo` to `hi` is equally likely, and no other is possible."""
    name = _call("uniform", lo, hi)
    return Prior(name, _range(name, lo, hi))


def beta(a: float, b: float) -> Prior:
    """A Beta distribution. For r right out of n charts, use `beta(r + 1, n - r + 1)`."""
    name = _call("beta", a, b)
    if min(a, b) < _LEAST_SHAPE:
        raise InputError(f"{name} needs both shapes to be {_LEAST_SHAPE} or more. Add 1 to counts.")
    return Prior(name, (0.0, 1.0), partial(_beta_density, a, b))


def scaled_logit_normal(m: float, s: float, lo: float = 0.5, hi: float = 1.0) -> Prior:
    """`lo + (hi - lo) * expit(Z)`, where Z is normal with mean `logit(m)` and SD `s`."""
    name = _call("scaled_logit_normal", m, s, *(() if (lo, hi) == (0.5, 1) else (lo, hi)))
    if not (0 < m < 1 and s > 0):
        raise InputError(f"{name} needs m between 0 and 1, and a positive s.")
    return _checked(Prior(name, _range(name, lo, hi), partial(_logit_density, m, s, lo, hi)))


def interval(lower: float, upper: float) -> Prior:
    """A published 95% interval, as the logit-normal distribution that has those limits."""
    name = _call("interval", lower, upper)
    if not 0 < lower < upper < 1:
        raise InputError(f"{name} needs 0 < lower < upper < 1. If it reaches 1, use beta().")
    low, high = logit([lower, upper])
    shape = expit((low + high) / 2), (high - low) / (2 * ndtri(0.975))
    return _checked(Prior(name, (0.0, 1.0), partial(_logit_density, *shape, 0.0, 1.0)))


def reported(*values: float | Vector) -> Prior:
    """What to expect at a new site, from the accuracies that other sites have reported.

    It is the Beta distribution with their mean, and their variance times 1 + 1 / k for k reports.
    """
    numbers = as_floats(
        values[0] if len(values) == 1 and np.ndim(values[0]) else values, "reported"
    )
    name = _call("reported", *numbers)
    if len(set(numbers)) < 2 or numbers.min() <= 0 or numbers.max() > 1:
        raise InputError(
            f"{name} needs two or more different proportions, up to 1. For a single study, "
            "give its confidence limits to interval(), or its counts to beta()."
        )
    mean = numbers.mean()
    size = mean * (1 - mean) / (numbers.var(ddof=1) * (1 + 1 / len(numbers))) - 1
    size = max(size, _LEAST_SHAPE / min(mean, 1 - mean))
    return Prior(name, (0.0, 1.0), partial(_beta_density, mean * size, (1 - mean) * size))


def validation(
    *,
    tp: int,
    fp: int,
    fn: int,
    tn: int,
    sampled_by: str,
    flagged: int | None = None,
    patients: int | None = None,
) -> JointPrior:
    """The table of a validation study on other patients.

    Parameters
    ----------
    tp, fp, fn, tn
        Charts that were true positives, false positives, false negatives and true negatives.
    sampled_by
        How the charts were chosen: at `"random"`, by `"truth"` (so many known cases and
        non-cases), or by `"flag"` (so many flagged and unflagged patients).
    flagged, patients
        With `"flag"`, how many patients were flagged in the cohort that the charts came from, and
        its size. Such a table gives only predictive values; these turn them into accuracy.
    """
    check_choice("sampled_by", sampled_by, DESIGNS)
    cells = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    cohort = {"flagged": flagged, "patients": patients}
    if any((count is None) == (sampled_by == "flag") for count in cohort.values()):
        raise InputError(
            "validation() takes flagged= and patients=, the counts in the cohort that the charts "
            "came from, exactly when sampled_by is 'flag'."
        )
    counts = {key: count for key, count in (cells | cohort).items() if count is not None}
    for key, count in counts.items():
        if not (_is_number(count) and count >= 0 and count == int(count)):
            raise InputError(f"validation() needs a count for {key}, not {count!r}.")
    Tally(tp, fp, fn, tn).check_informative()
    written = ", ".join(f"{key}={int(count)}" for key, count in counts.items())
    name = f"validation({written}, sampled_by={sampled_by!r})"
    if flagged is not None and patients is not None:
        return JointPrior(name, ((0.0, 1.0),) * 2, _by_flag(tp, fp, fn, tn, flagged, patients))
    if not (tp + fn and tn + fp):
        raise InputError(f"{name} needs both true cases and true non-cases among its charts.")
    both = JointPrior.independent(beta(tp + 1, fn + 1), beta(tn + 1, fp + 1))
    return JointPrior(name, both.bounds, both.log_density)


def joint(
    log_density: LogDensity, sensitivity: Range = (0.0, 1.0), specificity: Range = (0.0, 1.0)
) -> JointPrior:
    """Any smooth density with one peak, within the given ranges.

    `log_density(sensitivity, specificity)` takes two arrays, and need not be normalised.
    """
    bounds = _range("sensitivity", *sensitivity), _range("specificity", *specificity)
    trial = [np.linspace(*ends, 5)[1:-1] for ends in bounds]
    if np.shape(log_density(*trial)) != (3,):
        raise InputError("log_density must give one value for each pair in its two arrays.")
    return JointPrior("a joint density", bounds, log_density)


def parse(text: str) -> Prior | JointPrior:
    """The prior that `text` spells: a number, or a call such as `uniform(0.7, 0.9)`."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        if not isinstance(tree, ast.Call):
            return _known(ast.literal_eval(tree))
        name = ast.unparse(tree.func)
        values = [ast.literal_eval(argument) for argument in tree.args]
        # A bare word is text, which spares a second pair of quotes in a shell.
        named = {
            str(key.arg): getattr(key.value, "id", None) or ast.literal_eval(key.value)
            for key in tree.keywords
        }
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(
            f"{text!r} is not a prior. Write a number, or a call such as beta(80, 20)."
        ) from error
    if name not in _WRITTEN:
        raise InputError(f"There is no prior {name!r}. {suggestion(name, _WRITTEN)}")
    try:
        inspect.signature(_WRITTEN[name]).bind(*values, **named)
    except TypeError as error:
        raise InputError(f"{text!r} is not a complete prior: {error}.") from error
    return _WRITTEN[name](*values, **named)


def as_prior(value: PriorLike) -> Prior:
    """The prior for one of sensitivity and specificity, from any way of giving it."""
    prior = parse(value) if isinstance(value, str) else value
    if isinstance(prior, JointPrior):
        raise InputError(f"{prior} describes both measures at once. Give it as accuracy.")
    if isinstance(prior, Prior):
        return prior
    return _from_scipy(prior) if hasattr(prior, "logpdf") else _known(prior)


def as_joint_prior(value: PriorLike) -> JointPrior:
    """The prior for both measures, from either way of giving it."""
    prior = parse(value) if isinstance(value, str) else value
    if not isinstance(prior, JointPrior):
        raise InputError(
            f"accuracy must come from validation() or joint(), but is {prior!r}. "
            "Give separate priors as sensitivity and specificity."
        )
    return prior


_WRITTEN: dict[str, Callable[..., Prior | JointPrior]] = {
    make.__name__: make
    for make in (uniform, beta, scaled_logit_normal, interval, reported, validation)
}


def _known(value: Any) -> Prior:
    if not (_is_number(value) and 0 < value <= 1):
        raise InputError(
            f"{value!r} is neither a proportion above 0 and up to 1, nor a prior such as "
            "beta(80, 20)."
        )
    return point(value)


def _from_scipy(frozen: Any) -> Prior:
    try:
        lowest, highest = np.clip(frozen.support(), 0, 1)
        inside = float(frozen.cdf(highest) - frozen.cdf(lowest))
    except (TypeError, AttributeError, ValueError) as error:
        raise InputError(
            "a SciPy distribution must be continuous, of one variable and frozen with its "
            "parameters, as in scipy.stats.beta(80, 20)."
        ) from error
    if not inside >= 0.5:
        raise InputError("most of this distribution lies outside 0 to 1. Use proportions.")
    name = f"a distribution with median {frozen.median():.3g}"
    return _checked(Prior(name, (float(lowest), float(highest)), frozen.logpdf), inside)


def _by_flag(tp: int, fp: int, fn: int, tn: int, flagged: int, patients: int) -> LogDensity:
    """Draw predictive values and the flagged share, convert, and fit a normal to the logits."""
    if not (0 < tp + fp <= flagged and 0 < fn + tn <= patients - flagged):
        raise InputError(
            "validation() by flag needs both flagged and unflagged charts, and no more of either "
            "than the cohort held. Without unflagged charts, sensitivity needs a prior of its own."
        )
    rng = np.random.default_rng(0)
    ppv, npv, share = (
        rng.beta(right + 0.5, wrong + 0.5, _DRAWS).clip(1e-12, 1 - 1e-12)
        for right, wrong in ((tp, fp), (tn, fn), (flagged, patients - flagged))
    )
    logits = np.array(
        [np.log(ppv / (1 - npv)) + logit(share), np.log(npv / (1 - ppv)) - logit(share)]
    )
    return partial(_bivariate_density, logits.mean(axis=1), np.linalg.inv(np.cov(logits)))


def _checked(prior: Prior, mass: float = 1.0) -> Prior:
    """Refuse a density whose known mass the quadrature cannot recover."""
    nodes = integrate(lambda v, _: prior.log_density(v), prior.bounds, (1.0, 1.0))
    if nodes is None or abs(nodes.log_mass - math.log(mass)) > _MASS_TOLERANCE:
        raise InputError(
            f"{prior} has spikes or separate peaks, and cannot be integrated accurately. "
            "Use a smoother prior, such as a Beta distribution."
        )
    return prior


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _call(function: str, *values: float) -> str:
    """The prior as it would be written, once its arguments are known to be numbers."""
    if odd := [value for value in values if not _is_number(value)]:
        raise InputError(f"{function}() takes finite numbers, not {odd[0]!r}.")
    return f"{function}({', '.join(f'{value:g}' for value in values)})"


def _range(name: str, lo: float, hi: float) -> Range:
    if not 0 <= lo < hi <= 1:
        raise InputError(f"{name} needs 0 <= lo < hi <= 1. Use proportions, not percentages.")
    return float(lo), float(hi)


def _beta_density(a: float, b: float, v: Floats) -> Floats:
    return xlogy(a - 1, v) + xlog1py(b - 1, -v) - betaln(a, b)


def _logit_density(m: float, s: float, lo: float, hi: float, v: Floats) -> Floats:
    below, above = np.log(np.maximum([v - lo, hi - v], 1e-300))
    z = (below - above - logit(m)) / s
    return math.log((hi - lo) / (s * math.sqrt(2 * math.pi))) - z * z / 2 - below - above


def _bivariate_density(mean: Floats, precision: Floats, a: Floats, b: Floats) -> Floats:
    z = logit([a, b]) - mean[:, None]
    return -(z * (precision @ z)).sum(axis=0) / 2 - np.log(a * (1 - a) * b * (1 - b))
