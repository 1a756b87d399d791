"""Stateful dataflow graphs, compiled to threaded, vectorised C."""

from dataflow import data, dtypes, memlet, nodes, properties, sdfg, subsets, symbolic, transformation
from dataflow.arrays import ndarray
from dataflow.copying import copy_graph, copyto
from dataflow.dtypes import (
    AllocationLifetime,
    Language,
    ScheduleType,
    StorageType,
    bool,
    bool_,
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
from dataflow.memlet import Memlet
from dataflow.sdfg import SDFG, InterstateEdge, SDFGState
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.symbolic import symbol

__version__ = "0.1.0"

__all__ = [
    "SDFG", "AllocationLifetime", "InterstateEdge", "InvalidSDFGError", "Language", "Memlet", "SDFGState",
    "ScheduleType", "StorageType", "bool", "bool_", "complex64", "complex128", "copy_graph", "copyto",
    "data", "dtypes", "float32", "float64",
    "int8", "int16", "int32", "int64", "memlet", "ndarray", "nodes", "propagate_memlets_sdfg", "properties", "sdfg",
    "subsets", "symbol", "symbolic", "transformation",
    "typeclass", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip
