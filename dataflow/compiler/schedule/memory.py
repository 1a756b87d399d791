"""Memory planning: where each transient lives and for how long, and which of its stores are needed."""

from contextlib import suppress
from dataclasses import replace

from dataflow.compiler.algebra import multiplied
from dataflow.compiler.analysis.idioms import as_copy
from dataflow.compiler.explanation import name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import relocated
from dataflow.compiler.ir.traversal import written_by
from dataflow.compiler.rewrites.dead_code import is_overwritten, never_read, only_stores, remove_stores_to
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.in_place import compute_in_place
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require_commute, require_written_first
from dataflow.compiler.rewrites.storage import hoist, is_movable, privatise
from dataflow.compiler.schedule.indexed import IndexedBlock

_LOOK_AHEAD = 4
"""How many later users of a container are asked whether they overwrite it."""
_MOST_SWEEPS = 4
"""Removing a store can leave another transient unread, but seldom far."""
_SMALL = 1024
"""Elements that fit on the stack, where allocating costs nothing."""


def _transients(block: ir.Block, context: RewriteContext) -> list[tuple[int, ir.Allocate, list[int]]]:
    """Each transient that the block itself allocates and uses: where, the allocation, and where its users are."""
    allocations = [(at, s) for at, s in enumerate(block) if isinstance(s, ir.Allocate)]
    users: dict[str, list[int]] = {s.container.name: [] for _, s in allocations if is_movable(s.container, context)}
    for position, statement in enumerate(block) if users else ():
        for name in context.summaries.of(statement).used & users.keys():
            users[name].append(position)
    return [(at, s, found) for at, s in allocations if (found := users.get(s.container.name))]


