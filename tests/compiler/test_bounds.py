"""What is proved is not checked, what depends on symbols is checked once, and the rest in place."""

import numpy as np
import pytest
from fuzz.memlets import OFFSET, random_nest
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.ir.traversal import walk
from dataflow.sdfg.validation import InvalidSDFGError, checked_program


def checks(sdfg):
    """How many checks there are, and how many of them are in a loop that does work."""
    statements = list(walk(checked_program(sdfg).body))
    loops = [list(walk(s.body)) for s in statements if isinstance(s, ir.Map | ir.Loop)]
    working = [s for body in loops if any(isinstance(s, ir.Store) for s in body) for s in body]
    return tuple(sum(isinstance(s, ir.Check) for s in some) for some in (statements, working))


def reader(ranges, memlet, code="b = a", shape=("N",), symbols="NMK"):
    sdfg = graph(symbols=symbols, A=(shape, df.float64), B=([1], df.float64))
    mapped(sdfg.add_state(), ranges, {"a": memlet}, code, {"b": df.Memlet("B[0]", wcr="lambda a, b: a + b")})
    return sdfg


@pytest.mark.parametrize(
    "sdfg",
    [
        reader({"i": "1:N - 1"}, "A[i + 1]"),
        reader({"i": "0:N"}, "A[(i + 1) % N]"),
        reader({"i": "0:N // 2"}, "A[2*i + 1]"),
        reader({"i": "0:N", "j": "0:M"}, "A[i*M + j]", shape=["N*M"]),
        reader({"i": "0:N", "j": "0:M", "k": "0:K"}, "A[(i*M + j)*K + k]", shape=["N*M*K"]),
        reader({"i": "0:N*M"}, "A[i // M, i % M]", shape=["N", "M"]),
        reader({"t": "0:N:8", "i": "t:min(t + 8, N)"}, "A[i]"),
        reader({"i": "0:N"}, "A[0:N]", "b = 0\nfor k in range(i + 1):\n    b += a[k]"),
        reader({"i": "0:N"}, "A[0:N]", "b = a[i - 1] if i > 0 else a[max(i - 3, 0)]"),
    ],
)
def test_proved_accesses_are_not_checked(sdfg):
    assert checks(sdfg) == (0, 0)


@pytest.mark.parametrize("index", ["i + 1", "i - 1", "2*i + 1", "N - i"])
def test_a_sure_violation_fails_in_validate(index):
    with pytest.raises(InvalidSDFGError, match=r"test_bounds.py|support.py") as raised:
        reader({"i": "0:N"}, f"A[{index}]").validate()
    assert isinstance(raised.value, IndexError) and "at i = " in str(raised.value)


def test_symbols_are_checked_before_anything_is_written():
    sdfg = graph(symbols="K", A=(["N"], df.float64), B=(["M"], df.float64))
    first = sdfg.add_state()
    mapped(first, {"i": "0:M"}, {}, "b = 1", {"b": "B[i]"})
    mapped(sdfg.add_state_after(first), {"i": "0:M"}, {"a": "A[i*K]"}, "b = a", {"b": "B[i]"})
    assert checks(sdfg)[1] == 0
    a, b = np.arange(7.0), np.zeros(4)
    for stride in (3, -1, 2**62):
        with pytest.raises(IndexError, match=r"A has shape \(7,\).*at i = "):
            sdfg(A=a, B=b, K=stride)
        assert not b.any()
    sdfg(A=a, B=b, K=2)
    assert list(b) == [0, 2, 4, 6]


def test_an_over_approximation_refuses_nothing():
    sdfg = reader({"i": "0:M"}, "A[(i*i) % 8]")
    b = np.zeros(1)
    sdfg(A=np.arange(5.0), B=b, M=100)  # squares leave 0, 1 or 4
    assert b[0] == sum(i * i % 8 for i in range(100)) and checks(sdfg)[1] == 0


def test_an_access_that_a_break_prevents_is_no_violation():
    sdfg = reader({"i": "0:1"}, "A[0:N]", "b = 0\nfor k in range(100):\n    if a[k] < 0:\n        break\n    b += a[k]")
    sdfg(A=np.array([1.0, 2, -1]), B=(b := np.zeros(1)))
    assert b[0] == 3
    with pytest.raises(IndexError, match="at k = 3"):
        sdfg(A=np.ones(3), B=b)


def test_indices_from_data_are_checked_in_place_unless_told_otherwise():
    sdfg = graph(A=(["N"], df.float64), at=(["M"], df.int32), B=(["M"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:M"}, {"a": "A[0:N]", "k": "at[i]"}, "b = a[k]", {"b": "B[i]"})
    a, b = np.arange(5.0), np.zeros(2)
    for bad in (5, -1):
        with pytest.raises(IndexError, match=rf"a\[{bad}\]"):
            sdfg(A=a, at=np.array([1, bad], np.int32), B=b)
    unchecked = sdfg.compile(check_bounds=False)
    unchecked(A=a, at=np.array([4, 2], np.int32), B=b)
    assert list(b) == [4, 2] and unchecked.code.count("->fail(") < sdfg.compile().code.count("->fail(")


def test_random_nests_are_refused_exactly_when_they_would_go_out_of_bounds(seed):
    sdfg, description = random_nest(seed)
    rank = len(sdfg.arrays["A"].shape)
    for part in sdfg.all_sdfgs_recursive():
        part.arrays["A"] = df.data.Array(df.int8, [OFFSET + 9] * rank, offset=[OFFSET] * rank)
        for edge, _ in part.all_edges_recursive():
            if isinstance(edge.src, df.nodes.NestedSDFG):
                edge.data = df.Memlet.from_array("A", part.arrays["A"])
    df.propagate_memlets_sdfg(sdfg)
    try:
        program = checked_program(sdfg)
        assert checks(sdfg)[1] == 0, description
    except IndexError:
        program = None
    for n, m in [(0, 0), (2, 3), (5, 4), (9, 8), (12, 11)]:
        expected, found = np.zeros((2, *[OFFSET + 9] * rank), np.int8)
        try:
            accesses = interpreted(sdfg, A=expected, N=n, M=m).accesses
        except IndexError:
            if program is not None:
                with pytest.raises(IndexError, match="out of bounds"):
                    interpret(program, {"A": found}, {"N": n, "M": m})
                assert not found.any(), description
            continue
        assert program is not None or not accesses, description
        if program is not None:
            interpret(program, {"A": found}, {"N": n, "M": m})
            assert np.array_equal(found, expected), description


def test_an_access_after_a_way_out_is_not_sure_to_run():
    code = "b = 0.0\nfor once in (0,):\n    if N:\n        break\n    b = a[N - 1]"
    sdfg = graph(A=(["N"], df.float64), B=([1], df.float64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {"a": "A[0:N]"}, code, {"b": "B[0]"})
    sdfg(A=np.ones(3), B=np.ones(1))
    with pytest.raises(IndexError):
        sdfg(A=np.ones(0), B=np.ones(1))
