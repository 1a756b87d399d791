"""Integer narrowing by value-range analysis: exact index arithmetic, in 64 bits wherever that is enough.

Lowering writes index arithmetic as `INT128` wherever wrapping would change a decision: the operands of comparisons,
divisions, minima and maxima, and the bounds of loops. That stands for exact arithmetic, and this pass makes it so.

    operands that are proved to fit in 64 bits      64-bit code
    others, in a loop that may be vectorised        if (they will fit) 64-bit loop; else 128-bit loop
    others                                          128-bit code
    operands that may not fit in 128 bits either    if (too large) fail; 128-bit code
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from codegen import expr, loops
from codegen.expr import COMPARISONS, FLOAT64, INT64, INT128, ONE, ZERO, Const, Expr, Op, Var, cast, folded, integer, op
from codegen.loops import Block, Declare, Fail, For, If, Load, Parallel, Statement
from codegen.ranges import Range, range_of, result_range

_FITS = range_of(INT64)
_ROOMY, _ROOMY_IN_128_BITS = Range(-(2**62), 2**62), Range(2**100 - 2**127, 2**127 - 2**100)
"""With room for the rounding of an estimate in floating point."""
_ASSUMED = Range(-3 * 2**61, 3 * 2**61)
"""Of an operand in the 64-bit version of a loop."""
_AS_IF_SMALL = Range(-(2**30), 2**30)
"""Stands in for the range of a variable whose arithmetic never overflows. No other variable is bounded by it."""
_MODULAR = ("add", "subtract", "multiply")
"""The low bits of their results depend only on the low bits of their operands."""
_MIRRORED = {"less": "greater", "less_equal": "greater_equal", "greater": "less", "greater_equal": "less_equal"}
_OPPOSITE = dict(
    zip(COMPARISONS, ("greater_equal", "greater", "less_equal", "less", "not_equal", "equal"), strict=True)
)
_ESTIMATES = ((loops.Poll, "work"), (Parallel, "worthwhile"))
"""Fields that only steer how work is done, and may as well wrap."""


def narrow_integers(
    block: Block, ranges: Mapping[str, Range], overflow: Callable[[], Fail], never_overflow: Set[str] = frozenset()
) -> Block:
    """`ranges` is what else is known of variables. `overflow` gives the failure for a number that is too large.

    The caller vouches that arithmetic on the variables in `never_overflow` fits in 64 bits, however large they are.
    """
    return _Narrowing(ranges, overflow, never_overflow).block(block)


def saturated(value: Expr) -> Expr:
    """The 64-bit integer that is nearest to an exact one."""
    if isinstance(value, Const):
        return integer(min(max(value.value, _FITS.least), _FITS.most))
    return cast(op("minimum", op("maximum", value, Const(_FITS.least, INT128)), Const(_FITS.most, INT128)), INT64)


def wrapped(number: int) -> Const:
    return integer((number + 2**63) % 2**64 - 2**63)


class _Exact(NamedTuple):
    """Two ways to compute an exact integer."""

    low: Expr
    """Its low 64 bits."""
    wide: Expr
    """Its low 128 bits."""
    range: Range

    @property
    def fits(self) -> bool:
        return self.range.is_within(_FITS)


class _FastLoop(NamedTuple):
    """The 64-bit version of a loop, while it is being written."""

    magnitudes: dict[Var, Expr | None]
    """Bounds on the variables that change in the loop, which can be computed before it."""
    assumed: dict[Expr, None]
    """Bounds that the loop is only entered with if they are small."""


class _Narrowing:
    def __init__(self, ranges: Mapping[str, Range], overflow: Callable[[], Fail], never_overflow: Set[str]) -> None:
        self.given = {**ranges, **dict.fromkeys(never_overflow, _AS_IF_SMALL)}
        self.ranges, self.overflow, self.never_overflow = dict(self.given), overflow, never_overflow
        self.mutable: set[str] = set()
        self.undo: list[tuple[str, Range]] = []
        self.limits: dict[Expr, None] = {}
        """What must hold for the statement at hand to be exact."""
        self.wide_operands = 0
        self.fast: _FastLoop | None = None
        self.may_wrap = False

    # What is known

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self.undo)
        yield
        while len(self.undo) > mark:
            name, old = self.undo.pop()
            self.ranges[name] = old

    def learn(self, var: Var, known: Range) -> None:
        if var.name not in self.mutable:
            self.undo.append((var.name, self.ranges.get(var.name, _FITS)))
            self.ranges[var.name] = known

    def assume(self, condition: Expr, holds: bool = True) -> None:
        match condition:
            case Op("logical_not", (inner,)):
                self.assume(inner, not holds)
            case Op(name, args) if name == ("logical_and" if holds else "logical_or"):
                for arg in args:
                    self.assume(arg, holds)
            case Op(name, (left, right)) if name in COMPARISONS and left.dtype == INT128:
                name = name if holds else _OPPOSITE[name]
                if name in ("greater", "greater_equal", "equal"):
                    self.assume_at_least([*_terms(left, 1), *_terms(right, -1)], int(name == "greater"))
                if name in ("less", "less_equal", "equal"):
                    self.assume_at_least([*_terms(left, -1), *_terms(right, 1)], int(name == "less"))

    def assume_at_least(self, terms: list[tuple[int, Expr]], least: int) -> None:
        """If a sum is at least so much, each variable in it makes up for what the other terms cannot."""
        greatest = [max(sign * end for end in self.range(term)) for sign, term in terms]
        spare = sum(greatest) - least
        names = {leaf.name for _, term in terms for leaf in expr.leaves(term) if isinstance(leaf, Var)}
        misled = set() if names.isdisjoint(self.never_overflow) else names - self.never_overflow
        for sign, term in terms if spare >= 0 else ():
            var = term.args[0] if isinstance(term, Op) and term.name == "cast" else None
            if isinstance(var, Var) and var.name not in misled:
                low, high = self.range(var)
                self.learn(var, Range(max(low, high - spare), high) if sign > 0 else Range(low, min(high, low + spare)))

    def range(self, value: Expr) -> Range:
        if isinstance(value, Const) and value.dtype.kind in "iuV":
            return Range(int(value.value), int(value.value))
        if isinstance(value, Var) and value.name in self.ranges and value.dtype == INT64:
            return self.ranges[value.name]
        if isinstance(value, Op) and value.dtype in (INT64, INT128):
            exact = result_range(value.name, [self.range(arg) for arg in value.args])
            return exact if value.dtype == INT128 or exact.is_within(_FITS) else _FITS
        return Range(0, 2**31) if isinstance(value, loops.ThreadNumber) else range_of(value.dtype)

    # Statements

    def block(self, block: Block) -> Block:
        with self.scope():
            return tuple([new for statement in block for new in self.statement(statement)])

    def statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, For):
            yield from self.loop(statement)
            return
        if isinstance(statement, Parallel):
            yield from self.parallel(statement)
            return
        new = self.with_expressions_narrowed(statement)
        checks = self.take_checks()
        if not isinstance(statement, Fail):  # its values are only for the message
            yield from checks
        if isinstance(statement, If):
            arms = []
            for arm, holds in ((statement.body, True), (statement.otherwise, False)):
                with self.scope():
                    if arm:
                        self.assume(statement.condition, holds)
                    arms.append(self.block(arm))
            if statement.body and isinstance(statement.body[-1], Fail | loops.Leave):
                self.assume(statement.condition, holds=False)
            yield replace(new, body=arms[0], otherwise=arms[1])
            return
        if isinstance(statement, Declare) and statement.mutable:
            self.mutable.add(statement.var.name)
        elif isinstance(statement, Declare) and statement.var.dtype == INT64:
            known = self.range(cast(statement.value, INT64))
            self.learn(statement.var, known.clamped(self.given.get(statement.var.name, _FITS)))
        yield loops.map_blocks(new, self.block)

    def take_checks(self) -> Block:
        limits, self.limits = self.limits, {}
        return (If(expr.negated(expr.all_of(*limits)), (self.overflow(),)),) if limits else ()

    def with_expressions_narrowed(self, statement: Any) -> Any:
        def narrowed(name: str, field: Any) -> Any:
            outer, self.may_wrap = self.may_wrap, (type(statement), name) in _ESTIMATES
            new, self.may_wrap = self.part(field), outer
            return new

        return loops.map_fields(statement, narrowed)

    def part(self, part: Any) -> Any:
        if isinstance(part, Expr):
            return self.value(part)
        if isinstance(part, Fail | loops.Shared):
            limits, self.limits = self.limits, {}
            part, self.limits = self.with_expressions_narrowed(part), limits
        return tuple(map(self.part, part)) if isinstance(part, tuple) else part

    def parallel(self, loop: Parallel) -> Iterator[Statement]:
        iterations = Range(0, max(0, self.range(loop.count).most))
        new = self.with_expressions_narrowed(loop)
        yield from self.take_checks()
        with self.scope():
            self.learn(loop.begin, iterations)
            self.learn(loop.end, iterations)
            yield replace(new, body=self.block(loop.body))

    def loop(self, loop: For) -> Iterator[Statement]:
        """Its bounds saturate, so an empty range stays empty. That the counter fits has been checked before."""
        given = [cast(end, INT128) for end in (loop.start, loop.stop, loop.step)]
        is_exact, ranges = loop.start.dtype == INT128, [self.range(end) for end in given]
        runs = op("greater" if loop.descending else "less", *given[:2])
        start, stop, step = (self.value(saturated(end)) for end in given)
        yield from self.take_checks()
        first, end, stride = (known.clamped(_FITS) for known in ranges)
        low, high = (end.least + 1, first.most) if loop.descending else (first.least, end.most - 1)
        # Its last step may overshoot the 64-bit integers, and so may the distance that later passes divide by the step.
        is_far = max(first.magnitude, end.magnitude) + stride.magnitude >= 2**62
        finish = _counted if is_exact and step != ONE and is_far else lambda version: version
        with self.scope():
            self.assume(runs)
            self.learn(loop.var, Range(low, max(low, high)))
            yield self.versioned(replace(loop, start=start, stop=stop, step=step), finish)

    def versioned(self, loop: For, finish: Callable[[For], For]) -> Statement:
        """Loop versioning: if the body needs 128 bits, a test before the loop chooses between it and one in 64."""
        before = self.wide_operands
        careful = replace(loop, body=self.block(loop.body))
        if self.wide_operands == before or not loops.consists_of(loop.body, loops.STRAIGHT):
            return finish(careful)
        reach = op("add", _absolute(loop.start), _absolute(loop.stop))
        self.fast = fast = _FastLoop({loop.var: reach}, {})
        fast.magnitudes.update((s.var, None) for s in loops.walk(loop.body) if isinstance(s, Declare))
        usual, self.fast = replace(loop, body=self.block(loop.body)), None
        if not fast.assumed:
            return finish(careful)
        careful = replace(careful, independent=False, unroll=False, whole_vectors=False)
        return If(_below(folded("add", fast.assumed), _ROOMY), (finish(usual),), (finish(careful),))

    # Expressions

    def value(self, value: Expr) -> Expr:
        """Any expression that is not `INT128` itself."""
        if isinstance(value, Load):
            return value if (offset := self.value(value.offset)) is value.offset else Load(value.buffer, offset)
        if not isinstance(value, Op):
            return value
        if value.args[0].dtype == INT128:
            return self.comparison(value) if value.dtype == expr.BOOL else self.exact(value.args[0]).low
        if value.name == "logical_and":
            with self.scope():
                return self.conjunction(value)
        args = tuple([self.value(arg) for arg in value.args])
        return value if all(map(operator.is_, args, value.args)) else Op(value.name, args, value.dtype)

    def conjunction(self, value: Expr) -> Expr:
        """Each part only matters where those before it hold. Leaves all of them assumed."""
        if not isinstance(value, Op) or value.name != "logical_and":
            new = self.value(value)
            self.assume(value)
            return new
        left = self.conjunction(value.args[0])
        limits, self.limits = self.limits, {}
        right = self.conjunction(value.args[1])
        self.limits = limits | {op("logical_or", expr.negated(left), limit): None for limit in self.limits}
        return op("logical_and", left, right)

    def comparison(self, value: Op) -> Expr:
        name, sides = value.name, value.args
        if not self.may_wrap and not all(self.range(side).is_within(_FITS) for side in sides):
            name, sides = self.rearranged(name, *sides)
        operands = [self.operand(side) for side in sides]
        return op(name, *(one.low if all(one.fits for one in operands) else one.wide for one in operands))

    def rearranged(self, name: str, left: Expr, right: Expr) -> tuple[str, tuple[Expr, ...]]:
        """With the widest term alone on one side, if both sides then fit: `x <= N - 1` for `x + 1 <= N`."""
        terms = [*_terms(left, 1), *_terms(right, -1)]
        sign, widest = terms.pop(max(range(len(terms)), key=lambda at: self.range(terms[at][1]).magnitude))
        rest: Expr = Const(0, INT128)
        for other, term in sorted(terms, key=lambda one: one[0] == sign):
            is_first = rest == Const(0, INT128) and other != sign
            rest = term if is_first else op("subtract" if other == sign else "add", rest, term)
        if self.range(widest).is_within(_FITS) and self.range(rest).is_within(_FITS):
            return name if sign > 0 else _MIRRORED.get(name, name), (widest, rest)
        return name, (left, right)

    def exact(self, value: Expr) -> _Exact:
        if isinstance(value, Const):
            return _Exact(wrapped(value.value), value, self.range(value))
        assert isinstance(value, Op)
        name, args = value.name, value.args
        if name == "cast":
            return _Exact(low := self.value(args[0]), cast(low, INT128), self.range(args[0]))
        if (
            name in ("minimum", "maximum")
            and isinstance(limit := args[1], Const)
            and limit.value in (_FITS.least, _FITS.most)
        ):
            least, most = self.range(args[0])
            if most <= limit.value if name == "minimum" else least >= limit.value:  # it needs no saturating
                return self.exact(args[0])
        is_modular = name in _MODULAR or (name == "remainder" and _is_power_of_two(args[1]))
        if name in ("minimum", "maximum"):
            args = (self.capped(args[0], name, args[1]), self.capped(args[1], name, args[0]))
        operands = [self.exact(arg) if is_modular else self.operand(arg) for arg in args]
        known = result_range(name, [one.range for one in operands])
        wide = op(name, *(one.wide for one in operands))
        if not is_modular and not all(one.fits for one in operands):
            return _Exact(cast(wide, INT64), wide, known)
        low = op(name, *(one.low for one in operands))
        return _Exact(low, cast(low, INT128) if known.is_within(_FITS) else wide, known)

    def capped(self, value: Expr, name: str, other: Expr) -> Expr:
        """In `min(x + 64, n)`, the end of a tile, `x + 64` may as well saturate, which 64 bits can do."""
        match value:
            case Op("add" | "subtract" as way, (base, Const(distance))) if (way == "add") == (name == "minimum"):
                fit = [self.range(one).is_within(_FITS) for one in (value, base, other)]
                if fit == [False, True, True] and 0 < distance <= _FITS.most:
                    limit = _FITS.most - distance if way == "add" else _FITS.least + distance
                    return op(way, op(name, base, Const(limit, INT128)), value.args[1])
        return value

    def operand(self, value: Expr) -> _Exact:
        """A number of which all bits matter."""
        found = self.exact(value)
        if found.fits:
            return found
        if self.may_wrap:
            return _Exact(found.low, cast(found.low, INT128), _FITS)
        if self.fast is not None and self.assume_fits(value, self.fast):
            return _Exact(found.low, cast(found.low, INT128), found.range.clamped(_ASSUMED))
        self.wide_operands += 1
        if not found.range.is_within(_ROOMY_IN_128_BITS) and (bound := self.magnitude(value, {})) is not None:
            self.limits[_below(bound, _ROOMY_IN_128_BITS)] = None
        return found._replace(range=found.range.clamped(_ROOMY_IN_128_BITS))

    def assume_fits(self, value: Expr, loop: _FastLoop) -> bool:
        """If that can be tested before the loop. Terms that are known to be small are left out of the test."""
        terms = [term for _, term in _terms(value, 1)]
        large = [term for term in terms if self.range(term).magnitude * len(terms) > _ASSUMED.most - _ROOMY.most]
        bounds = [bound for term in large if (bound := self.magnitude(term, loop.magnitudes)) is not None]
        if not bounds or len(bounds) < len(large):
            return False
        loop.assumed[folded("add", bounds)] = None
        return True

    def magnitude(self, value: Expr, changing: Mapping[Var, Expr | None]) -> Expr | None:
        """A bound on the absolute value, in floating point, that does not mention the variables that are changing."""
        if isinstance(value, Const):
            return Const(float(min(abs(value.value), 2**1000)), FLOAT64)
        assert isinstance(value, Op)
        if value.name == "cast":
            var = value.args[0]
            if not isinstance(var, Var):
                return _absolute(self.value(var)) if changing.keys().isdisjoint(expr.leaves(var)) else None
            if (bound := changing.get(var, _absolute(var))) is not None:
                return bound
            return Const(float(most), FLOAT64) if (most := self.range(var).magnitude) < 2**60 else None
        args = {"floor_divide": value.args[:1], "remainder": value.args[1:]}.get(value.name, value.args)
        bounds = [bound for arg in args if (bound := self.magnitude(arg, changing)) is not None]
        if len(bounds) < len(args):
            return None
        return op("multiply", *bounds) if value.name == "multiply" else folded("add", bounds)


def _terms(value: Expr, sign: int) -> Iterator[tuple[int, Expr]]:
    """The summands of an exact sum, each with its sign."""
    if isinstance(value, Op) and value.name in ("add", "subtract"):
        yield from _terms(value.args[0], sign)
        yield from _terms(value.args[1], sign if value.name == "add" else -sign)
    else:
        yield sign, value


def _counted(loop: For) -> For:
    """for i in range(start, stop, step): S   ->   for t in range(trips): i = start + t*step; S"""
    low, high = (loop.stop, loop.start) if loop.descending else (loop.start, loop.stop)
    stride = op("negative", loop.step) if loop.descending else loop.step
    # As unsigned numbers, the distance between any two 64-bit integers is exact.
    distance = op("subtract", cast(high, expr.UINT64), cast(low, expr.UINT64))
    further = op("floor_divide", op("subtract", distance, Const(1, expr.UINT64)), cast(stride, expr.UINT64))
    if not isinstance(loop.step, Const) or abs(loop.step.value) < 3:
        further = op("minimum", further, Const(_FITS.most - 1, expr.UINT64))
    trips = op("add", cast(further, INT64), ONE)
    trip = Var(f"{loop.var.name}#trip", INT64)
    counter = Declare(loop.var, op("add", loop.start, op("multiply", trip, loop.step)))
    stop = op("where", op("less", low, high), trips, ZERO)
    return replace(loop, var=trip, start=ZERO, stop=stop, step=ONE, body=(counter, *loop.body), descending=False)


def _is_power_of_two(value: Expr) -> bool:
    return isinstance(value, Const) and 0 < value.value <= _FITS.most and value.value.bit_count() == 1


def _absolute(value: Expr) -> Expr:
    return op("absolute", cast(value, FLOAT64))


def _below(bound: Expr, limits: Range) -> Expr:
    return op("less", bound, Const(float(limits.most), FLOAT64))
