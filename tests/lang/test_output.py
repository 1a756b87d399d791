"""What a kernel prints is seen whole, and before any error; an error is seen even if nothing waits for it."""

import subprocess
import sys

import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti

FAILS_AT_EXIT = """
import atexit, sys
atexit.register(print, "last handler")
import dataflow.lang as ti
ti.init(async_mode=True)
x = ti.field(ti.i32, shape=4)

@ti.kernel
def poke(i: ti.i32):
    x[i] = 1

log = open(sys.argv[1], "w")
log.write("never flushed by the script")
poke(4)
"""


def test_a_launch_that_fails_at_exit_sets_the_status_and_loses_nothing_else(tmp_path):
    (script := tmp_path / "script.py").write_text(FAILS_AT_EXIT)
    done = subprocess.run([sys.executable, script, tmp_path / "log"], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "IndexError" in done.stderr and "'poke'" in done.stderr
    assert done.stdout == "last handler\n" and (tmp_path / "log").read_text() == "never flushed by the script"


@pytest.mark.parametrize("deferred", [False, True])
def test_what_is_printed_before_an_error_is_shown_whole(capfd, deferred):
    ti.init(async_mode=deferred)
    x = ti.field(ti.i32, shape=2)

    @ti.kernel
    def once(n: ti.i32):
        print("a\0b 100%", n, end="\0\n")
        assert n < 0

    @ti.kernel
    def in_a_loop(n: ti.i32):
        for i in range(n):
            print(i)
            x[i] = 1

    @ti.kernel
    def between_loops(n: ti.i32):
        for i in x:
            print("first", i)
        for i in x:
            assert i < n - 3
            print("second", i)

    for kernel, error, text in (
        (once, AssertionError, "a\0b 100% 4\0\n"),
        (in_a_loop, IndexError, "0\n1\n2\n"),
        (between_loops, AssertionError, "first 0\nfirst 1\nsecond 0\n"),
    ):
        with pytest.raises(error):
            kernel(4)
            ti.sync()
        assert capfd.readouterr().out == text


FORKS = """
import multiprocessing
import dataflow.lang as ti
ti.init(async_mode=True)

@ti.kernel
def say(k: ti.i32):
    assert k > 0
    print(k)

def status_of_child(k):
    child = multiprocessing.get_context("fork").Process(target=say, args=(k,))
    child.start()
    child.join()
    return child.exitcode

say(1)
print(status_of_child(2), status_of_child(-1), flush=True)
say(-1)
status_of_child(3)
try:
    ti.sync()
except AssertionError:
    print("raised")
"""


def test_each_launch_runs_once_in_the_process_that_made_it(tmp_path):
    (script := tmp_path / "script.py").write_text(FORKS)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["1", "2", "0 1", "raised"] and "fails its assertion" in done.stderr
