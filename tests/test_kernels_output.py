"""What a kernel prints is seen whole, and before any error; an error is seen even if nothing waits for it."""

import subprocess
import sys

from kernel_support import fresh_session  # noqa: F401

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
