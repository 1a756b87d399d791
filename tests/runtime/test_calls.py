"""Arguments. Each check is made on a fresh program, and again on one whose C runtime remembers a good call."""

import array
import copy
import ctypes
import gc
import itertools
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import sympy
from calling import axpy, scale, scaled
from support import graph, mapped

import dataflow as df
from codegen import binding
from codegen.toolchain import find_toolchain
from dataflow.errors import ArgumentError
from dataflow.runtime import compiled


@cache
def _built(build, *options):
    return build(*options).compile()


def fresh(build, *options):
    """A program that has not been called yet."""
    return copy.copy(_built(build, *options))


@pytest.fixture
def checked_calls(monkeypatch):
    """A list that grows with each call that Python had to check."""
    calls, bind = [], compiled.bind
    monkeypatch.setattr(compiled, "bind", lambda *args: calls.append(1) or bind(*args))
    return calls


def matrix(strides=None):
    options = {"strides": strides}
    sdfg = graph("matrix", A=(["N", "M"], df.float64, options), B=(["N", "M"], df.float64))
    inputs = {"a": "A[i, j]", "old": "B[i, j]"}
    mapped(sdfg.add_state(), {"i": "0:N", "j": "0:M"}, inputs, "b = old + a * (i + 1) + j", {"b": "B[i, j]"})
    return sdfg


def strided():
    sdfg = matrix(("P", "Q"))
    sdfg.add_symbol("R"), sdfg.add_symbol("S")
    sdfg.arrays["B"].strides = df.symbol("R"), df.symbol("S")
    return sdfg


def matrix_result(a, b):
    return b + a * np.arange(1, a.shape[0] + 1)[:, None] + np.arange(a.shape[1])


def echo(dtype, as_symbol):
    sdfg = graph("echo", out=([1], dtype))
    (sdfg.add_symbol if as_symbol else sdfg.add_scalar)("s", dtype)
    inputs = {} if as_symbol else {"v": "s[0]"}
    mapped(sdfg.add_state(), {"i": "0:1"}, inputs, "o = s" if as_symbol else "o = v", {"o": "out[0]"})
    return sdfg


def sized(*shapes):
    """Writes the value of N to `out`, and takes arrays `A`, `B`... of these lengths."""
    arrays = {name: ([size], df.float64) for name, size in zip("ABC", shapes, strict=False)}
    sdfg = graph("sized", out=([1], df.int64), **arrays)
    mapped(sdfg.add_state(), {"i": "0:1"}, {}, "o = N", {"o": "out[0]"})
    return sdfg


def unaligned(values):
    result = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    result[...] = values
    return result


def read_only(values):
    values.flags.writeable = False
    return values


# Names and positions


def test_positional_arguments_are_arrays_then_the_rest_by_name():
    program, y = fresh(axpy), np.zeros(3)
    for _ in range(2):
        assert program(np.ones(3), y, 3, 2.0) is None
        program(np.ones(3), y, a=10)
        program(a=100.0, y=y, x=np.ones(3))
    assert y.tolist() == [224] * 3


def test_arg_names_set_the_order_and_the_limit():
    sdfg = axpy()
    sdfg.arg_names = ["a", "y"]
    program, y = sdfg.compile(), np.zeros(3)
    for _ in range(2):
        program(2.0, y, x=np.ones(3))
        with pytest.raises(ArgumentError, match=r"takes 2 positional arguments \(a, y\)"):
            program(2.0, y, np.ones(3))
    assert y.tolist() == [4] * 3
    sdfg.arg_names = ["x", "x"]
    with pytest.raises(df.InvalidSDFGError, match="repeat"):
        sdfg.compile()


def test_fixed_and_unused_symbols_may_be_passed():
    sdfg = scale()
    sdfg.add_symbol("unused", df.int64)
    sdfg.specialize({"N": 4})
    program, a, b = sdfg.compile(), np.ones(4), np.zeros(4)
    for _ in range(2):
        program(A=a, B=b), program(A=a, B=b, N=4), program(A=a, B=b, N=4, unused=7)
        with pytest.raises(ArgumentError, match="'N' is 5, but was fixed at 4"):
            program(A=a, B=b, N=5)
    assert b.tolist() == [2] * 4


