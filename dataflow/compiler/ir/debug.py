"""`DATAFLOW_IR=verify` verifies the IR after each pass, and `DATAFLOW_IR=dump` prints it too."""

from __future__ import annotations

import os
import sys

from dataflow.compiler.ir import nodes as ir


def debug_mode() -> str:
    mode = os.environ.get("DATAFLOW_IR", "")
    if mode not in ("", "verify", "dump"):
        raise ValueError(
            f"the environment variable DATAFLOW_IR is {mode!r}. Set it to 'verify' or 'dump', or unset it."
        )
    return mode


def verify_and_dump(program: ir.Program, made_by: str, before: ir.Program | None = None) -> None:
    """Verify and print the program, as far as `DATAFLOW_IR` asks for that."""
    if not (mode := debug_mode()):
        return
    if program == before:
        if mode == "dump":
            print(f"# after {made_by}: no change\n", file=sys.stderr)
        return
    from dataflow.compiler.ir.printer import format_program
    from dataflow.compiler.ir.verifier import VerificationError, verify

    if mode == "dump":
        print(f"# after {made_by}\n{format_program(program)}\n", file=sys.stderr)
    try:
        verify(program)
    except VerificationError as error:
        raise VerificationError(f"the IR of {program.name} is malformed after {made_by}: {error}") from None
