"""Cohorts, features and exposure groups, from records on any engine.

Names load on first use, so reading a model file's rules costs no database library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
