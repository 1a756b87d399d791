"""Descriptors: the type and layout of each container in a graph."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from dataflow import dtypes, lazy
from dataflow.compiler.algebra import Poly, Span
from dataflow.compiler.ir.nodes import Container, row_major
from dataflow.dtypes import AllocationLifetime, StorageType
from dataflow.errors import Place, caller
from dataflow.extension import Extension
from dataflow.symbolic import Symbolic, evaluate, issymbolic, readable, symbol_types, to_index, to_sympy

if TYPE_CHECKING:
    from dataflow.runtime.compiled import CompiledSDFG
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sparse.graph.container import SparseArray
    from dataflow.storage.fields import Fields
else:  # it is built on this module
    __getattr__, __dir__ = lazy.attributes(__name__, {"SparseArray": "sparse.graph.container"})

__all__ = ["Array", "Data", "LibraryData", "Scalar", "SparseArray", "Stream", "View"]


def _expressions(values: Sequence[Symbolic], what: str) -> tuple[Any, ...]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise TypeError(f"{what} must be a list with one item for each dimension, such as [{values}]")
    given = [(value, to_index(value)) for value in values]
    return tuple(value if issymbolic(value) else to_sympy(index) for value, index in given)


@lru_cache(maxsize=1 << 10)
def _box(shape: tuple[Symbolic, ...], offset: tuple[Symbolic, ...]) -> tuple[Span, ...]:
    return tuple(Span.of_size(to_index(size)).shifted(-to_index(by)) for size, by in zip(shape, offset, strict=True))


class Data:
    """What all containers have. Strides count elements, and index `i` names the element at `i + offset`."""

    def __init__(
        self,
        dtype: Any,
        shape: Sequence[Symbolic],
        transient: bool = False,
        storage: StorageType = StorageType.Default,
        strides: Sequence[Symbolic] | None = None,
        offset: Sequence[Symbolic] | None = None,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
    ) -> None:
        self.dtype: dtypes.typeclass = dtypes.dtype_to_typeclass(dtype)
        self.set_shape(shape, strides, offset=offset)
        self.transient, self.storage, self.lifetime = bool(transient), storage, lifetime
        self.debuginfo = debuginfo or caller()

    @property
    def is_argument(self) -> bool:
        """Whether its memory comes from the caller, or from the graph around this one."""
        return not self.transient and not isinstance(self, View)

    @property
    def sizes(self) -> tuple[Poly, ...]:
        return tuple(map(to_index, self.shape))

    @property
    def box(self) -> tuple[Span, ...]:
        """The valid indices."""
        return _box(tuple(self.shape), tuple(self.offset))

    @property
    def total_size(self) -> Any:
        """The elements from the first to the last, gaps included."""
        pairs = zip(self.sizes, self.strides, strict=True)
        return readable(sum(((size - 1) * to_index(stride) for size, stride in pairs), to_index(1)))

    @property
    def symbol_types(self) -> dict[str, dtypes.typeclass]:
        found: dict[str, dtypes.typeclass] = {}
        for value in (*self.shape, *self.strides, *self.offset):
            found = symbol_types(value) | found
        return found

    @property
    def free_symbols(self) -> set[Any]:
        return {to_sympy(to_index(name)) for name in self.symbol_types}

    def set_shape(
        self,
        new_shape: Sequence[Symbolic],
        strides: Sequence[Symbolic] | None = None,
        total_size: Symbolic = None,
        offset: Sequence[Symbolic] | None = None,
    ) -> None:
        """Change the layout. Without strides it is row-major; `total_size` follows from them, and changes nothing."""
        self.shape = _expressions(new_shape, "a shape") or _expressions([1], "a shape")
        self.strides = _expressions(row_major(self.sizes) if strides is None else strides, "strides")
        self.offset = _expressions([0] * len(self.shape) if offset is None else offset, "an offset")
        for what, values in (("strides", self.strides), ("offsets", self.offset)):
            if len(values) != len(self.shape):
                raise ValueError(f"the shape {self.shape} needs {len(self.shape)} {what}, not {len(values)}")

    def clone(self) -> Data:
        return copy.copy(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}, shape={self.shape})"


class Array(Data):
    """Elements in memory."""


class View(Array):
    """Another shape and other strides over part of a container. An edge says which."""


class Scalar(Data):
    """One element. Memlets address it as an array of length 1."""

    def __init__(
        self,
        dtype: Any,
        transient: bool = False,
        storage: StorageType = StorageType.Default,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(dtype, [1], transient, storage, lifetime=lifetime, debuginfo=debuginfo)


class LibraryData(Data, Extension):
    """An argument that only library nodes can access, because it is stored in a way of its own.

    Memlets name it by its logical shape. The compiled program takes the arrays of `lay_out` in its place.
    """

    kinds: ClassVar[dict[str, type[LibraryData]]] = {}
    access_rule: ClassVar[str] = "can only be read by a library node"
    """For the error when anything else tries."""

    def validate(self, sdfg: SDFG, name: str, is_outermost: bool) -> None:
        """Raise `InvalidSDFGError` if it is wrongly declared, or if an edge takes it to a node that cannot use it."""
        raise NotImplementedError

    def lay_out(self, logical: Container, index: Callable[[Poly], Poly]) -> tuple[object, list[Container]]:
        """What expansions find in `site.graph.layouts`, and its arrays. `index` puts a size in the IR's names."""
        raise NotImplementedError

    @staticmethod
    def wrap(function: CompiledSDFG, sdfg: SDFG) -> CompiledSDFG:
        """A function that takes the caller's objects for all containers of this class, and passes their arrays on."""
        raise NotImplementedError

    @classmethod
    def from_properties(cls, dtype: dtypes.typeclass, shape: Sequence[Symbolic], fields: Fields) -> LibraryData:
        raise fields.error(f"{cls.__name__} names a kind, so it must define from_properties()")


class Stream(Data):
    """A queue, or an array of queues. It grows as needed, so `buffer_size` limits nothing."""

    def __init__(
        self,
        dtype: Any,
        buffer_size: Symbolic = 1,
        shape: Sequence[Symbolic] = (1,),
        transient: bool = False,
        storage: StorageType = StorageType.Default,
        offset: Sequence[Symbolic] | None = None,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(dtype, shape, transient, storage, None, offset, lifetime, debuginfo)
        self.buffer_size = to_sympy(to_index(buffer_size))


def library_data(sdfg: SDFG) -> dict[str, LibraryData]:
    return {name: one for name, one in sdfg.arrays.items() if isinstance(one, LibraryData)}


def ndarray(shape: Any, dtype: Any = dtypes.float64, order: Any = "C") -> np.ndarray:
    """A NumPy array of zeros. The sizes may be sympy numbers."""
    sizes = shape if isinstance(shape, list | tuple) else [shape]
    return np.zeros(evaluate(sizes, {}), dtypes.typeclass(dtype).dtype, order)
