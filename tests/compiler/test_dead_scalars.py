"""A scalar that nothing reads is dropped, but not what computing it raises or prints."""

import numpy as np
import pytest
from ir_programs import count

import dataflow as df
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.ir.traversal import containers_of
from dataflow.compiler.options import Options
from dataflow.compiler.pipeline import make_safe, optimise
from dataflow.sdfg.to_ir.graph import to_ir


def unread(code, optimize):
    """The optimised program in which a tasklet, in a map, writes only a scalar that nothing reads."""
    sdfg = df.SDFG("unread")
    sdfg.add_array("A", [3], df.int64)
    sdfg.add_scalar("s", df.int64, transient=True)
    reads, writes = {"a": df.Memlet("A[0:3]")}, {"b": df.Memlet("s[0]")}
    sdfg.add_state().add_mapped_tasklet("work", {"i": "0:3"}, reads, code, writes, external_edges=True)
    program = optimise(make_safe(to_ir(sdfg)), Options(optimize=optimize))
    assert all(one.kind != "scalar" for one in containers_of(program).values())
    return program


@pytest.mark.parametrize("optimize", [False, True])
def test_errors_and_prints_stay(optimize):
    arrays = {"A": np.array([1, 0, 7])}
    for code, error in [("b = a[a[i]]", IndexError), ("b = 6 // (i - 1)", ZeroDivisionError)]:
        with pytest.raises(error):
            interpret(unread(code, optimize), arrays, {})
    assert count(unread("printf('%d;', a[i])\nb = 1", optimize), ir.Print) == 1
    assert count(unread("b = a[i]\nwhile b != 1: b = b + 2", optimize), ir.Repeat) == 1
