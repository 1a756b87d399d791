"""Programs that the tests of calls share. Other processes import them too."""

import numpy as np
from support import graph, mapped

import dataflow as df


def axpy():
    sdfg = graph("axpy", x=(["N"], df.float64), y=(["N"], df.float64))
    sdfg.add_scalar("a", df.float64)
    mapped(sdfg.add_state(), {"i": "0:N"}, {"k": "a[0]", "u": "x[i]", "v": "y[i]"}, "w = k * u + v", {"w": "y[i]"})
    return sdfg


def scale(factor=2):
    """`B = factor * A`, on threads when the arrays are large. Every one has the same name."""
    sdfg = graph("scale", A=(["N"], df.float64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, f"b = {factor} * a", {"b": "B[i]"})
    return sdfg


def scaled(program, size=4):
    """The factor that a program from `scale` applies, if it is the same for every element."""
    result = np.zeros(size)
    program(A=np.ones(size), B=result)
    (factor,) = set(result[:: max(1, size // 64)].tolist())
    return factor


def endless():
    """A state loop that ends only once `count[0]` is negative, which it never becomes."""
    sdfg = graph("endless", count=([1], df.float64))
    start, body = sdfg.add_state(is_start_block=True), sdfg.add_state()
    mapped(body, {"i": "0:1"}, {"old": "count[0]"}, "new = old + 1", {"new": "count[0]"})
    sdfg.add_loop(start, body, None, None, None, "count[0] >= 0", None)
    return sdfg
