"""Descriptors: the type and layout of each container in a graph."""

from __future__ import annotations

import copy
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from collections.abc import Container as Names
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from dataflow import dtypes, lazy
from dataflow.attributes import Converted, Strict, member_of
from dataflow.compiler.algebra import ONE, Poly, Span, multiplied, poly
from dataflow.compiler.ir.nodes import Container, row_major
from dataflow.dtypes import AllocationLifetime, StorageType
from dataflow.errors import Place, caller
from dataflow.extension import Extension
from dataflow.runtime import conversions, layouts
from dataflow.symbolic import Symbolic, evaluate, issymbolic, readable, symbol_types, to_index, to_sympy

if TYPE_CHECKING:
    from dataflow.runtime.compiled import CompiledSDFG
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sparse.graph.container import SparseArray
    from dataflow.storage.fields import Fields
else:  # it is built on this module
    __getattr__, __dir__ = lazy.attributes(__name__, {"SparseArray": "sparse.graph.container"})

__all__ = [
    "Array", "ArrayView", "Data", "LibraryData", "Reference", "Scalar", "SparseArray", "Stream", "View",
    "create_datadescriptor", "find_new_name", "make_array_from_descriptor",
]  # fmt: skip


def _expressions(values: Sequence[Symbolic], what: str) -> tuple[Any, ...]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise TypeError(f"{what} must be a list with one item for each dimension, such as [{values}]")
    given = [(value, to_index(value)) for value in values]
    return tuple(value if issymbolic(value) else to_sympy(index) for value, index in given)


@lru_cache(maxsize=1 << 10)
def _box(shape: tuple[Symbolic, ...], offset: tuple[Symbolic, ...]) -> tuple[Span, ...]:
    return tuple(Span.of_size(to_index(size)).shifted(-to_index(by)) for size, by in zip(shape, offset, strict=True))


