import copy
import itertools
import json
import math
import random

import numpy as np
import pytest
import sympy

import dataflow as df
from dataflow import subsets, symbolic
from dataflow.config import set_temporary
from dataflow.subsets import Indices, Range, SubsetUnion
from dataflow.symbolic.printing import source_of

N, M, i = map(df.symbol, "NMi")


def elements(subset):
    axes = [range(first, last + (1 if step > 0 else -1), step) for first, last, step in subset.ndrange()]
    return list(itertools.product(*axes))


def random_range(rng, sizes):
    starts = [rng.randrange(size) for size in sizes]
    return Range([(at, rng.randrange(at, size), rng.randint(1, 3)) for at, size in zip(starts, sizes, strict=True)])


def test_methods_against_numpy(seed):
    rng, shape = random.Random(seed), (4, 9)
    array = df.data.Array(df.int64, shape)
    addresses = np.arange(36).reshape(shape)
    for _ in range(4):
        a, b = random_range(rng, shape), random_range(rng, shape)
        inner = random_range(rng, list(map(int, a.size())))
        viewed = addresses[tuple(slice(first, last + 1, step) for first, last, step in a)]
        assert [addresses[at] for at in elements(a.compose(inner))] == [viewed[at] for at in elements(inner)]
        assert [a.at(at, array.strides) for at in np.ndindex(viewed.shape)] == list(viewed.flat)
        assert a.is_contiguous_subset(array) == (np.ptp(viewed) + 1 == viewed.size)
        shared, common = set(elements(a)) & set(elements(b)), a.intersection(b)
        assert (set() if common is None else set(elements(common))) == shared, (a, b)
        assert a.covers(b) == a.covers_precise(b) == (set(elements(b)) <= set(elements(a)))
        assert subsets.bounding_box_union(a, b).covers_precise(a.union(b))
        assert SubsetUnion([a, b]).num_elements() == len({*elements(a), *elements(b)})


def test_dimensions_can_be_dropped_added_and_moved():
    subset = Range("i:i + 10, 3, 4, 2:N")
    assert (subset.data_dims(), subset.squeeze([1]), str(subset)) == (2, [0, 1, 3], "0:10, 3, 0:N - 2")
    assert (subset.unsqueeze([0, 1, 1]), str(subset)) == ([0, 1, 2], "0, 0, 0, 0:10, 3, 0:N - 2")
    subset.pop([0, 1, 2])
    subset.reorder([2, 1, 0])
    subset.offset([5, 1, 7], False, indices=[1])
    subset.ranges.append((0, M - 1, 2))
    assert subset == Range("0:N - 2, 4") + Range("0:10, 0:M:2")
    point = Indices([i, 3])
    assert (point[1], point.indices, point.squeeze(), point.indices) == ((3, 3, 1), [i, 3], [], [0])
    with pytest.raises(ValueError, match="cannot compose"):
        Range("0:N, 0:N, 0:N").compose(Range("0:5"))


def test_changes_to_its_lists_reach_the_range():
    subset = Range("8:20:4, 0:N")
    subset.tile_sizes[0] = 2
    subset.ranges.sort(key=lambda triple: triple[0])
    subset.replace({"N": 5, "unused": 0.5})
    assert str(subset) == "0:5, 8:20:4:2"
    with pytest.raises(TypeError, match="expected one range"):
        subset.intersects(SubsetUnion(subset))


@pytest.mark.parametrize(
    "text", ["(N < M) == (M < 2)", "N if N < M else M + 1", "(N/2) // (M/3)", "(N/2) % 3", "7.5 % N", "N // 2 % M"]
)
def test_text_means_what_it_does_in_python(text):
    expression = symbolic.pystr_to_symbolic(text)
    for values in ({"N": 7, "M": 4}, {"N": 2, "M": 5}):
        assert float(symbolic.evaluate(expression, values)) == eval(text, values.copy())
        assert eval(source_of(expression), {"floor": math.floor, **values}) == eval(text, values.copy())


def test_floats_are_not_rounded_and_text_is_not_run(capsys):
    assert [symbolic.symstr(df.symbol("x", dtype) / 2) for dtype in (df.int64, df.float64)] == ["x // 2", "x/2"]
    assert symbolic.SymExpr("N", "3").subs({"N": "M + 1"}) == M + 1
    with pytest.raises(ValueError, match="not an integer"):
        symbolic.SymExpr("N", "3").subs({"N": "print('ran')"})
    assert not capsys.readouterr().out


