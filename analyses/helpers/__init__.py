"""Data and comparisons that several analyses share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["corpus", "scores", "splits"])
