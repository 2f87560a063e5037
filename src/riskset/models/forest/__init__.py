"""The survival forest, and the binned trees that boosting shares with it."""

from riskset.models.forest.estimator import SurvivalForest

__all__ = ["SurvivalForest"]
