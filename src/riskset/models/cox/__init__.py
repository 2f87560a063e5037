"""Proportional-hazards regression: Cox, Fine-Gray, and Cox over imputed tables."""

from riskset.models.cox.model import Cox
from riskset.models.cox.solver import Solution, maximise

__all__ = ["Cox", "Solution", "maximise"]
