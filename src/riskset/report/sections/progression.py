"""Stacked state probabilities, and the hazard ratios of each transition."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from riskset.report.figures import (
    Row,
    column,
    follow_up_axis,
    label,
    panel,
    percent_axis,
    ratio_figure,
)

_DEATH = "#5b6770"


def figures(data: Row) -> dict[str, Figure]:
    drawn = {"states": _stacked(data)} if data["states"] else {}
    for k, model in enumerate(data["models"]):
        if rows := [row for row in model["terms"] if row["ratio"] is not None]:
            drawn[f"ratios-{k}"] = ratio_figure({"": rows}, "Hazard ratio")
    return drawn


def _stacked(data: Row) -> Figure:
    """Death lies at the bottom, so each boundary is the chance of a stage or worse."""
    axis, states = data["axis"], data["states"][::-1]
    figure, ax = panel()
    time = column(states[0]["points"], "time") / axis["days"]
    shades = mpl.colormaps["Blues"](np.linspace(0.85, 0.2, len(states) - 1))
    ax.stackplot(
        time,
        [column(state["points"], "estimate") for state in states],
        labels=[label(state["name"], 28) for state in states],
        colors=[_DEATH, *map(mpl.colors.to_hex, shades)],
        edgecolor="white",
        linewidth=0.6,
    )
    follow_up_axis(ax, axis)
    ax.set(xlim=(0, time[-1]), ylim=(0, 1), ylabel="Probability of each state")
    percent_axis(ax.yaxis)
    figure.legend(loc="outside right upper", reverse=True)
    return figure
