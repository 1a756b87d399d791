"""What a function reads from outside its arguments: globals, closures, defaults and attributes.

Each has a guard, so that a call never runs code that was compiled for an older value. Arrays are passed to each call.
"""

import os
import sys
from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from numbers import Number
from types import BuiltinFunctionType, CodeType, EllipsisType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError
from dataflow.dtypes import Callback, typeclass
from dataflow.numpy_frontend.core.table import FUNCTIONS
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of, parts_of
from dataflow.numpy_frontend.core.values import CONTAINERS, is_dynamic
from dataflow.numpy_frontend.families.members import is_sparse
from dataflow.numpy_frontend.python.effects import UNCOMPILED
from dataflow.numpy_frontend.python.outside import Changed, without_contents
from dataflow.numpy_frontend.python.sites import Watch
from dataflow.runtime.references import reference_to

_BY_VALUE = (bool, int, str, bytes, range, np.dtype, type(None))
_FIXED = (*_BY_VALUE, float, complex, np.generic, ModuleType, type, np.ufunc, FunctionType, CodeType)
_TRANSPARENT = (*_FIXED, *CONTAINERS, Number, Enum, typeclass, BuiltinFunctionType, Closure, EllipsisType)
_STANDARD = os.path.dirname(os.__file__)


class Jitted:
    """A compiled function. Other compiled code inlines the Python function behind it."""

    py_func: Any


class Bound:
    """A compiled method with its object. Like Python's own, it is made anew each time that it is named."""

    def __init__(self, function: Any, instance: object) -> None:
        self.__func__, self.__self__ = function, instance


class Itself:
    """Equal only for the very same object. It does not keep that alive."""

    __slots__ = ("address", "get")

    def __init__(self, value: object) -> None:
        self.address, self.get = id(value), reference_to(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Itself) and self.address == other.address and self.get() is other.get()

    def __hash__(self) -> int:
        return self.address


def fingerprint(value: Any) -> object:
    """Equal for values that compile alike. The elements of an array do not count."""
    if isinstance(value, np.ndarray):
        return Itself(value), value.dtype, value.shape, value.strides
    if isinstance(value, _BY_VALUE):
        return type(value), value
    if isinstance(value, float | complex | np.number | np.bool_):
        return type(value), np.asarray(value).tobytes()
    if isinstance(value, MethodType | Bound):
        return Itself(value.__self__), fingerprint(value.__func__)
    if isinstance(value, BuiltinFunctionType) and not isinstance(value.__self__, ModuleType | None):
        return Itself(value.__self__), value.__name__
    if isinstance(value, Changed):
        return Changed, type(value.container)
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, dict):
        return type(value), tuple(value), *map(fingerprint, value.values())
    if (parts := value if isinstance(value, list | tuple) else parts_of(value)) is not None:
        return type(value), *map(fingerprint, parts)
    return (Itself(value), value.dtype, value.shape) if is_sparse(value) else Itself(value)


class Guard(NamedTuple):
    read: Callable[[], Any]
    fixed: Any
    """The value, if nothing about it can change."""
    expected: object


def is_users(function: Any) -> bool:
    """A plain function that is not part of Python's library or of NumPy's."""
    if not isinstance(function, FunctionType) or function in FUNCTIONS:
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith((_STANDARD, "<"))
    return package not in ("numpy", "scipy", *UNCOMPILED) and not is_standard


def is_constant(value: Any) -> bool:
    return all(isinstance(leaf, _TRANSPARENT) and not is_dynamic(leaf) for leaf in leaves_of(value))


def require_constant(*values: Any) -> None:
    """Python may only work on these while compiling if they have no state that is not guarded."""
    for leaf in leaves_of(values):
        if not is_dynamic(leaf) and not isinstance(leaf, _TRANSPARENT):
            raise CodeError(
                f"an object of type {type(leaf).__name__} is not supported here. Pass an array or a number."
            )


def is_symbolic(value: Any) -> bool:
    """Whether it is one of sympy's expressions."""
    return hasattr(type(value), "free_symbols") and hasattr(type(value), "is_Symbol")


def _is_fixed(value: Any) -> bool:
    return isinstance(value, (*_FIXED, typeclass, Callback)) or is_symbolic(value)


def guard(read: Callable[[], Any], is_global: bool = False) -> Guard:
    """A function is only held on to if it is a global: another's closure may hold what the caller drops."""
    value = read()
    parts = value if type(value) is tuple else (value,)
    is_fixed = all(is_global if isinstance(part, FunctionType | Jitted) else _is_fixed(part) for part in parts)
    return Guard(read, value if is_fixed else Guard, fingerprint(value))


def attribute_guard(owner: Any, name: str) -> Guard:
    if isinstance(owner, ModuleType):
        return guard(partial(getattr, owner, name), is_global=True)
    get = reference_to(type(owner) if isinstance(owner, tuple) else owner)  # a named tuple is rebuilt when compiling
    return guard(lambda: getattr(get(), name))


def guards_on(function: FunctionType) -> dict[object, Guard]:
    """Its code, which reloading a module can replace, and its defaults."""
    names = ["__code__", *(name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name))]
    return {(id(function), name): attribute_guard(function, name) for name in names}


def variable_guard(function: FunctionType, name: str) -> Guard:
    """On a global, which need not be defined yet, or on a variable of the function's closure."""
    if name not in function.__code__.co_freevars:
        return guard(partial(function.__globals__.get, name, Guard), is_global=True)
    get, position = reference_to(function), function.__code__.co_freevars.index(name)
    return guard(lambda: get().__closure__[position].cell_contents)


def are_unchanged(guards: list[Guard]) -> bool:
    try:
        for read, fixed, expected in guards:
            if (value := read()) is not fixed and fingerprint(value) != expected:
                return False
    except (AttributeError, KeyError, ValueError):  # it has been deleted
        return False
    return True


def ignoring_contents(guards: Iterable[Guard], changed: dict[int, Any]) -> list[Guard]:
    """Of the lists and dicts that the code changes, only the identity counts."""

    def relaxed(old: Guard) -> Guard:
        value = old.read()
        if not any(id(one) in changed for one in (*leaves_of(value), *containers_in(value))):
            return old
        return guard(lambda: without_contents(changed, old.read()))

    return list(map(relaxed, guards) if changed else guards)


def guards_on_identity(guards: Iterable[Guard], containers: Iterable[Any], changed: Iterable[int]) -> list[Guard]:
    """For these lists and dicts, an equal one will not do."""

    def addresses(old: Guard) -> tuple[int, ...]:
        return tuple(map(id, containers_in(old.read(), closed)))

    wanted, closed = set(map(id, containers)), set(changed)
    return [guard(partial(addresses, one)) for one in guards if wanted.intersection(addresses(one))]


def watch_on(guards: list[Guard]) -> Watch:
    """What to check once Python has run code that may assign something."""

    def is_data(value: Any) -> bool:
        return not callable(value) and not isinstance(value, ModuleType | CodeType)

    watched = [one for one in guards if is_data(one.read())]
    fixed = [(one.read, one.fixed) for one in watched]
    return Watch(partial(are_unchanged, guards), partial(are_unchanged, watched), fixed)
