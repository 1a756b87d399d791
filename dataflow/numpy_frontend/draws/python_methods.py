"""The methods of `random.Random`, which the functions of the module `random` are."""

import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from codegen.expr import FLOAT64, INT64
from dataflow.compiler.python.typed import CodeError, Nature, Type
from dataflow.numpy_frontend.core.arrays import Array, stored
from dataflow.numpy_frontend.core.lists import listed
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar, to_python
from dataflow.numpy_frontend.core.values import Held, Series
from dataflow.numpy_frontend.draws.sampling import Draw
from dataflow.numpy_frontend.library.tracing import result_type
from dataflow.numpy_frontend.operations.elementwise import as_array
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.expected import AnArray, ANumber
from dataflow.numpy_frontend.walker.operators import operate

_WHOLE = ("randint", "randrange", "getrandbits", "binomialvariate")
_REAL: tuple[str, ...] = ("random", "uniform", "triangular", "gauss", "normalvariate", "lognormvariate", "expovariate")
_REAL += ("vonmisesvariate", "gammavariate", "betavariate", "paretovariate", "weibullvariate")


def python_method(draw: Draw, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """NotImplemented for a call that has no rule. It is then one like any other into Python."""
    if draw.method in ("seed", "setstate"):
        return draw.in_python(args, kwargs, None)
    if draw.method not in (*_WHOLE, *_REAL, *_ON_SEQUENCES):
        return NotImplemented
    call = inspect.signature(getattr(draw.kind, draw.method)).bind(None, *args, **kwargs)
    call.apply_defaults()
    _, *values = call.arguments.values()
    if draw.method in _ON_SEQUENCES:
        return _ON_SEQUENCES[draw.method](draw, *values)
    if not all(value is None or is_scalar(value) for value in values):
        return NotImplemented
    if draw.method in _REAL:
        return _real(draw, values)
    if draw.method == "randrange" and values[1] is None and len(args) + len(kwargs) == 1:
        values = [0, values[0], 1]
    if draw.can_sample(draw.method, values):
        return to_python(draw.b, draw.sample_one(draw.method, *values))
    return draw.in_python(args, kwargs, ANumber(Type(INT64, Nature.WEAK)))


def _real(draw: Draw, values: list[Any]) -> Any:
    """Python does plain arithmetic on the parameters, so NumPy's numbers among them give the result their type."""
    if draw.method == "expovariate":  # dividing by zero raises only for Python's own
        return operate(draw.b, "divide", to_python(draw.b, draw.sample_one("expovariate", 1.0)), *values)
    own = [as_scalar(value) for value in values if value is not None and as_scalar(value).nature is Nature.STRONG]
    is_weak = not own or draw.method == "lognormvariate"
    kind = Type(FLOAT64, Nature.WEAK) if is_weak else Type(result_type(1.0, *own))
    if draw.can_sample(draw.method, values) and all(one.dtype in (INT64, FLOAT64) for one in own):
        return draw.sample_one(draw.method, *values)._replace(nature=kind.nature)
    return draw.in_python(values, {}, ANumber(kind))


def _choice(draw: Draw, items: Any) -> Any:
    return draw.item(items, to_python(draw.b, draw.sample_one("choice", draw.b.call(len, items))))


def _choices(draw: Draw, items: Any, weights: Any, sums: Any, count: Any) -> Any:
    b = draw.b
    shape, length = (b.at_least_zero(as_integer(b, count, "k")),), b.call(len, items)
    if weights is None and sums is None:
        return _items(draw, items, draw.sample("choices", shape, length))
    vector = as_array(b, weights) if sums is None and isinstance(weights, Array | Series | list | tuple) else None
    if vector is None or vector.ndim != 1 or vector.dtype not in (INT64, FLOAT64):
        args = draw.generator, length, weights, sums, count
        positions = call_python(b, _weighted, args, None, AnArray(INT64, shape), name=draw.name, pure=True)
        return _items(draw, items, positions)
    b.require_same(vector.shape[0], as_integer(b, length), "The number of weights does not match the population")
    return _items(draw, items, draw.sample("weighted", shape, vector))


def _weighted(generator: random.Random, length: int, weights: Any, sums: Any, count: int) -> np.ndarray:
    return np.array(generator.choices(range(length), weights, cum_weights=sums, k=count), np.int64)


def _sample(draw: Draw, items: Any, count: Any, repeats: Any) -> Any:
    if repeats is not None or isinstance(items, Held | Array | dict | set | frozenset):
        return NotImplemented
    size = as_integer(draw.b, count, "k")
    draw.b.require_non_negative(size, ValueError, "Sample larger than population or is negative")
    return _items(draw, items, draw.sample("distinct", (size,), draw.b.call(len, items)))


def _items(draw: Draw, items: Any, positions: Array) -> Any:
    return draw.b.call(_picked, items, listed(draw.b, positions, is_weak=True))


def _picked(items: Any, positions: list[int]) -> list[Any]:
    return [items[at] for at in positions]


def _shuffle(draw: Draw, items: Any) -> Any:
    if isinstance(items, Held):
        return NotImplemented
    if not isinstance(items, Array):
        return draw.shuffle_list(items)
    if items.ndim != 1:
        raise CodeError(f"{draw.name} would overwrite rows of this array with others. Use np.random.shuffle.")
    return draw.shuffle(stored(draw.b, items))


_ON_SEQUENCES: dict[str, Callable[..., Any]] = {
    "choice": _choice, "choices": _choices, "sample": _sample, "shuffle": _shuffle,
}  # fmt: skip
