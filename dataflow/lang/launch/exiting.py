"""Runs the queued launches when the process ends. Python ignores an exit handler's error, so the status is set here."""

import atexit
import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial

Action = Callable[[], None]


def run_at_exit(action: Action) -> None:
    """In this process and in its children. If the action raises, the error is printed and the exit status is 1."""
    atexit.register(_run, action, _fail_after_other_handlers)
    _run_at_end_of_worker(action)
    os.register_at_fork(after_in_child=partial(_run_at_end_of_worker, action))


def _run_at_end_of_worker(action: Action) -> None:
    """A forked worker of `multiprocessing` runs no exit handlers, only the finalizers made since it started."""
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        finalize = partial(util.Finalize, callback=_run, args=(action, _fail_now), exitpriority=-1000)  # the last
        util.register_after_fork(action, finalize)
        if sys.modules["multiprocessing"].parent_process() is not None:  # it has started already
            finalize(action)


def _run(action: Action, fail: Action) -> None:
    try:
        action()
    except Exception:
        sys.excepthook(*sys.exc_info())
        fail()


def _fail_now() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


def _fail_after_other_handlers() -> None:
    """`os._exit` would skip the remaining exit handlers and lose what files have buffered.

    So C's `_exit(1)` is left with C's own handlers, which run after all of Python's, the last one first.
    """
    libc = ctypes.CDLL(None)
    for function, argument in ((libc._exit, 1), (libc.fflush, None)):
        libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)
