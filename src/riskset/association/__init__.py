"""Associations with an outcome that is recorded with error."""

from riskset.association import priors
from riskset.association.fit import corrected_association
from riskset.association.result import Association
from riskset.association.scan import scan_exposures

__all__ = ["Association", "corrected_association", "priors", "scan_exposures"]
