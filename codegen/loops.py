"""The loop IR: statements over flat buffers, one step away from C, and the ways to walk and rewrite them.

Lowering makes it, the passes in `passes/` rewrite it, and the printers spell it out. Its expressions are in expr.py.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, dataclass_transform

from codegen.expr import INT64, ONE, ZERO, Const, DType, Expr, Op, Var, cast, leaves, op
from codegen.inline_c import CFunction

_SHORT_LOOP = 8


@dataclass(frozen=True, slots=True)
class Buffer(Expr):
    """Memory that no other buffer overlaps, unless neither is written. As an expression, its address."""

    name: str
    dtype: DType
    is_queues: bool = False
    """Whether it holds queues of `dtype` instead of elements."""


@dataclass(frozen=True, slots=True)
class Load(Expr):
    """An element of a buffer; of a buffer of queues, the length of one."""

    buffer: Buffer
    offset: Expr

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return INT64 if self.buffer.is_queues else self.buffer.dtype


class ThreadNumber(Expr):
    """A count of threads, or a thread's position among them: from 0 to 2**31."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class ThreadCount(ThreadNumber):
    """How many threads this call may use."""

    dtype: DType = INT64


@dataclass_transform(frozen_default=True)
class Node:
    """Each subclass becomes a frozen dataclass, whose fields the walks below go through."""

    block_fields: ClassVar[tuple[str, ...]]
    other_fields: ClassVar[tuple[str, ...]]
    """Those that may hold expressions, which a table's many `constants` do not."""

    def __init_subclass__(cls) -> None:
        node: Any = dataclass(frozen=True)(cls)
        names = [field.name for field in fields(node) if field.name != "constants"]
        cls.block_fields = tuple(name for name in names if name in ("body", "otherwise"))
        cls.other_fields = tuple(name for name in names if name not in cls.block_fields)


class Statement(Node):
    pass


Block = tuple[Statement, ...]


class Declare(Statement):
    var: Var
    value: Expr
    mutable: bool = False


class Assign(Statement):
    """`target = value`, or `target = reduction(target, value)` in any order relative to others of its kind."""

    target: Var | Load
    value: Expr
    reduction: str | None = None

    @property
    def new_value(self) -> Expr:
        """What the target holds afterwards."""
        value = cast(self.value, self.target.dtype)
        return op(self.reduction, self.target, value) if self.reduction else value


class Allocate(Statement):
    """A buffer that lives to the end of the block. Failing to get it is the fault `on_failure`."""

    buffer: Buffer
    count: Expr
    zeroed: bool
    on_failure: Fail | None = None
    may_be_empty: bool = False
    """A count of 0 is common, and is to skip the allocator."""


class Share(Allocate):
    """A buffer that is a NumPy array, so that Python may keep views of it. Each execution gives other memory."""

    adopted: int = -1
    """The slot of an array that a call has returned, to use instead of a new one."""
    result: int = -1
    """Which of the program's results that array is."""


class Result(Statement):
    """A new row-major array that the call returns, as its result number `slot`."""

    buffer: Buffer
    slot: int
    shape: tuple[Expr, ...]
    zeroed: bool
    on_failure: Fail


class Release(Statement):
    """Ends the life of a buffer before the end of its block."""

    buffer: Buffer


class Table(Statement):
    """A buffer of constants."""

    buffer: Buffer
    constants: tuple[Any, ...]


class For(Statement):
    """From `start` to just before `stop`; `descending` says which way `step` goes."""

    var: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    descending: bool = False
    independent: bool = False
    """No iteration touches memory that another writes."""
    unroll: bool = False
    whole_vectors: bool = False
    """It is a few vectors long. GCC must not unroll it into scalars, as it would before trying to vectorise it."""
    blocked: bool = False
    """It is part of a blocked summation already."""

    @property
    def is_short(self) -> bool:
        """The C compiler unrolls such a loop, and does best by itself."""
        start, stop = self.start, self.stop
        return isinstance(start, Const) and isinstance(stop, Const) and abs(stop.value - start.value) <= _SHORT_LOOP

    @property
    def constant_trips(self) -> int | None:
        if isinstance(self.start, Const) and isinstance(self.stop, Const) and self.step == ONE:
            return max(0, int(self.stop.value - self.start.value))
        return None

    @property
    def trips(self) -> Expr:
        """How often the body runs, or once less."""
        stop = op("minimum" if self.descending else "maximum", self.stop, self.start)  # or the length could wrap round
        length = self.stop if self.start == ZERO else op("subtract", stop, self.start)
        return op("maximum", length if self.step == ONE else op("floor_divide", length, self.step), ZERO)


