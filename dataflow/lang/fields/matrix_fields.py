"""A field of small vectors or matrices: one scalar field for each component."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from dataflow.dtypes import typeclass
from dataflow.lang.fields.axes import integers
from dataflow.lang.fields.scalar_fields import Field, ScalarField, guessed_name, placed
from dataflow.lang.matrix import Matrix, Vector, as_matrix
from dataflow.lang.scalars import Reference
from dataflow.lang.tracing import active

_PLAIN = frozenset((int, float))


class _Element(Reference):
    """One component of an element that Python has read. It keeps that value; assigning to it also writes the field."""

    __slots__ = ("cell", "field", "number")

    def __init__(self, field: ScalarField, cell: tuple[int, ...]) -> None:
        self.field, self.cell, self.number = field, cell, field.read(cell)

    def get(self) -> Any:
        return self.number

    def set(self, value: Any) -> None:
        self.field.write(self.cell, value)
        self.number = self.field.read(self.cell)  # as the field's type has rounded it


class MatrixField(Field):
    def __init__(self, n: int, m: int, ndim: int, entries: list[ScalarField], name: str) -> None:
        self.n, self.m, self.ndim, self.entries, self.name = n, m, ndim, entries, name

    def __repr__(self) -> str:
        where = f"shape {self.shape}" if self.entries[0].node else "not placed"
        return f"<field {self.name} of {self.n} x {self.m} {self.dtype}, {where}>"

    @property
    def dtype(self) -> typeclass:
        return self.entries[0].dtype

    @property
    def offset(self) -> tuple[int, ...]:
        return self.entries[0].offset

    @cached_property
    def grad(self) -> MatrixField:
        return MatrixField(self.n, self.m, self.ndim, [entry.grad for entry in self.entries], f"{self.name}_grad")

    def get_field_members(self) -> list[ScalarField]:
        return self.entries

    def __call__(self, i: int, j: int = 0) -> ScalarField:
        """One component, as a field that can be placed by itself."""
        if not (0 <= i < self.n and 0 <= j < self.m):
            raise IndexError(f"the {self.n} x {self.m} field {self.name!r} has no component ({i}, {j})")
        return self.entries[i * self.m + j]

    get_scalar_field = __call__

    def __getitem__(self, key: Any) -> Any:
        """In Python, the element's present value. Assigning to one of its entries writes the field."""
        if (translator := active()) is not None:
            return translator.subscript(self, key)
        return Matrix.of(self.n, self.m, self.ndim, map(_Element, self.entries, self._cells(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        if (translator := active()) is not None:
            translator.assign_element(self, key, value)
            return
        for entry, cell, number in zip(self.entries, self._cells(key), self._numbers(value), strict=True):
            entry.write(cell, number)

    def _cells(self, key: Any) -> list[tuple[int, ...]]:
        if self._is_together:
            return [self.entries[0].cell(key)] * len(self.entries)
        return [entry.cell(key) for entry in self.entries]

    @cached_property
    def _is_together(self) -> bool:
        return len({(entry.parent(), entry.offset) for entry in self.entries}) == 1

    def _numbers(self, given: Any) -> list[Any]:
        """One for each component. A single number stands for all."""
        is_column = type(given) in (list, tuple) and self.m == 1 and len(given) == self.n
        if is_column and _PLAIN.issuperset(map(type, given)):
            return list(given)
        if not isinstance(value := as_matrix(given), Matrix):
            return [value] * len(self.entries)
        if (value.n, value.m) != (self.n, self.m):
            raise ValueError(f"the field {self.name!r} holds {self.n} x {self.m} entries, not {value.description}")
        return value.values()

    def fill(self, val: Any) -> None:
        """Set the active elements, to a matrix or to one number throughout."""
        for entry, number in zip(self.entries, self._numbers(val), strict=True):
            entry.fill(number)

    def to_numpy(self, keep_dims: bool = False, dtype: Any = None) -> np.ndarray:
        """The components are the last axes. One column gets no axis of its own, unless `keep_dims`."""
        array = np.stack([entry.to_numpy(dtype) for entry in self.entries], axis=-1)
        return array if self.m == 1 and not keep_dims else array.reshape(*self.shape, self.n, self.m)

    def from_numpy(self, arr: Any) -> None:
        """Set all elements, from an array as `to_numpy` gives one."""
        array, whole = np.asarray(arr), (*self.shape, self.n, self.m)
        if array.shape != whole and (self.m > 1 or array.shape != whole[:-1]):
            expected = whole if self.m > 1 else whole[:-1]
            raise ValueError(f"the field {self.name!r} needs an array of shape {expected}, not {array.shape}")
        for at, entry in enumerate(self.entries):
            entry.from_numpy(array.reshape(whole)[..., at // self.m, at % self.m])


def matrix_field(
    n: int,
    m: int,
    dtype: Any,
    shape: Any = None,
    *,
    offset: Any = None,
    needs_grad: bool = False,
    layout: Any = None,
    name: str = "",
    ndim: int = 2,
) -> MatrixField:
    """Whatever the `layout`, each component has an array of its own, which is what vectorises."""
    n, m = integers((n, m), "the size of a vector or matrix")
    if min(n, m) < 1:
        raise ValueError(f"a vector or matrix cannot have {n} x {m} entries")
    name = name or guessed_name()
    labels = [f"{name}_{row}" + f"_{column}" * (ndim == 2) for row in range(n) for column in range(m)]
    new = MatrixField(n, m, ndim, [ScalarField(dtype, label) for label in labels], name)
    placed([new, new.grad] if needs_grad else [new], shape, offset)
    return new


def vector_field(n: int, dtype: Any, shape: Any = None, **options: Any) -> MatrixField:
    return matrix_field(n, 1, dtype, shape, ndim=1, **options)


Matrix.field, Vector.field = staticmethod(matrix_field), staticmethod(vector_field)
