"""Flattening: from the IR of a front end, which has regions and views, to the flat IR that rewrites work on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from codegen.expr import COMPARISONS, Expr, Op, op
from codegen.ranges import Range, range_of
from dataflow.compiler.algebra import ZERO, Atom, Poly, Span, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, as_sum_of_products, cases_of, non_negative, opaque, power_fits
from dataflow.compiler.ir.ranges import ANY_INDEX, index_range, is_size_of, symbol_ranges
from dataflow.compiler.ir.traversal import axes_of, bound_in, map_blocks, map_expressions, substituted, walk
from dataflow.compiler.rewrites.legality import RewriteContext

_NEED_ALL_BITS = (*COMPARISONS, "floor_divide", "remainder", "minimum", "maximum", "absolute")


def flatten(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Inline regions and views, and write out as a `Check` everything that must hold for the program to be safe.

    v = view of A[1:N]; j = i + 1; x = v[j]   ->   check(0 <= i + 1 < N - 1); x = A[i + 2]

    Afterwards every access names a real container, and each symbol that names an index is replaced by that index.
    """
    return Flattener(context.program).block(block)


def sparse_positions(program: ir.Program) -> frozenset[str]:
    """The symbols of its sparse operations, whose front end has shown that their arithmetic cannot overflow."""
    regions = [s for s in walk(program.body) if isinstance(s, ir.Region) and s.kind == "sparse"]
    own = {name for region in regions for name in bound_in(region.body)}
    is_all_sparse = len(program.body) == 1 and any(region is program.body[0] for region in regions)
    return program.positions.union(own, (name for name, _ in program.symbols if is_all_sparse))


