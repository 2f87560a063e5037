"""Associations with an outcome that is recorded with error.

Names load on first use, so that checking a study file's priors costs no estimator.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
