"""Curves and hazard ratios of the exposure groups. `truth` maps a group to its ratio."""

from matplotlib.figure import Figure

from riskset.report.figures import Row, incidence_figure, ratio_figure


def figures(data: Row) -> dict[str, Figure]:
    if not data["ratios"]:
        return {}
    fits = {name.capitalize(): rows for name, rows in data["ratios"].items()}
    drawn = {}
    if any(row["ratio"] is not None for rows in fits.values() for row in rows):
        drawn["ratios"] = ratio_figure(fits, "Hazard ratio", data.get("truth"))
    if data["curves"]:
        drawn["incidence"] = incidence_figure(data["curves"], data["at_risk"], data["axis"])
    return drawn
