"""Lets a package offer names that are imported only when first asked for."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def attributes(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a package. `homes` gives each name's module; any other name is a submodule."""
    known = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name in homes:
            known[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
            return known[name]
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}") is not None:
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get, lambda: sorted({*known, *known["__all__"]})
