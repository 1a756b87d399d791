"""The calls of CBLAS that DaCe's `auto_optimize` leaves in C tasklets, as maps again.

A call takes pointers and leading dimensions. A nested graph lays its own strides from the start of each memlet, which
is the same thing. The compiler finds the product in the map, checks its bounds, and needs no BLAS to link with.
"""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, NamedTuple

from dataflow import data, nodes
from dataflow.compiler.algebra import ONE, Poly
from dataflow.compiler.algebra.parse import syntax_tree
from dataflow.compiler.python.expressions import names_read
from dataflow.memlet import Memlet
from dataflow.sdfg.state import SDFGState
from dataflow.storage.dace.expressions import index

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_CALL = re.compile(r"(?:(\w+) = )?cblas_[sdcz](gemm|gemv|dot|dotu_sub|omatcopy) ?\(([^;]*)\);")
_BATCH = re.compile(r"for \(int __ib = 0; __ib < ([^;]*); \+\+__ib\) \{ ([^{}]*) \}")
_IN_BATCH = re.compile(r"\(\([\w:]+ ?\*\)(\w+)\) \+ __ib ?\*")
_COMPLEX = re.compile(r"dace::blas::BlasConstants::Get\(\)\.Complex\d+(Pone|Zero)\(\)")
_DECLARED = re.compile(r"(?:const )?dace::complex\d+ (\w+) = dace::complex\d+\(([^;()]*)\); ")


class _Operand(NamedTuple):
    connector: str
    strides: dict[str, Poly]
    """By the index that steps so."""


class _Contraction(NamedTuple):
    """`result = alpha * product of the factors + beta * result`, summed over the indices that the result lacks."""

    sizes: dict[str, Poly]
    factors: list[_Operand]
    result: _Operand
    alpha: str = "1"
    beta: str = "0"


def replace_call(state: SDFGState, node: nodes.Tasklet, graph_type: type[SDFG]) -> None:
    """Any other C stays as it is."""
    try:
        found = _parsed(" ".join(node.code.as_string.split()))
    except (ValueError, ArithmeticError):
        return
    ins, outs = state.data_edges(node)
    arrays = {edge.dst_conn: edge.data.data for edge in ins} | {edge.src_conn: edge.data.data for edge in outs}
    if found is None or [edge.src_conn for edge in outs] != [found.result.connector]:
        return
    if not all(arrays.get(operand.connector) in state.sdfg.arrays for operand in (*found.factors, found.result)):
        return
    inner = graph_type(node.label)
    for name, strides in (*found.factors, found.result):
        shape, dtype = [found.sizes[axis] for axis in strides], state.sdfg.arrays[arrays[name]].dtype
        inner.arrays[name] = data.Array(dtype, shape or [1], strides=list(strides.values()) or [1])
    _fill(inner, found)
    inputs = [operand.connector for operand in found.factors]
    nested = nodes.NestedSDFG(node.label, inner, inputs, [found.result.connector], debuginfo=node.debuginfo)
    state.add_node(nested)
    for edge in state.in_edges(node):  # an input that the call does not name is the old result, and only orders
        is_used = edge.dst_conn in inputs
        state.add_edge(edge.src, edge.src_conn, nested, edge.dst_conn if is_used else None, edge.data)
        if not is_used and not edge.data.is_empty():
            state.in_edges(nested)[-1].dst_conn = edge.dst_conn
            nested.add_in_connector(edge.dst_conn or "")
            inner.arrays.setdefault(edge.dst_conn or "", data.Scalar(state.sdfg.arrays[edge.data.data].dtype))
    for edge in state.out_edges(node):
        state.add_edge(nested, edge.src_conn, edge.dst, edge.dst_conn, edge.data)
    state.remove_node(node)


