"""Pairs each program with its inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Inputs = Callable[..., dict[str, Any]]


class Program(NamedTuple):
    build: Callable[[], Any]
    """Makes its graph."""
    inputs: Inputs
    sizes: dict[str, tuple[int, ...]]
    unordered: str | None
    """The output that a stream fills, in any order."""
    holds_c: bool

    def arguments(self, size: str) -> dict[str, Any]:
        """The same every time. At the size `large` a call takes some tens of milliseconds."""
        return self.inputs(np.random.default_rng(42), *self.sizes[size])

    def outcome(self, function: Callable[..., Any], size: str) -> dict[str, np.ndarray]:
        """What a version of the program leaves in its arguments, and what it returns."""
        arguments = self.arguments(size)
        result = function(**arguments)
        results = () if result is None else result if isinstance(result, tuple | list) else (result,)
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        arrays |= {f"result {number}": np.asarray(value) for number, value in enumerate(results)}
        return {name: np.sort(value) if name == self.unordered else value for name, value in arrays.items()}


PROGRAMS: dict[str, Program] = {}


def inputs_of(
    source: Any, small: tuple[int, ...], large: tuple[int, ...], unordered: str | None = None, holds_c: bool = False
) -> Callable[[Inputs], None]:
    """Registers a `dace.program`, or a function that returns a graph.

    The decorated function makes its arguments from a random generator and sizes.
    """
    name, build = getattr(source, "f", source).__name__, getattr(source, "to_sdfg", source)

    def register(inputs: Inputs) -> None:
        PROGRAMS[name] = Program(build, inputs, {"small": small, "large": large}, unordered, holds_c)

    return register
