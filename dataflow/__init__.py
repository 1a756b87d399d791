"""A compiler for NumPy functions, parallel kernels, sparse tensors and dataflow graphs, to C and CUDA."""

from typing import TYPE_CHECKING

from dataflow import config, dtypes, lazy
from dataflow.config import Config
from dataflow.dtypes import (
    AllocationLifetime,
    DebugInfo,
    DeviceType,
    InstrumentationType,
    Language,
    OMPScheduleType,
    ReductionType,
    ScheduleType,
    StorageType,
    TilingType,
    bool,
    bool_,
    callback,
    compiletime,
    complex64,
    complex128,
    dtype_to_typeclass,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    opaque,
    pointer,
    string,
    struct,
    typeclass,
    uint8,
    uint16,
    uint32,
    uint64,
    uintp,
    vector,
)
from dataflow.errors import InvalidSDFGError

if TYPE_CHECKING:
    from dataflow import data, gpu, lang, memlet, nodes, properties, sdfg, sparse, subsets, symbolic, transformation
    from dataflow.copying import copy_graph, copyto
    from dataflow.data import ndarray, scalar
    from dataflow.frontend.python.interface import (
        function,
        in_program,
        inline,
        method,
        named,
        nounroll,
        program,
        unroll,
    )
    from dataflow.memlet import Memlet
    from dataflow.numpy_frontend import jit
    from dataflow.numpy_frontend.explicit.constructs import (
        consume,
        consumescope,
        define_local,
        define_local_scalar,
        define_stream,
        define_streamarray,
        elementwise,
        mapscope,
        reduce,
        tasklet,
    )
    from dataflow.numpy_frontend.explicit.constructs import map as map  # not in __all__: `import *` would hide Python's
    from dataflow.runtime.compiled import CompiledSDFG
    from dataflow.sdfg import SDFG, ControlFlowRegion, InterstateEdge, SDFGState
    from dataflow.sdfg.propagation import propagate_memlet, propagate_memlets_sdfg
    from dataflow.symbolic import symbol

__version__ = "0.1.0"

__all__ = [
    "SDFG",
    "AllocationLifetime",
    "CompiledSDFG",
    "Config",
    "ControlFlowRegion",
    "DebugInfo",
    "DeviceType",
    "InstrumentationType",
    "InterstateEdge",
    "InvalidSDFGError",
    "Language",
    "Memlet",
    "OMPScheduleType",
    "ReductionType",
    "SDFGState",
    "ScheduleType",
    "StorageType",
    "TilingType",
    "bool",
    "bool_",
    "callback",
    "compiletime",
    "complex64",
    "complex128",
    "config",
    "consume",
    "consumescope",
    "copy_graph",
    "copyto",
    "data",
    "define_local",
    "define_local_scalar",
    "define_stream",
    "define_streamarray",
    "dtype_to_typeclass",
    "dtypes",
    "elementwise",
    "float16",
    "float32",
    "float64",
    "function",
    "gpu",
    "in_program",
    "inline",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "lang",
    "mapscope",
    "memlet",
    "method",
    "named",
    "ndarray",
    "nodes",
    "nounroll",
    "opaque",
    "pointer",
    "program",
    "propagate_memlet",
    "propagate_memlets_sdfg",
    "properties",
    "reduce",
    "scalar",
    "sdfg",
    "sparse",
    "string",
    "struct",
    "subsets",
    "symbol",
    "symbolic",
    "tasklet",
    "transformation",
    "typeclass",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uintp",
    "unroll",
    "vector",
]  # fmt: skip

# Graphs need sympy, which takes longer to import than a kernel takes to compile. So these come when first asked for.
_SOURCES = {
    "ControlFlowRegion": "sdfg",
    "SDFG": "sdfg", "InterstateEdge": "sdfg", "SDFGState": "sdfg", "propagate_memlets_sdfg": "sdfg.propagation",
    "propagate_memlet": "sdfg.propagation",
    "Memlet": "memlet", "symbol": "symbolic", "ndarray": "data", "copy_graph": "copying", "copyto": "copying",
    "jit": "numpy_frontend", "scalar": "data", "CompiledSDFG": "runtime.compiled",
    **dict.fromkeys(
        ("function", "in_program", "inline", "method", "named", "nounroll", "program", "unroll"),
        "frontend.python.interface",
    ),
    **dict.fromkeys(
        ("consume", "consumescope", "define_local", "define_local_scalar", "define_stream", "define_streamarray",
         "elementwise", "map", "mapscope", "reduce", "tasklet"), "numpy_frontend.explicit.constructs",
    ),
}  # fmt: skip

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these
    __getattr__, __dir__ = lazy.attributes(__name__, _SOURCES)
