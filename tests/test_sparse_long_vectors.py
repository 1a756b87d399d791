"""Long vectors go in strips and batches, with code of its own for their edges."""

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
