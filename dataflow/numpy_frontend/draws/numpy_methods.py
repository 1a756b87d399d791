"""The methods of `np.random.Generator` and `RandomState`.

One rule gives the result of any distribution: its shape is `size`, or else that of the broadcast parameters. With
numbers for parameters a sampler draws it, if there is one. Otherwise NumPy does.
"""

import ast
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from codegen.expr import FLOAT64, INT64, DType
from dataflow.compiler.algebra import ONE, ZERO, Poly
from dataflow.compiler.python.typed import CodeError, Nature, Type
from dataflow.numpy_frontend.core.arrays import Array, copied, element_type, stored
from dataflow.numpy_frontend.core.builder import Shape
from dataflow.numpy_frontend.core.mixed import as_index_value, common_of, is_scalar
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, python_integer, to_python
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Held, is_dynamic, plain
from dataflow.numpy_frontend.draws.sampling import Draw, is_single
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_shapes
from dataflow.numpy_frontend.operations.indexing import get_item
from dataflow.numpy_frontend.operations.shapes import as_axis, as_shape
from dataflow.numpy_frontend.python.expected import AnArray, ANumber

Arguments = dict[str, Any]
"""Those that a call gives, by the names of their parameters."""

_OPTIONS = ("size", "dtype", "out", "method", "endpoint", "check_valid", "tol")
_BOUNDED = ("randint", "integers")
_COUNTS: tuple[str, ...] = (*_BOUNDED, "random_integers", "tomaxint", "binomial", "negative_binomial", "poisson")
_COUNTS += ("zipf", "geometric", "hypergeometric", "logseries", "multinomial", "multivariate_hypergeometric")
_VECTORS = {"multinomial": "pvals", "dirichlet": "alpha", "multivariate_normal": "mean"}
_VECTORS |= {"multivariate_hypergeometric": "colors"}
"""The distributions of vectors, each with the parameter that is as long as one."""
_BY_DIMENSIONS = {"rand": "random", "randn": "standard_normal"}


@cache
def _signature(kind: type, method: str) -> inspect.Signature:
    """From the docstring, which has it in every version of NumPy. The default of `dtype` is left out."""
    heading = inspect.cleandoc(getattr(kind, method).__doc__).partition("\n\n")[0]
    given: Any = ast.parse(f"def {heading}: pass").body[0]
    names = [one.arg for one in (*given.args.args, *given.args.kwonlyargs)]
    nodes = [*given.args.defaults, *given.args.kw_defaults]
    defaults: list[Any] = [node.value if isinstance(node, ast.Constant) else None for node in nodes]
    defaults = [inspect.Parameter.empty] * (len(names) - len(defaults)) + defaults
    usual = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(n, usual, default=d) for n, d in zip(names, defaults, strict=True)])


