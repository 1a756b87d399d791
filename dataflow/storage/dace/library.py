"""DaCe's library nodes as ours. A file names a class, and the name is only ever looked up in a table."""

from __future__ import annotations

from typing import Any

from dataflow import dtypes, nodes
from dataflow.properties import SymbolicProperty, declared_properties
from dataflow.storage.dace.code import expression_code
from dataflow.storage.dace.containers import element_type
from dataflow.storage.dace.expressions import number_or_text
from dataflow.storage.fields import Fields, shown

_KINDS = {
    "MatMul": "matmul", "Gemm": "gemm", "Gemv": "gemv", "Dot": "dot", "Ger": "ger", "Axpy": "axpy",
    "BatchedMatMul": "batched_matmul", "Einsum": "einsum", "Reduce": "reduce", "Transpose": "transpose",
    "TensorTranspose": "tensor_transpose", "TensorDot": "tensor_dot", "Cholesky": "cholesky", "Solve": "solve",
    "Inv": "inv", "CSRMM": "csrmm", "CSRMV": "csrmv", "Getrf": "getrf", "Getri": "getri", "Getrs": "getrs",
    "Potrf": "potrf",
}  # fmt: skip
_ELSEWHERE = {
    "name", "label", "guid", "debuginfo", "in_connectors", "out_connectors", "schedule", "location", "environments",
    "implementation", "instrument", "is_collapsed", "algorithm", "compute_type", "m_tile_size", "n_tile_size",
    "use_getri",
}  # fmt: skip
"""Keys that every node has, and those that only choose how DaCe computes the result."""
_NUMBERS = ("alpha", "beta", "identity")


def _class(path: str, record: Fields) -> Any:
    name = path.rpartition(".")[2]
    found: list[Any]
    if path.startswith("dace."):
        found = [nodes.LibraryNode.of_kind(_KINDS[name])] if name in _KINDS else []
    else:  # the script that defined it is `__main__` when it runs, and has its own name when it is imported
        own = [one for kind, one in nodes.LibraryNode.kinds.items() if "." in kind and one.__name__ == name]
        found = [one for one in own if f"{one.__module__}.{name}" == path] or own
    if len(found) != 1 or found[0] is None:
        raise record.error(
            f"the library node {shown(path)} is not known. Define its class before opening the file, or call "
            "expand_library_nodes() in DaCe before saving."
        )
    return found[0]


def library_node(record: Fields, fields: Fields, label: str) -> nodes.LibraryNode:
    kind = _class(record.get("classpath", str), record)
    declared = declared_properties(kind)
    values = {key: fields.raw(key) for key in fields.names() if key not in _ELSEWHERE}
    with fields.blamed():
        for key, value in values.items():
            if value is not None and (key in _NUMBERS or isinstance(declared.get(key), SymbolicProperty)):
                values[key] = number_or_text(value)
            elif value is not None and key in ("dtype", "accumulator_type"):
                values[key] = element_type(value, fields)
        node: nodes.LibraryNode
        if kind.kind == "reduce":
            wcr = expression_code(fields.get("wcr", str, "lambda a, b: a"), {})
            node = kind(label, wcr, fields.items("axes", int, None), values.get("identity"))
            values = {key: value for key, value in values.items() if key not in ("wcr", "axes", "identity")}
        else:
            node = object.__new__(kind)  # a class may ask for anything in its constructor
            nodes.LibraryNode.__init__(node, label)
        for key, value in values.items():
            if key in declared:
                setattr(node, key, value)
            elif value is not None and not (key == "dtype" and isinstance(value, dtypes.typeclass)):
                raise fields.error(f"the property {shown(key)} of {kind.__name__} is not supported")
    if (implementation := fields.get("implementation", str, None)) in node.implementations:
        node.implementation = implementation
    return node
