"""Arrays while compiling: a type, a symbolic shape, and a way to work out one element."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cmp_to_key, partial
from typing import Any, NamedTuple

import numpy as np

from codegen.c_operations import C_TYPES
from codegen.expr import DType, Op, may_reassociate
from dataflow.compiler.algebra import ONE, Poly, exact_quotient, multiplied, total, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import walk
from dataflow.compiler.python.functions import part
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape

Order = tuple[int, ...]
"""Axes, from the one with the longest stride to the one with the shortest."""

VIEW_OR_COPY = (
    "after a reshape, a comprehension or a library's call, an array is written in a way that shows whether that made "
    "a view or a copy, which only a run can tell. Add a .copy() there."
)


class Selection(NamedTuple):
    """Records that an array is `dense[mask]`, so that it need not be compacted. Equal keys mean equal masks."""

    key: object
    mask: Array
    dense: Array


class Array:
    builder: Builder
    dtype: DType
    shape: Shape
    order: Order
    """The order of its axes in memory, or the one that it would have if it were stored."""
    is_cheap = True
    """Whether working an element out costs no more than loading it."""
    selection: Selection | None = None
    formula: Hashable = None
    """Its value number, if it has one: arrays with equal formulas have equal elements."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Poly:
        return multiplied(self.shape)

    def at(self, index: Sequence[Poly]) -> Typed:
        """Emits what gives one element. The index is not checked: it must be inside the shape."""
        raise NotImplementedError

    def remapped(self, shape: Sequence[Poly], place: Callable[[Index], Sequence[Poly]]) -> Array:
        """The array whose element at `index` is this one's at `place(index)`. Of a `View`, it is a view."""
        raise NotImplementedError

    def subarray(self, *outer: Poly) -> Any:
        """`self[outer]`, for an index that is known to be inside the first axes. Of a `View`, it is a view."""
        return self.remapped(self.shape[len(outer) :], lambda index: (*outer, *index))


@dataclass(eq=False)
class Memory:
    """A container, and what the program has done to it so far."""

    builder: Builder
    container: ir.Container
    order: Order
    born: int = 0
    """The time on `Builder.clock` at which it was allocated, or 0 for an argument."""
    written: int = 0
    """When it was last written, if ever."""
    twin: Memory | None = None
    """Memory that this is a copy of, where only a run can tell whether NumPy would have made a view instead."""
    write_error: str = ""
    """Why it may not be written: that would show that something is a copy here which is a view in NumPy."""
    is_roomy: bool = False
    """Whether it is a large reservation of addresses, for an array that grows."""
    updated: int = 0
    """When the user's code last wrote it."""
    is_adopted: bool = False
    """Whether it is an array that a call of Python has returned."""
    holder: Memory | None = None
    """Stands for the objects that a library has built on this memory, which a write changes too."""

    @property
    def is_argument(self) -> bool:
        return not self.born

    @property
    def whole(self) -> View:
        return View(self, self.container.shape, view_axes(len(self.container.shape)))

    def mark_written(self) -> None:
        if self.write_error:
            raise CodeError(self.write_error)
        if self.holder is not None:
            self.holder.mark_written()
        self.written = self.updated = next(self.builder.clock)

    def forbid_writes(self, since: int, why: str) -> None:
        """Forbid further writes. In a loop, those since the time `since` would come again, so they are refused too."""
        if self.born <= self.builder.looping_since and self.updated > since:
            raise CodeError(why)
        if not self.write_error:
            self.builder.note_change(self.born)
        self.write_error = why

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Allow writes that fill the memory with a new array. They do not count as the user's updates."""
        before, self.write_error = (self.write_error, self.updated), ""
        yield
        self.write_error, self.updated = before

    def mark_read(self) -> None:
        b = self.builder
        if b.computing and self.born < b.computing[-1][0] < self.written:
            b.decisions.stored_at_once.add(b.computing[-1][1])  # an input has changed since that array was described
            b.revise(b.computing[-1][0])
        if self.twin is not None:
            if self.twin.written > self.born:
                raise CodeError(VIEW_OR_COPY)
            if b.looping_since > self.born:  # a later write comes before the next read
                self.twin.write_error = VIEW_OR_COPY


