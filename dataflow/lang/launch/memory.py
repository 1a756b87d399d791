"""The memory behind a session's containers, and programs that are bound to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.options import Stage
from dataflow.runtime.build import compiled
from dataflow.runtime.target import CPU, Target

Function = Callable[..., Any]


class Memory:
    """Main memory, which Python and kernels share."""

    def __init__(self, threads: int | None) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._threads = threads

    def compiled(self, program: ir.Program, positional: Sequence[str], stage: Stage) -> Function:
        return self._bound(program, positional, stage, CPU, self._fields(program, positional))

    def to_host(self, names: Iterable[str], writes: bool) -> None:
        """Python is about to touch these containers."""

    def release(self, names: Set[str]) -> None:
        for name in names:
            del self.arrays[name]

    def wait(self) -> None:
        """Return once all that was launched is done."""

    def _fields(self, program: ir.Program, positional: Sequence[str]) -> dict[str, np.ndarray]:
        names = (container.name for container in program.arguments if container.name not in positional)
        return {name: self.arrays[name] for name in names if name in self.arrays}

    def _bound(
        self, program: ir.Program, positional: Sequence[str], stage: Stage, target: Target, fixed: Mapping[str, Any]
    ) -> Function:
        # Contracting across statements would make a value depend on what its loop is fused with.
        return compiled(
            program, positional, fixed=fixed, threads=self._threads, target=target, stage=stage, contract="expressions"
        ).__call__
