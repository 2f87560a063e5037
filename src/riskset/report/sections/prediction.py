"""The leaderboard, calibration, and what the best model relies on.

`truth` gives the concordance of the true hazard on the same test patients.
"""

import math
from collections.abc import Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskset.core.display import PALETTE
from riskset.core.effect_plot import draw_effect
from riskset.report.figures import (
    TRUTH_LINE,
    WIDTH,
    Row,
    column,
    draw_curve,
    label,
    panel,
    percent_axis,
)

_ACROSS = 3
_LETTERS = 28  # What fits side by side under a panel.
_LONG_LEVEL = r"(?s)^(.{15}).{2,}$"


def figures(data: Row) -> dict[str, Figure]:
    if not data["models"]:
        return {}
    drawn = {"leaderboard": _leaderboard(data)}
    if data["calibration"]:
        drawn["calibration"] = _calibration(data)
    explanation = data["explanation"] or {}
    if used := [row for row in explanation.get("importance", ()) if row["importance"]]:
        drawn["importance"] = _importance(used)
    for key, measure in ("dependence", "Change in log risk"), ("cox_effects", "Log hazard ratio"):
        if explanation.get(key):
            drawn[key] = _effects(explanation[key], measure)
    if explanation.get("missingness"):
        drawn["missingness"] = _missingness(explanation["missingness"], data)
    return drawn


def _leaderboard(data: Row) -> Figure:
    rows = [model["concordance"] for model in data["models"].values()]
    figure, ax = panel(0.9 + 0.27 * len(rows))
    ax.hlines(range(len(rows)), column(rows, "lower"), column(rows, "upper"), PALETTE[0])
    ax.plot(column(rows, "estimate"), range(len(rows)), "o", markersize=5)
    if "truth" in data:
        ax.axvline(data["truth"]["concordance"], **TRUTH_LINE)
        figure.legend(loc="outside upper right")
    _names_down_the_side(ax, list(data["models"]), "Held-out concordance")
    return figure


def _calibration(data: Row) -> Figure:
    figure = Figure(figsize=(WIDTH, 4), layout="constrained")
    ax = figure.add_subplot(1, 2, 1)
    for name, found in data["calibration"].items():
        curve, groups = found["curve"], found["groups"]
        best = name == data["best"]
        ax.plot(
            column(curve, "predicted"),
            column(curve, "observed"),
            label=name,
            linewidth=2 if best else 1,
        )
        if best and groups:
            at = column(groups, "predicted")
            ax.vlines(at, column(groups, "lower"), column(groups, "upper"), PALETTE[0], linewidth=1)
            ax.plot(at, column(groups, "observed"), "o", color=PALETTE[0], markersize=4)
    top = min(1.05 * max(ax.dataLim.x1, ax.dataLim.y1), 1)
    ax.plot([0, 1], [0, 1], color="0.6", linestyle=":", linewidth=1, zorder=0)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", ylabel="Observed risk")
    percent_axis(ax.xaxis)
    percent_axis(ax.yaxis)
    ax.legend(loc="upper left")
    if data["decision_curve"]:
        _net_benefit(figure.add_subplot(1, 2, 2), data["decision_curve"], data["best"])
    return figure


def _net_benefit(ax: Axes, rows: Sequence[Row], model: str) -> None:
    threshold = column(rows, "threshold")
    ax.plot(threshold, column(rows, "net_benefit"), linewidth=2, label=f"Treat by {model}")
    ax.plot(threshold, column(rows, "treat_all"), "--", color="0.4", label="Treat everyone")
    ax.axhline(0, color="0.6", linewidth=1, label="Treat no one", zorder=0)
    top = max(ax.dataLim.y1, 0.01)
    ax.set(ylim=(-0.2 * top, 1.1 * top), xlabel="Risk at which to treat", ylabel="Net benefit")
    percent_axis(ax.xaxis)
    ax.legend(loc="upper right")


def _importance(rows: Sequence[Row]) -> Figure:
    figure, ax = panel(0.8 + 0.22 * len(rows))
    ax.barh(range(len(rows)), column(rows, "importance"), height=0.65)
    _names_down_the_side(
        ax, [label(row["label"]) for row in rows], "Fall in concordance when shuffled"
    )
    return figure


def _effects(effects: Sequence[Row], measure: str) -> Figure:
    figure, panels = _small_multiples(effects, measure)
    for ax, effect in zip(panels, effects, strict=True):
        points = pl.DataFrame(effect["points"], infer_schema_length=None)
        if points["value"].dtype == pl.String:
            points = points.with_columns(pl.col("value").str.replace(_LONG_LEVEL, "$1…"))
            if max(len(level or "missing") for level in points["value"]) * len(points) > _LETTERS:
                ax.tick_params("x", labelrotation=90)
                figure.set_figheight(3.2 * math.ceil(len(effects) / _ACROSS))
        draw_effect(ax, points)
    return figure


def _missingness(variables: Sequence[Row], data: Row) -> Figure:
    figure, panels = _small_multiples(variables, "Cumulative incidence")
    for ax, variable in zip(panels, variables, strict=True):
        for name, points in variable["curves"].items():
            draw_curve(ax, points, name)
        ax.set_xticks([0, data["horizon"]], ["0", data["horizon_words"]])
        percent_axis(ax.yaxis)
    panels[0].legend(loc="upper left")
    return figure


def _small_multiples(items: Sequence[Row], measure: str) -> tuple[Figure, list[Axes]]:
    """A titled panel for each item, all on one vertical scale."""
    n_rows = math.ceil(len(items) / _ACROSS)
    figure = Figure(figsize=(WIDTH, 2.3 * n_rows), layout="constrained")
    panels: list[Axes] = []
    for k, item in enumerate(items):
        ax = figure.add_subplot(n_rows, _ACROSS, k + 1, sharey=panels[0] if k else None)
        ax.set_title(label(item["label"], 30), fontsize=10)
        ax.set_ylabel("" if k % _ACROSS else measure)
        ax.tick_params(labelsize=9, labelleft=not k % _ACROSS)
        panels.append(ax)
    return figure, panels


def _names_down_the_side(ax: Axes, names: Sequence[str], x_label: str) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=x_label)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x")
