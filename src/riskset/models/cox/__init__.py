"""Proportional-hazards regression: Cox, Fine-Gray, and Cox over imputed tables."""

from riskset.models.cox.finegray import FineGray
from riskset.models.cox.imputed import ImputedCox, Pooled, pool
from riskset.models.cox.model import Cox
from riskset.models.cox.solver import Solution, maximise

__all__ = ["Cox", "FineGray", "ImputedCox", "Pooled", "Solution", "maximise", "pool"]