class Shared(Node):
    """A buffer that several threads reduce into, and how many elements it has."""

    buffer: Buffer
    count: Expr
    reduction: str


class Parallel(Statement):
    """Runs `body` for parts `begin:end` that together make `0:count`, on threads if `worthwhile`."""

    begin: Var
    end: Var
    count: Expr
    worthwhile: Expr
    body: Block
    shared: tuple[Shared, ...] = ()
    uneven: bool = False
    """Whether iterations differ in cost, so that threads should take many small parts in turn."""
    label: str = ""
    alone: Expr | None = None
    """When one thread runs all the parts, because that has proved faster."""


class Threads(Statement):
    """Runs `body` for each `var` in `0:count`, all at once."""

    var: Var
    count: Expr
    body: Block


class Call(Statement):
    """An argument that is a `Load` passes that element's address."""

    function: str
    args: tuple[Expr, ...]
    part: Expr | None = None
    """For a part of a parallel loop, its number. It is skipped if an earlier part has failed."""


class RoutineCall(Statement):
    """Calls one of the `routines` if that is `worthwhile`. If not, or if the routine declines, `otherwise` runs."""

    routine: str
    worthwhile: Expr
    threads: Expr
    layout: tuple[Expr, ...]
    """Sizes and strides, in the order that the routine reads them."""
    operands: tuple[Expr, ...]
    """Passed by address: a `Load` by that of its element."""
    otherwise: Block
    text: str = ""
    """If there is any, it is passed before the operands."""


class InlineCall(Statement):
    """Calls a user's C."""

    function: CFunction
    values: tuple[Expr, ...]
    addresses: tuple[Load, ...]


class Forever(Statement):
    body: Block


class If(Statement):
    condition: Expr
    body: Block
    otherwise: Block = ()


class Labelled(Statement):
    label: str
    body: Block


class Leave(Statement):
    """Go to the end of the enclosing `Labelled`."""

    label: str


class Fail(Statement):
    """End the call, and hand the caller a positive code and some integers."""

    code: int
    values: tuple[Expr, ...] = ()


class Poll(Statement):
    """Account for `work` operations, and end the call if a signal handler has raised."""

    work: Expr


class Push(Statement):
    queue: Load
    value: Expr


class Pop(Statement):
    var: Var
    queue: Load


class Print(Statement):
    """`printf`, with a format that fits its values: 64-bit integers and doubles."""

    format: str
    values: tuple[Expr, ...]


class Function(Node):
    name: str
    parameters: tuple[Var | Buffer, ...]
    body: Block
    label: str = ""


STRAIGHT: tuple[type, ...] = (Declare, Assign, If)
"""What the body of a vectorisable loop is made of."""
SELF_CONTAINED = (*STRAIGHT, For, Allocate, Table, Labelled, Leave, InlineCall)
"""The statements that call no routine, start no threads, and neither check anything nor listen for signals."""
_numbers = itertools.count()


def fresh_name(stem: str) -> str:
    """A name that nothing else has. Its number depends on what was compiled before, so the printers drop it."""
    return f"{stem}#fresh{next(_numbers)}"


def fresh_var(stem: str, dtype: DType = INT64) -> Var:
    return Var(fresh_name(stem), dtype)


def walk(block: Block) -> Iterator[Statement]:
    """Every statement at any depth, in order."""
    pending = list(reversed(block))
    while pending:
        yield (statement := pending.pop())
        for name in reversed(statement.block_fields):
            pending.extend(reversed(getattr(statement, name)))


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    changed = {name: change(getattr(statement, name)) for name in statement.block_fields}
    return replace(statement, **changed) if changed else statement


