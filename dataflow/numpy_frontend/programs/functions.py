"""The library's functions that mean something in a program."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from dataflow import data, symbolic
from dataflow.numpy_frontend.core.table import implements

_Items = TypeVar("_Items", bound=Iterable[Any])


def unroll(generator: _Items) -> _Items:
    """In `for x in unroll(...)`, the body is translated for each item, which is then a constant."""
    return generator


def nounroll(generator: _Items) -> _Items:
    """In `for x in nounroll(...)`, a loop stays a loop if it can. That is what happens anyway."""
    return generator


def in_program() -> bool:
    """True in compiled code, and False when Python runs it."""
    return False


implements(unroll, nounroll, takes_mixed=True)(lambda b, generator: generator)
implements(in_program)(lambda b: True)
implements(symbolic.symbol)(lambda b, *args, **kwargs: symbolic.symbol(*args, **kwargs))
implements(data.ndarray, reads=int)(lambda b, *args, **kwargs: b.call(np.empty, *args, **kwargs))
