"""Makes a call once, on examples, and notes all that compiled code must know of it."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dataflow.numpy_frontend.core.arrays import Order
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.families.examples import Data, SomeArray, Trial
from dataflow.numpy_frontend.families.members import is_sparse


class Kind(NamedTuple):
    """Of one leaf of a result."""

    type: type
    dtype: np.dtype | None = None
    rank: int | None = None
    """Both are for arrays, dense or sparse."""


def kind_of(value: Any) -> Kind:
    if type(value) is np.ndarray or is_sparse(value):
        return Kind(type(value), value.dtype, value.ndim)
    return Kind(type(value))


@dataclass
class Outcome:
    trial: Trial
    result: Any
    written: set[SomeArray]
    has_warned: bool

    def __post_init__(self) -> None:
        self.leaves = list(leaves_of(self.result))
        self.kinds = tuple(map(kind_of, self.leaves))
        self.structure = repr(mapped(self.result, lambda leaf: (leaf is None, kind_of(leaf).rank)))

    def order(self, position: int) -> Order:
        array = self.leaves[position]
        if array.flags.c_contiguous:
            return tuple(range(array.ndim))
        return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))

    def shared(self, position: int) -> set[SomeArray]:
        """The arrays that this leaf is a view of."""
        return {one for one, array in self.trial.arrays.items() if np.may_share_memory(self.leaves[position], array)}


class _Muted:
    """Standard output, without what this thread writes."""

    def __init__(self) -> None:
        self._stream, self._thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def tried(function: Callable[..., Any], arguments: Any, trial: Trial) -> Outcome | None:
    """None if it raises. Warnings, printing and draws from the global random stream leave no trace."""
    state = np.random.get_state(legacy=False)
    invalid: Any = "raise" if trial.data is Data.ZEROS else "ignore"  # LAPACK prints if a 0 / 0 gets to it
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            np.errstate(all="ignore", invalid=invalid),
            redirect_stdout(_Muted()),
        ):
            args, kwargs = trial.filled(arguments)
            before = {one: array.tobytes() for one, array in trial.arrays.items()}
            result = function(*args, **kwargs)
    except Exception:
        return None
    finally:
        np.random.set_state(state)
    written = {one for one, old in before.items() if trial.arrays[one].tobytes() != old}
    return Outcome(trial, result, written, any(one.category is UserWarning for one in caught or ()))
