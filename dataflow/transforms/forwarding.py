"""Keeps values out of memory within a block: what was just stored or loaded is not loaded again."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from codegen.expr import REDUCTIONS, Expr, Op, Var, cast, map_leaves, op
from dataflow.algebra.poly import Poly, symbols_among, var
from dataflow.ir import nodes as ir
from dataflow.ir.traversal import (
    axes_of,
    blocks_of,
    map_blocks,
    map_expressions,
    name_held_by,
    symbols_in,
    symbols_used,
    walk,
    written_by,
)
from dataflow.transforms.questions import Where

Index = tuple[Poly, ...]


def forwarded(block: ir.Block, where: Where) -> ir.Block:
    """With each load of a known element, and each value that is named twice, replaced by the first name."""
    return _Forwarding(where).block(block, {}, {})


def _differ(left: Index, right: Index) -> bool:
    """Proved at a glance, since a long body asks this of many pairs."""
    return any(a.offset != b.offset and a.moving_terms == b.moving_terms for a, b in zip(left, right, strict=True))


@dataclass
class _Held:
    """The value of an element. A stored one only gets a name once something asks for it."""

    value: Expr
    name: str | None = None


_Memory = dict[str, dict[Index, _Held]]


class _Forwarding:
    def __init__(self, where: Where) -> None:
        self.where = where
        self.aliases: dict[str, str] = {}
        self.indices: dict[str, Poly] = {}

    def block(self, block: ir.Block, known: _Memory, named: dict[Expr, str]) -> ir.Block:
        memory, named = {name: dict(held) for name, held in known.items()}, dict(named)
        kept: list[tuple[ir.Statement, _Held | None]] = []
        for given in block:
            match statement := self.renamed(given):
                case ir.Let(name, value):
                    if same := named.get(value) or name_held_by(value):
                        self.alias(name, same)
                        continue
                    named[value] = name
                case ir.Load(name, source, dtype) if self.is_plain(source):
                    if held := memory.setdefault(source.container, {}).get(source.index):
                        self.alias(name, self.name_for(held, name))
                        continue
                    memory[source.container][source.index] = _Held(ir.reference(name, dtype), name)
                case ir.Store(target) if self.is_plain(target):
                    kept.append(self.store(statement, memory))
                    continue
                case ir.Allocate():
                    self.where.declare((statement,))
                case _ if blocks_of(statement):
                    statement = self.compound(statement, memory, named)
            kept.append((statement, None))
        return tuple([new for statement, held in kept for new in _with_name(statement, held)])

    def is_plain(self, element: ir.Element) -> bool:
        container = self.where.containers[element.container]
        return container.kind != "stream" and container.role != "allocator"

    def alias(self, name: str, same: str) -> None:
        self.aliases[name], self.indices[name] = same, var(same)

    def name_for(self, held: _Held, wish: str) -> str:
        held.name = held.name or name_held_by(held.value) or self.where.fresh(wish)
        return held.name

    def renamed(self, statement: ir.Statement) -> ir.Statement:
        if not self.aliases or self.aliases.keys().isdisjoint(symbols_used(statement)):
            return statement

        def leaf(old: Expr) -> Expr:
            if isinstance(old, Var):
                return Var(self.aliases.get(old.name, old.name), old.dtype)
            return ir.Index(old.value.subs(self.indices)) if isinstance(old, ir.Index) else old

        return map_expressions(statement, lambda index: index.subs(self.indices), lambda value: map_leaves(value, leaf))

    def store(self, store: ir.Store, memory: _Memory) -> tuple[ir.Store, _Held | None]:
        name, index = store.target.container, store.target.index
        container, before = self.where.containers[name], memory.get(name, {})
        memory[name] = {at: held for at, held in before.items() if _differ(at, index)}
        value = cast(store.value, container.dtype)
        if store.reduction is not None:
            if index not in before or container.is_structure or container.dtype.kind == "b":
                return store, None
            old = ir.reference(self.name_for(before[index], "old"), container.dtype)
            store = ir.Store(store.target, value := op(store.reduction, old, value))
        memory[name][index] = held = _Held(value)
        return store, held

    def compound(self, statement: ir.Statement, memory: _Memory, named: dict[Expr, str]) -> ir.Statement:
        """What a loop writes is unknown from its start on; what a branch writes, from its end on."""
        written = written_by((statement,)) if memory else ()
        runs_once = isinstance(statement, ir.Branch | ir.Labelled)
        visible = dict(memory) if runs_once else memory
        for name in written:
            memory.pop(name, None)
        outer = dict(self.aliases), dict(self.indices)
        statement = map_blocks(statement, lambda inner: self.block(inner, visible, named))
        self.aliases, self.indices = outer  # loops side by side may use the same names
        return statement


def _with_name(statement: ir.Statement, held: _Held | None) -> ir.Block:
    if held is None or held.name is None or held.name == name_held_by(held.value):
        return (statement,)
    assert isinstance(statement, ir.Store)
    return ir.Let(held.name, held.value), ir.Store(statement.target, ir.reference(held.name, held.value.dtype))


def without_repeated_stores(block: ir.Block, where: Where) -> ir.Block:
    """Without each store whose element the same block stores again before anything can look at it."""
    doomed: dict[str, set[Index]] = {}
    kept: list[ir.Statement] = []
    for statement in reversed(block):
        match statement:
            case ir.Store(ir.Element(name, index), _, reduction) if _only_holds(where.containers[name]):
                if index in doomed.get(name, ()):
                    continue
                if reduction is None:
                    doomed.setdefault(name, set()).add(index)
            case ir.Load(_, ir.Element(name, index)) if name in doomed:
                doomed[name] = {at for at in doomed[name] if _differ(at, index)}
            case _:
                for inner in walk((statement,)) if doomed else ():
                    if isinstance(inner, ir.Leave | ir.Check):
                        doomed.clear()
                    elif isinstance(inner, ir.Load):
                        doomed.pop(inner.source.container, None)
                statement = map_blocks(statement, lambda part: without_repeated_stores(part, where))
        kept.append(statement)
    return tuple(reversed(kept))


def _only_holds(container: ir.Container) -> bool:
    """Whether a store to it has no effect but the value that it leaves."""
    return container.kind != "stream" and not container.is_structure


def with_reductions(block: ir.Block, where: Where) -> ir.Block:
    """`x = x + v` as a reduction, where several iterations may meet in `x` and nothing else uses its old value."""
    uses: Counter[str] = Counter()
    for statement in walk(block):
        uses.update(symbols_used(statement))

    def convert(old: ir.Block, counters: frozenset[str]) -> ir.Block:
        loaded: dict[str, dict[Index, str]] = {}
        definitions: dict[str, Expr] = {}
        result: list[ir.Statement] = []
        for statement in old:
            match statement:
                case ir.Load(name, ir.Element(container, index)) if uses[name] == 1:
                    loaded.setdefault(container, {})[index] = name
                case ir.Let(name, value) if uses[name] == 1:
                    definitions[name] = value
                case ir.Store(ir.Element(container, index), value, reduction):
                    before = loaded.get(container, {})
                    may_meet = not counters <= symbols_among(*index) or len(counters) > len(index)
                    if index in before and reduction is None and may_meet:
                        value = definitions.get(name_held_by(value) or "", value)
                        statement = _as_reduction(statement, value, before[index], where)
                    loaded[container] = {at: name for at, name in before.items() if _differ(at, index)}
                case _ if blocks_of(statement):
                    for inner in walk((statement,)) if loaded else ():
                        if isinstance(inner, ir.Store):
                            loaded.pop(inner.target.container, None)
                    within = counters.union(name for name, _ in axes_of(statement))
                    statement = map_blocks(statement, lambda part, within=within: convert(part, within))  # type: ignore[misc]
            result.append(statement)
        return tuple(result)

    return convert(block, frozenset())


def _as_reduction(store: ir.Store, value: Expr, old: str, where: Where) -> ir.Store:
    container = where.containers[store.target.container]
    if isinstance(value, Op) and value.name == "cast" and value.args[0].dtype == value.dtype:
        value = value.args[0]
    if not isinstance(value, Op) or value.dtype != container.dtype or not _only_holds(container):
        return store
    if value.name == "subtract" and container.dtype.kind != "b":
        value, sides = Op("add", (value.args[0], op("negative", value.args[1])), value.dtype), 1
    else:
        sides = 2
    for side in range(sides if value.name in REDUCTIONS else 0):
        term = value.args[1 - side]
        if name_held_by(value.args[side]) == old and old not in symbols_in(term):
            return replace(store, value=term, reduction=value.name)
    return store
