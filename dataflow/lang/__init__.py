"""Kernels over dense and sparse fields, under Taichi's names: `import dataflow.lang as ti`."""

from typing import Any

from dataflow.errors import ArgumentError as KernelArgError
from dataflow.lang import functions, iteration, math, testing, types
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
from dataflow.lang.functions import *  # noqa: F403
from dataflow.lang.functions import absolute as abs
from dataflow.lang.functions import maximum as max
from dataflow.lang.functions import minimum as min
from dataflow.lang.functions import power as pow
from dataflow.lang.functions import rounded as round
from dataflow.lang.iteration import *  # noqa: F403
from dataflow.lang.kernels import data_oriented, func, kernel, pyfunc
from dataflow.lang.launch.session import get_kernel_stats, sync
from dataflow.lang.matrix import Matrix, Vector
from dataflow.lang.randomness import randn, random
from dataflow.lang.startup import gpu, init, reset
from dataflow.lang.structure import activate, append, deactivate, is_active, length
from dataflow.lang.testing import *  # noqa: F403
from dataflow.lang.types import ndarray as ext_arr
from dataflow.lang.types import template
from dataflow.lang.unsupported import UNSUPPORTED as _UNSUPPORTED

x64, arm64, cuda, metal, opengl, vulkan, cc = _Arch
int8, int16, int32, int64, uint8, uint16, uint32, uint64 = i8, i16, i32, i64, u8, u16, u32, u64
float32, float64 = f32, f64
SOA, AOS = Layout
any_arr = ext_arr
async_flush = sync
assume_in_range = loop_unique = iteration.unchanged
block_dim = block_local = cache_shared = cache_read_only = vectorize = iteration.hint

__all__ = [
    "AOS", "SOA", "FieldsBuilder", "KernelArgError", "KernelDefError", "Layout", "Matrix", "MatrixField", "SNode",
    "ScalarField", "TaichiAssertionError", "TaichiCompilationError", "TaichiSyntaxError", "Vector", "abs", "activate",
    "any_arr", "append", "arm64", "assume_in_range", "async_flush", "axes", "block_dim", "block_local",
    "cache_read_only", "cache_shared", "cc", "cfg", "cpu", "cuda", "data_oriented", "deactivate",
    "deactivate_all_snodes", "ext_arr", "f32", "f64", "field", "float32", "float64", "func", "get_kernel_stats", "gpu",
    "i", "i8", "i16", "i32", "i64", "ij", "ijk", "ijkl", "ijl", "ik", "ikl", "il", "indices", "init", "int8", "int16",
    "int32", "int64", "is_active", "j", "jk", "jkl", "jl", "k", "kernel", "kl", "l", "length", "loop_unique", "math",
    "max", "metal", "min", "opengl", "polar_decompose", "pow", "pyfunc", "randn", "random", "reset", "root", "round",
    "svd", "sync", "template", "types", "u8", "u16", "u32", "u64", "uint8", "uint16", "uint32", "uint64", "vectorize",
    "vulkan", "x64",
]  # fmt: skip
__all__ += functions.__all__
__all__ += iteration.__all__
__all__ += testing.__all__


def __getattr__(name: str) -> Any:
    if name in _UNSUPPORTED:
        return _UNSUPPORTED[name]
    raise AttributeError(f"dataflow.lang has no {name!r}. See docs/kernels.md for the names that it has.")
