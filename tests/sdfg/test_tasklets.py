"""The tasklet language, against the same code run by Python on NumPy scalars."""

import cmath
import ctypes
import itertools
import math
import random

import numpy as np
import pytest
from building import single
from support import graph, interpreted, mapped, run_both

import dataflow as df
from dataflow import Memlet
from dataflow.sdfg import InvalidSDFGNodeError

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS, COMPLEXES = ["float32", "float64"], ["complex64", "complex128"]
TYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEXES]
MODULES = {"np": np, "math": math, "cmath": cmath}


def samples(dtype):
    kind = np.dtype(dtype).kind
    if kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 70, limits.max, *([-1, -7, limits.min] if kind == "i" else [])], dtype)
    floats = [0.0, -0.0, 0.5, 1, -1, 2.5, -7.25, 3, 20, np.inf, -np.inf, np.nan]
    return np.array({"b": [False, True], "f": floats, "c": [1, 0.5j, 0.5 - 2j, -1.5 + 0.25j]}[kind], dtype)


def check_expressions(cases):
    """Each case is `(expression of a and b, type of a, type of b)`. One graph computes all that NumPy can."""
    sdfg, arguments, expected = graph(), {}, {}
    state = sdfg.add_state()
    for number, (types, group) in enumerate(itertools.groupby(cases, lambda case: case[1:])):
        a, b = (np.array(side) for side in zip(*itertools.product(*map(samples, types)), strict=True))
        inputs, lines, outputs = {"a": f"a{number}[i]", "b": f"b{number}[i]"}, [], {}
        arguments |= {f"a{number}": a, f"b{number}": b}
        for text, *_ in group:
            try:
                with np.errstate(all="ignore"):
                    wanted = np.array([eval(text, MODULES, {"a": x, "b": y}) for x, y in zip(a, b, strict=True)])
            except TypeError:
                continue
            name = f"out{len(expected)}"
            # A wider output shows a result that was computed in too wide a type.
            wide = {"f": np.float64, "c": np.complex128, "u": np.uint64}.get(wanted.dtype.kind, np.int64)
            arguments[name], expected[name] = np.zeros(len(a), wide), (f"{text} on {types}", wanted)
            lines.append(f"r_{name} = {text}")
            outputs[f"r_{name}"] = f"{name}[i]"
        for name in (name for name in arguments if name not in sdfg.arrays):
            sdfg.add_array(name, ["N" + str(number)], arguments[name].dtype)
        mapped(state, {"i": f"0:N{number}"}, inputs, "\n".join(lines), outputs, schedule=df.ScheduleType.Sequential)
    sdfg(**arguments)
    wrong = []
    for name, (what, wanted) in expected.items():
        if wanted.dtype.kind in "fc":
            close = np.isclose(arguments[name], wanted, 30 * np.finfo(wanted.dtype).eps, 1e-37, equal_nan=True)
        else:
            close = arguments[name] == wanted
        if not close.all():
            wrong.append(f"{what}: {arguments[name][~close][:4]} should be {wanted[~close][:4]}")
    assert expected and not wrong, "\n".join(wrong)


def operators(left, right):
    kinds = {np.dtype(left).kind, np.dtype(right).kind}
    texts = [f"a {operator} b" for operator in ("+", "-", "*", "&", "|", "^", "==", "!=")]
    texts += [f"a {operator} b" for operator in ("<", "<=", ">", ">=") if "c" not in kinds]
    guard = " if b else a {0} (b == b)" if kinds <= set("biu") else ""
    texts += [f"a {operator} b" + guard.format(operator) for operator in ("/", "//", "%") if left == right or not guard]
    if kinds <= set("iu"):
        texts += [f"a {operator} (b & 127)" for operator in ("<<", ">>", "**")]
    return [*texts, "a ** b"] if kinds in ({"f"}, {"c"}) else texts


def test_every_operator_on_every_type():
    unary = ["-a", "~a", "not a", "abs(a)", "a.real", "a.imag", "a * 2", "a + 0.5", "a * 1j", "1 if a else 2"]
    check_expressions([(text, dtype, dtype) for dtype in TYPES for text in (*operators(dtype, dtype), *unary)])


