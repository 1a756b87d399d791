"""Keeps long sums in single precision accurate: a total that has taken a million terms is too coarse for the next."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from codegen import loops
from codegen.expr import BOOL, FLOAT64, ONE, ZERO, Const, Expr, Var, cast, identity, integer, is_invariant, leaves, op
from codegen.loops import Allocate, Assign, Block, Buffer, Declare, For, If, Load, Statement, names_in, walk

TERMS_IN_BLOCK = 1024
_LOOPS_IN_BLOCK = 64
"""The iterations in a block, where each holds a loop over further terms."""
_NARROW = (np.dtype("float32"), np.dtype("complex64"))


def block_sums(block: Block) -> Block:
    """Blocked summation: strip-mine a long loop, and move its totals into double precision after each block.

        for k: for j: y[j] += t   ->   for block: (for k in block: for j: y[j] += t); (for j: wide[j] += y[j]; y[j] = 0)

    After the last block, `y` takes `wide`; a loop of one block does none of this. Legal if the loop only adds to the
    totals, at the same elements in every iteration, and always runs to its end.
    """
    if not any(map(is_narrow_sum, walk(block))):
        return block
    return _Blocking().block(block)


def is_narrow_sum(statement: Statement) -> bool:
    return isinstance(statement, Assign) and statement.reduction == "add" and statement.target.dtype in _NARROW


class _Totals:
    """What a loop only adds to, the same variables and elements in every iteration."""

    def __init__(self, loop: For) -> None:
        self.loop, self.inner = loop, loops.declared_in((loop,))
        # An error or Ctrl-C must not find a caller's total set aside.
        ends = loops.consists_of(loop.body, loops.SELF_CONTAINED) and not loops.is_left_early(loop.body)
        reductions = loops.reductions_in(loop) if ends else {}
        sums = {name: found for name, found in reductions.items() if all(map(is_narrow_sum, found))}
        self.names = set(sums)
        self.variables = [found[0].target for found in sums.values() if isinstance(found[0].target, Var)]
        self.holds_sums = False
        """Whether an iteration adds a loop's worth of terms to an element. `visits` finds that out."""

    def visits(self) -> Block:
        """Code that assigns each total to itself, and no element that the loop does not touch."""
        return *(Assign(one, one) for one in self.variables), *self.skeleton(self.loop.body, self.inner)

    def skeleton(self, block: Block, unknown: set[str]) -> Block:
        """The block cut down to its visits. `unknown` has the names that may differ between the loop's iterations."""
        result: list[Statement] = []
        seen: set[Load] = set()
        for statement in block:
            match statement:
                case Declare(var, value, False) if is_invariant(value, unknown):
                    unknown = unknown - {var.name}
                    result.append(statement)
                case Assign(Load(buffer, offset) as target) if buffer.name in self.names and target not in seen:
                    seen.add(target)
                    result += [Assign(target, target)] * is_invariant(offset, unknown)
                case If(condition, body, otherwise) if is_invariant(condition, unknown):
                    arms = [self.skeleton(arm, unknown) for arm in (body, otherwise)]
                    result += [If(condition, *arms)] * any(arms)
                case For(var, start, stop, step) if all(is_invariant(end, unknown) for end in (start, stop, step)):
                    inner = self.skeleton(statement.body, unknown - {var.name})
                    if any(var in names_in(s) for s in walk(inner)):
                        result.append(For(var, start, stop, step, inner, statement.descending))
                    elif inner:
                        self.holds_sums |= not statement.is_short
                        result.append(If(op("greater" if statement.descending else "less", start, stop), inner))
            if not isinstance(statement, loops.Labelled) and loops.contains((statement,), loops.Leave):
                break  # what follows may be skipped
        return _without_unused(result)


def _with_visits(block: Block, visit: Callable[[Var | Load], Block]) -> Block:
    return loops.rewrite(block, lambda s: visit(s.target) if isinstance(s, Assign) else [s])


def _without_unused(block: list[Statement]) -> Block:
    kept: list[Statement] = []
    needed: set[Var | Buffer] = set()
    for statement in reversed(block):
        if not isinstance(statement, Declare) or statement.var in needed:
            kept.append(statement)
            needed.update(item for inner in walk((statement,)) for item in names_in(inner))
    return tuple(reversed(kept))


