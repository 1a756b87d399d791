"""The library node for a sparse operation. It expands with the generator that `sparse.generic` uses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from codegen.expr import TRUE
from dataflow.compiler.algebra import ZERO, Facts, Poly, maximum
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python import typed
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.errors import Place
from dataflow.nodes import LibraryNode
from dataflow.sdfg.to_ir import copies
from dataflow.sdfg.to_ir.graph_scope import GraphScope
from dataflow.sdfg.to_ir.ports import Port, same_reduction
from dataflow.sdfg.to_ir.site import Site
from dataflow.sparse.notation.emission import emit_operation
from dataflow.sparse.notation.operands import Dense, Operand, Result, Stored
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.ranges import extents_of
from dataflow.sparse.notation.syntax import Access, parse
from dataflow.sparse.notation.writer import Writer
from dataflow.sparse.planning import RETURNED
from dataflow.storage.fields import Fields

WCRS = {"add": "lambda a, b: a + b", "maximum": "lambda a, b: max(a, b)", "minimum": "lambda a, b: min(a, b)"}


class SparseOperation(LibraryNode, kind="sparse"):
    """A statement in the notation of `sparse.generic`, with a connector for each operand.

    With `workspace`, the rows of a sparse result are gathered in dense arrays as long as a row, instead of by sorting.
    """

    region = "sparse"

    def __init__(
        self,
        label: str,
        notation: str,
        order: Iterable[str] | None = None,
        ranges: Mapping[str, int] | None = None,
        workspace: bool = False,
        debuginfo: Place | None = None,
    ) -> None:
        parsed = parse(notation)
        super().__init__(label, parsed.inputs, [parsed.target.operand], debuginfo=debuginfo)
        self.notation, self.workspace = parsed.text, bool(workspace)
        self.order = None if order is None else parsed.checked_order(order)
        self.ranges = parsed.checked_ranges(ranges)

    def describe(self) -> str:
        return f"sparse operation {self.label!r}"

    def caption(self) -> list[str]:
        order = "in any order" if self.order is None else f"in the order {', '.join(self.order)}"
        return [self.notation, order, *(f"{name} in 0:{length}" for name, length in self.ranges.items())]

    def emit(self, site: Site) -> None:
        emit_operation(site.emitter, _problem(self, site))

    def emit_for_analysis(self, site: Site) -> None:
        """One loop that runs the body as often as it may, on elements that only the data knows."""
        problem, writer, (target,) = _problem(self, site), Writer(site.emitter), site.outputs.values()
        notation = problem.notation
        with writer.loop("visit", ZERO, problem.visits) as visit:
            values = dict.fromkeys(notation.variables, typed.index(anywhere := writer.pin("at", ir.Index(visit))))
            for key, read in notation.reads.items():
                container = site.inputs[read.operand].container
                values[key] = Typed(writer.read(container.name, *[anywhere] * len(container.shape)))
            value = problem.body.value(writer.emitter, values, dict.fromkeys(notation.reads, TRUE), problem.pattern)
            writer.store(target.container.name, [anywhere] * len(target.box), value.expr, notation.reduction)

    def properties(self) -> dict[str, Any]:
        return {
            "notation": self.notation,
            "order": list(self.order or ()) or None,
            "ranges": [{"index": name, "length": int(length)} for name, length in self.ranges.items()] or None,
            "workspace": bool(self.workspace) or None,
        }

    @classmethod
    def from_properties(cls, label: str, fields: Fields) -> SparseOperation:
        ranges = {item.get("index", str): item.get("length", int) for item in fields.children("ranges", "index")}
        notation, order = fields.get("notation", str), fields.items("order", str, None)
        return cls(label, notation, order, ranges, fields.flag("workspace"))


def _problem(node: SparseOperation, site: Site) -> Problem:
    """The node as the generator takes it. Emits the checks that its shapes fit."""
    notation, graph, emitter, inputs = parse(node.notation), site.graph, site.emitter, site.inputs
    if inputs.keys() != set(notation.inputs) or len(site.outputs) != 1:
        raise CodeError(f"it needs an edge for each of {', '.join(notation.inputs)}, and one for its output")
    (target,) = site.outputs.values()
    if target.wcr is not None and not same_reduction(target.wcr, WCRS.get(notation.reduction or "", "lambda a, b: b")):
        raise CodeError(f"its output has the wcr {target.wcr!r}, which is not what {notation.text!r} does. Remove it.")
    reads = {read.operand: _operand(graph, read, inputs[read.operand], target) for read in notation.reads.values()}
    output = graph.layouts.get(target.container.name)
    if isinstance(output, Result):
        _require_whole(target, notation.target)
    else:
        output = _dense(emitter, notation.target, target)
    shapes = {name: operand.shape for name, operand in reads.items()} | {notation.target.operand: output.shape}

    def require(margin: Poly, message: tuple[str | Poly, ...]) -> None:
        if margin.is_constant and margin.offset < 0:
            raise CodeError(f"the shapes do not fit: {''.join(map(str, message))}")
        if not Facts().implies(margin):
            emitter.check(non_negative(margin), ValueError, "has shapes that do not fit: ", *message)

    extents = extents_of(notation, shapes, notation.checked_ranges(node.ranges), require)
    order = None if node.order is None else notation.checked_order(node.order)
    return Problem(notation, reads, output, extents, order, target.container.name == RETURNED, node.workspace)


def _operand(graph: GraphScope, read: Access, port: Port, target: Port) -> Operand:
    if isinstance(tensor := graph.layouts.get(port.container.name), Stored):
        _require_whole(port, read)
        return tensor
    operand = _dense(graph.emitter, read, port)
    if port.container is not target.container:
        return operand
    return _dense(graph.emitter, read, copies.detached(graph.emitter, port, target))


def _require_whole(port: Port, access: Access) -> None:
    if port.box != port.container.box or len(port.box) != len(access.index):
        raise CodeError(f"{access} needs all of a sparse container with as many axes, not {port.origin.spelling}")


def _dense(emitter: Emitter, access: Access, port: Port) -> Dense:
    """The operation's code does not check its accesses, so the window is checked here."""
    container, spelling = port.container, port.origin.spelling
    if container.kind == "stream" or container.name in emitter.roots:
        raise CodeError(f"{spelling} is a stream or a view. Pass an array of the outermost graph, or a transient.")
    if any(span.step != 1 or span.tile != 1 for span in port.box):
        raise CodeError(f"{spelling} has a step. Write the step in the index of {access} instead.")
    if len(port.box) != len(access.index) and (access.index or port.wide_axes):
        raise CodeError(f"{access} has {len(access.index)} indices, but {spelling} has {len(port.box)} dimensions")
    for span, size in zip(port.box, container.shape, strict=True):
        if (span.first, span.last) != (ZERO, size - 1):
            inside = non_negative(span.first, size - 1 - span.last)
            emitter.check(inside, IndexError, f"has the memlet {spelling}, which is out of bounds")
    shape = tuple(size if size in container.shape else maximum(0, size) for size in port.sizes)
    return Dense(container, shape if access.index else (), tuple(span.first for span in port.box))
