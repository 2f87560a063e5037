"""From electronic health records to a time-to-event study that can be trusted.

Every public name loads on first use, so importing the package costs no numerical library.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
