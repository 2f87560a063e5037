"""Drawing an estimate over one variable's values, for a notebook and the report alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riskset.core.display import PALETTE, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def is_continuous(values: pl.Series) -> bool:
    """Whether the values lie along a line, as against being levels."""
    return values.dtype.is_float() and values.count() > 2


def draw_effect(ax: Axes, table: pl.DataFrame) -> None:
    """Draw `value, estimate, lower, upper`. The row whose value is null is set apart as missing."""
    table = table.cast(dict.fromkeys(("estimate", "lower", "upper"), pl.Float64))
    known, missing = table.drop_nulls("value"), table.filter(pl.col("value").is_null())
    if is_continuous(table["value"]):
        x = known["value"].to_numpy()
        ax.plot(x, known["estimate"], color=PALETTE[0])
        ax.fill_between(
            x, known["lower"], known["upper"], color=PALETTE[0], alpha=0.15, linewidth=0
        )
        ax.locator_params("x", nbins=5, min_n_ticks=3)
        ticks = [tick for tick in ax.get_xticks() if x[0] <= tick <= x[-1]]
        labels, beside = [f"{tick:g}" for tick in ticks], x[-1] + 0.3 * np.ptp(x)
    else:
        ticks, beside = list(range(len(known))), len(known)
        labels = [plain(f"{v:g}" if isinstance(v, float) else v) for v in known["value"]]
        _points(ax, ticks, known, PALETTE[0])
        ax.margins(x=0.3)
    if len(missing):
        _points(ax, [beside], missing, PALETTE[1])
        ticks, labels = [*ticks, beside], [*labels, "missing"]
    ax.set_xticks(ticks, labels)
    ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)


def _points(ax: Axes, x: list[float], rows: pl.DataFrame, colour: str) -> None:
    ax.vlines(x, rows["lower"].to_numpy(), rows["upper"].to_numpy(), color=colour)
    ax.plot(x, rows["estimate"], "o", color=colour, markersize=5)
