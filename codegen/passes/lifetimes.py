"""Takes each buffer once, just before its first use, and gives it back just after its last."""

from __future__ import annotations

from dataclasses import replace

from codegen.expr import Const
from codegen.loops import Allocate, Block, For, Release, Statement, declared_in, map_blocks, names_in, walk


def shorten_lifetimes(block: Block) -> Block:
    return _shortened(_hoisted(block))


def _hoisted(block: Block) -> Block:
    """Where iterations run one after another, one buffer serves them all. Threads keep their own."""
    result: list[Statement] = []
    for given in block:
        statement = map_blocks(given, _hoisted)
        if isinstance(statement, For) and (found := _invariant_allocations(statement)):
            statement = replace(statement, body=tuple(s for s in statement.body if s not in found), independent=False)
            result += found
        result.append(statement)
    return tuple(result)


def _invariant_allocations(statement: For) -> list[Allocate]:
    found = [s for s in statement.body if isinstance(s, Allocate) and not s.zeroed and not isinstance(s.count, Const)]
    inner = declared_in((statement,)) if found else set()
    return [one for one in found if all(item.name not in inner for item in names_in((one.count, one.on_failure)))]


def _shortened(block: Block) -> Block:
    block = tuple(map_blocks(statement, _shortened) for statement in block)
    waiting = {s.buffer.name: s for s in block if isinstance(s, Allocate) and not s.buffer.is_queues}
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
