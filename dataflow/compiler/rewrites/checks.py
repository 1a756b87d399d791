"""Bounds-check elimination and hoisting: remove the checks that can be proved, and make the others as early as can be.

    for i in 0:N: check(i + k < M); S   ->   if N - 1 + k >= M: (for i in 0:N: check(i + k < M)); for i in 0:N: S

A check that depends only on symbols leaves its loops. In their place stands one cheap test on the extreme values, and
behind it a dry run: the same loops with nothing but the checks in them. The test may be too cautious, but the dry run
is exact, so a valid program is never refused and an invalid one is told the iteration. No check moves above a print,
or above a statement that may jump past it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from codegen.expr import Expr, all_of, negated
from dataflow.compiler.algebra import Atom, Facts, Poly, Span, branches, var
from dataflow.compiler.algebra.extremes import Extreme, least
from dataflow.compiler.algebra.nest import Nest, normalise
from dataflow.compiler.ir import affine, traversal
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import assuming, cases_of, inside, non_negative, power_fits
from dataflow.compiler.ir.traversal import map_blocks, symbols_in, symbols_used
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.errors import OutOfBoundsError, located

Frame = tuple[str, Span] | Expr
"""A loop or a condition that a check has been moved out of."""
_MOST_FRAMES = 8
"""Beyond so many, the checks of a branch move on together. Each arm of a long `elif` would repeat all before it."""


class _Hoisted(NamedTuple):
    """A check on its way up, with the loops and conditions that it has left."""

    check: ir.Check | ir.Branch
    """A branch holds nothing but checks, and dry runs of them."""
    frames: tuple[Frame, ...]
    symbols: frozenset[str]
    """Those that it needs from outside its frames."""


def place_checks(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Takes a flat program. Raises `OutOfBoundsError` for an access that fails whenever it runs."""
    return _Placer().closed(block, context.facts)


def drop_bounds_checks(block: ir.Block, context: RewriteContext) -> ir.Block:
    """For `check_bounds=False`: drop the index checks inside loops that store. Those made up front cost nothing."""

    def strip(old: ir.Block) -> ir.Block:
        return tuple(map_blocks(s, strip) for s in old if not (isinstance(s, ir.Check) and s.fault.is_bounds_check))

    def search(old: ir.Block) -> ir.Block:
        return tuple(map_blocks(s, strip if is_work(s) else search) for s in old)

    def is_work(statement: ir.Statement) -> bool:
        return isinstance(statement, ir.Map | ir.Loop | ir.Repeat) and bool(traversal.written_by(statement.body))

    return search(block)


