"""The figures and examples of Sutton & Barto's second edition. Each is a script in `figures`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
