"""Kernels in which a team of threads takes an iteration, and shares out the loops inside it.

A team is one thread, a warp or a block: the host chooses when it knows the sizes. Outside the shared loops all threads
of a team compute the same values, so they take the same branches and reach the same barriers, and only one stores.
"""

from collections.abc import Callable, Iterator

from codegen import loops
from codegen.cuda import nodes
from codegen.cuda.nodes import Coordinate
from codegen.expr import INT64, ONE, ZERO, Const, Expr, Var, op
from dataflow.compiler.algebra import Facts, symbols_among
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import inside
from dataflow.compiler.ir.traversal import blocks_of, walk
from dataflow.compiler.lower.cpu import Position
from dataflow.compiler.lower.gpu.schedule import Spread, by_nearness, spread
from dataflow.compiler.lower.gpu.threads import Thread, has_terms, is_small
from dataflow.compiler.lower.values import index

LANE, LANES = Coordinate("threadIdx.x"), Coordinate("blockDim.x")
SHORTEST_SHARED = 16
"""Iterations of an inner loop."""
Ending = Callable[[dict[Var, str], loops.Block], loops.Block]
"""Takes a team's totals with their operations, and what adds them to their elements. Gives what is to run."""


class Team(Thread):
    def __init__(self, program: ir.Program, by_value: frozenset[str], resident: frozenset[str]) -> None:
        super().__init__(program, by_value, resident)
        self.together = False
        """Whether the statements at hand are run by all threads of a team alike."""
        self.own: set[str] = set()
        """The containers that every thread of a team has a copy of."""
        self.scratch: dict[str, tuple[loops.Load, Expr]] = {}
        """For each of the kernel's other containers, where this team's elements start, and how many they are."""

    def forget(self) -> None:
        """At the end of a kernel."""
        self.together, self.own, self.scratch, self.totals, self.atomics = False, set(), {}, {}, {}

    def loops_to_share(self, plan: Spread, facts: Facts) -> list[Spread]:
        """Also settles what the threads of a team keep to themselves: whatever is small, unless those loops fill it."""
        statements = list(walk(plan.body))
        small = {s.container.name for s in statements if isinstance(s, ir.Allocate) and is_small(s.container)}
        indexed = {s.target.container for s in statements if isinstance(s, ir.Store) and symbols_among(*s.target.index)}
        self.atomics, self.own = {name: self.buffer(name) for name in plan.reduced}, small - indexed
        shared = list(self.long_loops(plan.body, plan.facts_inside(facts)))
        filled = {name for one in shared for name in self.accesses(one.body).shared}
        self.own = small - (indexed & filled)
        return shared

    def long_loops(self, block: ir.Block, facts: Facts) -> Iterator[Spread]:
        """The outermost loops of an iteration that a team could share."""
        for statement in block:
            if plan := self.shareable(statement, facts):
                yield plan
            else:
                for inner in blocks_of(statement):
                    yield from self.long_loops(inner, inside(statement, facts))

    def shareable(self, nest: ir.Statement, facts: Facts) -> Spread | None:
        plan = spread(nest, self.containers, facts) if isinstance(nest, ir.Map | ir.Loop) else None
        if plan is None or plan.is_below(SHORTEST_SHARED):
            return None
        body, targets = self.accesses(plan.body), self.fixed_targets(plan.axes, plan.body, plan.reduced)
        if not all(is_small(self.containers[name]) for name in body.private):
            return None
        # Each thread has its own copy of a variable, which only a reduction can bring together again.
        needing_totals = (plan.reduced - self.atomics.keys()) | {name for name in body.shared if name in self.own}
        return plan if all(use.element in targets for name in needing_totals for use in body.uses[name]) else None

    def statement(self, statement: ir.Statement, place: Position) -> Iterator[loops.Statement]:
        if isinstance(statement, ir.Allocate) and statement.container.name in self.scratch:
            yield from self.in_scratch(statement)
        elif self.together and isinstance(statement, ir.Store):
            yield from self.once(statement.target, tuple(super().statement(statement, place)))
        elif self.together and (plan := self.shareable(statement, place.facts)):
            yield from self.shared_loop(plan, place, ZERO, ONE)
        else:
            yield from super().statement(statement, place)

    def in_scratch(self, allocation: ir.Allocate) -> Iterator[loops.Statement]:
        buffer, (start, length) = self.buffer(allocation.container.name), self.scratch[allocation.container.name]
        yield nodes.Alias(buffer, length, False, start=start)
        if allocation.zeroed:
            at = Var(self.fresh("at"), INT64)
            store = loops.Assign(loops.Load(buffer, at), Const(0, buffer.dtype))
            clearing = loops.For(at, LANE, length, LANES, (store,))
            yield from (nodes.Wait(LANES), clearing, nodes.Wait(LANES)) if self.together else (clearing,)

    def once(self, target: ir.Element, store: loops.Block) -> loops.Block:
        """The others must have read the old value before, and must see the new one after."""
        if target.container in self.own:
            return store
        by_the_first = loops.If(op("equal", LANE, ZERO), store)
        return (by_the_first,) if target in self.totals else (nodes.Wait(LANES), by_the_first, nodes.Wait(LANES))

    def shared_loop(
        self, plan: Spread, place: Position, piece: Expr, pieces: Expr, ending: Ending = lambda _, updates: updates
    ) -> list[loops.Statement]:
        """The team's piece of a loop. Each thread keeps totals of its own, which shuffles combine."""
        block: list[loops.Statement] = []
        found = self.fixed_targets(plan.axes, plan.body, plan.reduced)
        targets = {target: reduction for target, reduction in found.items() if target not in self.totals}
        outer, totals = self.totals, self.start_totals(targets, block)
        self.totals, self.together = outer | totals, False
        axes, number = by_nearness(plan.axes, plan.body, self.containers), Var(self.fresh("number"), INT64)
        inner = place._replace(facts=plan.facts_inside(place.facts))
        body = (*self.unravelled(number, axes), *self.block(plan.body, inner))
        straight = not any(isinstance(statement, loops.For | loops.Forever) for statement in loops.walk(body))
        first, step = op("add", op("multiply", piece, LANES), LANE), op("multiply", pieces, LANES)
        loop = nodes.Attempt((loops.For(number, first, index(plan.size), step, body, independent=straight),), LANES)
        stores = any(isinstance(s, ir.Store) and s.target not in self.totals for s in walk(plan.body))
        block += [nodes.Wait(LANES), loop, nodes.Wait(LANES)] if stores else [loop]
        self.totals, self.together = outer, True
        updates: list[loops.Statement] = []
        for target, total in totals.items():
            block.append(nodes.Combine(total, targets[target], LANES))
            update = self.once(target, (self.update(target, total, targets[target]),))
            updates.append(loops.If(has_terms(total, targets[target]), update))
        return [*block, *ending({total: targets[target] for target, total in totals.items()}, tuple(updates))]
