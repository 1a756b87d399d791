"""A graph's states and transitions as the IR's loops and branches."""

import ast
from collections.abc import Callable
from functools import cached_property

from codegen.expr import BOOL, INT64, TRUE, Expr, Var, op
from dataflow import dtypes
from dataflow.compiler.algebra import ZERO, Poly, Span, direction_of, indicator, maximum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, non_negative
from dataflow.compiler.ir.ranges import ANY_INDEX
from dataflow.compiler.python import typed
from dataflow.compiler.python.arithmetic import to_type
from dataflow.compiler.python.assumptions import check_assumptions
from dataflow.compiler.python.emitter import Join, Scope
from dataflow.compiler.python.typed import CodeError, Nature, Typed, converted
from dataflow.sdfg.conditions import integer_form
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.to_ir import structure as tree
from dataflow.sdfg.to_ir.counted import as_counted, as_geometric
from dataflow.sdfg.to_ir.free_symbols import index_symbols
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names, blaming, origin_of
from dataflow.sdfg.to_ir.preconditions import check_preconditions
from dataflow.sdfg.to_ir.state import Nest, StateTranslator
from dataflow.sdfg.to_ir.transients import placements


def _wraps(graph: GraphScope, name: str) -> bool:
    """Whether a symbol is cut down to its declared type. Not int32, the habit for sizes: proofs would lose them."""
    return name in graph.sdfg.symbols and graph.sdfg.symbols[name] not in (dtypes.int32, dtypes.int64)


def as_symbol(graph: GraphScope, name: str, value: Typed) -> Typed:
    """A value as a symbol holds it: of the declared type, if there is one, and with any integer an index."""
    if name in graph.sdfg.symbols and (_wraps(graph, name) or value.dtype != INT64 or as_index(value.expr) is None):
        value = to_type(value, graph.sdfg.symbols[name].dtype)
    if value.dtype.kind in "iu" or value.whole:
        return Typed(converted(value, INT64), Nature.INDEX)
    return value


def evaluated(graph: GraphScope, translate: Callable[[], Typed]) -> Typed:
    """A value; when only memlets matter, an unknown integer in place of one that cannot be translated."""
    if graph.job.with_code:
        return translate()
    try:
        with graph.emitter.nested() as block:
            value = translate()
    except CodeError:
        return graph.emitter.load("unknown", ir.Element(graph.emitter.cell("unknown", INT64).name))
    graph.emitter.block += block
    return value


