"""Kaplan-Meier, Nelson-Aalen and Aalen-Johansen estimators."""

from typing import Any

from riskset.core.arrays import Vector, as_times, as_weights
from riskset.core.errors import InputError, check_choice, plural, warn
from riskset.core.outcome import (
    Outcome,
    as_outcome,
    causes_of,
    enters_late,
    resolve_cause,
    warn_if_absent,
)
from riskset.curves.groups import in_group, split
from riskset.curves.intervals import INTERVALS, check_level
from riskset.curves.results import HazardCurve, IncidenceCurve, SurvivalCurve
from riskset.curves.sample import Sample
from riskset.curves.steps import JackknifeNoise, Noise, PoissonNoise, TiedNoise, nudged


def kaplan_meier(
    y: Outcome,
    by: Vector | None = None,
    weights: Vector | None = None,
    *,
    interval: str = "log",
    level: float = 0.95,
    start: float | None = None,
) -> SurvivalCurve:
    """The chance of being free of every cause, over time.

    For the risk of one cause among several, use `cumulative_incidence`.

    Parameters
    ----------
    by
        Each row's group.
    weights
        Sampling weights. The standard error is then the infinitesimal jackknife's, in place of
        Greenwood's.
    interval
        The scale on which limits are symmetric: "log", "log-log" or "plain".
    start
        Condition on being event-free at this time: only later exits count.
    """
    y = as_outcome(y)
    _check_interval(interval, level, INTERVALS)
    title = "Kaplan-Meier survival" + (" free of every cause" if len(causes_of(y)) > 1 else "")
    samples = _samples(y, None, by, weights, start, Noise)
    return SurvivalCurve(samples, title, interval, level, start or 0.0)


def nelson_aalen(
    y: Outcome,
    by: Vector | None = None,
    weights: Vector | None = None,
    *,
    cause: int | None = None,
    interval: str = "log",
    level: float = 0.95,
    start: float | None = None,
) -> HazardCurve:
    """The cumulative hazard of one cause. Arguments are as for `kaplan_meier`, without log-log."""
    y = as_outcome(y)
    warn_if_absent(y, cause := resolve_cause(y, cause))
    _check_interval(interval, level, ("log", "plain"))
    samples = _samples(y, cause, by, weights, start, PoissonNoise)
    title = f"Nelson-Aalen cumulative hazard of cause {cause}"
    return HazardCurve(samples, title, interval, level, start or 0.0)


def cumulative_incidence(
    y: Outcome,
    cause: int = 1,
    by: Vector | None = None,
    weights: Vector | None = None,
    *,
    interval: str = "log",
    level: float = 0.95,
    start: float | None = None,
    variance: str = "jackknife",
) -> IncidenceCurve:
    """The chance of having had one cause, which the others prevent (Aalen-Johansen).

    Parameters
    ----------
    variance
        "jackknife" is the infinitesimal jackknife, as in R's `survfit`. "aalen" is as in
        `cmprsk::cuminc`, and takes no weights.
    by, weights, interval, start
        As for `kaplan_meier`.
    """
    y = as_outcome(y)
    warn_if_absent(y, cause := resolve_cause(y, cause))
    _check_interval(interval, level, INTERVALS)
    check_choice("variance", variance, ("jackknife", "aalen"))
    if variance == "aalen" and weights is not None:
        raise InputError("variance='aalen' does not allow for weights. Use the default variance.")
    # Without late entry or weights, the multinomial variance is the jackknife's, at less cost.
    noise = TiedNoise if variance == "aalen" else JackknifeNoise if enters_late(y) else Noise
    samples = _samples(y, cause, by, weights, start, noise)
    title = f"Aalen-Johansen cumulative incidence of cause {cause}"
    return IncidenceCurve(samples, title, interval, level, start or 0.0)


def _check_interval(interval: str, level: float, options: tuple[str, ...]) -> None:
    check_choice("interval", interval, options)
    check_level(level)


def _samples(
    y: Outcome,
    cause: int | None,
    by: Vector | None,
    weights: Vector | None,
    start: float | None,
    unweighted_noise: type[Noise],
) -> dict[Any, Sample]:
    mass = as_weights(weights, len(y))
    counted = mass > 0
    if start is not None:
        counted &= y["time"] > nudged(as_times([start], "start"))
    samples = {}
    for label, rows in split(by, len(y), only=counted).items():
        if not len(part := y[rows]):
            after = "" if start is None else f" after start={start:g}"
            raise InputError(
                f"No row{in_group(label)} is at risk{after} with a positive weight. "
                "Remove the group, or change the weights or start."
            )
        if weights is None:
            samples[label] = Sample(part, cause, None, unweighted_noise)
        else:
            samples[label] = Sample(part, cause, mass[rows], JackknifeNoise)
        if thin := samples[label].timeline.thin_start():
            warn(
                f"Late entry leaves only {plural(thin[1], 'row')} at risk{in_group(label)} for the "
                f"event at time {thin[0]:.10g}, which sways the curve and can send survival to 0. "
                f"Pass start={thin[0]:.10g} or later to condition on reaching that time."
            )
    return samples
