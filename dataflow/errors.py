"""The library's exceptions, and the place in the user's code that they point at."""

import os
import sys
from typing import Any, NamedTuple

from codegen.toolchain import CompilerError

__all__ = [
    "ArgumentError",
    "CompilerError",
    "DaceSyntaxError",
    "InvalidSDFGEdgeError",
    "InvalidSDFGError",
    "InvalidSDFGInterstateEdgeError",
    "InvalidSDFGNodeError",
    "MissingArgumentError",
    "OutOfBoundsError",
]

_PACKAGE = os.path.dirname(__file__) + os.sep


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    @property
    def filename(self) -> str:
        return self.file

    @property
    def start_line(self) -> int:
        return self.line

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


def DebugInfo(
    start_line: int, start_column: int = 0, end_line: int = -1, end_column: int = 0, filename: str | None = None
) -> Place:
    """A place, as the `debuginfo` arguments take it. Only the file and the first line are kept."""
    return Place(filename or "<unknown>", start_line)


def calling_frame() -> Any:
    """The innermost frame outside this library, or None."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


def caller() -> Place | None:
    """The line outside this library that is calling into it."""
    frame = calling_frame()
    return None if frame is None else Place(frame.f_code.co_filename, frame.f_lineno)


def located(place: Place | None, message: str) -> str:
    return message if place is None else f"{place}: {message}"


class InvalidSDFGError(ValueError):
    """The graph cannot be compiled. `element` is the part at fault, where there is one."""

    def __init__(self, message: str, element: Any = None, *numbers: int | None) -> None:
        """Users' library nodes may pass a graph, and the numbers of the state and of the part in it, as in DaCe."""
        self.numbers = numbers
        super().__init__(located(getattr(element, "debuginfo", None), message))
        self.message = message
        self.element = element


class InvalidSDFGNodeError(InvalidSDFGError):
    """A node of a state is at fault."""


class InvalidSDFGEdgeError(InvalidSDFGError):
    """An edge of a state, or its memlet, is at fault."""


class InvalidSDFGInterstateEdgeError(InvalidSDFGError):
    """A transition between states is at fault."""


class OutOfBoundsError(InvalidSDFGEdgeError, IndexError):
    """An access that is outside its array whenever it runs."""


class DaceSyntaxError(SyntaxError):
    """A program cannot be compiled. Where NumPy would raise `ValueError` or the like, the error is that as well."""


class ArgumentError(TypeError, ValueError):
    """An argument of a call does not fit the program. Nothing has been written."""


class MissingArgumentError(ArgumentError, KeyError):
    """A call lacks an argument, or has one that the program does not know."""

    __str__ = ValueError.__str__
