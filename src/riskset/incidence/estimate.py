"""Cumulative incidence in a whole cohort from a few reviewed charts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Seed, Vector, as_floats, as_times
from riskset.core.errors import InputError, check_choice, plural, warn
from riskset.core.frames import Frame, as_frame
from riskset.core.options import as_generator
from riskset.core.progress import step
from riskset.core.roles import check_names
from riskset.curves.groups import in_group, split
from riskset.curves.intervals import check_level
from riskset.incidence import regression
from riskset.incidence.intervals import patients_behind, with_intervals
from riskset.incidence.kernels import Estimate
from riskset.incidence.pooled import pooled, pooled_bandwidths
from riskset.incidence.result import ReviewedIncidence
from riskset.incidence.scornet import ipcw, scornet, scornet_bandwidths
from riskset.incidence.status import CurrentStatus, Roles
from riskset.incidence.times import MAX_TIMES, between_steps, check_gaps, check_times, default_times

_FEW_LABELS = 5
_COX_RESAMPLES = 100
_BRIDGE = 0.4  # In steps of rounded follow-up. A narrower kernel would give a staircase, or gaps.
_NARROWEST_BANDWIDTH = 1e-3  # In standard deviations of follow-up.


@dataclass(frozen=True)
class _Method:
    fit: Callable[..., Estimate]
    bandwidths: Callable[[CurrentStatus], tuple[float, float]] | None = None
    imputes: bool = False
    shares_labels: bool = False


METHODS = {
    "pooled": _Method(pooled, pooled_bandwidths, imputes=True, shares_labels=True),
    "scornet": _Method(scornet, scornet_bandwidths, imputes=True),
    "ipcw": _Method(ipcw, scornet_bandwidths),
    "weibull": _Method(regression.weibull, shares_labels=True),
    "cox": _Method(regression.cox),
}


def reviewed_incidence(
    data: Frame,
    *,
    follow_up: str,
    label: str,
    screen: str | None = None,
    baseline: Sequence[str] = (),
    surrogates: Sequence[str] = (),
    code_times: Sequence[str] = (),
    sampling_probability: str | None = None,
    by: str | None = None,
    times: Vector | float | None = None,
    method: str = "pooled",
    bandwidths: tuple[float, float] | None = None,
    bootstrap: int | None = None,
    level: float = 0.95,
    random_state: Seed = 0,
) -> ReviewedIncidence:
    """Estimate cumulative incidence when reviewers say only whether the event had happened.

    Parameters
    ----------
    data
        A row per patient, reviewed or not. The arguments down to `by` name its columns.
    follow_up
        When observation ended, whether or not there was an event; never the first code. For
        the dead, when it would have ended had they lived.
    label
        1 if the chart shows the event by then, 0 if not, and missing if it was not reviewed.
    screen
        1 for anyone who could be a case. Those with 0 are taken to be free of the event.
    baseline
        What was known at time 0 and may bear on both follow-up and onset; categories too.
    surrogates
        Anything else that tells cases from non-cases, such as a count of codes or a score.
    code_times
        Times of first codes, on the clock of `follow_up`; missing if never coded.
    sampling_probability
        Each chart's chance of being drawn, unless that was equal for all screen-positives.
    by
        Gives a curve per group, on shared times, and their `.differences()`.
    times
        By default, 100 over the range in which enough patients end their follow-up. If that
        is coarse, as in a few whole years, only the times at which it ends.
    method
        "pooled", "scornet", or a comparator that shows what the charts give without surrogates
        or code times: "ipcw", "weibull" or "cox".
    bandwidths
        Standard deviations of the kernels over all patients and over the reviewed ones.
    bootstrap
        Take standard errors from this many resamples instead of the formula. "cox" has no
        formula, and takes 100 unless told.
    """
    roles = Roles(follow_up, label, screen, baseline, surrogates, code_times, sampling_probability)
    _check_options(method, bandwidths, bootstrap)
    check_level(level)
    groups = _groups(data, roles, by)
    for group, patients in groups.items():
        patients.check_labels(in_group(group))
        patients.check_follow_up(in_group(group))
    wanted = default_times(groups.values()) if times is None else _as_grid(times)
    ascending, order = np.unique(wanted, return_inverse=True)
    resamples = bootstrap or (_COX_RESAMPLES if method == "cox" else 0)
    rng = as_generator(random_state)

    tables: list[list[pl.DataFrame]] = []
    for group, patients in groups.items():
        where = in_group(group)
        check_times(patients, ascending, where)
        fit, widths = _estimator(method, patients, ascending, bandwidths, where)
        if widths is not None:
            check_gaps(patients, ascending, widths[0], resamples > 0, where)
        found = fit(patients)
        _warn_of_few_labels(found, where)
        if resamples:
            found = replace(found, se=_bootstrap_errors(fit, patients, resamples, rng))
        widest = max(widths or scornet_bandwidths(patients))
        behind = patients_behind(patients, ascending, widest, METHODS[method].shares_labels)
        parts = (
            with_intervals(ascending, found, level, behind)[order],
            _diagnostics(ascending, found)[order],
            _sample(patients, widths),
        )
        named = [] if by is None else [pl.lit(group).alias("group")]
        tables.append([part.select(*named, pl.all()) for part in parts])
    table, diagnostics, sample = map(pl.concat, zip(*tables, strict=True))
    unused = () if METHODS[method].imputes else (*roles.surrogates, *roles.code_times)
    return ReviewedIncidence(method, table, diagnostics, sample, level, unused)


def _check_options(method: str, bandwidths: Any, bootstrap: int | None) -> None:
    check_choice("method", method, METHODS)
    if bandwidths is not None and METHODS[method].bandwidths is None:
        raise InputError(f"Method {method!r} has no bandwidths. Leave them out.")
    if bootstrap is not None and not (isinstance(bootstrap, int | np.integer) and bootstrap > 1):
        raise InputError(f"bootstrap is a number of resamples, such as 200, not {bootstrap!r}.")


def _groups(data: Frame, roles: Roles, by: str | None) -> dict[Any, CurrentStatus]:
    check_names(by)
    patients = CurrentStatus.read(data, roles)
    if by is None or not len(patients):
        return {None: patients}
    series = as_frame(data, columns=[by])[by]
    if (n_groups := series.n_unique()) > max(len(patients.reviewed), 1):
        raise InputError(f"Column {by!r} has {n_groups:,} groups, more than there are charts.")
    groups = split(series, len(patients), f"Column {by!r}")
    position = np.argsort(patients.row)
    return {group: patients.take(np.sort(position[rows])) for group, rows in groups.items()}


def _as_grid(times: Vector | float) -> Floats:
    values = as_times(times)
    if not 0 < len(values) <= MAX_TIMES:
        raise InputError(f"times must hold from 1 to {MAX_TIMES:,} values, not {len(values):,}.")
    return values


def _estimator(
    name: str, patients: CurrentStatus, times: Floats, bandwidths: Vector | None, where: str
) -> tuple[Callable[[CurrentStatus], Estimate], tuple[float, float] | None]:
    """The method as a function of the patients alone, and the bandwidths that it keeps fixed."""
    method = METHODS[name]
    if name == "weibull" and (n_zero := int((patients.follow_up == 0).sum())):
        raise InputError(
            f"Follow-up is 0 in {plural(n_zero, 'row')}{where}, and the Weibull model takes its "
            "logarithm. Remove those rows, or use another method."
        )
    if method.bandwidths is None:
        return partial(method.fit, times=times), None
    patients.check_overlap(where)
    a, b = method.bandwidths(patients)
    bridge = _BRIDGE * patients.usual_step if between_steps(patients, times).any() else 0.0
    widths = max(a, bridge), max(b, bridge)
    if bandwidths is not None:
        given = as_floats(np.atleast_1d(bandwidths), "bandwidths")
        least = _NARROWEST_BANDWIDTH * patients.spread
        if len(given) != 2 or given.min() < least:
            raise InputError(
                f"bandwidths must be two numbers of at least {least:.3g}, in the unit of "
                f"follow-up. The defaults{where} are ({widths[0]:.3g}, {widths[1]:.3g})."
            )
        widths = float(given[0]), float(given[1])
    return partial(method.fit, times=times, bandwidths=widths), widths


def _warn_of_few_labels(found: Estimate, where: str) -> None:
    if (thin := found.effective_labels < _FEW_LABELS).any():
        warn(
            f"At {plural(int(thin.sum()), 'time')}{where} the estimate rests on as few as "
            f"{found.effective_labels.min():.1f} effective labels, and one chart has "
            f"{found.largest_weight.max():.0%} of the weight. Review more charts, or leave out "
            "baseline covariates that nearly fix the length of follow-up."
        )


def _bootstrap_errors(
    fit: Callable[[CurrentStatus], Estimate],
    patients: CurrentStatus,
    resamples: int,
    rng: np.random.Generator,
) -> Floats:
    """Resample the reviewed and the others apart, so that the number of charts is fixed."""
    strata = patients.reviewed, np.flatnonzero(np.isnan(patients.label))
    estimates = []
    with step("Resampling patients", resamples) as advance:
        for _ in range(resamples):
            drawn = np.concatenate([rng.choice(rows, len(rows)) for rows in strata])
            estimates.append(fit(patients.take(np.sort(drawn))).estimate)
            advance()
    return np.std(estimates, axis=0, ddof=1)


def _diagnostics(times: Floats, found: Estimate) -> pl.DataFrame:
    return pl.DataFrame({"time": times}).with_columns(
        effective_labels=found.effective_labels, largest_weight=found.largest_weight
    )


def _sample(patients: CurrentStatus, widths: tuple[float, float] | None) -> pl.DataFrame:
    a, b = widths or (None, None)
    row = {
        "patients": len(patients),
        "screened": int(patients.screen.sum()),
        "screened_share": patients.screen.mean(),
        "reviewed": len(patients.reviewed),
        "cases": int(np.nansum(patients.label)),
    }
    return pl.DataFrame(row).with_columns(a=pl.lit(a, pl.Float64), b=pl.lit(b, pl.Float64))
