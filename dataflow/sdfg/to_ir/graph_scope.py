"""What the names of one graph mean while it is translated to IR."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

from codegen.expr import INT64, UINT64, Expr
from dataflow import data
from dataflow.compiler.algebra import ZERO, Atom, Poly, TooLargeError
from dataflow.compiler.algebra.parse import ExpressionError, from_syntax
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.expressions import Expressions, names_read
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.errors import InvalidSDFGError, InvalidSDFGNodeError
from dataflow.nodes import CodeNode, Node
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.to_ir.structure import Run
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def error_for(element: Any, message: str) -> InvalidSDFGError:
    if isinstance(element, Edge):
        return element.error(message, element)
    return (InvalidSDFGNodeError if isinstance(element, Node) else InvalidSDFGError)(message, element)


def origin_of(what: str, element: Any, spelling: str = "") -> ir.Origin:
    return ir.Origin(what, getattr(element, "debuginfo", None), element, spelling)


@contextmanager
def blaming(origin: ir.Origin) -> Iterator[None]:
    """Turn a complaint about some code into an error that says whose it is."""
    try:
        yield
    except (CodeError, ExpressionError, TooLargeError) as error:
        line = getattr(error, "line", None)
        code = getattr(origin.element, "code", None)
        where = f", line {line}" if line and code is not None and "\n" in code.as_string else ""
        raise error_for(origin.element, f"{origin.what}{where}: {error}") from None


def _kind(descriptor: data.Data) -> Literal["array", "scalar", "stream"]:
    if isinstance(descriptor, data.Stream):
        return "stream"
    return "scalar" if isinstance(descriptor, data.Scalar) else "array"


@dataclass
class Job:
    """One translation of a graph and all that is nested in it."""

    with_code: bool = True
    """Without it, memlets stand for the code that they belong to, and little can fail."""
    with_conditions: bool = True
    """Without them, every branch can go either way, and two opposite comparisons leave no third way for NaN."""
    for_analysis: bool = False
    """Library nodes then expand into something to count, which need not be fit to run."""
    symbols_at: dict[Any, dict[str, Expr]] | None = None
    """If given, it is filled with what each symbol stands for at each node, and at the edge of each copy."""
    only_state: SDFGState | None = None
    """If given, its graph is taken to have no other block. What transitions assign is then free."""
    emitter: Emitter = field(default_factory=Emitter)
    lasting: list[tuple[ir.Container, data.Data]] = field(default_factory=list)
    """The transients that outlive their graphs, and so belong to the whole program."""
    meanings: dict[str, Poly] = field(default_factory=dict)
    """What the integer symbols of nested graphs are, in those of the outermost."""

    @cached_property
    def outlines(self) -> Outlines:
        outlines = Outlines(nan_exists=self.with_conditions)
        if (state := self.only_state) is not None:
            whole = outlines.tree
            outlines.tree = cache(lambda sdfg: [Run(state)] if sdfg is state.sdfg else whole(sdfg))
        return outlines

    def note_symbols(self, element: Any, scope: Scope) -> None:
        if self.symbols_at is not None:
            self.symbols_at[element] = {name: binding.value.expr for name, binding in scope.visible().items()}


@dataclass
class GraphScope:
    job: Job
    sdfg: SDFG
    containers: dict[str, str] = field(default_factory=dict)
    """The IR's name for each container that exists at this point."""
    read_only: dict[str, str] = field(default_factory=dict)
    """Why a container may not be written, by its name in the IR."""
    reductions: dict[str, str] = field(default_factory=dict)
    """The `wcr` that a container's writes inherit from outside, by its name in the IR."""
    tables: set[str] = field(default_factory=set)
    """The constant arrays, which tasklets may index without a connector."""
    layouts: dict[str, object] = field(default_factory=dict)
    """What `LibraryData.lay_out` gave for each such container, by its name in the IR."""

    @property
    def emitter(self) -> Emitter:
        return self.job.emitter

    @cached_property
    def written(self) -> set[str]:
        """The containers that may change while the graph runs."""
        states = self.sdfg.states()
        names = {node.data for state in states for node in state.data_nodes() if state.in_degree(node)}
        return names | {edge.data.data for state in states for edge in state.edges() if isinstance(edge.src, CodeNode)}

    def container(self, name: str) -> ir.Container:
        if name not in self.containers:
            if isinstance(self.sdfg.arrays.get(name), data.View):
                raise CodeError(f"the view {name!r} exists only at its access node. Read the container under it.")
            if name in self.sdfg.arrays:
                raise CodeError(f"the container {name!r} has no connector. Add one, or make it transient.")
            raise CodeError(f"{name!r} is no container of graph {self.sdfg.name!r}. Declare it with add_array.")
        return self.emitter.containers[self.containers[name]]

    def add_table(self, name: str, ir_name: str) -> None:
        self.tables.add(name)
        self.containers[name], self.read_only[ir_name] = ir_name, "which is a constant."

    def describe(self, name: str, descriptor: data.Data, scope: Scope) -> ir.Container:
        if isinstance(descriptor, data.Reference) and self.job.with_code:
            raise CodeError("it is a reference, so its graph can only be compiled by itself. Use a view.")
        names = Names(self, scope)
        shape, strides, offset = (
            tuple(names.index(to_index(value)) for value in part)
            for part in (descriptor.shape, descriptor.strides, descriptor.offset)
        )
        return ir.Container(self.emitter.fresh(name), descriptor.dtype.dtype, shape, strides, _kind(descriptor), offset)

    def allocate(self, name: str, scope: Scope) -> None:
        descriptor = self.sdfg.arrays[name]
        origin = origin_of(f"the transient {name!r}", descriptor)
        with blaming(origin):
            container = self.describe(name, descriptor, scope)
        if descriptor.transient and self.sdfg.parent is None and is_result(name):
            container = replace(container, role="result")
        if descriptor.outlives_graph and self.job.with_code:
            shape, strides = (tuple(v.subs(self.job.meanings) for v in p) for p in (container.shape, container.strides))
            self.emitter.containers[container.name] = replace(container, shape=shape, strides=strides)
            self.job.lasting.append((self.emitter.containers[container.name], descriptor))
        else:
            self.emitter.emit(ir.Allocate(container, origin))
        self.containers[name] = container.name


