"""The hazard-ratio plot. `truth` maps a term to its ratio per unit."""

from matplotlib.figure import Figure

from riskset.report.figures import Row, ratio_figure


def figures(data: Row) -> dict[str, Figure]:
    rows = [row for row in data["terms"] if row["ratio"] is not None]
    if not rows:
        return {}
    per_unit = data.get("truth", {})
    truth = {
        row["term"]: per_unit[row["term"]] ** row["per"] for row in rows if row["term"] in per_unit
    }
    return {"ratios": ratio_figure({"From the records": rows}, "Hazard ratio", truth)}
