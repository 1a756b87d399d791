"""A call's arguments as containers and symbols. Code is compiled for types, ranks and layouts, and not for sizes."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import INT64, DType, cast
from codegen.streams import FAMILIES
from dataflow.compiler.algebra import ONE, Poly, as_poly, multiplied, total, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import symbols_in
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.device import is_on_device
from dataflow.numpy_frontend.boundary.guards import Itself, fingerprint
from dataflow.numpy_frontend.boundary.objects import ARGUMENTS, Reach, Step, is_plain_class, read
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Memory, Order, View, element_type, packed_strides, view_axes
from dataflow.numpy_frontend.core.trees import leaves_of, parts_of, with_parts
from dataflow.numpy_frontend.core.values import Instance
from dataflow.numpy_frontend.families.examples import SomeSparse
from dataflow.numpy_frontend.families.members import is_sparse
from dataflow.numpy_frontend.python.outside import Changed, held_container, noted
from dataflow.runtime.layouts import address_of, array_at, connected, near_pairs, share_memory, span_of

_LARGE = 1 << 13
_SHORT = 5
_MANY = 64
_COORDINATES = 3
_MOST_ITEMS = 128
_MUTABLE = (list, dict)


class Layout(NamedTuple):
    order: Order
    free: tuple[int, ...]
    """The axes whose strides are symbols."""
    is_copied: bool = False
    """Whether the code gets a copy, since the strides are not whole elements."""


def layout_of(array: np.ndarray) -> Layout:
    axes = tuple(range(array.ndim))
    if array.flags.c_contiguous or any(step % array.itemsize for step in array.strides):
        return Layout(axes, (), is_copied=not array.flags.c_contiguous)
    if array.flags.f_contiguous:
        return Layout(axes[::-1], ())
    moving = iter(sorted((axis for axis in axes if array.strides[axis]), key=lambda axis: -abs(array.strides[axis])))
    order = tuple(next(moving) if array.strides[axis] else axis for axis in axes)
    return Layout(order, order[:-1] if array.strides[order[-1]] == array.itemsize else order)


def is_variable(value: Any) -> bool:
    """Whether a number is passed to the code. Truth values are compiled in: they mostly choose between paths."""
    if type(value) is int:
        return -(2**63) <= value < 2**63
    return type(value) in (float, complex) or isinstance(value, np.number)


def kind_of(value: Any, by_class: bool = False) -> object:
    """Equal for arguments that one translation can serve, if its assumptions hold."""
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, layout_of(value)
    if is_sparse(value):
        return type(value), value.dtype, value.shape
    if (parts := parts_of(value)) is not None:
        return type(value), tuple(value) if isinstance(value, dict) else (), *(kind_of(one, by_class) for one in parts)
    is_by_type = is_variable(value) or type(value) in FAMILIES or (by_class and is_plain_class(type(value)))
    return type(value) if is_by_type else fingerprint(value)


def kind_at(step: Step, value: Any, by_class: bool) -> object:
    """For a value that is read from an object. The items of a container have steps of their own."""
    if step.is_changed:
        return type(value)
    if step.is_constant:
        return fingerprint(value)
    if isinstance(value, np.ndarray):
        return kind_of(value), short_axes([value])
    if isinstance(value, tuple | list | dict) and parts_of(value) is not None:
        return type(value), tuple(value) if isinstance(value, dict) else len(value)
    return kind_of(value, by_class)


def short_axes(leaves: Sequence[Any]) -> frozenset[tuple[int, int, int]]:
    """The axes that are worth unrolling, with their lengths: x, y and z of many points, or a large array's stencil."""
    arrays = [(at, leaf) for at, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)]
    is_large = any(array.size >= _LARGE for _, array in arrays)
    return frozenset(
        (at, axis, size)
        for at, array in arrays
        for axis, size in enumerate(array.shape)
        if array.ndim > 1 and 0 < size <= _SHORT
        and (is_large or (axis == array.ndim - 1 and size <= _COORDINATES and array.size >= _MANY * size))
    )  # fmt: skip


