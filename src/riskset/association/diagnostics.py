"""Reasons to doubt a corrected estimate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskset.association.accuracy import MEASURES
from riskset.association.compress import count_patterns
from riskset.association.groups import Group, flagged_share_advice
from riskset.association.model import Fit, Model
from riskset.core.arrays import Floats
from riskset.core.errors import listing

_UNLIKELY_SHARE = 0.1
_FAR_TAIL = 0.005
_ON_BOUND = 1e-6


@dataclass(frozen=True)
class Diagnostic:
    """One doubt. `kind` is for programs, and `message` for people.

    The kinds are `flagged_share`, `runaway`, `prior_identified`, `prior_tail`, `boundary` and
    `few_draws`.
    """

    kind: str
    message: str


def contradicted(model: Model) -> bool:
    """Whether a known accuracy cannot give the flagged share, so that no estimate is interior."""
    return any(not group.stated.uncertain and not group.agreement for group in model.groups)


def flagged_share(model: Model) -> Iterator[Diagnostic]:
    for group in model.groups:
        if group.stated.uncertain and group.tally is None and group.agreement < _UNLIKELY_SHARE:
            problem = f"The prior gives the flagged share a probability of {group.agreement:.2g}"
        elif not group.stated.uncertain and not group.agreement:
            problem = (
                "The estimate at the assumed error rates lies on a boundary and is withheld, "
                "because the data contradict them"
            )
        else:
            continue
        yield Diagnostic("flagged_share", f"{problem}{group.where}. {flagged_share_advice(group)}")


def runaway(fit: Fit) -> Iterator[Diagnostic]:
    if fit.runaway.any():
        yield Diagnostic(
            "runaway",
            "The fit ran away, and gives no finite estimate for "
            f"{listing(np.compress(fit.runaway, fit.terms.names))}. "
            "Turn on the penalty, or merge sparse levels.",
        )


def spare_patterns(model: Model, unknowns: int) -> int:
    """Covariate patterns beyond what the coefficients and `unknowns` accuracies need."""
    needed = len(model.terms.names) + unknowns
    patterns = 0
    for group in model.groups:
        columns = group.everyone.columns
        leading = count_patterns(columns[:, : 4 * needed])
        patterns += leading if leading >= needed else count_patterns(columns)
    return patterns * model.terms.intercepts - needed


def prior_identified(model: Model) -> Iterator[Diagnostic]:
    unknowns = sum(len(group.stated.uncertain) for group in model.groups if group.tally is None)
    if unknowns and spare_patterns(model, unknowns) < 0:
        yield Diagnostic(
            "prior_identified",
            "The prior alone identifies this fit: the predictors take too few combinations of "
            "values for the data to say anything of accuracy. Past a point, more patients will not "
            "narrow the intervals. Prefer a peaked prior to a uniform one.",
        )


def prior_tail(model: Model, accuracy: Floats) -> Iterator[Diagnostic]:
    for group, fitted in zip(model.groups, accuracy.reshape(-1, 2), strict=True):
        for axis in group.stated.uncertain:
            if _in_tail(group, axis, fitted[axis]):
                source = "the prior" if group.tally is None else "the reviewed charts"
                yield Diagnostic(
                    "prior_tail",
                    f"The fit pulls {MEASURES[axis]}{group.where} to {fitted[axis]:.3f}, far from "
                    f"the {group.plausible.mean[axis]:.3f} of {source}. Either that is wrong, or "
                    "the logistic model is, and a large cohort trusts the model. Compare the "
                    "fixed-accuracy fit, and look for a missing curve or interaction.",
                )


def boundary(model: Model, accuracy: Floats) -> Iterator[Diagnostic]:
    for group, fitted in zip(model.groups, accuracy.reshape(-1, 2), strict=True):
        for axis in np.flatnonzero(fitted > 1 - _ON_BOUND):
            yield Diagnostic(
                "boundary",
                f"The estimate of {MEASURES[axis]}{group.where} is 1, on its bound, so the "
                "standard errors treat it as known. Give priors, and use the method 'pie'.",
            )


def _in_tail(group: Group, axis: int, value: float) -> bool:
    belief = group.belief
    higher = belief.share(belief.above(*(value * np.eye(2)[axis])).nodes)
    if higher >= _FAR_TAIL:
        return 1 - higher < _FAR_TAIL
    # Close to 1 is no surprise under a prior that is still high there.
    points = np.tile(group.plausible.mean, (2, 1))
    points[0, axis] = value
    there, at_centre = belief.log_density(*points.T)
    return belief.bounds[axis][1] < 1 or bool(there < at_centre - 1)
