"""Decides when buffers are allocated and freed."""

from dataclasses import replace

from codegen.expr import Const
from codegen.loops import (
    Allocate,
    Block,
    For,
    Release,
    Share,
    Statement,
    declared_in,
    map_blocks,
    names_in,
    rewrite,
    walk,
)


def hoist_allocations(block: Block) -> Block:
    """Buffer hoisting: one buffer serves all the iterations of a sequential loop. Threads keep their own.

        for i: (allocate t[n]; S)   ->   allocate t[n]; for i: S

    Legal if the size does not change in the loop, and the buffer need not start as zeros.
    """

    def convert(loop: Statement) -> Block:
        if not isinstance(loop, For) or not (found := _invariant_allocations(loop)):
            return (loop,)
        return *found, replace(loop, body=tuple(s for s in loop.body if s not in found), independent=False)

    return rewrite(block, convert)


def _invariant_allocations(statement: For) -> list[Allocate]:
    found = [s for s in statement.body if type(s) is Allocate and not s.zeroed and not isinstance(s.count, Const)]
    inner = declared_in((statement,)) if found else set()
    return [one for one in found if all(item.name not in inner for item in names_in((one.count, one.on_failure)))]


def shorten_lifetimes(block: Block) -> Block:
    """Live-range shrinking for buffers: allocate just before the first use, free after the last. Always legal.

    allocate a, b; S(a); T(b)   ->   allocate a; S(a); release a; allocate b; T(b)
    """
    block = tuple(map_blocks(statement, shorten_lifetimes) for statement in block)
    waiting = {s.buffer.name: s for s in block if type(s) is Allocate and not s.buffer.is_queues}
    waiting |= {s.buffer.name: s for s in block if isinstance(s, Share) and s.result < 0}
    if len(waiting) < 2:
        return block
    others = [s for s in block if not (isinstance(s, Allocate) and s.buffer.name in waiting)]
    uses = [sorted({item.name for s in walk((one,)) for item in names_in(s)} & waiting.keys()) for one in others]
    last = {name: position for position, names in enumerate(uses) for name in names}
    buffers = {name: allocation.buffer for name, allocation in waiting.items()}
    result: list[Statement] = []
    for position, (statement, names) in enumerate(zip(others, uses, strict=True)):
        result += [*(waiting.pop(name) for name in names if name in waiting), statement]
        result += [Release(buffers[name]) for name in names if last[name] == position and waiting]
    return tuple(result)
