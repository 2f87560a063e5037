"""One reader per format, each giving the same lazy tables.

Names load on first use, so checking a study file's settings costs no database library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
