"""In a function's graph, products and factorisations are library nodes, which compile by the same definitions."""

from collections.abc import Hashable, Mapping, Sequence
from string import ascii_letters
from typing import Any

from codegen.expr import DType
from dataflow.compiler.algebra import ONE, ZERO, Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.numpy_frontend.core.arrays import Array, Order, View, empty
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.explicit.nodes import place

_PRODUCTS: dict[str, tuple[str, dict[str, bool]]] = {
    **dict.fromkeys(("a,a->", "ab,b->a", "a,ab->b", "ab,bc->ac", "abc,cd->abd", "abc,acd->abd"), ("matmul", {})),
    "ab,ac->bc": ("gemm", {"transA": True}),
    "ab,cb->ac": ("gemm", {"transB": True}),
    "ab,ca->bc": ("gemm", {"transA": True, "transB": True}),
    "ab,a->b": ("gemv", {"transA": True}),
}
"""The kind and the properties of the node for some subscripts. Any others make an `Einsum`."""


def by_node(
    b: Builder, kind: str, inputs: Sequence[Array], result: View, properties: Mapping[str, Any] | None = None
) -> View:
    """Has a built-in library node fill the result."""
    from dataflow.nodes import LibraryNode  # graphs take long to import

    cls: Any = LibraryNode.of_kind(kind)
    node = cls(kind)
    names = node.required or [f"_{at:02}" for at in range(len(inputs))]
    node.in_connectors, node.out_connectors, node.debuginfo = names, node.outputs or ["_out"], b.origin.place
    for name, value in (properties or {}).items():
        setattr(node, name, value)
    place(b, node, dict(zip(names, inputs, strict=True)), dict.fromkeys(node.out_connectors, result))
    return result


def _as_it_lies(array: Array, labels: Sequence[Hashable]) -> tuple[Array, list[Hashable]]:
    """Without its axes of length 1, and with the others in the order of its container's, as a memlet has them."""
    axes = [axis for axis, size in enumerate(array.shape) if size != ONE]
    if isinstance(array, View):
        index = array.index
        axes.sort(key=lambda axis: [ir.view_axis(axis) not in at.symbols for at in index])

    def place(at: Sequence[Poly]) -> list[Poly]:
        return [at[axes.index(axis)] if axis in axes else ZERO for axis in range(array.ndim)]

    return array.remapped([array.shape[axis] for axis in axes], place), [labels[axis] for axis in axes]


def product_node(
    b: Builder,
    factors: Sequence[tuple[Array, Sequence[Hashable]]],
    kept: Mapping[Hashable, Poly],
    dtype: DType,
    layout: Order | None,
) -> View:
    """The product of labelled arrays, summed over the labels that are not kept."""
    result = empty(b, dtype, list(kept.values()), layout, "product")
    arrays, terms = zip(*(_as_it_lies(*factor) for factor in factors), strict=True)
    letters = dict(zip(dict.fromkeys(label for term in terms for label in term), ascii_letters, strict=False))
    *given, made = ("".join(letters[one] for one in term if one in letters) for term in (*terms, kept))
    subscripts = f"{','.join(given)}->{made}"
    kind, properties = _PRODUCTS.get(subscripts, ("einsum", {"einsum_str": subscripts}))
    return by_node(b, kind, arrays, result, properties)
