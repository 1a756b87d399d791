"""Python's expressions, on arrays and on the values around them."""

from __future__ import annotations

import ast
import inspect
import os
import sys
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from codegen.expr import BOOL, Expr
from dataflow.dtypes import typeclass
from dataflow.frontend.arithmetic import truth
from dataflow.frontend.emitter import Scope
from dataflow.frontend.evaluation import OPERATIONS, PYTHON_OPERATORS
from dataflow.frontend.objects import Closure
from dataflow.frontend.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend import library  # noqa: F401 - it fills the table
from dataflow.numpy_frontend.arrays import Array, View, stored
from dataflow.numpy_frontend.captured import Jitted, Watch, reader, require_constant, watch
from dataflow.numpy_frontend.elementwise import as_array, broadcast_to, require_castable, store_result, ufunc
from dataflow.numpy_frontend.indexing import get_item, set_item
from dataflow.numpy_frontend.inputs import Inputs
from dataflow.numpy_frontend.lists import Lists
from dataflow.numpy_frontend.python_functions import only_element
from dataflow.numpy_frontend.python_numbers import operated
from dataflow.numpy_frontend.scalars import as_scalar, is_number
from dataflow.numpy_frontend.table import ATTRIBUTES, FUNCTIONS, METHODS, SUBSCRIPTS
from dataflow.numpy_frontend.values import Choice, Method, Series, is_dynamic, leaves_of, mapped, plain

_AMBIGUOUS = "The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()"
_TYPE_QUESTIONS = (np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.issubdtype, np.can_cast)
_ON_CONSTANTS = (abs, bool, complex, divmod, float, int, max, min, pow, range, round, str, sorted, issubclass)
_STANDARD = os.path.dirname(os.__file__)
_CONSTANT_MODULES = ("numpy", "math", "cmath")


