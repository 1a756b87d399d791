"""Which kernel is being translated. Operators and functions called from it write to its IR."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from dataflow.frontend.emitter import Emitter


class Trace(Protocol):
    emitter: Emitter

    def subscript(self, field: Any, key: Any) -> Any: ...

    def store(self, field: Any, key: Any, value: Any) -> None: ...


class _State(threading.local):
    trace: Any = None


state = _State()


def active() -> Any:
    """The `Trace` of this thread, or None in plain Python."""
    return state.trace


def required(what: str) -> Any:
    if state.trace is None:
        raise RuntimeError(f"{what} can only be used inside a kernel")
    return state.trace


@contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    outer, state.trace = state.trace, trace
    try:
        yield
    finally:
        state.trace = outer
