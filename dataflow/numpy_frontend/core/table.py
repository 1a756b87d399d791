"""The functions that compiled code may call, by the objects that Python has for them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Implementation = Callable[..., Any]
"""Takes the `Builder`, then the call's own arguments."""

_One = TypeVar("_One", bound=Implementation)


class Traits(NamedTuple):
    """Which of its arguments' types a function can tell apart. Without these, it is translated for each."""

    takes_mixed: bool = False
    """It handles a `Mixed` itself."""
    reads: type | None = None
    """`int` or `float`, if it converts its numbers to that."""
    promotes: slice | None = None
    """The arguments that it promotes to one type, as a ufunc does."""
    casts: bool = False
    """It casts a number to an array's type."""
    converts: bool = False
    """It only makes an array of a list."""
    needs_an_item: bool = False
    """It raises for an empty list."""
    gives_iterator: bool = False


FUNCTIONS: dict[Any, Implementation] = {}
TRAITS: dict[Any, Traits] = {}
METHODS: dict[str, Implementation] = {}
"""Of arrays and NumPy scalars, which come after the builder. Also those of ufuncs, as `ufunc.outer`."""
ATTRIBUTES: dict[str, Implementation] = {}
SUBSCRIPTS: dict[int, Implementation] = {}
"""For objects that are indexed instead of called, by their `id`. They take the key."""


def implements(
    *functions: Any, method: str = "", attribute: str = "", subscript: Any = None, **traits: Any
) -> Callable[[_One], _One]:
    """Makes a function the meaning of some of NumPy's, of a method, of an attribute, or of `subscript[...]`."""

    def register(implementation: _One) -> _One:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        TRAITS.update(dict.fromkeys(functions, Traits(**traits)))
        if method:
            METHODS[method] = implementation
        if attribute:
            ATTRIBUTES[attribute] = implementation
        if subscript is not None:
            SUBSCRIPTS[id(subscript)] = implementation
        return implementation

    return register
