"""Walking and rewriting the IR."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar, cast

from codegen.expr import Expr, Var, leaves, map_leaves
from dataflow.compiler.algebra import ZERO, Poly, Span, symbols_among
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.nodes import Block, Statement

S = TypeVar("S", bound=Statement)
_COMPOUND = (ir.Map, ir.Loop, ir.Repeat, ir.Labelled, ir.Call, ir.Region)
_WITH_BLOCKS = frozenset((*_COMPOUND, ir.Branch))
_DEEP = 50_000
_settings_lock = threading.Lock()
_usual_settings: list[tuple[int, bool]] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """For a pass over a whole program.

    Walks recurse along its nesting, which Python's default limit would cap at a few dozen levels. And they make many
    objects but no cycles, so the garbage collector's rounds would only make the time grow faster than the program.
    """
    with _settings_lock:
        _usual_settings.append((sys.getrecursionlimit(), gc.isenabled()))
        sys.setrecursionlimit(max(_DEEP, sys.getrecursionlimit()))
        gc.disable()
    try:
        yield
    finally:
        with _settings_lock:
            limit, collects = _usual_settings.pop()
            sys.setrecursionlimit(limit)
            if collects:
                gc.enable()


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, _COMPOUND):
        return (statement.body,) if statement.body or not isinstance(statement, ir.Call) else ()
    return (statement.body, statement.otherwise) if isinstance(statement, ir.Branch) else ()


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    if isinstance(statement, _COMPOUND):
        return replace(statement, body=change(statement.body))
    if isinstance(statement, ir.Branch):
        return ir.Branch(statement.condition, change(statement.body), change(statement.otherwise))
    return statement


def axes_of(statement: Statement) -> tuple[tuple[str, Span], ...]:
    if isinstance(statement, ir.Loop):
        return ((statement.name, statement.span),)
    return statement.axes if isinstance(statement, ir.Map) else ()


def walk(block: Block) -> Iterator[Statement]:
    """Every statement at any depth, in order."""
    pending = list(reversed(block))
    while pending:
        yield (statement := pending.pop())
        if type(statement) in _WITH_BLOCKS:
            for inner in reversed(blocks_of(statement)):
                pending.extend(reversed(inner))


def holds_loops(block: Block) -> bool:
    """A call counts as one, since it may take as long."""
    return any(isinstance(statement, ir.Map | ir.Loop | ir.Repeat | ir.Call) for statement in walk(block))


def accesses_in(block: Block) -> Iterator[ir.Access]:
    return (access for statement in walk(block) for access in statement.accesses)


def read_by(block: Block) -> frozenset[str]:
    """The containers that it reads. A reduction only counts as a write."""
    return frozenset(access.element.container for access in accesses_in(block) if access.reads)


def written_by(block: Block) -> frozenset[str]:
    return frozenset(access.element.container for access in accesses_in(block) if access.writes)


def containers_of(program: ir.Program) -> dict[str, ir.Container]:
    declared = (s.container for s in walk(program.body) if isinstance(s, ir.Allocate | ir.View))
    return {container.name: container for container in (*program.arguments, *declared)}


def allocated_in(block: Block) -> set[str]:
    """The containers that it allocates, at any depth."""
    return {statement.container.name for statement in walk(block) if isinstance(statement, ir.Allocate)}


def shared_in(block: Block) -> set[str]:
    """The containers that it gives Python views of."""
    return {name for statement in walk(block) if isinstance(statement, ir.Call) for name in statement.shared}


def element_of(access: ir.Load | ir.Store) -> ir.Element:
    return access.source if isinstance(access, ir.Load) else access.target


def without(block: Block, *kinds: type[Statement]) -> Block:
    """With no statement of these kinds, at any depth."""
    return tuple(map_blocks(s, lambda inner: without(inner, *kinds)) for s in block if not isinstance(s, kinds))


def replace_each(block: Block, kind: type[S], change: Callable[[S], Block]) -> Block:
    """With each statement of one kind, at any depth, replaced by what `change` gives. In order, inner ones first."""
    result: list[Statement] = []
    for given in block:
        statement = map_blocks(given, lambda inner: replace_each(inner, kind, change))
        result += change(statement) if isinstance(statement, kind) else (statement,)
    return tuple(result)


def bound_by(statement: Statement) -> str | None:
    """The symbol that a statement names for the rest of its block."""
    return statement.name if isinstance(statement, ir.Let | ir.Load | ir.Pop) else None


def bound_in(block: Block) -> set[str]:
    """The symbols that its statements name, at any depth. Counters are not among them."""
    return {name for statement in walk(block) if (name := bound_by(statement))}


class Exits:
    """Which labels a statement may leave for. Remembered, so that asking at every level of a tree stays linear."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Statement, frozenset[str]]] = {}

    def of(self, statement: Statement) -> frozenset[str]:
        if isinstance(statement, ir.Leave):
            return frozenset((statement.label,))
        if isinstance(statement, ir.Map | ir.Region) or not (blocks := blocks_of(statement)):
            return frozenset()
        if id(statement) not in self._known:
            labels = frozenset().union(*[self.of(inner) for block in blocks for inner in block])
            own = {statement.label} if isinstance(statement, ir.Labelled) else set()
            self._known[id(statement)] = statement, labels - own
        return self._known[id(statement)][1]


