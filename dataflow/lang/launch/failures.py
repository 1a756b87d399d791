"""An error of a deferred launch is raised far from its call, so it says whose it is."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable

_START, _END = " [In a deferred launch of ", ". Launches queued after it were dropped.]"


def note_on(kernels: Iterable[str]) -> str:
    return _START + " or ".join(f"kernel {name!r}" for name in dict.fromkeys(kernels)) + _END


def blame(error: Exception, kernels: Iterable[str]) -> None:
    """Add the kernels to the error's message, unless it names its own."""
    if len(error.args) == 1 and isinstance(text := error.args[0], str) and not text.endswith(_END):
        error.args = (text + note_on(kernels),)


def exit_with_failure() -> None:
    """Make the exit status 1, for a process that is already ending.

    `os._exit` would skip the remaining exit handlers and lose what files have buffered. So C's `_exit(1)` is left
    with C's own handlers, which run after all of Python's, the last one first.
    """
    libc = ctypes.CDLL(None)
    for function, argument in ((libc._exit, 1), (libc.fflush, None)):
        libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)