class Flattener:
    """Each `require` method emits checks. The ways back to a graph override those, since a graph makes its own."""

    def __init__(self, program: ir.Program) -> None:
        self.containers = {container.name: container for container in program.arguments}
        self.views: dict[str, ir.View] = {}
        self.values: dict[str, Poly] = {}
        self.arguments, self.ranges = program.arguments, symbol_ranges(program)
        self.subscripts: dict[Poly, Poly] = {}
        """Symbols that wrap as values, as hashes do, and the exact integer that each is where it stands as an index."""
        self.counters: list[str] = []
        self.origin = ir.Origin(f"graph {program.name!r}")
        self.in_bounds = False
        self.out: list[ir.Statement] = []

    def block(self, block: ir.Block) -> ir.Block:
        outer, self.out = self.out, []
        for statement in block:
            self.statement(statement)
        outer, self.out = self.out, outer
        return tuple(outer)

    def statement(self, given: ir.Statement) -> None:
        statement = substituted(given, self.values)
        if not self.in_bounds and isinstance(statement, ir.Let | ir.Store | ir.Check | ir.Branch):
            statement = map_expressions(statement, lambda index: index, self.without_wrapping)
        match statement:
            case ir.Region(kind, body, origin):
                outer = self.origin, self.in_bounds
                self.origin, self.in_bounds = origin, self.in_bounds or kind in ("sparse", "safe")
                self.out += self.block(body)
                self.origin, self.in_bounds = outer
            case ir.Let(name, value) if (index := as_index(value)) is not None:
                self.values[name] = index
            case ir.Let(name, Op("cast", (narrow,))) if narrow.dtype.kind in "iub" and narrow.dtype.itemsize < 8:
                self.ranges[name] = range_of(narrow.dtype)
                self.out.append(statement)
            case ir.Let(name, value) if not self.in_bounds and (index := as_sum_of_products(value)) is not None:
                self.subscripts[var(name)] = index
                self.out.append(statement)
            case ir.Check(condition, fault) if fault.exception is OverflowError and self.is_evident(condition):
                pass
            case ir.Touch():
                self.require_ranges(statement.box)
            case ir.View(container, _, window):
                self.require_ranges(window)
                self.containers[container.name], self.views[container.name] = container, statement
            case ir.Allocate(container, origin):
                self.containers[container.name] = container
                if not self.in_bounds:
                    self.require_sizes(container, origin)
                self.out.append(statement)
            case ir.Load(name, source, dtype) | ir.Pop(name, source, dtype):
                self.out.append(type(statement)(name, self.resolve(source, "reads"), dtype))
            case ir.Store(target, value, reduction):
                if not self.in_bounds and self.may_overflow(value):  # whoever reads it back must not reason exactly
                    value = opaque(value)
                self.out.append(ir.Store(self.resolve(target, "writes"), value, reduction))
            case ir.Map() | ir.Loop():
                self.loop(statement)
            case ir.Call(_, operands):
                through = tuple(one._replace(element=self.under_views(one.element)) for one in operands)
                self.out.append(map_blocks(replace(statement, operands=through), self.block))
            case _:
                self.out.append(map_blocks(statement, self.block))

    def is_evident(self, condition: Expr) -> bool:
        """Whether the ranges of its symbols show that it holds. `Facts` does not know that they have 64 bits."""
        cases = cases_of(condition) or []
        return any(all(index_range(margin, self.ranges).least >= 0 for margin in case) for case in cases)

    def may_overflow(self, value: Expr) -> bool:
        """Whether it is a symbolic integer that 64 bits may not hold."""
        index = as_index(value)
        return index is not None and not index_range(index, self.ranges).is_within(ANY_INDEX)

    def without_wrapping(self, value: Expr) -> Expr:
        """With symbolic integers in place of plain operations, wherever those could wrap. Checks its powers."""
        if isinstance(value, ir.Index):
            self.require_defined(map(var, (atom for atom in value.value.atoms() if atom.kind == "pow")), self.origin)
        if not isinstance(value, Op):
            return value
        if value.name in _NEED_ALL_BITS and any(map(self.may_overflow, value.args)):
            if (whole := as_index(value)) is not None:
                return self.without_wrapping(ir.Index(whole))
            parts = [ir.Index(index) for arg in value.args if (index := as_index(arg)) is not None]
            if value.name in COMPARISONS and len(parts) == 2:
                return op(value.name, *map(self.without_wrapping, parts))
        return Op(value.name, tuple([self.without_wrapping(arg) for arg in value.args]), value.dtype)

    def loop(self, loop: ir.Map | ir.Loop) -> None:
        names = [name for name, _ in axes_of(loop)]
        outer, inner = self.out, list[ir.Statement]()
        for name, span in axes_of(loop):
            self.out = outer if span.symbols.isdisjoint(names) else inner
            self.require_ranges([span])
            self.require_counter(name, span)
        self.out = outer
        self.counters += names
        body = self.block(loop.body)
        del self.counters[len(self.counters) - len(names) :]
        self.out.append(replace(loop, body=(*inner, *body)))

    def require_counter(self, name: str, span: Span) -> None:
        """The bounds of a loop are exact, but its counter has 64 bits."""
        low, high = (span.first, span.stop)[:: span.direction]
        stride = span.step * span.direction
        least, most = index_range(low, self.ranges).least, index_range(high, self.ranges).most
        if most > ANY_INDEX.most and any(is_size_of(one, high) for one in self.arguments):
            most = ANY_INDEX.most
        self.ranges[name] = Range(least, max(least, most)).clamped(ANY_INDEX)
        doubts = [
            (low - ANY_INDEX.least, least < ANY_INDEX.least),
            (ANY_INDEX.most - high, most > ANY_INDEX.most),
            (ANY_INDEX.most - stride, index_range(stride, self.ranges).most > -ANY_INDEX.least),
        ]
        if (margins := [margin for margin, in_doubt in doubts if in_doubt]) and not self.in_bounds:
            text = f"has the range {ir.user_name(name)} = {span.map(ir.in_user_names)}"
            self.require(margins, _fault(OverflowError, self.origin, f"{text}, which overflows a 64-bit counter"))

    def require(self, values: Iterable[Poly], fault: ir.Fault) -> None:
        """Emit a check that none of the values is negative."""
        if doubtful := [value for value in values if not value.is_constant or value.offset < 0]:
            self.out.append(ir.Check(non_negative(*doubtful), fault))

    def require_defined(self, values: Iterable[Poly], origin: ir.Origin) -> None:
        """No divisor in the values is zero, and each power is an integer."""
        divisors = set[Poly]()
        for atom in dict.fromkeys(atom for value in values for atom in value.atoms()):
            if atom.kind in ("floordiv", "mod") and not atom.args[1].value and atom.args[1] not in divisors:
                divisors.add(atom.args[1])
                fault = _fault(ZeroDivisionError, origin, f"divides by zero in {ir.in_user_names(var(atom))}")
                self.out.append(ir.Check(op("not_equal", ir.Index(atom.args[1]), ir.Index(ZERO)), fault))
            elif atom.kind == "pow":
                text = f"needs {ir.in_user_names(var(atom))} to be an integer, but the exponent is "
                self.require([atom.args[1]], _fault(ValueError, origin, text, atom.args[1]))
                self.require_power(atom, origin)

    def require_power(self, power: Atom, origin: ir.Origin) -> None:
        if not self.in_bounds and not index_range(var(power), self.ranges).is_within(ANY_INDEX):
            text = f"{origin.what} computes {ir.in_user_names(var(power))}, which overflows 64 bits with the exponent "
            self.out.append(ir.Check(power_fits(*power.args), ir.Fault(OverflowError, (text, power.args[1]), origin)))

    def require_ranges(self, spans: Iterable[Span]) -> None:
        """Each step has the sign that it was written with."""
        for span in spans:
            self.require_defined(span, self.origin)
            way, other = ("positive", "0:N:K") if span.direction > 0 else ("negative", "N:0:-K")
            text = f"has a range with the step {ir.in_user_names(span.step)}, which is "
            rule = f". A step that is written as in {other} must be {way}."
            self.require([span.step * span.direction - 1], _fault(ValueError, self.origin, text, span.step, rule))

    def require_sizes(self, container: ir.Container, origin: ir.Origin) -> None:
        shape, strides = container.shape, container.strides
        self.require_defined((*shape, *strides), origin)
        text = f"would have the negative size {tuple(map(ir.in_user_names, shape))} = "
        self.require(shape, _fault(ValueError, origin, text, *_listed(shape, "()")))
        if not container.is_contiguous:
            text = "cannot have the negative strides "
            self.require(strides, _fault(ValueError, origin, text, *_listed(strides, "()")))

    def under_views(self, element: ir.Element) -> ir.Element:
        """The same in a real container, for what is in bounds by construction."""
        while (view := self.views.get(element.container)) is not None:
            at = {ir.view_axis(axis): value for axis, value in enumerate(element.index)}
            element = ir.Element(
                view.target.container, tuple(value.subs(at) for value in view.target.index), element.origin
            )
        return element

    def resolve(self, element: ir.Element, verb: str) -> ir.Element:
        """The element of a real container, after checking the index against each view on the way."""
        origin, name = element.origin, element.container
        index = tuple(self.subscripts.get(at, at) for at in element.index)
        while True:
            container = self.containers[name]
            self.require_defined(() if self.in_bounds else index, origin)
            shown = f"{_name_shown(name, origin)} has shape ", *_listed(container.shape, "()")
            self.require_inside(
                index, container.box, container, origin, verb, shown, "Shorten the range, or enlarge the array."
            )
            if (view := self.views.get(name)) is None:
                return ir.Element(name, index, origin)
            at = {ir.view_axis(axis): value for axis, value in enumerate(index)}
            name, index = view.target.container, tuple(value.subs(at) for value in view.target.index)
            if view.window:
                remedy = (
                    f"Check that {ir.user_name(container.name)} has the strides of what it views, or widen the memlet."
                )
                shown = (f"{ir.user_name(container.name)} is only given {view.target.origin.spelling}",)
                self.require_inside(index, view.window, self.containers[name], origin, verb, shown, remedy)

    def require_inside(
        self, index: tuple[Poly, ...], box: tuple[Span, ...], container: ir.Container, origin: ir.Origin, verb: str,
        limit: tuple[str | Poly, ...], remedy: str,
    ) -> None:  # fmt: skip
        if self.in_bounds:
            return
        shown = tuple(at - by for at, by in zip(index, container.offset, strict=True)) if container.offset else index
        counters = [name for name in self.counters if any(name in at.symbols for at in index)]
        where = [part for name in counters for part in (", ", f"{ir.user_name(name)} = ", var(name))]
        element = (_name_shown(container.name, origin), *_listed(shown, "[]"), *([" at ", *where[1:]] if where else []))
        message = (f"{verb} {origin.spelling}, but ", *limit, ": that is ", *element, f", out of bounds. {remedy}")
        fault = ir.Fault(IndexError, (f"{origin.what} ", *message), origin, is_bounds_check=True)
        for at, span in zip(index, box, strict=True):
            self.require([at - (extent := span.extent).first, extent.last - at], fault)


def _fault(exception: type[Exception], origin: ir.Origin, *message: str | Poly) -> ir.Fault:
    return ir.Fault(exception, (f"{origin.what} ", *message), origin)


def _name_shown(container: str, origin: ir.Origin) -> str:
    """What an error calls a container. Outside graphs, users only know the name that they indexed."""
    written, bracket, _ = origin.spelling.partition("[")
    return written if bracket and written and origin.element is None else ir.user_name(container)


def _listed(values: tuple[Poly, ...], brackets: str) -> list[str | Poly]:
    items = [part for value in values for part in (", ", value)][1:]
    return [brackets[0], *items, "," * (len(values) == 1 and brackets == "()") + brackets[1]]
