"""Three short sequences of launches, deferred. Each is drawn before and after the passes over its state-flow graph.

The drawings are DOT files in the working folder. To see them: dot -Tsvg -O state_flow_*.dot
"""

import dataflow.lang as ti


def chain():
    """The first fill is overwritten, and the loops that remain share one range, so they fuse."""
    x, y, total = ti.field(ti.f32, shape=1024), ti.field(ti.f32, shape=1024), ti.field(ti.f32, shape=())

    @ti.kernel
    def ramp(slope: ti.f32):
        for i in x:
            x[i] = slope * i

    @ti.kernel
    def square():
        for i in x:
            y[i] = x[i] * x[i]

    @ti.kernel
    def add_up():
        total[None] = 0
        for i in y:
            total[None] += y[i]

    ramp(1.0)
    ramp(0.5)
    square()
    add_up()


def coarsening():
    """The second restriction can activate nothing new, so one list of the coarse blocks serves both relaxations."""
    fine, coarse = ti.field(ti.f32), ti.field(ti.f32)
    ti.root.pointer(ti.i, 64).dense(ti.i, 8).place(fine)
    ti.root.pointer(ti.i, 32).dense(ti.i, 8).place(coarse)

    @ti.kernel
    def restrict():
        for i in fine:
            coarse[i // 2] += fine[i]

    @ti.kernel
    def relax():
        for i in coarse:
            coarse[i] *= 0.5

    fine[100] = 1
    for _ in range(2):
        restrict()
        relax()


def neighbours():
    """A loop that reads its neighbours waits for the whole loop before it. Loops over other elements need not wait."""
    x, y = ti.field(ti.i32, shape=64), ti.field(ti.i32, shape=64)

    @ti.kernel
    def count():
        for i in range(32):
            x[i] = i

    @ti.kernel
    def differences():
        for i in range(31):
            y[i] = x[i + 1] - x[i]

    @ti.kernel
    def mark_upper_half():
        for i in range(32, 64):
            x[i] = -1

    count()
    differences()
    mark_upper_half()


def tasks_of(sequence, **options) -> int:
    ti.init(arch=ti.cpu, **options)
    sequence()
    ti.sync()
    return ti.get_kernel_stats().get_counters()["launched_tasks"]


if __name__ == "__main__":
    for sequence in (chain, coarsening, neighbours):
        prefix = f"state_flow_{sequence.__name__}"
        eager, deferred = tasks_of(sequence), tasks_of(sequence, async_mode=True, async_opt_intermediate_file=prefix)
        print(f"{sequence.__name__}: {eager} tasks when eager, {deferred} when deferred. See {prefix}_*.dot")
