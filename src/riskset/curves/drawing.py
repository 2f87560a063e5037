"""Drawing step functions that may have far more steps than a figure can show."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.display import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS = 4000


def visible(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The steps at which any row of `values` reaches another of its `_LEVELS`, and the two ends."""
    levels = np.ceil(values * (_LEVELS / (values.max() or 1)))
    kept = np.union1d(np.nonzero(np.diff(levels))[1] + 1, [0, len(times) - 1])
    return times[kept], values[:, kept]


def draw_steps(ax: Axes, times: Floats, values: Floats, label: object) -> None:
    """Draw an estimate and its band, from the rows `estimate, lower, upper`."""
    # A curve that falls to 0 has no limits there, but its band must reach that far.
    values = np.where(np.isfinite(values), values, values[0])
    times, (estimate, lower, upper) = visible(times, values)
    (line,) = ax.step(times, estimate, where="post", label=None if label is None else plain(label))
    ax.fill_between(times, lower, upper, step="post", color=line.get_color(), alpha=0.15, lw=0)
