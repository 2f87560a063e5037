"""The times at which current status can tell the cumulative incidence."""

from collections.abc import Collection

import numpy as np

from riskset.core.arrays import Bools, Floats
from riskset.core.errors import InputError, listing, warn
from riskset.incidence.kernels import count_near
from riskset.incidence.status import CurrentStatus

MAX_TIMES = 2_000
N_DEFAULT_TIMES = 100

_MAX_CELLS = 20_000_000  # Times x charts.
_SURE_TO_BE_RESAMPLED = 15
_WIDEST_GAP = 3.0  # In bandwidths.
_AT_A_STEP = 0.01  # In steps.
_NO_RANGE = (
    "There is no stretch of time over which enough patients (of every group) end their follow-up, "
    "so these charts cannot give a curve. Lift any cap on follow-up, or review more charts."
)


def usable_range(patients: CurrentStatus, charts: int) -> tuple[float, float]:
    """From the 10th to the 90th centile of follow-up, less a bandwidth unless that is coarse."""
    margin = 0.0 if _is_coarse(patients, charts) else patients.spread * charts**-0.25
    first, last = np.quantile(patients.follow_up, [0.1, 0.9])
    return float(first + margin), float(last - margin)


def check_prospects(patients: CurrentStatus, charts: int) -> None:
    """Warn, before anyone reads a chart, if their answers could give no curve."""
    start, end = usable_range(patients, charts)
    if start >= end:
        warn(_NO_RANGE)


def default_times(groups: Collection[CurrentStatus]) -> Floats:
    """Over the range that is usable in every group: even times, or coarse follow-up's own."""
    starts, ends = zip(*(usable_range(group, len(group.reviewed)) for group in groups), strict=True)
    start, end = max(starts), min(ends)
    times = np.linspace(start, end, N_DEFAULT_TIMES)
    if steps := [own.follow_up for own in groups if _is_coarse(own, len(own.reviewed))]:
        times = np.unique(np.concatenate(steps))
        times = times[(times >= start) & (times <= end)]
    if start >= end or not len(times):
        raise InputError(_NO_RANGE)
    return times


def between_steps(patients: CurrentStatus, times: Floats) -> Bools:
    """Whether no one's follow-up ends at each time."""
    return count_near(patients.follow_up, times, _AT_A_STEP * patients.usual_step) == 0


def check_times(patients: CurrentStatus, times: Floats, where: str) -> None:
    """Refuse times after all follow-up, and warn of those outside the usable range."""
    if len(times) * (charts := len(patients.reviewed)) > _MAX_CELLS:
        raise InputError(
            f"With {charts:,} reviewed charts{where} the limit is {_MAX_CELLS // charts:,} times. "
            "Pass fewer times."
        )
    longest = patients.follow_up[-1]
    if (late := times > longest).any():
        raise InputError(
            f"The longest follow-up{where} is {longest:.6g}, so the curve is unknown at "
            f"{_shown(times[late])}. Choose earlier times."
        )
    start, end = usable_range(patients, charts)
    if (outside := (times < start) | (times > end)).any():
        usable = f"outside {start:.4g} to {end:.4g}" if start < end else "at any time"
        warn(
            f"Few patients{where} end their follow-up on both sides of {_shown(times[outside])}. "
            f"Estimates {usable} may be biased, and their intervals too narrow."
        )
    elif _is_coarse(patients, charts) and (between := between_steps(patients, times)).any():
        warn(
            f"Follow-up{where} comes in steps of {patients.usual_step:.4g}, and none ends at "
            f"{_shown(times[between])}. Estimates there are interpolated, which their intervals do "
            "not allow for. Leave times out, to get those at which it ends."
        )


def check_gaps(
    patients: CurrentStatus, times: Floats, bandwidth: float, resampled: bool, where: str
) -> None:
    """Refuse times at which a kernel could have no one to average, in any resample."""
    reach = _WIDEST_GAP * bandwidth
    least = _SURE_TO_BE_RESAMPLED if resampled else 1
    if (empty := count_near(patients.follow_up, times, reach) < least).any():
        raise InputError(
            f"Too few patients{where} end their follow-up within {reach:.3g} of "
            f"{_shown(times[empty])}. Pass times at which more do, or wider bandwidths."
        )


def _is_coarse(patients: CurrentStatus, charts: int) -> bool:
    """Whether follow-up is so rounded that, midway between steps, no one is within a bandwidth."""
    return bool(patients.usual_step / 2 > patients.spread * charts**-0.25)


def _shown(times: Floats) -> str:
    return listing((float(f"{time:.6g}") for time in times), limit=3)
