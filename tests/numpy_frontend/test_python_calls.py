"""Calls from compiled code into Python, held against the plain function."""

import contextlib
import gc
import io
import logging
import sys
import threading
import time
import traceback
import warnings
import weakref

import numpy as np
import pytest
from jit_support import without_compiler  # noqa: F401
from numpy_support import assert_same

import dataflow
from dataflow import callback, float64
from dataflow.numpy_frontend import UnsupportedError

interpreted = pytest.mark.usefixtures("without_compiler")


def assert_alike(make):
    """`make(wrap)` runs some functions, and returns all that can be seen of that."""
    outcomes = []
    for wrap in (dataflow.jit, lambda function: function):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            outcomes.append((make(wrap), out.getvalue()))
    assert outcomes[0][1] == outcomes[1][1]
    assert_same(outcomes[0][0], outcomes[1][0], "the outcome")


def test_values_pass_both_ways_as_what_they_are():
    @callback((float, int, np.float32, float64[:, :], complex, bool, np.uint64, str))
    def several(a, n):
        return float(a.sum()), n, np.float32(2.5), np.outer(a, a)[:n], 1j, True, np.uint64(2**64 - 1), "text"

    @callback(float64[:])
    def positive(a):
        return a[a > 0]

    def show(a, z, n):
        total, label = 0, "none"
        for i in range(n):
            print(i, total, a[i], repr(a[i]), z[i], i > 0, a[i] > 0, 0.5 * i, 1j * i, sep="|", end=";\n")
            print(f"{total!r:>30} {a[i]:{i + 6}.2f} {{}}", "%s %5.1f" % (a, total), "{x}".format(x=z.imag[::-1]))  # noqa
            total += a[i]
            label = f"{label}, {i}" if a[i] > 0 else "-" * i
        print([a * 2, (n, None)], {"a": a.astype(np.int8)[0]}, range(n), file=sys.stdout)
        return several(a, n), positive(a - 1), positive(a).sum(), label.upper() + str(total), len(label)

    assert_alike(lambda wrap: [wrap(show)(np.array([1.5, -2, 3]), np.arange(3) * 1j, n) for n in (3, 2)])


def test_arrays_may_be_kept_and_written():
    def make(wrap):
        history, table, kept = [], np.zeros(2), []

        @callback(None)
        def meddle(local):
            kept.append(local)
            kept[0][1] += table[0]
            table[1] += 1

        def steps(a, log):
            live, u = np.zeros(3), a + 1
            for i in range(3):
                fresh = a * i
                history.append((live, fresh[1:], a))
                fresh += 1
                live[0] += table[1] + live[1]
                table[0] += 1
                meddle(live)
                log["before"].append(u)
                u = u * 2 + live
                log["after"].append(u)
                log[i] = len(history)
            live[2] = 7
            return u

        steps, a, logs = wrap(steps), np.arange(3.0), [{"before": [], "after": []} for _ in range(2)]
        results = []
        for log in logs:
            kept.clear()
            results.append(steps(a, log))
        assert history[0][2] is a
        assert np.shares_memory(history[0][0], history[1][0])
        return results, history, table, [list(log.items()) for log in logs]

    assert_alike(make)


@interpreted
def test_a_growing_history_is_not_compiled_for():
    class Model:
        def __init__(self):
            self.losses = []

        def step(self, u, frames):
            u *= 0.5
            if len(self.losses) == 0 or self.losses[-1] - u.sum() > 0.3:
                self.losses.append(u.sum())
            frames.append(u.copy())

    def make(wrap):
        step, u, frames, models = wrap(Model.step), np.ones(3), [], [Model(), Model()]
        for at in range(6):
            step(models[at % 2], u, frames)
        assert [len(versions) for versions in getattr(step, "_versions", {0: [0]}).values()] == [1]
        return frames, [model.losses for model in models]

    assert_alike(make)


def test_a_returned_array_is_only_copied_if_others_hold_it():
    addresses, table = [], np.zeros(3)

    @callback(float64[:])
    def fresh(n):
        addresses.append((made := np.zeros(n)).ctypes.data)
        return made

    shared = callback(float64[:])(lambda: table[1:])

    @dataflow.jit
    def run(n):
        own, other = fresh(n), shared()
        own += 1
        other += 1
        return own, other

    own, other = run(4)
    assert (own.ctypes.data, own.tolist(), other.tolist(), table.any()) == (addresses[0], [1] * 4, [1, 1], False)


def test_exceptions_come_through_and_nothing_is_kept():
    class Thing:
        pass

    made, lock = [], threading.Lock()

    @callback(object)
    def thing():
        made.append(weakref.ref(one := Thing()))
        return one

    @callback(float)
    def checked(view, i):
        made.append(weakref.ref(view.base))
        if i == 2:
            raise KeyError(view)
        return view[0]

    @dataflow.jit
    def run(n):
        total = 0.0
        for i in range(n):
            with lock:
                thing()
                total += checked(np.full(5, i + 0.5)[1:], i)
        return total

    threads = [threading.Thread(target=lambda: totals.append(run(2))) for _ in range(3)]
    totals = [run(2)]
    for one in (*[thread.start for thread in threads], *[thread.join for thread in threads]):
        one()
    assert totals == [2.0] * 4
    with pytest.raises(KeyError) as caught:
        run(4)
    assert caught.value.args[0].tolist() == [2.5] * 4
    assert traceback.extract_tb(caught.tb)[-2].line.startswith("total += checked")
    assert not lock.locked()
    del caught
    gc.collect()
    assert [one() for one in made] == [None] * len(made)


