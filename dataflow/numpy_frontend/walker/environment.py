"""What a function reads from outside its arguments, and the attributes of any value."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.guards import Guard, attribute_guard, is_users, variable_guard
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.objects import MISSING, class_attribute, is_plain_class
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.table import ATTRIBUTES, METHODS
from dataflow.numpy_frontend.core.trees import containers_in, mapped
from dataflow.numpy_frontend.core.values import Choice, Fork, Held, Method, Series, plain
from dataflow.numpy_frontend.draws.dispatch import generator_method
from dataflow.numpy_frontend.families import dispatch
from dataflow.numpy_frontend.families.arguments import has_example
from dataflow.numpy_frontend.library.sequences import type_of
from dataflow.numpy_frontend.python.outside import from_outside
from dataflow.numpy_frontend.walker import classes, python_calls
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork, kept
from dataflow.numpy_frontend.walker.heap import Heap, storage_of
from dataflow.numpy_frontend.walker.list_changes import sequence_method
from dataflow.numpy_frontend.walker.operators import in_place
from dataflow.numpy_frontend.walker.special_methods import is_object
from dataflow.numpy_frontend.walker.subscripts import set_subscript
from dataflow.numpy_frontend.walker.variables import holder_of, value_of

_CONSTANT_MODULES = ("numpy", "math", "cmath", "builtins")


@dataclass
class Environment:
    """Globals, closures and objects. Arrays among them become inputs; all else is compiled in, under a guard."""

    b: JoiningBuilder
    inputs: Inputs
    guards: dict[object, Guard] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.heap = Heap(self.b, self.inputs, self.guards)

    def guard_variable(self, function: FunctionType, name: str) -> None:
        self.guards[id(holder_of(function, name)), name] = variable_guard(function, name)

    def variable(self, function: FunctionType, name: str, value: Any) -> Any:
        """A global, or a variable of the function's closure, that has this value now."""
        if self.heap.is_variable(holder := holder_of(function, name), name):
            return self.imported(value_of(self.heap, holder, name), name)
        self.guard_variable(function, name)
        return self.from_outside(value, name)

    def imported(self, value: Any, name: str) -> Any:
        """With NumPy's arrays as inputs of the program."""

        def one(leaf: Any) -> Any:
            if is_plain_class(type(leaf)):
                self.heap.note(leaf)
            return self.inputs.captured(leaf, name) if isinstance(leaf, np.ndarray) else leaf

        return mapped(value, one)

    def from_outside(self, value: Any, name: str) -> Any:
        """For a global or an attribute."""
        self.inputs.global_containers += containers_in(value, self.b.decisions.changed_outside)
        return from_outside(self.b, value, lambda leaf: self.imported(leaf, name))

    def get_attribute(self, owner: Any, name: str) -> Any:
        b = self.b
        if isinstance(owner, Choice) and (name in METHODS or name in vars(list)) and name not in ATTRIBUTES:
            return Method(partial(self._call_method, name), owner, name)
        if (
            isinstance(owner, Choice)
            and name not in ATTRIBUTES
            and all(dispatch.is_method(x, name) for x in owner.options)
        ):
            return Method(partial(dispatch.call_method, name), owner, name)
        if isinstance(owner, Choice):
            return for_each_case(b, self.get_attribute, owner, name)
        if (method := generator_method(b, owner, name)) is not None:
            return method
        if (found := dispatch.attribute(b, owner, name)) is not NotImplemented:
            return found
        if isinstance(owner, Held) or (owner is sys and name in ("stdin", "stdout", "stderr") and b.python.is_allowed):
            return python_calls.attribute_of(b, owner, name)
        if isinstance(owner, Array | Typed | np.generic) and not isinstance(owner, str):
            return _array_attribute(b, owner, name)
        if isinstance(owner, np.ufunc) and f"ufunc.{name}" in METHODS:
            return Method(METHODS[f"ufunc.{name}"], owner, f"{owner.__name__}.{name}")
        if isinstance(owner, list | dict | Series):
            return sequence_method(owner, name)
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if is_object(owner) and (value := classes.get_attribute(self, owner, name)) is not MISSING:
            return value
        holder = class_attribute(owner.__mro__, name)[0] or owner if isinstance(owner, type) else owner
        if isinstance(holder, type | ModuleType) and self.heap.is_variable(holder, name):
            return self.imported(value_of(self.heap, holder, name), name)
        if isinstance(getter := inspect.getattr_static(type(owner), name, None), property) and is_users(getter.fget):
            return b.call(getter.fget, owner)  # it may read arrays that the code writes
        value = getattr(owner, name)
        module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
        if module.partition(".")[0] not in _CONSTANT_MODULES or isinstance(owner, type | FunctionType):
            self.guards[id(storage_of(owner)), name] = attribute_guard(owner, name)
        return self.from_outside(value, name)

    def _call_method(self, name: str, b: JoiningBuilder, owner: Choice, /, *args: Any, **kwargs: Any) -> Any:
        return for_each_case(b, lambda one: b.call(self.get_attribute(one, name), *args, **kwargs), owner)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, Fork):
            for_each_fork(self.b, self.set_attribute, owner, name, kept(self.b, value, name))
        elif has_example(owner):
            dispatch.store(self.b, setattr, owner, name, value)
        elif isinstance(owner, Held):
            python_calls.store(self.b, setattr, owner, name, value)
        elif isinstance(owner, Array) and name in ("real", "imag"):
            set_subscript(self.b, self.get_attribute(owner, name), ..., value)
        else:
            classes.set_attribute(self, owner, name, value)

    def update_attribute(self, owner: Any, name: str, operation: str, source: Callable[[], Any]) -> None:
        """`self.u += ...` changes an array, and leaves the attribute as it is."""
        old = self.get_attribute(owner, name)
        new = in_place(self.b, operation, old, source())
        if new is not old or not classes.is_stored(self, owner, name, old):
            self.set_attribute(owner, name, new)


def _array_attribute(b: JoiningBuilder, owner: Any, name: str) -> Any:
    is_python = isinstance(owner, Typed) and owner.nature is Nature.WEAK
    if not hasattr(type_of(owner) if is_python else np.ndarray, name):
        raise AttributeError(f"{'a Python number' if is_python else 'an array'} has no attribute {name!r}")
    if name in ATTRIBUTES:
        return plain(ATTRIBUTES[name](b, owner))
    if name not in METHODS and b.python.is_allowed and inspect.isroutine(getattr(np.ndarray, name, None)):
        return Method(partial(dispatch.call_method, name), owner, name)
    if name not in METHODS:
        raise CodeError(f"the attribute {name!r} of an array or a number is not supported")
    return Method(METHODS[name], owner, name)
