"""Runs scatters such as `out[at[i]] = value[i]` in parallel, so that the last store to an element still wins.

Each scheme rewrites a map into maps that the ordinary proofs let run on threads. A pure scatter writes nothing but
such elements, and reads none of them. Any other is first split into a pure scatter and the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import count

from codegen.expr import BOOL, FALSE, INT64, TRUE, DType, Expr, Var, all_of, cast, integer, op
from codegen.loops import ThreadCount
from codegen.machine import Machine
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import ZERO, Poly, as_poly, maximum, minimum, multiplied, total, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.analysis.dependences import AccessSummary, Axes
from dataflow.compiler.analysis.work import work
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import less, non_negative
from dataflow.compiler.ir.renaming import with_new_names
from dataflow.compiler.ir.traversal import axes_of, blocks_of, holds_loops, map_blocks, symbols_used, walk, without
from dataflow.compiler.rewrites.dead_code import remove_stores_to
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.schedule.threads import IN_ORDER, surplus_of, threading
from dataflow.dtypes import ScheduleType

_FEWEST_ON_GPU, _LOGGED_AT_ONCE_ON_GPU = 64, 1 << 24
"""Iterations."""


class Scatters:
    """The schemes. They add the containers that they allocate to `containers`."""

    def __init__(self, containers: dict[str, ir.Container], machine: Machine) -> None:
        self.containers, self.machine, self.numbers = containers, machine, count()

    def on_cpu(self, nest: ir.Map, facts: Facts) -> tuple[Expr, ir.Block] | None:
        """When a scheme pays, and what then runs in place of the map."""
        if (body := self._scattering(nest, facts)) is None:
            return None
        surplus = surplus_of(nest, 0, self.machine)
        plan = threading(nest, body, facts, self.machine)
        if (plan and plan.depth == 0) or (surplus.is_constant and surplus.offset < 0):
            return None
        pays, block = self._dividing(nest, body) if self._is_pure(body) else self._logging(nest, body, facts)
        sizes = (span.steps - 1 for _, span in nest.axes)
        enough = non_negative(surplus, *sizes)
        return (
            (all_of(op("greater", ThreadCount(), integer(1)), enough, pays), block) if block and pays != FALSE else None
        )

    def on_gpu(self, nest: ir.Map, facts: Facts, spreads: Callable[[ir.Map], bool]) -> ir.Block | None:
        """What runs in place of the map. `spreads` says whether a map would run on a grid."""
        size = multiplied(span.steps for _, span in nest.axes)
        if (size.is_constant and size.offset < _FEWEST_ON_GPU) or (body := self._scattering(nest, facts)) is None:
            return None
        if self._is_pure(body):
            return self._by_last_writers(nest, body)
        return self._logged(
            nest,
            body,
            _LOGGED_AT_ONCE_ON_GPU,
            spreads,
            lambda replay: self._by_last_writers(replay, AccessSummary(replay.body, self.containers)),
        )

    def _dividing(self, nest: ir.Map, body: AccessSummary) -> tuple[Expr, ir.Block | None]:
        """Every thread finds all the positions, so the values or the stores must cost much more than that."""
        positions = self._positions_only(nest.body, body, lambda store: (replace(store, value=TRUE),))
        spare = work(nest.axes, nest.body) - 2 * work(nest.axes, positions)
        iterations = multiplied(maximum(0, span.steps) for _, span in nest.axes)
        reasons = [_holds(spare - self.machine.memory_cost * iterations)]
        if not holds_loops(nest.body):
            destinations = (self.containers[name] for name in sorted(body.shared))
            reasons.append(
                _holds(total(one.extent * one.dtype.itemsize for one in destinations) - self.machine.cache_bytes(3))
            )
        reasons = [reason for reason in reasons if reason != FALSE]
        return (reduce(partial(op, "logical_or"), reasons), self._divided(nest, body)) if reasons else (FALSE, None)

    def _logging(self, nest: ir.Map, body: AccessSummary, facts: Facts) -> tuple[Expr, ir.Block | None]:
        """The stores are made by one thread, so the rest must cost much more than they do."""
        block = self._logged(
            nest, body, self.machine.logged_at_once, lambda rest: self._is_threaded(rest, facts), _in_order
        )
        stores = work(nest.axes, _skeleton(nest.body, body.scattered))
        return _holds(work(nest.axes, nest.body) - self.machine.memory_cost * stores), block

    # The schemes

    def _divided(self, nest: ir.Map, body: AccessSummary) -> ir.Block:
        """Each thread owns a part of the destination, goes through all iterations, and runs those that store there.

        It sifts them a stretch at a time into a list, since a branch for each would be mispredicted half the time.
        """
        threads, part, stretch, item, chosen, mine, length = map(
            self._fresh, ("threads", "part", "stretch", "item", "chosen", "mine", "length")
        )
        edges: list[ir.Statement] = []
        owned: dict[str, tuple[int, Poly, Poly]] = {}
        for name in sorted(body.shared):
            shape, low, high = self.containers[name].shape, self._fresh("low"), self._fresh("high")
            indices = zip(*(use.element.index for use in body.uses[name]), strict=True)
            axis = next((n for n, at in enumerate(indices) if not body.locals.isdisjoint(at[0].symbols)), 0)
            share = shape[axis] // var(threads) + 1
            edges += [ir.Let(low, ir.Index(share * var(part))), ir.Let(high, ir.Index(var(low) + share))]
            owned[name] = axis, var(low), var(high)

        def is_owned(target: ir.Element) -> Expr:
            axis, low, high = owned[target.container]
            return non_negative(target.index[axis] - low, high - 1 - target.index[axis])

        flag, kept, listed = (
            self._allocated("owns", BOOL, ()),
            self._allocated("kept", INT64, ()),
            self._allocated("iterations", INT64, (as_poly(self.machine.sifted_at_once),)),
        )
        finding = self._positions_only(nest.body, body, lambda s: (ir.Store(_at(flag), is_owned(s.target), "maximum"),))
        used = set().union(*map(symbols_used, walk(finding)))
        depth = max((n for n, (name, _) in enumerate(nest.axes) if name in used), default=0)
        outer, (name, span), inner = nest.axes[:depth], nest.axes[depth], nest.axes[depth + 1 :]
        guarded = _with_stores(without(nest.body, ir.Check), body, lambda s: (ir.Branch(is_owned(s.target), (s,)),))
        sifting = (
            flag,
            *finding,
            ir.Load(mine, _at(flag), BOOL),
            ir.Load(length, _at(kept), INT64),
            ir.Store(_at(listed, var(length)), ir.Index(var(name))),
            ir.Store(_at(kept), op("add", ir.Index(var(length)), cast(Var(mine, BOOL), INT64))),
        )
        running = (
            ir.Load(name, _at(listed, var(item)), INT64),
            *(_in_order(ir.Map(inner, guarded)) if inner else guarded),
        )
        stretches, one = _in_stretches(span, var(stretch), as_poly(self.machine.sifted_at_once))
        each = (
            kept,
            listed,
            ir.Loop(name, one, sifting),
            ir.Load(chosen, _at(kept), INT64),
            *self._copy((ir.Loop(item, Span.of_size(var(chosen)), running),)),
        )
        share_of_work = (*edges, *_in_order(ir.Map((*outer, (stretch, stretches)), each)))
        parts = ((part, Span.of_size(var(threads))),)
        team = ir.Map(parts, share_of_work, ScheduleType.CPU_Multicore, nest.origin, disjoint=True)
        return ir.Let(threads, ThreadCount()), team

    def _by_last_writers(self, nest: ir.Map, body: AccessSummary) -> ir.Block:
        """Finds the last iteration that stores to each element, and then lets only that one store.

        Only the elements that are stored to are cleared first, so the time does not grow with the destination.
        """
        number = ZERO
        for name, span in nest.axes:
            number = number * span.steps + _position(name, span)
        writers = {name: self._allocated("writer", INT64, self.containers[name].shape) for name in sorted(body.shared)}

        def writer_of(store: ir.Store) -> ir.Element:
            return _at(writers[store.target.container], *store.target.index)

        def if_last(store: ir.Store) -> ir.Block:
            is_last = op("equal", ir.Index(var(last := self._fresh("last"))), ir.Index(number))
            return ir.Load(last, writer_of(store), INT64), ir.Branch(is_last, (store,))

        checked = without(nest.body, ir.Check)
        clearing = self._positions_only(nest.body, body, lambda s: (ir.Store(writer_of(s), integer(0)),))
        finding = self._positions_only(checked, body, lambda s: (ir.Store(writer_of(s), ir.Index(number), "maximum"),))
        storing = replace(nest, body=_with_stores(checked, body, if_last), disjoint=True)
        passes = (self._copy((replace(nest, body=block),)) for block in (clearing, finding))
        return *writers.values(), *(one for block in passes for one in block), storing

    def _logged(
        self,
        nest: ir.Map,
        body: AccessSummary,
        most: int,
        suits: Callable[[ir.Map], bool],
        replayed: Callable[[ir.Map], ir.Block],
    ) -> ir.Block | None:
        """The map writes its scattered stores to a log, a stretch at a time, and a pure scatter then makes them.

        None unless what is left of the map `suits`, and the loops around the stores have a fixed length.
        """
        (name, span), *others = nest.axes
        varying = body.locals | {axis for axis, _ in nest.axes}
        around = [s for s in walk(_skeleton(nest.body, body.scattered)) if blocks_of(s)]
        if any(isinstance(s, ir.Repeat) or not _is_box(axes_of(s), varying) for s in around):
            return None
        if not {mask for mask in body.shared if self.containers[mask].is_structure} <= body.activated:
            return None  # a block might be gone by the time of its store
        stretch, rows = self._fresh("stretch"), self._fresh("rows")
        spans = [span for _, span in (*others, *(axis for s in around for axis in axes_of(s)))]
        length = minimum(
            maximum(1, as_poly(most) // multiplied(maximum(1, one.steps) for one in spans)), maximum(1, span.steps)
        )
        stretches, one = _in_stretches(span, var(stretch), var(rows))
        logs: list[ir.Allocate] = []

        def split(block: ir.Block, slots: Sequence[tuple[Poly, Poly]], is_sure: bool) -> tuple[ir.Block, ir.Block]:
            """What logs the block's stores, and what replays them. `slots` has a position and a size for each loop."""
            logging: list[ir.Statement] = []
            replay: list[ir.Statement] = []

            def nested(inner: ir.Block, statement: ir.Statement) -> ir.Block:
                axes = axes_of(statement)
                new, again = split(inner, (*slots, *_slots(axes)), is_sure and bool(axes))
                replay.extend((ir.Map(axes, again, ScheduleType.Sequential),) if axes and again else again)
                return new

            for statement in block:
                if isinstance(statement, ir.Store) and statement.target.container in body.scattered:
                    writes, reads = self._entry(statement, slots, is_sure, logs)
                    logging += writes
                    replay += reads
                else:
                    logging.append(map_blocks(statement, lambda inner, s=statement: nested(inner, s)))  # type: ignore[misc]
            return tuple(logging), tuple(replay)

        logging, replay = split(nest.body, ((_position(name, one), var(rows)), *_slots(others)), True)
        rest = replace(nest, axes=((name, one), *others), body=logging)
        (scatter,) = self._copy((replace(rest, body=replay),))
        assert isinstance(scatter, ir.Map)
        if not suits(rest):
            return None
        return ir.Let(rows, ir.Index(length)), ir.Loop(stretch, stretches, (*logs, rest, *replayed(scatter)))

    def _entry(
        self, store: ir.Store, slots: Sequence[tuple[Poly, Poly]], is_sure: bool, logs: list[ir.Allocate]
    ) -> tuple[ir.Block, ir.Block]:
        """What writes a store to the log, and what makes it from there."""
        slot, shape = zip(*slots, strict=True)

        def column(value: Expr, zeroed: bool = False) -> tuple[ir.Store, ir.Load]:
            logs.append(log := replace(self._allocated("log", value.dtype, shape), zeroed=zeroed))
            return ir.Store(_at(log, *slot), value), ir.Load(self._fresh("logged"), _at(log, *slot), value.dtype)

        moving = {at: column(ir.Index(at)) for at in store.target.index if at.symbols}
        index = tuple(var(moving[at][1].name) if at in moving else at for at in store.target.index)
        writes, reads = zip(*moving.values(), column(store.value), strict=True)
        replay = (*reads, ir.Store(replace(store.target, index=index), ir.reference(reads[-1].name, reads[-1].dtype)))
        if is_sure:
            return writes, replay
        marking, asking = column(TRUE, zeroed=True)
        return (*writes, marking), (asking, ir.Branch(Var(asking.name, BOOL), replay))

    # What they share

    def _scattering(self, nest: ir.Map, facts: Facts) -> AccessSummary | None:
        """The map's body, if the order of its scattered stores may matter."""
        if nest.schedule in IN_ORDER or nest.disjoint:
            return None
        body = AccessSummary(nest.body, self.containers)
        names = sorted(body.scattered - body.marked)
        if not names or body.has_ordered_effects or not _is_box(nest.axes, {name for name, _ in nest.axes}):
            return None
        return body if any(any(body.about(name).all_dependences(nest.axes, facts)) for name in names) else None

    def _is_pure(self, body: AccessSummary) -> bool:
        return body.shared == body.scattered and all(self.containers[name].pages is None for name in body.shared)

    def _is_threaded(self, nest: ir.Map, facts: Facts) -> bool:
        return threading(nest, AccessSummary(nest.body, self.containers), facts, self.machine) is not None

    def _positions_only(self, block: ir.Block, body: AccessSummary, change: Callable[[ir.Store], ir.Block]) -> ir.Block:
        """With other statements for the scattered stores, and without what only the stored values needed."""
        block = eliminate_dead_values(_with_stores(block, body, change), loads_too=True)
        unread = body.private - {s.source.container for s in walk(block) if isinstance(s, ir.Load)}
        return eliminate_dead_values(remove_stores_to(block, unread), loads_too=True)

    def _fresh(self, name: str) -> str:
        return f"{ir.user_name(name)}@scatter{next(self.numbers)}"

    def _copy(self, block: ir.Block) -> ir.Block:
        block = with_new_names(block, self._fresh)
        self.containers.update((s.container.name, s.container) for s in walk(block) if isinstance(s, ir.Allocate))
        return block

    def _allocated(self, name: str, dtype: DType, shape: tuple[Poly, ...]) -> ir.Allocate:
        """An array that starts with any contents; without a shape, a cell that starts at 0."""
        container = ir.Container(self._fresh(name), dtype, shape, ir.row_major(shape), "array" if shape else "cell")
        self.containers[container.name] = container
        return ir.Allocate(container, ir.Origin("working memory for a scatter"), zeroed=not shape)


