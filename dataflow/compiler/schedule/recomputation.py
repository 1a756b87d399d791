"""Recomputation: which transients to compute where they are read, instead of storing them."""

from itertools import chain

from codegen.expr import Op
from dataflow.compiler.algebra import symbols_among
from dataflow.compiler.analysis.idioms import as_matrix_product
from dataflow.compiler.analysis.work import calls_library, work
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, blocks_of
from dataflow.compiler.rewrites.forwarding import forward_stores
from dataflow.compiler.rewrites.fusion import recompute
from dataflow.compiler.rewrites.legality import RewriteContext, require
from dataflow.compiler.schedule.fusion import growing_limits, is_routine_idiom
from dataflow.compiler.schedule.indexed import IndexedBlock
from dataflow.dtypes import ScheduleType

_MOST_RECOMPUTED = 48
"""Operations, over all further uses, that cost less than writing a value to memory and reading it back."""
_MOST_BROADCAST = 3
"""Operations that cost no more than loading a value from the cache."""
_MOST_STATEMENTS = 400


def recompute_cheap_maps(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Inline each map that fills a transient into the readers of that, if this is cheaper than storing it."""
    indexed = IndexedBlock(block, context)
    waiting = list(range(len(block)))
    for limit in growing_limits(block, _MOST_STATEMENTS):
        waiting, positions = [], waiting
        for position in positions:
            match indexed.slots[position]:
                case (ir.Map() as producer,) if len(producer.body) > limit and limit < _MOST_STATEMENTS:
                    waiting.append(position)
                case (ir.Map() as producer,):
                    _inline(producer, position, indexed)
    return indexed.block


def _inline(producer: ir.Map, position: int, indexed: IndexedBlock) -> None:
    context, summary = indexed.context, indexed.context.summaries.of(producer)
    if len(summary.written) != 1 or (name := min(summary.written)) not in indexed.transients:
        return
    first, *readers = indexed.users[name]

    def is_written(container: str) -> bool:
        return bool(indexed.writers(container, position + 1, readers[-1]))

    if first != position or not readers or is_written(name):
        return
    last = indexed.slots[readers[-1]][-1]
    place = name_of(last.origin) if isinstance(last, ir.Map) else "what reads it"
    with context.trying("recompute", subject := f"{ir.user_name(name)!r} in {place}"):
        consumers = [indexed.slots[at] for at in readers]
        old = tuple(chain.from_iterable(consumers))
        _require_cheap(producer, old, name, context)
        inlined = recompute(producer, consumers, is_written, context)
        # Neighbouring elements have much of their work in common.
        new = [tuple(context.within(s, forward_stores) for s in block) for block in inlined]
        products = sum(_count_products(block, context) for block in new)
        require(products >= _count_products(old, context), "one has a faster loop of its own")
        for at, block in (*zip(readers, new, strict=True), (position, ())):
            indexed.put(at, block)
        indexed.remove_allocation(name)
        context.note("recompute", subject, "that is cheaper than storing it")


def _count_products(block: ir.Block, context: RewriteContext) -> int:
    """Inlining must not spoil a matrix product, which has a routine. Spoiling a copy is no loss."""
    return sum(isinstance(s, ir.Map) and as_matrix_product(s, context.containers) is not None for s in block)


def _require_cheap(producer: ir.Map, readers: ir.Block, name: str, context: RewriteContext) -> None:
    nests = [nest for nest in (producer, *readers) if isinstance(nest, ir.Map)]
    require(all(nest.schedule is ScheduleType.Default for nest in nests), "a schedule was set")
    require(not is_routine_idiom(producer, context), "one has a faster loop of its own")
    uses = [use for reader in readers for use in dict.fromkeys(_reads(reader, name, ()))]
    cost = work((), producer.body).value or _MOST_RECOMPUTED + 1
    repeated = any(
        not set(axes) <= symbols_among(*element.index) or len(axes) > len(producer.axes) for element, axes in uses
    )
    is_trivial = cost <= _MOST_BROADCAST and not context.accesses(producer.body).read
    is_factor = len(readers) == 1 and _count_products((readers[0],), context) and _only_scales(producer)
    require(is_trivial or is_factor or not repeated, "each element is used many times")
    is_cheap = cost * (len(uses) - 1) <= _MOST_RECOMPUTED and not any(
        isinstance(s, ir.Let | ir.Store) and calls_library(s.value) for s in producer.body
    )
    require(is_trivial or is_cheap or len(uses) == 1, "it costs more than storing it")
    require(len(producer.body) * len(uses) <= _MOST_STATEMENTS, "the body would grow too long")


def _only_scales(producer: ir.Map) -> bool:
    """Whether it only multiplies or negates an array. A matrix product's routine does that at no cost."""
    match producer.body:
        case (ir.Load(), ir.Store(_, Op("multiply" | "negative"))) | (ir.Load(), ir.Let(_, Op("multiply")), ir.Store()):
            return True
    return False


def _reads(statement: ir.Statement, name: str, around: tuple[str, ...]) -> list[tuple[ir.Element, tuple[str, ...]]]:
    """Each element of a container that a statement loads, with the counters of the loops around the load."""
    if isinstance(statement, ir.Load):
        return [(statement.source, around)] if statement.source.container == name else []
    inner = (*around, *(axis for axis, _ in axes_of(statement)), *["@repeat"] * isinstance(statement, ir.Repeat))
    return [found for block in blocks_of(statement) for part in block for found in _reads(part, name, inner)]