def view_axes(rank: int) -> Index:
    return tuple(var(ir.view_axis(axis)) for axis in range(rank))


def _order_under(array: View | Computed, index: Index, order: Order) -> Order:
    """The axis order of a view, from its `index` into a base array and the base's `order`.

    Axes that do not move through the base stay where they are. Strides are only needed where axes do not correspond
    one to one, as after a reshape or on a diagonal.
    """
    places = {
        axis: [place for place, source in enumerate(order) if ir.view_axis(axis) in index[source].symbols]
        for axis, size in enumerate(array.shape)
        if size != ONE
    }
    moving = sorted((axis for axis in places if places[axis]), key=lambda axis: places[axis][0])
    used = [place for axis in moving for place in places[axis]]
    is_one_to_one = len(moving) == len(used) == len(set(used))
    if len(moving) > 1 and not is_one_to_one and (steps := array.element_strides()) is not None:
        by_stride = cmp_to_key(partial(_longer_first, array.builder))
        moving.sort(key=lambda axis: by_stride(steps[axis]))
    ordered = iter(moving)
    return tuple(next(ordered) if axis in moving else axis for axis in range(array.ndim))


def _longer_first(b: Builder, first: Poly, second: Poly) -> int:
    """Compares the magnitudes of two strides, for sorting. Mostly one is a multiple of the other."""
    if first in (second, -second):
        return 0
    for sign, (longer, shorter) in ((-1, (first, second)), (1, (second, first))):
        if (times := exact_quotient(longer, shorter)) is not None and times.denominator == 1:
            return sign
    first, second = (-stride if b.holds(-stride - 1) else stride for stride in (first, second))
    return -1 if b.holds(first - second - 1) else int(b.holds(second - first - 1))


class View(Array):
    """Elements of some memory. `index` says which, in terms of `view_axes`."""

    def __init__(self, memory: Memory, shape: Shape, index: Index, part: str = "", writable: bool = True) -> None:
        self.builder, self.memory, self.shape, self.index = memory.builder, memory, shape, index
        self.part, self.writable = part, writable
        """`part` is `real` or `imag` for a view of half of each complex number."""
        self.dtype = np.finfo(memory.container.dtype).dtype if part else memory.container.dtype

    @property
    def order(self) -> Order:  # type: ignore[override]
        return _order_under(self, self.index, self.memory.order)

    @property
    def formula(self) -> Hashable:  # type: ignore[override]
        return self.memory, self.memory.written, self.index, self.shape, self.part

    @property
    def is_whole(self) -> bool:
        """Whether it is its whole memory, with the same shape and axes."""
        is_plain = self.index == view_axes(self.ndim) and not self.part and self.writable
        return is_plain and all(map(self.builder.same, self.shape, self.memory.container.shape))

    def placed(self, index: Sequence[Poly]) -> Index:
        """Where an element is in the memory."""
        assert len(index) == self.ndim
        values = {ir.view_axis(axis): at for axis, at in enumerate(index)}
        return tuple(self.builder.simplified(at.subs(values)) for at in self.index)

    def element(self, index: Sequence[Poly]) -> ir.Element:
        return ir.Element(self.memory.container.name, self.placed(index), self.builder.origin)

    def at(self, index: Sequence[Poly] = ()) -> Typed:
        self.memory.mark_read()
        b, element = self.builder, self.element(index)
        # An element that is loaded twice is one symbol, so that `x[p[i]:]` and `y[p[i]:]` are seen to be alike.
        if (key := (element, self.memory.written)) not in b.remembered:
            b.remembered[key] = b.load(f"{ir.user_name(element.container)}_value", element)
        value: Typed = b.remembered[key]
        return part(self.part, b, value) if self.part else value

    def put(self, index: Sequence[Poly], value: Typed, reduction: str | None = None) -> None:
        """Emits a store, which casts as `astype` does. `reduction` is one of `codegen.expr.REDUCTIONS`."""
        if not self.writable:
            raise ValueError("assignment destination is read-only")
        element, new = self.element(index), converted(value, self.dtype)
        if self.part:
            old = self.builder.load("old", element)
            halves = {name: part(name, self.builder, old).expr for name in ("real", "imag")}
            halves[self.part] = Op(reduction, (halves[self.part], new), self.dtype) if reduction else new
            new, reduction = Op("complex", tuple(halves.values()), old.dtype), None
        if reduction and not may_reassociate(reduction, self.dtype):
            new, reduction = Op(reduction, (self.builder.load("old", element).expr, new), self.dtype), None
        self.builder.emit(ir.Store(element, new, reduction))
        self.memory.mark_written()

    def fill(self, element: Callable[[Index], Typed], order: Sequence[int] | None = None) -> View:
        """Emits a map that stores each element, with the axes nested in that order. `element` must not read them."""
        with self.builder.each(self.shape, order) as index:
            self.put(index, element(index))
        return self

    def remapped(self, shape: Sequence[Poly], place: Callable[[Index], Sequence[Poly]]) -> View:
        values = {ir.view_axis(axis): at for axis, at in enumerate(place(view_axes(len(shape))))}
        return View(self.memory, tuple(shape), tuple(at.subs(values) for at in self.index), self.part, self.writable)

    def element_strides(self) -> list[Poly] | None:
        return None if (layout := self.strides()) is None else layout[1]

    def strides(self) -> tuple[Poly, list[Poly]] | None:
        """The distance from the memory's start, and the strides, in elements. Every view that NumPy has has them."""
        equal, container = self.builder.assumptions.equal, self.memory.container
        layout = replace(container, strides=tuple(stride.subs(equal) for stride in container.strides))
        address = layout.address(tuple(at.subs(equal) for at in self.index))
        return ir.start_and_strides(address, self.ndim) or ir.start_and_strides(self._without_gaps(address), self.ndim)

    def _without_gaps(self, address: Poly) -> Poly:
        """After a reshape, a quotient times the gap between rows is left. That gap may be 0 for the sizes at hand."""
        address, axes = ir.without_remainders(address), set(map(ir.view_axis, range(self.ndim)))
        for quotient in [atom for atom in address.atoms() if not axes.isdisjoint(atom.symbols)]:
            rest, *gap = address.powers_of(quotient)
            if len(gap) == 1 and self.builder.same(gap[0], 0):
                address = rest
        return address