def test_mixed_types_promote_as_in_numpy():
    pairs = [
        ("int8", "uint8"), ("int32", "uint32"), ("int64", "uint64"), ("uint64", "int8"), ("bool", "int16"),
        ("int16", "float32"), ("int32", "float32"), ("float32", "float64"), ("float64", "complex64"),
    ]  # fmt: skip
    check_expressions([(text, *pair) for pair in pairs for text in operators(*pair)])


def test_real_functions():
    unary = (
        "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh "
        "arctanh floor ceil trunc rint round fabs sign signbit isnan isinf isfinite square radians degrees"
    )
    binary = "hypot arctan2 copysign nextafter fmod minimum maximum fmin fmax logical_and logical_or logical_xor"
    texts = [f"np.{name}(a)" for name in unary.split()] + [f"np.{name}(a, b)" for name in binary.split()]
    texts += ["min(a, b)", "max(a, b)", "np.clip(a, -1, 2)", "a ** 2", "a ** 3", "a ** -2", "a ** 0", "a ** 7"]
    check_expressions([(text, dtype, dtype) for dtype in FLOATS for text in texts])


def test_integer_functions():
    texts = [f"np.{name}(a, b)" for name in ("minimum", "maximum", "fmod")]
    texts += ["np.gcd(a // 2, b // 2)", "np.sign(a)", "min(a, b)", "max(a, b, 3)", "a ** 2", "np.floor(a)"]
    texts += ["math.sqrt(a & 127)", "math.pow(a, 2)", "a in (1, 7)", "1 < a <= b", "a and b", "a or b", "a < 300"]
    texts += ["a * 4 // 2", "a * 3 % 3", "a + 1 > a", "min(a + 1, a)", "abs(a) >= 0"]
    negative = [(text, "int64", "int64") for text in ("a // -2", "a % -7")]
    check_expressions([(text, dtype, dtype) for dtype in INTEGERS for text in texts] + negative)


def test_complex_functions():
    names = "sqrt exp log sin cos tan sinh cosh tanh arcsin arctan arcsinh conj angle isnan isinf isfinite square"
    texts = [f"np.{name}(a)" for name in names.split()] + ["a.conjugate()", "a ** 2", "a ** -1", "a ** 0.5"]
    check_expressions([(text, dtype, dtype) for dtype in COMPLEXES for text in texts])


def test_casts():
    cases = [(f"np.{to}(a)", dtype, "bool") for dtype in ("bool", *INTEGERS) for to in TYPES]
    small = "(a if 0 <= a < 100 else a.real * 0 if a - a == 0 else 1)"
    cases += [(f"np.{to}({small})", dtype, "bool") for dtype in FLOATS for to in TYPES]
    check_expressions([*cases, *((f"{to}(a)", "float64", "bool") for to in ("bool", "float", "complex"))])


def python_result(code, **values):
    names = MODULES | values
    exec(code, names)
    return names["out"]


def check_programs(programs, out_type, **inputs):
    """Each program reads the `inputs`, element by element, and assigns `out`."""
    count = len(next(iter(inputs.values())))
    arrays = {name.upper(): values for name, values in inputs.items()}
    arrays["results"] = np.zeros((len(programs), count), out_type)
    sdfg = graph(**{name: (values.shape, values.dtype) for name, values in arrays.items()})
    state, memlets = sdfg.add_state(), {name: f"{name.upper()}[row]" for name in inputs}
    for at, code in enumerate(programs):
        mapped(state, {"row": f"0:{count}"}, memlets, code, {"out": f"results[{at}, row]"})
    run_both(sdfg, **arrays)
    for code, found in zip(programs, arrays["results"], strict=True):
        with np.errstate(all="ignore"):
            wanted = [python_result(code, **{n: values[row] for n, values in inputs.items()}) for row in range(count)]
        np.testing.assert_allclose(found, np.array(wanted, out_type), rtol=1e-13, err_msg=code)


def test_the_math_module():
    texts = [f"math.{name}(x / 8)" for name in ("erf", "erfc", "gamma", "lgamma", "asin", "acos", "atanh")]
    texts += ["math.log(abs(x), 3)", "math.atan2(x, -1)", "math.pi * math.e - math.tau", "cmath.sqrt(x).imag"]
    texts += ["math.floor(x)", "math.ceil(x) % 3", "math.trunc(x) << 2", "round(x)", "round(x / 3, 2)", "int(x)"]
    texts += ["min(x, math.inf)", "max(x, float('-inf'))", "abs(complex(x, 2))", "cmath.phase(x * 1j)"]
    check_programs([f"import math\nout = {text}" for text in texts], np.float64, x=np.array([-2.5, 0.7, 1.5, 6.25]))


