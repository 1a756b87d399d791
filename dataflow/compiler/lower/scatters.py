"""Scatter parallelisation: runs `out[at[i]] = value[i]` on threads, so that the last store to an element still wins.

Each scheme rewrites a map into maps that are free of races. A pure scatter writes nothing but such elements, and reads
none of them. Any other is first split into a pure scatter and the rest.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from codegen.expr import BOOL, FALSE, INT64, TRUE, DType, Expr, Var, all_of, cast, folded, integer, leaves, op
from dataflow.compiler.algebra import ZERO, Facts, Poly, Span, as_poly, maximum, minimum, multiplied, total, var
from dataflow.compiler.analysis.dependences import AccessSummary, Axes
from dataflow.compiler.analysis.work import work
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir import traversal
from dataflow.compiler.ir.affine import less, non_negative
from dataflow.compiler.ir.traversal import axes_of, blocks_of, map_blocks, replace_each, walk, without
from dataflow.compiler.lower.lists import as_listed
from dataflow.compiler.rewrites.dead_code import remove_stores_to
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.schedule.threads import surplus_of, threading
from dataflow.dtypes import ScheduleType


def parallelise_scatters(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Put a scheme for a few threads in front of each scatter. Legal if the map never reads what it scatters to.

    map i: out[at[i]] = f(i)   ->   if it pays: map part: for i: if at[i] is in part: out[at[i]] = f(i)
                                    else: the map as it was
    """
    return _ForCpu(context).block(block, context)


def is_scheme(statement: ir.Statement) -> bool:
    """Whether it is a choice that `parallelise_scatters` has made."""
    return isinstance(statement, ir.Branch) and ir.ThreadCount() in leaves(statement.condition)


