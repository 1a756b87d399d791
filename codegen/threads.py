"""Moves each parallel loop into a function of its own, and deals its iterations out to threads.

Inside an OpenMP region compilers forget `restrict`; in a function's parameters they honour it. And a loop with little
work calls its function directly, without the cost of starting a team.
"""

from __future__ import annotations

from codegen.expr import INT64, Expr, Var, identity, integer, op
from codegen.loops import (
    Allocate,
    Assign,
    Block,
    Buffer,
    Call,
    Declare,
    For,
    Function,
    If,
    Load,
    Parallel,
    Statement,
    ThreadCount,
    Threads,
    free_in,
    map_blocks,
)

_PARTS_WHEN_UNEVEN = 16
_PADDING = 64
"""Elements between two threads' copies, so that they share no cache line."""
_ZERO, _ONE = integer(0), integer(1)


def outlined(main: Function) -> list[Function]:
    """The functions of a program, `main` last."""
    functions: list[Function] = []

    def convert(block: Block) -> Block:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, Parallel):
                bounds = (statement.begin, statement.end)
                parameters = (*bounds, *(item for item in free_in(statement.body) if item not in bounds))
                functions.append(Function(f"loop{len(functions)}", parameters, statement.body, statement.label))
                result += _launch(statement, functions[-1])
            else:
                result.append(map_blocks(statement, convert))
        return tuple(result)

    body = convert(main.body)
    return [*functions, Function(main.name, main.parameters, body, main.label)]


def _launch(loop: Parallel, function: Function) -> Block:
    """Parts go to threads in a fixed pattern and copies merge in order, so a result does not vary from run to run."""
    count, threads, thread, part, at = (
        Var(f"{n}#{function.name}", INT64) for n in ("count", "threads", "thread", "part", "at")
    )
    parts = op("multiply", threads, integer(_PARTS_WHEN_UNEVEN)) if loop.uneven else threads
    allocations: list[Statement] = []
    clearing: list[Statement] = []
    merging: list[Statement] = []
    copies: dict[Expr, Expr] = {}
    for shared in loop.shared:
        buffer = Buffer(f"copies#{function.name}#{len(copies)}", shared.buffer.dtype)
        padded = op("add", shared.count, integer(_PADDING))
        start = op("multiply", thread, padded)
        own = Load(buffer, op("add", start, at))
        copies[shared.buffer] = Load(buffer, start)
        allocations.append(Allocate(buffer, op("multiply", threads, padded), zeroed=False))
        clearing.append(For(at, _ZERO, shared.count, _ONE, (Assign(own, identity(shared.reduction, own.dtype)),)))
        merging.append(For(at, _ZERO, shared.count, _ONE, (Assign(Load(shared.buffer, at), own, shared.reduction),)))

    def edge(index: Expr) -> Expr:
        return op("floor_divide", op("multiply", count, index), parts)

    captured = function.parameters[2:]
    call = Call(
        function.name, (edge(part), edge(op("add", part, _ONE)), *(copies.get(item, item) for item in captured))
    )
    together = (*allocations, Threads(thread, threads, (*clearing, For(part, thread, parts, threads, (call,)))))
    merged = (For(thread, _ZERO, threads, _ONE, tuple(merging)),) if merging else ()
    return (
        Declare(count, loop.count),
        Declare(threads, op("where", loop.worthwhile, op("minimum", ThreadCount(), count), _ONE)),
        If(op("greater", threads, _ONE), (*together, *merged), (Call(function.name, (_ZERO, count, *captured)),)),
    )
