"""Lets one NumPy function be written in terms of the others, as plain NumPy code that runs while compiling."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
from numpy.lib.mixins import NDArrayOperatorsMixin

from codegen.expr import BOOL, DType, Expr
from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.typed import Nature, Typed, converted
from dataflow.numpy_frontend.core.arrays import Array, stored
from dataflow.numpy_frontend.core.builder import Builder, Shape
from dataflow.numpy_frontend.core.scalars import as_scalar, assignable, is_number, python_integer
from dataflow.numpy_frontend.core.table import ATTRIBUTES, FUNCTIONS, METHODS
from dataflow.numpy_frontend.operations.elementwise import as_array, elementwise
from dataflow.numpy_frontend.operations.indexing import get_item

np: Any = numpy
"""NumPy for code that traces it. Its own annotations would only admit real arrays."""


class Traced(NDArrayOperatorsMixin):
    """An array or a number. NumPy hands each call on it to the table, which emits the work."""

    def __init__(self, b: Builder, value: Any) -> None:
        self.builder, value = b, untraced(value)
        self.value: Array | Typed = as_scalar(value) if is_number(value) else as_array(b, value)

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.array.shape if isinstance(self.value, Array) else ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> Array:
        return as_array(self.builder, self.value)

    @property
    def condition(self) -> Expr:
        return converted(as_scalar(self.value), BOOL)

    def to(self, dtype: Any) -> Any:
        """Like `astype`, but it is no copy if the type is right already, and a Python integer must fit."""
        if self.dtype == dtype and isinstance(self.value, Array):
            return self
        cast = partial(assignable, self.builder, dtype=np.dtype(dtype))
        return Traced(self.builder, elementwise(self.builder, cast, self.value))

    def kept(self) -> Any:
        """The same values in memory, for an array that is used more than once."""
        return Traced(self.builder, stored(self.builder, self.value)) if isinstance(self.value, Array) else self

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        named = {name: untraced(value) for name, value in kwargs.items()}
        return _traced(self.builder, function(self.builder, *untraced(args), **named))

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return self._call(FUNCTIONS[ufunc], *args, **kwargs)
        return self._call(METHODS[f"ufunc.{method}"], ufunc, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(FUNCTIONS[function], *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ATTRIBUTES:
            return self._call(ATTRIBUTES[name], self)
        if name in METHODS:
            return partial(self._call, METHODS[name], self)
        raise AttributeError(name)

    def __getitem__(self, key: Any) -> Any:
        return self._call(get_item, self.array, key)

    def __bool__(self) -> bool:
        raise TypeError("only a run can tell whether this is true")


def traced(b: Builder, value: Any) -> Any:
    """A `Traced`, annotated as `Any` so that it may be passed to NumPy's functions."""
    return Traced(b, value)


def _traced(b: Builder, result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_traced(b, item) for item in result)
    return Traced(b, result) if isinstance(result, Array | Typed) else result


def untraced(value: Any) -> Any:
    """The `Array` or number inside each `Traced`, also in tuples and lists."""
    if type(value) in (tuple, list):
        return type(value)(map(untraced, value))
    if isinstance(value, Poly):
        return python_integer(value)
    return value.value if isinstance(value, Traced) else value


def result_type(*values: Any) -> DType:
    """`np.result_type` of arrays, numbers and dtypes. Python's numbers are weak."""
    given = [as_scalar(value) if is_number(value) else value for value in untraced(values)]
    return np.result_type(*(
        one.dtype.type().item() if isinstance(one, Typed) and one.nature is not Nature.STRONG
        else one.dtype if isinstance(one, Array | Typed) else one
        for one in given
    ))  # fmt: skip
