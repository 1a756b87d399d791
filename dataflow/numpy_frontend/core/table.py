"""The functions that compiled code may call, by the objects that Python has for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Implementation = Callable[..., Any]
"""Takes the `Builder`, then the call's own arguments."""

_One = TypeVar("_One", bound=Implementation)

FUNCTIONS: dict[Any, Implementation] = {}
METHODS: dict[str, Implementation] = {}
"""Of arrays and NumPy scalars, which come after the builder. Also those of ufuncs, as `ufunc.outer`."""
ATTRIBUTES: dict[str, Implementation] = {}
SUBSCRIPTS: dict[int, Implementation] = {}
"""For objects that are indexed instead of called, by their `id`. They take the key."""


def implements(*functions: Any, method: str = "", attribute: str = "", subscript: Any = None) -> Callable[[_One], _One]:
    """Makes a function the meaning of some of NumPy's, of a method, of an attribute, or of `subscript[...]`."""

    def register(implementation: _One) -> _One:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        if method:
            METHODS[method] = implementation
        if attribute:
            ATTRIBUTES[attribute] = implementation
        if subscript is not None:
            SUBSCRIPTS[id(subscript)] = implementation
        return implementation

    return register