def symbols_in(value: Expr) -> set[str]:
    names: set[str] = set()
    for leaf in leaves(value):
        if isinstance(leaf, ir.Index):
            names |= leaf.value.symbols
        elif isinstance(leaf, Var):
            names.add(leaf.name)
    return names


def name_held_by(value: Expr) -> str | None:
    """The symbol that a value is, if it is nothing more."""
    if isinstance(value, ir.Index):
        return value.value.single_factor if value.value.is_plain else None
    return value.name if isinstance(value, Var) else None


def map_expressions(statement: Statement, index: Callable[[Poly], Poly], value: Callable[[Expr], Expr]) -> Statement:
    """Change the indices and the values that a statement holds outside its blocks."""

    def element(old: ir.Element) -> ir.Element:
        return ir.Element(old.container, tuple(map(index, old.index)), old.origin)

    def container(old: ir.Container) -> ir.Container:
        shape, strides, offset = (tuple(map(index, part)) for part in (old.shape, old.strides, old.offset))
        return replace(old, shape=shape, strides=strides, offset=offset)

    def box(old: tuple[Span, ...]) -> tuple[Span, ...]:
        return tuple(span.map(index) for span in old)

    def fault(old: ir.Fault) -> ir.Fault:
        return replace(old, message=tuple(part if isinstance(part, str) else index(part) for part in old.message))

    match statement:
        case ir.Let(name, old):
            return ir.Let(name, value(old))
        case ir.Load(name, source, dtype) | ir.Pop(name, source, dtype):
            return type(statement)(name, element(source), dtype)
        case ir.Store(target, old, reduction):
            return ir.Store(element(target), value(old), reduction)
        case ir.Check(condition, old_fault):
            return ir.Check(value(condition), fault(old_fault))
        case ir.Print(text, values):
            return ir.Print(text, tuple(map(value, values)))
        case ir.Allocate(old_container, origin, zeroed):
            return ir.Allocate(container(old_container), origin, zeroed)
        case ir.View(old_container, target, window, routes):
            return ir.View(container(old_container), element(target), box(window), routes)
        case ir.Touch():
            return replace(statement, box=box(statement.box), volume=statement.volume and index(statement.volume))
        case ir.GraphNode(node, wires, symbols):
            wires = tuple(
                wire._replace(touch=cast(ir.Touch, map_expressions(wire.touch, index, value))) for wire in wires
            )
            return ir.GraphNode(node, wires, tuple((name, index(meaning)) for name, meaning in symbols))
        case ir.Map(axes):
            return replace(statement, axes=tuple((name, span.map(index)) for name, span in axes))
        case ir.Loop(name, span, body):
            return ir.Loop(name, span.map(index), body)
        case ir.Branch(condition, body, otherwise):
            return ir.Branch(value(condition), body, otherwise)
        case ir.Call(_, operands, _, worthwhile, old_fault):
            new = tuple(
                one._replace(element=element(one.element), shape=tuple(map(index, one.shape))) for one in operands
            )
            statement = replace(statement, operands=new, values=tuple(map(value, statement.values)))
            return replace(statement, worthwhile=value(worthwhile), fault=old_fault and fault(old_fault))
    return statement


def substituted(statement: Statement, values: Mapping[str, Poly], names: Mapping[str, str] | None = None) -> Statement:
    """A statement with symbols replaced outside its blocks: by `values` in indices, and by `names` anywhere else."""
    if not values and not names:
        return statement

    def leaf(old: Expr) -> Expr:
        if isinstance(old, Var) and names:
            return Var(names.get(old.name, old.name), old.dtype)
        return ir.Index(old.value.subs(values)) if isinstance(old, ir.Index) else old

    return map_expressions(statement, lambda index: index.subs(values), lambda value: map_leaves(value, leaf))


def symbols_used(statement: Statement) -> set[str]:
    """The symbols that a statement reads outside its blocks."""
    match statement:
        case ir.Let(_, value) | ir.Branch(value):
            return symbols_in(value)
        case ir.Load(_, source) | ir.Pop(_, source):
            return set(symbols_among(*source.index))
        case ir.Store(target, value):
            return symbols_in(value) | symbols_among(*target.index)
        case ir.Check(condition, fault):
            return symbols_in(condition) | symbols_among(*fault.numbers)
        case ir.Print(_, values):
            return set().union(*map(symbols_in, values))
        case ir.Allocate(container):
            return set(symbols_among(*container.shape, *container.strides, *container.offset))
        case ir.View(container, target, window):
            return set(symbols_among(*container.shape, *container.strides, *container.offset, *target.index, *window))
        case ir.Call(_, operands, _, worthwhile, fault):
            used = symbols_among(*(part for one in operands for part in (*one.element.index, *one.shape)))
            own = {name for one in operands for name, _ in one.axes}
            in_values = set().union(*map(symbols_in, (worthwhile, *statement.values)))
            return in_values | (used - own) | symbols_among(*(fault.numbers if fault else ()))
        case ir.Touch(_, box, _, volume):
            return set(symbols_among(*box, volume or ZERO))
        case ir.GraphNode(_, wires, symbols):
            return set(symbols_among(*dict(symbols).values())).union(*(symbols_used(wire.touch) for wire in wires))
    return set(symbols_among(*(span for _, span in axes_of(statement))))
