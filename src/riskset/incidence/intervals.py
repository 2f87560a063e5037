"""Limits for an estimated curve, which stay open where its standard error collapses."""

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.curves.intervals import limits, normal_quantile
from riskset.incidence.kernels import Estimate, count_near
from riskset.incidence.status import CurrentStatus

_NEAREST_CERTAINTY = 1e-4
_NEAR = 2.0  # In bandwidths.


def patients_behind(
    patients: CurrentStatus, times: Floats, bandwidth: float, shares_labels: bool
) -> Floats:
    """At each time, how many patients' status is as good as known.

    They are those whose follow-up ends nearby, thinned as the screen-positives were for review. A
    method that `shares_labels` among all times may count every chart.
    """
    everyone, screened, reviewed = (
        count_near(patients.follow_up[rows], times, _NEAR * bandwidth)
        for rows in (slice(None), patients.screen, patients.reviewed)
    )
    if shares_labels:
        return np.minimum(everyone, len(patients.reviewed) / patients.screen.mean())
    return everyone * (reviewed + 1) / (screened + 1)


def with_intervals(
    times: Floats, found: Estimate, level: float, behind: Floats | float = np.inf
) -> pl.DataFrame:
    """The curve as a table, with limits that are stretched against its likely bias.

    Labels that are all alike, or that a model fits exactly, show no scatter. So the error is at
    least one patient's share among those `behind` the estimate, and each limit at least as far
    off as Wilson's would be if they all agreed.
    """
    estimate, z = found.estimate, normal_quantile(level)
    se = np.maximum(found.se, np.maximum(estimate, 1 - estimate) / (behind + 2))
    centre = estimate.clip(_NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY)
    lower, upper = limits(centre, se, "logit", level)
    # Near 0 or 1 the logit scale would stretch the far limit over the whole range.
    lower = lower.clip(estimate - 2 * z * se, estimate) - np.maximum(found.bias, 0)
    upper = upper.clip(estimate, estimate + 2 * z * se) - np.minimum(found.bias, 0)
    unseen = z**2 / (behind + z**2)
    return pl.DataFrame(
        {
            "time": times,
            "estimate": estimate,
            "se": se,
            "lower": lower.clip(0, estimate * (1 - unseen)),
            "upper": upper.clip(estimate + (1 - estimate) * unseen, 1),
        }
    )
