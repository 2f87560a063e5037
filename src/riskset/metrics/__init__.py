"""How well predictions rank patients and match what happened."""

from riskset.metrics.concordances import Concordance, concordance
from riskset.metrics.pairs import ComparablePairs, RankedPairs

__all__ = ["ComparablePairs", "Concordance", "RankedPairs", "concordance"]
