"""Reduction recognition: which updates of an element may run in any order.

A store with a `reduction` may be reordered against others of its kind. A load and a plain store may not. For integers
the order makes no difference. For floating-point additions it does, so only the terms of a *sum*
qualify: a loop that adds a value of its own in each iteration. Updates that a loop merely repeats, such as
`a += 1e17; a -= 1e17`, round one by one, as they do in NumPy.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from codegen.expr import Expr, Op, cast, may_reassociate, op, rounds
from dataflow.compiler.algebra import symbols_among
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir import traversal
from dataflow.compiler.ir.affine import without_opaque
from dataflow.compiler.ir.traversal import blocks_of, name_held_by, replace_each, symbols_used
from dataflow.compiler.rewrites.elements import ElementTable
from dataflow.compiler.rewrites.forwarding import is_plain_memory
from dataflow.compiler.rewrites.legality import RewriteContext


@dataclass(frozen=True, eq=False)
class _Axis:
    """One loop, which its counter's name does not identify."""

    counter: str
    is_map: bool


_Axes = frozenset[_Axis]


class _Update(NamedTuple):
    as_reduction: ir.Store
    is_declared: bool
    innermost: _Axis
    carrier: _Axis
    """The innermost loop whose iterations may meet in the element."""
    varies: bool
    """Whether the term, the element, or whether the update runs, depends on the carrier's counter."""
    is_shared: bool
    """Whether the iterations of a map may meet in the element."""


def recognise_reductions(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Marks the updates that may be reordered, and unmarks those that a loop merely repeats.

    for i: x = x + v[i]   ->   for i: x += v[i]
    """
    finder = _Finder(block, context)
    finder.block(block, (), frozenset())
    groups: dict[tuple[str, _Axis], list[tuple[int, _Update]]] = {}
    for number, update in finder.updates.items():
        groups.setdefault((update.as_reduction.target.container, update.carrier), []).append((number, update))
    changes: dict[int, ir.Block] = {}
    for (name, carrier), group in groups.items():
        is_one_sum = len({update.innermost for _, update in group}) == 1
        is_repeated = len(group) > 1 and not all(update.varies for _, update in group)
        for number, update in group:
            store = update.as_reduction
            is_exact = not rounds(store.reduction, context.containers[name].dtype)
            if update.is_declared and is_repeated and not is_exact and not update.is_shared:
                changes[number] = _in_order(store, context)
            elif not update.is_declared and (is_exact or carrier.is_map or (update.varies and is_one_sum)):
                changes[number] = (store,)
    numbers = count(1)
    return replace_each(block, ir.Store, lambda store: changes.get(next(numbers), (store,))) if changes else block


def _in_order(store: ir.Store, context: RewriteContext) -> ir.Block:
    dtype = context.containers[store.target.container].dtype
    old = ir.Load(context.fresh("old"), store.target, dtype)
    new = op(str(store.reduction), ir.reference(old.name, dtype), cast(store.value, dtype))
    return old, ir.Store(store.target, new)


class _Finder:
    """Finds the updates in which iterations may meet. Stores are numbered from 1, in the program's order."""

    def __init__(self, block: ir.Block, context: RewriteContext) -> None:
        self.context = context
        self.uses = Counter(name for statement in traversal.walk(block) for name in symbols_used(statement))
        self.updates: dict[int, _Update] = {}
        self.stores = 0
        self.symbols: dict[str, _Axes] = {}
        """The loops that each symbol's value depends on."""
        self.contents: dict[str, _Axes] = {}
        """The same for what has been stored in each container."""
        self.depths: dict[str, int] = {}
        """How many loops stand around each allocation."""

    def sources(self, statement: ir.Statement) -> _Axes:
        return frozenset[_Axis]().union(*[self.symbols.get(name, ()) for name in symbols_used(statement)])

    def block(self, block: ir.Block, around: tuple[_Axis, ...], control: _Axes) -> None:
        """`control` has the loops on which it depends whether the block runs."""
        loaded: dict[str, ElementTable[str]] = {}
        definitions: dict[str, Expr] = {}
        for statement in block:
            match statement:
                case ir.Let(name, value):
                    self.symbols[name] = self.sources(statement)
                    if self.uses[name] == 1:
                        definitions[name] = value
                case ir.Load(name, ir.Element(container, index)):
                    self.symbols[name] = self.sources(statement) | self.contents.get(container, frozenset())
                    if self.uses[name] == 1:
                        loaded.setdefault(container, ElementTable()).put(index, name)
                case ir.Pop(name):
                    self.symbols[name] = frozenset(around)
                case ir.Allocate(container):
                    self.depths[container.name] = len(around)
                case ir.Store(ir.Element(container, index), value, reduction):
                    self.stores += 1
                    before = loaded.setdefault(container, ElementTable())
                    if reduction is not None:
                        self.note(statement, True, around, control)
                    elif (old := before.get(index)) is not None:
                        value = definitions.get(name_held_by(value) or "", value)
                        self.note(_as_reduction(statement, value, old, self.context), False, around, control)
                    before.forget_aliases(index)
                    sources = self.contents.get(container, frozenset()) | self.sources(statement) | control
                    self.contents[container] = sources.intersection(around)
                case _ if blocks_of(statement) or statement.is_opaque:
                    for container in self.context.summaries.of(statement).written:
                        loaded.pop(container, None)
                    self.compound(statement, around, control)
                    control = frozenset(around) if self.context.exits.of(statement) else control

    def compound(self, statement: ir.Statement, around: tuple[_Axis, ...], control: _Axes) -> None:
        sources = self.sources(statement)
        for name, _ in traversal.axes_of(statement):
            around += (_Axis(name, isinstance(statement, ir.Map)),)
            self.symbols[name] = sources | {around[-1]}
        for block in blocks_of(statement):
            self.block(block, around, control | sources)

    def note(self, store: ir.Store, is_declared: bool, around: tuple[_Axis, ...], control: _Axes) -> None:
        if store.reduction is None:
            return
        around, index = around[self.depths.get(store.target.container, 0) :], store.target.index
        indexing = symbols_among(*index)
        meeting = [axis for axis in around if axis.counter not in indexing]
        if len(around) - len(meeting) > len(index):  # as in `a[i + j]`
            meeting = list(around)
        if meeting:
            varies = meeting[-1] in self.sources(store) | control
            is_shared = any(axis.is_map for axis in meeting)
            self.updates[self.stores] = _Update(store, is_declared, around[-1], meeting[-1], varies, is_shared)


def _as_reduction(store: ir.Store, value: Expr, old: str, context: RewriteContext) -> ir.Store:
    """The store as it is, unless its value combines `old` with a term."""
    container = context.containers[store.target.container]
    value = without_opaque(value)
    if not isinstance(value, Op) or value.dtype != container.dtype or not is_plain_memory(container):
        return store
    if value.name in ("minimum", "maximum") and container.dtype.kind == "f":
        return store  # the order decides between 0.0 and -0.0
    if value.name == "subtract" and container.dtype.kind != "b":
        value, sides = Op("add", (value.args[0], op("negative", value.args[1])), value.dtype), 1
    else:
        sides = 2
    for side in range(sides if may_reassociate(value.name, value.dtype) else 0):
        term = value.args[1 - side]
        if name_held_by(value.args[side]) == old and old not in traversal.symbols_in(term):
            return replace(store, value=term, reduction=value.name)
    return store
