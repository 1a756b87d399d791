"""The context of a rewrite, and the legality checks. Each `require_` raises `Refusal` unless it finds a proof."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from codegen.expr import DType, rounds
from dataflow.compiler.algebra import Facts, Poly
from dataflow.compiler.analysis.dependences import AccessSummary, Axes
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.analysis.summaries import Summaries
from dataflow.compiler.explanation import Explanation
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir import traversal
from dataflow.compiler.ir.affine import argument_facts, assuming, facts_after, inside
from dataflow.compiler.ir.renaming import container_of, containers_used, with_new_names
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import Exits, blocks_of, containers_of, walk
from dataflow.compiler.options import Options

_MOST_CACHED = 256
_NO_PROGRAM = ir.Program("", (), (), ())


class Refusal(ValueError):
    """A rewrite does not apply. The message says why."""


def require(condition: object, reason: str) -> None:
    """Refuse, with this reason, unless the condition holds."""
    if not condition:
        raise Refusal(reason)


def quoted(name: str) -> str:
    """A container's or a symbol's name, for a reason."""
    return repr(ir.user_name(name))


@dataclass(frozen=True)
class RewriteContext:
    """What a rewrite knows besides the code that it changes. Only `facts` differs from place to place."""

    facts: Facts
    """The inequalities that hold here, from the loops and branches around and the checks before."""
    containers: dict[str, ir.Container]
    """Of the whole program, by name. A rewrite that makes one adds it."""
    pinned: set[str] = field(default_factory=set)
    """The containers whose layout must stay as it is."""
    numbers: Iterator[int] = field(default_factory=itertools.count)
    observed: frozenset[str] = frozenset()
    """The containers that the caller still sees after a failure."""
    program: ir.Program = _NO_PROGRAM
    """For its arguments and symbols. Its body is as it was before the first pass."""
    options: Options = field(default_factory=Options)
    log: Explanation = field(default_factory=Explanation)
    access_cache: dict[tuple[int, ...], AccessSummary] = field(default_factory=dict)
    summaries: Summaries = field(default_factory=Summaries)
    exits: Exits = field(default_factory=Exits)

    @staticmethod
    def of(program: ir.Program) -> RewriteContext:
        """The context at the start of a program."""
        observed = frozenset(one.name for one in program.arguments if not is_result(one.name))
        facts, numbers = argument_facts(program), unused_numbers(program.body)
        context = RewriteContext(facts, containers_of(program), numbers=numbers, observed=observed, program=program)
        context.declare(program.body)
        return context

    def inside(self, loop: ir.Statement) -> RewriteContext:
        return replace(self, facts=inside(loop, self.facts))

    def after(self, statement: ir.Statement) -> RewriteContext:
        facts = facts_after(statement, self.facts)
        return self if facts is self.facts else replace(self, facts=facts)

    def along(self, block: ir.Block) -> Iterator[tuple[ir.Statement, RewriteContext]]:
        """Each statement of a block, with the context in front of it."""
        context = self
        for statement in block:
            yield statement, context
            context = context.after(statement)

    def within(self, statement: ir.Statement, change: Callable[[ir.Block, RewriteContext], ir.Block]) -> ir.Statement:
        """The statement with `change` applied to each of its blocks, given the facts that hold inside that block."""
        if not blocks_of(statement):
            return statement
        if not isinstance(statement, ir.Branch):
            return traversal.map_blocks(statement, lambda block: change(block, self.inside(statement)))
        arms = [
            change(arm, replace(self, facts=assuming(self.facts, statement.condition, holds))) if arm else ()
            for arm, holds in ((statement.body, True), (statement.otherwise, False))
        ]
        return ir.Branch(statement.condition, *arms)

    def rewrite(self, block: ir.Block, change: Callable[[ir.Statement, RewriteContext], ir.Block]) -> ir.Block:
        """Replace each statement, at any depth and inner ones first, by the statements that `change` gives for it."""
        result: list[ir.Statement] = []
        for statement, here in self.along(block):
            result += change(here.within(statement, lambda part, inner: inner.rewrite(part, change)), here)
        return tuple(result)

    def note(self, action: str, subject: str, reason: str, applied: bool = True) -> None:
        """Record a decision for `explain`."""
        self.log.note(action, subject, reason, applied)

    @contextmanager
    def trying(self, action: str, subject: str) -> Iterator[None]:
        """A `Refusal` inside the `with` block ends that block, and is recorded for `explain`."""
        try:
            yield
        except Refusal as refusal:
            self.note(action, subject, str(refusal), applied=False)

    def fresh(self, name: str) -> str:
        """A name that the program does not use yet, and that reads as `name` in messages."""
        return f"{ir.user_name(name)}@new{next(self.numbers)}"

    def new_array(self, name: str, dtype: DType, shape: tuple[Poly, ...], **details: Any) -> ir.Container:
        """A row-major transient under a fresh name. `details` are further fields of the container."""
        new = ir.Container(self.fresh(name), dtype, shape, ir.row_major(shape), **details)
        self.containers[new.name] = new
        return new

    def copy_of(self, block: ir.Block) -> ir.Block:
        """A copy of the block in which all that it declares has a new name."""
        copy = with_new_names(block, self.fresh)
        self.declare(copy)
        return copy

    def declare(self, block: ir.Block) -> None:
        """Take note of containers that are new, or spelled anew. Those that a routine or the caller sees stay put."""
        for statement in walk(block):
            if isinstance(statement, ir.Allocate):
                self.containers[statement.container.name] = statement.container
            if statement.is_opaque:
                self.pinned.update(containers_used(statement))
            elif isinstance(statement, ir.Allocate) and statement.container.role == "result":
                self.pinned.add(statement.container.name)

    def accesses(self, block: ir.Block) -> AccessSummary:
        """What the block reads and writes, for dependence analysis. Cached, since rewrites ask again and again."""
        key = tuple(map(id, block))  # a summary keeps its statements alive, so their identities are not reused
        if key not in self.access_cache:
            if len(self.access_cache) > _MOST_CACHED:
                self.access_cache.clear()
            self.access_cache[key] = AccessSummary(block, self.containers)
        return self.access_cache[key]


Pass = Callable[[ir.Block, RewriteContext], ir.Block]
"""Takes the body of a program, and gives one that does the same. `compiler/pipeline.py` lists them."""


def unused_numbers(block: ir.Block) -> Iterator[int]:
    """For `RewriteContext.fresh`, in a program that may have been transformed before."""
    statements = tuple(walk(block))
    names = names_declared(statements) | {axis for statement in statements for axis, _ in traversal.axes_of(statement)}
    return itertools.count(max((int(n) + 1 for n in re.findall(r"@new(\d+)", " ".join(names))), default=0))


def names_declared(block: ir.Block) -> set[str]:
    """The symbols and containers that a block makes visible to what follows it."""
    return {s.container.name if isinstance(s, ir.Allocate) else traversal.bound_by(s) or "" for s in block} - {""}


def names_used(body: AccessSummary) -> set[str]:
    return body.outside.union(*map(traversal.symbols_used, body.statements))


def lists_walked(nest: ir.Map, context: RewriteContext) -> set[str]:
    """The lists of active blocks that a map over a sparse field visits. They tie it to its present axes."""
    return {name for s in nest.body if (name := container_of(s)) and context.containers[name].role == "list"}


def require_no_list(nest: ir.Map, context: RewriteContext) -> None:
    require(not lists_walked(nest, context), "it walks a list of active blocks")


def _masks_needed(body: AccessSummary) -> set[str]:
    return {mask for name in body.shared if (pages := body.containers[name].pages) for mask in pages.masks}


def require_no_exit(block: ir.Block, context: RewriteContext) -> None:
    """No `Leave` in the block jumps out of it."""
    require(not any(map(context.exits.of, block)), "it can be left early")


def require_commute(first: ir.Block, second: ir.Block, context: RewriteContext, may_fail_early: bool = False) -> None:
    """The two blocks may run in either order. With `may_fail_early`, even if that makes a check fail sooner."""
    a, b = context.accesses(first), context.accesses(second)
    require_no_exit((*first, *second), context)
    needed = sorted(names_declared(first) & names_used(b))
    require(not needed, f"{ir.user_name(''.join(needed[:1]))!r} is needed after it is made")
    require(not (a.has_ordered_effects and b.has_ordered_effects), "both print or use streams, which keep their order")
    # An access may only be safe because a check before it has passed.
    require(not a.may_fail, "a check must come first")
    if not may_fail_early:
        require_same_failure(first, second, context)
    activates = not (_masks_needed(a).isdisjoint(b.shared) and _masks_needed(b).isdisjoint(a.shared))
    require(not activates, "a store needs its block to be active")
    if (name := a.overlaps(b, context.facts)) is not None:
        raise Refusal(f"both may touch the same element of {ir.user_name(name)!r}")


def require_independent(axes: Axes, body: ir.Block, context: RewriteContext, reductions: bool = True) -> None:
    """No two iterations touch one element, one of them writing it; unless both reduce, and `reductions` allows it."""
    accesses = context.accesses(body)
    require_no_exit(body, context)
    require(not accesses.has_ordered_effects, "it prints or uses a stream, which keep their order")
    for dependence in accesses.all_dependences(axes, context.facts):
        name = ir.user_name(dependence.first.element.container)
        require(reductions and dependence.kind == "reduction", f"two iterations may touch the same element of {name!r}")


def require_independent_lanes(nest: ir.Map, context: RewriteContext) -> None:
    """The map's last axis steps by 1, and its iterations may run side by side."""
    name, span = nest.axes[-1]
    require(span.step == 1, f"{ir.user_name(name)} does not step by 1")
    require_independent(nest.axes[-1:], nest.body, context.inside(replace(nest, axes=nest.axes[:-1])))


