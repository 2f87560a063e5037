"""Choosing which charts to review."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import expit

from riskset.core.arrays import Bools, Floats, Seed
from riskset.core.errors import InputError, check_choice, plural
from riskset.core.frames import Frame
from riskset.core.options import as_generator
from riskset.incidence.follow_up import FollowUpModel
from riskset.incidence.kernels import kernel_shares, linear_bins
from riskset.incidence.status import CurrentStatus, Roles
from riskset.incidence.times import check_prospects, usable_range

DESIGNS = ("targeted", "random")

_EVEN_SHARE = 0.2  # Of the charts; it bounds every weight, whatever the guesses are worth.
_GRID = 25


def choose_charts(
    data: Frame,
    charts: int,
    *,
    follow_up: str,
    screen: str | None = None,
    baseline: Sequence[str] = (),
    code_times: Sequence[str] = (),
    design: str = "targeted",
    random_state: Seed = 0,
) -> pl.DataFrame:
    """Draw screen-positives for review. The columns are named as for `reviewed_incidence`.

    The "targeted" design favours charts whose answer is in doubt and whose follow-up ends where
    the curve needs it. Under "random", all have the same chance.

    Returns, in the order of `data`, whether each patient is `chosen`, and their
    `sampling_probability`, which the estimate will need.
    """
    check_choice("design", design, DESIGNS)
    roles = Roles(follow_up, screen=screen, baseline=baseline, code_times=code_times)
    if design == "random" and (roles.baseline or roles.code_times):
        raise InputError("A random design uses no baseline or code times. Leave them out.")
    patients = CurrentStatus.read(data, roles)
    positives = np.flatnonzero(patients.screen)
    if not isinstance(charts, int | np.integer) or not 0 < charts <= len(positives):
        raise InputError(
            f"Cannot draw {charts!r} charts from {plural(len(positives), 'screen-positive')}. "
            "Ask for a whole number from 1 to that many."
        )
    rng = as_generator(random_state)
    if design == "random":
        sizes, order = np.ones(len(positives)), rng.permutation(len(positives))
    else:
        patients.check_follow_up()
        patients.check_overlap()
        check_prospects(patients, charts)
        sizes = _worth(patients, charts)
        order = np.lexsort((rng.random(len(positives)), patients.follow_up[positives]))
    probability, chosen = np.zeros(len(patients)), np.zeros(len(patients), bool)
    rows = patients.row[positives[order]]
    probability[rows] = inclusion_probabilities(sizes[order], charts)
    chosen[rows] = systematic_sample(probability[rows], rng)
    return pl.DataFrame({"chosen": chosen, "sampling_probability": probability})


def inclusion_probabilities(sizes: Floats, total: int) -> Floats:
    """Proportional to `sizes` and summing to `total`, with what exceeds 1 shared among the rest."""
    descending = np.sort(sizes)[::-1]
    scales = (total - np.arange(total)) / np.cumsum(descending[::-1])[::-1][:total]
    return np.minimum(sizes * scales.max(), 1)


def systematic_sample(probability: Floats, rng: np.random.Generator) -> Bools:
    """Take a row wherever the running total, from a random start, passes a whole number."""
    passed = np.floor(rng.random() + np.cumsum(probability))
    return np.diff(passed, prepend=0) > 0


def _worth(patients: CurrentStatus, charts: int) -> Floats:
    """Per screen-positive, the standard deviation that its label would add to the curve."""
    weights = FollowUpModel.fit(patients).stabilised_weights()
    worth = (weights * _reach(patients, charts) * _doubt(patients))[patients.screen]
    return (1 - _EVEN_SHARE) * worth / worth.mean() + _EVEN_SHARE


def _reach(patients: CurrentStatus, charts: int) -> Floats:
    """The root sum of squares, over the default times, of each patient's share of the kernel."""
    bandwidth = 1.5 * patients.spread * charts**-0.25
    times = np.linspace(*usable_range(patients, charts), _GRID)
    nodes, bins = linear_bins(patients.follow_up, bandwidth)
    counts = bins.sum(axis=1) + 1e-12
    shares = kernel_shares(nodes, counts, times, bandwidth) / counts
    return bins.T @ np.sqrt((shares**2).sum(axis=0))


def _doubt(patients: CurrentStatus) -> Floats:
    """The standard deviation of a guess at the label: the longer since a code, the surer a case."""
    first_code = np.fmin.reduce(patients.code_times, axis=1, initial=np.nan)
    since_code = (patients.follow_up - first_code) / patients.spread
    guess = np.nan_to_num(expit(2 + 2 * since_code), nan=0.6)
    return np.sqrt(guess * (1 - guess)) + 1e-6
