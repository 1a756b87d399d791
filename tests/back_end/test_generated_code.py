"""Programs that other compilers have got wrong."""

import mmap

import numpy as np
import pytest
from building import nested, single
from support import graph, mapped, run_both

import dataflow as df
from dataflow import Memlet

SUM, THREADS = "lambda a, b: a + b", df.ScheduleType.CPU_Multicore


@pytest.mark.parametrize("values", [("-7", "-3", "2", "3", "4"), "pqrst"])
def test_division_floors_in_tasklets_indices_and_conditions(values):
    p, q, r, s, t = values
    texts, expected = [f"{p} // {r}", f"{p} % {s}", f"{q} % {t}"], [-4, 2, 1]
    sdfg = graph("floors", "pqrst", A=([10], df.int64), out=([3, 3], df.int64))
    state = sdfg.add_state()
    for at, text in enumerate(texts):
        single(state, {"a": f"A[{text} + 5]"}, f"b = {text}; c = a - 5", {"b": f"out[0, {at}]", "c": f"out[1, {at}]"})
    for at, (text, value) in enumerate(zip(texts, expected, strict=True)):
        state = sdfg.add_state_after(state, condition=f"{text} == {value}", assignments={"v": text})
        single(state, {}, "b = v", {"b": f"out[2, {at}]"})
    run_both(sdfg, A=np.arange(10), out=(out := np.zeros((3, 3), np.int64)), p=-7, q=-3, r=2, s=3, t=4)
    assert out.tolist() == [expected] * 3


def test_true_division_and_negative_powers():
    sdfg = graph(A=([2], df.int32), out=([5], df.float64))
    code = "b[0] = 7 / 2; b[1] = a[0] / a[1]; b[2] = 2.0 ** -1; b[3] = 2.0 ** (1 - a[1]); b[4] = a[1] ** -1"
    single(sdfg.add_state(), {"a": "A"}, code, {"b": "out"})
    run_both(sdfg, A=np.array([7, 2], np.int32), out=(out := np.zeros(5)))
    assert out.tolist() == [3.5, 3.5, 0.5, 0.5, 0.5]


def test_integer_division_never_raises_a_signal():
    sdfg = graph("divide", "KLMP", A=([2], df.int64), out=([4], df.int64))
    state = sdfg.add_state_after(sdfg.add_state(), condition="8 // K > 0")
    mapped(state, {"i": "0:2 // L"}, {"a": "A[i % M]"}, "b = a // P + a % P", {"b": "out[i]"}, schedule=THREADS)
    program, out, least = sdfg.compile(), np.zeros(4, np.int64), np.iinfo(np.int64).min
    for name in "KLMP":
        with pytest.raises(ZeroDivisionError):
            program(A=np.ones(2, np.int64), out=out, **dict.fromkeys("KLMP", 1) | {name: 0})
    program(A=np.full(2, least), out=out, K=1, L=1, M=1, P=-1)
    assert out[0] == least


