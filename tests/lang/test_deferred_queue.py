"""What waits and what flushes, errors, drawings, and what is compiled."""

import itertools
import os
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti
from codegen import binding


def launched():
    return ti.get_kernel_stats().get_counters()["launched_tasks"]


def counter(**options):
    ti.init(async_mode=True, **options)
    x = ti.field(ti.i32, shape=8)

    @ti.kernel
    def add(k: ti.i32):
        for i in x:
            x[i] += k

    return x, add


@pytest.fixture
def libraries(monkeypatch):
    """The C of each program that is loaded."""
    sources, load = [], binding.Library.__init__

    def noting(self, source, *args, **kwargs):
        sources.append(source)
        load(self, source, *args, **kwargs)

    monkeypatch.setattr(binding.Library, "__init__", noting)
    return sources


@pytest.mark.parametrize("how", ["sync", "read", "write", "to_numpy", "result", "array"])
def test_what_flushes(how):
    x, add = counter()

    @ti.kernel
    def first() -> ti.i32:
        return x[0]

    @ti.kernel
    def export(out: ti.ext_arr()):
        out[0] = x[0]

    add(2)
    add(3)
    assert launched() == 0
    out = np.zeros(1, np.int32)
    actions = {"sync": ti.sync, "read": lambda: x[1], "write": lambda: x.__setitem__(1, 0), "to_numpy": x.to_numpy}
    actions |= {"result": lambda: out.fill(first()), "array": lambda: export(out)}
    actions[how]()
    assert launched() == (2 if how in ("result", "array") else 1)
    assert (out[0] if how in ("result", "array") else x[0]) == 5


def test_a_full_queue_is_flushed():
    x, add = counter(async_flush_every=3, async_opt_fusion=False)
    counts = []
    for _ in range(7):
        add(1)
        counts.append(launched())
    assert counts == [0, 0, 3, 3, 3, 6, 6] and x[0] == 7


def test_the_queue_is_flushed_at_reset_and_at_exit(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import dataflow.lang as ti\n"
        "@ti.kernel\n"
        "def say(k: ti.i32):\n"
        "    print(k)\n"
        "for k in (1, 2):\n"
        "    ti.init(async_mode=True)\n"
        "    say(k)\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["1", "2"]


def test_arguments_are_checked_and_copied_at_the_call():
    x, add = counter()
    add(1)
    for bad in ("2", None, 2**31, [1]):
        with pytest.raises((TypeError, ValueError), match="'k'"):
            add(bad)
    add(changing := np.array(10))
    changing[()] = 1000
    add(np.int8(100))
    assert x[0] == 111


@pytest.mark.parametrize("mistake", ["range", "gather", "element", "assertion", "neighbour"])
def test_an_error_names_its_kernel_and_splits_the_queue_there(mistake):
    x, add = counter()
    y, where = ti.field(ti.i32, shape=8), ti.field(ti.i32, shape=8)
    sparse = ti.field(ti.i32)
    ti.root.pointer(ti.i, 2).dense(ti.i, 4).place(sparse)

    @ti.kernel
    def culprit(k: ti.i32):
        if ti.static(mistake == "range"):
            for i in range(k):
                y[i] = 1
        elif ti.static(mistake == "gather"):
            for i in x:
                y[i] = x[where[i]]
        elif ti.static(mistake == "element"):
            y[k] = 1
        elif ti.static(mistake == "assertion"):
            assert x[0] == k
        else:
            for i in sparse:
                y[i] = sparse[i + 1]

    @ti.kernel
    def mark(k: ti.i32):
        y[0] = k

    @ti.kernel
    def overwrite():
        for i in x:
            x[i] = -1

    where[0], sparse[7] = 99, 1
    add(1)
    add(2)
    mark(4)
    culprit(9)
    mark(5)
    overwrite()
    with pytest.raises((IndexError, AssertionError), match="deferred launch of kernel 'culprit'") as raised:
        ti.sync()
    assert "mark" not in str(raised.value)
    assert x.to_numpy().tolist() == [3] * 8 and y[0] == 4
    add(1)
    assert x[0] == 4


def test_a_sequence_is_compiled_once_whatever_its_arguments(libraries):
    x, add = counter()

    @ti.kernel
    def double_some(count: ti.i32):
        for i in range(count):
            x[i] *= 2

    expected, loaded = np.zeros(8, np.int32), []
    for k in range(9):
        add(k)
        add(-1)
        double_some(k)
        expected += k - 1
        expected[:k] *= 2
        assert x.to_numpy().tolist() == expected.tolist()
        loaded.append(len(libraries))
    assert len(set(loaded)) == 1


def test_sequences_that_never_repeat_stop_being_compiled(libraries):
    x, add = counter()

    @ti.kernel
    def triple(k: ti.i32):
        for i in x:
            x[i] = (3 * x[i] + k) % 1001

    models, expected = {add: lambda v, k: v + k, triple: lambda v, k: (3 * v + k) % 1001}, 0
    for sequence in random.Random(0).sample(list(itertools.product(models, repeat=8)), 100):
        for k, kernel in enumerate(sequence):
            kernel(k)
            expected = models[kernel](expected, k)
        assert x[0] == expected
    assert len(libraries) <= 10

    for _ in range(3):  # one that does repeat is still optimised
        ti.get_kernel_stats().clear()
        for _ in range(5):
            add(1)
        ti.sync()
    assert launched() == 1


def test_a_long_queue_makes_a_few_small_programs(libraries):
    x, add = counter(async_flush_every=0)
    for k in range(1000):
        add(k)
    assert x[0] == sum(range(1000)) and launched() <= 20
    assert len(libraries) <= 2 and max(map(len, libraries)) < 40_000


def test_threads_may_launch_at_once():
    x, add = counter(async_flush_every=4)
    threads = [threading.Thread(target=lambda: [add(1) for _ in range(200)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x[0] == 600


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("deferred", [False, True])
def test_the_limit_on_threads_holds(deferred, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, dataflow.lang as ti\n"
        "@ti.kernel\n"
        "def add(x: ti.template()):\n"
        "    for i in x:\n"
        "        x[i] += 1\n"
        "for limit in (1, 3):\n"
        f"    ti.init(async_mode={deferred}, cpu_max_num_threads=limit)\n"
        "    x = ti.field(ti.i32, shape=1 << 21)\n"
        "    add(x), add(x)\n"
        "    print(x[5], len(os.listdir('/proc/self/task')))\n"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "8", "OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output([sys.executable, script], text=True, env=environment).splitlines()
    assert lines == ["2 1", "2 3"]


def test_drawings_show_the_graph_before_and_after(tmp_path):
    x, add = counter(async_opt_intermediate_file=str(tmp_path / "new" / "flow"))

    def show():
        print(x[0])

    show.__name__ = 'say "x" <b>\\'
    show = ti.kernel(show)
    for launch in (lambda: add(1), lambda: add(2), show, show):
        launch()
    ti.sync()
    before, after = (path.read_text() for path in sorted((tmp_path / "new").glob("flow*.dot")))
    assert (before.count("fillcolor"), after.count("fillcolor")) == (4, 2)
    assert "task0 -> task1" in before and "print order" in before and "add (2 tasks)" in after
    assert r"say \"x\" <b>\\" in before


def test_a_drawing_that_cannot_be_written_loses_no_launch(tmp_path):
    (tmp_path / "file").touch()
    x, add = counter(async_opt_intermediate_file=str(tmp_path / "file" / "flow"))
    add(1)
    with pytest.warns(UserWarning, match="async_opt_intermediate_file"):
        assert x[0] == 1