def numpy_method(draw: Draw, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """NotImplemented for a call that has no rule. It is then one like any other into Python."""
    if draw.method in ("seed", "set_state"):
        return draw.in_python(args, kwargs, None)
    if draw.method in _BY_DIMENSIONS and not kwargs:
        draw, args = replace(draw, method=_BY_DIMENSIONS[draw.method]), [tuple(args) or None]
    if draw.method == "random_sample":
        draw = replace(draw, method="random")
    if draw.method.startswith("_") or draw.method in ("get_state", "bytes", "spawn", *_BY_DIMENSIONS):
        return NotImplemented
    if any(isinstance(leaf, Held) for leaf in leaves_of((args, kwargs))):
        return NotImplemented
    call = _signature(draw.kind, draw.method).bind(*args, **kwargs)
    given = dict(call.arguments)
    call.apply_defaults()
    return _RULES.get(draw.method, _distribution)(draw, given, dict(call.arguments))


def _size(draw: Draw, size: Any) -> Shape | None:
    return None if size is None else as_shape(draw.b, mapped(size, as_index_value))


def _flag(draw: Draw, value: Any, what: str) -> bool:
    return bool(as_constant(draw.b, value, repr(what)) if is_dynamic(value) else value)


def _shape_of(draw: Draw, value: Any) -> Shape:
    """Of what NumPy would make an array of. Its numbers may have any types."""
    if value is None or is_single(value):
        return ()
    if isinstance(value, list | tuple) and value:
        return ONE * len(value), *_shape_of(draw, value[0])
    return as_array(draw.b, value).shape


def _distribution(draw: Draw, given: Arguments, every: Arguments) -> Any:
    b, method = draw.b, draw.method
    if (out := every.get("out")) is not None:
        return _into(draw, given, "out", out)
    parameters = {name: value for name, value in every.items() if name not in _OPTIONS}
    shape, wish = _size(draw, every["size"]), every.get("dtype")
    dtype = element_type(wish) if wish is not None else INT64 if method in _COUNTS else FLOAT64
    if method == "randint" and "dtype" not in given:
        wish = int
    is_numpys = method == "random_integers" or (method in _BOUNDED and wish is not int and wish is not bool)

    sampler, values = _sampler(draw, every, list(parameters.values()), dtype)
    if draw.can_sample(sampler, values):
        if shape is not None:
            return draw.sample(sampler, shape, *values)
        number = draw.sample_one(sampler, *values)
        return number if is_numpys else to_python(b, number)

    if method in _VECTORS:
        if not (vectors := _shape_of(draw, parameters[_VECTORS[method]])):
            raise ValueError(f"{_VECTORS[method]} must be a sequence")
        outer = broadcast_shapes(b, _shape_of(draw, parameters.get("n")), vectors[:-1]) if shape is None else shape
        shape = (*outer, vectors[-1])
    elif shape is None:
        shape = broadcast_shapes(b, *(_shape_of(draw, value) for value in parameters.values())) or None
    if shape is not None:
        return draw.in_python((), given, AnArray(dtype, shape))
    kind = Type(dtype) if is_numpys else Type(FLOAT64 if dtype.kind == "f" else dtype, Nature.WEAK)
    return draw.in_python((), given, ANumber(kind))


def _sampler(draw: Draw, every: Arguments, values: list[Any], dtype: DType) -> tuple[str, list[Any]]:
    """The one that would serve, if it exists, and its parameters."""
    if draw.method in _BOUNDED:
        bounds = [0, values[0]] if values[1] is None else values
        bounds = [int(one) if isinstance(one, float) and one.is_integer() else one for one in bounds]
        is_closed = _flag(draw, every.get("endpoint"), "endpoint")
        return "" if dtype != INT64 else "closed" if is_closed else draw.method, bounds
    is_usual = dtype == (INT64 if draw.method in _COUNTS else FLOAT64)
    return "" if every.get("method", "zig") != "zig" else draw.method + ("" if is_usual else f"_{dtype}"), values


def _into(draw: Draw, given: Arguments, name: str, target: Any) -> Array:
    """A call that writes one of its arguments."""
    if not isinstance(target, Array):
        raise TypeError(f"{name!r} must be an array")
    draw.in_python((), given | {name: (view := stored(draw.b, target))}, None, writes=[view])
    return view


def _choice(draw: Draw, given: Arguments, every: Arguments) -> Any:
    """Positions are drawn, and the items are then picked in compiled code."""
    b, items, shape = draw.b, every["a"], _size(draw, every["size"])
    if shape == ():
        raise CodeError(f"{draw.name} is not supported with size=(). Leave the size out.")
    if is_single(items):
        if common_of(items).dtype.kind not in "iu":
            raise ValueError("a must be a sequence or an integer")
        positions = _positions(draw, every, as_integer(b, as_index_value(items)), shape)
        return positions if shape else to_python(b, positions)
    if isinstance(items, list | tuple) and any(isinstance(leaf, str) for leaf in leaves_of(items)):
        if shape or not all(isinstance(item, str) for item in items):
            return NotImplemented
        return draw.item(tuple(np.array(items)), _positions(draw, every, ONE * len(items), None))
    array = as_array(b, items)
    if array.ndim > 1 and draw.family == "legacy":
        raise ValueError("a must be 1-dimensional")
    axis = as_axis(b, every.get("axis", 0), array.ndim)
    positions = _positions(draw, every, array.shape[axis], shape)
    if array.ndim == 1:
        return get_item(b, array, positions)
    taken = b.call(np.take, array, positions, axis)
    return copied(b, taken, tuple(range(taken.ndim)))


def _positions(draw: Draw, every: Arguments, count: Poly, shape: Shape | None) -> Any:
    b, replaces, total = draw.b, _flag(draw, every["replace"], "replace"), python_integer(count)
    sampler = "choice" if replaces else "distinct"
    parameter: Any = total
    if (weights := every["p"]) is not None:
        weights = as_array(b, weights)
        if weights.ndim != 1:
            raise ValueError("'p' must be 1-dimensional")
        b.require_same(weights.shape[0], count, "'a' and 'p' must have same size")
        sampler, parameter = "weighted" if replaces and weights.dtype == FLOAT64 else "", weights
    options = {} if _flag(draw, every.get("shuffle", True), "shuffle") else {"shuffle": False}
    if sampler and (replaces or not options):
        return draw.sample(sampler, shape, parameter) if shape else draw.sample_one(sampler, parameter)
    sizes = shape or (ONE,)
    args = total, tuple(map(python_integer, sizes)), replaces, weights
    found = draw.in_python(args, options, AnArray(INT64, sizes))
    return found if shape else found.at((ZERO,))


def _shuffle(draw: Draw, given: Arguments, every: Arguments) -> None:
    items, axis = every["x"], every.get("axis", 0)
    if not isinstance(items, Array):
        if plain(axis) != 0:
            raise CodeError("a list has only one axis to shuffle")
        draw.shuffle_list(items)
    elif items.ndim == 1:
        as_axis(draw.b, axis, 1)
        draw.shuffle(stored(draw.b, items))
    else:
        _into(draw, given, "x", items)


def _permutation(draw: Draw, given: Arguments, every: Arguments) -> Array:
    b, items = draw.b, every["x"]
    if is_scalar(items) and common_of(items).dtype.kind in "iu":
        return draw.permutation(as_index_value(items))
    if (array := as_array(b, items)).ndim != 1:
        return draw.in_python((), given, AnArray(array.dtype, array.shape, array.order))
    as_axis(b, every.get("axis", 0), 1)
    draw.shuffle(result := copied(b, array))
    return result


def _permuted(draw: Draw, given: Arguments, every: Arguments) -> Array:
    if every["out"] is not None:
        return _into(draw, given, "out", every["out"])
    array = as_array(draw.b, every["x"])
    return draw.in_python((), given, AnArray(array.dtype, array.shape, array.order))


_RULES: dict[str, Callable[[Draw, Arguments, Arguments], Any]] = {
    "choice": _choice, "shuffle": _shuffle, "permutation": _permutation, "permuted": _permuted,
}  # fmt: skip
