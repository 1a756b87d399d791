"""Small vectors and matrices. They work alike in Python and in kernels, where every operation is unrolled."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, ClassVar

import numpy as np

from dataflow.compiler.python.typed import CodeError
from dataflow.lang import tracing
from dataflow.lang.dtypes import resolved
from dataflow.lang.scalars import Operators, Reference, Scalar, as_type, compute, described, is_number, loaded, promote

_LARGEST_INVERSE = 4
_COMPONENTS = "xyzw"


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range | Matrix) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _total(values: Iterable[Any]) -> Any:
    return reduce(operator.add, values)


def as_matrix(value: Any) -> Any:
    """A matrix for any sequence, whose numbers keep their own types; a number as it is."""
    return _from_rows(value) if _is_sequence(value) and not isinstance(value, Matrix) else value


def _from_rows(rows: Any, kind: str = "Matrix") -> Matrix:
    if not _is_sequence(rows) or not len(rows):
        raise TypeError(f"a {kind} is made from a list of numbers or rows, not {described(rows)}")
    nested = _is_sequence(rows[0]) if not isinstance(rows, Matrix) else rows.ndim == 2
    table = [list(row) if nested else [row] for row in rows]
    entries = [loaded(entry) for row in table for entry in row]
    if any(len(row) != len(table[0]) for row in table) or not all(map(is_number, entries)):
        raise TypeError("the rows of a matrix must be lists of numbers, all of one length")
    plain = (entry.item() if isinstance(entry, np.generic) else entry for entry in entries)
    return Matrix.of(len(table), len(table[0]), 1 + nested, plain)


def numbers_in(given: Any) -> list[Any]:
    """The entries of a matrix or a sequence, row by row, or a single number."""
    value = as_matrix(given)
    return value.values() if isinstance(value, Matrix) else [loaded(value)]


def common_shape(*operands: Any) -> Matrix | None:
    """The first of the matrices among the operands, which must all have its size."""
    matrices = [operand for operand in operands if isinstance(operand, Matrix)]
    for other in matrices[1:]:
        if (other.n, other.m) != (matrices[0].n, matrices[0].m):
            raise CodeError(f"the sizes differ: {matrices[0].description} and {other.description}")
    return matrices[0] if matrices else None


def each(function: Callable[..., Any], *given: Any) -> Any:
    """A function of numbers, applied entry by entry. A number among matrices stands for all entries."""
    operands = [loaded(as_matrix(operand)) for operand in given]
    if (shape := common_shape(*operands)) is None:
        return function(*operands)
    columns = [one.values() if isinstance(one, Matrix) else [one] * len(shape.entries) for one in operands]
    return shape.like(map(function, *columns))


def _component(at: int) -> property:
    return property(lambda self: self[at], lambda self, value: self.__setitem__(at, value))


class Matrix(Operators):
    """`Matrix(rows)`, with `n` rows and `m` columns. A flat list gives a vector, which counts as one column.

    All entries get one type: `dt`, or else the one that they promote to.
    """

    __slots__ = ("entries", "m", "n", "ndim")
    n: int
    m: int
    ndim: int
    field: ClassVar[Any]
    """Makes a field of these. `fields/matrix_fields.py`, which is built on this module, provides it."""

    def __init__(self, rows: Any, dt: Any = None) -> None:
        given = _from_rows(rows, type(self).__name__)
        self.n, self.m, self.ndim = given.n, given.m, given.ndim
        self.entries: list[Any] = promote(given.entries) if dt is None else given.cast(dt).entries

    @staticmethod
    def of(n: int, m: int, ndim: int, entries: Iterable[Any]) -> Matrix:
        """From its entries row by row, which are kept as they are: references read and write through."""
        new: Matrix = object.__new__(Vector if ndim == 1 else Matrix)
        new.n, new.m, new.ndim, new.entries = n, m, ndim, list(entries)
        return new

    def like(self, entries: Iterable[Any]) -> Matrix:
        return Matrix.of(self.n, self.m, self.ndim, entries)

    def values(self) -> list[Any]:
        return [loaded(entry) for entry in self.entries]

    @property
    def description(self) -> str:
        return f"a vector of {self.n}" if self.ndim == 1 else f"a {self.n} x {self.m} matrix"

    # Constructors

    @staticmethod
    def zero(dt: Any, n: int, m: int | None = None) -> Matrix:
        return Matrix.of(n, m or 1, 1 if m is None else 2, [0] * n * (m or 1)).cast(dt)

    @staticmethod
    def one(dt: Any, n: int, m: int | None = None) -> Matrix:
        return Matrix.of(n, m or 1, 1 if m is None else 2, [1] * n * (m or 1)).cast(dt)

    @staticmethod
    def unit(n: int, i: Any, dt: Any = int) -> Matrix:
        if not isinstance(i, Scalar) and not 0 <= i < n:
            raise IndexError(f"a vector of {n} has no component {i}")
        return Vector([compute("equal", i, at) for at in range(n)], dt)

    @staticmethod
    def identity(dt: Any, n: int) -> Matrix:
        return Matrix.diag(n, 1).cast(dt)

    @staticmethod
    def diag(dim: int, val: Any) -> Matrix:
        val = loaded(val)
        zero = as_type(0, val.read().dtype) if isinstance(val, Scalar) else type(val)(0)
        return Matrix([[val if i == j else zero for j in range(dim)] for i in range(dim)])

    @staticmethod
    def rows(rows: Sequence[Any]) -> Matrix:
        return Matrix([as_matrix(row).values() for row in rows])

    @staticmethod
    def cols(cols: Sequence[Any]) -> Matrix:
        return Matrix.rows(cols).transpose()

    @staticmethod
    def rotation2d(alpha: Any) -> Matrix:
        cos, sin = compute("cos", alpha), compute("sin", alpha)
        return Matrix([[cos, -sin], [sin, cos]])

    # Entries

    def position(self, key: Any) -> Any:
        """Where the entry with this index is in `entries`. Checks the index."""
        index = list(key) if _is_sequence(key) else [key]
        if len(index) == 1 and 1 in (self.n, self.m):
            index = [index[0], 0] if self.m == 1 else [0, index[0]]
        if len(index) != 2:
            raise IndexError(f"{self.description} takes {self.ndim} indices, not {len(index)}")
        for at, size in zip(index, (self.n, self.m), strict=True):
            if isinstance(at, Scalar):
                tracing.required("a kernel's value").require_below(at, size, self.description)
            elif not 0 <= operator.index(at) < size:
                raise IndexError(f"the index {at} is outside {self.description}")
        return index[0] * self.m + index[1] if self.m > 1 else index[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and self.ndim == 1:
            return Matrix.of(len(self.entries[key]), 1, 1, self.entries[key])
        if isinstance(at := self.position(key), Scalar):
            return tracing.required("a kernel's value").entry_at(self.entries, at)
        return self.entries[at] if isinstance(self.entries[at], Scalar) else loaded(self.entries[at])

    def __call__(self, *key: int) -> Any:
        return self[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (translator := tracing.active()) is not None and self.is_in_kernel:
            translator.assign_through(self[key], value)
        elif isinstance(entry := self.entries[at := self.position(key)], Reference):
            entry.set(value)
        else:
            self.entries[at] = loaded(value)

    @property
    def is_in_kernel(self) -> bool:
        """Whether it is a kernel's variable or element, and not a value that plain Python is putting together."""
        return all(isinstance(entry, Scalar) and isinstance(entry, Reference) for entry in self.entries)

    x, y, z, w = map(_component, range(len(_COMPONENTS)))

    def __getattr__(self, name: str) -> Matrix:
        """Several components at once, such as `v.zx`."""
        if not set(name) <= set(_COMPONENTS) or self.ndim != 1:
            raise AttributeError(f"vectors and matrices have no {name!r}. See docs/kernels.md for what they have.")
        return Matrix.of(len(name), 1, 1, (self.entries[self.position(_COMPONENTS.index(one))] for one in name))

    def fill(self, value: Any) -> None:
        for index in product(range(self.n), range(self.m)):
            self[index] = value

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def to_list(self) -> list[Any]:
        values = self.values()
        return values if self.ndim == 1 else [values[at : at + self.m] for at in range(0, len(values), self.m)]

    def to_numpy(self) -> np.ndarray:
        return np.array(self.to_list())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.to_list(), dtype)

    @property
    def value(self) -> Matrix:
        """A copy of the entries as they are now."""
        return self.like(self.values())

    def copy(self) -> Matrix:
        return self.value

    def __repr__(self) -> str:
        return self.description if any(isinstance(e, Scalar) for e in self.entries) else str(self.to_numpy())

    def __bool__(self) -> bool:
        """True if all entries are, so that `assert a == b` means what it says."""
        return bool(self.all())

    # Arithmetic

    def operated(self, name: str, *operands: Any) -> Any:
        if not all(is_number(operand) or _is_sequence(operand) for operand in operands):
            return NotImplemented
        return each(partial(compute, name), *operands)

    def cast(self, dtype: Any) -> Matrix:
        return self.like(as_type(entry, resolved(dtype)) for entry in self.values())

    def __matmul__(self, other: Any) -> Matrix:
        if not isinstance(other := as_matrix(other), Matrix):
            raise TypeError(f"@ takes matrices and vectors, not {described(other)}. Scale with *.")
        if self.ndim == 1 and self.n == other.n > 1 and other.ndim == 2:
            return other.transpose() @ self
        if self.m != other.n:
            raise CodeError(f"cannot multiply {self.description} by {other.description}")
        a, b, inner = self.values(), other.values(), range(self.m)
        sums = (
            _total(a[i * self.m + k] * b[k * other.m + j] for k in inner) for i in range(self.n) for j in range(other.m)
        )
        return Matrix.of(self.n, other.m, other.ndim, sums)

    def transpose(self) -> Matrix:
        values = self.values()
        return Matrix.of(self.m, self.n, 2, (entry for j in range(self.m) for entry in values[j :: self.m]))

    def _square(self, what: str) -> list[list[Any]]:
        if self.n != self.m or self.n > _LARGEST_INVERSE:
            raise CodeError(f"{what} needs a square matrix of at most {_LARGEST_INVERSE} rows, not {self.description}")
        return Matrix.of(self.n, self.n, 2, self.entries).to_list()

    def trace(self) -> Any:
        if self.n != self.m:
            raise CodeError(f"trace needs a square matrix, not {self.description}")
        return _total(map(loaded, self.entries[:: self.n + 1]))

    def determinant(self) -> Any:
        return _determinant(self._square("determinant"))

    def inverse(self) -> Matrix:
        rows, indices = self._square("inverse"), range(self.n)
        cofactors = [[_cofactor(rows, i, j) for i in indices] for j in indices]
        return Matrix(cofactors) * (1 / _total(rows[0][j] * cofactors[j][0] for j in indices))

    def _vectors(self, other: Any, what: str) -> tuple[list[Any], list[Any]]:
        if not isinstance(other := as_matrix(other), Matrix) or self.m != 1 or other.m != 1:
            raise CodeError(f"{what} takes two vectors, not {self.description} and {described(other)}")
        return self.values(), other.values()

    def dot(self, other: Any) -> Any:
        self._vectors(other, "dot")
        return (self * other).sum()

    def cross(self, other: Any) -> Any:
        a, b = self._vectors(other, "cross")
        if len(a) == len(b) == 2:
            return a[0] * b[1] - a[1] * b[0]
        if not len(a) == len(b) == 3:
            raise ValueError(f"cross takes two vectors of 2 or of 3, not of {len(a)} and {len(b)}")
        return Vector([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])

    def outer_product(self, other: Any) -> Matrix:
        a, b = self._vectors(other, "outer_product")
        return Matrix([[left * right for right in b] for left in a])

    def sum(self) -> Any:
        return _total(self.values())

    def norm_sqr(self) -> Any:
        return _total(entry * entry for entry in self.values())

    def norm(self, eps: Any = 0) -> Any:
        return compute("sqrt", self.norm_sqr() + eps if isinstance(eps, Scalar) or eps else self.norm_sqr())

    def norm_inv(self, eps: Any = 0) -> Any:
        return 1 / self.norm(eps)

    def normalized(self, eps: Any = 0) -> Matrix:
        value = self.value
        return value * (1 / (value.norm() + eps if isinstance(eps, Scalar) or eps else value.norm()))

    def min(self) -> Any:
        return reduce(partial(compute, "minimum"), self.values())

    def max(self) -> Any:
        return reduce(partial(compute, "maximum"), self.values())

    def any(self) -> Any:
        return reduce(operator.or_, (self != 0).entries)

    def all(self) -> Any:
        return reduce(operator.and_, (self != 0).entries)


class Vector(Matrix):
    """`Vector(numbers)`."""

    __slots__ = ()


def _swizzle(name: str) -> property:
    """The attribute for several components at once, such as `v.zx`."""

    def assign(vector: Matrix, given: Any) -> None:
        target = getattr(vector, name)
        for component, number in zip(name, each(lambda _, new: new, target, given).entries, strict=True):
            setattr(vector, component, number)

    return property(lambda vector: vector.__getattr__(name), assign)


for _name in ("".join(letters) for length in (2, 3, 4) for letters in product(_COMPONENTS, repeat=length)):
    setattr(Matrix, _name, _swizzle(_name))


def _cofactor(rows: list[list[Any]], i: int, j: int) -> Any:
    minor = _determinant([row[:j] + row[j + 1 :] for row in rows[:i] + rows[i + 1 :]])
    return -minor if (i + j) % 2 else minor


def _determinant(rows: list[list[Any]]) -> Any:
    if len(rows) < 2:
        return rows[0][0] if rows else 1
    return _total(entry * _cofactor(rows, 0, j) for j, entry in enumerate(rows[0]))