def _at(allocation: ir.Allocate, *index: Poly) -> ir.Element:
    return ir.Element(allocation.container.name, index)


def _holds(surplus: Poly) -> Expr:
    """Whether it is not negative; a constant where its signs settle that."""
    if all(weight < 0 for weight in surplus.terms.values()) and surplus != ZERO:
        return FALSE  # sizes and counts are not negative
    return less(-1, surplus)


def _in_order(nest: ir.Map) -> ir.Block:
    return (replace(nest, schedule=ScheduleType.Sequential),)


def _is_box(axes: Axes, varying: set[str]) -> bool:
    return all(span.step.value and span.symbols.isdisjoint(varying) for _, span in axes)


def _position(name: str, span: Span) -> Poly:
    return (var(name) - span.first) * span.direction // (span.step * span.direction)


def _slots(axes: Axes) -> Iterator[tuple[Poly, Poly]]:
    return ((_position(name, span), maximum(0, span.steps)) for name, span in axes)


def _in_stretches(span: Span, number: Poly, length: Poly) -> tuple[Span, Span]:
    """The numbers of the stretches that make up a range, and the range of the one with this number."""
    first, nearer = span.first + number * length * span.step, minimum if span.direction > 0 else maximum
    last = nearer(span.last, first + (length - 1) * span.step)
    return Span.of_size((span.steps + length - 1) // length), Span(first, last, span.step)


def _with_stores(block: ir.Block, body: AccessSummary, change: Callable[[ir.Store], ir.Block]) -> ir.Block:
    """With each scattered store replaced."""
    result: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, ir.Store) and statement.target.container in body.scattered:
            result += change(statement)
        else:
            result.append(map_blocks(statement, lambda inner: _with_stores(inner, body, change)))
    return tuple(result)


def _skeleton(block: ir.Block, names: set[str]) -> ir.Block:
    """Only the stores to some containers, without their values, and the statements around those."""
    trimmed = (
        replace(s, value=TRUE) if isinstance(s, ir.Store) else map_blocks(s, lambda inner: _skeleton(inner, names))
        for s in block
    )
    return tuple(s for s in trimmed if any(blocks_of(s)) or (isinstance(s, ir.Store) and s.target.container in names))