class Computed(Array):
    """An element-wise result that is not in memory: whatever uses an element works it out."""

    def __init__(self, b: Builder, dtype: DType, shape: Shape, element: Callable[[Index], Typed], order: Order) -> None:
        self.builder, self.dtype, self.shape, self._element, self.order = b, dtype, shape, element, order
        self._described, self.block = (next(b.clock), b.origin.place), b.block
        self.kept: View | None = None
        """Where it has been stored, if it has been."""
        self.base: tuple[Computed, Index] | None = None
        """If NumPy has it as a view: the base array, and the index into it in terms of `view_axes`."""

    def at(self, index: Sequence[Poly] = ()) -> Typed:
        if self.kept is not None:
            return self.kept.at(index)
        self.builder.computing.append(self._described)
        try:
            return Typed(converted(self._element(tuple(index)), self.dtype))
        finally:
            self.builder.computing.pop()

    def remapped(self, shape: Sequence[Poly], place: Callable[[Index], Sequence[Poly]]) -> Array:
        if self.kept is not None:
            return self.kept.remapped(shape, place)
        base, index = self.base or (self, view_axes(self.ndim))
        values = {ir.view_axis(axis): at for axis, at in enumerate(place(view_axes(len(shape))))}
        result = Computed(self.builder, self.dtype, tuple(shape), lambda index: self.at(place(index)), ())
        result.is_cheap, result.base = self.is_cheap, (base, tuple(at.subs(values) for at in index))
        result.order = _order_under(result, result.base[1], base.order)
        return result

    def element_strides(self) -> list[Poly] | None:
        if self.base is None:
            return None
        base, index = self.base
        address = total(at * step for at, step in zip(index, packed_strides(base.shape, base.order), strict=True))
        layout = ir.start_and_strides(address, self.ndim)
        return None if layout is None else layout[1]

    @property
    def is_strided(self) -> bool:
        """Whether NumPy has it as a view that skips elements or runs backwards, and that repeats none."""
        if (strides := self.element_strides()) is None:
            return False
        simplified = self.builder.simplified
        every = zip(strides, packed_strides(self.shape, self.order), self.shape, strict=True)
        pairs = [(simplified(own), simplified(packed)) for own, packed, size in every if simplified(size) != ONE]
        return all(own != 0 for own, _ in pairs) and any(own != packed for own, packed in pairs)


