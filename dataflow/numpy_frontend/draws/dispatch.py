"""Tells which calls make a random generator or draw from one, and sends each to its rule."""

from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from codegen.streams import FAMILIES
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.values import Held, Method
from dataflow.numpy_frontend.draws.numpy_methods import numpy_method
from dataflow.numpy_frontend.draws.python_methods import python_method
from dataflow.numpy_frontend.draws.sampling import Draw
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.effects import is_among
from dataflow.numpy_frontend.python.expected import AnObject
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork
from dataflow.numpy_frontend.walker.python_calls import unchecked_call

_SETTING_UP: dict[Any, AnObject | None] = {kind: AnObject(kind=kind) for kind in FAMILIES}
_SETTING_UP |= {np.random.default_rng: _SETTING_UP[np.random.Generator], np.random.seed: None}
"""Functions that Python runs, with what they return."""
_GLOBAL = np.random.rand.__self__  # type: ignore[attr-defined]
_WRAPPERS = {np.random.ranf: _GLOBAL.random, np.random.sample: _GLOBAL.random}


def generator_method(b: JoiningBuilder, owner: Any, name: str) -> Method | None:
    """`owner.name`, if that is a method of a random generator."""
    kind: Any = owner.kind if isinstance(owner, Held) else type(owner)
    if kind not in FAMILIES or name.startswith("_") or not callable(getattr(kind, name, None)):
        return None
    if not isinstance(owner, Held):  # in one slot for all its draws, which then share its lock
        known = (slot for slot, value in enumerate(b.python.initial) if value is owner)
        owner = Held(b.python.add(owner) if (slot := next(known, None)) is None else slot, kind=kind)
    return Method(_draw, owner, name)


def random_call(b: JoiningBuilder, function: Any, name: str) -> Callable[[list[Any], dict[str, Any]], Any] | None:
    """What translates a call of the function, given its arguments. None unless it is about random numbers."""
    if is_among(function, (*_SETTING_UP, *_WRAPPERS)):
        if function in _SETTING_UP:
            set_up = partial(call_python, b, function, returns=_SETTING_UP[function], name=name, pure=True)
            return partial(for_each_fork, b, set_up)
        function = _WRAPPERS[function]
    if isinstance(function, MethodType | BuiltinMethodType):
        function = generator_method(b, function.__self__, function.__name__)
    if not isinstance(function, Method) or function.function is not _draw:
        return None
    draw = Draw(b, function.owner, function.owner.kind, function.name, name)
    # NumPy converts its parameters, but Python's results take their types from theirs.
    return partial(for_each_case if draw.family == "python" else for_each_fork, b, partial(_draw, draw))


def _draw(draw: Draw, args: list[Any], kwargs: dict[str, Any]) -> Any:
    b = draw.b
    if not b.python.is_allowed:
        raise CodeError(f"{draw.name} is not supported in a graph or on a GPU. Draw outside, and pass the numbers.")
    if b.computing:
        raise CodeError(f"{draw.name} cannot be applied element by element. Write a loop, or give it a size.")
    b.last_draw = next(b.clock)
    if (result := (python_method if draw.family == "python" else numpy_method)(draw, args, kwargs)) is NotImplemented:
        return unchecked_call(b, getattr(draw.kind, draw.method), draw.name, [draw.generator, *args], kwargs)
    return result
