"""The memory behind a session's containers, and programs that are bound to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dataflow.ir import nodes as ir
from dataflow.runtime.build import compiled
from dataflow.runtime.options import Stage


class Memory:
    def __init__(self, threads: int | None) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._threads = threads

    def compiled(self, program: ir.Program, positional: Sequence[str], stage: Stage) -> Callable[..., Any]:
        """Without contracting across statements, which would make a value depend on what its loop is fused with."""
        fixed = {c.name: self.arrays[c.name] for c in self._own(program, positional)}
        return compiled(program, positional, fixed=fixed, threads=self._threads, stage=stage, contract=False).__call__

    def _own(self, program: ir.Program, positional: Sequence[str]) -> list[ir.Container]:
        return [c for c in program.arguments if c.name in self.arrays and c.name not in positional]

    def to_host(self, names: Iterable[str], writes: bool) -> None:
        """Python is about to touch these containers, which in main memory needs nothing."""

    def wait(self) -> None:
        """Return once all that was launched is done, as in main memory it already is."""
