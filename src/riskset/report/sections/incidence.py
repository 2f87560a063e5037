"""The corrected curve beside the code-based one. `truth` has rows of time and estimate."""

from matplotlib.figure import Figure

from riskset.report.figures import TRUTH_LINE, Row, column, draw_curve, panel, risk_axes

_CODED_LINE = {"color": "#7b878f", "linewidth": 1.6}


def figures(data: Row) -> dict[str, Figure]:
    drawn = [group for group in data["groups"] if len(group["points"]) > 1]
    if not drawn:
        return {}
    figure, ax = panel()
    per, whole = data["axis"]["per"], data["groups"][0]["name"] is None
    for group in drawn:
        draw_curve(ax, group["points"], "From chart review" if whole else group["name"], per)
    coded = _CODED_LINE | {"label": "From first codes" + ("" if whole else ", all patients")}
    for points, style in (data["coded"], coded), (data.get("truth"), TRUTH_LINE):
        if points:
            ax.plot(column(points, "time") / per, column(points, "estimate"), **style)
    risk_axes(ax, data["axis"]["label"])
    ax.margins(x=0)
    return {"curves": figure}
