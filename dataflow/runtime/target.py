"""What a target is, and the default one: the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.machine import Machine, host
from dataflow.compiler.generated import CodeObject, Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.options import Options
from dataflow.runtime.compiled import CompiledSDFG, CpuFunction
from dataflow.runtime.conversions import as_view

if TYPE_CHECKING:
    from dataflow.compiler.rewrites.legality import Pass


class Target(ABC):
    """Where a program runs. It says what the machine is like, how to lower, and where arrays live.

    To add one, subclass this and name it in `dataflow/targets.py`. Import the compiler inside `passes` and `generate`:
    a warm start calls neither.
    """

    name: str
    function_type: type[CompiledSDFG]
    """Compiles the code into something to call."""
    has_own_memory = False
    """Whether its arrays are out of NumPy's reach."""

    @property
    def machine(self) -> Machine:
        return host()

    @abstractmethod
    def passes(self) -> Sequence[Pass]:
        """Its own passes, which always run, after the optimiser's."""

    @abstractmethod
    def generate(self, program: ir.Program, options: Options) -> Generated:
        """Lower and print a program that has been through all the passes."""

    @abstractmethod
    def source_files(self, name: str, generated: Generated) -> list[CodeObject]:
        """The code, for a user to read."""

    def outline(self, name: str, value: Any) -> np.ndarray:
        """An array with an argument's type and layout, wherever that lives. Its elements must not be read."""
        return as_view(name, value)

    def beside(self, owner: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Takes a view that was made from a bare address in the owner's memory, and makes it live where that does."""
        return view


class CpuTarget(Target):
    name = "cpu"
    function_type = CpuFunction

    def passes(self) -> Sequence[Pass]:
        from dataflow.compiler.lower.scatters import parallelise_scatters

        return (parallelise_scatters,)

    def generate(self, program: ir.Program, options: Options) -> Generated:
        from codegen.pipeline import emit_c
        from dataflow.compiler.lower.cpu import lower

        main, faults = lower(program, options.machine)
        return Generated(emit_c(main, options.contract), faults)

    def source_files(self, name: str, generated: Generated) -> list[CodeObject]:
        return [CodeObject(name, generated.code)]


CPU = CpuTarget()
