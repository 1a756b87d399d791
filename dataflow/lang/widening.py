"""Index widening: 32-bit arithmetic, which wraps, becomes symbolic integers, which the analyses can reason about.

    t = int32(i) + 1;  x[t]        ->        x[i + 1]

Only subscripts and conditions are rewritten; values stay as they are. Sums and products wrap alike whether that is
done after each step or at the end, so a widened subscript equals the wrapped one modulo 2**32, and if it passes its
bounds check it is the wrapped one. A division or a comparison is only widened where nothing can have wrapped. What
cannot be widened is computed as written, and gets a new symbol.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import filterfalse

from codegen.expr import BOOL, COMPARISONS, INT64, Const, DType, Expr, Op, Var, cast, map_leaves, negated, op
from dataflow.compiler.algebra import Facts, Poly, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, cases_of, inside, non_negative
from dataflow.compiler.ir.traversal import axes_of, blocks_of, map_blocks, map_expressions
from dataflow.lang.dtypes import I32, margins

_WRAP_ALIKE = ("add", "subtract", "multiply", "negative", "positive")
"""Wrapping their operands first or their result afterwards comes to the same."""
_NEED_EXACT = ("floor_divide", "remainder", "minimum", "maximum", "absolute")


def widen_indices(block: ir.Block, narrow: Mapping[str, DType], fresh: Callable[[str], str]) -> ir.Block:
    """Replaces the marks that `Values.as_subscript` leaves. `narrow` gives the types of the integer parameters."""
    return _Widening(narrow, fresh).block(block)


class _Widening:
    def __init__(self, narrow: Mapping[str, DType], fresh: Callable[[str], str]) -> None:
        self.narrow, self.fresh = dict(narrow), fresh
        self.aliases: dict[str, Expr] = {}
        self.indices: dict[str, Poly] = {}
        """With `aliases`, what replaces each name that has been dropped."""
        self.definitions: dict[str, Expr] = {}
        self.widened: dict[Expr, Poly] = {}
        """The new symbols for values that could not be widened, in this block or around it."""
        self.followed: dict[Hashable, Poly | None] = {}
        """What each definition was widened to, likewise. Without this, a chain of them is followed at every use."""
        self.facts = Facts()
        self.out: list[ir.Statement] = []

    def block(self, block: ir.Block) -> ir.Block:
        outer, followed = (self.out, self.widened, self.facts), len(self.followed)
        self.out, self.widened = [], dict(self.widened)
        for statement in block:
            self.statement(map_expressions(statement, lambda index: index.subs(self.indices), self.value))
        done, (self.out, self.widened, self.facts) = self.out, outer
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
            case ir.Let(name, Op("subscript", (Op("cast", (value,)),))) if value.dtype == I32:
                self.indices[name] = self.symbolic(value, True) or as_poly(0)
            case ir.Let(name, Op("subscript" | "wide_subscript", (value,))):
                self.define(name, value if (index := self.wide(value)) is None else ir.Index(index))
            case ir.Let(name, value):
                self.define(name, value)
            case ir.Check(condition, fault):
                self.check(self.condition(condition), fault)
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

    def check(self, condition: Expr, fault: ir.Fault) -> None:
        """Of the check that a loop's bound fits its counter, only what cannot be proved stays."""
        if fault.exception is OverflowError and len(cases := cases_of(condition) or []) == 1:
            self.out += (ir.Check(non_negative(margin), fault) for margin in self.unproved(*cases[0]))
            self.facts = self.facts.given(*cases[0])
        else:
            self.out.append(ir.Check(condition, fault))

    def compound(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Branch):
            statement = replace(statement, condition=self.condition(statement.condition))
        outer, axes = self.facts, axes_of(statement)
        self.facts = inside(statement, outer).given(*self.limits(*(end for _, span in axes for end in span)))
        narrow = [name for name, _ in axes if self.fits(var(name))]
        self.narrow.update(dict.fromkeys(narrow, I32))
        self.out.append(map_blocks(statement, self.block))
        self.facts = outer
        for name in narrow:  # a later loop may have a counter of the same name
            del self.narrow[name]

    # Symbolic integers

    def limits(self, *values: Poly) -> list[Poly]:
        names = sorted({name for value in values for name in value.symbols if name in self.narrow})
        return [margin for name in names for margin in margins(var(name), self.narrow[name])]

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
                    key = "symbolic", name, None if may_name else len(self.widened)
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
                return self.follow(("wide", name), partial(self.wide, self.definitions[name])) or index
            case Op("cast", (inner,), dtype) if dtype == INT64 and inner.dtype in (I32, INT64):
                return self.exact(inner, True) if inner.dtype == I32 else self.wide(inner)
            case Op(name, args, dtype) if name in _WRAP_ALIKE and dtype == INT64:
                return _combined(name, [self.wide(arg) for arg in args])
        return None if isinstance(value, Op) else as_index(value)

    def fits(self, index: Poly) -> bool:
        """Whether it is proved to fit 32 bits."""
        is_narrow = self.narrow.get(index.single_factor or "", INT64) == I32
        return is_narrow or next(self.unproved(*margins(index, I32)), None) is None

    def unproved(self, *values: Poly) -> Iterator[Poly]:
        """Those that might be negative."""
        return filterfalse(self.facts.given(*self.limits(*values)).implies, values)

    def named(self, value: Expr, may_name: bool) -> Poly | None:
        """A symbol for a 32-bit value as it is computed. A new one is only made with `may_name`."""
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