def random_block(rng, depth, in_loop):
    def value():
        a, b = rng.choice("xyzab"), rng.choice(["x", "y", "z", "a", "b", "3", "-2"])
        return rng.choice([f"({a} + {b}) % 23", f"{a} - {b}", f"{a} * {b} % 11", f"{a} // 2", f"min({a}, {b})", b])

    def condition():
        return rng.choice([f"{value()} > 2", f"{value()} > a and y != b", f"not {value()} or z < 0", "x % 2"])

    def inner(header, loops):
        return [header, *(f"    {line}" for line in random_block(rng, depth + 1, loops))]

    lines = []
    for _ in range(rng.randint(1, 3)):
        kind, name = rng.choice("==+,iifwj" if depth < 3 else "=+,j"), rng.choice("xyz")
        if kind == "i":
            lines += inner(f"if {condition()}:", in_loop) + (inner("else:", in_loop) if rng.random() < 0.5 else [])
        elif kind == "f":
            bounds = rng.choice(["a % 4", "3, b % 3, -1", "0, 4, a % 2 + 1", "1, -2, b % 2 * 2 - 1"])
            lines += inner(f"for {name} in {rng.choice([f'range({bounds})', f'range({bounds})', '(1, y)'])}:", True)
        elif kind == "w":
            header, *body = inner(f"while n{depth} < 3 and ({condition()}):", True)
            lines += [f"n{depth} = 0", header, f"    n{depth} += 1", *body]
        elif kind == "j" and in_loop:
            lines += [f"if {condition()}:", f"    {rng.choice(['break', 'continue'])}"]
        else:
            choices = {"+": f"{name} += {value()}", ",": f"x, y = y, {value()}"}
            lines.append(choices.get(kind, f"{name} = {value()} if {condition()} else {value()}"))
        if kind in "fw" and rng.random() < 0.3:
            lines += inner("else:", in_loop)
    return lines


def check_random_programs(seeds):
    blocks = (random_block(random.Random(seed), 0, False) for seed in seeds)
    programs = ["\n".join(["x, y, z = 1, a, 0", *block, "out = x + 100 * y + 10000 * z"]) for block in blocks]
    check_programs(programs, np.int64, a=np.array([0, 1, 3, -5, 6, 7]), b=np.array([2, 0, 3, 4, -1, 9]))


def test_random_control_flow():
    check_random_programs(range(20))


def test_a_variable_holds_every_value_that_reaches_it():
    programs = [
        "best = -1\nif u > best and u > 100:\n    best = u\nout = best",
        "x = 1000\nif s > 0:\n    x = s\nout = x",
        "out = 1000 if s < 0 else s",
        "out = max(u, -1) // 2 + min(s, 1000) // 2",
        "n = 0\nfor k in range(300):\n    n += 1\nif s > 0:\n    n = s\nout = n",
        "h = 0\nfor k in range(9):\n    if k % 2:\n        h = h * 31 + u\nout = h",
        "t = 0\nfor k in range(3):\n    t = t / 2 + 1\nout = t",
        "k = math.floor(f)\nif k < 0:\n    k = 0\nout = 0\nfor j in range(k):\n    out += j",
        "out = math.floor(f) * 16777217 + 1",
        "out = (s > 0) + (u > 0) * 1",
        "out = (1 << 70) // (1 << 65) + 2 ** -1",
    ]
    s, u, f = np.array([-3, 5], np.int8), np.array([7, 200], np.uint8), np.array([-1.5, 4.5], np.float32)
    check_programs(programs, np.float64, s=s, u=u, f=f)


def test_one_text_is_typed_afresh_for_each_tasklet():
    sdfg = graph(F=([2], df.float64), L=([2], df.int64))
    state = sdfg.add_state()
    for name in "FL":
        single(state, {"a": f"{name}[0]"}, "t = 0\nfor k in range(2):\n    t += a\nb = t", {"b": f"{name}[1]"})
    run_both(sdfg, F=np.ones(2), L=(longs := np.array([2**60 + 1, 0])))
    assert longs[1] == 2**61 + 2


