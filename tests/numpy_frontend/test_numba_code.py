"""Code that was written for Numba. Stand-ins have the modules and the attributes that its objects have."""

from types import SimpleNamespace

import numpy as np
import pytest
from jit_support import without_compiler  # noqa: F401

import dataflow


def numbas(kind, **attributes):
    found = type(kind, (), {"__module__": "numba.core"})()
    vars(found).update(attributes)
    return found


prange = type("prange", (), {"__module__": "numba.misc.special"})
float32, float64 = numbas("Float", name="float32"), numbas("Float", name="float64")
square = numbas("CPUDispatcher", py_func=lambda v: v * v)
signature = SimpleNamespace(args=(float64,), return_type=float64)
half = numbas("CPUDispatcher", py_func=lambda v: v // 2, _can_compile=False, nopython_signatures=[signature])
relu = numbas("DUFunc", _dispatcher=SimpleNamespace(py_func=lambda v: v if v > 0 else 0))
larger = numbas("DUFunc", _dispatcher=SimpleNamespace(py_func=lambda v, w: max(v, w)), _frozen=True, types=["dd->f"])


@pytest.mark.usefixtures("without_compiler")
def test_helpers_types_and_hints():
    @dataflow.jit(nopython=True, parallel=True, fastmath=True, cache=True, nogil=True)
    def program(a):
        sums = np.zeros(len(a), float32)
        for i in prange(1, len(a)):
            sums[i] = sums[i - 1] + square(a[i])
        return sums, half(7), relu(-1.0 * a), larger(a, 2)

    sums, halved, clipped, most = program(np.arange(4))
    np.testing.assert_array_equal(sums, np.float32([0, 1, 5, 14]), strict=True)
    assert (halved, type(halved)) == (3, float)
    np.testing.assert_array_equal(clipped, np.zeros(4), strict=True)
    np.testing.assert_array_equal(most, np.float32([2, 2, 2, 3]), strict=True)
    assert dataflow.jit(square)(3) == 9


def test_what_would_change_a_result_is_refused():
    with pytest.raises(TypeError, match="error_model='numpy'"):
        dataflow.jit(error_model="numpy")
    with pytest.raises(TypeError, match="no signature"):
        dataflow.jit("float64(float64)")
