"""Which calls go to Python, and what the code may do with the objects that they return."""

from __future__ import annotations

import inspect
import io
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from codegen import callbacks
from dataflow import dtypes
from dataflow.compiler.python.arithmetic import PYTHON_OPERATORS
from dataflow.compiler.python.typed import CodeError, Type
from dataflow.numpy_frontend.boundary.guards import is_constant, is_users
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, element_type, stored
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of, mapped
from dataflow.numpy_frontend.core.values import Held, Method, Series
from dataflow.numpy_frontend.python import effects
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.effects import A_BOOL, REPORT, TEXT, is_among
from dataflow.numpy_frontend.python.expected import AnArray, AnObject, ANumber
from dataflow.numpy_frontend.python.outside import item_type, leave_to_python, note_item
from dataflow.numpy_frontend.walker.cases import for_each_fork
from dataflow.numpy_frontend.walker.progress import BAR, is_progress_bar, progress_bar

_OURS = (None, str, list, dict, set, REPORT, BAR)
"""The kinds of objects for which no other rules exist."""
_STORING = ("append", "extend", "insert", "add", "update", "setdefault")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


@dataclass(frozen=True)
class HeldMethod:
    """`owner.name`, about to be called."""

    owner: Held
    name: str


def is_opaque(value: Any) -> bool:
    return isinstance(value, Held) and value.example is None and value.kind in _OURS


