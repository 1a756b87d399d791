"""The library's functions that mean something in a program."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from dataflow import data, symbolic
from dataflow.numpy_frontend.core.table import implements

_Items = TypeVar("_Items", bound=Iterable[Any])
_Value = TypeVar("_Value")


def unroll(generator: _Items) -> _Items:
    """In `for x in unroll(...)`, the body is translated for each item, which is then a constant."""
    return generator


def nounroll(generator: _Items) -> _Items:
    """In `for x in nounroll(...)`, a loop stays a loop if it can. That is what happens anyway."""
    return generator


def inline(expression: _Value) -> _Value:
    """Python makes the calls in the expression when compiling. They must always give the same result."""
    return expression


def named(name: str | None = None) -> AbstractContextManager[None]:
    """`with named("step"):` labels some statements for the reader, and changes nothing."""
    return nullcontext()


def in_program() -> bool:
    """True in compiled code, and False when Python runs it."""
    return False


implements(unroll, nounroll, takes_mixed=True)(lambda b, generator: generator)
implements(inline, takes_mixed=True)(lambda b, expression: expression)
implements(in_program)(lambda b: True)
implements(symbolic.symbol)(lambda b, *args, **kwargs: symbolic.symbol(*args, **kwargs))
implements(data.ndarray, reads=int)(lambda b, *args, **kwargs: b.call(np.empty, *args, **kwargs))