class Data(Strict):
    """What all containers have. Strides count elements, and index `i` names the element at `i + offset`."""

    dtype: Converted[dtypes.typeclass] = Converted(dtypes.declarable)
    shape = Converted(partial(_expressions, what="a shape"))
    strides = Converted(partial(_expressions, what="strides"))
    offset = Converted(partial(_expressions, what="an offset"))
    storage = Converted(member_of(StorageType))
    lifetime = Converted(member_of(AllocationLifetime))

    # Hints. Each call checks alignment and overlap itself.
    alignment = start_offset = 0
    allow_conflicts = may_alias = pool = False
    optional: bool | None = None
    _total_size: Any = None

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
        *,
        location: Mapping[str, Any] | None = None,
        total_size: Symbolic = None,
    ) -> None:
        self.dtype = dtype
        self.set_shape(shape, strides, total_size, offset)
        self.transient, self.storage, self.lifetime = bool(transient), storage, lifetime
        self.location = dict(location or {})
        self.debuginfo = debuginfo or caller()

    @property
    def is_argument(self) -> bool:
        """Whether its memory comes from the caller, or from the graph around this one."""
        return not self.transient and not isinstance(self, View)

    @property
    def outlives_graph(self) -> bool:
        """Whether it is a transient that keeps its values when its graph ends, so that writing it is never dead."""
        lasting = AllocationLifetime.Global, AllocationLifetime.Persistent, AllocationLifetime.External
        return self.transient and self.lifetime in lasting and not isinstance(self, View)

    @property
    def toplevel(self) -> bool:
        return self.lifetime is not AllocationLifetime.Scope

    @property
    def ctype(self) -> str:
        return self.dtype.ctype

    @property
    def veclen(self) -> int:
        return self.dtype.veclen

    @property
    def sizes(self) -> tuple[Poly, ...]:
        return tuple(map(to_index, self.shape))

    @property
    def box(self) -> tuple[Span, ...]:
        """The valid indices."""
        return _box(tuple(self.shape), tuple(self.offset))

    @property
    def total_size(self) -> Any:
        """The elements from the first to the last, gaps included. A value that is given is a hint."""
        if self._total_size is not None:
            return self._total_size
        pairs = zip(self.sizes, self.strides, strict=True)
        return readable(sum(((size - 1) * to_index(stride) for size, stride in pairs), to_index(1)))

    @total_size.setter
    def total_size(self, size: Symbolic) -> None:
        self._total_size = None if size is None else _expressions([size], "a size")[0]

    @property
    def symbol_types(self) -> dict[str, dtypes.typeclass]:
        found: dict[str, dtypes.typeclass] = {}
        for value in (*self.shape, *self.strides, *self.offset):
            found = symbol_types(value) | found
        return found

    @property
    def free_symbols(self) -> set[Any]:
        return {to_sympy(to_index(name)) for name in self.symbol_types}

    def used_symbols(self, all_symbols: bool) -> set[Any]:
        return self.free_symbols

    def set_shape(
        self,
        new_shape: Sequence[Symbolic],
        strides: Sequence[Symbolic] | None = None,
        total_size: Symbolic = None,
        offset: Sequence[Symbolic] | None = None,
    ) -> None:
        """Change the layout. Without strides it is row-major."""
        self.shape = new_shape
        if not self.shape:
            self.shape = [1]
        self.strides = row_major(self.sizes) if strides is None else strides
        self.offset = [0] * len(self.shape) if offset is None else offset
        self.total_size = total_size
        self._require_one_rank()

    def strides_from_layout(
        self, *dimensions: int, alignment: Symbolic = 1, only_first_aligned: bool = False
    ) -> tuple[tuple[Any, ...], Any]:
        """The strides and the total size if the dimensions lie in this order, fastest first, padded to `alignment`."""
        if sorted(dimensions) != list(range(len(self.shape))):
            raise ValueError(f"the layout {dimensions} must name each dimension of the shape {self.shape} once")
        if (unit := to_index(alignment)).value is not None and unit.value < 1:
            raise ValueError(f"an alignment must be positive, not {alignment}")
        strides, total = {}, ONE
        for axis in dimensions:
            strides[axis], total = total, total * poly.ceildiv(self.sizes[axis], unit) * unit
            unit = ONE if only_first_aligned else unit
        return tuple(to_sympy(strides[axis]) for axis in sorted(strides)), to_sympy(total)

    def set_strides_from_layout(
        self, *dimensions: int, alignment: Symbolic = 1, only_first_aligned: bool = False
    ) -> None:
        layout = self.strides_from_layout(*dimensions, alignment=alignment, only_first_aligned=only_first_aligned)
        self.strides, self.total_size = layout

    def _require_one_rank(self) -> None:
        for what, values in (("strides", self.strides), ("offsets", self.offset)):
            if len(values) != len(self.shape):
                raise ValueError(f"the shape {self.shape} needs {len(self.shape)} {what}, not {len(values)}")

    def is_equivalent(self, other: Data) -> bool:
        """Whether the two have one kind, one element type and one shape."""
        return isinstance(other, type(self)) and (self.dtype, self.sizes) == (other.dtype, other.sizes)

    def covers_range(self, rng: Any) -> bool:
        """Whether a subset is proved to lie inside it."""
        return len(rng) == len(self.shape) and bool(type(rng).from_array(self).covers(rng))

    def as_arg(self, with_types: bool = True, for_call: bool = False, name: str | None = None) -> str:
        """As a parameter in C."""
        kind = self.ctype if isinstance(self, Scalar) else f"{self.ctype} *"
        return f"{kind} {name}" if with_types and not for_call else str(name)

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin.location = dict(self.location)
        return twin

    def __matmul__(self, storage: StorageType) -> Self:
        """`float64[N] @ StorageType.CPU_Heap` is a copy with that storage."""
        twin = self.clone()
        twin.storage = storage
        return twin

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}, shape={self.shape})"


class Array(Data):
    """Elements in memory."""

    def __init__(
        self,
        dtype: Any,
        shape: Sequence[Symbolic],
        transient: bool = False,
        *args: Any,
        allow_conflicts: bool = False,
        may_alias: bool = False,
        alignment: int = 0,
        start_offset: Symbolic = None,
        optional: bool | None = None,
        pool: bool = False,
        **options: Any,
    ) -> None:
        """Takes the arguments of `Data`, and hints."""
        super().__init__(dtype, shape, transient, *args, **options)
        self.allow_conflicts, self.may_alias, self.alignment = allow_conflicts, may_alias, alignment
        self.start_offset, self.optional, self.pool = start_offset or 0, optional, pool


