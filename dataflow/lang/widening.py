"""Makes a translated kernel fit for analysis: variables become symbols, and 32-bit indices become symbolic integers.

The translator keeps every variable in a cell and computes in 32 bits, where `i + 1` may wrap. Values stay that way.
Only an index, a bound or a condition is rewritten, and a division or a comparison only where nothing can have wrapped.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse

import numpy as np

from codegen.expr import BOOL, COMPARISONS, INT64, Const, DType, Expr, Op, Var, cast, map_leaves, negated, op
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import Poly, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, inside, non_negative
from dataflow.compiler.ir.traversal import axes_of, blocks_of, map_blocks, map_expressions, walk, written_by
from dataflow.compiler.python.arithmetic import to_type
from dataflow.compiler.python.typed import Typed
from dataflow.lang.dtypes import I32
from dataflow.lang.integers import Integers, overflow_message

_WRAP_ALIKE = ("add", "subtract", "multiply", "negative", "positive")
"""Wrapping their operands first or their result afterwards comes to the same."""
_NEED_EXACT = ("floor_divide", "remainder", "minimum", "maximum", "absolute")


def promote_variables(block: ir.Block, integers: Integers, fresh: Callable[[str], str]) -> ir.Block:
    return _Rewriter(block, integers, fresh).block(block)


def _shared_cells(block: ir.Block) -> set[str]:
    """The variables that a parallel loop writes but does not own. Threads need them in memory."""
    shared: set[str] = set()
    for statement in block:
        if isinstance(statement, ir.Map):
            own = {one.container.name for one in walk(statement.body) if isinstance(one, ir.Allocate)}
            shared |= written_by(statement.body) - own
        else:
            shared.update(*map(_shared_cells, blocks_of(statement)))
    return shared


class _Rewriter:
    def __init__(self, block: ir.Block, integers: Integers, fresh: Callable[[str], str]) -> None:
        self.subscripts, self.bounds = integers.subscripts, integers.bounds
        self.narrow, self.fresh, self.shared = dict(integers.narrow), fresh, _shared_cells(block)
        self.cells: dict[str, DType] = {}
        self.known: dict[str, Expr] = {}
        """What each cell holds here."""
        self.aliases: dict[str, Expr] = {}
        self.indices: dict[str, Poly] = {}
        self.definitions: dict[str, Expr] = {}
        self.widened: dict[Expr, Poly] = {}
        """The symbols that stand for values from data, in this block or around it."""
        self.followed: dict[Hashable, Poly | None] = {}
        """What each symbol's definition came to, likewise. Without this, a chain of them is followed at every use."""
        self.facts = Facts()
        self.out: list[ir.Statement] = []

    def block(self, block: ir.Block) -> ir.Block:
        outer, followed = (self.out, self.known, self.widened), len(self.followed)
        self.out, self.known, self.widened = [], dict(self.known), dict(self.widened)
        for statement in block:
            self.statement(map_expressions(statement, lambda index: index.subs(self.indices), self.value))
        done, (self.out, self.known, self.widened) = self.out, outer
        while len(self.followed) > followed:
            self.followed.popitem()
        return tuple(done)

    def value(self, value: Expr) -> Expr:
        def leaf(old: Expr) -> Expr:
            if isinstance(old, ir.Index):
                return ir.Index(old.value.subs(self.indices))
            return self.aliases.get(old.name, old) if isinstance(old, Var) else old

        return map_leaves(value, leaf)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Allocate(container) if container.kind == "cell" and container.name in self.shared:
                self.out.append(replace(statement, container=replace(container, kind="scalar")))
            case ir.Allocate(container) if container.kind == "cell":
                self.cells[container.name] = container.dtype
                self.out.append(statement)
            case ir.Load(name, ir.Element(cell)) if cell in self.known:
                self.define(name, self.known[cell])
            case ir.Load(name, ir.Element(cell), dtype) if cell in self.cells:
                self.known[cell] = ir.reference(name, dtype)
                self.out.append(statement)
            case ir.Store(ir.Element(cell), value, reduction) if cell in self.cells:
                self.store(cell, to_type(Typed(value), self.cells[cell]).expr, reduction)
            case ir.Let(name, Op("cast", (value,))) if name in self.subscripts and value.dtype == I32:
                self.indices[name] = self.symbolic(value, True) or as_poly(0)
                if name in self.bounds:
                    self.require_narrow(self.indices[name], self.bounds[name])
            case ir.Let(name, value) if name in self.subscripts and (index := self.wide(value)) is not None:
                self.indices[name] = index
            case ir.Let(name, value):
                self.define(name, value)
            case ir.Check(condition, fault):
                self.out.append(ir.Check(self.condition(condition), fault))
            case _ if blocks_of(statement):
                self.compound(statement)
            case _:
                self.out.append(statement)

    def define(self, name: str, value: Expr) -> None:
        if value.dtype == INT64 and (index := as_index(value)) is not None:
            self.indices[name] = index
        elif value.dtype != INT64 and isinstance(value, Const | Var):
            self.aliases[name] = value
        else:
            self.definitions[name] = value
            self.out.append(ir.Let(name, value))

    def store(self, cell: str, value: Expr, reduction: str | None) -> None:
        if reduction is not None and cell not in self.known:
            self.out.append(ir.Store(ir.Element(cell), value, reduction))
            return
        self.define(name := self.fresh(cell), op(reduction, self.known[cell], value) if reduction else value)
        self.known[cell] = self.value(ir.reference(name, value.dtype))
        self.out.append(ir.Store(ir.Element(cell), self.known[cell]))

    def compound(self, statement: ir.Statement) -> None:
        written = written_by((statement,))
        after = {cell: value for cell, value in self.known.items() if cell not in written}
        if isinstance(statement, ir.Branch):
            statement = replace(statement, condition=self.condition(statement.condition))
        elif not isinstance(statement, ir.Labelled):  # a later iteration sees what an earlier one wrote
            self.known = after
        outer, self.facts = self.facts, inside(statement, self.facts)
        self.facts = self.facts.given(*self.limits(*(end for _, span in axes_of(statement) for end in span)))
        self.out.append(map_blocks(statement, self.block))
        self.known, self.facts = after, outer

    # Symbolic integers

    def limits(self, *values: Poly) -> list[Poly]:
        names = sorted({name for value in values for name in value.symbols if name in self.narrow})
        ranges = ((var(name), np.iinfo(self.narrow[name])) for name in names)
        return [margin for value, ends in ranges for margin in (value - int(ends.min), int(ends.max) - value)]

    def exact(self, value: Expr, may_name: bool) -> Poly | None:
        """The value itself, and not only one that wraps to it."""
        found = self.symbolic(value, may_name)
        return found if found is None or self.fits(found) else self.named(value, may_name)

    def symbolic(self, value: Expr, may_name: bool) -> Poly | None:
        """An integer that wraps to this 32-bit value. With `may_name` there always is one."""
        found: Poly | None = None
        match value:
            case Const(number):
                return as_poly(int(number))
            case _ if value in self.widened:
                return self.widened[value]
            case Op("cast", (ir.Index(index),)) if self.fits(index):
                return index
            case Var(name) if isinstance(definition := self.definitions.get(name), Op):
                if definition.name in (*_WRAP_ALIKE, *_NEED_EXACT) or isinstance(definition.args[0], ir.Index):
                    # What fails without new names may succeed once there are more.
                    key = name if may_name else (name, len(self.widened))
                    found = self.follow(key, partial(self.symbolic, definition, may_name))
            case Op(name, args) if name in _WRAP_ALIKE or name in _NEED_EXACT:
                operand = self.symbolic if name in _WRAP_ALIKE else self.exact
                found = _combined(name, [operand(arg, may_name) for arg in args])
        return self.named(value, may_name) if found is None else found

    def follow(self, key: Hashable, work_out: Callable[[], Poly | None]) -> Poly | None:
        if key not in self.followed:
            self.followed[key] = work_out()
        return self.followed[key]

    def wide(self, value: Expr) -> Poly | None:
        """A 64-bit index, if it is only sums and products."""
        match value:
            case ir.Index(index) if (name := index.single_factor) in self.definitions:
                return self.follow(name, partial(self.wide, self.definitions[name])) or index
            case Op("cast", (inner,), dtype) if dtype == INT64 and inner.dtype in (I32, INT64):
                return self.exact(inner, True) if inner.dtype == I32 else self.wide(inner)
            case Op(name, args, dtype) if name in _WRAP_ALIKE and dtype == INT64:
                return _combined(name, [self.wide(arg) for arg in args])
        return None if isinstance(value, Op) else as_index(value)

    def fits(self, index: Poly) -> bool:
        return next(self.doubts(index), None) is None

    def doubts(self, index: Poly) -> Iterator[Poly]:
        """What must not be negative for the index to fit 32 bits, and is not known not to be."""
        if self.narrow.get(index.single_factor or "", INT64) != I32:
            facts, ends = self.facts.given(*self.limits(index)), np.iinfo(I32)
            yield from filterfalse(facts.implies, (index - int(ends.min), int(ends.max) - index))

    def require_narrow(self, bound: Poly, origin: ir.Origin) -> None:
        """The loop's counter is taken to fit 32 bits, so its bounds must."""
        fault = ir.Fault(OverflowError, (f"{origin.what} {overflow_message(I32)}",), origin)
        self.out += (ir.Check(non_negative(margin), fault) for margin in self.doubts(bound))

    def named(self, value: Expr, may_name: bool) -> Poly | None:
        if value not in self.widened and may_name:
            name = self.fresh(value.name if isinstance(value, Var) else "position")
            self.out.append(ir.Let(name, cast(value, INT64)))
            self.narrow[name], self.widened[value] = I32, var(name)
        return self.widened.get(value)

    def condition(self, value: Expr) -> Expr:
        match value:
            case Var(name) if name in self.definitions:
                found = self.condition(self.definitions[name])
                return value if found == self.definitions[name] else found
            case Op("logical_not", (inner,)):
                return negated(self.condition(inner))
            case Op("logical_and" | "logical_or" as name, args):
                return op(name, *map(self.condition, args))
            case Op("not_equal", (inner, Const(0))) if (truth := self.truth_in(inner)) is not None:
                return self.condition(truth)
            case Op(name, (left, right)) if name in COMPARISONS and left.dtype == I32:
                a, b = self.exact(left, False), self.exact(right, False)
                return value if a is None or b is None else op(name, ir.Index(a), ir.Index(b))
        return value

    def truth_in(self, value: Expr) -> Expr | None:
        """The comparison that an integer was made from."""
        value = self.definitions.get(value.name, value) if isinstance(value, Var) else value
        is_cast = isinstance(value, Op) and value.name == "cast" and value.args[0].dtype == BOOL
        return value.args[0] if is_cast and isinstance(value, Op) else None


def _combined(name: str, parts: list[Poly | None]) -> Poly | None:
    known = tuple(ir.Index(part) for part in parts if part is not None)
    return as_index(Op(name, known, INT64)) if len(known) == len(parts) else None