class _Placer:
    def __init__(self) -> None:
        self.is_conditional = False
        """Whether what is being placed may never run: it is in a branch, or after something that may leave."""
        self.exits = traversal.Exits()
        self.prints = 0
        """How many have been passed. No check moves above one, or a failure would swallow the line."""

    def block(self, block: ir.Block, facts: Facts) -> tuple[ir.Block, list[_Hoisted]]:
        """The block, and the checks that can go before it."""
        kept: list[ir.Statement] = []
        stops: dict[int, tuple[Facts, list[_Hoisted]]] = {0: (facts, [])}
        defined: dict[str, int] = {}
        barrier, was_conditional = 0, self.is_conditional
        for statement in block:
            prints = self.prints
            new, moving = self.statement(statement, facts)
            for one in moving:
                stops[max([barrier, *(defined.get(name, 0) for name in one.symbols)])][1].append(one)
            kept += new
            facts = affine.facts_after(statement, facts) if moving or new else facts
            if new:
                stops[len(kept)] = (facts, [])
            if (name := traversal.bound_by(statement)) is not None:
                defined[name] = len(kept)
            if self.exits.of(statement) or self.prints > prints:
                barrier = len(kept)
            if self.exits.of(statement):
                self.is_conditional = True
        result: list[ir.Statement] = []
        for position, statement in enumerate(kept, 1):
            known, moving = stops.get(position, (facts, []))
            result += [statement, *self.settle(moving, known)]
        self.is_conditional = was_conditional
        return tuple(result), stops[0][1]

    def closed(self, block: ir.Block, facts: Facts) -> ir.Block:
        """The block with its checks kept inside it."""
        body, moving = self.block(block, facts)
        return (*self.settle(moving, facts), *body)

    def statement(self, statement: ir.Statement, facts: Facts) -> tuple[list[ir.Statement], list[_Hoisted]]:
        match statement:
            case ir.Check(condition):
                if affine.is_proved(condition, facts):
                    return [], []
                return [], [_Hoisted(statement, (), frozenset(symbols_used(statement)))]
            case ir.Map() | ir.Loop():
                return self.loop(statement, facts)
            case ir.Branch():
                return self.branch(statement, facts)
            case ir.Repeat(body) | ir.Labelled(_, body):
                body, moving = self.block(body, facts)
                return [replace(statement, body=body)], moving
        self.prints += statement.has_outside_effects
        return [statement], []

    def loop(self, loop: ir.Map | ir.Loop, facts: Facts) -> tuple[list[ir.Statement], list[_Hoisted]]:
        axes = traversal.axes_of(loop)
        names = {name for name, _ in axes}
        facts, prints = inside(loop, facts), self.prints
        body, moving = self.block(loop.body, facts)
        # A loop that can be left may never reach the iteration that fails.
        in_place = self.exits.of(loop) or self.prints > prints
        outside = frozenset().union(*(span.symbols for _, span in axes))
        staying, leaving = [], []
        for one in moving:
            if in_place or (cases_of(one.check.condition) is None and not names.isdisjoint(one.symbols)):
                staying.append(one)
            else:
                leaving.append(_Hoisted(one.check, (*axes, *one.frames), (one.symbols | outside) - names))
        return [replace(loop, body=(*self.settle(staying, facts), *body))], leaving

    def branch(self, branch: ir.Branch, facts: Facts) -> tuple[list[ir.Statement], list[_Hoisted]]:
        was_conditional, self.is_conditional = self.is_conditional, True
        arms, leaving, found = [], [], []
        for arm, holds in ((branch.body, True), (branch.otherwise, False)):
            known = assuming(facts, branch.condition, holds)
            if cases_of(branch.condition) is None:
                arms.append(self.closed(arm, known))
                continue
            body, moving = self.block(arm, known)
            guard = branch.condition if holds else negated(branch.condition)
            arms.append(body)
            found.append((moving, known))
            leaving += [_Hoisted(m.check, (guard, *m.frames), m.symbols | symbols_in(guard)) for m in moving]
        if any(isinstance(one.check, ir.Branch) or len(one.frames) > _MOST_FRAMES for one in leaving):
            together = ir.Branch(branch.condition, *(tuple(self.settle(*arm)) for arm in found))
            leaving = [_Hoisted(together, (), frozenset().union(*(one.symbols for one in leaving)))]
        self.is_conditional = was_conditional
        return [ir.Branch(branch.condition, *arms)], leaving

    def settle(self, moving: list[_Hoisted], facts: Facts) -> list[ir.Statement]:
        """The statements that make these checks where they have come to rest."""
        groups: dict[tuple[Frame, ...], dict[Expr, ir.Check]] = {}
        bundles = []
        for check, frames, _ in moving:
            if isinstance(check, ir.Branch):
                bundles.append(_dry_run([check], frames) if frames else check)
            else:
                groups.setdefault(frames, {}).setdefault(check.condition, check)
        placed = (self.in_front(list(checks.values()), frames, facts) for frames, checks in groups.items())
        return [*chain.from_iterable(placed), *bundles]

    def in_front(self, checks: list[ir.Check], frames: tuple[Frame, ...], facts: Facts) -> list[ir.Statement]:
        """The cheap test and the dry run for checks that have left the same frames."""
        axes = [frame for frame in frames if isinstance(frame, tuple)]
        conditions = [frame for frame in frames if isinstance(frame, Expr)]
        guards = assuming(Facts(), all_of(*conditions)).known
        doubtful: list[ir.Check] = []
        margins: list[Poly | None] = []
        for check in checks:
            needed = next(iter(cases_of(check.condition) or []), None)
            nest = normalise(axes, needed or [], facts, guards)
            if nest.empty:
                continue
            lows = [least(value, nest) for value in nest.values]
            if check.fault.is_bounds_check and not conditions and not self.is_conditional:
                _raise_if_sure_to_fail(check.fault, lows, nest)
            open_margins = [low.value for low in lows if low.value is None or not nest.facts.implies(low.value)]
            if needed is None or open_margins:
                doubtful.append(check)
                margins += open_margins or [None]
        if not doubtful or not frames:
            return list(doubtful)
        dry_run = _dry_run(doubtful, frames)
        known = [part for margin in margins if margin is not None for part in branches(margin, "min")]
        if any(margin is None for margin in margins):
            return [dry_run]
        limits = [limit for margin in known for limit in _computable(margin) if not facts.implies(limit)]
        powers = dict.fromkeys(power_fits(*atom.args) for one in known for atom in one.atoms() if atom.kind == "pow")
        return [ir.Branch(negated(all_of(*powers, non_negative(*dict.fromkeys((*limits, *known))))), (dry_run,))]


