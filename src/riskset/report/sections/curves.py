"""The whole cohort's incidence curves."""

from matplotlib.figure import Figure

from riskset.report.figures import Row, incidence_figure


def figures(data: Row) -> dict[str, Figure]:
    if not data.get("curves"):
        return {}
    figure = incidence_figure(data["curves"], data["at_risk"], data["axis"], data.get("truth"))
    return {"incidence": figure}