class ControlFlowTranslator:
    def __init__(self, graph: GraphScope, scope: Scope, nest: Nest) -> None:
        self.graph, self.scope, self.emitter, self.nest = graph, scope, graph.emitter, nest
        self.transients = placements(graph)
        self.joins: dict[int, Join] = {}
        self.numbers: dict[str, Poly] = {}
        """The IR's symbols that transitions have set to a plain number."""

    def translate(self) -> None:
        sdfg = self.graph.sdfg
        self.check_assumptions()
        with self.emitter.nested() as block:
            check_preconditions(self.graph, self.scope)
            for name in self.transients.get(None, ()):
                self.graph.allocate(name, self.scope)
            self.run(self.graph.job.outlines.tree(sdfg))
        self.emitter.emit(ir.Region("graph", tuple(block), origin_of(f"graph {sdfg.name!r}", sdfg)))

    def check_assumptions(self) -> None:
        origin = origin_of(f"graph {self.graph.sdfg.name!r}", self.graph.sdfg)
        with blaming(origin), self.emitter.nested(origin) as block:
            for name, kinds in sorted(self.graph.sdfg.assumptions.items()):
                if (binding := self.scope.find(name)) is not None and not self.was_assigned(name):
                    check_assumptions(self.emitter, name, binding.value, kinds)
        self.emitter.block += block

    def was_assigned(self, name: str) -> bool:
        """Whether a transition that was left out of the job may have changed the symbol."""
        left_out = self.graph.sdfg.all_transitions() if self.graph.job.only_state is not None else ()
        return any(name in edge.data.assignments for edge in left_out)

    def run(self, items: list[tree.Item], following: int | None = None) -> None:
        """`following` is the label, if any, that the end of these items leads to."""
        for item in items:
            if not self.scope.reachable:
                return
            for name in self.transients.get(item, ()):
                self.graph.allocate(name, self.scope)
            self.item(item, following if item is items[-1] else None)

    def item(self, item: tree.Item, following: int | None) -> None:
        scope = self.scope
        match item:
            case tree.Run(state):
                StateTranslator(state, self.graph, self.transients, self.nest).translate(scope)
            case tree.Enter(block) if not self.graph.job.with_code:
                self.emitter.emit(ir.Region("state", (), origin_of(block.describe(), block)))
            case tree.Assign(name, source, edge):
                value = self.on_edge(edge, lambda: self.assigned(name, source))
                scope.bind(name, named := self.emitter.let(name, value))
                if (number := as_index(value.expr)) is not None and number.is_constant:
                    self.numbers[str(as_index(named.expr))] = number
            case tree.Test(condition, edge, then, otherwise):
                names = tree.assigned_in([item])
                scope.branch(
                    self.condition(condition, edge), names, lambda: self.run(then), lambda: self.run(otherwise)
                )
            case tree.Section(label, body):

                def section(join: Join) -> None:
                    self.joins[label] = join
                    self.run(body, label)

                scope.labelled(tree.assigned_in(body), section)
            case tree.Jump(label) if label != following:
                scope.jump(self.joins[label])
            case tree.Cycle(body):
                if not self.counted(item, following) and not self.geometric(item, following):
                    scope.loop((self, item), tree.assigned_in(body), None, lambda: self.run(body))

    def assigned(self, name: str, source: ast.expr) -> Typed:
        """The value of a symbol. For one that only an integer will do, `/` divides integers as it does in a range."""
        names = Names(self.graph, self.scope)
        divides = name not in self.graph.sdfg.symbols and any(isinstance(part, ast.Div) for part in ast.walk(source))
        if divides and name in self.index_symbols and (index := names.as_size(source)) is not None:
            return typed.index(index)
        if (form := self.position_in(name, source)) is not None:
            index, what = names.index(form), f"sets {name!r} to {form}, which overflows 64 bits"
            self.emitter.check(non_negative(ANY_INDEX.most - index, index - ANY_INDEX.least), OverflowError, what)
            return typed.index(index)
        return as_symbol(self.graph, name, names.evaluate(source))

    def position_in(self, name: str, source: ast.expr) -> Poly | None:
        """The sum or product assigned to a symbol that memlets or ranges use. Unlike a hash, it must not wrap."""
        sdfg = self.graph.sdfg

        def is_int64(other: str) -> bool:
            if (binding := self.scope.find(other)) is not None:
                return other != name and binding.value.dtype == INT64
            return other in sdfg.arrays and sdfg.arrays[other].dtype == dtypes.int64

        operators = [part.op for part in ast.walk(source) if isinstance(part, ast.BinOp)]
        is_plain = operators and all(isinstance(one, ast.Add | ast.Sub | ast.Mult) for one in operators)
        if not self.graph.job.with_code or not is_plain or _wraps(self.graph, name) or name not in self.index_symbols:
            return None
        return integer_form(source, is_int64)

    @cached_property
    def index_symbols(self) -> set[str]:
        return index_symbols(self.graph.sdfg)

    def on_edge(self, edge: Edge | None, translate: Callable[[], Typed]) -> Typed:
        origin = origin_of("a transition" if edge is None else edge.describe(), edge)
        with blaming(origin), self.emitter.nested(origin) as block:
            value = evaluated(self.graph, translate)
        self.emitter.block += block
        return value

    def condition(self, node: ast.expr, edge: Edge | None) -> Expr:
        value = self.on_edge(edge, lambda: Typed(Names(self.graph, self.scope).condition(node)))
        # Propagation does not evaluate conditions, so it is not shown them.
        return converted(value, BOOL) if self.graph.job.with_conditions else Var("@condition", BOOL)

    def is_integer(self, cycle: tree.Cycle) -> Callable[[str], bool]:
        """A variable that the cycle assigns counts, unless it is known not to; `as_counted` looks at its values."""
        changing, declared = tree.assigned_in(cycle.body), self.graph.sdfg.symbols

        def test(name: str) -> bool:
            if name in changing and _wraps(self.graph, name) and declared[name].bytes < 8:
                return False
            if (binding := self.scope.find(name)) is None:
                return name in changing and (name not in declared or declared[name].dtype.kind in "iu")
            return binding.value.dtype == INT64 and binding.assigned == TRUE

        return test

    def with_safe_step(self, span: Span, counter: str) -> Span:
        """A symbolic step may point the wrong way, or be zero, as long as the loop is never entered."""
        sign = span.direction
        ends = op("logical_or", non_negative(span.step * sign - 1), non_negative((span.first - span.last) * sign - 1))
        message = (f"the loop over {counter!r} would never end: its step is ", span.step)
        self.emitter.emit(ir.Check(ends, ir.Fault(ValueError, message, origin_of("a loop", self.graph.sdfg))))
        return span._replace(step=maximum(1, span.step * sign) * sign)

    def counted(self, cycle: tree.Cycle, following: int | None) -> bool:
        """Translates the cycle as a counted loop, and says whether it could."""
        loop = as_counted(cycle, self.is_integer(cycle), assume_it_ends=not self.graph.job.with_conditions)
        if loop is None:
            return False
        scope, names = self.scope, Names(self.graph, self.scope)
        moving = {n: (names.index(var(n)), names.index(step)) for n, step in loop.steps.items() if scope.find(n)}
        (start, step), last = moving.get(loop.counter, (ZERO, ZERO)), names.index(loop.last)
        span, sign = Span(start, last, step), direction_of(loop.steps[loop.counter])
        if span.direction != sign or step == 0:  # the counter has no first value, or a constant turns it around
            return False
        for condition in loop.on_entry:
            entered = indicator(names.index(condition))
            span = span._replace(last=span.last * entered + (start - sign) * (1 - entered))
        if not step.is_constant and self.graph.job.with_conditions:
            span = self.with_safe_step(span, loop.counter)
            step = span.step

        def set_after(trips: Poly) -> None:
            for name, (first, by) in moving.items():
                scope.bind(name, self.emitter.let(name, typed.index(first + by * trips)))

        with self.emitter.counters([loop.counter]) as (counter,):

            def iteration() -> None:
                set_after((var(counter) - start) // step)
                scope.bind(loop.counter, typed.index(var(counter)))
                self.run([*loop.head, *loop.tail])

            scope.loop((self, cycle), tree.assigned_in(cycle.body), (counter, span), iteration)
        set_after(maximum(0, span.steps))
        self.run([*loop.head, loop.exit], following)
        return True

    def geometric(self, cycle: tree.Cycle, following: int | None) -> bool:
        """Like `counted`, for a counter that doubles or halves. Only analyses gain from that."""
        if self.graph.job.with_conditions:
            return False
        loop = as_geometric(cycle, self.is_integer(cycle), self.divides_whole)
        if loop is None or self.scope.find(loop.counter) is None:
            return False
        scope, names = self.scope, Names(self.graph, self.scope)
        moving = {n: (names.index(var(n)), names.index(step)) for n, step in loop.steps.items() if scope.find(n)}
        start = names.index(var(loop.counter)).subs(self.numbers)
        if (trips := loop.trips(start, names.index(loop.last))) is None:
            return False

        def set_after(trips: Poly) -> None:
            values = {name: first + by * trips for name, (first, by) in moving.items()}
            for name, value in {**values, loop.counter: loop.scaling.after(start, trips)}.items():
                scope.bind(name, self.emitter.let(name, typed.index(value)))

        with self.emitter.counters(["@trip"]) as (trip,):

            def iteration() -> None:
                set_after(var(trip))
                self.run([*loop.head, *loop.tail])

            scope.loop((self, cycle), tree.assigned_in(cycle.body), (trip, Span.of_size(trips)), iteration)
        set_after(trips)
        self.run([*loop.head, loop.exit], following)
        return True

    def divides_whole(self, name: str) -> bool:
        """Whether a quotient that is assigned to the symbol loses its fraction."""
        declared = self.graph.sdfg.symbols.get(name)
        return name in self.index_symbols if declared is None else declared.dtype.kind in "iu"
