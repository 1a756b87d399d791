"""Tells whether a fork has left this process without its OpenMP threads.

GCC's OpenMP library keeps a pool of threads. The child of a fork inherits the pool's records but not its threads, and
would wait for them for ever. Any package may have started the pool, and the fork may have come before this import.
"""

import ctypes
import os
from contextlib import suppress

_FORKED_WITHOUT_EXEC = 0x40
"""Linux's `PF_FORKNOEXEC`, among the flags of a process."""


def _is_forked() -> bool:
    try:
        with open("/proc/self/stat", "rb") as file:
            flags = file.read().rpartition(b")")[2].split()[6]  # the name before the bracket may hold spaces
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


def _is_openmp_loaded() -> bool:
    """A library that programs would bind to: the system's, or a wheel's copy whose symbols are global."""
    with suppress(OSError):
        return bool(ctypes.CDLL("libgomp.so.1", os.RTLD_NOW | os.RTLD_NOLOAD))  # cffi crashes where it is not loaded
    return hasattr(ctypes.CDLL(None), "GOMP_parallel")


threads_lost = _is_forked() and _is_openmp_loaded()


def _after_fork() -> None:
    global threads_lost
    threads_lost = _is_openmp_loaded()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
