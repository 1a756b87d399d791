"""Finds out why a function has to be compiled again, so that it need not be next time, or else to say so."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dataflow.compiler.ir.nodes import user_name
from dataflow.errors import calling_frame
from dataflow.numpy_frontend.boundary.guards import are_unchanged
from dataflow.numpy_frontend.boundary.inputs import Probe, is_variable, kind_at, kind_of
from dataflow.numpy_frontend.boundary.objects import is_plain_class
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.translation import Request, Translation, leaf_names

_TOO_OFTEN = 10


class RecompilationWarning(UserWarning):
    """A function is compiled again and again, since something that is compiled in keeps changing."""


class Recompilations:
    def __init__(self, name: str) -> None:
        self.name, self.has_warned = name, False
        self.changing: set[object] = set()
        """The keys of the guards on numbers and arrays that are better passed to each call."""
        self._counts = Counter[object]()
        self._arguments: dict[str, object] = {}

    def note(self, last: Translation, sources: Sequence[Any], by_class: bool) -> None:
        """For a call that the last translation for such arguments does not serve."""
        for key, guard in last.watched.items():
            if isinstance(key, tuple) and not are_unchanged([guard]):
                self._count(key, repr(next((part for part in key if isinstance(part, str)), "a global")))
                if self._is_worth_passing(key, guard.read):
                    self.changing.add(key)
        for name in dict.fromkeys(_changed(last, sources, by_class)):
            self._count(name, repr(name))

    def _is_worth_passing(self, key: object, read: Any) -> bool:
        """An integer is given a second chance, since loops over a known size are faster."""
        try:
            leaves = list(leaves_of(read()))
        except (AttributeError, KeyError, ValueError):
            return False
        can_pass = all(is_variable(one) or isinstance(one, np.ndarray) or is_plain_class(type(one)) for one in leaves)
        return can_pass and (self._counts[key] > 1 or not any(isinstance(one, int | np.integer) for one in leaves))

    def note_arguments(self, request: Request, leaves: Sequence[Any]) -> None:
        """For a call with a new kind of arguments. Arrays and numbers only have so many kinds."""
        kinds: dict[str, list[object]] = {}
        for (position, _), leaf in zip(leaf_names(request), leaves, strict=True):
            kind = None if is_variable(leaf) or isinstance(leaf, np.ndarray) else kind_of(leaf, request.by_class)
            kinds.setdefault(list(request.signature.parameters)[position], []).append(kind)
        for name, kind in kinds.items():
            if self._arguments.get(name, kind) != kind:
                self._count(name, f"the argument {name!r}")
            self._arguments[name] = kind

    def _count(self, key: object, culprit: str) -> None:
        self._counts[key] += 1
        if self._counts[key] >= _TOO_OFTEN and not self.has_warned:
            self.has_warned, frame = True, calling_frame()
            text = (
                f"{self.name} has been compiled {_TOO_OFTEN} times over, because {culprit} keeps changing and the code "
                "depends on its value or its length. Keep it the same, or put what changes in an array."
            )
            file, line = (frame.f_code.co_filename, frame.f_lineno) if frame else (__file__, 0)
            warnings.warn_explicit(text, RecompilationWarning, file, line)


def _changed(last: Translation, sources: Sequence[Any], by_class: bool) -> Iterator[str]:
    """The attributes that are of another kind now, or else the integers that were compiled for by value."""
    if (reach := last.reach) is not None:
        names = [one.name for at, one in reach.steps.items() if kind_at(one, sources[at], by_class) != reach.kinds[at]]
        if names:
            yield from names
            return
    for name, value in last.assumptions.equal.items():
        probe = last.probes.get(name)
        if isinstance(probe, Probe) and probe.what == "value" and value.value not in (None, probe.read(sources)):
            yield user_name(name)
