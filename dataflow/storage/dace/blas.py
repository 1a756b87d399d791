"""The calls of CBLAS and LAPACKE that DaCe's `auto_optimize` leaves in C tasklets, as maps and library nodes again.

A call of CBLAS takes pointers and leading dimensions. A nested graph lays its own strides from the start of each
memlet, which is the same thing. The compiler finds the product in the map, and needs no BLAS to link with.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow import data, nodes
from dataflow.compiler.algebra import ONE, Poly
from dataflow.compiler.algebra.parse import syntax_tree
from dataflow.compiler.python.expressions import names_read
from dataflow.memlet import Memlet
from dataflow.sdfg.state import SDFGState
from dataflow.storage.dace.expressions import index
from dataflow.storage.values import has_c_parts

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_CALL = re.compile(r"(?:(\w+) = )?cblas_[sdcz](gemm|gemv|dot|dotu_sub|omatcopy) ?\(([^;]*)\);")
_BATCH = re.compile(r"for \(int __ib = 0; __ib < ([^;]*); \+\+__ib\) \{ ([^{}]*) \}")
_IN_BATCH = re.compile(r"\(\([\w:]+ ?\*\)(\w+)\) \+ __ib ?\*")
_COMPLEX = re.compile(r"dace::blas::BlasConstants::Get\(\)\.Complex\d+(Pone|Zero)\(\)")
_DECLARED = re.compile(r"(?:const )?dace::complex\d+ (\w+) = dace::complex\d+\(([^;()]*)\); ")
_LAPACKE = re.compile(r"_res = LAPACKE_[sdcz](\w+)\(LAPACK_ROW_MAJOR, (?:'(\w)')?[^;]*\);")
_FACTORISATIONS: dict[tuple[str, ...], str] = {
    ("potrf", "_a", "_b"): "cholesky",
    ("getrf", "getri", "_ain", "_aout"): "inv",
    ("getrf", "getrs", "_ain", "_bin", "_bout"): "solve",
}
"""By the routines and the connectors."""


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
    if found is None or has_c_parts(node) or [edge.src_conn for edge in outs] != [found.result.connector]:
        return
    if not {arrays.get(name) for name, _ in found.factors}.union(arrays.values()) <= state.sdfg.arrays.keys():
        return
    inner = graph_type(node.label)
    for name, strides in (*found.factors, found.result):
        shape, dtype = [found.sizes[axis] for axis in strides], state.sdfg.arrays[arrays[name]].dtype
        inner.arrays[name] = data.Array(dtype, shape or [1], strides=list(strides.values()) or [1])
    _fill(inner, found)
    for edge in ins:  # an input that the call does not name is the old result, and only orders
        inner.arrays.setdefault(edge.dst_conn or "", data.Scalar(state.sdfg.arrays[edge.data.data].dtype))
    _swap(state, node, nodes.NestedSDFG(node.label, inner, None, None))


def replace_factorisation(state: SDFGState, node: nodes.NestedSDFG) -> None:
    """The graph around calls of LAPACKE that one of DaCe's library nodes expands into, as that node again."""
    inner = [one for one, _ in node.sdfg.all_nodes_recursive() if isinstance(one, nodes.CodeNode)]
    codes = [getattr(one, "code", None) for one in inner]
    calls = [found for code in codes if (found := _LAPACKE.fullmatch(str(code)))]
    known = _FACTORISATIONS.get((*sorted(call[1] for call in calls), *sorted(node.in_connectors), *node.out_connectors))
    has_other_c = any(graph.c_code for graph in node.sdfg.all_sdfgs_recursive()) or any(map(has_c_parts, inner))
    if known is not None and len(node.sdfg.nodes()) == 1 and len(inner) == 2 and not has_other_c:
        kind: Any = nodes.LibraryNode.of_kind(known)
        _swap(state, node, kind(node.label, lower=calls[0][2] == "L") if known == "cholesky" else kind(node.label))


def _swap(state: SDFGState, old: nodes.Node, new: nodes.Node) -> None:
    new.in_connectors, new.out_connectors = list(old.in_connectors), list(old.out_connectors)
    new.debuginfo = old.debuginfo
    state.add_node(new)
    for edge in state.in_edges(old):
        state.add_edge(edge.src, edge.src_conn, new, edge.dst_conn, edge.data)
    for edge in state.out_edges(old):
        state.add_edge(new, edge.src_conn, edge.dst, edge.dst_conn, edge.data)
    state.remove_node(old)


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
        case "gemv", [order, "CblasNoTrans" | "CblasTrans" as form, m, n, alpha, a, lda, x, x_step, beta, y, y_step]:
            summed, kept = ("i", "j") if form == "CblasTrans" else ("j", "i")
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
    slow, fast = list(axes if (order == "CblasRowMajor") == (transposed == "CblasNoTrans") else axes[::-1])
    name, _, apart = pointer.partition(" @ ")
    return _Operand(name, ({"b": index(apart)} if apart else {}) | {slow: index(leading), fast: ONE})


def _factor(text: str) -> str:
    plain = re.sub(r"^(?:double|float)\((.*)\)$", r"\1", text)
    zero_or_one = re.fullmatch(r"(?:complex\()?([01])(?:\.0)?(?:, 0(?:\.0)?)?\)?", plain)
    return zero_or_one[1] if zero_or_one else plain


def _fill(sdfg: SDFG, found: _Contraction) -> None:
    taken = {name for size in found.sizes.values() for name in size.symbols}
    taken |= {name for descriptor in sdfg.arrays.values() for name in descriptor.symbol_types}
    taken |= names_read(syntax_tree(f"({found.alpha}, {found.beta})"))
    prefix = "_" * (1 + max((len(name) - len(name.lstrip("_")) for name in taken), default=0))

    def element(operand: _Operand, wcr: str | None = None) -> Memlet:
        return Memlet(data=operand.connector, subset=", ".join(prefix + at for at in operand.strides) or "0", wcr=wcr)

    def step(
        state: SDFGState, axes: Mapping[str, Poly], inputs: list[_Operand], factor: str, wcr: str | None = None
    ) -> None:
        ranges = {prefix + at: f"0:{size}" for at, size in found.sizes.items() if at in axes}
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
