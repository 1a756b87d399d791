"""Sends calls, methods, attributes and operators to the rule. Each gives NotImplemented for what is not its own."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import numpy as np

from dataflow.compiler.python.arithmetic import PYTHON_OPERATORS
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.mixed_lists import with_one_dtype
from dataflow.numpy_frontend.core.table import FUNCTIONS
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.core.values import Held, Method, plain
from dataflow.numpy_frontend.families.arguments import has_example
from dataflow.numpy_frontend.families.calls import call_library, state_of_objects
from dataflow.numpy_frontend.families.examples import Made, SomeSparse
from dataflow.numpy_frontend.families.members import belongs, is_library_object, is_pure_method, is_sparse, module_of
from dataflow.numpy_frontend.families.special import fused
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.effects import is_among
from dataflow.numpy_frontend.walker.cases import for_each_case
from dataflow.numpy_frontend.walker.lists import with_lists_as_arrays
from dataflow.numpy_frontend.walker.python_calls import unchecked_call

_BUILT_INS = (abs, len, bool, int, float, complex, round, isinstance)


@cache
def method_named(name: str) -> Callable[..., Any]:
    return lambda owner, /, *args, **kwargs: getattr(owner, name)(*args, **kwargs)


def _type_of(owner: Any) -> type:
    if isinstance(owner, Array):
        return np.ndarray
    example = owner.example if isinstance(owner, Held) else owner
    if isinstance(example, SomeSparse):
        return example.kind
    return type(example.sample if isinstance(example, Made) else example)


def _for_each_call(b: JoiningBuilder, call: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    def settled(value: Any) -> Any:
        return with_lists_as_arrays(b, with_one_dtype(b, value))

    return for_each_case(b, call, list(map(settled, args)), {key: settled(one) for key, one in kwargs.items()})


# Functions


def covers(b: JoiningBuilder, function: Any, args: list[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the rule comes before the table. It comes after it, too: see `instead_of_entry`."""
    if not b.python.is_allowed or isinstance(function, Method):
        return False
    if has_example(function) or is_library_object(getattr(function, "__self__", None)):
        return True
    if is_among(function, _BUILT_INS):
        return bool(args) and has_example(args[0])
    has_entry = isinstance(function, Hashable) and function in FUNCTIONS
    return belongs(function) and (
        not has_entry or "fft" in module_of(function) or any(map(has_example, leaves_of((args, kwargs))))
    )