class _Borrowed(Array):
    """An array without memory of its own."""

    @classmethod
    def view(cls, viewed_container: Data, debuginfo: Place | None = None) -> Self:
        """One with the type and the layout of a container."""
        one = viewed_container
        return cls(one.dtype, one.shape, True, one.storage, one.strides, one.offset, debuginfo=debuginfo)

    def as_array(self) -> Array:
        return Array(self.dtype, self.shape, self.transient, self.storage, self.strides, self.offset)


class View(_Borrowed):
    """Another shape and other strides over part of a container. An edge says which."""


class Reference(_Borrowed):
    """A view that lasts from state to state. An edge into the connector `set` says what it views from then on."""


ArrayView, ArrayReference = View, Reference


class Scalar(Data):
    """One element. Memlets address it as an array of length 1."""

    def __init__(
        self,
        dtype: Any,
        transient: bool = False,
        storage: StorageType = StorageType.Default,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
        *,
        location: Mapping[str, Any] | None = None,
        allow_conflicts: bool = False,
    ) -> None:
        super().__init__(dtype, [1], transient, storage, None, None, lifetime, debuginfo, location=location)
        self.allow_conflicts = allow_conflicts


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
        shape: Sequence[Symbolic] | None = None,
        transient: bool = False,
        storage: StorageType = StorageType.Default,
        offset: Sequence[Symbolic] | None = None,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
        *,
        location: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(dtype, shape or [1], transient, storage, None, offset, lifetime, debuginfo, location=location)
        self.buffer_size = to_sympy(to_index(buffer_size))

    def is_stream_array(self) -> bool:
        return multiplied(self.sizes) != 1


def library_data(sdfg: SDFG) -> dict[str, LibraryData]:
    return {name: one for name, one in sdfg.arrays.items() if isinstance(one, LibraryData)}


def find_new_name(name: str, existing_names: Names[str]) -> str:
    """The name if it is free, or else the first that is of `name_0`, `name_1` and so on."""
    names: Iterable[str] = itertools.chain([name], (f"{name}_{n}" for n in itertools.count()))
    return next(one for one in names if one not in existing_names)


def create_datadescriptor(obj: Any, no_custom_desc: bool = False) -> Data:
    """The descriptor of an array, a number, a symbol or a type, or of an object with a `__descriptor__` method."""
    if isinstance(obj, Data):
        return obj
    if not no_custom_desc and hasattr(obj, "__descriptor__"):
        return create_datadescriptor(obj.__descriptor__())
    if not no_custom_desc and hasattr(obj, "descriptor"):
        return create_datadescriptor(obj.descriptor)
    if isinstance(obj, dtypes.typeclass | type | np.dtype):
        return Scalar(obj)
    if issymbolic(obj):
        return Scalar(dtypes.result_type_of(*(getattr(one, "dtype", dtypes.int64) for one in obj.free_symbols)))
    if isinstance(obj, numbers.Number | np.generic):
        return Scalar(dtypes.int64 if getattr(obj, "is_Integer", False) else type(obj))
    is_plain = isinstance(obj, list | tuple) or hasattr(obj, "__array_interface__")
    array = np.asarray(obj) if is_plain else conversions.as_view("obj", obj)
    if not array.ndim:
        return Scalar(array.dtype)
    return Array(array.dtype, array.shape, strides=[step // array.itemsize for step in array.strides])


def make_array_from_descriptor(
    descriptor: Data, original_array: Any = None, symbols: Mapping[Any, Any] | None = None
) -> np.ndarray:
    """A NumPy array with a descriptor's type, shape and strides. It holds zeros, or a copy of `original_array`."""
    shape, strides = evaluate((descriptor.shape, descriptor.strides), symbols or {})
    array = layouts.allocator(shape, strides, descriptor.dtype.dtype, True)()
    if original_array is not None:
        array[...] = original_array
    return array


def ndarray(shape: Any, dtype: Any = dtypes.float64, order: Any = "C", *, buffer: Any = None) -> np.ndarray:
    """A NumPy array of zeros, or one over a buffer. The sizes may be sympy numbers."""
    sizes, kind = evaluate(shape if isinstance(shape, list | tuple) else [shape], {}), dtypes.declarable(dtype).dtype
    return np.zeros(sizes, kind, order) if buffer is None else np.ndarray(sizes, kind, buffer, order=order)


def scalar(dtype: Any = dtypes.float64) -> np.ndarray:
    """An array of one zero, for a scalar that a program writes."""
    return ndarray([1], dtype)
