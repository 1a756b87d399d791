"""What is launched."""

from __future__ import annotations

from dataclasses import dataclass

from dataflow.ir import nodes as ir

RANDOM = "random"
"""The session's container of two uint64: the seed, and how many tasks have drawn from it."""


@dataclass(frozen=True, eq=False)
class Launchable:
    """One specialisation of a kernel."""

    name: str
    program: ir.Program
    """Not yet checked. Its arguments are containers of the session, arrays of the caller, and results."""
    positional: tuple[str, ...] = ()
    """The scalars and arrays that a call passes, in order."""
    takes_arrays: bool = False
    returns: bool = False
