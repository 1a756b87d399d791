"""Store forwarding, common-subexpression elimination (CSE), and the removal of stores that are repeated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from codegen.expr import INT64, Expr, cast, op
from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.analysis.summaries import Summaries
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import opaque
from dataflow.compiler.ir.traversal import blocks_of, map_blocks, name_held_by, substituted, symbols_used, walk
from dataflow.compiler.rewrites.elements import ElementTable

if TYPE_CHECKING:  # kernels use `forward_cells` on a warm start, which does without the analyses
    from dataflow.compiler.rewrites.legality import RewriteContext


def forward_stores(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Store forwarding and CSE: reuse what was stored, loaded or computed before, until a store may alias it.

    A[i] = e; x = A[i]; y = f(x); z = f(x); B[i] = y + z   ->   x = e; A[i] = x; y = f(x); B[i] = y + y
    """
    return _ForwardingAndCSE(context).block(block, {})


def forward_cells(block: ir.Block, cells: Mapping[str, ir.Container], fresh: Callable[[str], str]) -> ir.Block:
    """Store forwarding for these cells alone, and no CSE: each `Let` keeps its name. The IR need not be flat."""
    return _Forwarding(cells, fresh, Summaries()).block(block, {})


@dataclass
class _Known:
    """The value of an element. A stored one only gets a name once something asks for it."""

    value: Expr
    name: str | None = None


class _Memory:
    """The elements whose values are known in a block. What the block around it knows is copied only when needed."""

    def __init__(self, outer: dict[str, ElementTable[_Known]]) -> None:
        self.tables = dict(outer)
        self._own: set[str] = set()

    def of(self, container: str) -> ElementTable[_Known]:
        if container not in self.tables:
            self.tables[container] = ElementTable()
        elif container not in self._own:
            self.tables[container] = self.tables[container].copy()
        self._own.add(container)
        return self.tables[container]


class _Forwarding:
    """Renames each redundant symbol to the first one that held its value."""

    def __init__(
        self, containers: Mapping[str, ir.Container], fresh: Callable[[str], str], summaries: Summaries
    ) -> None:
        self.containers, self.fresh, self.summaries = containers, fresh, summaries
        self.named: dict[Expr, str] = {}
        self.aliases: dict[str, str] = {}
        self.indices: dict[str, Poly] = {}

    def block(self, block: ir.Block, known: dict[str, ElementTable[_Known]]) -> ir.Block:
        memory = _Memory(known)
        scoped: list[dict[Any, Any]] = [self.named, self.aliases, self.indices]
        lengths = [len(table) for table in scoped]
        kept: list[tuple[ir.Statement, _Known | None]] = []
        for statement in block:
            if self.aliases and not self.aliases.keys().isdisjoint(symbols_used(statement)):
                statement = substituted(statement, self.indices, self.aliases)
            match statement:
                case ir.Let() | ir.Allocate():
                    if not self.declare(statement):
                        continue
                case ir.Load(name, source, dtype) if self.is_plain(source):
                    if held := memory.of(source.container).get(source.index):
                        self.alias(name, self.name_for(held, name))
                        continue
                    memory.of(source.container).put(source.index, _Known(ir.reference(name, dtype), name))
                case ir.Store(target) if self.is_plain(target):
                    kept.append(self.store(statement, memory))
                    continue
                case _ if blocks_of(statement) or statement.is_opaque:
                    statement = self.compound(statement, memory)
            kept.append((statement, None))
        for table, length in zip(scoped, lengths, strict=True):  # the block's names end with it
            while len(table) > length:
                table.popitem()
        return tuple([new for statement, held in kept for new in _with_name(statement, held)])

    def declare(self, statement: ir.Let | ir.Allocate) -> bool:
        """Take note of a new name. False if the statement is redundant."""
        return True

    def is_plain(self, element: ir.Element) -> bool:
        container = self.containers.get(element.container)
        return container is not None and container.kind != "stream" and container.role != "allocator"

    def alias(self, name: str, same: str) -> None:
        self.aliases[name], self.indices[name] = same, var(same)

    def name_for(self, held: _Known, wish: str) -> str:
        held.name = held.name or name_held_by(held.value) or self.fresh(wish)
        return held.name

    def store(self, store: ir.Store, memory: _Memory) -> tuple[ir.Store, _Known | None]:
        name, index = store.target.container, store.target.index
        container, known = self.containers[name], memory.of(name)
        before = known.get(index)
        known.forget_aliases(index)
        value = cast(store.value, container.dtype)
        if store.reduction is not None:
            if before is None or container.is_structure or container.dtype.kind == "b":
                return store, None
            old = ir.reference(self.name_for(before, "old"), container.dtype)
            value = op(store.reduction, old, value)
            value = opaque(value) if value.dtype == INT64 else value  # it wraps, as it did in memory
            store = ir.Store(store.target, value)
        known.put(index, held := _Known(value))
        return store, held

    def compound(self, statement: ir.Statement, memory: _Memory) -> ir.Statement:
        """What a loop writes is unknown from its start on; what a branch writes, from its end on."""
        runs_once = isinstance(statement, ir.Branch | ir.Labelled)
        visible = dict(memory.tables) if runs_once else memory.tables
        for name in self.summaries.of(statement).written:
            memory.tables.pop(name, None)
        return map_blocks(statement, lambda inner: self.block(inner, visible))


class _ForwardingAndCSE(_Forwarding):
    def __init__(self, context: RewriteContext) -> None:
        super().__init__(context.containers, context.fresh, context.summaries)
        self.context = context

    def declare(self, statement: ir.Let | ir.Allocate) -> bool:
        if isinstance(statement, ir.Allocate):
            self.context.declare((statement,))  # its sizes may have been renamed
        elif same := self.named.get(statement.value) or name_held_by(statement.value):
            self.alias(statement.name, same)
            return False
        else:
            self.named[statement.value] = statement.name
        return True


def _with_name(statement: ir.Statement, held: _Known | None) -> ir.Block:
    if held is None or held.name is None or held.name == name_held_by(held.value):
        return (statement,)
    assert isinstance(statement, ir.Store)
    return ir.Let(held.name, held.value), ir.Store(statement.target, ir.reference(held.name, held.value.dtype))


def eliminate_repeated_stores(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Dead-store elimination within a block. Legal if nothing between the stores may read the element, fail or leave.

    A[i] = x; A[i] = y   ->   A[i] = y
    """
    stored_later: dict[str, ElementTable[bool]] = {}
    kept: list[ir.Statement] = []
    for statement in reversed(block):
        match statement:
            case ir.Store(ir.Element(name, index), _, reduction) if is_plain_memory(context.containers[name]):
                if name in stored_later and stored_later[name].get(index):
                    continue
                if reduction is None:
                    stored_later.setdefault(name, ElementTable()).put(index, True)
            case ir.Load(_, ir.Element(name, index)) if name in stored_later:
                stored_later[name].forget_aliases(index)
            case _:
                for inner in walk((statement,)) if stored_later else ():
                    if inner.may_fail or isinstance(inner, ir.Leave):
                        stored_later.clear()
                    for access in inner.accesses:
                        if access.reads:
                            stored_later.pop(access.element.container, None)
                statement = map_blocks(statement, lambda part: eliminate_repeated_stores(part, context))
        kept.append(statement)
    return tuple(reversed(kept))


def is_plain_memory(container: ir.Container) -> bool:
    """Whether a store to it only sets a value: it is neither a stream nor the structure of a sparse field."""
    return container.kind != "stream" and not container.is_structure