def test_ranges():
    cases = [
        ({"i": "0:(N + 1) // 16"}, [0]),
        ({"i": "0:(N + 1) / 16"}, [0]),
        ({"i": (0, (df.symbol("N") + 1) // 16 - 1, 1)}, [0]),
        ({"i": "5:0:-1"}, [5, 4, 3, 2, 1]),
        ({"i": (5, 1, -2)}, [5, 3, 1]),
        ({"i": "1:N + 9:2**K"}, [1, 9, 17]),
        ({"i": "0:10:8:2"}, [0, 1, 8, 9]),
        ({"i": "10:0", "j": "20:0"}, []),
        ({"i": "N - 5:0", "j": "N + 5:0"}, []),
    ]
    sdfg = graph("ranges", "NK", out=([len(cases)], df.int64))
    state = sdfg.add_state()
    for at, (ranges, _) in enumerate(cases):
        mapped(state, ranges, {}, "b = i + 1", {"b": Memlet(f"out[{at}]", wcr="lambda a, b: 100 * a + b")})
    run_both(sdfg, out=(out := np.zeros(len(cases), np.int64)), N=15, K=3)
    assert out.tolist() == [int("0" + "".join(f"{i + 1:02}" for i in visited)) for _, visited in cases]


def test_a_power_of_two_is_exact():
    sdfg = graph(A=([3], df.int64, {"strides": ["2**K"]}), out=([1], df.int64))
    sdfg.add_symbol("L", df.int64)
    mapped(sdfg.add_state(), {"i": "2**L + 1:2**L + 2"}, {"a": "A[2]"}, "b = i + a", {"b": "out[0]"})
    run_both(sdfg, A=np.arange(24)[::8], out=(out := np.zeros(1, np.int64)), K=3, L=60)
    assert out[0] == 2**60 + 17


def test_a_row_is_copied_to_a_column_in_order():
    sdfg = graph(A=([2, "N"], df.int64), B=(["N", 3], df.int64))
    state = sdfg.add_state()
    state.add_nedge(state.add_read("A"), state.add_write("B"), Memlet("A[1, 0:N] -> [0:N, 2]"))
    run_both(sdfg, A=np.arange(8).reshape(2, 4), B=(b := np.zeros((4, 3), np.int64)), N=4)
    assert b.tolist() == [[0, 0, value] for value in (4, 5, 6, 7)]


def test_the_second_of_two_inner_maps_runs_after_the_first():
    sdfg = graph(**dict.fromkeys("AB", (["N", "N"], df.int64)), row=(["N"], df.int64, {"transient": True}))
    state = sdfg.add_state()
    row, (entry, exit) = state.add_access("row"), state.add_map("rows", {"i": "0:N"}, THREADS)
    second = state.add_mapped_tasklet(
        "b", {"j": "0:N"}, {"a": Memlet("row[N - 1 - j]")}, "b = a", {"b": Memlet("B[i, j]")}
    )
    first = state.add_mapped_tasklet("a", {"j": "0:N"}, {"a": Memlet("A[i, j]")}, "b = 2 * a", {"b": Memlet("row[j]")})
    state.add_edge_pair(entry, first[1], state.add_read("A"), Memlet("A[i, 0:N]"))
    state.add_nedge(first[2], row, Memlet("row"))
    state.add_nedge(row, second[1], Memlet("row"))
    state.add_edge_pair(exit, second[2], state.add_write("B"), Memlet("B[i, 0:N]"))
    sdfg(A=(a := np.arange(90_000).reshape(300, 300)), B=(b := np.zeros_like(a)))
    np.testing.assert_array_equal(b, 2 * a[:, ::-1])


def test_two_tasklets_accumulate_into_overlapping_parts():
    sdfg = graph(A=(["N + 1"], df.int64))
    state = sdfg.add_state()
    (entry, exit), total = state.add_map("each", {"r": "0:50", "i": "0:N"}, THREADS), state.add_write("A")
    for shift in (0, 1):
        tasklet = state.add_tasklet("add", {}, {"b"}, f"b = {10**shift}")
        state.add_nedge(entry, tasklet, Memlet())
        state.add_memlet_path(tasklet, exit, total, src_conn="b", memlet=Memlet(f"A[i + {shift}]", wcr=SUM))
    sdfg(A=(a := np.zeros(5001, np.int64)))
    assert a.tolist() == [50, *[550] * 4999, 500]


def test_a_condition_honours_symbolic_strides():
    sdfg = graph("strides", "ij", A=([3, 4], df.int64, {"strides": ["P", "Q"]}), out=([1], df.int64))
    end = sdfg.add_state_after(sdfg.add_state(), condition="A[i, j] > 0", assignments={"v": "A[i, j]"})
    single(end, {}, "b = v", {"b": "out[0]"})
    a = np.zeros((8, 6), np.int64)[::2, ::2].T
    a[2, 1] = 42
    run_both(sdfg, A=a, out=(out := np.zeros(1, np.int64)), P=2, Q=12, i=2, j=1)
    assert out[0] == 42


NAMES = [
    "int", "double", "I", "E", "S", "N", "gamma", "größe", "数", "O", "Q", "pi", "e", "min", "exp", "math", "main",
    "restrict", "errno", "NULL", "int64_t", "_Bool", "__x", "linux", "self",
]  # fmt: skip


def test_any_identifier_names_an_array():
    sdfg = graph("double", **dict.fromkeys(NAMES, ([2], df.int64)))
    state = sdfg.add_state("if")
    for at, name in enumerate(NAMES):
        mapped(state, {"goto": "0:2"}, {"char": f"{name}[goto]"}, f"long = char + {at}", {"long": f"{name}[goto]"})
    sdfg(**(arrays := {name: np.arange(2) for name in NAMES}))
    assert [array.tolist() for array in arrays.values()] == [[at, at + 1] for at in range(len(NAMES))]


def test_any_identifier_names_a_symbol():
    sdfg = graph("names", NAMES, out=([len(NAMES), 30], df.int64))
    state = sdfg.add_state_after(sdfg.add_state(), condition=" and ".join(f"{name} > 0" for name in NAMES))
    for at, name in enumerate(NAMES):
        inner = graph("inner", ["K"], row=([30], df.int64))
        mapped(inner.add_state(), {"i": f"0:{name}"}, {}, f"b = min({name}, int(K))", {"b": "row[i]"})
        nested(state, inner, {}, {"row": f"out[{at}, 0:30]"}, {name: df.symbol(name), "K": f"{name} + 1"})
    sdfg(out=(out := np.zeros((len(NAMES), 30), np.int64)), **{name: at for at, name in enumerate(NAMES, 1)})
    assert out.sum(1).tolist() == [at * at for at in range(1, len(NAMES) + 1)]


def test_an_index_above_two_to_the_31():
    rows, columns = 2**16 + 1, 2**15
    sdfg = graph(A=([df.symbol("N", df.int32), df.symbol("M", df.int32)], df.uint8))
    mapped(sdfg.add_state(), {"i": "N - 1:N", "j": "M - 2:M"}, {}, "b = (i * M + j) // 2**29", {"b": "A[i, j]"})
    a = np.frombuffer(mmap.mmap(-1, rows * columns), np.uint8)  # only the pages that are touched take memory
    sdfg(A=a.reshape(rows, columns))
    assert a[-3:].tolist() == [0, 4, 4]
