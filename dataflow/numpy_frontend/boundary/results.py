"""What a function returns. Its own arrays become the program's results without a copy, and views stay views."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from codegen import callbacks
from codegen.expr import INT64, integer
from dataflow.compiler.algebra import ONE, ZERO, Poly, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import container_of, containers_used, moved
from dataflow.compiler.ir.traversal import map_blocks, walk
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.device import is_on_device, overlay_on_device
from dataflow.numpy_frontend.boundary.inputs import Inputs, layout_of, overlay
from dataflow.numpy_frontend.boundary.objects import Made, running, writer_for
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, copied, stored
from dataflow.numpy_frontend.core.mixed_lists import MixedItems
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of, with_parts
from dataflow.numpy_frontend.core.values import (
    Held,
    Instance,
    Mixed,
    Series,
    holds_dynamic,
    is_dynamic,
    plain,
    type_code,
)
from dataflow.numpy_frontend.python.views import LOST_VIEW, part_of, real_view

Maker = Callable[[Sequence[Any], Sequence[Any]], Any]
"""Builds part of what a call returns from the program's results and the call's sources."""

State = dict[Instance, dict[str, tuple[Any, Any]]]
"""For some objects, each attribute that may have been assigned: whether it has been, and its value."""


class _Return(NamedTuple):
    mark: ir.Statement
    """Says that this return ran. If it is not in the final program, it belongs to a translation that was dropped."""
    make: Maker
    memories: list[Memory]


@dataclass
class Results:
    """Collects a function's returns. For a graph they are plain copies, since no Python code will arrange them."""

    b: JoiningBuilder
    inputs: Inputs
    returns: list[_Return] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)
    """Where each container is among the results. By name, since a `Memory` would keep the arguments alive."""
    _needed: list[Memory] = field(default_factory=list)
    _leaves: list[Any] = field(default_factory=list)
    _shared: dict[int, tuple[Any, Maker]] | None = None

    def __post_init__(self) -> None:
        self._which = self._integers(1)

    def _integers(self, count: int) -> Memory:
        """A vector of integers among the results, allocated before the run."""
        container = ir.Container(self.b.fresh("result"), INT64, (as_poly(count),), (ONE,))
        self.b.containers[container.name] = container
        return Memory(self.b, container, (0,))

    def add(self, value: Any, state: State | None = None) -> None:
        """Emits one `return`."""
        self._needed, self._leaves, self._shared = [], list(leaves_of((value, state))), None
        make = self._with_state(value, state) if state else self._maker(value)
        mark = ir.Store(ir.Element(self._which.container.name, (ZERO,)), integer(len(self.returns)))
        self.b.emit(mark)
        self.returns.append(_Return(mark, make, self._needed))

    def _with_state(self, value: Any, state: State) -> Maker:
        """Also assigns the attributes, and builds the objects that are new."""
        if self.b.as_graph:
            raise CodeError("a graph cannot return an object. Return its fields.")
        self._shared = {}
        owners = [(self._maker(owner), self._stores(owner, attributes)) for owner, attributes in state.items()]
        make_value = self._maker(value)

        def make(results: Sequence[Any], sources: Sequence[Any]) -> Any:
            made = results if isinstance(results, Made) else Made(results or ())
            for make_owner, stores in owners:
                owner = make_owner(made, sources)
                for name, write, is_set, make_one in stores:
                    if is_set is None or is_set(made, sources):
                        write(owner, new := make_one(made, sources))
                        made.assigned.append((owner, name, new))
            return make_value(made, sources)

        return make

    def _stores(self, owner: Instance, attributes: dict[str, tuple[Any, Any]]) -> list[tuple[Any, ...]]:
        return [
            (
                key := owner.keys.get(name, name),
                writer_for(owner.cls, key),
                None if plain(flag) is True else self._maker(plain(flag)),
                self._maker(one),
            )
            for name, (flag, one) in attributes.items()
        ]

    def _maker(self, value: Any) -> Maker:
        if isinstance(value, Instance) and (at := value.source) is not None:
            return lambda results, sources: sources[at]
        if parts_of(value) is not None and (given := [at for at, one in self.inputs.values.items() if one is value]):
            return lambda results, sources: sources[given[0]]
        if (
            not self.b.as_graph
            and type(value) in (list, dict)
            and (outer := self.b.python.outer_containers.get(id(value)))
        ):
            self.inputs.uses_identity, real = True, outer[1]
            if (source := self.inputs.source_of(real)) is not None:
                return lambda results, sources: sources[source]
            return lambda results, sources: real
        if self._shared is None or not isinstance(value, Array | Series | Instance | list | dict):
            return self._new_maker(value)
        if any(value is view for view in self.inputs.views.values()):
            return self._new_maker(value)
        if id(value) not in self._shared:
            make, key = self._new_maker(value), len(self._shared)

            def once(results: Any, sources: Sequence[Any]) -> Any:
                if key not in results.built:
                    results.built[key] = make(results, sources)
                return results.built[key]

            self._shared[id(value)] = value, once
        return self._shared[id(value)][1]

    def _new_maker(self, value: Any) -> Maker:
        if isinstance(value, Instance):
            return partial(_new_object, value.cls, value.number, value in self.b.attributes.lent)
        if isinstance(value, MethodType) and holds_dynamic(value.__self__):
            function, make_owner = value.__func__, self._maker(value.__self__)
            return lambda results, sources: MethodType(function, make_owner(results, sources))
        if (parts := parts_of(value)) is not None:
            makers, like = [self._maker(part) for part in parts], with_parts(value, [None] * len(parts))
            return lambda results, sources: with_parts(like, [make(results, sources) for make in makers])
        if isinstance(value, Array):
            return self._array(stored(self.b, value, "result"))
        if isinstance(value, Mixed):
            return self._number(value.common) if self.b.as_graph else self._mixed(value)
        if isinstance(value, Series) and value.mixed is not None:
            return self._mixed_list(value.mixed, value.length)
        if isinstance(value, Typed) or (self.b.as_graph and is_number(value)):
            return self._number(as_scalar(value))
        if isinstance(value, Series) and value.fields is not None and not self.b.as_graph:
            return self._records(value.fields)
        if isinstance(value, Series) and value.array is not None:
            make, convert = self._array(copied(self.b, value.array)), partial(_as_lists, value.is_weak, value.depth)
            return lambda results, sources: convert(np.asarray(make(results, sources)))
        if isinstance(value, Held):
            slot = value.slot
            return lambda results, sources: callbacks.slots.get()[slot]
        if is_dynamic(value) or isinstance(value, Closure):
            raise CodeError("only arrays, numbers, constants, and objects and containers of them can be returned")
        if source := [at for at, one in enumerate(self.inputs.sources) if one is value and not is_number(value)]:
            return lambda results, sources: sources[source[0]]
        return lambda results, sources: value

    def _records(self, fields: Any) -> Maker:
        make, like = self._maker(fields), mapped(fields, lambda leaf: ... if isinstance(leaf, Series) else None)

        def rows(form: Any, found: Any) -> Iterable[Any]:
            if (parts := parts_of(form)) is None:
                return repeat(found) if form is None else found
            columns = zip(*map(rows, parts, parts_of(found) or ()), strict=False) if parts else repeat(())
            return columns if type(form) is tuple else (with_parts(form, list(row)) for row in columns)

        return lambda results, sources: list(rows(like, make(results, sources)))

    def _mixed(self, value: Mixed) -> Maker:
        read_tag = self._number(Typed(ir.Index(value.tag), Nature.WEAK))
        makers = {type_code(option.type): self._maker(plain(option)) for option in value.options}
        return lambda results, sources: makers[read_tag(results, sources)](results, sources)

    def _mixed_list(self, items: MixedItems, length: Poly) -> Maker:
        def reader(array: View) -> Maker:
            return self._array(copied(self.b, array.remapped((length, *items.inner), lambda index: index)))

        read_tags, columns = reader(items.tags), {dtype: reader(array) for dtype, array in items.columns.items()}
        kinds = {type_code(kind): kind for kind in items.types}
        if self.b.as_graph:
            del self._needed[-len(columns) - 1 : -1]
            return columns[items.types[-1].dtype]

        def make(results: Sequence[Any], sources: Sequence[Any]) -> list[Any]:
            tags = np.asarray(read_tags(results, sources))
            found = np.empty(tags.shape, object)
            for code, (dtype, nature) in kinds.items():
                numbers = np.asarray(columns[dtype](results, sources))[tags == code]
                found[tags == code] = np.fromiter(numbers if nature is Nature.STRONG else numbers.tolist(), object)
            return list(found.tolist())

        return make

    def _reader(self, memory: Memory) -> Maker:
        if source := [at for at, one in self.inputs.memories.items() if one is memory]:
            return lambda results, sources: sources[source[0]]
        self._needed.append(memory)
        positions, name = self.positions, memory.container.name
        return lambda results, sources: results[positions[name]]

    def _number(self, value: Typed) -> Maker:
        container = ir.Container(self.b.fresh("result"), value.dtype, kind="scalar")
        self.b.containers[container.name] = container
        (memory := Memory(self.b, container, ())).whole.put((), value)
        read = self._reader(memory)
        return read if value.nature is Nature.STRONG else lambda results, sources: read(results, sources).item()

    def _array(self, view: View) -> Maker:
        memory, rows = view.memory, tuple(range(view.ndim))
        memory.mark_read()
        if (real := real_view(self.b, view)) is not None:
            make_real = self._maker(real)
            return lambda results, sources: part_of(*make_real(results, sources))
        if memory.is_adopted and any(isinstance(leaf, View) and leaf.memory is memory.twin for leaf in self._leaves):
            raise CodeError(LOST_VIEW)
        is_ready = view.is_whole and memory.born and memory.order == rows
        if self.b.as_graph:
            is_own = is_ready and memory not in self._needed
            is_only = not self.returns and not self.b.is_conditional()
            return self._reader(memory if is_own and is_only else copied(self.b, view, rows, "result").memory)
        if source := [at for at, one in self.inputs.views.items() if one is view]:
            return lambda results, sources: sources[source[0]]
        if memory.is_roomy and not self._shares(view):
            return self._array(copied(self.b, view))
        if is_ready:
            return self._reader(memory)
        if (layout := view.strides()) is None:
            return self._array(copied(self.b, view))
        return self._view(view, *layout)

    def _shares(self, view: View) -> bool:
        return sum(isinstance(leaf, View) and leaf.memory is view.memory for leaf in self._leaves) > 1

    def _view(self, view: View, start: Poly, strides: list[Poly]) -> Maker:
        sources = (at for at, memory in self.inputs.memories.items() if memory is view.memory and at >= 0)
        if any(layout_of(self.inputs.sources[at]).is_copied for at in sources):
            raise CodeError("a view of a field of packed records cannot be returned. Return a .copy().")
        itemsize, rank, dtype, writable = view.memory.container.dtype.itemsize, view.ndim, view.dtype, view.writable
        start = start * itemsize + (dtype.itemsize if view.part == "imag" else 0)
        numbers = [start, *view.shape, *(stride * itemsize for stride in strides)]
        layout = self._integers(len(numbers))
        for at, number in enumerate(numbers):
            layout.whole.put((as_poly(at),), Typed(ir.Index(number)))
        read_base, read_layout = self._reader(view.memory), self._reader(layout)

        def make(results: Sequence[Any], sources: Sequence[Any]) -> Any:
            offset, *rest = np.asarray(read_layout(results, sources)).tolist()
            if is_on_device(base := read_base(results, sources)):
                return overlay_on_device(base, offset, rest[:rank], rest[rank:], dtype, writable)
            array = overlay(base, offset, rest[:rank], rest[rank:], dtype)
            if not writable:
                array.flags.writeable = False
            return _the_same(array, results, sources) if isinstance(results, Made) else array

        return make

    def finished(self, body: ir.Block) -> tuple[ir.Block, list[ir.Container], Maker]:
        """The body, the results that the call allocates, and what builds the value to return."""
        present = {id(statement) for statement in walk(body)}
        live = {at: one for at, one in enumerate(self.returns) if id(one.mark) in present}
        if len(live) < 2 or self.b.as_graph:
            body = _without(body, lambda statement: container_of(statement) == self._which.container.name)
        if self.b.as_graph:
            slots = {memory: at for one in live.values() for at, memory in enumerate(one.memories)}
        else:
            needed = [*(memory for one in live.values() for memory in one.memories), *[self._which] * (len(live) > 1)]
            slots = {memory: at for at, memory in enumerate(dict.fromkeys(needed))}
        self.positions.update((memory.container.name, at) for memory, at in slots.items())
        body, arguments = self._placed(body, slots)
        makers, which = {at: one.make for at, one in live.items()}, slots.get(self._which)
        if which is None:
            return body, arguments, next(iter(makers.values()), lambda results, sources: None)
        return body, arguments, lambda results, sources: makers[np.asarray(results[which])[0]](results, sources)

    def _placed(self, body: ir.Block, slots: Mapping[Memory, int]) -> tuple[ir.Block, list[ir.Container]]:
        """Results lie row by row. Those whose size the arguments give are allocated before the run."""
        arguments, count, outermost = [], len(set(slots.values())), _outermost(body)
        moves: dict[str, _Move] = {}
        for slot in range(count):
            name = "__return" if count == 1 and self.b.as_graph else f"__return_{slot}"
            memories = [memory for memory, at in slots.items() if at == slot]
            forms = {self._row_major(memory, name) for memory in memories}
            is_early = len(forms) == 1 and all(map(self.b.assumptions.is_valid_size, next(iter(forms)).shape))
            is_early &= not memories[0].is_roomy and not memories[0].is_adopted
            is_early &= self.b.as_graph or not memories[0].born or memories[0].container.name in outermost
            if not is_early and not all(memory.born for memory in memories):
                if not self.b.decisions.loops_run:
                    self.b.decisions.loops_run = True
                    self.b.revise(since=0)
                raise CodeError("a graph has one set of results, but the returns of this function differ in type")
            arguments += [*forms] * is_early
            for memory in memories:
                new = name if is_early else self.b.fresh(name)
                late = None if is_early else replace(self._row_major(memory, new), role="result")
                moves[memory.container.name] = _Move(new, memory.order, late)
        return _moved(body, moves), arguments

    def _row_major(self, memory: Memory, name: str) -> ir.Container:
        shape = tuple(memory.container.shape[axis].subs(self.b.assumptions.equal) for axis in memory.order)
        return replace(memory.container, name=name, shape=shape, strides=ir.row_major(shape))


