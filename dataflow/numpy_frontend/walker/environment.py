"""What a function reads from outside its arguments, and the attributes of any value."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.guards import Guard, attribute_guard, is_users, variable_guard
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.control.joins import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.table import ATTRIBUTES, METHODS
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.core.values import Choice, Method, Series, plain
from dataflow.numpy_frontend.library.sequences import type_of
from dataflow.numpy_frontend.walker.cases import for_each_case
from dataflow.numpy_frontend.walker.lists import sequence_method
from dataflow.numpy_frontend.walker.operators import in_place
from dataflow.numpy_frontend.walker.subscripts import set_subscript

_CONSTANT_MODULES = ("numpy", "math", "cmath", "builtins")


@dataclass
class Environment:
    """Globals, closures and objects. Arrays among them become inputs; all else is compiled in, under a guard."""

    b: JoiningBuilder
    inputs: Inputs
    guards: dict[object, Guard] = field(default_factory=dict)

    def guard_variable(self, function: FunctionType, name: str) -> None:
        self.guards[id(function), name] = variable_guard(function, name)

    def imported(self, value: Any, name: str) -> Any:
        """With NumPy's arrays as inputs of the program."""
        return mapped(value, lambda leaf: self.inputs.captured(leaf, name) if isinstance(leaf, np.ndarray) else leaf)

    def get_attribute(self, owner: Any, name: str) -> Any:
        b = self.b
        if isinstance(owner, Choice) and (name in METHODS or name in vars(list)) and name not in ATTRIBUTES:
            return Method(partial(self._call_method, name), owner, name)
        if isinstance(owner, Choice):
            return for_each_case(b, self.get_attribute, owner, name)
        if isinstance(owner, Array | Typed | np.generic):
            return _array_attribute(b, owner, name)
        if isinstance(owner, np.ufunc) and f"ufunc.{name}" in METHODS:
            return Method(METHODS[f"ufunc.{name}"], owner, f"{owner.__name__}.{name}")
        if isinstance(owner, list | dict | Series):
            return sequence_method(owner, name)
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if isinstance(getter := inspect.getattr_static(type(owner), name, None), property) and is_users(getter.fget):
            return b.call(getter.fget, owner)  # it may read arrays that the code writes
        value = getattr(owner, name)
        module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
        if module.partition(".")[0] not in _CONSTANT_MODULES or isinstance(owner, type | FunctionType):
            self.guards[id(owner), name] = attribute_guard(owner, name)
        return self.imported(value, name)

    def _call_method(self, name: str, b: JoiningBuilder, owner: Choice, /, *args: Any, **kwargs: Any) -> Any:
        return for_each_case(b, lambda one: b.call(self.get_attribute(one, name), *args, **kwargs), owner)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if not isinstance(owner, Array) or name not in ("real", "imag"):
            raise CodeError(f"the attribute {name!r} cannot be assigned. Change an array in place, or return it.")
        set_subscript(self.b, self.get_attribute(owner, name), ..., value)

    def update_attribute(self, owner: Any, name: str, operation: str, source: Callable[[], Any]) -> None:
        """`self.u += ...` changes an array, and leaves the attribute as it is."""
        old = self.get_attribute(owner, name)
        new = in_place(self.b, operation, old, source())
        is_stored = name in getattr(owner, "__dict__", ()) or name in getattr(owner, "__slots__", ())
        if new is not old or not isinstance(new, View) or not is_stored:
            self.set_attribute(owner, name, new)


def _array_attribute(b: JoiningBuilder, owner: Any, name: str) -> Any:
    is_python = isinstance(owner, Typed) and owner.nature is Nature.WEAK
    if not hasattr(type_of(owner) if is_python else np.ndarray, name):
        raise AttributeError(f"{'a Python number' if is_python else 'an array'} has no attribute {name!r}")
    if name in ATTRIBUTES:
        return plain(ATTRIBUTES[name](b, owner))
    if name not in METHODS:
        raise CodeError(f"the attribute {name!r} of an array or a number is not supported")
    return Method(METHODS[name], owner, name)
