"""The builders of a program: one for a call, whose sizes are known, and one for a graph, which serves all sizes."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from codegen.expr import FALSE, Const, Expr, Op, Var
from dataflow.compiler.algebra import ONE, ZERO, Facts, Poly, as_poly
from dataflow.compiler.algebra.extremes import least
from dataflow.compiler.algebra.nest import normalise
from dataflow.compiler.ir.affine import as_index, cases_of, is_proved
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.assumptions import Assumptions, magnitude
from dataflow.numpy_frontend.core.decisions import Decisions
from dataflow.numpy_frontend.core.dialect import PROGRAM, PROGRAM_GRAPH

_NARROW = 1 << 16
_ARITHMETIC = 1 << 62
_LARGEST_DENOMINATOR = 1 << 20


class ProgramBuilder(JoiningBuilder):
    dialect = PROGRAM

    def __init__(self, assumptions: Assumptions, decisions: Decisions) -> None:
        super().__init__(assumptions, decisions)
        self._definitions: dict[str, Expr] = {}
        self._optional = 0
        self.could_squeeze = False
        """Whether there has been a slice such as `0:1`, so that shapes which do not fit may do so without its axis."""

    def let(self, wish: str, value: Typed) -> Typed:
        named = super().let(wish, value)
        if isinstance(named.expr, Var) and value.nature is Nature.WEAK:
            self._definitions[named.expr.name] = value.expr
        return named

    def fraction(self, value: Expr, as_python: bool = False) -> tuple[Poly, Poly] | None:
        if (index := as_index(value)) is not None:
            return index, ONE
        match value:
            case Const(float(number)) if abs(number) < 2**53 and Fraction(number).denominator <= _LARGEST_DENOMINATOR:
                return as_poly(Fraction(number).numerator), as_poly(Fraction(number).denominator)
            case Var(name) if name in self._definitions:
                return self.fraction(self._definitions[name], as_python)
            case Op("cast", (inner,), dtype) if dtype.kind == "f" and as_index(inner) is not None:
                return self.fraction(inner)
            case Op("negative", (inner,)) if found := self.fraction(inner, as_python):
                return -found[0], found[1]
            case Op(name, (_, _) as operands):
                first, second = (self.fraction(one, as_python) for one in operands)
                if not first or not second:
                    return None
                (p, q), (r, s) = first, second
                is_shift = name in ("add", "subtract") and ONE in (q, s)
                if as_python and not is_shift and not all(one.value and one.value.bit_count() == 1 for one in (q, s)):
                    return None
                rules = {"add": p * s + r * q, "subtract": p * s - r * q, "multiply": p * r}
                return (p * s, q * r) if name == "divide" else (rules[name], q * s) if name in rules else None
        return None

    @contextmanager
    def leaving_to_the_run(self) -> Iterator[None]:
        """Around code whose checks must stay where they are, such as the user's own."""
        self._optional += 1
        try:
            yield
        finally:
            self._optional -= 1

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.leaving_to_the_run(), super().when(condition):
            yield

    def require(self, condition: Expr, exception: type[Exception], *message: str | Poly) -> None:
        """Shapes that can never fit are a mistake in the program, which is reported before anything runs."""
        is_sure = not (self._optional or self.axes or self.is_conditional())
        is_sure |= self.could_squeeze and not self._may_be_skipped()
        if is_sure and exception in (ValueError, IndexError) and self._possible(condition) == []:
            raise exception("".join(one if isinstance(one, str) else self._spelled(one) for one in message))
        super().require(condition, exception, *message)

    def _spelled(self, size: Poly) -> str:
        """Its value in the call at hand, if it has one."""
        value = self.assumptions.value_of(size)
        return str(self.simplified(size) if value is None else value)

    def require_same(self, left: Poly, right: Poly, *message: str | Poly, error: type[Exception] = ValueError) -> None:
        """An axis that a slice has cut to 1 is not meant to match one of a symbolic size."""
        is_suspect = self.could_squeeze and ONE in (left, right) and not self._may_be_skipped()
        if is_suspect and not self.same(left, right):
            self.require(FALSE, error, *message)
        super().require_same(left, right, *message, error=error)

    def _may_be_skipped(self) -> bool:
        """Loops are taken to run, since a stencil's needs are the same in each time step. Branches are not."""
        is_loop = [join.is_loop or join.length is not None for join in self.open_joins] + [False]
        skips = (
            join.forks or (join.label and not is_loop[at + 1])
            for at, join in enumerate(self.open_joins)
            if not is_loop[at]
        )
        return bool(self._optional) or any(skips)

    def _possible(self, condition: Expr) -> list[list[Poly]] | None:
        """The ways in which a condition may hold here, each as values that are not negative."""
        if (cases := cases_of(condition)) is None:
            return None
        return [list(case) for case in cases if not any(self.proves(-value - 1) for value in case)]


class GraphBuilder(ProgramBuilder):
    """Guesses nothing. What the code needs of its symbols alone becomes a precondition, which each call is held to."""

    dialect = PROGRAM_GRAPH

    def __init__(self, assumptions: Assumptions, decisions: Decisions) -> None:
        super().__init__(assumptions, decisions)
        self.limits: dict[Poly, None] = {}
        """Products of symbols that the code computes with, and that must therefore fit in 64 bits."""

    def expects(self, value: Poly) -> bool:
        if self.proves(value):
            return True
        if self._may_be_skipped() or (bound := self._attained_least(value)) is None:
            return False
        if not bound.symbols <= self.assumptions.free or self.proves(-bound - 1):
            return False
        self.assumptions.adopt(bound)
        self.assume(value)
        return True

    def _attained_least(self, value: Poly) -> Poly | None:
        if (value := self.simplified(value)).symbols.isdisjoint(name for name, _ in self.axes):
            return value
        nest = normalise(list(self.axes), [value], Facts().given(*self.assumptions.non_negative))
        extreme = least(nest.values[0], nest)
        return extreme.value if extreme.attained else None

    def require(self, condition: Expr, exception: type[Exception], *message: str | Poly) -> None:
        if (cases := self._possible(condition)) and is_proved(condition, self.facts):
            return
        if not cases or len(cases) > 1 or not all(map(self.expects, cases[0])):
            super().require(condition, exception, *message)

    def is_small(self, value: Poly, limit: int) -> bool:
        """Symbols and counters compute in 64 bits whatever their declared types, as they do in any graph."""
        free = self.assumptions.free
        if limit <= _NARROW:
            return value.value is not None and abs(value.value) < limit
        if magnitude(value, self.reach, dict.fromkeys((*free, *dict(self.axes)), 1)) >= limit:
            return False
        grows = value.degree > 1 or any(atom.kind == "pow" for atom in value.atoms())
        if limit == _ARITHMETIC and grows and value.symbols <= free and not self._may_be_skipped():
            self.limits[value] = None
        return True

    def preconditions(self) -> list[Poly]:
        """Beyond `assumptions.non_negative`. They are kept out of the proofs, which they would only slow."""
        values = [value for value in self.limits if value not in self.argument_sizes and value != ZERO]
        return [_ARITHMETIC - side for value in values for side in (value, -value) if not self.proves(-side)]
