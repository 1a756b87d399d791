"""What annotations say: the types of a program's parameters and of its result."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType, SimpleNamespace, UnionType
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow import data, dtypes
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import element_type
from dataflow.symbolic import symbol, to_index

_PYTHON_NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True, eq=False)
class Declared:
    """The type of an array or of a number."""

    dtype: DType
    shape: tuple[Poly, ...] | None = None
    """None for a number."""
    strides: tuple[Poly, ...] = ()
    symbols: Mapping[str, Any] = field(default_factory=dict)
    """Those in the shape and the strides, as the user made them."""
    is_weak: bool = False
    """Whether it is one of Python's own types of number."""
    descriptor: data.Data | None = None

    def __str__(self) -> str:
        return f"{self.dtype}{'' if self.shape is None else list(self.shape)}"


def declared_as(annotation: Any) -> Declared | None:
    """None for an annotation that says nothing to the compiler, such as `np.ndarray`."""
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        options = [one for one in typing.get_args(annotation) if one is not type(None)]
        return declared_as(options[0]) if len(options) == 1 else None
    if isinstance(annotation, data.Data):
        return _described(annotation)
    if isinstance(annotation, dtypes.callback) or annotation is dtypes.string:  # any function or text is a constant
        return None
    if isinstance(annotation, dtypes.Uncompiled):
        raise CodeError(f"a program cannot take values of the type {annotation}. Pass arrays and numbers.")
    if isinstance(annotation, dtypes.typeclass | np.dtype):
        return Declared(element_type(annotation))
    if isinstance(annotation, type) and (annotation in _PYTHON_NUMBERS or issubclass(annotation, np.number | np.bool_)):
        return Declared(element_type(annotation), is_weak=annotation in _PYTHON_NUMBERS)
    return None


def _described(descriptor: data.Data) -> Declared:
    number = declared_as(descriptor.dtype)
    assert number is not None
    if isinstance(descriptor, data.Scalar):
        return number
    if not isinstance(descriptor, data.Array) or any(descriptor.offset):
        raise CodeError(f"a program takes numbers, and arrays without offsets, but not {descriptor}. Build a graph.")
    layout = (*descriptor.shape, *descriptor.strides)
    symbols = {name: symbol(name) for size in layout for name in sorted(to_index(size).symbols)}
    symbols |= {one.name: one for size in reversed(layout) for one in getattr(size, "free_symbols", ())}
    strides = tuple(map(to_index, descriptor.strides))
    return Declared(number.dtype, descriptor.sizes, strides, symbols, descriptor=descriptor)


def type_of_example(value: Any) -> Any:
    """The type that an argument of `to_sdfg` stands for. Any other object is a constant, and stays as it is."""
    if isinstance(value, np.ndarray):
        strides = tuple(as_poly(step // value.itemsize) for step in value.strides)
        if value.flags.c_contiguous or any(step <= 0 or step % value.itemsize for step in value.strides):
            strides = tuple(as_poly(int(np.prod(value.shape[axis + 1 :]))) for axis in range(value.ndim))
        return Declared(element_type(value.dtype), tuple(map(as_poly, value.shape)) or None, strides)
    if isinstance(value, data.Data | dtypes.typeclass):
        return declared_as(value)
    return declared_as(type(value)) or value


@dataclass(frozen=True, eq=False)
class Interface:
    """A function with its declarations. They are read at first use, so that a mistake in one spoils no import."""

    function: FunctionType
    given: Sequence[Any] = ()
    """Types from the decorator, which stand in for annotations."""
    is_program: bool = False
    """A plain function keeps Python's meaning, so only the library's own types count in its annotations."""
    namespace: Mapping[str, Any] = field(default_factory=dict)
    """The variables around the definition, for annotations that Python has kept as text."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    @cached_property
    def annotations(self) -> dict[str, Any]:
        written = self.function.__annotations__
        if not self.is_program:
            return {name: one for name, one in written.items() if isinstance(one, data.Data | dtypes.typeclass)}
        if self.given:
            names = [name for name in self.signature.parameters if name != "self"]
            if len(names) != len(self.given) or written.keys() - {"return"}:
                raise CodeError(
                    f"the decorator gives {len(self.given)} types, so the function must have as many parameters, "
                    "and no annotations on them"
                )
            written = written | dict(zip(names, self.given, strict=True))
        holder = SimpleNamespace(__annotations__=written)
        try:
            return typing.get_type_hints(holder, self.function.__globals__, dict(self.namespace)) if any(
                isinstance(one, str) for one in written.values()
            ) else written  # fmt: skip
        except (NameError, SyntaxError, TypeError, AttributeError) as error:
            raise CodeError(f"an annotation of {self.function.__name__} cannot be read: {error}") from None

    @cached_property
    def types(self) -> dict[str, Declared]:
        """By parameter, and under "return" that of the result."""
        starred = {
            name for name, one in self.signature.parameters.items() if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        }
        return {
            name: found for name, one in self.annotations.items() if name not in starred and (found := declared_as(one))
        }

    @cached_property
    def constants(self) -> frozenset[str]:
        return frozenset(name for name, one in self.annotations.items() if one is dtypes.compiletime)

    @cached_property
    def symbols(self) -> dict[str, Any]:
        """Those in the parameters' types."""
        return {name: one for key, kind in self.types.items() if key != "return" for name, one in kind.symbols.items()}

    def symbol_keywords(self, keywords: Mapping[str, Any]) -> list[str]:
        """The keywords of a call that no parameter takes, and that therefore give symbols."""
        parameters = self.signature.parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        return [name for name in keywords if name not in parameters and (name in self.symbols or not takes_any)]
