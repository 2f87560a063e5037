"""The kinds of figure that several sections draw, and their passage into the page."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from riskset.core.display import PALETTE, plain
from riskset.report import formats

Row = Mapping[str, Any]

INK, FAINT = "#1d2730", "#e3e7ea"
WIDTH = 8.6
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.color": INK,
    "text.usetex": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "figure.facecolor": "none",
    "figure.edgecolor": "none",
    "axes.facecolor": "none",
    "axes.edgecolor": "#9aa5ad",
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "xtick.color": "#56626b",
    "ytick.color": "#56626b",
}
TRUTH_LINE: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1.2, "label": "Truth"}

_RATIO_RANGE = 1e-3, 1e3


def panel(height: float = 3.8, width: float = WIDTH) -> tuple[Figure, Axes]:
    """A figure of one panel, made without pyplot, so that no window or global state is touched."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def label(text: object, width: int = 44) -> str:
    """A user's text, short enough for an axis and drawn as written."""
    line = " ".join(str(text).split())
    return plain(line if len(line) <= width else f"{line[: width - 1]}…")


def column(rows: Sequence[Row], key: str) -> Any:
    """One key of every row as floats, with NaN where it is hidden."""
    return np.array([row[key] for row in rows], dtype=float)


def draw_curve(ax: Axes, points: Sequence[Row], name: str, days_per_unit: float = 1) -> None:
    """A line with its band, from rows of time, estimate, lower and upper."""
    time = column(points, "time") / days_per_unit
    (line,) = ax.plot(time, column(points, "estimate"), label=label(name), linewidth=1.8)
    band = column(points, "lower"), column(points, "upper")
    ax.fill_between(time, *band, color=line.get_color(), alpha=0.15, linewidth=0)


def percent_axis(axis: Axis) -> None:
    """Mark an axis of shares with round percentages."""
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")


def follow_up_axis(ax: Axes, axis: Row) -> Any:
    """Mark the time since the index date in the axis's unit, and return the ticks."""
    ticks = np.array(axis["ticks"]) / axis["days"]
    ax.set_xticks(ticks, [f"{tick:.0f}" for tick in ticks])
    ax.set(xlabel=f"{axis['unit'].capitalize()} since the index date")
    ax.set_xlim(0, axis["end"] / axis["days"])
    return ticks


def risk_axes(ax: Axes, x_label: str = "") -> None:
    """Finish a panel of cumulative incidence."""
    ax.set(xlabel=x_label, ylabel="Cumulative incidence")
    ax.set_ylim(bottom=0)
    percent_axis(ax.yaxis)
    ax.grid(axis="y")
    ax.legend(loc="upper left")


def incidence_figure(
    curves: Sequence[Row], at_risk: Sequence[Row], axis: Row, truth: Sequence[Row] | None = None
) -> Figure:
    """Curves (name, points) above numbers at risk (name, counts at the axis's ticks)."""
    figure, ax = panel(3.9 + 0.22 * len(at_risk))
    for curve in curves:
        draw_curve(ax, curve["points"], curve["name"], axis["days"])
    if truth:
        ax.plot(column(truth, "time") / axis["days"], column(truth, "estimate"), **TRUTH_LINE)
    risk_axes(ax)
    ticks = follow_up_axis(ax, axis)

    def write(text: str, x: float, line: int, nudge: float = 0, **style: Any) -> None:
        ax.annotate(
            text, (x, 0), (nudge, -46 - 15 * line), ("data", "axes fraction"), "offset points",
            fontsize=9, annotation_clip=False, **style,
        )  # fmt: skip

    write("At risk", 0, 0, -26, ha="right", weight="bold")
    for k, row in enumerate(at_risk):
        several = len(at_risk) > 1
        colour = PALETTE[k % len(PALETTE)] if several else INK
        if several:
            write(label(row["name"], 20), 0, k + 1, -26, ha="right", color=colour)
        for tick, count in zip(ticks, row["counts"], strict=True):
            text = formats.ABSENT if count is None else formats.count(count)
            write(text, tick, k + several, ha="center", color=colour)
    return figure


def ratio_figure(
    series: Mapping[str, Sequence[Row]], x_label: str, truth: Mapping[str, float] | None = None
) -> Figure:
    """Ratios with intervals, a line per term, from the summary rows of one or more fits.

    A row's `label`, if it has one, stands for its term. `truth` maps terms to true ratios.
    """
    labels = {
        row["term"]: row.get("label", row["term"]) for rows in series.values() for row in rows
    }
    line = {term: k for k, term in enumerate(labels)}
    several = len(series) > 1
    figure, ax = panel(0.9 + 0.3 * several + len(labels) * (0.16 + 0.15 * len(series)))
    for k, (name, rows) in enumerate(series.items()):
        height = np.array([line[row["term"]] for row in rows]) + (k - (len(series) - 1) / 2) * 0.22
        ratios = column(rows, "ratio")
        ratios[ratios != ratios.clip(*_RATIO_RANGE)] = np.nan  # It would squash all the others.
        (dots,) = ax.plot(ratios, height, "o", markersize=5, label=label(name))
        ends = (column(rows, key).clip(*_RATIO_RANGE) for key in ("ratio_lower", "ratio_upper"))
        ax.hlines(height, *ends, color=dots.get_color(), linewidth=1.6)
    if known := {term: value for term, value in (truth or {}).items() if term in line}:
        heights = [line[term] for term in known]
        ax.plot(
            list(known.values()), heights, "|", color=INK, markersize=15, mew=1.6, label="Truth"
        )
    ax.axvline(1, color="#9aa5ad", linewidth=1, zorder=1)
    ax.set(xscale="log", xlabel=x_label, ylim=(len(labels) - 0.4, -0.6))
    ax.set_yticks(list(line.values()), [label(text) for text in labels.values()], color=INK)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    _ratio_ticks(ax)
    if several or known:
        figure.legend(loc="outside upper right", ncols=len(series) + 1)
    return figure


def _ratio_ticks(ax: Axes) -> None:
    low, high = ax.get_xlim()
    steps = (1,) if high / low > 2000 else (1, 2, 5) if high / low > 12 else (1, 1.5, 2, 3, 5, 7)
    ax.xaxis.set_major_locator(LogLocator(subs=steps) if high / low > 2.5 else MaxNLocator(6))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(axis="x")


def svg(figure: Figure, name: str) -> Markup:
    """Inline SVG, the same on every run. Matplotlib escapes the text in it."""
    buffer = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with mpl.rc_context({"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        # savefig would draw the figure twice, the first time only to lay it out.
        FigureCanvasSVG(figure).print_svg(buffer, metadata=metadata)
    text = buffer.getvalue()
    # Group ids repeat from figure to figure, and nothing refers to them.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]))
