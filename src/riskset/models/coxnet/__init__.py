"""Cox regression with an elastic-net penalty."""

from riskset.models.coxnet.estimator import CoxNet
from riskset.models.coxnet.path import CoxNetPath, coxnet_path

__all__ = ["CoxNet", "CoxNetPath", "coxnet_path"]