def _parsed(text: str) -> _Contraction | None:
    constants = {name: f"complex({value})" for name, value in _DECLARED.findall(text)}
    text = _COMPLEX.sub(lambda found: "1" if found[1] == "Pone" else "0", _DECLARED.sub("", text))
    batch = _BATCH.fullmatch(text)
    if (call := _CALL.fullmatch(_IN_BATCH.sub(r"\1 @ ", batch[2]) if batch else text)) is None:
        return None
    target, routine, tree = call[1], call[2], syntax_tree(f"({call[3].replace('&', '')},)")
    args = [ast.unparse(arg) for arg in getattr(getattr(tree, "body", None), "elts", ())]
    args = [constants.get(arg, arg) for arg in args]
    match routine, args:
        case "gemm", [order, first, second, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc]:
            sizes = {"j": index(n), "k": index(k), "i": index(m)}
            factors = [_matrix(b, "kj", ldb, order, second), _matrix(a, "ik", lda, order, first)]
            sizes = {"b": index(batch[1]), **sizes} if batch else sizes
            return _Contraction(sizes, factors, _matrix(c, "ij", ldc, order), _factor(alpha), _factor(beta))
        case _ if batch:
            return None
        case "gemv", [order, transposed, m, n, alpha, a, lda, x, x_step, beta, y, y_step]:
            summed, kept = "ji" if transposed == "CblasNoTrans" else "ij"
            _matrix(a, "ij", lda, order, transposed)  # which refuses a conjugate
            factors = [_matrix(a, "ij", lda, order), _Operand(x, {summed: index(x_step)})]
            sizes = {axis: index({"i": m, "j": n}[axis]) for axis in factors[0].strides}
            return _Contraction(sizes, factors, _Operand(y, {kept: index(y_step)}), _factor(alpha), _factor(beta))
        case "dot" | "dotu_sub", [n, x, x_step, y, y_step, *result] if len(result) == (target is None):
            factors = [_Operand(x, {"i": index(x_step)}), _Operand(y, {"i": index(y_step)})]
            return _Contraction({"i": index(n)}, factors, _Operand(target or result[0], {}))
        case "omatcopy", [order, "CblasTrans", rows, columns, alpha, a, lda, b, ldb]:
            sizes = {"j": index(columns), "i": index(rows)}
            return _Contraction(sizes, [_matrix(a, "ij", lda, order)], _matrix(b, "ji", ldb, order), _factor(alpha))
    return None


def _matrix(pointer: str, axes: str, leading: str, order: str, transposed: str = "CblasNoTrans") -> _Operand:
    """In a batch, the pointer is `name @ stride`."""
    if order not in ("CblasRowMajor", "CblasColMajor") or transposed not in ("CblasNoTrans", "CblasTrans"):
        raise ValueError(transposed)
    slow, fast = axes if (order == "CblasRowMajor") == (transposed == "CblasNoTrans") else axes[::-1]
    name, _, apart = pointer.partition(" @ ")
    return _Operand(name, ({"b": index(apart)} if apart else {}) | {slow: index(leading), fast: ONE})


def _factor(text: str) -> str:
    plain = re.sub(r"^(?:double|float)\((.*)\)$", r"\1", text)
    return {"1.0": "1", "0.0": "0", "complex(1.0, 0.0)": "1", "complex(0.0, 0.0)": "0"}.get(plain, plain)


def _fill(sdfg: SDFG, found: _Contraction) -> None:
    taken = {name for size in found.sizes.values() for name in size.symbols}
    taken |= {name for descriptor in sdfg.arrays.values() for name in descriptor.symbol_types}
    taken |= names_read(syntax_tree(f"({found.alpha}, {found.beta})"))
    prefix = "_" * (1 + max((len(name) - len(name.lstrip("_")) for name in taken), default=0))

    def element(operand: _Operand, wcr: str | None = None) -> Memlet:
        return Memlet(data=operand.connector, subset=", ".join(prefix + at for at in operand.strides) or "0", wcr=wcr)

    def step(state: SDFGState, axes: object, inputs: list[_Operand], factor: str, wcr: str | None = None) -> None:
        ranges = {prefix + at: f"0:{size}" for at, size in found.sizes.items() if at in axes}  # type: ignore[operator]
        reads = {f"{prefix}in{at}": element(operand) for at, operand in enumerate(inputs)}
        code = f"{prefix}out = " + " * ".join([*([f"({factor})"] if factor != "1" else []), *reads])
        writes = {f"{prefix}out": element(found.result, wcr)}
        state.add_mapped_tasklet(state.label, ranges or {prefix: "0:1"}, reads, code, writes, external_edges=True)

    state = sdfg.add_state("compute")
    if len(found.factors) == 1:
        step(state, found.sizes, found.factors, found.alpha)
        return
    if found.beta != "1":
        old = [] if found.beta == "0" else [found.result]
        step(sdfg.add_state_before(state, "start"), found.result.strides, old, found.beta)
    step(state, found.sizes, found.factors, found.alpha, "lambda a, b: a + b")