class Scatters(ABC):
    """Finds the scatters that are not yet inside a parallel map. A subclass chooses the schemes for its machine."""

    def __init__(self, context: RewriteContext) -> None:
        self.containers, self.machine = context.containers, context.options.machine
        self._fresh, self._copy, self._new_array = context.fresh, context.copy_of, context.new_array

    @abstractmethod
    def is_parallel(self, nest: ir.Map, facts: Facts) -> bool:
        """Whether lowering will share the map out as it stands."""

    @abstractmethod
    def replacement(self, nest: ir.Map, body: AccessSummary, context: RewriteContext) -> ir.Statement | None:
        """What runs in place of a scatter, if a scheme suits it."""

    def block(self, block: ir.Block, context: RewriteContext) -> ir.Block:
        if not _holds_scatter(block, context):
            return block
        return tuple(self._statement(statement, here) for statement, here in context.along(block))

    def _statement(self, statement: ir.Statement, context: RewriteContext) -> ir.Statement:
        if isinstance(statement, ir.Map) and (body := self._scattering(statement, context.facts)):
            return self.replacement(statement, body, context) or self._inside(statement, context)
        return self._inside(statement, context)

    def _inside(self, statement: ir.Statement, context: RewriteContext) -> ir.Statement:
        """With schemes for the scatters within it, unless threads already run those."""
        if isinstance(statement, ir.Map) and (
            not _holds_scatter(statement.body, context) or self.is_parallel(statement, context.facts)
        ):
            return statement
        return context.within(statement, self.block)

    def _scattering(self, nest: ir.Map, facts: Facts) -> AccessSummary | None:
        """The map's body, if the order of its scattered stores may matter."""
        if nest.is_sequential or nest.disjoint or as_listed(nest, self.containers):
            return None
        body = AccessSummary(nest.body, self.containers)
        names = sorted(body.scattered - body.marked)
        if not names or body.has_ordered_effects or not _is_box(nest.axes, {name for name, _ in nest.axes}):
            return None
        return body if any(any(body.about(name).all_dependences(nest.axes, facts)) for name in names) else None

    def _is_pure(self, body: AccessSummary) -> bool:
        return body.shared == body.scattered and all(self.containers[name].pages is None for name in body.shared)

    def _positions_only(self, block: ir.Block, body: AccessSummary, change: Callable[[ir.Store], ir.Block]) -> ir.Block:
        """With other statements for the scattered stores, and without what only the stored values needed."""
        block = eliminate_dead_values(with_stores(block, body, change), loads_too=True)
        unread = body.private - {s.source.container for s in walk(block) if isinstance(s, ir.Load)}
        return eliminate_dead_values(remove_stores_to(block, unread), loads_too=True)

    def _allocated(self, name: str, dtype: DType, shape: tuple[Poly, ...]) -> ir.Allocate:
        """An array that starts with any contents; without a shape, a cell that starts at 0."""
        container = self._new_array(name, dtype, shape, kind="array" if shape else "cell")
        return ir.Allocate(container, ir.Origin("working memory for a scatter"), zeroed=not shape)

    def _logged(
        self, nest: ir.Map, body: AccessSummary, most: int, facts: Facts, replayed: Callable[[ir.Map], ir.Block]
    ) -> ir.Block | None:
        """The map writes its scattered stores to a log, a stretch at a time, and a pure scatter then makes them.

        None unless what is left of the map is parallel, and the loops around the stores have a fixed length.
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
        per_row = multiplied(maximum(1, one.steps) for one in spans)
        length = minimum(maximum(1, as_poly(most) // per_row), maximum(1, span.steps))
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

        logging, replay = split(nest.body, ((position_in(name, one), var(rows)), *_slots(others)), True)
        rest = replace(nest, axes=((name, one), *others), body=logging)
        (scatter,) = self._copy((replace(rest, body=replay),))
        assert isinstance(scatter, ir.Map)
        if not self.is_parallel(rest, facts):
            return None
        return ir.Let(rows, ir.Index(length)), ir.Loop(stretch, stretches, (*logs, rest, *replayed(scatter)))

    def _entry(
        self, store: ir.Store, slots: Sequence[tuple[Poly, Poly]], is_sure: bool, logs: list[ir.Allocate]
    ) -> tuple[ir.Block, ir.Block]:
        """What writes a store to the log, and what makes it from there."""
        slot, shape = zip(*slots, strict=True)

        def column(value: Expr, zeroed: bool = False) -> tuple[ir.Store, ir.Load]:
            logs.append(log := replace(self._allocated("log", value.dtype, shape), zeroed=zeroed))
            entry = element_at(log, *slot)
            return ir.Store(entry, value), ir.Load(self._fresh("logged"), entry, value.dtype)

        moving = {at: column(ir.Index(at)) for at in store.target.index if at.symbols}
        index = tuple(var(moving[at][1].name) if at in moving else at for at in store.target.index)
        writes, reads = zip(*moving.values(), column(store.value), strict=True)
        replay = (*reads, ir.Store(replace(store.target, index=index), ir.reference(reads[-1].name, reads[-1].dtype)))
        if is_sure:
            return writes, replay
        marking, asking = column(TRUE, zeroed=True)
        return (*writes, marking), (asking, ir.Branch(Var(asking.name, BOOL), replay))


class _ForCpu(Scatters):
    def is_parallel(self, nest: ir.Map, facts: Facts) -> bool:
        return threading(nest, AccessSummary(nest.body, self.containers), facts, self.machine) is not None

    def replacement(self, nest: ir.Map, body: AccessSummary, context: RewriteContext) -> ir.Statement | None:
        surplus = surplus_of(nest, 0, self.machine)
        plan = threading(nest, body, context.facts, self.machine)
        if (plan and plan.depth == 0) or (surplus.is_constant and surplus.offset < 0):
            return None
        if self._is_pure(body):
            pays = self._dividing_pays(nest, body)
            scheme = None if pays == FALSE else self._divided(nest, body)
        else:  # one thread makes the stores, so the rest must cost much more than they do
            stores = work(nest.axes, _skeleton(nest.body, body.scattered))
            pays = _holds(work(nest.axes, nest.body) - self.machine.memory_cost * stores)
            most = self.machine.logged_at_once
            scheme = None if pays == FALSE else self._logged(nest, body, most, context.facts, _in_order)
        if scheme is None:
            return None
        reason = "so that the last store to an element wins, when that is worthwhile"
        context.note("thread", name_of(nest.origin), reason)
        enough = non_negative(surplus, *(span.steps - 1 for _, span in nest.axes))
        condition = all_of(op("greater", ir.ThreadCount(), integer(1)), enough, pays)
        return ir.Branch(condition, self._copy(scheme), (self._inside(nest, context),))

    def _dividing_pays(self, nest: ir.Map, body: AccessSummary) -> Expr:
        """Every thread finds all the positions, so the values or the stores must cost much more than that."""
        positions = self._positions_only(nest.body, body, lambda store: (replace(store, value=TRUE),))
        spare = work(nest.axes, nest.body) - 2 * work(nest.axes, positions)
        iterations = multiplied(maximum(0, span.steps) for _, span in nest.axes)
        reasons = [_holds(spare - self.machine.memory_cost * iterations)]
        if not traversal.holds_loops(nest.body):
            destinations = (self.containers[name] for name in sorted(body.shared))
            size = total(one.extent * one.dtype.itemsize for one in destinations)
            reasons.append(_holds(size - self.machine.cache_bytes(3)))
        return folded("logical_or", [reason for reason in reasons if reason != FALSE] or [FALSE])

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

        flag, kept = self._allocated("owns", BOOL, ()), self._allocated("kept", INT64, ())
        listed = self._allocated("iterations", INT64, (as_poly(self.machine.sifted_at_once),))
        finding = self._positions_only(
            nest.body, body, lambda s: (ir.Store(element_at(flag), is_owned(s.target), "maximum"),)
        )
        used = set().union(*map(traversal.symbols_used, walk(finding)))
        depth = max((n for n, (name, _) in enumerate(nest.axes) if name in used), default=0)
        outer, (name, span), inner = nest.axes[:depth], nest.axes[depth], nest.axes[depth + 1 :]
        guarded = with_stores(without(nest.body, ir.Check), body, lambda s: (ir.Branch(is_owned(s.target), (s,)),))
        sifting = (
            flag,
            *finding,
            ir.Load(mine, element_at(flag), BOOL),
            ir.Load(length, element_at(kept), INT64),
            ir.Store(element_at(listed, var(length)), ir.Index(var(name))),
            ir.Store(element_at(kept), op("add", ir.Index(var(length)), cast(Var(mine, BOOL), INT64))),
        )
        running = (
            ir.Load(name, element_at(listed, var(item)), INT64),
            *(_in_order(ir.Map(inner, guarded)) if inner else guarded),
        )
        stretches, one = _in_stretches(span, var(stretch), as_poly(self.machine.sifted_at_once))
        each = (
            kept,
            listed,
            ir.Loop(name, one, sifting),
            ir.Load(chosen, element_at(kept), INT64),
            *self._copy((ir.Loop(item, Span.of_size(var(chosen)), running),)),
        )
        share_of_work = (*edges, *_in_order(ir.Map((*outer, (stretch, stretches)), each)))
        parts = ((part, Span.of_size(var(threads))),)
        team = ir.Map(parts, share_of_work, ScheduleType.CPU_Multicore, nest.origin, disjoint=True)
        return ir.Let(threads, ir.ThreadCount()), team


def _holds_scatter(block: ir.Block, context: RewriteContext) -> bool:
    """A quick test, which spares most programs the proofs."""
    return any(isinstance(s, ir.Map) and context.accesses(s.body).scattered for s in walk(block))


def element_at(allocation: ir.Allocate, *index: Poly) -> ir.Element:
    return ir.Element(allocation.container.name, index)


def _holds(surplus: Poly) -> Expr:
    """Whether it is not negative. Only speed depends on this, so symbols are taken for sizes."""
    if all(weight < 0 for weight in surplus.terms.values()) and surplus != ZERO:
        return FALSE
    return less(-1, surplus)


def _in_order(nest: ir.Map) -> ir.Block:
    return (replace(nest, schedule=ScheduleType.Sequential),)


def _is_box(axes: Axes, varying: set[str]) -> bool:
    return all(span.step.value and span.symbols.isdisjoint(varying) for _, span in axes)


def position_in(name: str, span: Span) -> Poly:
    return (var(name) - span.first) * span.direction // (span.step * span.direction)


def _slots(axes: Axes) -> Iterator[tuple[Poly, Poly]]:
    return ((position_in(name, span), maximum(0, span.steps)) for name, span in axes)


def _in_stretches(span: Span, number: Poly, length: Poly) -> tuple[Span, Span]:
    """The numbers of the stretches that make up a range, and the range of the one with this number."""
    first = span.first + number * length * span.step
    return Span.of_size((span.steps + length - 1) // length), span.part(first, first + (length - 1) * span.step)


def with_stores(block: ir.Block, body: AccessSummary, change: Callable[[ir.Store], ir.Block]) -> ir.Block:
    """With each scattered store replaced."""
    return replace_each(block, ir.Store, lambda s: change(s) if s.target.container in body.scattered else (s,))


def _skeleton(block: ir.Block, names: set[str]) -> ir.Block:
    """Only the stores to some containers, without their values, and the statements around those."""
    trimmed = (
        replace(s, value=TRUE) if isinstance(s, ir.Store) else map_blocks(s, lambda inner: _skeleton(inner, names))
        for s in block
    )
    return tuple(s for s in trimmed if any(blocks_of(s)) or (isinstance(s, ir.Store) and s.target.container in names))
