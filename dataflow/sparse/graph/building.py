"""An operation as a graph: one node, with memlets in logical coordinates and volumes in stored entries."""

from collections.abc import Mapping

from dataflow import data
from dataflow.compiler.algebra import multiplied
from dataflow.memlet import Memlet
from dataflow.sdfg.sdfg import SDFG
from dataflow.sparse.graph.container import SparseArray
from dataflow.sparse.graph.node import WCRS, SparseOperation
from dataflow.sparse.notation.operands import Dense, Operand, Result, Stored
from dataflow.sparse.notation.patterns import EVERYWHERE
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.planning import RETURNED


def graph_of(problem: Problem, ranges: Mapping[str, int]) -> SDFG:
    notation, output, sdfg = problem.notation, problem.output, SDFG("generic")
    target = RETURNED if isinstance(output, Result) else output.container.name
    for name, operand in {**problem.inputs, target: output}.items():
        sdfg.add_datadesc(name, _descriptor(operand))
    state = sdfg.add_state("compute")
    state.add_node(node := SparseOperation("generic", notation.text, problem.order, ranges, problem.workspace))
    is_bound = problem.pattern != EVERYWHERE
    for name in problem.inputs:
        reads = [key for key, read in notation.reads.items() if read.operand == name]
        counts = [problem.visits_of(key) if key in problem.body.sparse_reads else problem.visits for key in reads]
        memlet = Memlet(name, volume=sum(counts[1:], counts[0]), dynamic=is_bound or name in problem.formats)
        state.add_edge(state.add_read(name), None, node, name, memlet)
    if notation.reduction is None and isinstance(output, Dense):
        memlet = Memlet(target, volume=multiplied(problem.extents.values()))
    else:
        wcr = WCRS.get(notation.reduction or "")
        memlet = Memlet(target, volume=problem.visits, dynamic=is_bound, wcr=wcr)
    state.add_edge(node, notation.target.operand, state.add_write(target), None, memlet)
    return sdfg


def _descriptor(operand: Operand | Result) -> data.Data:
    if isinstance(operand, Dense):
        return data.Array(operand.dtype, operand.shape) if operand.shape else data.Scalar(operand.dtype)
    nnz = operand.entries if isinstance(operand, Stored) else None
    return SparseArray(operand.dtype, operand.shape, *operand.format, nnz=nnz)
