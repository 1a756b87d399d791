"""Takes each buffer just before its first use, and gives it back just after its last."""

from __future__ import annotations

from codegen.loops import Allocate, Block, Release, Statement, map_blocks, names_in, walk


def with_short_lives(block: Block) -> Block:
    block = tuple(map_blocks(statement, with_short_lives) for statement in block)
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
