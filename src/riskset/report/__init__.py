"""The HTML report, drawn from the content of results.json alone."""

from riskset.report.page import render

__all__ = ["render"]
