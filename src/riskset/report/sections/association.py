"""Naive and corrected odds ratios. `truth` maps a term to its true odds ratio per unit."""

from itertools import groupby
from operator import itemgetter

import numpy as np
from matplotlib.figure import Figure

from riskset.report.figures import INK, TRUTH_LINE, Row, column, label, panel, ratio_figure


def figures(data: Row) -> dict[str, Figure]:
    if not data["fits"]:
        return {}
    naive, final = data["fits"]["naive"], data["fits"][data["method"]]
    per_unit = data.get("truth", {})
    truth = {
        row["term"]: per_unit[row["term"]] ** row["per"] for row in final if row["term"] in per_unit
    }
    fits = {"Naive": naive} | ({} if final is naive else {"Corrected": final})
    series = {
        name: [_open_ended(row) for row in rows if row["ratio"]] for name, rows in fits.items()
    }
    drawn = {"ratios": ratio_figure(series, "Odds ratio", truth)} if any(series.values()) else {}
    if data["over_accuracy"] and data["over_accuracy"]["points"]:
        drawn["accuracy"] = _over_accuracy(data["over_accuracy"], naive[0], final[0], truth)
    return drawn


def _open_ended(row: Row) -> Row:
    """An infinite limit is null in results.json."""
    return {**row, "ratio_upper": row["ratio_upper"] or np.inf}


def _over_accuracy(grid: Row, naive: Row, final: Row, truth: Row) -> Figure:
    figure, ax = panel(3.6)
    across, lines = "specificity", "sensitivity"
    if len({point[across] for point in grid["points"]}) == 1:
        across, lines = lines, across
    for value, run in groupby(grid["points"], itemgetter(lines)):
        points = list(run)
        name = f"{lines.capitalize()} {value:.2f}"
        ax.plot(column(points, across), column(points, "ratio"), "o-", markersize=3.5, label=name)
    for name, ratio, style in (
        ("Corrected", final is not naive and final["ratio"], {"color": INK, "linewidth": 1.2}),
        ("Naive", naive["ratio"], {"color": "#9aa5ad", "linewidth": 1.2}),
        ("Truth", truth.get(grid["term"]), TRUTH_LINE),
    ):
        if ratio:
            ax.axhline(ratio, **(style | {"label": name}))
    where = "" if grid["group"] is None else f" in {grid['group']}"
    ax.set(xlabel=label(f"Assumed {across}{where}"), ylabel="Odds ratio")
    ax.set_title(label(final["label"], 70), loc="left", fontsize=10)
    ax.grid(axis="y")
    figure.legend(loc="outside right upper")
    return figure
