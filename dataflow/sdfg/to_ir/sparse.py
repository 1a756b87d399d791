"""Freezes sparse containers and operations, with the generator that `sparse.generic` uses.

A sparse container is an argument of its logical shape, which memlets name and no code touches, and one argument for
each array of its format.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from codegen.expr import INT64, TRUE, DType
from dataflow import data
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import ZERO, Poly, maximum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python import typed
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.nodes import SparseOperation
from dataflow.sdfg.to_ir import copies
from dataflow.sdfg.to_ir.graph_scope import GraphScope, Names
from dataflow.sdfg.to_ir.ports import Port, same_reduction
from dataflow.sparse.notation import operands
from dataflow.sparse.notation.emission import emit_operation
from dataflow.sparse.notation.operands import Dense, Operand, Result
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.ranges import extents_of
from dataflow.sparse.notation.syntax import Access, parse
from dataflow.sparse.notation.writer import Writer
from dataflow.symbolic import to_index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

RETURNED = "__return"
WCRS = {"add": "lambda a, b: a + b", "maximum": "lambda a, b: max(a, b)", "minimum": "lambda a, b: min(a, b)"}


def sparse_containers(sdfg: SDFG) -> dict[str, data.SparseArray]:
    return {name: one for name, one in sdfg.arrays.items() if isinstance(one, data.SparseArray)}


def declare_levels(graph: GraphScope, scope: Scope) -> tuple[list[ir.Container], list[tuple[str, DType]]]:
    """The arrays of the sparse arguments, and the symbols for their lengths."""
    arrays: list[ir.Container] = []
    for name, descriptor in sparse_containers(graph.sdfg).items():
        if name != RETURNED and name in graph.containers:
            logical, given = graph.container(name), descriptor.nnz
            entries = var(f"{name}.values.length") if given is None else Names(graph, scope).index(to_index(given))
            graph.tensors[logical.name] = operands.stored(
                name, descriptor.format, logical.shape, logical.dtype, entries
            )
            arrays += graph.tensors[logical.name].arrays.values()
    graph.emitter.containers.update((array.name, array) for array in arrays)
    return arrays, [(length, INT64) for array in arrays if (length := f"{array.name}.length") in array.shape[0].symbols]


def without_logical_arguments(program: ir.Program, sdfg: SDFG) -> ir.Program:
    """Takes a flat program, which has no memlets left to name them."""
    logical = sparse_containers(sdfg)
    return replace(program, arguments=tuple(one for one in program.arguments if one.name not in logical))


def expand(node: SparseOperation, graph: GraphScope, inputs: Mapping[str, Port], outputs: list[Port]) -> None:
    if not graph.job.with_code:
        return
    notation, emitter = parse(node.notation), graph.emitter
    if inputs.keys() != set(notation.inputs) or len(outputs) != 1:
        raise CodeError(f"it needs an edge for each of {', '.join(notation.inputs)}, and one for its output")
    (target,) = outputs
    if target.wcr is not None and not same_reduction(target.wcr, WCRS.get(notation.reduction or "", "lambda a, b: b")):
        raise CodeError(f"its output has the wcr {target.wcr!r}, which is not what {notation.text!r} does. Remove it.")
    reads = {read.operand: _operand(graph, read, inputs[read.operand], target) for read in notation.reads.values()}
    descriptor = graph.sdfg.arrays.get(target.container.name)
    output: Dense | Result
    if isinstance(descriptor, data.SparseArray):
        _require_whole(target, notation.target)
        output = Result(descriptor.format, target.container.shape, target.container.dtype)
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
    problem = Problem(notation, reads, output, extents, order, target.container.name == RETURNED, node.workspace)
    if graph.job.with_sparse_loops:
        emit_operation(emitter, problem)
    else:
        _emit_model(Writer(emitter), problem, inputs, target)


def _operand(graph: GraphScope, read: Access, port: Port, target: Port) -> Operand:
    if port.container.name in graph.tensors:
        _require_whole(port, read)
        return graph.tensors[port.container.name]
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


def _emit_model(writer: Writer, problem: Problem, inputs: Mapping[str, Port], target: Port) -> None:
    """The body, as often as it may run, on elements that only the data knows."""
    notation = problem.notation
    with writer.loop("visit", ZERO, problem.visits) as visit:
        values = dict.fromkeys(notation.variables, typed.index(anywhere := writer.pin("at", ir.Index(visit))))
        for key, read in notation.reads.items():
            container = inputs[read.operand].container
            values[key] = Typed(writer.read(container.name, *[anywhere] * len(container.shape)))
        value = problem.body.value(writer.emitter, values, dict.fromkeys(notation.reads, TRUE), problem.pattern)
        writer.store(target.container.name, [anywhere] * len(target.box), value.expr, notation.reduction)
