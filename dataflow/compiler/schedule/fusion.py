"""Which maps to fuse, and which small matrix products to gather into large ones."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from dataflow.compiler.analysis.idioms import as_copy, as_matrix_product
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import holds_loops
from dataflow.compiler.rewrites.batching import batch_products
from dataflow.compiler.rewrites.fusion import common_depth, fission, fuse_deepest, move_aside
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require, require_independent
from dataflow.compiler.rewrites.loops import collapse, expand
from dataflow.compiler.rewrites.storage import save_broadcasts
from dataflow.dtypes import ScheduleType

_LOOK_BACK = 6
"""How many other maps a map is moved up past, to meet one that it can fuse with."""
_BATCH = 96
"""Rows of a matrix product that repay the packing of its other operand."""
_FEW_MAPS = 48
_FIRST_LIMIT, _MOST_STATEMENTS = 32, 600
_MOST_STREAMS = 24
"""Prefetchers follow only so many arrays at once."""


def is_routine_idiom(nest: ir.Statement, context: RewriteContext) -> bool:
    """Whether it is a matrix product or a transposing copy, for which lowering calls a tuned routine."""
    if not isinstance(nest, ir.Map):
        return False
    if len(nest.axes) == 1 and len(context.accesses(nest.body).statements) == len(nest.body):
        return False
    if as_matrix_product(nest, context.containers) is not None:
        return True
    copy = as_copy(nest, context.containers)
    return copy is not None and [s == 1 for s in copy.source.strides] != [s == 1 for s in copy.target.strides]


def gather_products(nest: ir.Map, context: RewriteContext) -> ir.Block:
    """Turn a map over small products into one product with more axes, or else into one product for each batch."""
    inner = nest.body[-1] if len(nest.body) == 2 and isinstance(nest.body[0], ir.Map) else None
    if isinstance(inner, ir.Map) and len(nest.axes) + len(inner.axes) > 2 and _only_sums(inner):
        with suppress(Refusal):
            parts = fission(nest, 1, context)
            clearing, product = (collapse(part, context) for part in parts if isinstance(part, ir.Map))
            require(as_matrix_product(product, context.containers), "it is no product as a whole")
            context.note("split", name_of(nest.origin), "its matrix products are parts of a larger one")
            return clearing, product
    for position, statement in enumerate(nest.body[:-2]):
        if isinstance(statement, ir.Allocate) and nest.schedule is ScheduleType.Default and not nest.disjoint:
            with suppress(Refusal):
                batches = batch_products(nest, position, _BATCH, context)
                context.note("batch", name_of(nest.origin), "its products with a vector make products of matrices")
                return (batches,)
    return (nest,)


def _only_sums(nest: ir.Map) -> bool:
    return any(isinstance(s, ir.Store) and s.reduction == "add" for s in nest.body[-1:]) and not holds_loops(nest.body)


def growing_limits(block: ir.Block, most: int) -> Iterator[int]:
    """For each round of merging, how long a body may get.

    A merge costs as much as the body is long, so taking a long chain one map at a time would be quadratic. In rounds,
    it is merged in short pieces first, and then those in pairs. A block of few maps takes one round.
    """
    limit = _FIRST_LIMIT if sum(isinstance(statement, ir.Map) for statement in block) > _FEW_MAPS else most
    while limit < most:
        yield limit
        limit *= 2
    yield most


def fuse_maps(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Greedy loop fusion: each map joins the nearest earlier one that shares a container with it, if it can.

    With the option `fuse_unrelated`, they need not share one.
    """
    for limit in growing_limits(block, _MOST_STATEMENTS):
        one_round = _Round(limit, context)
        for statement in block:
            one_round.append(statement)
        block = tuple(one_round.block)
        if not one_round.has_postponed:
            break
    return block


class _Round:
    """One sweep over a block. It postpones the fusions that would make a body longer than `limit`."""

    def __init__(self, limit: int, context: RewriteContext) -> None:
        self.limit, self.context = limit, context
        self.block: list[ir.Statement] = []
        self.has_postponed = False

    def append(self, statement: ir.Statement) -> None:
        self.block.append(statement)
        position: int | None = len(self.block) - 1
        while position is not None:  # what has just been fused may now join the map before it
            position = self.fuse_with_earlier(position)

    def fuse_with_earlier(self, position: int) -> int | None:
        """Returns where the fused map is, if there is one."""
        block, context = self.block, self.context
        if not isinstance(second := block[position], ir.Map):
            return None
        earlier = ((at, first) for at in reversed(range(position)) if isinstance(first := block[at], ir.Map))
        for at, first in islice(earlier, _LOOK_BACK):
            related = context.accesses(first.body).outside & context.accesses(second.body).outside
            if not related and not (context.options.fuse_unrelated and common_depth(first, second)):
                continue
            if self.limit < _length(first, second, context) <= _MOST_STATEMENTS:
                self.has_postponed = True
                return None
            with context.trying("fuse", subject := f"{name_of(first.origin)} and {name_of(second.origin)}"):
                saved, nest = _fuse_saving_broadcasts(first, second, context)
                before, after = move_aside(first, tuple(block[at + 1 : position]), second, context)
                shared = ", ".join(sorted(map(ir.user_name, related))) or "nothing"
                axes = ", ".join(ir.user_name(name) for name, _ in nest.axes)
                context.note("fuse", subject, f"they share {shared}, and only within one iteration of {axes}")
                block[at : position + 1] = (*before, *saved, nest, *after)
                return at + len(before) + len(saved)
        return None


def _length(first: ir.Map, second: ir.Map, context: RewriteContext) -> int:
    return len(context.accesses(first.body).statements) + len(context.accesses(second.body).statements)


def _require_profitable(first: ir.Map, second: ir.Map, context: RewriteContext) -> None:
    a, b = context.accesses(first.body), context.accesses(second.body)
    require(_length(first, second, context) <= _MOST_STATEMENTS, "the body would grow too long")
    streams = len(a.outside | b.outside) - len(a.shared & b.read)
    most_streams = _MOST_STREAMS * (4 if context.options.fuse_unrelated else 1)
    require(streams <= most_streams, "it would walk too many arrays at once")
    require(not any(is_routine_idiom(nest, context) for nest in (first, second)), "one has a faster loop of its own")


def _fuse_saving_broadcasts(first: ir.Map, second: ir.Map, context: RewriteContext) -> tuple[ir.Block, ir.Map]:
    """Fuse two maps. If the second overwrites a row or a column that the first broadcasts, copy that beforehand."""
    try:
        return (), _fuse_pair(first, second, context)
    except Refusal:
        if context.options.fuse_unrelated or common_depth(first, second) < max(len(first.axes), len(second.axes)):
            raise
        saved, first = save_broadcasts(first, context.accesses(second.body).shared, context)
        if not saved:
            raise
        return saved, _fuse_pair(first, second, context)


def _fuse_pair(first: ir.Map, second: ir.Map, context: RewriteContext) -> ir.Map:
    """One map for two neighbours, where that is safe and no slower."""
    _require_profitable(first, second, context)
    nest = fuse_deepest(first, second, context)
    for part in (first, second):
        try:
            require_independent(part.axes[: len(nest.axes)], expand(part, len(nest.axes)).body, context)
        except Refusal:
            raise Refusal("one of them must run in order, and would hold the other back") from None
    return nest