def test_ranges_and_memlets_as_json():
    memlet = df.Memlet("[0:10:4:2] -> A[i:Min(N, i + 6)]", volume=3, dynamic=True, wcr="lambda a, b: a + b")
    twin = df.Memlet.from_json(json.loads(json.dumps(memlet.to_json())))
    assert twin == memlet and twin.src_subset.tile_sizes == [2]
    assert type(Range.from_json(Indices([i, 1]).to_json())) is Indices


def test_covering_under_assumptions():
    size, more = df.symbol("N", positive=True), df.symbol("M", nonnegative=True)
    whole = Range([(0, size + more - 1, 1)])
    assert whole.covers(Range("0")) and whole.covers(Range("0:N")) and not whole.covers(Range("1"))
    assert sympy.expand(whole.size()[0] - size - more) == 0
    assert not Range([(0, N + M - 1, 1)]).covers(Range("0:N"))  # namesakes learn nothing from sympy's cache
    with set_temporary("optimizer", "symbolic_positive", value=True):
        answers = [
            Range(a).covers(Range(b)) for a, b in [("0:N", "0"), ("0:N", "i:N"), ("1:N", "i:N"), ("0:N", "0:50")]
        ]
    assert answers == [True, True, False, False]
    assert subsets.list_union(Range("0:3"), Range("5:N")).covers(Range("6:N"))
    with pytest.raises(ValueError, match="cannot assume prime=True"):
        df.symbol("N", prime=True)


def test_memlets_know_their_ends():
    sdfg = df.SDFG("shift")
    sdfg.add_array("A", [4], df.int64)
    sdfg.add_array("B", [4], df.int64)
    state = sdfg.add_state()
    a, shifted, b = state.add_read("A"), state.add_access("A"), state.add_write("B")
    edges = (
        state.add_nedge(a, shifted, df.Memlet("[0] -> A[3]")),
        state.add_nedge(shifted, b, df.Memlet("B[0:2] -> [2:4]")),
    )
    assert [(str(e.data.src_subset), str(e.data.dst_subset)) for e in edges] == [("0", "3"), ("2:4", "0:2")]
    sdfg(A=np.arange(1, 5), B=(result := np.zeros(4, np.int64)))
    assert list(result) == [3, 1, 0, 0]
    memlet = df.Memlet("A[0:N, M] -> 0:N", volume=N + 1)
    memlet.replace({N: M, "M": N})
    assert (str(memlet), memlet.volume) == ("A[0:M, N] -> [0:M]", M + 1)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("(min(i + 32, N) - i) * (min(j + 32, M) - j)", "Min(32, N - i)*Min(32, M - j)"),
        ("M * ((K + 127) // 128)", "M*ceiling(K/128)"),
        ("(N + 29) // 32", "ceiling((N - 2)/32)"),
        ("(N + 3) // 32", "floor((N + 3)/32)"),
        ("M*N + N", "N*(M + 1)"),
    ],
)
def test_counts_are_readable_and_equal_to_what_they_stand_for(text, shown):
    count = symbolic.readable(index := symbolic.to_index(text))
    assert str(count) == shown and count == copy.deepcopy(count) == symbolic.pystr_to_symbolic(shown)
    for size in (0, 31, 34, 129):
        values = dict.fromkeys("NMK", size) | {"i": 32, "j": 0}
        assert symbolic.evaluate(count, values) == symbolic.to_index(count).evaluate(values) == index.evaluate(values)


def test_a_polynomial_equals_its_expanded_form():
    count = symbolic.readable(symbolic.to_index("N*(M + 1)"))
    assert count == M * N + N == count == N * (M + 1) and count - (M * N + N) == 0 and count != M * N
    assert {count} == {M * N + N}


def test_symbolic_questions():
    pairs = [(N * (M + 1), N * M + N), (N, N + 1), (N, M), (2 * N, N), (N / 2, N // 2)]
    assert [symbolic.equal(a, b) for a, b in pairs] == [True, False, None, False, None]
    assert symbolic.equal(2 * N, N, is_length=False) is None
    assert symbolic.overapproximate(sympy.Min(N, i + 32) - i) == 32
    assert Range([(0, symbolic.SymExpr("Min(N, 31)", "31") + 1, 1)]) == Range("0:Min(N + 2, 33)")
    assert symbolic.symlist([N + 1, (i,)]) == {"N": N, "i": i}
    assert symbolic.symtype(df.symbol("small", df.uint8) + 1) == df.uint8
    assert symbolic.symstr(symbolic.pystr_to_symbolic("a == 1 or b > 2")) == "(a == 1) or (b > 2)"
    outer, inner = df.SDFG("outer", constants={"N": 6}), df.SDFG("inner")
    outer.add_state().add_nested_sdfg(inner, None, {}, {}, {"M": "N // 2"})
    assert [symbolic.resolve_symbol_to_constant(value, inner) for value in (M + 1, i)] == [4, None]