def test_annotations_and_typed_connectors_cast():
    sdfg = graph(A=([1], df.float64), out=([4], df.float64))
    code = "x: dataflow.int8\nx = 300\ny: int = 2.9\ny += 0.5\nb[0] = x; b[1] = y; b[2] = a; b[3] = int_ceil(7, 2)"
    single(sdfg.add_state(), {"a": "A[0]"}, code, {"b": "out"}).in_connectors = {"a": df.int32}
    run_both(sdfg, A=np.array([-3.75]), out=(out := np.zeros(4)))
    assert out.tolist() == [44, 2, -3, 4]


def test_indices_count_within_the_memlet():
    sdfg = graph(A=([4, 5], df.float64), out=([8], df.float64))
    sdfg.add_constant("table", np.array([[1, 2], [3, 4]]))
    sdfg.add_scalar("scale", df.float64)
    inputs = {"column": "A[0:4, 1]", "block": "A[1:3, 2:5]", "odd": "A[0, 1:5:2]", "back": "A[3, 4:-1:-1]"}
    reads = ["column[2]", "column[2, 0]", "block[1, 2]", "block[1][0]", "block[4]", "odd[1]", "back[1]"]
    reads.append("len(column) * table[1, 0] * scale")
    single(sdfg.add_state(), inputs, "\n".join(f"b[{at}] = {text}" for at, text in enumerate(reads)), {"b": "out"})
    a = np.arange(20.0).reshape(4, 5)
    run_both(sdfg, A=a, out=(out := np.zeros(8)), scale=0.5)
    assert out.tolist() == [a[2, 1], a[2, 1], a[2, 4], a[2, 2], a[2, 3], a[0, 3], a[3, 3], 6]


def test_outputs_are_written_only_where_assigned():
    sdfg = graph(A=(["N"], df.int64), B=(["N"], df.int64), C=(["N"], df.int64), total=([1], df.int64))
    outputs = {name.lower(): Memlet(f"{name}[i]", dynamic=True) for name in "BC"}
    outputs["t"] = Memlet("total[0]", dynamic=True, wcr="lambda x, y: x + y")
    code = "if a > 1:\n    b = a\n    c += a\nfor k in range(a):\n    t = 1"
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, code, outputs)
    b, c, total = np.full(4, -1), np.full(4, 10), np.zeros(1, np.int64)
    run_both(sdfg, A=np.arange(4), B=b, C=c, total=total, N=4)
    assert (b.tolist(), c.tolist(), total[0]) == ([-1, -1, 2, 3], [10, 10, 12, 13], 6)


REDUCTIONS = {
    "int64": [
        "a + b", "b + a", "a - b", "b - a", "a * b", "min(a, b)", "max(b, a)", "a & b", "a | b", "a ^ b", "b", "a",
        "a + b * b", "(a * 31 + b) % 1009", "a if a > b else b", "a or b", "a + b / 2", "math.gcd(a, b)",
    ],
    "uint8": ["a + b", "a - b", "max(a, b)", "a * b"],
    "float64": ["a + b", "a - b", "a * b", "a / b", "min(a, b)", "max(a, abs(b))", "math.hypot(a, b)", "a / 2 + b"],
    "complex128": ["a + b", "a * b / 4"],
    "bool": ["a or b", "a and b", "a != b", "a ^ b", "a + b"],
}  # fmt: skip


def test_any_lambda_reduces_as_it_would_in_order():
    sdfg, arguments, numbers = graph(), {}, np.random.default_rng(0).choice([-3, -1, 1, 3, 5], 41)
    state = sdfg.add_state()
    for dtype, bodies in REDUCTIONS.items():
        arguments[f"in_{dtype}"] = numbers > 0 if dtype == "bool" else numbers.astype(dtype)
        arguments[f"out_{dtype}"] = np.full(len(bodies), 3).astype(dtype)
        sdfg.add_array(f"in_{dtype}", [41], dtype)
        sdfg.add_array(f"out_{dtype}", [len(bodies)], dtype)
        for at, body in enumerate(bodies):
            output = {"y": Memlet(f"out_{dtype}[{at}]", wcr=f"lambda a, b: {body}")}
            mapped(
                state, {"i": "0:41"}, {"x": f"in_{dtype}[i]"}, "y = x", output, schedule=df.ScheduleType.CPU_Multicore
            )
    run_both(sdfg, **arguments)
    for dtype, bodies in REDUCTIONS.items():
        for body, found in zip(bodies, arguments[f"out_{dtype}"], strict=True):
            wanted = np.dtype(dtype).type(3)
            for value in arguments[f"in_{dtype}"]:
                with np.errstate(all="ignore"):
                    wanted = np.dtype(dtype).type(eval(body, MODULES, {"a": wanted, "b": value}))
            assert np.isclose(found, wanted, 1e-12, 0), f"{body} on {dtype}"


