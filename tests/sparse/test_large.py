"""Large operands go in strips, batches and panels, and are transposed by compiled code."""

import numpy as np
import pytest

from dataflow import sparse

LENGTH = 150_000


def patchy(rng, dtype):
    """Stretches that are full, empty and everything between."""
    density = np.repeat(rng.choice([0, 0.02, 0.5, 0.9, 1], LENGTH // 1000), 1000)
    return (rng.integers(1, 5, LENGTH) * (rng.random(LENGTH) < density)).astype(dtype)


@pytest.mark.parametrize("order", ["p r", "r p", None])
@pytest.mark.parametrize(
    ("index", "taps", "dtype"),
    [("p + r", 3, "float64"), (f"{LENGTH - 1} - p - r", 2, "int16"), ("p - 2*r + 4", 3, "complex64")],
)
def test_a_convolution_that_also_reads_along_its_output(order, index, taps, dtype):
    rng = np.random.default_rng(0)
    x, f, g = patchy(rng, dtype), np.arange(1, taps + 1).astype(dtype), rng.integers(1, 4, LENGTH - 4).astype(dtype)
    out = np.ones(LENGTH - 4, dtype)
    sparse.generic(f"out[p] += x[{index}] * f[r] * g[p]", order)(out=out, x=sparse.from_dense(x), f=f, g=g)
    windows = x[eval(index, {"p": np.arange(LENGTH - 4)[:, None], "r": np.arange(taps)})]
    np.testing.assert_array_equal(out, 1 + windows @ f * g)


@pytest.mark.parametrize("order", ["p r", "r p", None])
def test_infinities_meet_only_stored_entries(order):
    x, f, out = patchy(np.random.default_rng(1), float), np.array([1, np.inf, 2]), np.zeros(LENGTH - 2)
    x[::997] = np.nan
    sparse.generic("out[p] += x[p + r] * f[r]", order)(out=out, x=sparse.from_dense(x), f=f)
    np.testing.assert_array_equal(out, x[:-2] + np.where(x[1:-1] > 0, np.inf, x[1:-1]) + 2 * x[2:])


def test_a_maximum_in_strips_counts_its_zeros():
    x, out = -patchy(np.random.default_rng(2), float), np.full(LENGTH - 2, -9.0)
    sparse.generic("out[p] max= x[p + r]", "r p")(out=out, x=sparse.from_dense(x))
    np.testing.assert_array_equal(out, np.max([x[:-2], x[1:-1], x[2:]], axis=0))


@pytest.mark.parametrize(
    ("levels", "row", "column"),
    [
        (["compressed", "compressed", "compressed"], "i + r", "j + s"),
        (["dense", "compressed", "dense"], "2*i + 2*r", "399 - j - s"),
        (["compressed", "singleton", "compressed"], "i + r", "4*j + s + 1"),
    ],
)
def test_an_image_with_channels_and_its_output_first(levels, row, column):
    rng = np.random.default_rng(3)
    x, f = patchy(rng, float)[:144_000].reshape(120, 400, 3), rng.integers(1, 5, (3, 2, 3)).astype(float)
    x[:, 200:] = rng.integers(1, 5, (120, 200, 3)) * (rng.random((120, 200, 3)) < 0.9)
    convolve = sparse.generic(f"out[i, j] += x[{row}, {column}, c] * f[r, s, c]", "i j r s c")
    convolve(out=(out := np.ones((58, 99))), x=sparse.from_dense(x, levels), f=f)
    grid = dict(zip("ijrs", np.ogrid[:58, :99, :3, :2], strict=True))
    np.testing.assert_array_equal(out, 1 + (x[eval(row, grid), eval(column, grid)] * f).sum((2, 3, 4)))


@pytest.mark.parametrize(
    ("shape", "levels", "axes"),
    [
        ((700, 500), "csc", None),
        ((700, 500), "dcsc", None),
        ((70, 50, 100), "coo", (2, 1, 0)),
        ((70, 50, 100), "csf", (0, 2, 1)),
    ],
)
def test_transposing_gives_what_sorting_does(shape, levels, axes):
    dense = np.random.default_rng(4).integers(0, 3, shape).astype(np.float32)
    dense[:, 7] = 0
    converted, expected = sparse.from_dense(dense).convert(levels, axes), sparse.from_dense(dense, levels, axes)
    for part in ("positions", "coordinates", "values", "index_dtype"):
        np.testing.assert_equal(getattr(converted, part), getattr(expected, part))
