"""Deferred launches on the GPU, or on its emulation."""

import pytest
from emulation import emulation, gpu  # noqa: F401

import dataflow.lang as ti


def test_dense_fields_stay_there_for_fused_loops_and_sparse_ones_are_refused(gpu):  # noqa: F811
    ti.init(arch=ti.cuda, async_mode=True)
    x, marks = ti.field(ti.i32, shape=64), ti.field(ti.i32)
    ti.root.pointer(ti.i, 8).dense(ti.i, 8).place(marks)

    @ti.kernel
    def add(k: ti.i32):
        for i in x:
            x[i] += k

    @ti.kernel
    def double_marked():
        for i in marks:
            x[i] *= 2

    try:
        marks[9] = x[9] = 1
        add(1), add(2), add(3)
        assert [x[i] for i in (0, 8, 9)] == [6, 6, 7]
        assert ti.get_kernel_stats().get_counters()["launched_tasks"] == 1
        assert not gpu or len(gpu.launches) == 1
        with pytest.raises(NotImplementedError, match="'double_marked' uses a sparse field"):
            double_marked(), ti.sync()
    finally:
        ti.reset()
