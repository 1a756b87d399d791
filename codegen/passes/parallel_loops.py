"""Moves each parallel loop into a function of its own, and deals its iterations out to threads.

Inside an OpenMP region compilers forget `restrict`; in a function's parameters they honour it. And a loop with little
work calls its function directly, without the cost of starting a team.

The code that starts a team takes longer to compile than a simple loop does. So loops that take the same types share
one launcher, which is told by number which of them to run, and loops that differ only in names are compiled once.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

from codegen import loops
from codegen.expr import BOOL, INT64, ONE, ZERO, Const, Expr, Op, Var, folded, identity, integer, op
from codegen.loops import Assign, Block, Buffer, Call, For, Function, If, Load, Parallel, Statement, Threads

_PARTS_WHEN_UNEVEN = 16
_PADDING = 64
"""Elements between two threads' copies, so that they share no cache line."""
_MERGED_BY_ONE_THREAD = 1 << 16
_BYTES_OF_COPIES, _FEWEST_COPIES = 64 << 20, 3
"""A loop takes only as many threads as have room for their copies in so many bytes, but always may have a few."""
_WHICH, _COUNT, _THREADS, _THREAD, _PART, _AT, _BEGIN, _END = (
    Var(name, INT64) for name in ("which", "count", "threads", "thread", "part", "at", "begin", "end")
)
_WORTHWHILE, _ALONE = Var("worthwhile", BOOL), Var("alone", BOOL)


class _Kind(NamedTuple):
    """All that a launcher knows about a loop."""

    operands: tuple[Var | Buffer, ...]
    """What the loop uses from outside, named by position."""
    reductions: tuple[tuple[Buffer, str], ...]
    """The operands that each thread has a copy of."""
    uneven: bool
    is_tried: bool


def outline_parallel_loops(main: Function) -> list[Function]:
    """Parallel-region outlining, with privatised reductions. Gives the functions, each before its callers.

        parallel: S(begin, end)   ->   loop(begin, end): S;   launch: on each thread, loop(its part); merge the copies

    Always legal: a `Parallel` promises that its parts are independent, but for its `shared` buffers.
    """
    launchers: dict[_Kind, tuple[str, list[Function]]] = {}  # each one's name, and the loops that it runs
    numbers: dict[Hashable, int] = {}  # each loop's position among those, by its kind and structure

    def launch(loop: Parallel) -> Statement:
        bounds = (loop.begin, loop.end)
        captured = [item for item in loops.free_in(loop.body) if item not in bounds]
        operands = {item: replace(item, name=f"arg{at}") for at, item in enumerate(captured)}
        shared = [(operands[one.buffer], one) for one in loop.shared if one.buffer in operands]
        reductions = tuple((buffer, one.reduction) for buffer, one in shared if isinstance(buffer, Buffer))
        kind = _Kind(tuple(operands.values()), reductions, loop.uneven, loop.alone is not None)
        name, bodies = launchers.setdefault(kind, (f"launch{len(launchers)}", []))
        which = numbers.setdefault((kind, _structure((*bounds, *captured, loop.body), {})), len(bodies))
        if which == len(bodies):
            bodies.append(Function(f"{name}_loop{which}", (*bounds, *captured), loop.body, loop.label))
        sizes, alone = (one.count for _, one in shared), [loop.alone] if loop.alone else []
        return Call(name, (integer(which), loop.count, loop.worthwhile, *alone, *sizes, *captured))

    main = replace(main, body=loops.rewrite(main.body, lambda s: [launch(s) if isinstance(s, Parallel) else s]))
    return [*(function for kind, launcher in launchers.items() for function in _functions(kind, *launcher)), main]


def _structure(part: Any, numbers: dict[str, int]) -> Hashable:
    """Equal for two pieces of code only if they differ in nothing but the names of variables and buffers."""
    if isinstance(part, Var | Buffer):
        return numbers.setdefault(part.name, len(numbers)), part.dtype, isinstance(part, Buffer) and part.is_queues
    if isinstance(part, Op):
        return part.name, part.dtype, *[_structure(arg, numbers) for arg in part.args]
    if isinstance(part, Const):
        return repr(part.value), part.dtype  # as numbers, 0.0 and -0.0 would be equal
    if isinstance(part, tuple):
        return tuple(_structure(item, numbers) for item in part)
    if is_dataclass(part):
        return part.__class__.__name__, *(_structure(getattr(part, one.name), numbers) for one in fields(part))
    return repr(part) if isinstance(part, float | complex) else part