def require_same_iteration(axes: Axes, first: ir.Block, second: ir.Block, context: RewriteContext) -> None:
    """Each dependence between two bodies over these axes stays within one iteration, or is a reduction."""
    a, b = context.accesses(first), context.accesses(second)
    require(not (a.has_ordered_effects and b.has_ordered_effects), "both print or use streams, which keep their order")
    for one, other in ((a, b), (b, a)):
        for dependence in one.all_dependences(axes, context.facts, other):
            name, reduction = dependence.first.element.container, dependence.first.reduction
            may_interleave = dependence.kind == "reduction"
            if may_interleave and rounds(reduction, context.containers[name].dtype):
                # Two sums may mix their terms. Element-wise updates round one after the other.
                may_interleave = all(any(body.about(name).all_dependences(axes, context.facts)) for body in (a, b))
            require(may_interleave, f"an element of {ir.user_name(name)!r} may pass from one iteration to another")


def require_same_failure(first: ir.Block, second: ir.Block, context: RewriteContext) -> None:
    """The two blocks may be interleaved or swapped without changing what the caller finds if one of them fails."""
    ours, theirs = ([context.summaries.of(statement) for statement in block] for block in (first, second))
    for failing, writing in ((ours, theirs), (theirs, ours)):
        if any(one.may_fail for one in failing):
            is_unseen = all(context.observed.isdisjoint(one.written) for one in writing)
            require(is_unseen, "one may fail, and the caller would see how far the other had got")


def require_swappable(nest: ir.Map, outer: int, inner: int, context: RewriteContext) -> None:
    """No dependence runs forwards along one of the axes and backwards along the other."""
    accesses = context.accesses(nest.body)
    require(not accesses.has_ordered_effects, "it prints or uses a stream, which keep their order")
    for dependence in accesses.dependences(nest.axes, outer, context.facts, crossing=inner):
        name = ir.user_name(dependence.first.element.container)
        require(dependence.kind != "order", f"a dependence through {name!r} would be reversed")


def require_written_first(block: ir.Block, name: str, context: RewriteContext) -> None:
    """The container is dead on entry: the block reads no element that it has not written before."""
    flow = Flow(block, context.containers[name], context.facts)
    require(not flow.reads_old_values, f"{ir.user_name(name)!r} may be read before it is written")
