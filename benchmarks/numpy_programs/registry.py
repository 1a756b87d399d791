"""Pairs each program with its inputs, and judges a run of it against NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Inputs = Callable[..., tuple[Any, ...]]


class Program(NamedTuple):
    function: Callable[..., Any]
    inputs: Inputs
    sizes: dict[str, tuple[int, ...]]
    tolerance: float
    """The error allowed in each array, relative to its norm."""

    def arguments(self, size: str = "full") -> tuple[Any, ...]:
        """The same every time. At the size `full` NumPy takes about 0.1 s; `tiny` is for tests."""
        return self.inputs(np.random.default_rng(0), *self.sizes[size])

    def outcome(self, function: Callable[..., Any], size: str = "full") -> list[np.ndarray]:
        """What a version of the program returns, and then what it leaves in its arguments."""
        arguments = self.arguments(size)
        result = function(*arguments)
        results = () if result is None else result if isinstance(result, tuple) else (result,)
        return [np.asarray(value) for value in (*results, *arguments)]

    def check(self, function: Callable[..., Any], size: str = "full", exact_types: bool = True) -> None:
        """Raise unless a version of the program has NumPy's outcome."""
        pairs = zip(self.outcome(function, size), self.outcome(self.function, size), strict=True)
        for number, (found, wanted) in enumerate(pairs):
            where = f"value {number} of {self.function.__name__}"
            if not exact_types and found.size == wanted.size:
                found = found.astype(wanted.dtype).reshape(wanted.shape)
            if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
                raise TypeError(f"{where} is {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}")
            error, norm = (np.linalg.norm(np.ravel(x)) for x in (found.astype(complex) - wanted, wanted + 0.0))
            if not error <= self.tolerance * norm < np.inf:
                raise ArithmeticError(f"{where} is off by {error:.3g}, and its norm is {norm:.3g}")


PROGRAMS: dict[str, Program] = {}


def inputs_of(
    function: Callable[..., Any], full: tuple[int, ...], tiny: tuple[int, ...], tolerance: float = 1e-10
) -> Callable[[Inputs], None]:
    """Registers a program, with the decorated function that makes its arguments from a random generator and sizes."""

    def register(inputs: Inputs) -> None:
        PROGRAMS[function.__name__] = Program(function, inputs, {"full": full, "tiny": tiny}, tolerance)

    return register