def _functions(kind: _Kind, name: str, bodies: list[Function]) -> Iterator[Function]:
    yield from bodies
    arguments = (_BEGIN, _END, *kind.operands)
    several = len(bodies) > 1
    callee = f"{name}_choose" if several else bodies[0].name
    if several:
        yield Function(callee, (_WHICH, *arguments), _choice([Call(f.name, arguments) for f in bodies], 0))
    sizes = [Var(f"size{at}", INT64) for at in range(len(kind.reductions))]
    parameters = (_WHICH, _COUNT, _WORTHWHILE, *[_ALONE] * kind.is_tried, *sizes, *kind.operands)
    yield Function(name, parameters, _launcher_body(kind, sizes, callee, (_WHICH,) if several else ()))


def _choice(calls: Sequence[Call], first: int) -> Block:
    """A binary search for call number `which`."""
    if not (half := len(calls) // 2):
        return tuple(calls)
    lower, upper = _choice(calls[:half], first), _choice(calls[half:], first + half)
    return (If(op("less", _WHICH, integer(first + half)), lower, upper),)


def _launcher_body(kind: _Kind, sizes: Sequence[Var], callee: str, leading: tuple[Expr, ...]) -> Block:
    """A launcher's body. Parts go to threads in a fixed pattern and copies merge in order, so results never vary."""
    parts = op("minimum", op("multiply", _THREADS, integer(_PARTS_WHEN_UNEVEN)), _COUNT) if kind.uneven else _THREADS
    allocations: list[Statement] = []
    clearing: list[Statement] = []
    merging: list[Statement] = []
    copies: dict[Expr, Expr] = {}
    for (shared, reduction), size in zip(kind.reductions, sizes, strict=True):
        buffer, padded = Buffer(f"copies{len(copies)}", shared.dtype), op("add", size, integer(_PADDING))
        start = op("multiply", _THREAD, padded)
        own = Load(buffer, op("add", start, _AT))
        copies[shared] = Load(buffer, start)
        allocations.append(loops.Allocate(buffer, op("multiply", _THREADS, padded), zeroed=False))
        clearing.append(For(_AT, ZERO, size, ONE, (Assign(own, identity(reduction, own.dtype)),)))
        merging += _merging(Assign(Load(shared, _AT), own, reduction), size)

    part = Call(callee, (*leading, *_edges(_COUNT, parts), *(copies.get(item, item) for item in kind.operands)), _PART)
    share = (*clearing, For(_PART, _THREAD, parts, _THREADS, (part,)))
    team: Statement = Threads(_THREAD, _THREADS, share)
    if kind.is_tried:
        team = If(_ALONE, (For(_THREAD, ZERO, _THREADS, ONE, share),), (team,))
    alone = Call(callee, (*leading, ZERO, _COUNT, *kind.operands))
    return (
        loops.Declare(_THREADS, op("where", _WORTHWHILE, op("minimum", _most_threads(kind, sizes), _COUNT), ONE)),
        If(op("greater", _THREADS, ONE), (*allocations, team, *merging), (alone,)),
    )


def _most_threads(kind: _Kind, sizes: Sequence[Var]) -> Expr:
    if not sizes:
        return loops.ThreadCount()
    itemsizes = [integer(shared.dtype.itemsize) for shared, _ in kind.reductions]
    copies = [op("multiply", op("maximum", size, ZERO), each) for size, each in zip(sizes, itemsizes, strict=True)]
    fitting = op("divide", integer(_BYTES_OF_COPIES), folded("add", [ONE, *copies]))
    return op("minimum", loops.ThreadCount(), op("maximum", fitting, integer(_FEWEST_COPIES)))


def _edges(count: Expr, parts: Expr) -> tuple[Expr, Expr]:
    """Where part number `part` of `0:count` begins and ends. C's own division is far quicker to compile than `//`."""
    each = op("divide", count, parts)
    spare = op("subtract", count, op("multiply", each, parts))  # `count * part` could overflow
    begin, end = (
        op("add", op("multiply", each, at), op("divide", op("multiply", spare, at), parts))
        for at in (_PART, op("add", _PART, ONE))
    )
    return begin, end


def _merging(update: Assign, size: Var) -> Block:
    """Large copies are merged by all threads, each taking a stretch of them; otherwise more threads would be slower."""

    def stretch(begin: Expr, end: Expr) -> Block:
        return (For(_THREAD, ZERO, _THREADS, ONE, (For(_AT, begin, end, ONE, (update,)),)),)

    few = op("less", op("multiply", size, _THREADS), integer(_MERGED_BY_ONE_THREAD))
    return (If(few, stretch(ZERO, size), (Threads(_PART, _THREADS, stretch(*_edges(size, _THREADS))),)),)
