from . import priors as priors
from .fit import corrected_association as corrected_association
from .result import Association as Association
from .scan import scan_exposures as scan_exposures
