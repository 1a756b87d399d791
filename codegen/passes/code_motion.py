"""Moves powers and divisions out of the loops that they do not change in.

The C compiler would not: the helper for a power has a loop, and that for a division tests for a zero divisor.
"""

from dataclasses import replace

from codegen import loops
from codegen.expr import Const, Expr, Op, Var
from codegen.loops import Block, Declare, For, Forever, Load, Parallel, Pop, Statement

_NEVER = 1 << 30


def hoist_invariants(block: Block) -> Block:
    """Loop-invariant code motion. Legal if no operand changes in the loop, since expressions never fail.

    for i: y[i] = x[i + n // m]   ->   q = n // m; for i: y[i] = x[i + q]
    """
    return _Hoisting().block(block)


def _is_costly(value: Op) -> bool:
    if value.dtype.kind == "c":
        return value.name in ("power", "divide", "exp", "log", "sqrt")
    divides = value.name in ("floor_divide", "remainder") and not isinstance(value.args[1], Const)
    return divides or (value.name == "power" and value.dtype.kind != "f")


class _Hoisting:
    def __init__(self) -> None:
        self.depths: dict[str, int] = {}
        """How many loops stand around each variable's last change."""
        self.in_front: list[dict[Op, Var]] = []
        """What goes in front of each of the loops that are open."""

    def block(self, block: Block) -> Block:
        return tuple([new for statement in block for new in self.statement(statement)])

    def statement(self, statement: Statement) -> Block:
        if isinstance(statement, For | Forever | Parallel):
            return self.loop(statement)
        if isinstance(statement, Declare | Pop):
            is_fixed = isinstance(statement, Declare) and not statement.mutable
            self.depths[statement.var.name] = len(self.in_front) if is_fixed else _NEVER
        if isinstance(statement, loops.STRAIGHT):
            statement = loops.map_expressions(statement, lambda value: self.value(value)[0])
        return (loops.map_blocks(statement, self.block),)

    def loop(self, loop: For | Forever | Parallel) -> Block:
        loop = replace(loop, start=self.value(loop.start)[0]) if isinstance(loop, For) else loop
        self.in_front.append({})
        if isinstance(loop, For):
            loop = replace(loop, stop=self.value(loop.stop)[0])
            self.depths[loop.var.name] = len(self.in_front)
        elif isinstance(loop, Parallel):
            self.depths[loop.begin.name] = self.depths[loop.end.name] = len(self.in_front)
        loop = replace(loop, body=self.block(loop.body))
        return *(Declare(var, value) for value, var in self.in_front.pop().items()), loop

    def value(self, value: Expr) -> tuple[Expr, int]:
        """With the number of loops that it changes in."""
        if isinstance(value, Var):
            return value, self.depths.get(value.name, 0)
        if isinstance(value, Load):
            return Load(value.buffer, self.value(value.offset)[0]), _NEVER
        if not isinstance(value, Op):
            return value, 0 if isinstance(value, Const) else _NEVER
        args, depths = zip(*map(self.value, value.args), strict=True)
        value, depth = Op(value.name, args, value.dtype), max(depths)
        if depth >= len(self.in_front) or not _is_costly(value):
            return value, depth
        if value not in (hoisted := self.in_front[depth]):
            hoisted[value] = loops.fresh_var("fixed", value.dtype)
        return hoisted[value], depth