def map_fields(part: Any, change: Callable[[str, Any], Any]) -> Any:
    """Applies `change` to the name and the value of each field of a statement, other than its blocks."""
    olds = ((name, getattr(part, name)) for name in part.other_fields)
    changed = {name: new for name, old in olds if (new := change(name, old)) is not old}
    return replace(part, **changed) if changed else part


def rewrite(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replaces each statement by what `change` gives for it: in order, and inner statements first."""
    return tuple([new for old in block for new in change(map_blocks(old, lambda inner: rewrite(inner, change)))])


def map_expressions(part: Any, change: Callable[[Expr], Expr]) -> Any:
    """Applies `change` to each whole expression that a statement holds outside its blocks."""
    if isinstance(part, Expr):
        return change(part)
    if isinstance(part, Node):
        return map_fields(part, lambda _, inner: map_expressions(inner, change))
    return tuple([map_expressions(item, change) for item in part]) if isinstance(part, tuple) else part


def map_operations(value: Expr, change: Callable[[Op], Expr]) -> Expr:
    """Applies `change` to each operation, also in the offsets of elements, from the inside out."""
    if isinstance(value, Load):
        return Load(value.buffer, map_operations(value.offset, change))
    if isinstance(value, Op):
        return change(Op(value.name, tuple([map_operations(arg, change) for arg in value.args]), value.dtype))
    return value


def contains(block: Block, *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in walk(block))


def consists_of(block: Block, kinds: tuple[type, ...]) -> bool:
    return all(isinstance(statement, kinds) for statement in walk(block))


def is_left_early(block: Block) -> bool:
    """Whether a `Leave` in the block goes to a label outside it."""
    statements = list(walk(block))
    labels = {s.label for s in statements if isinstance(s, Labelled)}
    return any(isinstance(s, Leave) and s.label not in labels for s in statements)


def names_in(part: Any) -> Iterator[Var | Buffer]:
    """The variables and buffers that an expression mentions, or a statement outside its blocks."""
    if isinstance(part, Expr):
        for leaf in leaves(part):
            if isinstance(leaf, Load):
                yield leaf.buffer
                yield from names_in(leaf.offset)
            elif isinstance(leaf, Var | Buffer):
                yield leaf
    elif isinstance(part, Node):
        for name in part.other_fields:
            yield from names_in(getattr(part, name))
    elif isinstance(part, tuple):
        for item in part:
            yield from names_in(item)


def declared_in(block: Block) -> set[str]:
    names = set()
    for statement in walk(block):
        if isinstance(statement, Declare | For | Threads | Pop):
            names.add(statement.var.name)
        elif isinstance(statement, Allocate | Result | Table):
            names.add(statement.buffer.name)
        elif isinstance(statement, Parallel):
            names |= {statement.begin.name, statement.end.name}
    return names


def free_in(block: Block) -> list[Var | Buffer]:
    """What a block uses from outside, in order of first use."""
    inner = declared_in(block)
    used = {item.name: item for statement in walk(block) for item in names_in(statement)}
    return [item for name, item in used.items() if name not in inner]


def reductions_in(loop: For | Parallel) -> dict[str, list[Assign]]:
    """By name, the updates of each variable or buffer from outside that the loop reduces into and never reads."""
    statements = list(walk((loop,)))
    updates: dict[str, list[Assign]] = {}
    for s in statements:
        if isinstance(s, Assign) and s.reduction:
            updates.setdefault(s.target.name if isinstance(s.target, Var) else s.target.buffer.name, []).append(s)
    if not updates:
        return {}
    inner, uses = declared_in((loop,)), Counter(item.name for s in statements for item in names_in(s))
    uses.subtract(shared.buffer.name for s in statements if isinstance(s, Parallel) for shared in s.shared)
    return {name: found for name, found in updates.items() if uses[name] == len(found) and name not in inner}
