"""The decorators of programs, and the functions that mean something in one."""

from dataflow.numpy_frontend.programs.functions import in_program, inline, named, nounroll, unroll
from dataflow.numpy_frontend.programs.program import method, program

function = program

__all__ = ["function", "in_program", "inline", "method", "named", "nounroll", "program", "unroll"]