@interpreted
def test_with_and_for_take_pythons_objects(tmp_path):
    class Section:
        def __init__(self, name):
            self.name = name

        def __enter__(self):
            print("enter", self.name)
            return self

        def __exit__(self, kind, *_):
            print("exit", self.name, kind)

    def find(a, path):
        with open(path, "w") as file, Section("all") as section:
            for i in range(len(a)):
                with Section(i):
                    if a[i] < 0:
                        continue
                    if a[i] > 5:
                        break
                    file.write(f"{i} {a[i]}\n")
        total, previous, last = 0.0, None, None
        with open(path) as file:
            for line in file:
                index, value = line.split()
                total += int(index) * float(value)
                previous, last = last, line
                if total > 3:
                    return total, previous, last, section.name
        with Section("failing"):
            return a[len(a)]

    def make(wrap):
        found = wrap(find)(np.array([1.0, -1, 2, 3, 9, 1]), tmp_path / "lines")
        with pytest.raises(IndexError):
            wrap(find)(np.ones(2), tmp_path / "lines")
        return found

    assert_alike(make)


@interpreted
def test_progress_bars_count_a_compiled_loop():
    tqdm = pytest.importorskip("tqdm")

    def run(a, n, out):
        total = 0.0
        for i in tqdm.trange(1, n, file=out):
            total += i
        with tqdm.tqdm(a, file=out, desc="rows") as bar:
            for row in bar:
                row += total
                bar.set_postfix(first=row[0])
        for i, row in enumerate(tqdm.tqdm(a, file=out, desc="again")):
            total += i * row.sum()
        return total, [i * i for i in tqdm.tqdm(range(n), file=out)]

    assert_alike(lambda wrap: wrap(run)(np.ones((3, 2)), 5, io.StringIO()))
    dataflow.jit(run)(np.ones((3, 2)), 5, out := io.StringIO())
    assert all(text in out.getvalue() for text in ("4/4", "rows: 100%", "first=11", "again: 100%", "5/5"))


@interpreted
def test_logs_warnings_and_clocks(caplog):
    logger = logging.getLogger("solver")

    @dataflow.jit
    def run(a):
        start = time.perf_counter()
        logger.warning("sum %.1f", a.sum())
        warnings.warn(f"{len(a)} points", stacklevel=1)
        return time.perf_counter() - start

    with pytest.warns(UserWarning, match="3 points") as seen:
        assert 0 < run(np.ones(3)) < 60
    assert (caplog.messages, caplog.records[0].pathname, seen[0].filename) == (["sum 3.0"], __file__, __file__)
    assert "call Python for logger.warning" in str(run.explain(np.ones(3)))
    with pytest.raises(UnsupportedError, match=r"time\.perf_counter runs in Python"):
        run.to_sdfg(np.ones(3))


@interpreted
def test_what_would_be_wrong_is_refused():
    history, scale = [], 2.0

    def kept_then_written(u):
        u = u + 1
        for _ in range(len(u)):
            u[0] = 0
            u = u * 2
            history.append(u)

    def list_kept_then_changed(u):
        history.append(items := [u[0]])
        items.append(1)

    def own_function(u):
        def inner():
            class Unsupported:
                pass

        inner()

    for function, complaint in (
        (kept_then_written, r"\.copy\(\)"),
        (list_kept_then_changed, "list"),
        (own_function, "not supported"),
        (lambda u: u * sys.getsizeof(u), "needs the type of what sys.getsizeof gives"),
        (lambda u: locals(), "not supported"),
    ):
        with pytest.raises(UnsupportedError, match=complaint):
            dataflow.jit(function)(np.ones(3))
    assert not history

    @callback(None)
    def rescale():
        nonlocal scale
        scale += 1

    @callback(None)
    def swap():
        nonlocal own_function
        own_function = np.cos

    own_function = np.sin
    with pytest.raises(RuntimeError, match="replaced a function"):
        dataflow.jit(lambda u: (swap(), own_function(u)))(np.ones(3))
    wrong, reverse = callback(float64[:])(np.argsort), callback(None)(list.reverse)
    with pytest.raises(RuntimeError, match="changed"):
        dataflow.jit(lambda: (rescale(), scale))()
    with pytest.raises(RuntimeError, match="changed a list"):
        dataflow.jit(lambda u: reverse([u[0], u[1]]))(np.ones(3))
    with pytest.raises(TypeError, match="array of int64 with 1 axes, where an array of float64"):
        dataflow.jit(lambda u: wrong(u))(np.ones(3))
