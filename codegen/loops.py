"""The loop IR: statements over flat buffers, one step away from C."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from codegen.expr import INT64, Const, DType, Expr, Var, integer, leaves, op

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


@dataclass(frozen=True, slots=True)
class ThreadCount(Expr):
    """How many threads this call may use."""

    dtype: DType = INT64


class Statement:
    __slots__ = ()


Block = tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Declare(Statement):
    var: Var
    value: Expr
    mutable: bool = False


@dataclass(frozen=True, slots=True)
class Assign(Statement):
    """`target = value`, or `target = reduction(target, value)` in any order relative to others of its kind."""

    target: Var | Load
    value: Expr
    reduction: str | None = None


@dataclass(frozen=True, slots=True)
class Allocate(Statement):
    """A buffer that lives to the end of the block. Failing to get it is the fault `on_failure`."""

    buffer: Buffer
    count: Expr
    zeroed: bool
    on_failure: Fail | None = None
    rare: bool = False
    """The count is mostly 0, and then nothing is to be asked of the allocator."""


@dataclass(frozen=True, slots=True)
class Result(Statement):
    """A new row-major array that the call returns, as its result number `slot`."""

    buffer: Buffer
    slot: int
    shape: tuple[Expr, ...]
    zeroed: bool
    on_failure: Fail


@dataclass(frozen=True, slots=True)
class Release(Statement):
    """Ends the life of a buffer before the end of its block."""

    buffer: Buffer


@dataclass(frozen=True, slots=True)
class Table(Statement):
    """A buffer of constants."""

    buffer: Buffer
    values: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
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
    saturates: bool = False
    """Its last step may pass the end of the 64-bit integers, and must then stop there."""
    blocked: bool = False
    """It is part of a blocked summation already."""

    @property
    def is_short(self) -> bool:
        """The C compiler unrolls such a loop, and does best by itself."""
        start, stop = self.start, self.stop
        return isinstance(start, Const) and isinstance(stop, Const) and abs(stop.value - start.value) <= _SHORT_LOOP

    @property
    def constant_trips(self) -> int | None:
        if isinstance(self.start, Const) and isinstance(self.stop, Const) and self.step == integer(1):
            return max(0, int(self.stop.value - self.start.value))
        return None

    @property
    def trips(self) -> Expr:
        """How often the body runs, or once less."""
        stop = op("minimum" if self.descending else "maximum", self.stop, self.start)  # or the length could wrap round
        length = self.stop if self.start == integer(0) else op("subtract", stop, self.start)
        return op("maximum", length if self.step == integer(1) else op("floor_divide", length, self.step), integer(0))


@dataclass(frozen=True, slots=True)
class Shared:
    """A buffer that several threads reduce into, and how many elements it has."""

    buffer: Buffer
    count: Expr
    reduction: str


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Threads(Statement):
    """Runs `body` for each `var` in `0:count`, all at once."""

    var: Var
    count: Expr
    body: Block


@dataclass(frozen=True, slots=True)
class Call(Statement):
    """An argument that is a `Load` passes that element's address."""

    function: str
    args: tuple[Expr, ...]
    part: Expr | None = None
    """For a part of a parallel loop, its number. It is skipped if an earlier part has failed."""


@dataclass(frozen=True, slots=True)
class Offer(Statement):
    """If `worthwhile`, offers work to one of the `routines`. Unless that takes it, `otherwise` runs."""

    routine: str
    worthwhile: Expr
    threads: Expr
    layout: tuple[Expr, ...]
    """Sizes and strides, in the order that the routine reads them."""
    operands: tuple[Expr, ...]
    """Passed by address: a `Load` by that of its element."""
    otherwise: Block


@dataclass(frozen=True, slots=True)
class Forever(Statement):
    body: Block


@dataclass(frozen=True, slots=True)
class If(Statement):
    condition: Expr
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True, slots=True)
class Labelled(Statement):
    label: str
    body: Block


@dataclass(frozen=True, slots=True)
class Leave(Statement):
    """Go to the end of the enclosing `Labelled`."""

    label: str


@dataclass(frozen=True, slots=True)
class Fail(Statement):
    """End the call, and hand the caller a positive code and some integers."""

    code: int
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True, slots=True)
class Poll(Statement):
    """Account for `work` operations, and end the call if a signal handler has raised."""

    work: Expr


@dataclass(frozen=True, slots=True)
class Push(Statement):
    queue: Load
    value: Expr


@dataclass(frozen=True, slots=True)
class Pop(Statement):
    var: Var
    queue: Load


@dataclass(frozen=True, slots=True)
class Print(Statement):
    """`printf`, with a format that fits its values: 64-bit integers and doubles."""

    format: str
    values: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    parameters: tuple[Var | Buffer, ...]
    body: Block
    label: str = ""


_FIELDS: dict[type, tuple[tuple[str, ...], tuple[str, ...]]] = {}


def _field_names(part: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The fields of a statement that hold blocks, and the others."""
    if (kind := type(part)) not in _FIELDS:
        names = [field.name for field in fields(part)]
        blocks = tuple(name for name in names if name in ("body", "otherwise"))
        _FIELDS[kind] = blocks, tuple(name for name in names if name not in blocks)
    return _FIELDS[kind]


def walk(block: Block) -> Iterator[Statement]:
    """Every statement at any depth, in order."""
    pending = list(reversed(block))
    while pending:
        yield (statement := pending.pop())
        for name in reversed(_field_names(statement)[0]):
            pending.extend(reversed(getattr(statement, name)))


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    changed = {name: change(getattr(statement, name)) for name in _field_names(statement)[0]}
    return replace(statement, **changed) if changed else statement  # type: ignore[type-var]


def names_in(part: Any) -> Iterator[Var | Buffer]:
    """The variables and buffers that an expression mentions, or a statement outside its blocks."""
    if isinstance(part, Expr):
        for leaf in leaves(part):
            if isinstance(leaf, Load):
                yield leaf.buffer
                yield from names_in(leaf.offset)
            elif isinstance(leaf, Var | Buffer):
                yield leaf
    elif isinstance(part, Statement | Shared):
        for name in _field_names(part)[1] if not isinstance(part, Table) else ("buffer",):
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
