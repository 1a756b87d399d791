"""What programs and the objects that they call have in common."""

from dataflow.errors import DaceSyntaxError

__all__ = ["DaceSyntaxError", "SDFGConvertible"]


class SDFGConvertible:
    """A base for objects that a program can call, since their `__sdfg__` method gives a graph."""
