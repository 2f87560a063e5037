"""The times at which current status can tell the cumulative incidence."""

from collections.abc import Iterable

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.errors import InputError, listing, warn
from riskset.incidence.status import CurrentStatus

MAX_TIMES = 2_000

_GRID = 100
_WIDEST_GAP = 3.0  # In bandwidths.


def usable_range(patients: CurrentStatus, charts: int) -> tuple[float, float]:
    """A bandwidth inside the 10th and 90th centiles of follow-up."""
    margin = patients.spread * charts**-0.25
    first, last = np.quantile(patients.follow_up, [0.1, 0.9])
    return float(first + margin), float(last - margin)


def default_times(groups: Iterable[CurrentStatus]) -> Floats:
    """Equally spaced times over the range that is usable in every group."""
    starts, ends = zip(*(usable_range(group, len(group.reviewed)) for group in groups), strict=True)
    if max(starts) >= min(ends):
        raise InputError(
            "There is no stretch of time over which enough patients end their follow-up (in "
            "every group, if there are several), so the charts cannot give a curve. Pass times "
            "at which many do, or review more charts."
        )
    return np.linspace(max(starts), min(ends), _GRID)


def check_times(patients: CurrentStatus, times: Floats, where: str) -> None:
    """Refuse times after all follow-up, and warn of those outside the usable range."""
    longest = patients.follow_up[-1]
    if (late := times > longest).any():
        raise InputError(
            f"The longest follow-up{where} is {longest:.6g}, so the curve is unknown at "
            f"{_shown(times[late])}. Choose earlier times."
        )
    start, end = usable_range(patients, len(patients.reviewed))
    if (outside := (times < start) | (times > end)).any():
        usable = f"outside {start:.4g} to {end:.4g}" if start < end else "at any time"
        warn(
            f"Few patients{where} end their follow-up on both sides of {_shown(times[outside])}. "
            f"Estimates {usable} may be biased, and their intervals too narrow."
        )


def check_gaps(patients: CurrentStatus, times: Floats, bandwidth: float, where: str) -> None:
    """Refuse times at which a kernel would have no one to average."""
    reach = _WIDEST_GAP * bandwidth
    first, stop = patients.follow_up.searchsorted([times - reach, times + reach])
    if (empty := first == stop).any():
        raise InputError(
            f"No patient's follow-up{where} ends within {reach:.3g} of {_shown(times[empty])}, so "
            "status there is unknown. Pass times at which follow-up ends, or wider bandwidths."
        )


def _shown(times: Floats) -> str:
    return listing((float(f"{time:.6g}") for time in times), limit=3)