def needs_python(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the call goes to Python, whatever other rules there are for the function."""
    if isinstance(function, Method):
        return False
    if isinstance(function, HeldMethod | dtypes.Callback | dtypes.callback) or is_opaque(function):
        return True
    if is_among(function, (print, dtypes.callback)) or effects.package_of(function) in effects.REPORTING:
        return True
    values = (*args, *kwargs.values())
    if effects.makes_text(function):
        return not is_constant(values) or is_among(function, (repr, format))
    return function is not dict and any(is_opaque(one) and one.items is None for one in values)


def python_call(b: JoiningBuilder, function: Any, args: list[Any], kwargs: dict[str, Any], name: str) -> Any:
    """A call of a function that compiled code has no rule for. A user's own must be declared as a callback."""
    if function is dtypes.callback or isinstance(function, dtypes.callback):
        return function(*args, **kwargs)
    is_declared = isinstance(function, Held | HeldMethod | dtypes.Callback)
    if not is_declared and (_is_users_own(function) or not effects.may_be_left(function, [*args, *kwargs.values()])):
        raise CodeError(f"the function {name!r} is not supported. See docs/numpy-functions.md for those that are.")
    return for_each_fork(b, partial(unchecked_call, b, function, name), args, kwargs)


def _is_users_own(function: Any) -> bool:
    """Also a class, an object with `__call__`, and a function behind a decorator. Those are compiled or refused."""
    inner = inspect.unwrap(getattr(function, "pyfunc", function)) if callable(function) else function
    if isinstance(inner, FunctionType | MethodType):
        return is_users(getattr(inner, "__func__", inner)) and not inspect.isgeneratorfunction(inner)
    kind = inner if isinstance(inner, type) else type(inner)
    return any(is_users(inspect.getattr_static(kind, name, None)) for name in ("__init__", "__new__", "__call__"))


def unchecked_call(b: JoiningBuilder, function: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if is_progress_bar(function) and (bar := progress_bar(b, function, args, kwargs, name)):
        return bar
    returns: Any = AnObject()
    reads = pure = keeps = False
    if isinstance(function, dtypes.Callback):
        returns, pure, function = _expected(function.type.returns), function.type.pure, function.__wrapped__
    elif isinstance(function, HeldMethod):
        owner, method, kind = function.owner, function.name, function.owner.kind
        function, args = getattr(kind, method) if isinstance(kind, type) else _method(method), [owner, *args]
        reads, keeps = kind is not None and method != "sort", kind in (list, dict, set) and method in _STORING
        if pure := keeps and method == "append":
            note_item(b, owner, args[-1])
        elif keeps:
            note_item(b, owner, None)
        returns = None if pure else effects.result_of(getattr("", method)) if kind is str else returns
        returns = AnObject(kind=REPORT) if kind in (REPORT, BAR) else returns
    elif not isinstance(function, Held):
        reads, returns = effects.only_reads(function), effects.result_of(function)
        if effects.package_of(function) in effects.REPORTING and any(map(is_users, leaves_of((args, kwargs)))):
            reads, returns = False, returns and AnObject()  # it may run them, now or later, as an animation does
        if isinstance(members := getattr(function, "__self__", None), set):
            leave_to_python(b, members)
        if function is not len and any(isinstance(one, Held) and one.kind == BAR for one in args):
            raise CodeError("a progress bar can only be looped over, or have its methods called")
    is_plain = all(map(_is_plain, leaves_of((args, kwargs))))
    if not (reads or pure):
        _require_lists_to_stay(b, function, name, (args, kwargs))
    if keeps:
        forget_lists(b, (args, kwargs))
    function = _open if function is open else function
    pure = pure or (reads and is_plain)
    is_report = isinstance(returns, AnObject) and returns.kind == REPORT
    result = call_python(
        b, function, args, kwargs, returns, name=name, pure=pure, only_reads=reads, keeps=keeps, is_report=is_report
    )
    if isinstance(result, Held) and (function is _open or name.endswith("open")):
        b.python.files.append(result)
    return result


def _method(name: str) -> Callable[..., Any]:
    return lambda owner, /, *args, **kwargs: getattr(owner, name)(*args, **kwargs)


def flush_files(b: JoiningBuilder) -> None:
    """Python closes a file when its last reference goes, but a slot may hold it for longer."""
    call_python(b, _flush, name="", pure=True)


def _flush() -> None:
    for one in callbacks.slots.get():
        if isinstance(one, io.IOBase):
            with suppress(OSError, ValueError):  # as when Python closes it; a closed one raises the second
                one.flush()


def _open(*args: Any, **kwargs: Any) -> Any:
    _flush()
    return open(*args, **kwargs)


def _is_plain(value: Any) -> bool:
    """Whether showing it reads nothing else."""
    is_text = isinstance(value, Held) and value.kind is str
    return is_text or is_scalar(value) or isinstance(value, Array | Series | str | type | np.dtype | range | None)


def _require_lists_to_stay(b: JoiningBuilder, function: Any, name: str, values: Any) -> None:
    """The callee may change or keep a list. It gets a copy, unless one from outside is left to Python."""
    containers = [one for value in (*values[0], *values[1].values()) for one in containers_in(value)]
    is_changer = effects.package_of(function).lstrip("_") in ("heapq", "bisect", "random", "operator")
    for container in containers:
        if is_changer or not container:  # an empty one is there to be filled
            leave_to_python(b, container)
    if is_changer and (containers or any(isinstance(one, Series) and not one.bounds for one in leaves_of(values))):
        raise CodeError(f"{name} may change a list of the compiled code, which is not supported. Use an array.")


def forget_lists(b: JoiningBuilder, values: Any) -> None:
    """Python keeps copies of these lists and dicts, and would miss a later change. So there must be none."""
    for value in (*values[0], *values[1].values()):
        for container in containers_in(value):
            leave_to_python(b, container)
        b.freeze(value)


def _expected(declared: Any) -> Any:
    def leaf(one: Any) -> Any:
        if one is None or is_among(one, effects.NUMBERS):
            return one and effects.NUMBERS[one]
        if one is object or one is str:
            return TEXT if one is str else AnObject()
        if isinstance(one, dtypes.AnyShape):
            return AnArray(element_type(one.element.type), [None] * one.rank)
        if not isinstance(one, type | np.dtype | dtypes.typeclass):
            raise CodeError(f"a callback cannot return {one!r}. Use a type such as float, float64[:] or object.")
        return ANumber(Type(element_type(one.type if isinstance(one, dtypes.typeclass) else one)))

    return mapped(declared, leaf)


# What is done with the objects


def _asked(b: JoiningBuilder, function: Any, args: list[Any], name: str, returns: Any = None) -> Any:
    """A call that changes nothing."""
    if returns is None:
        returns = AnObject(kind=REPORT if getattr(args[0], "kind", None) in (REPORT, BAR) else None)
    pure = all(map(_is_plain, leaves_of(args)))
    return for_each_fork(
        b, lambda given: call_python(b, function, given, None, returns, name=name, pure=pure, only_reads=True), args
    )


def attribute_of(b: JoiningBuilder, owner: Any, name: str) -> Any:
    return _asked(b, getattr, [owner, name], f"the attribute {name!r}")


def item_of(b: JoiningBuilder, owner: Held, key: Any) -> Any:
    number = item_type(owner) if is_scalar(key) else None
    returns = ANumber(number) if number else TEXT if owner.kind is str else None
    return _asked(b, operator.getitem, [owner, key], f"an item of {owner.source}", returns)


def truth(b: JoiningBuilder, value: Held) -> Any:
    return _asked(b, bool, [value], "a truth value", A_BOOL)


def asks(b: JoiningBuilder, question: Callable[..., bool], *args: Any) -> Any:
    """`is` or `in`."""
    return _asked(b, question, list(args), "a comparison", A_BOOL)


def unpacked(b: JoiningBuilder, value: Held, count: int) -> Any:
    item = AnObject(kind=REPORT if value.kind == REPORT else None)
    return call_python(
        b, _unpacked, [value, count], None, [item] * count, name=value.source, only_reads=bool(value.kind)
    )


def _unpacked(value: Any, count: int) -> list[Any]:
    if len(items := [item for _, item in zip(range(count + 1), value, strict=False)]) != count:
        raise ValueError(f"{'too many' if len(items) > count else 'not enough'} values to unpack (expected {count})")
    return items


def is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Held) and value.kind is str)


