"""Assemble the sections into one page that needs no network and no script."""

import importlib.util
import re
from collections.abc import Mapping
from typing import Any

import jinja2
import matplotlib as mpl

from riskset.report import formats
from riskset.report.figures import STYLE, svg

SECTIONS = {
    "cohort": "Cohort",
    "baseline": "Patients at the index date",
    "data_quality": "Data quality",
    "curves": "Incidence",
    "incidence": "Incidence corrected by chart review",
    "exposure": "Exposure groups",
    "risk_factors": "Risk factors",
    "progression": "Progression through stages",
    "association": "Corrected associations",
    "prediction": "Risk prediction",
}
"""The heading of each part of the results, in page order.

Each has a template `templates/KEY.html`. Those with figures have a module `sections/KEY.py`.
"""


def render(document: Mapping[str, Any]) -> str:
    """The report for a document in which small counts are already hidden."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskset.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(formats.FILTERS)
    sections = [
        {"key": key, "heading": heading, "figures": _figures(key, document[key])}
        for key, heading in SECTIONS.items()
        if key in document
    ]
    page = environment.get_template("page.html").render(document=document, sections=sections)
    return re.sub(r"\n\s*\n", "\n", page)


def _figures(key: str, data: Any) -> dict[str, str]:
    module = f"riskset.report.sections.{key}"
    if importlib.util.find_spec(module) is None:
        return {}
    with mpl.rc_context(STYLE):
        drawn = importlib.import_module(module).figures(data)
        return {name: svg(figure, f"{key}-{name}") for name, figure in drawn.items()}
