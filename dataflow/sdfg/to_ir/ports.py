"""A memlet as the node at its inner end sees it."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from codegen.expr import REDUCTIONS, may_reassociate
from dataflow.compiler.algebra import ZERO, Poly, Span, multiplied, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.expressions import OPERATORS, Expressions, library_name, names_read
from dataflow.compiler.python.typed import CodeError, Typed, converted
from dataflow.dtypes import ScheduleType
from dataflow.sdfg.transition import expression
from dataflow.subsets import wide_axes

_REDUCTION_ALIASES = {"min": "minimum", "max": "maximum", "Min": "minimum", "Max": "maximum"}


@contextmanager
def each(
    emitter: Emitter, sizes: Sequence[Poly], schedule: ScheduleType = ScheduleType.Default
) -> Iterator[Sequence[Poly]]:
    """A map over a box of these sizes, around what is emitted meanwhile. Yields its counters."""
    with emitter.counters(f"k{axis}" for axis in range(len(sizes))) as names, emitter.nested() as block:
        yield [var(name) for name in names]
    axes = tuple(zip(names, map(Span.of_size, sizes), strict=True))
    emitter.block += [ir.Map(axes, tuple(block), schedule.effective, emitter.origin)] if axes else block


@dataclass(frozen=True)
class Port:
    container: ir.Container
    box: Box
    dynamic: bool
    wcr: str | None
    origin: ir.Origin
    scope: Scope
    """Where the symbols of `wcr` are looked up."""

    @property
    def sizes(self) -> list[Poly]:
        return [span.size for span in self.box]

    @property
    def wide_axes(self) -> list[int]:
        return wide_axes(self.box)

    @property
    def wide_sizes(self) -> list[Poly]:
        return [size for size in self.sizes if size != 1]

    def at(self, positions: Sequence[Poly] = ()) -> ir.Element:
        """The element at these positions along the wide axes; the first one without any."""
        given = dict(zip(self.wide_axes, positions, strict=False))
        index = tuple(span.at(given.get(axis, ZERO)) for axis, span in enumerate(self.box))
        return ir.Element(self.container.name, index, self.origin)

    def at_flat(self, position: Poly) -> ir.Element:
        """The element at one position in row-major order."""
        sizes, positions = self.wide_sizes, []
        for axis in range(len(sizes)):
            inner = multiplied(sizes[axis + 1 :])
            positions.append(position // inner)
            position %= inner
        return self.at(positions)

    def operand(self, emitter: Emitter, writes: bool) -> ir.Access:
        """All its elements, for a call that may read them, and perhaps write. Emits what checks their bounds."""
        if self.box != self.container.box or self.container.name in emitter.roots:
            with each(emitter, self.wide_sizes) as positions:
                emitter.load("value", self.at(positions))
        axes = [var(ir.view_axis(axis)) for axis in range(len(self.wide_axes))]
        return ir.Access(self.at(axes), True, writes, shape=tuple(self.wide_sizes))

    def length(self, emitter: Emitter) -> Poly:
        """How many elements a stream holds now."""
        return emitter.index(emitter.load("length", self.at()), "a length")

    def pop(self, emitter: Emitter, wish: str) -> Typed:
        emitter.emit(ir.Pop(name := emitter.fresh(wish), self.at(), self.container.dtype))
        return Typed(ir.reference(name, self.container.dtype))

    def write(self, emitter: Emitter, target: ir.Element, value: Typed) -> None:
        if value.dtype.kind == "c" and self.container.dtype.kind not in "cb":
            raise CodeError(f"a complex value cannot be stored in {self.container.dtype}. Take .real, .imag or abs().")
        stored = Typed(converted(value, self.container.dtype))
        if self.wcr is None or self.container.kind == "stream":
            emitter.emit(ir.Store(target, stored.expr))
        else:
            _reduce(self.wcr, Scope(emitter, self.scope), target, emitter.let("new", stored))


def reduction_parts(wcr: str) -> tuple[str, str, ast.expr]:
    match expression(wcr):
        case ast.Lambda(ast.arguments([], [ast.arg(old), ast.arg(new)], None, [], _, None, []), body) if old != new:
            return old, new, body
    raise CodeError(f"the reduction {wcr!r} is not a lambda of two arguments, such as 'lambda a, b: a + b'")


def symbols_in_reduction(wcr: str | None) -> set[str]:
    tree = expression(wcr or "None")
    return names_read(tree.body) - {arg.arg for arg in tree.args.args} if isinstance(tree, ast.Lambda) else set()


def same_reduction(first: str, second: str) -> bool:
    """Whether two lambdas differ at most in their arguments' names and order."""

    def essence(wcr: str) -> tuple[str, str]:
        old, new, body = reduction_parts(wcr)
        operation, term = _associative(body, old, "f") or _associative(body, old, "b") or ("", body)
        names = {old: "old", new: "new"}
        return operation, re.sub(r"\w+", lambda word: names.get(word.group(), word.group()), ast.unparse(term))

    return first == second or essence(first) == essence(second)


def reduction_named(wcr: str, kind: str) -> str | None:
    """Which of `REDUCTIONS` a lambda is, on numbers of that kind."""
    old, new, body = reduction_parts(wcr)
    operation, term = _associative(body, old, kind) or (None, body)
    return operation if isinstance(term, ast.Name) and term.id == new else None


def _reduce(wcr: str, scope: Scope, target: ir.Element, value: Typed) -> None:
    """A lambda that may be reassociated becomes a reducing store. Any other reads and writes in order."""
    old, new, body = reduction_parts(wcr)
    names, emitter = Expressions(scope), scope.emitter
    scope.bind(new, value)
    if (found := _associative(body, old, value.dtype.kind)) is not None and may_reassociate(found[0], value.dtype):
        reduction, operand = found
        with emitter.nested() as block:
            term = names.evaluate(operand)
            combined = names.operate(reduction, value, term)
        if combined.dtype == value.dtype:
            emitter.block += block
            emitter.emit(ir.Store(target, converted(term, value.dtype), reduction))
            return
    scope.bind(old, emitter.load("old", target))
    emitter.emit(ir.Store(target, converted(names.evaluate(body), value.dtype)))


def _associative(body: ast.expr, old: str, kind: str) -> tuple[str, ast.expr] | None:
    """`(operation, e)` if the body is `operation(old, e)`, and `e` does not mention `old`."""
    match body:
        case ast.BinOp(ast.Name(name), ast.Sub(), right) if name == old and kind != "b":
            operation, operands = "add", [ast.Name(old, ast.Load()), ast.UnaryOp(ast.USub(), right)]
            if kind == "u" or (kind == "i" and not isinstance(right, ast.Name)):
                return None
        case ast.BinOp(left, operator, right):
            operation, operands = OPERATORS.get(type(operator), ""), [left, right]
        case ast.Call(function, [left, right], []):
            name = library_name(function) or ""
            operation, operands = _REDUCTION_ALIASES.get(name, name), [left, right]
        case ast.BoolOp(operator, [ast.Name() as left, ast.Name() as right]) if kind == "b":
            operation, operands = "bitwise_and" if isinstance(operator, ast.And) else "bitwise_or", [left, right]
        case _:
            return None
    others = [operand for operand in operands if not (isinstance(operand, ast.Name) and operand.id == old)]
    if operation not in REDUCTIONS or len(others) != 1 or old in names_read(others[0]):
        return None
    return operation, others[0]
