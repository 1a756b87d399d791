"""tqdm's progress bars. The loop is compiled as if there were none, and Python advances the bar beside it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dataflow.compiler.algebra import ONE, ZERO, Poly
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.values import CONTAINERS, Generator, Held, Series
from dataflow.numpy_frontend.library.sequences import as_series
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.effects import package_of
from dataflow.numpy_frontend.python.expected import AnObject
from dataflow.numpy_frontend.walker.cases import kept

BAR = "a progress bar"
"""The kind of a bar that counts the items of a sequence which only the compiled code has."""


def is_progress_bar(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return package_of(function) == "tqdm" and (name.startswith("tqdm") or name in ("trange", "tnrange"))


def progress_bar(b: JoiningBuilder, function: Any, args: list[Any], kwargs: dict[str, Any], name: str) -> Held | None:
    """None if it is not a bar over a sequence of the compiled code."""
    if function.__name__.endswith("range"):
        items = b.call(range, *args)
    else:
        kwargs = dict(kwargs)
        items = kept(b, args[0] if args else kwargs.pop("iterable", None))
        if isinstance(items, Generator):
            args = [itertools.repeat(None), *args[1:]]
        elif (series := as_series(b, items)) is not None or isinstance(items, CONTAINERS):
            length = series.length if series else ONE * len(items)
            args = [Series(length, lambda at: at, bounds=(ZERO, length, ONE)), *args[1:]]
        else:
            return None
    bar = call_python(b, function, args, kwargs, AnObject(kind=BAR), name=name, pure=True)
    return replace(bar, items=items)


def advance(b: JoiningBuilder, steps: Held) -> None:
    call_python(b, next, [steps, None], name="the progress bar", pure=True)


def steps_of(b: JoiningBuilder, bar: Held) -> Any:
    return call_python(b, iter, [bar], returns=AnObject(), name="", pure=True)


def items_shown_by(b: JoiningBuilder, value: Any) -> Any:
    """For a bar that goes to `zip`, a comprehension or the like: its items. It ends when the last one is taken."""
    if not isinstance(value, Held) or value.items is None:
        return value
    if (series := as_series(b, value.items)) is None:
        if not isinstance(value.items, Generator):
            call_python(b, list, [value], name="the progress bar", pure=True)
        return value.items
    steps = steps_of(b, value)

    def item(at: Poly) -> Any:
        call_python(b, _advance_or_end, [steps, series.length - at], name="the progress bar", pure=True)
        return series.item(at)

    return Series(series.length, item, (series,))


def _advance_or_end(steps: Iterator[Any], left: int) -> None:
    next(steps, None)
    if left == 1:
        next(steps, None)