def element_type(dtype: Any) -> DType:
    """The dtype that NumPy makes of the argument. One that compiled code cannot hold is refused."""
    found = np.dtype(dtype)
    if found.name not in C_TYPES or not found.isnative:
        raise CodeError(f"arrays of {found} are not supported. Use one of: {', '.join(C_TYPES)}.")
    return np.dtype(found.name)


def computed(
    b: Builder,
    dtype: DType,
    shape: Sequence[Poly],
    element: Callable[[Index], Typed],
    order: Order | None = None,
    cheap: bool = False,
) -> Array:
    """A new array. `element` emits what gives one element, and may be called any number of times, inside any loop.

    What is `cheap` is not stored before it is broadcast.
    """
    result = Computed(b, dtype, tuple(shape), element, order or tuple(range(len(shape))))
    result.is_cheap = cheap
    return stored(b, result) if b.origin.place in b.decisions.stored_at_once else result


@contextmanager
def dry_run(b: Builder) -> Iterator[None]:
    """Around code that stores nothing. It is only emitted if it may raise, and the optimiser keeps only its checks."""
    with b.nested() as block:
        yield
    if any(statement.may_fail for statement in walk(tuple(block))):
        b.block += block


def run_checks(b: Builder, array: Array, order: Order | None = None) -> None:
    """Raise now whatever working out all elements would raise, as for `a[indices][0]` or `len(a[indices])`."""
    if not isinstance(array, View):
        with dry_run(b), b.each(array.shape, order) as index:
            array.at(index)


def same_buffer(first: Any, second: Any) -> bool:
    """Whether both are views of one array."""
    return isinstance(first, View) and isinstance(second, View) and first.memory is second.memory


def packed_strides(shape: Shape, order: Order) -> Shape:
    strides = dict(zip(order, ir.row_major(tuple(shape[axis] for axis in order)), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def empty(
    b: Builder,
    dtype: DType,
    shape: Sequence[Poly],
    order: Order | None = None,
    name: str = "temp",
    zeroed: bool = False,
) -> View:
    """New memory, of sizes that are known not to be negative. Unless `zeroed`, it must be written before it is read."""
    sizes, order = tuple(map(b.simplified, shape)), order or tuple(range(len(shape)))
    container = ir.Container(b.fresh(name), dtype, sizes, packed_strides(sizes, order))
    b.emit(ir.Allocate(container, replace(b.origin, what="an array"), zeroed))
    return Memory(b, container, order, next(b.clock)).whole


def cell(b: Builder, initial: Typed, name: str = "running") -> View:
    """A scalar variable, as an array without axes: read it with `at(())` and write it with `put((), value)`."""
    variable = Memory(b, b.cell(name, initial.dtype), (), next(b.clock)).whole
    variable.put((), initial)
    return variable


def copied(b: Builder, array: Array, order: Order | None = None, name: str = "temp") -> View:
    """A copy in new memory, which is laid out like the array unless an order is given."""
    copy = empty(b, array.dtype, array.shape, order or array.order, name)
    return copy.fill(array.at, copy.memory.order)


def _with_gaps(b: Builder, array: Computed, name: str) -> View:
    """Store a strided view of a computed array with NumPy's strides. The elements that it skips are not worked out."""
    assert array.base is not None
    base, index = array.base
    view = View(empty(b, base.dtype, base.shape, base.order, name).memory, array.shape, index)
    return view.fill(array.at, array.order)


def stored(b: Builder, array: Array, name: str = "temp") -> View:
    """The array in memory: itself, or else a copy. Use it where each element is needed many times."""
    if isinstance(array, View):
        return array
    assert isinstance(array, Computed)
    result = array.kept or (_with_gaps(b, array, name) if array.is_strided else copied(b, array, name=name))
    if b.block is array.block:
        array.kept = result
    return result
