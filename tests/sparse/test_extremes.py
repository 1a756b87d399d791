"""Sparse operations with the largest integers, the longest statements and the most awkward names."""

import itertools
import pickle
from collections import Counter

import numpy as np
import pytest

from dataflow import sparse
from dataflow.errors import ArgumentError
from dataflow.sparse import planning

STEPS = [1, 1, 1, -1, 2, 2**31, 2**32 + 1, 2**58, -(2**59), 2**60, 2**61]


def entries_of(result):
    tensor = result if isinstance(result, sparse.Tensor) else sparse.from_dense(result)
    coordinates, values = tensor.to_coordinates()
    return {tuple(at): value for at, value in zip(coordinates.T.tolist(), values.tolist(), strict=True) if value}


def tensor_of(entries, shape, levels="csf"):
    columns = np.array(list(entries), np.int64).reshape(len(entries), len(shape)).T
    return sparse.from_coordinates(columns, np.array(list(entries.values()), float), shape, levels)


def random_index(rng, extents):
    """Its text, its value at a point, and the greatest of those."""
    steps = {str(name): int(rng.choice(STEPS)) for name in rng.permutation([*extents])[: rng.integers(1, 3)]}
    shift = int(rng.choice([0, 0, 0, 1, 2**60])) - sum(min(0, step * (extents[n] - 1)) for n, step in steps.items())
    text = " + ".join([*(f"{step} * {name}" for name, step in steps.items()), str(shift)])
    last = shift + sum(max(0, step * (extents[name] - 1)) for name, step in steps.items())
    return text, lambda point: shift + sum(step * point[name] for name, step in steps.items()), last


