"""How well predictions rank patients and match what happened.

`ComparablePairs`, `Horizon` and `Calibrator` do the sorting once, for resampling.
"""

from riskset.metrics.calibrations import Calibration, Calibrator, calibration
from riskset.metrics.concordances import Concordance, concordance, uno_concordance
from riskset.metrics.decisions import DecisionCurve, decision_curve
from riskset.metrics.horizon import Horizon
from riskset.metrics.pairs import ComparablePairs, RankedPairs
from riskset.metrics.scores import (
    TimeScore,
    brier_score,
    integrated_brier_score,
    time_dependent_auc,
)

__all__ = [
    "Calibration",
    "Calibrator",
    "ComparablePairs",
    "Concordance",
    "DecisionCurve",
    "Horizon",
    "RankedPairs",
    "TimeScore",
    "brier_score",
    "calibration",
    "concordance",
    "decision_curve",
    "integrated_brier_score",
    "time_dependent_auc",
    "uno_concordance",
]
