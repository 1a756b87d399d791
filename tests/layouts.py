"""Arrays in random layouts, and a way to tell that a routine did the work."""

import numpy as np

from dataflow.compiler.lower import cpu, routines
from dataflow.runtime import index


def without_fall_back(monkeypatch):
    """From now on, maps compile to no loops at all: a right answer can only be a routine's."""
    monkeypatch.setattr(cpu, "call_routine", lambda *arguments: routines.call_routine(*arguments[:-1], ()))
    monkeypatch.setattr(index, "_library", lambda: None)  # such code must be neither remembered nor looked up


def random_values(rng, shape, dtype):
    """Small integers, which every type holds and sums exactly."""
    values = rng.integers(0, 2 if np.dtype(dtype).kind == "b" else 100, shape, np.uint8).astype(dtype)
    return values + 1j * rng.integers(0, 100, shape, np.uint8).astype(dtype) if values.dtype.kind == "c" else values


def scattered(rng, shape, dtype, gaps=True):
    """A view with its axes in a random order, perhaps reversed, padded or skipping; and the memory that it lies in."""
    order = rng.permutation(len(shape))
    steps = [rng.choice([1, 1, 1, 1, 1, -1, 2]) if gaps else 1 for _ in shape]
    pads = [rng.choice([0, 0, 0, 1]) if gaps else 0 for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) + pads[axis] for axis in order]
    shift = rng.integers(0, 20)
    memory = random_values(rng, int(np.prod(stored)) + shift + 20, dtype)
    view = memory[shift:-20].reshape(stored).transpose(np.argsort(order))
    return view[(..., *(slice(None, None, s) for s in steps))][(..., *map(slice, shape))], memory


def same_view(view, memory, other):
    """The same elements of another block of memory."""
    return np.ndarray(view.shape, view.dtype, other, view.ctypes.data - memory.ctypes.data, view.strides)
