"""Indices, conditions, loop bounds and sizes are exact or an error, however large the integers in them."""

import random
from functools import reduce

import numpy as np
import pytest
from emulation import gpu  # noqa: F401
from ir_programs import Builder, N, array, i, loop, over
from support import graph, mapped

import dataflow as df
import dataflow.lang as ti
from codegen.expr import INT64, integer
from dataflow.compiler.algebra.poly import ZERO, as_poly, maximum, minimum, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal, non_negative
from dataflow.runtime.build import compiled, generated
from dataflow.targets import target_named

MOST, LEAST = 2**63 - 1, -(2**63)
a, b, x, which = map(var, ("a", "b", "x", "which"))
ROWS = 40


def extreme(rng):
    centre = rng.choice([0, 0, 0, MOST, LEAST, 2**62, -(2**62), 2**61, 2**32, -(2**32), 2**64 // 3, 3037000500])
    return min(max(centre + rng.choice([0, 0, 1, -1, 2, -2, 3, -5, 7]), LEAST), MOST)


def expression(rng, names, depth=2):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names) * rng.choice([1, 1, -1, 2, 4]) + rng.choice([0, 0, 1, -1, 5])
    left, right = (expression(rng, names, depth - 1) for _ in range(2))
    divisor = rng.choice([as_poly(2), as_poly(3), as_poly(-1), N, maximum(1, right), minimum(-1, right)])
    choices = [left + right, left - right, left * rng.choice(names), left // divisor, left % divisor]
    return rng.choice([*choices, minimum(left, right), maximum(left, right)])


def peak(value, values):
    """A bound on every number that computing the value takes."""
    parts = [value, *(arg for atom in value.atoms() for arg in atom.args)]
    sizes = {**values, **{atom: var(atom).evaluate(values) for atom in value.atoms()}}
    size = max(2, *(abs(sizes[factor]) for part in parts for factor in part.factors()), 2)
    return max(sum(abs(c) * size ** len(monomial) for monomial, c in part.terms.items()) for part in parts)


class Cases:
    """Each is a block of IR, the outcomes that Python allows it, and the expression that may be too large for it."""

    def __init__(self, rng):
        self.rng = rng
        self.builder = Builder(array("A", N, dtype=INT64), array("D", 1, dtype=INT64), array("out", ROWS, dtype=INT64))

    def store(self, at, value):
        return self.builder.store("out", [at], value if callable(value) else lambda _: value)

    def condition(self):
        value = expression(self.rng, [a, b, x, i])
        test, holds = self.rng.choice([(non_negative(value), (0).__le__), (equal(value, 0), (0).__eq__)])
        block = over((ir.Branch(test, self.store(i, integer(1))),), i=ROWS)
        return block, lambda v: [[int(holds(value.evaluate(v | {"i": n}))) for n in range(ROWS)]], value

    def access(self):
        value = expression(self.rng, [a, b, x, i], self.rng.choice([1, 2]))
        value = self.rng.choice([value, value % N, minimum(maximum(value, 0), N - 1)])

        def expected(values):
            found = [value.evaluate(values | {"i": n}) for n in range(ROWS)]
            return [found if all(0 <= at < values["N"] for at in found) else IndexError]

        return self.rng.choice([over, loop])(self.store(i, lambda load: load("A", value)), i=ROWS), expected, value

    def counting(self):
        first, sign = expression(self.rng, [a, x], self.rng.choice([0, 1])), self.rng.choice([1, -1])
        step = self.rng.choice([as_poly(1), as_poly(1), as_poly(3), as_poly(2**61), maximum(1, b)]) * sign
        last = (minimum if sign > 0 else maximum)(first + step * 5, self.rng.choice([b, b - 1, first + step * 9]))
        span, body = Span(first, last, step), self.store((i - first) // step, ir.Index(i))

        def expected(values):
            counters = range(*(end.evaluate(values) for end in (span.first, span.stop, span.step)))
            ends = counters.start, counters.stop, counters.step
            right = [*counters, *[0] * (ROWS - len(counters))]
            return [right] if all(LEAST <= end <= MOST for end in ends) else [right, OverflowError]

        nest = ir.Map((("i", span),), body) if self.rng.random() < 0.5 else ir.Loop("i", span, body)
        return (nest,), expected, first

    def program(self, blocks):
        head = ir.Load("x", ir.Element("D", (ZERO,)), INT64)
        body = (head, *(ir.Branch(equal(which, number), block) for number, block in enumerate(blocks)))
        symbols = tuple((name, INT64) for name in ("N", "a", "b", "which"))
        return ir.Program("extremes", self.builder.arguments, symbols, body)


def test_random_index_arithmetic_is_that_of_python(request):
    hold_against_python(range(max(1, request.config.getoption("--seeds") // 10)), "cpu", calls=150)


def test_the_same_on_a_gpu(gpu, request):  # noqa: F811
    hold_against_python(range(max(1, request.config.getoption("--seeds") // 30)), "cuda", calls=25)


def hold_against_python(seeds, target, calls):
    for seed in seeds:
        maker = Cases(rng := random.Random(seed))
        cases = [make() for make in (maker.condition, maker.access, maker.counting) for _ in range(4)]
        function = compiled(maker.program([block for block, _, _ in cases]), target=target_named(target))
        for number, (_, expected, value) in enumerate(cases):
            for _ in range(calls):
                values = {"a": extreme(rng), "b": extreme(rng), "x": extreme(rng), "N": rng.choice([17, 64])}
                out, data = np.zeros(ROWS, np.int64), np.array([values["x"]])
                try:
                    function(A=np.arange(values["N"]), D=data, out=out, a=values["a"], b=values["b"], which=number)
                    found = out.tolist()
                except (IndexError, OverflowError) as error:
                    found = type(error)
                if found is OverflowError and peak(value, values | {"i": ROWS}) > 2**120:
                    continue
                assert found in expected(values), (seed, number, value, values)


@pytest.mark.parametrize("at", [MOST, LEAST, MOST - 1, LEAST + 1])
def test_the_extremes_are_out_of_bounds_in_every_front_end(at):
    with pytest.raises(IndexError, match=str(at)):
        read(np.ones(4), at)
    with pytest.raises(IndexError):
        write(np.ones(4), at)
    sdfg = graph(symbols=["k"], A=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {}, "a = 1", {"a": "A[k]"})
    with pytest.raises(IndexError):
        sdfg(A=np.ones(4), k=at)


@df.jit
def read(values, at):
    return values[at]


@ti.kernel
def write(values: ti.types.ndarray(), at: ti.i64):
    values[at] = 1


def test_an_index_from_data_does_not_wrap_into_bounds():
    sdfg = graph(A=(["N"], df.float64), I=([1], df.int64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {}, "a = 1", {"a": "A[4 * I[0]]"})
    with pytest.raises(IndexError):
        sdfg(A=np.zeros(8), I=np.array([2**62 + 1]))


def test_an_unsigned_index_does_not_pass_for_a_negative_one():
    sdfg = graph(A=(["N"], df.float64), I=([1], df.uint64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {}, "a = 1", {"a": "A[I[0] + 1]"})
    sdfg(A=np.zeros(8), I=np.array([3], np.uint64))
    with pytest.raises(IndexError, match="63 or more"):
        sdfg(A=np.zeros(8), I=np.array([2**64 - 1], np.uint64))


@pytest.mark.parametrize("value", ["4 * I[0]", "4 * k"])
def test_a_transition_does_not_wrap_an_index_into_bounds(value):
    sdfg = graph(symbols=["k"], A=(["N"], df.float64), I=([1], df.int64))
    first, last = sdfg.add_state(), sdfg.add_state()
    sdfg.add_edge(first, last, df.InterstateEdge("I[0] > 0", {"j": value}))
    sdfg.add_edge(first, last, df.InterstateEdge("I[0] <= 0", {"j": "0"}))
    mapped(last, {"i": "0:1"}, {}, "a = 1", {"a": "A[j]"})
    sdfg(A=(out := np.zeros(8)), I=np.array([1]), k=1)
    assert out[4] == 1
    with pytest.raises(OverflowError, match="sets 'j'"):
        sdfg(A=out, I=np.array([2**62 + 1]), k=2**62 + 1)


def tasklet(code):
    sdfg = graph(symbols=["k"], A=(["N"], df.int64), B=([4], df.int64))
    mapped(sdfg.add_state(), {"i": "0:4"}, {"a": "A[0:N]"}, code, {"b": "B[i]"})
    return sdfg


def run(sdfg, k):
    sdfg(A=np.arange(10), B=(out := np.zeros(4, np.int64)), k=k)
    return out.tolist()


def test_a_tasklet_divides_and_compares_symbols_exactly():
    sdfg = tasklet("b = (k * k + i) % 1000 + 1000 * (k + i > 0) + k // -1 // 2**23")
    for k in MOST, LEAST:
        assert run(sdfg, k) == [(k * k + n) % 1000 + 1000 * (k + n > 0) + k // -1 // 2**23 for n in range(4)]


@pytest.mark.parametrize(
    ("code", "k", "error"),
    [
        ("b = a[k * 2**32]", 2**32, IndexError),
        ("at = k << 32\nb = a[at]", 2**32, IndexError),
        ("b = a[k * k * k % N]", 2**62, OverflowError),
        ("b = a[2**k % N]", 63, OverflowError),
        ("b = (i + 2) ** k > N", 40, OverflowError),
        ("b = 0\nfor j in range(k, k + i):\n    b += 1", MOST - 1, OverflowError),
    ],
)
def test_what_is_too_large_in_a_tasklet_is_an_error(code, k, error):
    sdfg = tasklet(code)
    run(sdfg, 0)
    with pytest.raises(error):
        run(sdfg, k)


def test_a_stored_integer_has_wrapped_even_if_the_store_is_optimised_away():
    sdfg = graph(symbols=["k"], B=([4], df.int64), T=([4], df.int64, {"transient": True}))
    mapped(first := sdfg.add_state(), {"i": "0:4"}, {}, "t = i * k", {"t": "T[i]"})
    mapped(sdfg.add_state_after(first), {"i": "0:4"}, {"t": "T[i]"}, "b = t // 7 + (t < 0)", {"b": "B[i]"})
    sdfg(B=(out := np.zeros(4, np.int64)), k=2**62 + 1)
    stored = np.arange(4) * (2**62 + 1)
    assert np.array_equal(out, stored // 7 + (stored < 0))


def test_a_routine_is_not_offered_a_range_whose_length_wraps():
    sdfg = graph(symbols=["a", "b"], A=(["N"], df.float64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "a:b"}, {"x": "A[i]"}, "y = x", {"y": "B[i]"})
    sdfg(A=np.ones(8), B=(out := np.zeros(8)), a=MOST, b=LEAST + 2**30)
    assert not out.any()


def test_deep_remainders_are_compiled_and_endless_unrolling_is_refused():
    sdfg = graph(A=(["N"], df.int64), B=(["N"], df.int64))
    index = "(3*" * 150 + "i" + "".join(f" + {k}) % N" for k in range(150))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": f"A[{index}]"}, "b = a", {"b": "B[i]"})
    sdfg(A=np.arange(101), B=(out := np.zeros(101, np.int64)))
    assert np.array_equal(out, reduce(lambda at, k: (3 * at + k) % 101, range(150), np.arange(101)))
    loops = "".join(f"{' ' * depth}for k{depth} in (1, 2, 3, 4, 5, 6, 7, 8):\n" for depth in range(10))
    with pytest.raises(df.errors.InvalidSDFGNodeError, match="the limit is 10,000"):
        tasklet(f"{loops}{' ' * 10}b = k0").validate()


def test_ranges_near_the_ends_of_the_integers():
    def walk(start, stop, step):
        count, total = 0, 0.0
        for _ in range(start, stop):
            if count > 9:
                break
            count += 1
        for n in range(start, stop, step):
            total += n % 7
        return count, total

    def count(start, stop):
        total = 0.0
        for n in range(start, stop):
            total += n % 7
        return total

    jitted = df.jit(walk)
    for case in (MOST - 9, MOST, 4), (LEAST, MOST, 2**62), (MOST, LEAST, LEAST), (LEAST + 9, LEAST, -4), (5, LEAST, 1):
        assert jitted(*case) == walk(*case)
    jitted = df.jit(count)
    for case in (2**63 - 60_002, 2**63 - 60_000), (MOST - 200_000, MOST), (MOST - 5, LEAST + 100), (LEAST, LEAST + 99):
        assert jitted(*case) == count(*case)


@pytest.mark.parametrize(
    ("shape", "strides", "k"), [(["4*k"], None, 2**62 + 1), (["k", 4], None, 2**62 + 1), ([5], ["k"], 2**62)]
)
def test_a_size_does_not_wrap_to_a_small_one(shape, strides, k):
    sdfg = graph(symbols=["k", "j"], A=([1], df.float64))
    sdfg.add_array("T", shape, df.float64, strides=strides, transient=True)
    rest = ", 0" * (len(shape) - 1)
    mapped(first := sdfg.add_state(), {"i": "0:5"}, {}, "t = i", {"t": f"T[i{rest}]"})
    mapped(sdfg.add_state_after(first), {"i": "0:1"}, {"t": f"T[j{rest}]"}, "a = t", {"a": "A[0]"})
    with pytest.raises(MemoryError):
        sdfg.compile(optimize=False)(A=np.zeros(1), k=k, j=3)


def test_an_axis_longer_than_any_memory_is_refused():
    sdfg = graph(A=(["N", "M"], df.int8))
    mapped(sdfg.add_state(), {"i": "0:N", "j": "0:M"}, {}, "a = 1", {"a": "A[i, j]"})
    (function := sdfg.compile())(A=np.zeros((2, 2), np.int8))
    with pytest.raises(ValueError, match=r"no axis may exceed 2\*\*56"):
        function(A=np.zeros((2**62, 0), np.int8))


def test_indices_that_sizes_bound_need_no_wide_arithmetic():
    builder = Builder(array("A", N), array("B", N))
    body = builder.store("B", [i], lambda load: load("A", (i + 2) % N))
    assert "__int128" not in generated(builder.program(over(body, i=(1, N - 1)))).code