def contract_arrays(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Array contraction: privatise each transient that only one loop uses."""
    result = dict(enumerate(block))
    for position, allocation, users in _transients(block, context):
        if len(users) == 1 and isinstance(loop := result[users[0]], ir.Map | ir.Loop):
            with context.trying("shrink", what := quoted(allocation.container.name)):
                result[users[0]] = loop = privatise(allocation, loop, context)
                del result[position]
                assert isinstance(loop.body[0], ir.Allocate)
                size = ir.in_user_names(multiplied(loop.body[0].container.shape))
                context.note("shrink", what, f"each iteration needs only {size} element{'s' * (size != 1)} of its own")
    return tuple(result.values())


def place_in_results(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Compute transients in place, last one first, so that a chain of them ends up in its final result's memory."""
    indexed = IndexedBlock(block, context)
    for name in reversed(list(indexed.transients)):
        if len(found := indexed.users[name]) > 1 and any(size != 1 for size in context.containers[name].shape):
            with suppress(Refusal):
                first, last = found[0], found[-1]
                indexed.put_between(first, last, compute_in_place(indexed.between(first, last), name, context))
                indexed.remove_allocation(name)
                context.note("place", quoted(name), "it is built in the memory that its values end up in")
    return indexed.block


def copy_out_early(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Live-range shortening: a copy out of a transient moves up to its previous user, to free its memory sooner."""
    indexed = IndexedBlock(block, context)
    for name in list(indexed.transients):
        if len(indexed.users[name]) < 2:
            continue
        previous, last = indexed.users[name][-2:]
        if last == previous + 1 or not isinstance(copy := indexed.slots[last][0], ir.Map):
            continue
        if (found := as_copy(copy, context.containers)) is not None and found.source.container == name:
            with suppress(Refusal):
                require_commute(between := indexed.between(previous + 1, last - 1), (copy,), context)
                indexed.put_between(previous + 1, last, (copy, *between))
    return indexed.block


def eliminate_unread_stores(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Dead-store elimination: drop the transients that nothing reads, and all the work that only feeds them."""
    for _ in range(_MOST_SWEEPS):
        block = eliminate_dead_values(block, loads_too=True)
        dead = never_read(block, context)
        for name in sorted(name for name in dead & written_by(block) if context.containers[name].kind != "cell"):
            context.note("remove", f"the stores to {quoted(name)}", "nothing reads them")
        block = remove_stores_to(block, dead)
        if not dead:
            break
    return block


def eliminate_overwritten_stores(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Dead-store elimination: drop a map's stores that are overwritten unread, and the map if that is all it does."""
    kept: list[ir.Statement] = []
    users: dict[str, list[ir.Statement]] = {}
    for given in reversed(block):
        remains: ir.Block = (given,)
        if context.summaries.of(given).may_fail:  # then the caller would see what was to be overwritten
            for name in context.observed:
                users.pop(name, None)
        if isinstance(given, ir.Map) and (dead := _overwritten_outputs(given, users, context)):
            names = ", ".join(map(quoted, sorted(dead)))
            context.note("remove", name_of(given.origin), f"all that it writes of {names} is overwritten")
            remains = eliminate_dead_values(remove_stores_to(remains, dead), loads_too=True)
        for statement in remains:
            if context.exits.of(statement):
                users.clear()
            summary = context.summaries.of(statement)
            for name in summary.used - context.observed if summary.may_fail else summary.used:
                users[name] = [statement, *users.get(name, ())][:_LOOK_AHEAD]
            kept.append(statement)
    return tuple(reversed(kept))


def _overwritten_outputs(nest: ir.Map, users: dict[str, list[ir.Statement]], context: RewriteContext) -> set[str]:
    accesses = context.accesses((nest,))
    if accesses.has_ordered_effects:
        return set()
    dead = {name for name in sorted(accesses.shared & users.keys()) if is_overwritten(nest, name, users[name], context)}
    goes_whole = dead == accesses.shared and only_stores(nest, context.summaries, context.exits)
    return dead if goes_whole else dead - accesses.read


def elide_zeroing(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Do not clear a transient of which each element is written before it is read."""
    result = list(block)
    for position, allocation, users in _transients(block, context):
        if allocation.zeroed:
            with suppress(Refusal):
                require_written_first(tuple(block[at] for at in users), allocation.container.name, context)
                result[position] = replace(allocation, zeroed=False)
    return tuple(result)


def reuse_buffers(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Buffer reuse: a transient takes the memory of an earlier one of its shape and type that is no longer live."""
    result = dict(enumerate(block))
    buffers: dict[object, list[tuple[int, str]]] = {}
    """By type and layout: the position of each one's last user so far, and its name."""
    for position, allocation, users in sorted(_transients(block, context), key=lambda found: found[2][0]):
        container = allocation.container
        if all(size == 1 for size in container.shape):
            continue
        alike, name = buffers.setdefault((container.dtype, container.shape, container.strides), []), container.name
        if not allocation.zeroed and alike and min(alike)[0] < users[0]:
            _, name = alike.pop(alike.index(min(alike)))
            for at in users:
                (result[at],) = relocated((result[at],), container.name, name, lambda index: index)
            del result[position]
            subject = f"the memory of {quoted(name)} for {quoted(container.name)}"
            context.note("reuse", subject, "they are never needed together")
        alike.append((users[-1], name))
    return tuple(result.values())


def hoist_allocations(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Move the allocations that are too large for the stack out of sequential loops."""
    result: list[ir.Statement] = []
    for loop in block:
        for position in reversed(range(len(loop.body))) if isinstance(loop, ir.Loop | ir.Repeat) else ():
            assert isinstance(loop, ir.Loop | ir.Repeat)
            one = loop.body[position]
            if isinstance(one, ir.Allocate) and (one.container.extent.value or _SMALL + 1) > _SMALL:
                with context.trying("hoist", quoted(one.container.name)):
                    allocation, loop = hoist(loop, position)
                    result.append(allocation)
                    context.note("hoist", quoted(one.container.name), "one allocation serves all iterations")
        result.append(loop)
    return tuple(result)