class ArrayExpressions(Lists):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(Scope(inputs.b))
        self.inputs = inputs
        self.b.call = lambda function, *args, **kwargs: self.call_of(function, list(args), kwargs, "the given function")
        self.watches: dict[object, Watch] = {}

    # What comes from outside

    def captured(self, function: FunctionType, name: str, value: Any) -> Any:
        self.watches[id(function), name] = watch(reader(function, name))
        return self.imported(value, name)

    def imported(self, value: Any, name: str) -> Any:
        """With NumPy's arrays as inputs of the program."""
        return mapped(value, lambda leaf: self.inputs.captured(leaf, name) if isinstance(leaf, np.ndarray) else leaf)

    def get_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Choice):
            return self.for_each_case(self.get_attribute, owner, name)
        if isinstance(owner, Array | Typed | np.generic):
            return self.array_attribute(owner, name)
        if isinstance(owner, np.ufunc) and f"ufunc.{name}" in METHODS:
            return Method(METHODS[f"ufunc.{name}"], owner, f"{owner.__name__}.{name}")
        if (method := self.sequence_method(owner, name)) is not None:
            return method
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        value = getattr(owner, name)
        home = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
        if home.partition(".")[0] not in (*_CONSTANT_MODULES, "builtins") or isinstance(owner, type | FunctionType):
            self.watches[id(owner), name] = watch(partial(getattr, owner, name))
        return self.imported(value, name)

    def array_attribute(self, owner: Any, name: str) -> Any:
        is_python = isinstance(owner, Typed) and owner.nature is Nature.WEAK
        if not hasattr(type(owner.dtype.type(0).item()) if is_python else np.ndarray, name):
            raise AttributeError(f"{'a Python number' if is_python else 'an array'} has no attribute {name!r}")
        if name in ATTRIBUTES:
            return plain(ATTRIBUTES[name](self.b, owner))
        if name not in METHODS:
            raise CodeError(f"the attribute {name!r} of an array or a number is not supported")
        return Method(METHODS[name], owner, name)

    # Operators

    def truth_of(self, value: Any) -> Expr:
        if isinstance(value, Choice):
            return truth(as_scalar(self.for_each_case(lambda one: self.from_truth(self.truth_of(one)), value)))
        if isinstance(value, Series):
            return truth(self.scalar(plain(value.length)))
        require_constant(value)
        return truth(only_element(self.b, value, _AMBIGUOUS)) if is_dynamic(value) else super().truth_of(value)

    def operate(self, name: str, *operands: Any) -> Any:
        if any(isinstance(operand, Choice) for operand in operands):
            return self.for_each_case(partial(self.operate, name), *operands)
        if isinstance(operands[0], str) and self.holds_dynamic(operands):
            raise CodeError("text can only hold values that are known when compiling")
        require_constant(*operands)
        if not any(map(is_dynamic, operands)):
            if not any(isinstance(operand, np.generic) for operand in operands) or all(map(is_number, operands)):
                with np.errstate(all="ignore"):
                    return self.made(PYTHON_OPERATORS[name](*operands))
        if name == "matmul":
            return plain(FUNCTIONS[np.matmul](self.b, *operands))
        if all(map(is_number, operands)):
            return plain(operated(self.b, name, *operands))
        if not any(isinstance(operand, Array | np.generic) for operand in operands):
            return self.on_sequences(name, *operands)
        if any(operand is None for operand in operands) and name not in ("equal", "not_equal"):
            raise TypeError(f"unsupported operand type for {name}: 'NoneType'")
        if name == "power" and type(operands[1]) is int and operands[1] == 2 and operands[0].dtype == BOOL:
            return as_array(self.b, operands[0], np.dtype("int8"))
        return plain(ufunc(self.b, name, *operands))

    def in_place(self, name: str, old: Any, value: Any) -> Any:
        if isinstance(old, Choice) or isinstance(value, Choice):
            return self.for_each_case(partial(self.in_place, name), old, value)
        if isinstance(old, Array):
            return store_result(self.b, old, self.operate(name, old, value), name)
        if isinstance(old, list):
            self.changed(old)[:] = old + self.items(value) if name == "add" else self.operate(name, old, value)
            return old
        return self.operate(name, old, value)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(left, Choice) or isinstance(right, Choice):
            return self.for_each_case(partial(self.compared, kind), left, right)
        if isinstance(kind, ast.In | ast.NotIn) and isinstance(right, Array):
            found = FUNCTIONS[np.any](self.b, ufunc(self.b, "equal", right, left))
            return (
                Typed(found.expr, Nature.WEAK)
                if isinstance(kind, ast.In)
                else operated(self.b, "equal", Typed(found.expr, Nature.WEAK), False)
            )
        if isinstance(left, Array) or isinstance(right, Array):
            if not isinstance(kind, ast.Is | ast.IsNot | ast.In | ast.NotIn):
                return self.operate(OPERATIONS[type(kind)], left, right)
        if isinstance(kind, ast.Eq | ast.NotEq) and any(
            side is None or isinstance(side, str) for side in (left, right)
        ):
            if is_dynamic(left) or is_dynamic(right):
                return isinstance(kind, ast.NotEq)
        return super().compared(kind, left, right)

    def contains(self, sequence: Any, item: Any) -> Any:
        require_constant(sequence, item)
        return super().contains(sequence, item)

    # Indexing

    def get_item(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        if isinstance(owner, Choice) or any(isinstance(leaf, Choice) for leaf in leaves_of(key)):
            return self.for_each_case(lambda *both: self.get_item(*both, node), owner, key)
        if isinstance(owner, Array | np.generic) or (isinstance(owner, Typed) and owner.nature is Nature.STRONG):
            return plain(get_item(self.b, as_array(self.b, owner), key))
        if id(owner) in SUBSCRIPTS:
            return SUBSCRIPTS[id(owner)](self.b, key)
        if owner is np.s_:
            return key
        return self.sequence_item(owner, key)

    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None:
        self.for_each_case(self.write, owner, key, value)

    def write(self, owner: Any, key: Any, value: Any) -> None:
        if isinstance(owner, Array):
            set_item(self.b, owner, key, value)
        else:
            self.set_sequence_item(owner, key, value)

    def update_item(self, owner: Any, key: Any, name: str, source: Callable[[], Any], node: ast.Subscript) -> None:
        """`owner[key] += source` and its kin."""
        key = self.kept(key)
        old, value = self.get_item(owner, key, node), source()
        if isinstance(owner, Array) and isinstance(old, Array) and not (
            isinstance(old, View) and old.memory is stored(self.b, owner).memory
        ):  # fmt: skip
            new = self.operate(name, old, value)  # `old` is a copy, which need not be made
            require_castable(new.dtype, old.dtype, name)
            self.set_item(owner, key, broadcast_to(self.b, new, old.shape), node)
        else:
            self.set_item(owner, key, self.in_place(name, old, value), node)

    # Calls

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        return self.call_of(function, args, kwargs, ast.unparse(node.func))

    def call_of(self, function: Any, args: list[Any], kwargs: dict[str, Any], name: str) -> Any:
        if isinstance(function, Choice):
            return self.for_each_case(lambda one: self.call_of(one, args, kwargs, name), function)
        function, args, kwargs = _unwrapped(function, args, kwargs)
        if isinstance(function, Closure) or _is_users(function):
            return self.inlined(function, args, kwargs)
        return self.for_each_case(partial(self.library_call, function, name), args, kwargs)

    def library_call(self, function: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if str(getattr(function, "__module__", "")).startswith("numpy"):
            args = mapped(args, lambda leaf: as_array(self.b, leaf) if isinstance(leaf, Series) else leaf)
        if isinstance(function, Method):
            implementation, args = function.function, [function.owner, *args]
        elif _may_run_now(function, [*args, *kwargs.values()]):
            require_constant(args, kwargs)
            given = [_example(arg) for arg in args] if _is_among(function, _TYPE_QUESTIONS) else args
            with np.errstate(all="ignore"):
                return self.made(function(*given, **kwargs))
        elif (implementation := FUNCTIONS.get(function) if isinstance(function, Hashable) else None) is None:
            raise CodeError(f"the function {name!r} is not supported. See docs/numpy-functions.md for those that are.")
        try:
            _signature(implementation).bind(self.b, *args, **kwargs)
        except TypeError as error:
            raise CodeError(f"this call of {name!r} is not supported: {error}") from None
        result = implementation(self.b, *args, **kwargs)
        return (
            result
            if isinstance(function, Method) and not isinstance(function.owner, Array | Typed)
            else self.made(mapped(result, plain))
        )


_signature = lru_cache(maxsize=1 << 10)(inspect.signature)


def _unwrapped(function: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    if isinstance(function, partial):
        return _unwrapped(function.func, [*function.args, *args], function.keywords | kwargs)
    if isinstance(function, MethodType) and _is_users(function.__func__):
        return function.__func__, [function.__self__, *args], kwargs
    if isinstance(function, typeclass):
        return function.type, args, kwargs
    return function.py_func if isinstance(function, Jitted) else function, args, kwargs


def _is_users(function: Any) -> bool:
    """A plain function that is not part of Python's library or of NumPy's."""
    if not isinstance(function, FunctionType) or function in FUNCTIONS:
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith((_STANDARD, "<"))
    return package not in ("numpy", "scipy") and not is_standard


def _is_among(function: Any, functions: tuple[Any, ...]) -> bool:
    return any(function is one for one in functions)


def _may_run_now(function: Any, args: list[Any]) -> bool:
    """Whether Python can work the call out when compiling: it has no effects, and gives no array."""
    if _is_among(function, _TYPE_QUESTIONS):
        return True
    if any(is_dynamic(leaf) or isinstance(leaf, Closure) for leaf in leaves_of(args)):
        return False
    if _is_among(function, _ON_CONSTANTS) or getattr(function, "__module__", "") in ("math", "cmath"):
        return True
    if isinstance(owner := getattr(function, "__self__", None), str | int | float | complex | tuple):
        return not any(map(is_dynamic, leaves_of(owner)))
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    return (is_scalar_type or isinstance(function, np.ufunc)) and all(map(is_number, args))


def _example(value: Any) -> Any:
    """Something of the same type."""
    if isinstance(value, Typed) and value.nature is Nature.WEAK:
        return value.dtype.type(0).item()
    return np.zeros((), value.dtype) if isinstance(value, Array | Typed) else value
