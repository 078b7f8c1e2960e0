"""Plots. Each takes `ax=` and returns the axes, and none needs a display."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
