"""Lets a module offer names that are imported only when first asked for."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def attributes(module: str, sources: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__`. `sources` gives each name's module within `dataflow`; any other is a submodule."""
    known = vars(sys.modules[module])

    def get(name: str) -> Any:
        if name in sources:
            known[name] = getattr(import_module(f"dataflow.{sources[name]}"), name)
            return known[name]
        if "__path__" in known and name.isidentifier() and not name.startswith("_") and find_spec(f"{module}.{name}"):
            return import_module(f"{module}.{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return get, lambda: sorted({*known, *known["__all__"]})


def submodules(module: str, names: str) -> None:
    """Let a module be imported as each of these submodules of itself, which DaCe spreads its names over."""
    for name in names.split():
        sys.modules[f"{module}.{name}"] = vars(sys.modules[module])[name] = sys.modules[module]
