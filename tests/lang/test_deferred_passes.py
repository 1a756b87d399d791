"""What each pass over the state-flow graph removes, and what it must leave."""

import numpy as np
import pytest

import dataflow.lang as ti

NO_PASSES = dict.fromkeys(
    ["async_opt_fusion", "async_opt_listgen", "async_opt_activation_demotion", "async_opt_dse"], False
)


def start(**options):
    ti.init(async_mode=True, **NO_PASSES | {f"async_opt_{name}": on for name, on in options.items()})


def tasks(*launches):
    """The counters that are not 0 after these launches."""
    ti.sync()
    ti.get_kernel_stats().clear()
    for launch in launches:
        launch()
    ti.sync()
    counters = ti.get_kernel_stats().get_counters()
    total = counters.pop("launched_tasks")
    assert total == sum(counters.values())
    return {name.removeprefix("launched_tasks_"): count for name, count in counters.items() if count}


def sparse():
    x, node = ti.field(ti.i32), ti.root.pointer(ti.i, 8)
    node.dense(ti.i, 4).place(x)
    return x, node


@ti.kernel
def increment(x: ti.template()):
    for i in x:
        x[i] += 1


@ti.kernel
def release(node: ti.template(), cell: ti.i32):
    ti.deactivate(node, cell)


@ti.kernel
def assign(x: ti.template(), first: ti.template(), stop: ti.template(), value: ti.i32):
    for i in range(first, stop):
        x[i] = value


@pytest.mark.parametrize("options", [{}, {"async_mode": True, **NO_PASSES}], ids=["eager", "deferred"])
def test_a_task_is_a_loop_or_a_serial_run(options):
    ti.init(**options)
    (x, node), y, n = sparse(), ti.field(ti.f32, shape=8), ti.field(ti.i32, shape=())

    @ti.kernel
    def mixed():
        n[None] = 4
        x[5] = 1
        for i in range(n[None]):
            y[i] = ti.random()
        for i in x:
            x[i] += 1
        for i in y:
            y[i] += 1
        ti.deactivate(node, 0)

    assert tasks(mixed) == {"serial": 2, "range_for": 1, "list_gen": 1, "struct_for": 2, "gc": 1}
    assert x[5] == 2


@pytest.mark.parametrize("on", [False, True])
def test_a_list_is_made_again_only_after_its_mask_changes(on):
    start(listgen=on)
    x, node = sparse()
    x[0] = 0
    step = lambda: increment(x)  # noqa: E731
    assert tasks(step, step, step)["list_gen"] == (1 if on else 3)
    assert tasks(step).get("list_gen", 0) == (0 if on else 1)
    assert tasks(step, lambda: assign(x, 8, 9, 0), step, step)["list_gen"] == (1 if on else 3)
    x[20] = 0
    release(node, 8)
    step()
    assert x.to_numpy()[::4].tolist() == [8, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("on", [False, True])
def test_a_repeated_activation_leaves_the_list_good(on):
    start(listgen=True, activation_demotion=on)
    (fine, _), (coarse, node) = sparse(), sparse()

    @ti.kernel
    def restrict():
        for i in fine:
            coarse[i // 2] += fine[i]

    fine[30] = 1
    cycle = restrict, lambda: increment(coarse)
    assert tasks(*cycle * 3)["list_gen"] == (2 if on else 4)
    assert coarse[15] == 6

    tasks(*cycle, node.deactivate_all, *cycle, lambda: assign(fine, 0, 1, 5), *cycle)
    assert (coarse[15], coarse[0], coarse[4]) == (4, 6, 0)


@pytest.mark.parametrize("on", [False, True])
def test_only_stores_that_are_wholly_overwritten_go(on):
    start(dse=on)
    x, y = ti.field(ti.i32, shape=8), ti.field(ti.i32, shape=8)
    whole, low, high = (lambda ends=ends: assign(x, *ends, sum(ends)) for ends in ((0, 8), (0, 4), (4, 8)))
    assert tasks(low, whole, whole) == {"range_for": 1 if on else 3}
    assert tasks(whole, low) == {"range_for": 2} and x.to_numpy().tolist() == [4] * 4 + [8] * 4
    assert tasks(whole, lambda: increment(x), lambda: y.copy_from(x), low)["range_for"] == 2 and y[0] == 9
    assert tasks(low, high, whole) == {"range_for": 1 if on else 3}


def test_a_dead_store_keeps_its_activation():
    start(dse=True, listgen=True)
    x, _ = sparse()
    assert tasks(lambda: assign(x, 4, 6, 1), lambda: x.fill(2), lambda: x.fill(3))["struct_for"] == 1
    assert x.to_numpy()[3:9].tolist() == [0, 3, 3, 3, 3, 0]


def test_loops_fuse_past_what_they_do_not_touch():
    start(fusion=True)
    x, y = ti.field(ti.i32, shape=8), ti.field(ti.i32, shape=6)

    @ti.kernel
    def shift():
        for i in range(6):
            y[i] = x[i + 1]

    add, upper = (lambda: increment(x)), (lambda: assign(x, 7, 8, 9))
    assert sum(tasks(add, lambda: increment(y), add).values()) == 2
    assert sum(tasks(add, shift, add).values()) == 3
    assert sum(tasks(shift, upper, lambda: increment(y)).values()) == 2
    assert y.to_numpy().tolist() == [5] * 6 and x[7] == 9


def test_loops_fuse_when_a_field_gives_their_bound():
    start(fusion=True)
    x, n = ti.field(ti.i32, shape=8), ti.field(ti.i32, shape=())

    @ti.kernel
    def step():
        for i in range(n[None]):
            x[i] += 1

    @ti.kernel
    def grow():
        n[None] += 1

    n[None] = 2
    assert tasks(step, step, grow, step, step) == {"range_for": 2, "serial": 1}
    assert x.to_numpy()[:4].tolist() == [4, 4, 2, 0]


def test_a_sparse_stencil_fuses_with_its_reduction():
    start(fusion=True, listgen=True)
    x, y, total = ti.field(ti.i32), ti.field(ti.i32), ti.field(ti.i32, shape=())
    ti.root.pointer(ti.i, 8).dense(ti.i, 4).place(x, y)

    @ti.kernel
    def stencil():
        for i in x:
            y[i] = x[i - 1] + x[i + 1]

    @ti.kernel
    def add_up():
        total[None] = 0
        for i in y:
            total[None] += y[i]

    x[9], x[12] = 1, 10
    assert tasks(stencil, add_up)["struct_for"] == 1 and total[None] == 22


def test_floats_and_random_numbers_are_those_of_eager_launches():
    def run(**options):
        ti.init(random_seed=3, **options)
        x, y = ti.field(ti.f32, shape=1000), ti.field(ti.f32, shape=1001)

        @ti.kernel
        def draw():
            for i in x:
                x[i] = ti.random()

        @ti.kernel
        def scale(a: ti.f32):
            for i in x:
                x[i] *= a

        @ti.kernel
        def offset(a: ti.f32):
            for i in x:
                x[i] += a

        @ti.kernel
        def spread(by: ti.template()):
            for i in x:
                y[i + by] += x[i]

        draw(), draw(), scale(1.1), offset(0.3), spread(0), scale(0.7), spread(1), offset(0.1), spread(0)
        return np.append(x.to_numpy(), y.to_numpy())

    np.testing.assert_array_equal(run(async_mode=True), run())
