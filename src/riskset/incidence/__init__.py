"""Cumulative incidence from a few chart reviews, and the choice of those charts."""

from riskset.incidence.estimate import reviewed_incidence
from riskset.incidence.result import ReviewedIncidence
from riskset.incidence.sampling import choose_charts

__all__ = ["ReviewedIncidence", "choose_charts", "reviewed_incidence"]