class _Blocking:
    def __init__(self) -> None:
        self.looked_up: set[str] = set()
        """The integers that come from arrays."""

    def block(self, block: Block) -> Block:
        return tuple(new for statement in block for new in self.statement(statement))

    def is_looked_up(self, value: Expr) -> bool:
        loads = any(isinstance(leaf, Load) and not isinstance(leaf.offset, Const) for leaf in leaves(value))
        return loads or any(item.name in self.looked_up for item in names_in(value))

    def statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Declare) and statement.var.dtype.kind in "iu" and self.is_looked_up(statement.value):
            self.looked_up.add(statement.var.name)
        new = loops.map_blocks(statement, self.block)
        # An innermost loop has its terms in lanes already, which a loop around it adds to.
        if isinstance(statement, For) and isinstance(new, For) and loops.contains(new.body, For):
            # NumPy's sums count from 0. A range such as `starts[i]:starts[i + 1]` is a user's own loop, or a row of a
            # sparse matrix, which SciPy too sums in order.
            is_row = self.is_looked_up(new.start) and self.is_looked_up(new.stop)
            is_brief = new.is_short or new.blocked or new.unroll or is_row
            yield from (new,) if is_brief else self.in_blocks(new, _Totals(statement))
        else:
            yield new

    def in_blocks(self, loop: For, totals: _Totals) -> Block:
        if not totals.names or not (touching := totals.visits()):
            return (loop,)
        length = _LOOPS_IN_BLOCK if totals.holds_sums else TERMS_IN_BLOCK
        if (trips := loop.constant_trips) is not None and trips <= length:
            return (loop,)
        last, number, first, stop, at, size = map(loops.fresh_var, ("last", "block", "first", "stop", "at", "size"))
        is_long, is_last = loops.fresh_var("long", BOOL), op("equal", number, last)
        dtypes = {s.target.dtype for s in walk(touching) if isinstance(s, Assign)}
        wide = Buffer(loops.fresh_name("wide"), np.result_type(FLOAT64, *dtypes))

        def moving(target: Var | Load) -> Block:
            kept, nothing = Load(wide, at), identity("add", target.dtype)
            earlier = op("where", op("equal", number, ZERO), identity("add", wide.dtype), kept)
            return (
                Assign(kept, op("add", earlier, cast(target, wide.dtype))),
                Assign(target, op("where", is_last, cast(kept, target.dtype), nothing)),
                Assign(at, op("add", at, ONE)),
            )

        if (count := _constant_count(touching)) is not None:
            memory: Block = (Allocate(wide, integer(count), zeroed=False),)
        else:
            counting = _with_visits(touching, lambda _: (Assign(size, op("add", size, ONE)),))
            memory = (
                Declare(size, ZERO, mutable=True),
                If(is_long, counting),
                Allocate(wide, size, False, may_be_empty=True),
            )
        stride = op("multiply", integer(length), loop.step)
        each = (
            Declare(first, op("add", loop.start, op("multiply", number, stride))),
            Declare(stop, op("where", is_last, loop.stop, op("add", first, stride))),
            replace(loop, start=first, stop=stop),
            If(is_long, (Declare(at, ZERO, mutable=True), *_with_visits(touching, moving))),
        )
        opening = Declare(last, op("divide", loop.trips, integer(length))), Declare(is_long, op("greater", last, ZERO))
        blocks = For(number, ZERO, op("add", last, ONE), ONE, each)
        return (loops.Labelled(loops.fresh_name("summed"), (*opening, *memory, blocks)),)


def _constant_count(block: Block) -> int | None:
    """The most assignments that a block can make."""
    total = 0
    for statement in block:
        if isinstance(statement, For):
            inner, trips = _constant_count(statement.body), statement.constant_trips
            found = None if inner is None or trips is None else inner * trips
        else:
            found = _constant_count((*statement.body, *statement.otherwise)) if isinstance(statement, If) else 1
        if found is None:
            return None
        total += found
    return total
