"""NumPy's functions and methods. Importing this package imports all its modules, which enter them in the table."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
