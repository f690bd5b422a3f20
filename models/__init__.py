"""The generative stories. `__init__.pyi` exports them, and docs/adding-a-model.md explains them.

A file is imported when one of its names is first used, so that fitting one model does not wait for
the libraries of all the others.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
