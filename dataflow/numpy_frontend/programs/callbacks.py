"""Calls that a program leaves to Python, since they cannot be compiled."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import getitem
from types import SimpleNamespace
from typing import Any

import numpy as np

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature
from dataflow.numpy_frontend.boundary.guards import Guard, are_unchanged, fingerprint
from dataflow.numpy_frontend.core.arrays import Array, View, copied, empty, stored
from dataflow.numpy_frontend.core.mixed import in_one_type, is_scalar
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import is_dynamic
from dataflow.numpy_frontend.library.callees import in_memory, operand
from dataflow.numpy_frontend.operations.elementwise import as_array, assign
from dataflow.numpy_frontend.walker.environment import Environment

_callbacks: weakref.WeakValueDictionary[int, Callback] = weakref.WeakValueDictionary()
_tokens = itertools.count()
_arguments: ContextVar[tuple[np.ndarray, ...]] = ContextVar("arguments", default=())


@dataclass(frozen=True)
class _Operand:
    """Stands for one of the arrays that the compiled code hands over."""

    position: int
    convert: Callable[[np.ndarray], Any]


@dataclass(eq=False)
class Callback:
    """One call in the code. It also stands for the result, which has no type until it is stored somewhere."""

    function: Callable[..., Any]
    arguments: tuple[Sequence[Any], Mapping[str, Any]]
    guards: Mapping[object, Guard]
    captured: Sequence[np.ndarray]
    """The arrays that the program takes from globals, closures and objects."""
    reason: str
    """Why it is not compiled."""
    latest: threading.local = field(default_factory=threading.local)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "a function")

    def __str__(self) -> str:
        raise self.untyped()  # an f-string would show this object, and not the result

    def untyped(self) -> CodeError:
        return CodeError(
            f"this needs the type of what a call of Python returns. Store that in an array, or declare it, as in "
            f"`x: float64[N] = f(...)`. The call is left to Python because of: {self.reason}"
        )


@contextmanager
def lending(arguments: Any) -> Iterator[None]:
    """Around a call of a program, so that its callbacks can be given views that keep the arguments alive."""
    token = _arguments.set(tuple(one for one in leaves_of(arguments) if isinstance(one, np.ndarray)))
    try:
        yield
    finally:
        _arguments.reset(token)


def _lent(array: np.ndarray, owners: Sequence[np.ndarray]) -> np.ndarray | None:
    """A view that the function may keep. None for a local array, whose memory goes when the program ends."""
    owner = next((one for one in owners if np.may_share_memory(array, one)), None)
    if owner is None:
        return None
    return np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__, owner=owner))


def run(*arrays: np.ndarray, token: int, count: int) -> None:
    """What the compiled code calls. The first `count` arrays are for the function."""
    callback = _callbacks[token]
    views = [_lent(array, (*_arguments.get(), *callback.captured)) for array in arrays[:count]]
    copies = {at: arrays[at].copy() for at, view in enumerate(views) if view is None}
    given = [copies[at] if view is None else view for at, view in enumerate(views)]

    def argument(leaf: Any) -> Any:
        if isinstance(leaf, _Operand):
            return leaf.convert(given[leaf.position])
        return leaf.latest.value if isinstance(leaf, Callback) else leaf

    args, kwargs = mapped(callback.arguments, argument)
    guards = [one for one in callback.guards.values() if are_unchanged([one])]
    before = fingerprint((args, kwargs))
    callback.latest.value = callback.function(*args, **kwargs)
    if not are_unchanged(guards) or fingerprint((args, kwargs)) != before:
        raise RuntimeError(
            f"{callback.name} has changed a variable, an attribute or a list that is compiled into the program that "
            "called it. Keep what changes in an array, and change that in place."
        )
    for at in [
        at for at, copy in copies.items() if arrays[at].flags.writeable and copy.tobytes() != arrays[at].tobytes()
    ]:
        if any(other != at and np.shares_memory(arrays[at], arrays[other]) for other in copies):
            raise RuntimeError(f"{callback.name} has written a local array that it was given twice. Pass it once.")
        arrays[at][...] = copies[at]


def _reachable(environment: Environment, writes: bool) -> Iterator[ir.Access]:
    """All of the program's arrays that Python has too, since the function may name them in its own way."""
    inputs = environment.inputs
    for array in environment.b.decisions.captured:  # also those that only later statements mention
        inputs.captured(array, "captured")
    for at, memory in inputs.memories.items():
        if isinstance(array := [*inputs.sources, *inputs.spans][at], np.ndarray):
            yield operand(memory.whole, writes=writes and array.flags.writeable)


def call_back(
    environment: Environment, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str
) -> Callback:
    """Emits the call. It keeps its place among the program's effects, and may write any array that it can reach."""
    b, operands, copies = environment.b, list[ir.Access](), list[tuple[View, View]]()

    def passed(leaf: Any) -> Any:
        convert: Any = np.asarray
        if is_scalar(leaf) and is_dynamic(leaf):
            number = in_one_type(leaf)
            convert = np.ndarray.item if number.nature is Nature.WEAK else lambda array: array[0]
            operands.append(operand(copied(b, as_array(b, [number]))))
        elif isinstance(leaf, Array):
            array = stored(b, leaf)
            writes = array.writable and not array.memory.write_error and function is not print
            operands.append(operand(view := in_memory(b, array), writes=writes))
            if writes and view is not array:
                copies.append((array, view))
        elif is_dynamic(leaf) or isinstance(leaf, Closure):
            raise CodeError(f"{reason}. Nor can Python make this call: it can only be given arrays and numbers.")
        else:
            return leaf
        return _Operand(len(operands) - 1, convert)

    arguments = mapped((tuple(args), dict(kwargs)), passed)
    callback, count = Callback(function, arguments, environment.guards, b.decisions.captured, reason), len(operands)
    operands += _reachable(environment, writes=function not in (print, getitem, bool, _store))
    _callbacks[token := next(_tokens)] = callback
    environment.guards[callback] = Guard(lambda: callback, callback, None)  # so that it lives as long as the code
    callee = ir.Callee(f"{__name__}:run", (("token", token), ("count", count)))
    b.emit(ir.Call(callee, tuple(operands), has_outside_effects=True))
    for original, copy in copies:
        assign(b, original, copy)
    return callback


def typed_result(environment: Environment, callback: Callback, dtype: Any, shape: Sequence[Any]) -> View:
    """What a call has returned, as an array of that type."""
    result = empty(environment.b, dtype, shape, name="result", zeroed=True)
    call_back(environment, _store, [result, callback], {}, callback.reason)
    return result


def _store(target: np.ndarray, value: Any) -> None:
    if value is None:
        raise TypeError("a function that the program calls has returned None, where a value is needed")
    target[...] = value
