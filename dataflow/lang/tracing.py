"""Which kernel is being translated. Operators and functions called from it write to its IR."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow.lang.translator import Translator


class _State(threading.local):
    translator: Translator | None = None


state = _State()


def active() -> Translator | None:
    """The translator of this thread's kernel, or None in plain Python."""
    return state.translator


def required(what: str) -> Translator:
    if state.translator is None:
        raise RuntimeError(f"{what} can only be used inside a kernel")
    return state.translator


@contextmanager
def tracing(translator: Translator) -> Iterator[None]:
    outer, state.translator = state.translator, translator
    try:
        yield
    finally:
        state.translator = outer
