"""A compiler for NumPy functions, parallel kernels, sparse tensors and dataflow graphs, to C and CUDA."""

from typing import TYPE_CHECKING

from dataflow import dtypes, lazy
from dataflow.dtypes import (
    AllocationLifetime,
    Language,
    ScheduleType,
    StorageType,
    bool,
    bool_,
    compiletime,
    complex64,
    complex128,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    typeclass,
    uint8,
    uint16,
    uint32,
    uint64,
)
from dataflow.errors import InvalidSDFGError

if TYPE_CHECKING:
    from dataflow import data, gpu, lang, memlet, nodes, properties, sdfg, sparse, subsets, symbolic, transformation
    from dataflow.copying import copy_graph, copyto
    from dataflow.data import ndarray
    from dataflow.frontend.python.interface import function, in_program, method, nounroll, program, unroll
    from dataflow.memlet import Memlet
    from dataflow.numpy_frontend import jit
    from dataflow.sdfg import SDFG, InterstateEdge, SDFGState
    from dataflow.sdfg.propagation import propagate_memlets_sdfg
    from dataflow.symbolic import symbol

__version__ = "0.1.0"

__all__ = [
    "SDFG",
    "AllocationLifetime",
    "InterstateEdge",
    "InvalidSDFGError",
    "Language",
    "Memlet",
    "SDFGState",
    "ScheduleType",
    "StorageType",
    "bool",
    "bool_",
    "compiletime",
    "complex64",
    "complex128",
    "copy_graph",
    "copyto",
    "data",
    "dtypes",
    "float32",
    "float64",
    "function",
    "gpu",
    "in_program",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "lang",
    "memlet",
    "method",
    "ndarray",
    "nodes",
    "nounroll",
    "program",
    "propagate_memlets_sdfg",
    "properties",
    "sdfg",
    "sparse",
    "subsets",
    "symbol",
    "symbolic",
    "transformation",
    "typeclass",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unroll",
]  # fmt: skip

# Graphs need sympy, which takes longer to import than a kernel takes to compile. So these come when first asked for.
_SOURCES = {
    "SDFG": "sdfg", "InterstateEdge": "sdfg", "SDFGState": "sdfg", "propagate_memlets_sdfg": "sdfg.propagation",
    "Memlet": "memlet", "symbol": "symbolic", "ndarray": "data", "copy_graph": "copying", "copyto": "copying",
    "jit": "numpy_frontend",
    **dict.fromkeys(("function", "in_program", "method", "nounroll", "program", "unroll"), "frontend.python.interface"),
}  # fmt: skip

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these
    __getattr__, __dir__ = lazy.attributes(__name__, _SOURCES)
