"""Bayesian models whose answers are checked.

`__init__.pyi` lists the names. Each is imported on first use, so that `workbench --help` does not
wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
