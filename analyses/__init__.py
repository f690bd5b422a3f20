"""One script a lesson. Run one by itself, or by name with `workbench run`.

`__init__.pyi` lists the names that a script imports from here.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
