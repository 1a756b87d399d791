"""What a kernel's parameters can be declared as. This module is `ti.types`."""

import ast
import builtins
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from dataflow.lang.dtypes import f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from dataflow.lang.matrix import Matrix, numbers_in
from dataflow.lang.unsupported import QUANTISED

__all__ = [
    "f32", "f64", "i8", "i16", "i32", "i64", "matrix", "ndarray", "template", "u8", "u16", "u32", "u64", "vector",
]  # fmt: skip


class template:
    """A parameter that is known when compiling, such as a field. Each value gets a kernel of its own."""


@dataclass(frozen=True)
class MatrixType:
    n: int
    m: int
    ndim: int
    dtype: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, self.m)[: self.ndim]

    def __call__(self, *parts: Any) -> Matrix:
        """From one number for all entries, or from numbers, lists and vectors that together give each."""
        entries = [number for part in parts for number in numbers_in(part)]
        if len(entries) not in (1, self.n * self.m):
            raise TypeError(f"a value of shape {self.shape} has {self.n * self.m} entries, not {len(entries)}")
        return Matrix.of(self.n, self.m, self.ndim, entries * (self.n * self.m // len(entries))).cast(self.dtype)

    def field(self, shape: Any = None, **options: Any) -> Any:
        return Matrix.field(self.n, self.m, self.dtype, shape, ndim=self.ndim, **options)


def vector(n: int, dtype: Any = float) -> MatrixType:
    return MatrixType(n, 1, 1, dtype)


def matrix(n: int, m: int, dtype: Any = float) -> MatrixType:
    return MatrixType(n, m, 2, dtype)


@dataclass(frozen=True)
class ndarray:
    """A parameter that takes a NumPy array. With a vector or matrix as `dtype`, its last axes are the entries."""

    dtype: Any = None
    ndim: int | None = None


def is_template(annotation: Any) -> bool:
    return annotation is template or isinstance(annotation, template)


def is_by_reference(annotation: Any) -> bool:
    return is_template(annotation) or isinstance(annotation, ndarray)


def read_annotation(given: Any, function: FunctionType) -> Any:
    """Under `from __future__ import annotations`, a function's annotations are text. That is read, and never run."""

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)
            case ast.Attribute(owner, name):
                return getattr(read(owner), name)
            case ast.Tuple(items) | ast.Subscript(_, ast.Tuple(items)):
                return tuple(map(read, items))
            case ast.Call(maker, args, keywords) if (make := read(maker)) in (template, ndarray, vector, matrix):
                return make(*map(read, args), **{str(keyword.arg): read(keyword.value) for keyword in keywords})
        return None

    with suppress(AttributeError, SyntaxError):  # what stays text is reported where a type is needed
        return read(ast.parse(given, mode="eval").body) if isinstance(given, str) else given
    return given


quant = QUANTISED
