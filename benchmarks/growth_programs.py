"""Programs of any length. Each function gives the text of a script that compiles and runs one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from textwrap import indent
from typing import NamedTuple


class Row(NamedTuple):
    script: Callable[[int], str]
    small: int
    large: int
    may_refuse: bool
    """Whether the large program may be past a stated limit."""


ROWS: dict[str, Row] = {}


def _row(small: int, large: int, may_refuse: bool = False) -> Callable[[Callable[[int], str]], Callable[[int], str]]:
    def register(script: Callable[[int], str]) -> Callable[[int], str]:
        ROWS[script.__name__] = Row(script, small, large, may_refuse)
        return script

    return register


def _jitted(lines: Iterable[str]) -> str:
    body = indent("\n".join(lines), "    ")
    return f"""
import numpy as np
import dataflow

def program(a, b):
{body}
    return a

ours, numpys = (np.random.default_rng(0).random((2, 2000)) for _ in range(2))
np.testing.assert_allclose(dataflow.jit(program)(ours[0].copy(), b := ours[1].copy()), program(*numpys))
np.testing.assert_allclose(b, numpys[1])
"""


@_row(100, 1000)
def array_lines(n: int) -> str:
    """Lines of `a = a*.5 + b*k`"""
    return _jitted(f"a = a * .5 + b * {k}" for k in range(n))


@_row(100, 1000)
def element_lines(n: int) -> str:
    """Lines of `a[k] = b[k] + a[k+1]`"""
    return _jitted(f"a[{k}] = b[{k}] + a[{k + 1}]" for k in range(n))


@_row(10, 100)
def branches(n: int) -> str:
    """Lines of `if a[k] > .5: a = a + b`"""
    return _jitted(f"if a[{k}] > .5: a = a + b" for k in range(n))


@_row(20, 200)
def elif_arms(n: int) -> str:
    """Arms of `elif i == k: b[i] = k`"""
    return _jitted(["i = int(a[0] * 10)", *(f"{'el' * (k > 0)}if i == {k}: b[i] = {k}" for k in range(n))])


@_row(20, 200)
def elif_arms_in_loop(n: int) -> str:
    """The same in a loop over `i`, with the arms in no order"""
    arms = (f"    {'el' * (k > 0)}if i == {k * 37 % 1009}: b[i] = {k}" for k in range(n))
    return _jitted(["for i in range(len(a)):", *arms])


@_row(5, 50)
def deferred_launches(n: int) -> str:
    """Deferred launches of `x[k*65536 + i] += 1` on a sparse field"""
    return f"""
import dataflow.lang as ti

ti.init(arch=ti.cpu, async_mode=True)
x = ti.field(ti.f32)
ti.root.pointer(ti.i, 16384).dense(ti.i, 256).place(x)

@ti.kernel
def add(k: ti.template()):
    for i in range(65536):
        x[k * 65536 + i] += 1

for k in range({n}):
    add(k)
assert x[{n} * 65536 - 1] == 1
"""


@_row(200, 2000, may_refuse=True)
def static_loop(n: int) -> str:
    """`ti.static(range(n))` around `total += w[i, j] * ti.sin(t + j)`"""
    return f"""
import math
import dataflow.lang as ti

ti.init(arch=ti.cpu)
w, out = ti.field(ti.f32, shape=(64, {n})), ti.field(ti.f32, shape=64)

@ti.kernel
def waves(t: ti.f32):
    for i in out:
        total = 0.0
        for j in ti.static(range({n})):
            total += w[i, j] * ti.sin(t + j)
        out[i] = total

w.fill(1)
waves(0.5)
assert abs(out[3] - sum(math.sin(0.5 + j) for j in range({n}))) < 1e-2
"""


def _mapped_tasklet(index: str, code: str) -> str:
    return f"""
import numpy as np
import dataflow as df

sdfg = df.SDFG("long")
for name in "AB":
    sdfg.add_array(name, ["N"], df.float64)
read, write = df.Memlet({f"A[{index}]"!r}), df.Memlet("B[i]")
state = sdfg.add_state()
state.add_mapped_tasklet("step", {{"i": "0:N"}}, {{"a": read}}, {code!r}, {{"b": write}}, external_edges=True)
sdfg.compile()
"""


@_row(2, 10, may_refuse=True)
def tuple_loops(n: int) -> str:
    """Nested loops over 8-tuples in a tasklet"""
    loops = (f"{' ' * depth}for k{depth} in (1, 2, 3, 5, 8, 13, 21, 34):" for depth in range(n))
    term = " + ".join(f"k{depth}" for depth in range(n))
    return _mapped_tasklet("i", "\n".join(["s = 0.0", *loops, f"{' ' * n}s += a * ({term})", "b = s"]))


@_row(15, 150, may_refuse=True)
def nested_remainders(n: int) -> str:
    """Nested `(3*x + k) % N` in a memlet"""
    return _mapped_tasklet("(3*" * n + "i" + "".join(f" + {k}) % N" for k in range(n)), "b = a")


@_row(40, 400, may_refuse=True)
def notation_terms(n: int) -> str:
    """Terms in index notation"""
    terms = " + ".join(f"{k + 1} * x[i]" for k in range(n))
    return f"""
import numpy as np
from dataflow import sparse

out = np.zeros(3)
sparse.generic("out[i] = {terms}")(out=out, x=sparse.from_dense([0, 1.0, 0], levels=["compressed"]))
assert out[1] == {n * (n + 1) // 2}
"""


@_row(100, 1000, may_refuse=True)
def nested_calls(n: int) -> str:
    """Functions that each call the one before"""
    functions = "".join(f"def f{k + 1}(x):\n    return f{k}(x) + 1\n" for k in range(n))
    return f"""
import numpy as np
import dataflow

def f0(x):
    return x
{functions}
assert dataflow.jit(f{n})(np.float64(0)) == {n}
"""