@pytest.mark.parametrize("seed", range(8))
def test_huge_strides_and_offsets_give_the_exact_result_or_an_error(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(planning, "_LARGE", int(rng.choice([1, 1 << 16])))
    while True:
        extents = {name: int(rng.integers(1, 5)) for name in "prs"[: rng.integers(2, 4)]}
        read, written = ([random_index(rng, extents) for _ in range(rng.integers(1, 3))] for _ in range(2))
        if all(last < 2**62 for _, _, last in read) and all(n in str([at[0] for at in read]) for n in extents):
            break
    if is_dense := rng.random() < 0.5:
        written = [("p", lambda point: point["p"], extents["p"] - 1)]
    points = [dict(zip(extents, at, strict=True)) for at in itertools.product(*map(range, extents.values()))]
    shape = [int(rng.choice([last + 1, 2**62])) for _, _, last in read]
    stored = {tuple(at(point) for _, at, _ in read): int(rng.integers(1, 99)) for point in points if rng.random() < 0.6}
    stored |= {tuple(int(rng.choice([0, size // 2, size - 1])) for size in shape): 100 for _ in range(3)}
    expected = Counter()
    for point in points:
        expected[tuple(at(point) for _, at, _ in written)] += stored.get(tuple(at(point) for _, at, _ in read), 0)
    text = "out[{}] += x[{}]".format(*(", ".join(at[0] for at in side) for side in (written, read)))
    order = None if rng.random() < 0.5 else rng.permutation([*extents])
    try:
        operation = sparse.generic(text, order, ranges=extents, levels="dense" if is_dense else "csf")
        result = operation(x=tensor_of(stored, shape, rng.choice(["csf", "coo"])))
    except (ArgumentError, sparse.NotationError) as error:
        assert "64 bits" in str(error) or "2**62" in str(error)
    else:
        assert entries_of(result) == dict(+expected), (text, order)


@pytest.mark.parametrize(
    ("text", "step", "tap", "shift"),
    [("p + r", 1, 1, 0), ("2 - r + p", 1, -1, 2), (f"{2**40} * p + r", 2**40, 1, 0)],
)
def test_a_convolution_along_the_longest_axis(text, step, tap, shift):
    stored = {(at,): 1 + n for n, at in enumerate([0, 1, 2**61, 2**62 - 2**40 + 1, 2**62 - 2, 2**62 - 1])}
    result = sparse.generic(f"out[p] += x[{text}] * f[r]")(x=tensor_of(stored, [2**62]), f=np.array([1, 10, 100]))
    expected = Counter()
    for ((at,), value), r in itertools.product(stored.items(), range(3)):
        p, remainder = divmod(at - shift - tap * r, step)
        expected[p,] += value * 10**r * (0 <= p < result.shape[0] and not remainder)
    assert result.shape == ((2**62 - 3) // step + 1,) and entries_of(result) == dict(+expected)


def test_a_result_whose_shape_is_too_large():
    with pytest.raises(ArgumentError, match=r"at most 2\*\*62"):
        sparse.generic(f"out[{2**61} * i] += x[i]")(x=sparse.from_dense(np.ones(9)))


def test_a_graph_refuses_sizes_that_would_wrap_past_its_checks():
    x, out = sparse.from_dense([1.0]), np.zeros(1)
    graph = sparse.generic(f"out[{2**61} * i] += x[i]").to_sdfg(x=x, out=out)
    with pytest.raises(ValueError, match=r"64 bits|do not fit"):
        graph(x=sparse.from_dense(np.ones(9)), out=out)
    assert not out.any()


@pytest.mark.parametrize("rows", [4, 1 << 16])
def test_a_result_whose_number_of_entries_would_wrap(rows):
    with pytest.raises(MemoryError):
        sparse.generic("out[i, j] = x[i]", levels="csf", shape=(rows, 2**62))(x=sparse.from_dense(np.ones(rows)))


def test_coordinates_that_floats_have_rounded_are_refused():
    with pytest.raises(sparse.TensorError, match="whole floats below"):
        sparse.from_coordinates([2**53 + 1, 1.0], 1.0)


def test_an_output_that_is_narrower_than_the_body():
    greatest, out = sparse.generic("out[i] max= a[i]"), np.zeros(3, np.int8)
    greatest(out=out, a=sparse.from_dense([0, 127, -200]))
    assert out.tolist() == [0, 127, 0]
    with pytest.raises(OverflowError, match="maximum that does not fit in int8"):
        greatest(out=out, a=sparse.from_dense([0, 0, 200]))
    with pytest.raises(OverflowError, match="int8"):
        sparse.generic("out[i] = k")(out=out, k=300)


def test_a_sum_of_400_terms():
    operation = sparse.generic("out[i] = " + " + ".join(f"{k} * x[i]" for k in range(400)))
    x, out = sparse.from_dense([0, 1.0, 0]), np.ones(3)
    assert entries_of(pickle.loads(pickle.dumps(operation))(x=x)) == {(1,): sum(range(400))}
    operation.to_sdfg(out=out, x=x)(out=out, x=x)
    assert out.tolist() == [0, sum(range(400)), 0]


@pytest.mark.parametrize(("count", "words"), [(129, "the limit is 128"), (1000, "500 deep")])
def test_a_statement_beyond_the_limits(count, words):
    with pytest.raises(sparse.NotationError, match=words):
        sparse.generic("out[i] = " + " + ".join(f"x[i + {k}]" for k in range(count)))(
            x=sparse.from_dense(np.ones(2000))
        )


@pytest.mark.parametrize("names", ["index part turn entry low", "values I i x_nnz x", "x x_size0 __return I i_count"])
def test_names_make_no_difference(names):
    out, a, b, i, r = names.split()
    x, f, result = np.array([0, 1.0, 0, 2, 3]), np.array([1.0, 10]), np.ones(4)
    operation = sparse.generic(f"{out}[{i}] += {a}[{i} + {r}] * {b}[{r}] * {out}[{i}] * {out}[3 - {i}]")
    operation(**{out: result, a: sparse.from_dense(x), b: f})
    assert result.tolist() == (1 + np.correlate(x, f)).tolist()