def call_function(
    b: JoiningBuilder,
    function: Any,
    args: list[Any],
    kwargs: dict[str, Any],
    name: str,
    captured: Callable[..., Any],
    otherwise: Callable[..., Any],
) -> Any:
    """For a call that the rule `covers`. `otherwise` takes one that cannot be tried."""
    if has_example(function):
        return call_method("__call__", b, function, *args, **kwargs)
    if is_library_object(owner := getattr(function, "__self__", None)):
        return call_method(function.__name__, b, owner, *args, **kwargs)
    if function is isinstance and not any(module_of(one).startswith("scipy") for one in leaves_of(args[1])):
        return issubclass(_type_of(args[0]), args[1])
    if getattr(function, "__name__", "") == "issparse" and len(args) == 1 and has_example(args[0]):
        return is_sparse(args[0]) or isinstance(getattr(args[0], "example", None), SomeSparse)

    def call(args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not kwargs and (result := fused(b, captured, function, args)) is not None:
            return result
        result = call_library(b, function, args, kwargs, name, module_of(function))
        return otherwise(args, kwargs) if result is NotImplemented else result

    return _for_each_call(b, call, args, kwargs)


def instead_of_entry(b: JoiningBuilder, function: Any, args: list[Any], kwargs: dict[str, Any], name: str) -> Any:
    """For a call that an entry of the table has refused, as for a keyword. The entry's error is the better one."""
    try:
        if isinstance(function, Method):
            method = method_named(function.name.rpartition(".")[2])
            return call_library(b, method, [function.owner, *args], kwargs, name, "numpy")
        if belongs(function):
            return call_library(b, function, args, kwargs, name, module_of(function))
    except CodeError:
        pass
    return NotImplemented


# Objects


def _applied(b: JoiningBuilder, function: Any, name: str, args: Any, kwargs: Any, **effects: bool) -> Any:
    def call(args: list[Any], kwargs: dict[str, Any]) -> Any:
        module = next((module_of(_type_of(one)) for one in args if has_example(one)), "numpy")
        if (result := call_library(b, function, args, kwargs, name, module, **effects)) is not NotImplemented:
            return result
        state_of_objects(b).mark_written()
        return unchecked_call(b, function, name, args, kwargs)

    return _for_each_call(b, call, args, kwargs)


def call_method(name: str, b: JoiningBuilder, /, *args: Any, **kwargs: Any) -> Any:
    """`args[0].name(*args[1:])`, for an object of the libraries', or an array's method that has no entry."""
    if not is_pure_method(name) or name == "resize":
        raise CodeError(f"the method {name!r} is not supported")
    label = _type_of(args[0]).__name__ if name == "__call__" else f".{name}"
    return _applied(b, method_named(name), label, args, kwargs)


def _require_shape(matrix: Any, shape: tuple[int, ...]) -> None:
    if matrix.shape != shape:
        raise ValueError(f"a sparse matrix has the shape {matrix.shape}, where {shape} was expected")


def is_method(owner: Any, name: str) -> bool:
    return (has_example(owner) or isinstance(owner, Array)) and inspect.isroutine(
        inspect.getattr_static(_type_of(owner), name, None)
    )


def attribute(b: JoiningBuilder, owner: Any, name: str) -> Any:
    if not has_example(owner):
        return NotImplemented
    if is_method(owner, name):
        return Method(partial(call_method, name), owner, name)
    if name == "shape" and is_sparse(owner):
        return owner.shape
    sizes = getattr(getattr(owner, "example", None), "sizes", ())
    if name == "shape" and sizes and all(b.assumptions.value_of(size) is not None for size in sizes):
        call_python(b, _require_shape, [owner, shape := tuple(map(plain, sizes))], name="", pure=True)
        return shape
    return _applied(b, operator.attrgetter(name), f".{name}", [owner], {}, reads_part=True)


def operated(b: JoiningBuilder, name: str, *operands: Any) -> Any:
    if not any(map(has_example, operands)):
        return NotImplemented
    return _applied(b, PYTHON_OPERATORS[name], name, operands, {})


def updated(b: JoiningBuilder, name: str, owner: Any, value: Any) -> Any:
    """`owner += value` and its kin."""
    if not has_example(owner):
        return NotImplemented
    function = getattr(operator, f"i{PYTHON_OPERATORS[name].__name__.strip('_')}")
    return _applied(b, function, name, [owner, value], {}, changes_object=True)


def item(b: JoiningBuilder, owner: Any, key: Any) -> Any:
    if not has_example(owner):
        return NotImplemented
    return _applied(b, operator.getitem, "indexing", [owner, key], {}, reads_part=issubclass(_type_of(owner), dict))


def store(b: JoiningBuilder, function: Any, owner: Any, key: Any, value: Any) -> None:
    """`setitem` or `setattr`. Only the sparse formats that are meant for assembly never hold the program's arrays."""
    state_of_objects(b).mark_written()
    is_apart = function is operator.setitem and _type_of(owner).__name__.startswith(("lil_", "dok_"))
    emit = partial(call_python, b, function, name="an assignment", pure=is_apart)
    _for_each_call(b, emit, [owner, key, value], {})


def items(b: JoiningBuilder, owner: Any) -> Any:
    """Of a result that unpacks like a tuple, as those of `scipy.stats` do."""
    if not has_example(owner) or not issubclass(_type_of(owner), tuple):
        return NotImplemented
    return _applied(b, tuple, "unpacking", [owner], {}, reads_part=True)