def operated(b: JoiningBuilder, name: str, *operands: Any) -> Any:
    """An operator on text or on objects. Arithmetic on numbers and arrays is never left to Python."""
    is_on_text = is_text(operands[0]) or (name == "multiply" and is_text(operands[-1]))
    is_numeric = any(is_scalar(one) or isinstance(one, Array) for one in operands)
    if is_numeric and not is_on_text and name not in _COMPARISONS:
        held = next((one for one in operands if isinstance(one, Held)), None)
        raise held.untyped() if held else TypeError(f"unsupported operand types for {name}")
    returns = None if not is_on_text else A_BOOL if name in _COMPARISONS else TEXT if name != "divide" else None
    return _asked(b, PYTHON_OPERATORS[name], list(operands), "text" if is_on_text else "an operator", returns)


def updated(b: JoiningBuilder, name: str, old: Any, value: Any) -> Any:
    """`old += value` and its kin, where one of them is an object."""
    function = getattr(operator, f"i{PYTHON_OPERATORS[name].__name__.rstrip('_')}")
    if isinstance(old, Array):
        call_python(b, function, [old := stored(b, old), value], name="an update", only_reads=True, writes=[old])
        return old
    if not isinstance(old, Held) or old.kind is str:
        return operated(b, name, old, value)
    note_item(b, old, None)
    return call_python(b, function, [old, value], None, AnObject(kind=old.kind), name="an update")


def store(b: JoiningBuilder, function: Any, owner: Any, key: Any, value: Any) -> None:
    """`setitem` or `setattr`, where Python has the owner or the value."""
    is_array, is_known = isinstance(owner, Array), getattr(owner, "kind", None) is not None
    if not is_array:
        forget_lists(b, ([value], {}))
        note_item(b, owner, value)
    call_python(
        b, function, [owner, key, value], name="an assignment",
        only_reads=is_array or is_known, writes=[owner] * is_array, keeps=not is_array,
    )  # fmt: skip


def formatted(b: JoiningBuilder, parts: list[Any]) -> Any:
    """An f-string. Each part is text, or a value with its conversion and its format."""
    template, values = "", []
    for part in parts:
        if isinstance(part, str):
            template += part.replace("{", "{{").replace("}", "}}")
            continue
        value, conversion, spec = part
        is_fixed = isinstance(spec, str) and not {"{", "}"} & set(spec)  # a nested field is slower
        template += f"{{{conversion}:{spec if is_fixed else '{}'}}}"
        values += [value] if is_fixed else [value, spec]
    return _asked(b, template.format, values, "text", TEXT)