class Names(Expressions):
    """Expressions outside tasklets, which may read the graph's containers directly."""

    def __init__(self, graph: GraphScope, scope: Scope) -> None:
        super().__init__(scope)
        self.graph = graph
        self.meanings: dict[str, Poly | None] = {}
        """So that both ends of a range such as `A[k[i]]` get the one value that was loaded."""

    def lookup(self, name: str) -> Typed:
        if self.scope.find(name) is None and name in self.graph.sdfg.arrays:
            container = self.graph.container(name)
            if any(size != 1 for size in container.shape):
                raise CodeError(f"{name!r} is an array. Name one element of it, as in {name}[0].")
            return self.emitter.load(name, self.element(name, [-by for by in container.offset], name))
        return super().lookup(name)

    def element(self, name: str, index: list[Poly], spelling: str) -> ir.Element:
        container = self.graph.container(name)
        if isinstance(descriptor := self.graph.sdfg.arrays.get(name), data.LibraryData):
            raise CodeError(f"{name!r} {descriptor.access_rule}")
        if container.kind == "stream":
            raise CodeError(f"the stream {name!r} can only be read along an edge. Drain it into an array first.")
        if len(index) != len(container.shape):
            raise CodeError(f"{spelling} has {len(index)} indices, but {name!r} has {len(container.shape)} dimensions")
        shifted = tuple(at + by for at, by in zip(index, container.offset or [ZERO] * len(index), strict=True))
        return ir.Element(container.name, shifted, replace(self.emitter.origin, spelling=spelling))

    def index(self, value: Poly) -> Poly:
        """An index in the user's names as one in the IR's. What it reads from containers is loaded first."""
        if value.is_constant:
            return value
        for factor in value.factors():
            if factor not in self.meanings:
                self.meanings[factor] = self._factor(factor)
        return value.map_factors(self.meanings.get)

    def as_size(self, node: ast.expr) -> Poly | None:
        """An expression of integer symbols as a shape would read it, with `/` rounding down; None for any other."""
        bindings = [self.scope.find(name) for name in names_read(node)]
        if not all(binding and binding.value.dtype == INT64 for binding in bindings):
            return None
        if any(isinstance(part, ast.Constant) and isinstance(part.value, float) for part in ast.walk(node)):
            return None
        try:
            return self.index(from_syntax(node))
        except ExpressionError:
            return None

    def _factor(self, factor: str) -> Poly | None:
        if not isinstance(factor, Atom):
            meaning = self._integer(self.lookup(factor), f"{factor!r} in an index or a size")
            return None if meaning.single_factor == factor else meaning
        if factor.kind == "ceil_log" and self.graph.job.with_conditions:
            raise CodeError(f"{factor} can only stand in a propagated memlet. Compute it in a tasklet.")
        args = [self.index(arg) for arg in factor.args]
        if factor.kind != "element":
            return factor.with_args(args)
        return self._integer(self.emitter.load(factor.array, self.element(factor.array, args, factor)), factor)

    def _integer(self, value: Typed, what: str) -> Poly:
        index = self.emitter.index(value, what)
        if value.dtype == UINT64 and self.graph.job.with_code:  # as an int64, it would pass for a negative number
            self.emitter.check(non_negative(index), IndexError, f"uses {what}, which is 2**63 or more, as an index")
        return index

    def box(self, spans: Box, container: ir.Container) -> Box:
        return tuple(span.map(self.index).shifted(by) for span, by in zip(spans, container.offset, strict=True))