def _raise_if_sure_to_fail(fault: ir.Fault, lows: list[Extreme], nest: Nest) -> None:
    for value, attained, witness in lows:
        if attained and value is not None and nest.facts.implies(-value - 1) and not nest.facts.impossible():
            parts = (
                p if isinstance(p, str) else str(ir.in_user_names(nest.facts.simplify(p.subs(witness or {}))))
                for p in fault.message
            )
            # A counter that is its own example says nothing.
            text = re.sub(r" at (\w+) = \1(, (\w+) = \3)*,", ",", "".join(parts))
            element = fault.origin.element
            raise OutOfBoundsError(located(fault.origin.place if element is None else None, text), element)


def _computable(margin: Poly) -> list[Poly]:
    """Conditions under which a margin stays within 128 bits. Beyond them, the dry run decides."""
    degree, weight = _growth(margin)
    bits = max(0, (126 - weight.bit_length()) // max(1, degree))
    return [2**bits + var(name) * sign for name in sorted(margin.symbols) for sign in (1, -1) if bits < 63]


def _growth(value: Poly) -> tuple[int, int]:
    """`(d, w)` such that no part of the value exceeds `w * s**d`, where no symbol exceeds `s`."""
    degree = weight = 0
    for monomial, coefficient in value.terms.items():
        parts = [_factor_growth(factor) for factor in monomial]
        degree = max(degree, sum(part[0] for part in parts))
        weight += abs(coefficient.numerator) * math.prod(part[1] for part in parts)
    return degree, weight


def _factor_growth(factor: str) -> tuple[int, ...]:
    if not isinstance(factor, Atom):
        return 1, 1
    return (0, 2**63) if factor.kind == "pow" else tuple(map(max, zip(*map(_growth, factor.args), strict=True)))


def _dry_run(checks: Sequence[ir.Check | ir.Branch], frames: tuple[Frame, ...]) -> ir.Statement:
    """The checks inside their loops and conditions again, with nothing else."""
    block: ir.Block = tuple(checks)
    needed = set().union(
        *(symbols_in(s.condition) if isinstance(s, ir.Check) else symbols_used(s) for s in traversal.walk(block))
    )
    for frame in reversed(frames):
        if isinstance(frame, Expr):
            block, needed = (ir.Branch(frame, block),), needed | symbols_in(frame)
            continue
        name, span = frame
        if name not in needed:  # every iteration is alike, so the first will do
            span = span.part(span.first, span.first)
        block, needed = (ir.Loop(name, span, block),), needed | span.symbols
    return block[0]