def overlay(array: np.ndarray, start: int, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> np.ndarray:
    """A view that starts so many bytes from an array's first element."""
    if array.flags.forc and array.size and 0 not in shape and 0 <= start < array.nbytes:
        return np.ndarray(shape, dtype, array, start, strides)
    return array_at(address_of(array) + start, tuple(shape), dtype, array, tuple(strides), array.flags.writeable)


class Group(NamedTuple):
    """Arguments that share memory."""

    members: tuple[int, ...]
    identical: bool
    writable: tuple[bool, ...]


def groups_among(sources: Sequence[Any]) -> tuple[Group, ...]:
    """Arrays that overlap in part become views of one span. That covers their gaps, so an array there joins them."""
    arrays = {at: one for at, one in enumerate(sources) if isinstance(one, np.ndarray)}
    places = {at: (address_of(array), array.shape, array.strides, array.dtype) for at, array in arrays.items()}
    near = near_pairs(arrays)
    shared = [(a, c) for a, c in near if share_memory(arrays[a], arrays[c])]
    in_part = {a for a, c in shared if places[a] != places[c]}
    alike = [(a, c) for a, c in near if arrays[a].dtype == arrays[c].dtype]
    spanned = [members for members in connected(alike) if in_part.intersection(members)]
    groups = []
    for members in connected([*shared, *spanned]):
        writable = tuple(arrays[at].flags.writeable for at in members)
        groups.append(Group(members, len({places[at] for at in members}) == 1 and all(writable), writable))
    return tuple(groups)


def _span(arrays: Sequence[np.ndarray]) -> np.ndarray:
    span = span_of(arrays, arrays[0].dtype, any(array.flags.writeable for array in arrays))
    if span is None or any(array.dtype != span.dtype for array in arrays):
        raise CodeError("two arguments share memory but not their element type, and one is written. Pass a copy.")
    return span


def with_spans(sources: Sequence[Any], groups: Sequence[Group]) -> list[Any]:
    """What a call reads its values from: the arguments' leaves, the captured arrays, and last a span for each group."""
    return [*sources, *(_span([sources[at] for at in group.members]) for group in groups if not group.identical)]


class Probe(NamedTuple):
    """Where a call finds the value of an integer symbol."""

    source: int
    what: str
    axis: int = 0

    def read(self, sources: Sequence[Any]) -> int:
        value = sources[self.source]
        if self.what == "start":
            return int((address_of(value) - address_of(sources[self.axis])) // value.itemsize)
        if self.what == "stride":
            return int(value.strides[self.axis] // value.itemsize)
        return int(value.shape[self.axis] if self.what == "length" else value)


class Derived(NamedTuple):
    """The probe for a program's symbol that the shapes determine."""

    formula: Poly
    probes: dict[str, "Probe | Derived"]

    def read(self, sources: Sequence[Any]) -> int:
        return self.formula.evaluate({name: probe.read(sources) for name, probe in self.probes.items()})


@dataclass
class Inputs:
    b: JoiningBuilder
    sources: list[Any]
    """The leaves of the arguments, then the arrays that are captured and what is read from objects."""
    count: int
    """How many of them are the arguments'."""
    groups: tuple[Group, ...]
    spans: list[np.ndarray]
    short_axes: frozenset[tuple[int, int, int]]
    reach: Reach = field(default_factory=Reach)
    by_class: bool = False
    """Whether the code is for the classes of the objects among the arguments, and not for those very objects."""
    changing: Collection[object] = ()
    """The globals that have changed between calls, by their guards' keys. They are passed, and not compiled in."""
    fixes_numbers: bool = False
    """Whether the numbers in attributes are compiled in, unless the code assigns them."""
    containers: Sequence[Any] = ()
    """The lists and dicts among the arguments."""
    global_containers: list[Any] = field(default_factory=list)
    uses_identity: bool = False
    """Whether the code compares one of those by `is`, or leaves one in an attribute."""
    writers: list[Callable[..., Any]] = field(default_factory=list)
    """See `snapshots.py`."""
    values: dict[int, Any] = field(default_factory=dict)
    """What has been read from objects, by source."""
    memories: dict[int, Memory] = field(default_factory=dict)
    """By source. Those of the spans count from the end."""
    views: dict[int, View] = field(default_factory=dict)
    numbers: dict[str, tuple[int, DType]] = field(default_factory=dict)
    """The symbols that are passed as they come, with their sources."""
    probes: dict[str, Probe | Derived] = field(default_factory=dict)

    def value(self, source: int, name: str) -> Any:
        given = self.sources[source]
        if isinstance(given, np.ndarray):
            return self._array(source, name)
        if type(given) in FAMILIES:
            return self.b.python.outer(lambda sources, _: sources[source], type(given), f"the generator {name!r}")
        if isinstance(given, Changed):
            return held_container(self.b, given.container, lambda sources, _: sources[source].container)
        if is_sparse(given) and self.b.python.is_allowed:
            example = SomeSparse(type(given), given.dtype, tuple(map(as_poly, given.shape)))
            return replace(self.b.python.outer(lambda sources, _: sources[source], example), example=example)
        if not is_variable(given):
            if not isinstance(given, int | str | None):
                self.b.python.arguments[id(given)] = source
            return self.instance(source) if self.by_class and is_plain_class(type(given)) else given
        nature = Nature.STRONG if isinstance(given, np.generic) else Nature.WEAK
        dtype = element_type(given.dtype if nature is Nature.STRONG else type(given))
        if dtype.kind == "i":
            return Typed(cast(ir.Index(self._integer(name, Probe(source, "value"))), dtype), nature)
        if dtype.kind == "u":
            if source not in self.memories:
                self._memory(source, ir.Container(self.b.fresh(name), dtype, (ONE,), (ONE,), "scalar"), (0,))
            return self.memories[source].whole.at((ONE - 1,))
        self.numbers[symbol := self._symbol(name)] = source, dtype
        return Typed(ir.reference(symbol, dtype), nature)

    def captured(self, array: np.ndarray, name: str) -> View:
        for source in range(self.count, len(self.sources)):
            if self.sources[source] is array and source not in self.reach.steps:
                return self._array(source, name)
        self.sources.append(array)
        return self._array(len(self.sources) - 1, name)

    # Objects

    def instance(self, source: int) -> Instance:
        """One for each object, however many sources it is."""
        first = next(at for at, one in enumerate(self.sources) if one is self.sources[source])
        if source not in self.reach.objects and (source < self.count or source in self.reach.steps):
            self.reach.objects.append(source)
        return self.b.attributes.new(type(self.sources[first]), first)

    def known_as(self, value: Any) -> Instance | None:
        """What stands for an object that the code knows by identity, if it is an argument or in an attribute too."""
        if not is_plain_class(type(value)):
            return None
        self.reach.fixed[id(value)] = Itself(value)
        return next((self.instance(at) for at, one in enumerate(self.sources) if one is value), None)

    def fixed(self, owner: Any) -> Instance:
        """For an object, a class, a cell or a function's globals that the code knows by identity."""
        if all(one is not owner for one in self.sources):
            self.sources.append(owner)
        self.reach.fixed[id(owner)] = Itself(owner)
        return self.instance(next(at for at, one in enumerate(self.sources) if one is owner))

    def attribute(self, owner: int, key: Hashable, name: str = "") -> Any:
        """What each call finds in an attribute or an item of one of its sources. It may be `MISSING`."""
        steps, name = self.reach.steps, name or str(key)
        source = next((at for at, step in steps.items() if (step.owner, step.key) == (owner, key)), len(self.sources))
        if source == len(self.sources):
            self.sources.append(read(self.sources[owner], key))
        if source not in self.values and id(self.sources[source]) in self.b.decisions.changed_outside:
            steps[source] = Step(owner, key, name, False, is_changed=True)
            self.values[source] = held_container(self.b, self.sources[source], lambda sources, _: sources[source])
        if source not in self.values or isinstance(self.sources[source], np.unsignedinteger):  # which is loaded
            given = self.sources[source]
            is_setting = is_variable(given) and (id(self.sources[owner]), key) not in self.b.decisions.assigned
            is_fixed = is_setting and (self.fixes_numbers or source in self.b.decisions.compiled_in)
            is_long = sum(1 for _ in leaves_of(given)) > _MOST_ITEMS or isinstance(given, slice)
            steps[source] = Step(owner, key, name, is_long or is_fixed)
            seen = given if steps[source].is_constant else self._reached(source, name)
            self.values[source] = noted(self.b, given, seen)
            if is_setting and isinstance(seen, Typed):
                self.b.settings.update(dict.fromkeys(symbols_in(seen.expr), (source, given)))
        return self.values[source]

    def _reached(self, source: int, name: str) -> Any:
        if parts_of(given := self.sources[source]) is None:
            self.short_axes |= {(source, axis, size) for _, axis, size in short_axes([given])}
            return self.value(source, name)
        keys = given if isinstance(given, dict) else range(len(given))
        seen = with_parts(given, [self.attribute(source, key, name) for key in keys])
        if self.b.decisions.outer_mirrors and type(given) in _MUTABLE:
            owner = self.instance(source)  # so that each call checks which of them are one and the same
            if owner.source in self.b.decisions.outer_mirrors or source in self.b.decisions.outer_mirrors:
                if sum(one is given for one in self.sources) > 1:
                    raise CodeError(f"{name!r} is in two attributes, so its items cannot be assigned. Use one.")
                self.b.decisions.assigned.update((id(given), key) for key in keys)
                self.b.mirrors.add_outer(seen, owner)
        if type(given) in _MUTABLE:
            self.b.attributes.containers[id(seen)] = source
        return seen

    def source_of(self, container: Any) -> int | None:
        """For a list or a dict among the arguments, whose items alone are sources otherwise."""
        position = next((at for at, one in enumerate(self.containers) if one is container), None)
        return None if position is None else self._container(position)

    def _container(self, position: int) -> int:
        step = Step(ARGUMENTS, position, "an argument", False, is_changed=True)
        if step not in self.reach.steps.values():
            self.reach.steps[len(self.sources)] = step
            self.sources.append(self.containers[position])
        return next(at for at, one in self.reach.steps.items() if one == step)

    def guard_aliasing_of_containers(self) -> bool:
        """Has each call check which lists and dicts are one and the same, if the code could tell. Returns whether."""
        decisions, reach = self.b.decisions, self.reach
        mirrored = [self.sources[at] for at in decisions.outer_mirrors]
        if any(one is other for one in mirrored for other in (*self.containers, *self.global_containers)):
            raise CodeError("the items of a list or a dict in an attribute are assigned. Use no other name.")
        found = [at for at, one in reach.steps.items() if one.owner != ARGUMENTS and type(self.sources[at]) in _MUTABLE]
        are_several = len(found) + len(self.containers) + len(set(map(id, self.global_containers))) > 1
        if not self.uses_identity and not (are_several and (mirrored or decisions.changed_outside)):
            return False
        reach.objects += [
            at for at in (*found, *map(self._container, range(len(self.containers)))) if at not in reach.objects
        ]
        reach.fixed.update((id(one), Itself(one)) for one in self.global_containers)
        return True

    def derived(self, wish: str, formula: Poly) -> Poly:
        """A symbol for an integer that others give. The lengths in the formula can then be written in terms of it."""
        self.probes[name := self._symbol(wish)] = Derived(formula, {one: self.probes[one] for one in formula.symbols})
        self.b.assumptions.example[name] = formula.evaluate(self.b.assumptions.example)
        return var(name)

    def _symbol(self, wish: str) -> str:
        self.b.born.pop(name := self.b.fresh(wish))  # it was there from the start
        return name

    def _integer(self, wish: str, probe: Probe) -> Poly:
        self.probes[name := self._symbol(wish)] = probe
        self.b.assumptions.example[name] = probe.read([*self.sources, *self.spans])
        if probe.what != "value":
            self.b.assumptions.sizes.add(name)
        if probe.what == "length":
            self.b.assumptions.non_negative.append(var(name))
        return var(name)

    def _memory(self, source: int, container: ir.Container, order: Order) -> Memory:
        self.b.containers[container.name] = container
        self.memories[source] = Memory(self.b, container, order)
        if isinstance(array := [*self.sources, *self.spans][source], np.ndarray) and self.b.python.is_allowed:
            self.b.python.reachable[self.memories[source]] = array.flags.writeable
        self.b.argument_sizes.append(multiplied(container.shape))
        return self.memories[source]

    def _array(self, source: int, name: str) -> View:
        if source not in self.views:
            array = self.sources[source]
            if type(array) not in (np.ndarray, np.memmap) and not is_on_device(array):
                raise CodeError(
                    f"{name!r} is a {type(array).__name__}, whose rules are not an array's. Use np.asarray."
                )
            group = next((group for group in self.groups if source in group.members), None)
            twin = next((at for at in group.members if at in self.views), None) if group else None
            if group and not group.identical:
                if is_on_device(array):
                    raise CodeError(f"{name!r} overlaps another argument on the GPU, and one is written. Pass a copy.")
                self.views[source] = self._within_span(source, name, group)
            else:
                self.views[source] = self._own(source, name).whole if twin is None else self.views[twin].memory.whole
        return self.views[source]

    def _lengths(self, source: int, name: str, rank: int) -> tuple[Poly, ...]:
        """A captured array has a guard, so its lengths are constants."""
        shape = [*self.sources, *self.spans][source].shape
        is_captured = source >= self.count and source not in self.reach.steps
        return tuple(
            as_poly(shape[axis]) if is_captured or (source, axis, shape[axis]) in self.short_axes
            else self._integer(f"{name}_{axis}", Probe(source, "length", axis))
            for axis in range(rank)
        )  # fmt: skip

    def _stride(self, source: int, name: str, axis: int) -> Poly:
        return self._integer(f"{name}_stride_{axis}", Probe(source, "stride", axis))

    def _own(self, source: int, name: str) -> Memory:
        array, own = self.sources[source], self.b.fresh(name)
        (order, free, _), shape = layout_of(array), self._lengths(source, name, array.ndim)
        packed = enumerate(packed_strides(shape, order))
        strides = tuple(self._stride(source, name, axis) if axis in free else stride for axis, stride in packed)
        return self._memory(source, ir.Container(own, element_type(array.dtype), shape, strides), order)

    def _within_span(self, source: int, name: str, group: Group) -> View:
        spread = [one for one in self.groups if not one.identical]
        span, array = spread.index(group) - len(spread), self.sources[source]
        if span not in self.memories:
            shape = self._lengths(span, "shared", 1)
            self._memory(span, ir.Container(self.b.fresh("shared"), element_type(array.dtype), shape, (ONE,)), (0,))
        steps = (at * self._stride(source, name, axis) for axis, at in enumerate(view_axes(array.ndim)))
        index = self._integer(f"{name}_start", Probe(source, "start", span)) + total(steps)
        writable = group.writable[group.members.index(source)]
        return View(self.memories[span], self._lengths(source, name, array.ndim), (index,), writable=writable)

    def integer_arguments(self) -> dict[str, int]:
        """The symbols that are the user's own integers, with their sources."""
        return {name: one.source for name, one in self.probes.items() if isinstance(one, Probe) and one.what == "value"}

    def symbols(self) -> list[tuple[str, DType]]:
        return [*((name, dtype) for name, (_, dtype) in self.numbers.items()), *((name, INT64) for name in self.probes)]
