"""Loop rerolling: a long unrolled loop whose iterations differ only in their constants becomes a loop again.

    total += w[0] * 0.5                  table = (0.5, 0.7, 0.2)
    total += w[1] * 0.7        ->        for k in range(3):
    total += w[2] * 0.2                      total += w[k] * table[k]

Each iteration is still translated, so Python works out the same constants as it would otherwise. But a C compiler's
time grows faster than the length of the code that it is given.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, count, groupby

from codegen.expr import INT64, Const, Expr, cast, map_leaves
from dataflow.compiler.algebra import ONE, Poly, Span, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import container_of, rewritten, with_new_names
from dataflow.compiler.ir.traversal import axes_of, bound_by, map_blocks, map_expressions, symbols_used, walk

Unrolled = Sequence[ir.Block]
"""The statements of each iteration of one loop."""
Fresh = Callable[[str], str]

_FEWEST_ITERATIONS, _FEWEST_STATEMENTS = 4, 2000
"""Anything shorter compiles quickly as it is, and runs faster so."""
_PERIODS = range(1, 9)
_LARGEST_FORMULA = 2**31


def reroll(block: ir.Block, loops: Sequence[Unrolled], fresh: Fresh) -> ir.Block:
    """`loops` are parts of the block, the inner ones first. Variables must still be cells."""
    long = [loop for loop in loops if len(loop) >= _FEWEST_ITERATIONS and _size(loop) >= _FEWEST_STATEMENTS]
    if not long:
        return block
    uses = _uses(block)
    replacements: dict[int, ir.Block] = {}

    def replaced(old: ir.Block) -> ir.Block:
        parts = (replacements[id(s)] if id(s) in replacements else (map_blocks(s, replaced),) for s in old)
        return tuple(chain.from_iterable(parts))

    for loop in long:
        if _size(current := list(map(replaced, loop))) < _FEWEST_STATEMENTS:
            continue
        outlines = [_outline(new) if _is_closed(old, uses) else None for old, new in zip(loop, current, strict=True)]
        for rounds in max((_repeats(outlines, period) for period in _PERIODS), key=_saved):
            replacements.update((id(statement), ()) for one in rounds for at in one for statement in loop[at])
            bodies = [tuple(chain.from_iterable(current[at] for at in one)) for one in rounds]
            replacements[id(loop[rounds[0][0]][0])] = _as_loop(bodies, fresh)
    return replaced(block)


def _repeats(outlines: Sequence[Hashable], period: int) -> list[list[range]]:
    """The runs of rounds that are alike. A round is `period` iterations, which a static `if` can make differ."""
    rounds = (range(start, start + period) for start in range(0, len(outlines) - period + 1, period))
    runs = ((key, list(run)) for key, run in groupby(rounds, lambda one: outlines[one.start : one.stop]))
    return [run for key, run in runs if len(run) >= _FEWEST_ITERATIONS and None not in key]


def _saved(repeats: list[list[range]]) -> int:
    return sum((len(run) - 1) * len(run[0]) for run in repeats)


def _size(loop: Unrolled) -> int:
    return sum(1 for iteration in loop for _ in walk(iteration))


def _uses(block: ir.Block) -> Counter[str]:
    return Counter(name for statement in walk(block) for name in (*symbols_used(statement), container_of(statement)))


def _is_closed(iteration: ir.Block, uses: Counter[str]) -> bool:
    """Whether nothing outside needs what it declares, as a list that it has appended to would."""
    own = _uses(iteration)
    declared = (s.container.name if isinstance(s, ir.Allocate) else bound_by(s) for s in iteration)
    return all(own[name] == uses[name] for name in declared if name)


def _with_constants(block: ir.Block, change: Callable[[Const], Expr]) -> ir.Block:
    """With each constant changed, in a fixed order. The constant term of an index is one."""

    def index(old: Poly) -> Poly:
        if (term := int(old.offset)) != old.offset or abs(term) >= 2**63:
            return old
        new = change(Const(term, INT64))
        assert isinstance(new, Const | ir.Index)
        return old - term + new.value

    def leaf(old: Expr) -> Expr:
        if isinstance(old, ir.Index):
            return ir.Index(index(old.value))
        return change(old) if isinstance(old, Const) else old

    return rewritten(block, lambda statement: map_expressions(statement, index, lambda value: map_leaves(value, leaf)))


def _outline(iteration: ir.Block) -> Hashable:
    """Equal for iterations that differ only in names and constants. None for one that must stay as it is."""
    if not iteration or any(isinstance(statement, ir.Map) for statement in walk(iteration)):
        return None  # an outermost loop is a task of its own
    numbers = count()
    steps = tuple(span.step for statement in walk(iteration) for _, span in axes_of(statement))
    tables = tuple(s.container.shape for s in walk(iteration) if isinstance(s, ir.Allocate))
    renamed = with_new_names(iteration, lambda _: f"own@{next(numbers)}")
    return _with_constants(renamed, lambda constant: Const(0, constant.dtype)), steps, tables


def _constants(block: ir.Block) -> list[Const]:
    found: list[Const] = []

    def noted(constant: Const) -> Const:
        found.append(constant)
        return constant

    _with_constants(block, noted)
    return found


def _as_loop(iterations: Unrolled, fresh: Fresh) -> ir.Block:
    counter, size = fresh("iteration"), as_poly(len(iterations))
    tables: list[ir.Statement] = []
    loads: list[ir.Statement] = []
    columns: Iterator[tuple[Const, ...]] = zip(*map(_constants, iterations), strict=True)
    known: dict[tuple[Const, ...], Expr] = {}

    def general(first: Const) -> Expr:
        if (column := next(columns)) not in known:
            known[column] = first if all(one == first for one in column) else formula(column) or looked_up(column)
        return known[column]

    def formula(column: Sequence[Const]) -> Expr | None:
        if column[0].dtype.kind not in "iu":
            return None
        numbers = [int(constant.value) for constant in column]
        start, step = numbers[0], numbers[1] - numbers[0]
        is_affine = all(n == start + at * step and abs(n) < _LARGEST_FORMULA for at, n in enumerate(numbers))
        return cast(ir.Index(var(counter) * step + start), column[0].dtype) if is_affine else None

    def looked_up(column: Sequence[Const]) -> Expr:
        table, name, dtype = fresh("constants"), fresh("constant"), column[0].dtype
        tables.append(ir.Allocate(ir.Container(table, dtype, (size,), (ONE,), values=tuple(c.value for c in column))))
        loads.append(ir.Load(name, ir.Element(table, (var(counter),)), dtype))
        return ir.reference(name, dtype)

    body = _with_constants(iterations[0], general)
    return (*tables, ir.Loop(counter, Span.of_size(size), (*loads, *body)))
