"""Survival, hazard and incidence curves, rates, and tests between groups."""

from riskset.curves.comparisons import GroupTest, gray_test, logrank
from riskset.curves.estimators import cumulative_incidence, kaplan_meier, nelson_aalen
from riskset.curves.rates import IncidenceRate, incidence_rate
from riskset.curves.results import Curve, HazardCurve, IncidenceCurve, SurvivalCurve

__all__ = [
    "Curve",
    "GroupTest",
    "HazardCurve",
    "IncidenceCurve",
    "IncidenceRate",
    "SurvivalCurve",
    "cumulative_incidence",
    "gray_test",
    "incidence_rate",
    "kaplan_meier",
    "logrank",
    "nelson_aalen",
]
