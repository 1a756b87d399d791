"""Calls that a program leaves to Python, since they cannot be compiled. The function gets copies, and may keep them."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature
from dataflow.numpy_frontend.boundary.guards import Guard, are_unchanged
from dataflow.numpy_frontend.core.arrays import Array, View, copied, empty
from dataflow.numpy_frontend.core.mixed import common_of, is_scalar
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.core.values import is_dynamic
from dataflow.numpy_frontend.library.callees import in_memory, operand
from dataflow.numpy_frontend.operations.elementwise import as_array, assign
from dataflow.numpy_frontend.walker.environment import Environment

_callbacks: weakref.WeakValueDictionary[int, Callback] = weakref.WeakValueDictionary()
_tokens = itertools.count()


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
    reason: str
    """Why it is not compiled."""
    latest: threading.local = field(default_factory=threading.local)

    def untyped(self) -> CodeError:
        return CodeError(
            f"this needs the type of what a call of Python returns. Store that in an array, or declare it, as in "
            f"`x: float64[N] = f(...)`. The call is left to Python because of: {self.reason}"
        )


def run(*arrays: np.ndarray, token: int) -> None:
    """What the compiled code calls."""
    callback, copies = _callbacks[token], [array.copy() for array in arrays]

    def argument(leaf: Any) -> Any:
        if isinstance(leaf, _Operand):
            return leaf.convert(copies[leaf.position])
        return leaf.latest.value if isinstance(leaf, Callback) else leaf

    args, kwargs = mapped(callback.arguments, argument)
    callback.latest.value = callback.function(*args, **kwargs)
    changed = [
        at for at, array in enumerate(arrays) if array.flags.writeable and array.tobytes() != copies[at].tobytes()
    ]
    for at in changed:
        arrays[at][...] = copies[at]
    if not are_unchanged([one for one in callback.guards.values() if isinstance(one.fixed, int | float | complex)]):
        raise RuntimeError(
            f"{getattr(callback.function, '__name__', 'a function')} has changed a number that is compiled into the "
            "program that called it. Keep that number in an array, and pass it."
        )


def call_back(
    environment: Environment, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str
) -> Callback:
    """Emits the call. It keeps its place among the program's effects, and may write the arrays that it is given."""
    b, operands, copies = environment.b, list[ir.Access](), list[tuple[View, View]]()

    def passed(leaf: Any) -> Any:
        convert: Any = np.asarray
        if is_scalar(leaf) and is_dynamic(leaf):
            number = common_of(leaf)
            convert = np.ndarray.item if number.nature is Nature.WEAK else lambda array: array[0]
            operands.append(operand(copied(b, as_array(b, [number]))))
        elif isinstance(leaf, Array):
            writes = isinstance(leaf, View) and leaf.writable and not leaf.memory.write_error and function is not print
            operands.append(operand(view := in_memory(b, leaf), writes=writes))
            if isinstance(leaf, View) and writes and view is not leaf:
                copies.append((leaf, view))
        elif is_dynamic(leaf) or isinstance(leaf, Closure):
            raise CodeError(f"{reason}. Nor can Python make this call: it can only be given arrays and numbers.")
        else:
            return leaf
        return _Operand(len(operands) - 1, convert)

    callback = Callback(function, mapped((tuple(args), dict(kwargs)), passed), environment.guards, reason)
    _callbacks[token := next(_tokens)] = callback
    environment.guards[callback] = Guard(lambda: callback, callback, None)  # so that it lives as long as the code
    b.emit(ir.Call(ir.Callee(f"{__name__}:run", (("token", token),)), tuple(operands), has_outside_effects=True))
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