def test_arguments_may_be_named_like_the_parameters_of_a_method():
    sdfg = graph(self=([1], df.int64), args=([1], df.int64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {"a": "args[0]"}, "b = a + 1", {"b": "self[0]"})
    sdfg(self=(out := np.zeros(1, int)), args=np.array([4]))
    assert out[0] == 5


REFUSED = {
    "float32": ({"x": np.ones(4, np.float32)}, "'x' has dtype float32"),
    "int64, of the same width": ({"x": np.ones(4, np.int64)}, "'x' has dtype int64"),
    "objects": ({"x": np.ones(4, object)}, "'x' has dtype object"),
    "dates": ({"x": np.zeros(4, "M8[s]")}, "'x' has dtype datetime64"),
    "strings": ({"x": np.array(["a"] * 4, np.dtypes.StringDType())}, "'x' has dtype"),
    "records": ({"x": np.zeros(4, [("a", "f8")])}, "'x' has dtype"),
    "rank": ({"x": np.ones((4, 1))}, "'x' has 2 dimensions"),
    "shape": ({"x": np.ones(5)}, "'x' has shape"),
    "a list": ({"x": [1.0] * 4}, "'x' must be an array"),
    "None": ({"x": None}, "'x' must be an array"),
    "a number for an array": ({"x": 1.0}, "'x' must be an array"),
    "a masked input": ({"x": np.ma.masked_array(np.ones(4), [0, 1, 0, 0])}, "'x' is a masked array"),
    "a masked output": ({"y": np.ma.masked_array(np.zeros(4))}, "'y' is a masked array"),
    "a masked number": ({"a": np.ma.masked}, "'a' is a masked array"),
    "a masked size": ({"N": np.ma.masked_array(4, True)}, "'N' is a masked array"),
    "read-only": ({"y": read_only(np.zeros(4))}, "'y' is an output, but is read-only"),
    "bytes": ({"y": memoryview(bytes(32)).cast("d")}, "'y' is an output, but is read-only"),
    "broadcast": ({"y": np.broadcast_arrays(np.zeros(1), np.zeros(4))[0]}, "'y' is an output, but is read-only"),
    "self-overlap": ({"y": np.ndarray(4, float, np.zeros(4), 0, [4])}, "'y' is an output, but its elements overlap"),
    "unknown keyword": ({"z": 1}, "no argument 'z'"),
    "missing array": ({"x": ...}, "missing the argument 'x'"),
    "missing scalar": ({"a": ...}, "missing the argument 'a'"),
    "misspelt keyword": ({"N": ..., "n": 4}, "no argument 'n'"),
    "wrong size": ({"N": 3}, "from the argument 'N'"),
    "fractional size": ({"N": 4.5}, "'N' must be an integer"),
    "size as text": ({"N": "4"}, "'N' must be a number"),
    "size as a time": ({"N": np.timedelta64(4, "ns")}, "'N' must be a number"),
    "size that wraps to 4": ({"N": 2**64 + 4}, "'N' overflows"),
    "negative size": ({"N": -4}, "negative size.*'N'"),
    "complex for real": ({"a": 1j}, "'a' must be a number"),
    "NumPy complex for real": ({"a": np.complex128(1j)}, "'a' must be a number"),
    "two numbers": ({"a": np.ones(2)}, "'a' has shape"),
}


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_argument_is_named_and_nothing_is_written(case, warm):
    program, good = fresh(axpy), {"x": np.ones(4), "y": np.zeros(4), "a": 2.0, "N": 4}
    if warm:
        program(**good | {"y": np.zeros(4)})
    change, message = REFUSED[case]
    arguments = {name: value for name, value in (good | change).items() if value is not ...}
    for _ in range(2):
        with pytest.raises(ArgumentError, match=message):
            program(**arguments)
    assert not np.asarray(arguments["y"]).any()


def test_an_argument_given_twice():
    program, x, y = fresh(axpy), np.ones(2), np.zeros(2)
    program(x, y, a=1.0)
    with pytest.raises(ArgumentError, match="'y' twice"):
        program(x, y, a=1.0, y=y)


def test_an_array_that_changes_between_calls_is_looked_at_again():
    program, x, y = fresh(axpy), np.ones(4), np.zeros(4)
    program(x=x, y=y, a=1.0)
    with pytest.raises(ArgumentError, match="read-only"):
        program(x=x, y=read_only(y), a=1.0)
    y.flags.writeable = True
    x.resize((2, 2))  # raises if the call still holds the buffer
    with pytest.raises(ArgumentError, match="dimensions"):
        program(x=x, y=y, a=1.0)


# Sizes


@pytest.mark.parametrize(
    ("declared", "length", "expected"),
    [("N", 0, 0), ("N + 1", 6, 5), ("2*N", 6, 3), ("3*N - 2", 7, 3), ("10 - N", 4, 6), ("N*N", 9, 3), ("2**N", 8, 3)],
)
def test_a_size_is_inferred(declared, length, expected):
    program, out = fresh(sized, declared), np.zeros(1, int)
    for _ in range(2):
        out[0] = -1
        program(A=np.zeros(length), out=out)
        assert out[0] == expected


def test_one_inferred_size_leads_to_the_next():
    fresh(sized, "N + M", "M")(A=np.zeros(7), B=np.zeros(3), out=(out := np.zeros(1, int)))
    assert out[0] == 4


@pytest.mark.parametrize(
    ("shapes", "lengths", "symbols", "message"),
    [
        (["N", "N + 1"], [4, 4], {}, "'B' has shape.*N = 4 from the shape of 'A'"),
        (["2*N"], [7], {}, "shape of 'A' has 7, and no integer N"),
        (["N // 2"], [3], {}, "missing the argument 'N'"),
        (["N*M"], [0], {"M": 0}, "missing the argument 'N'"),
        (["N // M"], [3], {"N": 3, "M": 0}, "'A' cannot be computed.*M = 0"),
        (["N + 6 // M"], [3], {"M": 0}, "missing the argument 'N'"),
        (["2**N"], [4], {"N": -1}, "'A' cannot be computed.*N = -1"),
        (["2**N"], [4], {"N": 2**40}, "'A' cannot be computed.*from the argument 'N'"),
        (["N - 5"], [0], {"N": 3}, "negative size.*N = 3"),
    ],
)
def test_sizes_that_do_not_work_out(shapes, lengths, symbols, message):
    arrays = {name: np.zeros(length) for name, length in zip("AB", lengths, strict=False)}
    with pytest.raises(ArgumentError, match=message):
        fresh(sized, *shapes)(**arrays, **symbols, out=np.zeros(1, int))


def test_an_inferred_size_must_fit_its_type():
    sdfg = scale()
    sdfg.add_symbol("N", df.int8)
    assert scaled(sdfg, 127) == 2
    with pytest.raises(ArgumentError, match=r"'N' is 128, from the shape of 'A', which overflows its type int8"):
        scaled(sdfg, 128)


def test_simple_shapes_are_checked_in_python_only_once(checked_calls):
    program = fresh(matrix)
    for shape in [(2, 3), (3, 2), (1, 7), (7, 1), (0, 2), (40, 41)]:
        program(A=(a := np.ones(shape)), B=(b := np.zeros(shape)))
        np.testing.assert_array_equal(b, matrix_result(a, 0))
    assert len(checked_calls) == 1


@pytest.mark.parametrize("shapes", [("N", "N"), ("N + 2", "N - 1"), ("N - 1", 3), ("2*N", "N + 1")], ids=str)
def test_every_combination_of_lengths_and_sizes(shapes):
    program, out = fresh(sized, *shapes), np.zeros(1, int)
    fitting = {tuple(int(df.symbolic.evaluate(size, {"N": n})) for size in shapes): n for n in range(-3, 9)}
    for a, b, given in [*itertools.product(range(7), range(7), [None, -1, 0, 1, 2, 3, 4])] * 2:
        arguments = {"A": np.zeros(a), "B": np.zeros(b), "out": out} | ({} if given is None else {"N": given})
        if (a, b) in fitting and given in (None, fitting[a, b]):
            out[0] = 99
            program(**arguments)
            assert out[0] == fitting[a, b]
        else:
            with pytest.raises(ArgumentError):
                program(**arguments)


def test_more_sizes_than_are_remembered():
    program, out = fresh(sized, "2*N"), np.zeros(1, int)
    for size in [*range(50), *range(50, 0, -1)]:
        program(A=np.zeros(2 * size), out=out)
        assert out[0] == size


def test_the_shape_of_an_argument_needs_symbols():
    sdfg = graph()
    sdfg.add_scalar("n", df.int64)
    sdfg.add_array("A", ["n"], df.float64)
    mapped(sdfg.add_state(), {"i": "0:n"}, {}, "o = 1", {"o": "A[i]"})
    with pytest.raises(df.InvalidSDFGError, match="'n'"):
        sdfg.compile()


# Numbers

NUMBERS = [
    *(0, 1, -1, 2, 127, 128, 255, 256, -129, 2**31, 2**53 + 1, 2**60 + 2**36 + 1, 2**63 - 1, -(2**63), 2**63, 2**64),
    *(10**400, True, False, 3.0, 0.5, -0.0, -1.0, 0.1, 1e-300, 1e300, 3.4028235e38, np.inf, np.nan),
    *(2j, 1 + 0j, -1 + 1e300j, np.complex64(1 + 2j), np.complex128(0.1 - 3j), np.True_, np.False_),
    *(np.int8(-3), np.int8(1), np.int64(1), np.int64(300), np.uint64(1), np.uint64(2**64 - 1), np.float16(1.5)),
    *(np.float32(1), np.float32(0.1), np.float64(1), np.float64(1e300), Fraction(1, 2), sympy.Integer(1)),
]
TYPES = [df.bool, df.int8, df.uint8, df.int32, df.int64, df.uint64, df.float32, df.float64, df.complex64, df.complex128]


def held(value, dtype, as_symbol):
    """The value as the type holds it; None if it cannot."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, complex) and dtype.kind != "c":
        return None
    if dtype.kind in "biu":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = least <= value <= (min(most, 2**63 - 1) if as_symbol else most) and value == int(value)
        return dtype.type(int(value)) if fits else None
    if value == 10**400:
        return None
    with np.errstate(over="ignore"):
        result = dtype.type(complex(value) if dtype.kind == "c" else float(value))
    return None if np.isinf(result) and value != np.inf else result


@pytest.mark.parametrize("as_symbol", [False, True], ids=["scalar", "symbol"])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_number_arrives_intact_or_is_refused_whatever_came_before(dtype, as_symbol):
    program, out = fresh(echo, dtype, as_symbol), np.zeros(1, dtype)
    for value in [*NUMBERS, *reversed(NUMBERS)]:
        if (expected := held(value, dtype.dtype, as_symbol)) is None:
            with pytest.raises(ArgumentError, match="'s'"):
                program(out=out, s=value)
        else:
            program(out=out, s=value)
            assert out.tobytes() == expected.tobytes(), repr(value)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (df.float64, [1.5, 2.5]),
        (df.float64, [1, 2]),
        (df.float64, [np.float32(1), np.float32(2)]),
        (df.int32, [np.int64(1), np.int64(2)]),
        (df.bool, [np.True_, np.False_]),
        (df.complex64, [1j, 2j]),
        (df.complex128, [1.0, 2.0]),
    ],
    ids=str,
)
@pytest.mark.parametrize("as_symbol", [False, True], ids=["scalar", "symbol"])
def test_a_changed_number_needs_no_second_check(dtype, values, as_symbol, checked_calls):
    program, out = fresh(echo, dtype, as_symbol), np.zeros(1, dtype)
    for value in values:
        program(out=out, s=value)
        assert out[0] == value
    assert len(checked_calls) == 1


@pytest.mark.parametrize("as_symbol", [False, True], ids=["scalar", "symbol"])
@pytest.mark.parametrize("dtype", [df.int64, df.float64], ids=str)
def test_a_number_may_come_in_an_array(dtype, as_symbol):
    program, out = fresh(echo, dtype, as_symbol), np.zeros(1, dtype)
    for value, shape in enumerate([(), (), (1,), (1,)]):
        program(out=out, s=np.full(shape, value, dtype))
        assert out[0] == value


def test_a_written_scalar_needs_an_array():
    sdfg = graph()
    sdfg.add_scalar("s", df.float64)
    mapped(sdfg.add_state(), {"i": "0:1"}, {}, "o = 7", {"o": "s[0]"})
    for cell in (np.zeros(1), np.zeros(()), np.zeros(()), ctypes.c_double()):
        sdfg(s=cell)
        assert np.asarray(cell).item() == 7
        for number in (0.0, np.float64(0)):
            with pytest.raises(ArgumentError, match="'s' is written"):
                sdfg(s=number)


# Layouts


def inside_larger(values, *steps):
    result = np.full([size * abs(step) for size, step in zip(values.shape, steps, strict=True)], -7.0)
    result = result[tuple(slice(None, None, step) for step in steps)]
    result[...] = values
    return result


def in_records(values):
    result = np.zeros(values.shape, [("value", "f8"), ("tag", "i4")])["value"]
    result[...] = values
    return result


LAYOUTS = {
    "contiguous": np.array,
    "fortran": lambda values: np.array(values, order="F"),
    "sliced rows": lambda values: inside_larger(values, 2, 1),
    "sliced columns": lambda values: inside_larger(values, 1, 3),
    "reversed": lambda values: inside_larger(values, -1, -1),
    "unaligned": unaligned,
    "byte-swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "field of records": in_records,
}


@pytest.mark.parametrize("shape", [(3, 3), (5, 18), (1, 4), (4, 1), (0, 3), (3, 0)], ids=str)
@pytest.mark.parametrize("build", [(matrix,), (matrix, (1, "N")), (matrix, ("P", 1)), (strided,)], ids=range(4))
def test_every_layout_gives_the_same_result(build, shape):
    program, random = fresh(*build), np.random.default_rng(1)
    inputs = [*LAYOUTS.values(), lambda values: np.broadcast_to(values[:1], shape)]
    for lay_input in inputs:
        for name, lay_output in LAYOUTS.items():
            for _ in range(2):
                a, b = lay_input(random.random(shape)), lay_output(random.random(shape))
                expected, before = matrix_result(a, b), a.copy()
                program(A=a, B=b)
                np.testing.assert_allclose(b, expected, err_msg=name)
                np.testing.assert_array_equal(a, before)


def test_the_gaps_in_an_output_are_left_alone():
    for program in fresh(matrix), fresh(strided):
        whole = np.zeros((4, 6))
        program(A=np.ones((2, 3)), B=whole[::2, ::2])
        assert np.count_nonzero(whole) == np.count_nonzero(whole[::2, ::2]) == 6


def test_strides_that_are_passed_may_be_zero_or_negative(checked_calls):
    program = fresh(strided)
    a = np.broadcast_to(np.arange(3.0)[::-1], (2, 3))
    for _ in range(2):
        program(A=a, B=(b := np.zeros((2, 3))), P=0, Q=-1)
        np.testing.assert_array_equal(b, matrix_result(a, 0))
    assert len(checked_calls) == 1
    with pytest.raises(ArgumentError, match=r"strides \(1, 1\) declared for 'B'"):
        program(A=a, B=b, R=1, S=1)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("build", "layout"),
    [
        ((matrix,), "contiguous"),
        ((matrix, (1, "N")), "fortran"),
        ((matrix, ("P", 1)), "sliced rows"),
        ((strided,), "fortran"),
        ((strided,), "sliced columns"),
    ],
)
def test_an_array_with_the_declared_strides_is_not_copied(build, layout):
    program, a, b = fresh(*build), LAYOUTS[layout](np.ones((300, 400))), np.zeros((300, 400))
    assert peak_bytes(lambda: program(A=a, B=b)) < a.nbytes / 10
    np.testing.assert_array_equal(b, matrix_result(a, 0))


class Tensor:
    """Offers DLPack and nothing else."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


class Subclass(np.ndarray):
    pass


HOLDERS = {
    "array": lambda size: array.array("d", bytes(8 * size)),
    "memoryview": lambda size: memoryview(bytearray(8 * size)).cast("d"),
    "ctypes": lambda size: (ctypes.c_double * size)(),
    "subclass": lambda size: np.zeros(size).view(Subclass),
    "dlpack": lambda size: Tensor(np.zeros(size)),
    "old dlpack": lambda size: OldTensor(np.zeros(size)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_buffers_and_dlpack_are_used_in_place(holder, checked_calls):
    program, x, y = fresh(axpy), HOLDERS[holder](100_000), HOLDERS[holder](100_000)
    np.asarray(getattr(x, "values", x))[:] = 1
    assert peak_bytes(lambda: [program(x=x, y=y, a=2.0) for _ in range(3)]) < 100_000
    assert (np.asarray(getattr(y, "values", y)) == 6).all()
    assert len(checked_calls) == 1 or holder in ("ctypes", "dlpack", "old dlpack")


def test_dlpack_that_is_read_only_or_elsewhere():
    class OnDevice(Tensor):
        def __dlpack__(self, **options):
            raise BufferError("it is on a GPU")

    program = fresh(axpy)
    with pytest.raises(ArgumentError, match="'y' is an output, but is read-only"):
        program(x=np.ones(2), y=Tensor(read_only(np.zeros(2))), a=1.0)
    with pytest.raises(ArgumentError, match=r"'x' must be an array in main memory.*on a GPU"):
        program(x=OnDevice(np.ones(2)), y=np.zeros(2), a=1.0)


# Overlap


@pytest.mark.parametrize("shift", [-40, -39, -1, 0, 1, 39, 40])
def test_an_input_that_overlaps_an_output_is_read_as_it_was(shift):
    program = fresh(scale)
    program(A=np.ones(40), B=np.ones(40))
    for step in (1, 1, -1):
        memory = np.arange(120.0)
        a, b = memory[40:80][::step], memory[40 + shift : 80 + shift]
        expected = 2 * a
        program(A=a, B=b)
        np.testing.assert_array_equal(b, expected)


def test_a_scalar_that_lies_in_an_output_is_read_as_it_was():
    program = fresh(axpy)
    program(x=np.ones(50), y=np.ones(50), a=np.ones(1))
    program(x=np.ones(50), y=(y := np.ones(50)), a=y[:1])
    assert (y == 2).all()


def test_outputs_may_interleave_but_not_overlap():
    sdfg = graph(A=(["N"], df.float64, {"strides": ["S"]}), B=(["N"], df.float64, {"strides": ["S"]}))
    mapped(sdfg.add_state(), {"i": "0:N"}, {}, "a = 1; b = 2", {"a": "A[i]", "b": "B[i]"})
    for _ in range(2):
        memory = np.zeros(8)
        with pytest.raises(ArgumentError, match="outputs 'A' and 'B' overlap"):
            sdfg(A=memory[:6:2], B=memory[2::2])
        assert not memory.any()
        sdfg(A=memory[:6:2], B=memory[1:7:2])
        assert memory.tolist() == [1, 2, 1, 2, 1, 2, 0, 0]


# Faults


def test_an_index_that_is_always_out_of_bounds():
    sdfg = graph(A=(["N"], df.float64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i + 1]"}, "b = a", {"b": "B[i]"})
    with pytest.raises(IndexError, match=r"A\[i \+ 1\]") as caught:
        sdfg.validate()
    assert isinstance(caught.value, df.InvalidSDFGError)
    with pytest.raises(IndexError):
        scaled(sdfg)


def test_an_index_that_symbols_put_out_of_bounds_is_found_before_writing():
    sdfg = graph(symbols=["K"], A=(["N"], df.float64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:K"}, {"a": "A[i]"}, "b = a", {"b": "B[i]"})
    sdfg(A=np.ones(4), B=np.zeros(4), K=4)
    with pytest.raises(IndexError):
        sdfg(A=np.ones(4), B=(b := np.zeros(4)), K=5)
    assert not b.any()


@pytest.mark.parametrize("size", [4, 500_000])
def test_a_bad_index_in_data(size):
    sdfg = graph(A=(["N"], df.float64), idx=(["N"], df.int64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[0:N]", "k": "idx[i]"}, "b = a[k]", {"b": "B[i]"})
    a, b, index = np.arange(float(size)), np.zeros(size), np.arange(size)[::-1].copy()
    for bad in (size + 3, -size - 1, 2**62):
        index[-1] = bad
        with pytest.raises(IndexError, match=rf"\.py:\d+: .*{bad}"):
            sdfg(A=a, idx=index, B=b)
        index[-1] = 0
        sdfg(A=a, idx=index, B=b)
        np.testing.assert_array_equal(b, a[::-1])


def test_a_transient_that_cannot_be_allocated():
    sdfg = graph(T=(["K", "K"], df.float64, {"transient": True}), at=([1], df.int64), out=([1], df.float64))
    fill = sdfg.add_state()
    mapped(fill, {"i": "0:K", "j": "0:K"}, {}, "t = i + j", {"t": "T[i, j]"})
    pick = {"t": "T[0:K, 0:K]", "k": "at[0]"}
    mapped(sdfg.add_state_after(fill), {"i": "0:1"}, pick, "o = t[k, k]", {"o": "out[0]"})
    arguments = {"at": np.array([2]), "out": np.zeros(1)}
    for size in (2**28, 2**31, 2**32, 2**62):  # the larger ones wrap around in 64 bits
        with pytest.raises(MemoryError):
            sdfg(K=size, **arguments)
    with pytest.raises(ValueError, match="negative size"):
        sdfg(K=-1, **arguments)
    sdfg(K=3, **arguments)
    assert arguments["out"][0] == 4


# Results


def counting(*names):
    sdfg = graph(**{name: (["N"], df.int64) for name in names})
    for at, name in enumerate(names):
        state = sdfg.add_state_after(sdfg.nodes()[-1]) if at else sdfg.add_state()
        mapped(state, {"i": "1:N"}, {}, f"o = i + {at}", {"o": f"{name}[i]"})
    return sdfg


def test_each_call_returns_a_new_array(checked_calls):
    program = fresh(counting, "__return")
    results = [program(N=size) for size in (3, 1, 3, 0, 1, 3)]
    assert [result.tolist() for result in results] == [[0, 1, 2], [0], [0, 1, 2], [], [0], [0, 1, 2]]
    assert not np.shares_memory(results[2], results[5])
    assert len(checked_calls) == 1
    last = weakref.ref(results[-1])
    del results
    assert last() is None


def test_several_results_come_in_the_order_of_their_numbers():
    program = fresh(counting, "__return_10", "__return_2", "__return_0")
    for _ in range(2):
        assert [result[1] for result in program(2)] == [3, 2, 1]


def test_a_result_may_be_passed():
    program, mine = fresh(counting, "__return"), np.full(6, 9)[::2]
    program(N=3)
    for _ in range(2):
        assert program(__return=mine) is mine
    assert mine.tolist() == [9, 1, 2]


def test_a_result_has_its_declared_strides():
    sdfg = graph(__return=(["N", 3], df.int64, {"strides": [1, "N"]}))
    mapped(sdfg.add_state(), {"i": "0:N", "j": "0:3"}, {}, "o = 3 * i + j", {"o": "__return[i, j]"})
    for _ in range(2):
        result = sdfg(N=2)
        assert result.flags.f_contiguous and result.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("size", [2**55, 2**62])
def test_a_result_that_cannot_be_allocated(size):
    with pytest.raises(MemoryError, match="'__return'"):
        fresh(counting, "__return")(N=size)


# Many calls


def test_memory_and_reference_counts_stay_flat():
    program, returning, x, y = fresh(axpy), fresh(counting, "__return"), np.ones(16), np.zeros(16)

    def work(count):
        for at in range(count):
            program(x=x, y=y, a=0.5), returning(N=4)
            if at % 100 == 0:
                program(x=x[::-1], y=y, a=0.0)
        gc.collect()
        return sys.getallocatedblocks(), [sys.getrefcount(item) for item in (x, y, np.ndarray, float)]

    work(1000)
    (blocks, counts), (later_blocks, later_counts) = work(1000), work(100_000)
    assert later_blocks - blocks < 200 and later_counts == counts
    assert (y == 51_000).all()


def tally():
    """Adds 1 to a transient at `at[0]`, then gives the sum of all of it."""
    sdfg = graph(T=(["K"], df.int64, {"transient": True}), at=([1], df.int64), out=([1], df.int64))
    first = sdfg.add_state()
    adding = {name: df.Memlet(name, dynamic=True, wcr="lambda a, b: a + b") for name in ("T", "out")}
    mapped(first, {"i": "0:1"}, {"k": "at[0]"}, "t[k] = 1", {"t": adding["T"]})
    mapped(sdfg.add_state_after(first), {"i": "0:K"}, {"t": "T[i]"}, "o = t", {"o": adding["out"]})
    return sdfg


def tallied(program, size):
    program(at=np.array([size // 3]), out=(out := np.zeros(1, int)), K=size)
    return out[0]


def test_memory_that_is_used_again_starts_as_zeros_and_little_is_kept():
    program, runtime = fresh(tally), binding.runtime(find_toolchain())
    runtime.release_memory()
    assert [tallied(program, size) for size in (10, 100_000, 100_000, 90_000)] == [1] * 4
    assert runtime.release_memory() == 800_000
    sizes = range(100_000, 120_000, 1000)
    assert all(tallied(program, size) == 1 for size in sizes)
    assert runtime.release_memory() == 8 * sum(sizes[-8:])


def test_threads_do_not_share_transients():
    program = fresh(tally)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda at: tallied(program, 40_000 + 997 * (at % 30)), range(600))) == {1}


def test_threads_share_one_program():
    program = fresh(axpy)

    def work(number):
        size = [3, 17, 300_000][number % 3]
        x, y = np.ones(size), np.zeros(size)
        for _ in range(20):
            program(x=x, y=y, a=number)
        return (y == 20 * number).all()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(18)))


def test_a_pickled_program_needs_no_graph():
    assert scaled(pickle.loads(pickle.dumps(scale(3).compile()))) == 3


# Calling the graph itself


@pytest.fixture
def compiles(monkeypatch):
    graphs, compile_graph = [], df.SDFG.compile
    monkeypatch.setattr(df.SDFG, "compile", lambda sdfg: graphs.append(sdfg) or compile_graph(sdfg))
    return graphs


def editable():
    """`B[i] = A[i] * table[0] + K + shift` in a nested graph, for i in 0:3."""
    inner = graph("inner", ["K", "shift"], a=([4], df.float64), b=([4], df.float64))
    inner.add_constant("table", np.array([2.0, np.nan]))
    mapped(inner.add_state(), {"i": "0:3"}, {"x": "a[i]"}, "y = x * table[0] + K + shift", {"y": "b[i]"})
    sdfg = graph("outer", A=([4], df.float64), B=([4], df.float64))
    sdfg.add_constant("C", 10)
    state = sdfg.add_state_after(sdfg.add_state(), assignments={"k": "100"})
    node = state.add_nested_sdfg(inner, sdfg, {"a"}, {"b"}, {"K": "k", "shift": "C"})
    state.add_edge(state.add_read("A"), None, node, "a", df.Memlet("A[0:4]"))
    state.add_edge(node, "b", state.add_write("B"), None, df.Memlet("B[0:4]"))
    return sdfg


def find(sdfg, kind):
    return next(node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, kind))


def memlet_at(sdfg, connector):
    edges = (edge for edge, _ in sdfg.all_edges_recursive() if hasattr(edge, "src_conn"))
    return next(edge.data for edge in edges if connector in (edge.src_conn, edge.dst_conn))


def result_of(sdfg):
    sdfg(A=np.arange(4.0), B=(b := np.ones(4)))
    return b.tolist()


nested = df.nodes.NestedSDFG
EDITS = {
    "code": (lambda g: setattr(find(g, df.nodes.Tasklet), "code", "y = x"), [0, 1, 2, 1]),
    "code in place": (lambda g: setattr(find(g, df.nodes.Tasklet).code, "as_string", "y = 5"), [5, 5, 5, 1]),
    "range": (lambda g: find(g, df.nodes.MapEntry).map.range.__setitem__(0, (0, 1, 1)), [110, 112, 1, 1]),
    "subset": (lambda g: memlet_at(g, "x").subset.__setitem__(0, (1, 1, 1)), [112, 112, 112, 1]),
    "reduction": (lambda g: setattr(memlet_at(g, "y"), "wcr", "lambda a, b: a + b"), [111, 113, 115, 1]),
    "assignment": (lambda g: g.edges()[0].data.assignments.update(k="0"), [10, 12, 14, 1]),
    "condition": (lambda g: setattr(g.edges()[0].data, "condition", "C > 10"), [1, 1, 1, 1]),
    "mapping": (lambda g: find(g, nested).symbol_mapping.update(K=1), [11, 13, 15, 1]),
    "constant": (lambda g: g.specialize({"C": 20}), [120, 122, 124, 1]),
    "table in place": (lambda g: find(g, nested).sdfg.constants["table"].fill(0), [110, 110, 110, 1]),
    "descriptor": (lambda g: setattr(find(g, nested).sdfg.arrays["a"], "strides", [0]), [110, 110, 110, 1]),
    "removed state": (lambda g: g.remove_node(g.nodes()[1]), [1, 1, 1, 1]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_graph_is_compiled_again_once_it_has_changed(edit, compiles):
    sdfg, (change, expected) = editable(), EDITS[edit]
    assert result_of(sdfg) == [110, 112, 114, 1]
    change(sdfg)
    assert result_of(sdfg) == result_of(sdfg) == expected
    assert len(compiles) == 2


def test_looking_at_a_graph_does_not_change_it(compiles):
    sdfg = editable()
    result_of(sdfg)
    sdfg.validate(), sdfg.generate_code(), sdfg.arglist(), copy.deepcopy(sdfg), pickle.dumps(sdfg)
    assert all(str(edge.data) for edge, _ in sdfg.all_edges_recursive())
    assert result_of(sdfg) == [110, 112, 114, 1]
    assert len(compiles) == 1


def test_constants_that_compare_equal_are_told_apart():
    sdfg = graph(out=([1], df.float64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {}, "o = C", {"o": "out[0]"})
    for value in (0.0, -0.0):
        sdfg.add_constant("C", value)
        sdfg(out=(out := np.ones(1)))
        assert np.signbit(out[0]) == np.signbit(value)


def test_a_copy_of_a_graph_goes_its_own_way():
    sdfg = scale()
    assert scaled(sdfg) == 2
    twin = copy.deepcopy(sdfg)
    find(twin, df.nodes.Tasklet).code = "b = 5 * a"
    assert (scaled(twin), scaled(sdfg)) == (5, 2)
