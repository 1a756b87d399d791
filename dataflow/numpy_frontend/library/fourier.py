"""Fourier transforms along one axis, for graphs and GPUs. Elsewhere all of `np.fft` goes by the rule in `families`."""

from __future__ import annotations

import math
from typing import Any

from codegen.expr import COMPLEX128
from dataflow.compiler.ir import nodes as ir
from dataflow.numpy_frontend.core.arrays import Array, cell, empty
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar
from dataflow.numpy_frontend.library.callees import calling, in_memory, operand
from dataflow.numpy_frontend.library.entries import entry, one_of, replaced
from dataflow.numpy_frontend.library.tracing import np, traced
from dataflow.numpy_frontend.operations.layouts import copy_order
from dataflow.numpy_frontend.operations.shapes import as_axis


def _numpy_transform(source: Any, target: Any, name: str, axis: int, norm: str) -> None:
    with np.errstate(all="ignore"):
        getattr(np.fft, name)(source, axis=axis, norm=norm, out=target)


def _register(name: str, sign: int, scaled_by: str) -> None:
    @entry(getattr(np.fft, name))
    def transform(b: Builder, a: Array, *, axis: int = -1, norm: Any = None) -> Array:
        """NumPy's own routine. Where that cannot be called, as on a GPU, the sums of the definition stand in."""
        norm = one_of(norm or "backward", "norm", "backward", "forward", "ortho")
        length = a.shape[axis := as_axis(b, axis, a.ndim)]
        b.require_positive(length, "Invalid number of FFT data points (0) specified.")
        source, result = in_memory(b, a), empty(b, np.result_type(a.dtype, 1j), a.shape, copy_order(b, a))
        callee = ir.Callee(f"{__name__}:_numpy_transform", (("name", name), ("axis", axis), ("norm", norm)))
        with (
            calling(b, callee, [operand(source), operand(result, reads=False, writes=True)], []),
            b.each(a.shape) as index,
        ):
            total, count = cell(b, as_scalar(COMPLEX128.type(0)), "total"), traced(b, length).to(float)
            with b.loop(length) as at:
                angle = traced(b, at * index[axis] % length) / count * (sign * 2j * math.pi)
                total.put((), (traced(b, source.at(replaced(index, axis, at))) * np.exp(angle)).value, "add")
            scale = np.sqrt(count) if norm == "ortho" else count if norm == scaled_by else 1
            result.put(index, (traced(b, total.at(())) / scale).value)
        return result


_register("fft", -1, "forward")
_register("ifft", 1, "backward")
