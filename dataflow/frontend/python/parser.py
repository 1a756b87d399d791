"""The class of programs."""

from dataflow.numpy_frontend.programs.program import DaceProgram

__all__ = ["DaceProgram"]