def test_printf(capfd):
    sdfg = graph(A=([1], df.int32))
    code = r'printf("hello %d %5.2f %s %x %ld%%ll\n", a, a / 4, "100%", a, math.floor(2.5))'
    single(sdfg.add_state(), {"a": "A[0]"}, code, {})
    sdfg(A=np.array([-7], np.int32))
    ctypes.CDLL(None).fflush(None)
    expected = "hello -7 -1.75 100% fffffff9 2%ll\n"
    assert capfd.readouterr().out == interpreted(sdfg, A=np.array([-7], np.int32)).printed == expected


def one_tasklet(code):
    sdfg = graph(A=([4], df.int64), B=([1], df.int64))
    single(sdfg.add_state(), {"a": "A[0]", "row": "A[0:4]"}, code, {"b": "B[0]"})
    return sdfg


def test_errors_while_running():
    failures = {
        "b = 1 // (a - 1)": ZeroDivisionError,
        "b = 1 % (a - 2)": ZeroDivisionError,
        "b = 2 ** (a - 4)": ValueError,
        "b = 1 << (a - 5)": ValueError,
        "b = row[a]": IndexError,
        "b = row[5 - a]": IndexError,
        "assert a < 0, 'too large'": AssertionError,
        "b = unset": UnboundLocalError,
        "for k in range(0, 5, a - 9): pass": ValueError,
    }
    arms = [f"if a == {at}:\n    {line}" for at, line in enumerate(failures, 1)]
    program = one_tasklet("\n".join(["if a < 0:\n    unset = 1", *arms])).compile()
    for at, exception in enumerate(failures.values(), 1):
        with pytest.raises(exception, match=r"building\.py:\d+: tasklet 'step'"):
            program(A=np.full(4, at), B=np.zeros(1, np.int64))


def test_only_the_chosen_side_can_fail():
    sdfg = one_tasklet("b = (row[a] if a < 4 else 5) + (a != 9 and 1 // (a - 9)) + (0 <= a < 4 < row[a])")
    run_both(sdfg, A=np.full(4, 9), B=(b := np.zeros(1, np.int64)))
    assert b[0] == 5


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("b = open(a)", "function 'open' is not supported"),
        ("import os", "not supported"),
        ("import os as math", "not supported"),
        ("def f(x):\n    return x\nb = f(a)", "line 1: 'def f"),
        ("b = 1\nb = [1, 2]", "line 2"),
        ("b = row", "more than one element"),
        ("b = row[1:3]", "one element at a time"),
        ("b = row[a / 2]", "must be an integer"),
        ("b = row[0, 0]", "2 indices"),
        ("row[0] = 1", "not an output"),
        ("b = b + 1", "read before it is assigned"),
        ("b = A[0]", "cannot be indexed"),
        ("b = a * 1j", "complex value cannot be stored"),
        ("b = float(a * 1j)", "complex"),
        ("b = 1.5 & a", "not defined for"),
        ("b = sqrt(a, a)", "does not take 2"),
        ("b = math.remainder(a, 2)", "not supported"),
        ("b = int8(a) + 300", "does not fit in int8"),
        ("b = uint64(a) if a else -1", "no integer type holds"),
        ("b = 2 ** 9999", "too large"),
        ("printf('%n', a)", "cannot print"),
        ("printf('%d %d', a)", "no value"),
        ("printf('%d', a / 2)", "cannot print float64"),
        ("break", "outside a loop"),
    ],
)
def test_code_that_is_refused(code, message):
    with pytest.raises(InvalidSDFGNodeError, match=message):
        one_tasklet(code).validate()
