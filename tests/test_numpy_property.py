"""Random array programs give NumPy's values, dtypes and shapes, and do to their arguments what NumPy does."""

import os

import numpy as np
from numpy_support import assert_same, defined
from random_array_programs import Writer, variables_after

import dataflow as df


def aliasing(results, arguments):
    arrays = [value for value in (*results, *arguments) if isinstance(value, np.ndarray)]
    return [[np.shares_memory(one, other) for other in arrays] for one in arrays]


def test_random_programs_agree_with_numpy(seed, monkeypatch):
    if seed % 4:  # most of the time would go to the C compiler's optimiser
        monkeypatch.setenv("CFLAGS", f"{os.environ.get('CFLAGS', '')} -O0")
    writer = Writer(seed)
    source = writer.grow(7)
    function = defined(source)
    compiled = df.jit(function)
    # Sizes stay symbolic, so the same code must serve a larger call; in a tiny one slices are cut short or empty.
    other_sizes = (writer.sizes[0] + 1, writer.sizes[1] + 1) if seed % 3 else (1 + seed % 2, 3)
    for sizes in (writer.sizes, other_sizes):
        if variables_after(writer.lines, writer.recipe.arguments(*sizes)) is not None:
            ours, theirs = writer.recipe.arguments(*sizes), writer.recipe.arguments(*sizes)
            found, wanted = compiled(*ours), function(*theirs)
            assert_same((found, ours), (wanted, theirs), source)
            assert aliasing(found, ours) == aliasing(wanted, theirs), source
