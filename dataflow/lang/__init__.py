"""Kernels over dense and sparse fields, under Taichi's names: `import dataflow.lang as ti`."""

from typing import Any

from dataflow.errors import ArgumentError as KernelArgError
from dataflow.lang import math, types
from dataflow.lang.config import HOST as cpu
from dataflow.lang.config import Arch as _Arch
from dataflow.lang.config import Layout, cfg
from dataflow.lang.decompositions import polar_decompose, svd
from dataflow.lang.dtypes import f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from dataflow.lang.errors import KernelDefError, TaichiAssertionError, TaichiCompilationError, TaichiSyntaxError
from dataflow.lang.fields.axes import axes, i, ij, ijk, ijkl, ijl, ik, ikl, il, indices, j, jk, jkl, jl, k, kl, l
from dataflow.lang.fields.matrix_fields import MatrixField
from dataflow.lang.fields.scalar_fields import ScalarField, field
from dataflow.lang.fields.tree import FieldsBuilder, SNode, deactivate_all_snodes, root
from dataflow.lang.functions import absolute as abs
from dataflow.lang.functions import (
    acos,
    asin,
    atan2,
    atomic_add,
    atomic_and,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    cast,
    ceil,
    cos,
    exp,
    floor,
    log,
    logical_and,
    logical_not,
    logical_or,
    one,
    raw_div,
    raw_mod,
    rsqrt,
    select,
    sin,
    sqrt,
    tan,
    tanh,
    zero,
)
from dataflow.lang.functions import maximum as max
from dataflow.lang.functions import minimum as min
from dataflow.lang.functions import power as pow
from dataflow.lang.functions import rounded as round
from dataflow.lang.iteration import (
    grouped,
    loop_config,
    ndrange,
    parallelize,
    serialize,
    static,
    static_assert,
    static_print,
)
from dataflow.lang.iteration import hint as _hint
from dataflow.lang.iteration import unchanged as _unchanged
from dataflow.lang.kernels import data_oriented, func, kernel, pyfunc
from dataflow.lang.launch.session import sync
from dataflow.lang.launch.stats import get_kernel_stats
from dataflow.lang.matrix import Matrix, Vector
from dataflow.lang.randomness import randn, random
from dataflow.lang.startup import gpu, init, reset
from dataflow.lang.structure import activate, append, deactivate, is_active, length
from dataflow.lang.testing import (
    all_archs,
    all_archs_with,
    allclose,
    approx,
    archs_excluding,
    archs_support_sparse,
    archs_with,
    extension,
    host_arch_only,
    is_arch_supported,
    is_extension_supported,
    must_throw,
    require,
    supported_archs,
    test,
)
from dataflow.lang.types import ndarray as ext_arr
from dataflow.lang.types import template
from dataflow.lang.unsupported import UNSUPPORTED as _UNSUPPORTED

x64, arm64, cuda, metal, opengl, vulkan, cc = _Arch
int8, int16, int32, int64, uint8, uint16, uint32, uint64 = i8, i16, i32, i64, u8, u16, u32, u64
float32, float64 = f32, f64
SOA, AOS = Layout
any_arr = ext_arr
async_flush = sync
assume_in_range = loop_unique = _unchanged
block_dim = block_local = cache_shared = cache_read_only = vectorize = _hint

__all__ = [
    "AOS", "SOA", "FieldsBuilder", "KernelArgError", "KernelDefError", "Layout", "Matrix", "MatrixField", "SNode",
    "ScalarField", "TaichiAssertionError", "TaichiCompilationError", "TaichiSyntaxError", "Vector", "abs", "acos",
    "activate", "all_archs", "all_archs_with", "allclose", "any_arr", "append", "approx", "archs_excluding",
    "archs_support_sparse", "archs_with", "arm64", "asin", "assume_in_range", "async_flush", "atan2", "atomic_add",
    "atomic_and", "atomic_max", "atomic_min", "atomic_mul", "atomic_or", "atomic_sub", "atomic_xor", "axes", "bit_cast",
    "bit_shr", "block_dim", "block_local", "cache_read_only", "cache_shared", "cast", "cc", "ceil", "cfg", "cos", "cpu",
    "cuda", "data_oriented", "deactivate", "deactivate_all_snodes", "exp", "ext_arr", "extension", "f32", "f64",
    "field", "float32", "float64", "floor", "func", "get_kernel_stats", "gpu", "grouped", "host_arch_only", "i", "i8",
    "i16", "i32", "i64", "ij", "ijk", "ijkl", "ijl", "ik", "ikl", "il", "indices", "init", "int8", "int16", "int32",
    "int64", "is_active", "is_arch_supported", "is_extension_supported", "j", "jk", "jkl", "jl", "k", "kernel", "kl",
    "l", "length", "log", "logical_and", "logical_not", "logical_or", "loop_config", "loop_unique", "math", "max",
    "metal", "min", "must_throw", "ndrange", "one", "opengl", "parallelize", "polar_decompose", "pow", "pyfunc",
    "randn", "random", "raw_div", "raw_mod", "require", "reset", "root", "round", "rsqrt", "select", "serialize", "sin",
    "sqrt", "static", "static_assert", "static_print", "supported_archs", "svd", "sync", "tan", "tanh", "template",
    "test", "types", "u8", "u16", "u32", "u64", "uint8", "uint16", "uint32", "uint64", "vectorize", "vulkan", "x64",
    "zero",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _UNSUPPORTED:
        return _UNSUPPORTED[name]
    raise AttributeError(f"dataflow.lang has no {name!r}. See docs/kernels.md for the names that it has.")
