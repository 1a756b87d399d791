"""Takes wrapped and clamped indices, such as `(j + 1) % N` and `min(j + 1, N - 1)`, out of innermost loops."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from codegen import loops
from codegen.expr import INT64, ONE, ZERO, Const, Expr, Op, Var, folded, is_invariant, map_leaves, op
from codegen.loops import Assign, Block, Declare, For, If, Statement, walk

_SHORTEST_PERIOD = 16
"""An index that wraps more often than this has no middle part to speak of."""


def split_index_sets(block: Block) -> Block:
    """Index-set splitting: cut a loop in up to three, so that the long middle part can be vectorised.

        for j in 0:N: x[(j + 1) % N]   ->   (for j in 0:N - 1: x[j + 1]); (for j in N - 1:N: x[(j + 1) % N])

    Always legal: the iterations keep their order, and in the middle part the wrapping changes nothing.
    """

    def convert(statement: Statement) -> Iterable[Statement]:
        if isinstance(statement, For) and loops.consists_of(statement.body, loops.STRAIGHT):
            return _Loop(statement).statements()
        return (statement,)

    return loops.rewrite(block, convert)


def _map_indices(block: Block, change: Callable[[Op], Expr]) -> Block:
    """Applies `change` to each operation in the offset of an element, except in conditions."""

    def elements(value: Expr) -> Expr:
        return map_leaves(value, lambda leaf: loops.map_operations(leaf, change))

    return loops.rewrite(block, lambda s: [s if isinstance(s, If) else loops.map_expressions(s, elements)])


class _Loop:
    def __init__(self, loop: For) -> None:
        self.loop = loop
        assigned = {s.target.name for s in walk(loop.body) if isinstance(s, Assign) and isinstance(s.target, Var)}
        self.changing = assigned | loops.declared_in((loop,))
        self.starts: dict[Expr, None] = {}
        self.stops: dict[Expr, None] = {}

    def statements(self) -> Iterator[Statement]:
        loop = self.loop
        plain = _map_indices(loop.body, self.unwrap) if loop.step == ONE and not loop.unroll else loop.body
        if not self.starts and not self.stops:
            yield loop
            return
        start, stop = loops.fresh_var("inner_start"), loops.fresh_var("inner_stop")
        yield Declare(start, op("minimum", folded("maximum", [loop.start, *self.starts]), loop.stop))
        yield Declare(stop, op("maximum", folded("minimum", [loop.stop, *self.stops]), start))
        # With no iterations at all, `start` and `stop` both equal `loop.stop`, and each part is empty.
        if self.starts:
            yield replace(loop, stop=start)
        yield replace(loop, start=start, stop=stop, body=plain)
        if self.stops:
            yield replace(loop, start=stop)

    def unwrap(self, value: Op) -> Expr:
        """The operation's moving operand, noting where the two are equal."""
        if value.name not in ("remainder", "minimum", "maximum") or value.dtype != INT64:
            return value
        moving, limit = value.args
        if value.name != "remainder" and is_invariant(moving, self.changing):
            moving, limit = limit, moving
        if not is_invariant(limit, self.changing) or not self.follows_loop(moving):
            return value
        shift = map_leaves(moving, lambda leaf: ZERO if leaf == self.loop.var else leaf)
        reached = op("saturating_subtract", limit, shift)
        if value.name == "remainder":
            if isinstance(limit, Const) and limit.value < _SHORTEST_PERIOD:
                return value
            self.starts[op("saturating_subtract", ZERO, shift)] = self.stops[reached] = None
        else:
            (self.stops if value.name == "minimum" else self.starts)[reached] = None
        return moving

    def follows_loop(self, value: Expr) -> bool:
        """Whether it is the loop's variable plus something fixed."""
        if isinstance(value, Op) and value.name in ("add", "subtract"):
            left, right = value.args
            if is_invariant(right, self.changing):
                return self.follows_loop(left)
            return value.name == "add" and is_invariant(left, self.changing) and self.follows_loop(right)
        return value == self.loop.var
