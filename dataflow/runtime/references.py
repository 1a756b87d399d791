"""Weak references to any object, so that compiled code does not keep what its caller has dropped.

Python has none to an object with `__slots__` or to a `SimpleNamespace`. Such a one is held by a single `_Pin`, which
lets go of it at the next compilation or full garbage collection after everything else has.
"""

import gc
import sys
import weakref
from collections.abc import Callable
from typing import Any


class _Pin:
    def __init__(self, value: object) -> None:
        self.value = value

    def holders(self) -> int:
        return sys.getrefcount(self.value)


_ALONE = _Pin(object()).holders()
_pins: dict[int, _Pin] = {}


def _pin(value: object) -> _Pin:
    if not _pins and _after_collection not in gc.callbacks:
        gc.callbacks.append(_after_collection)
    return _pins.get(id(value)) or _pins.setdefault(id(value), _Pin(value))


def _after_collection(phase: str, info: dict[str, int]) -> None:
    if (phase, info["generation"]) == ("stop", 2):
        release_unused()


def release_unused() -> None:
    for address, pin in _pins.copy().items():
        if pin.holders() <= _ALONE:
            _pins.pop(address, None)


def reference_to(value: object) -> Callable[[], Any]:
    """Gives the object, or None once it is gone."""
    if type(value).__weakrefoffset__:
        return weakref.ref(value)
    pin = weakref.ref(_pin(value))
    return lambda: getattr(pin(), "value", None)


def when_gone(value: object, action: Callable[..., None], *args: Any) -> Any:
    """Calls the action once the object is gone. Returns the `weakref.finalize`, whose `detach` cancels that."""
    finalizer = weakref.finalize(value if type(value).__weakrefoffset__ else _pin(value), action, *args)
    finalizer.atexit = False
    return finalizer
