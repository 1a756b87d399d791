"""From a front end's program to a function."""

from __future__ import annotations

from collections.abc import Sequence

from dataflow.ir import nodes as ir
from dataflow.runtime.arguments import Signature
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.runtime.pipeline import checked, generate


def compiled(program: ir.Program, positional: Sequence[str] = ()) -> CompiledSDFG:
    """`positional` names the arguments and symbols that a call may pass by position, in order."""
    generated = generate(checked(program))
    signature = Signature(
        program.name, program.arguments, dict(program.symbols), tuple(positional), generated.written, {}, frozenset()
    )
    return CompiledSDFG(signature, generated)