def _as_lists(is_weak: bool, depth: int, items: np.ndarray) -> Any:
    if is_weak:
        return items.tolist()
    return list(items) if depth == 1 else [_as_lists(is_weak, depth - 1, row) for row in items]


def _new_object(cls: Any, number: int, is_lent: bool, results: Any, sources: Sequence[Any]) -> Any:
    known = running.get().lent if is_lent else results.objects
    if number not in known:
        known[number] = cls.__new__(cls)
    return results.objects.setdefault(number, known[number])


def _the_same(view: np.ndarray, results: Made, sources: Sequence[Any]) -> np.ndarray:
    """One array for each layout. A branch or a loop only keeps where a view lies, and not which object it is."""
    key = view.__array_interface__
    known = (one for one in (*sources, *results, *results.built.values()) if type(one) is np.ndarray)
    found = next((one for one in known if one.shape == view.shape and one.__array_interface__ == key), view)
    results.built[id(found), "view"] = found
    return found


def _without(block: ir.Block, is_dropped: Callable[[ir.Statement], bool]) -> ir.Block:
    return tuple(map_blocks(s, lambda inner: _without(inner, is_dropped)) for s in block if not is_dropped(s))


def _outermost(block: ir.Block) -> set[str]:
    """The containers that are allocated outside all branches and loops."""
    inner = (_outermost(statement.body) for statement in block if isinstance(statement, ir.Labelled))
    return {statement.container.name for statement in block if isinstance(statement, ir.Allocate)}.union(*inner)


class _Move(NamedTuple):
    """Where a memory's elements go. Unless there is a container to allocate, the result is an argument."""

    name: str
    order: tuple[int, ...]
    container: ir.Container | None

    def place(self, index: tuple[Poly, ...]) -> tuple[Poly, ...]:
        return tuple(index[axis] for axis in self.order)


def _moved(block: ir.Block, moves: Mapping[str, _Move]) -> ir.Block:
    """With the elements of some containers in results."""
    result: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, ir.Allocate) and (move := moves.get(statement.container.name)):
            result += [ir.Allocate(move.container, statement.origin)] if move.container else []
            continue
        for name in moves.keys() & containers_used(statement):
            statement = moved(statement, name, moves[name].name, moves[name].place)
        result.append(map_blocks(statement, lambda inner: _moved(inner, moves)))
    return tuple(result)
