"""One compiled version of a function: which calls it serves, and how it makes them."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from dataflow.numpy_frontend.boundary.inputs import Derived, kind_at
from dataflow.numpy_frontend.boundary.objects import MISSING, Reach, Run, running
from dataflow.numpy_frontend.core.assumptions import Assumptions
from dataflow.numpy_frontend.translation import Translation

_MOST_LAYOUTS = 256
_MODEST = 1 << 26


@dataclass
class Version:
    translation: Translation
    build: Callable[[], Callable[..., Any]]
    by_class: bool
    _matcher: "_Matcher | None" = None

    @functools.cached_property
    def run(self) -> Callable[..., Any]:
        return self.build()

    def sources_for(self, leaves: Iterable[Any], given: Sequence[Any]) -> list[Any]:
        sources = [*leaves, *self.translation.captured]
        if self.translation.reach is not None:
            self.translation.reach.fill(sources, given)
        return sources

    def integers_for(self, sources: Sequence[Any]) -> list[int] | None:
        """What the program takes beside the arguments. None if it was not made for such a call."""
        values = _symbols(self.translation, sources, self.by_class)
        return None if values is None else [values[name] for name in self.translation.integers]

    def integers_in_objects(self, sources: list[Any], given: Sequence[Any], reach: Reach) -> list[int] | None:
        """Fills in the sources that are in objects, and is then a quicker `integers_for`."""
        reach.fill(sources, given)
        if self._matcher is None:
            if _symbols(self.translation, sources, self.by_class) is None:
                return None
            self._matcher = _Matcher(self.translation, self.by_class, reach, sources)
        return self._matcher.integers_for(sources)

    def call(self, sources: Sequence[Any], integers: list[int], given: Sequence[Any]) -> Any:
        translation = self.translation
        reach, values = translation.reach, [sources[at] for at in translation.passed]
        run = Run(sources, reach, translation.writers) if reach and (translation.writers or translation.calls) else None
        token = run and running.set(run)
        try:
            if translation.calls:
                return translation.calls.run(self.run, [*values, *integers], translation.make_result, sources, given)
            return translation.make_result(self.run(*values, *integers), sources)
        except BaseException as error:
            if reach and reach.assigns and not (run and run.is_current):
                error.add_note("The attributes and globals that this call has assigned may have their old values.")
            raise
        finally:
            if token:
                running.reset(token)


def _symbols(translation: Translation, sources: Sequence[Any], by_class: bool) -> dict[str, int] | None:
    if (reach := translation.reach) is not None:
        if any(kind_at(step, sources[at], by_class) != reach.kinds[at] for at, step in reach.steps.items()):
            return None
        if reach.aliasing_in(sources) != reach.aliasing:
            return None
    values = {name: probe.read(sources) for name, probe in translation.probes.items()}
    return values if translation.assumptions.hold_for(values) else None


@dataclass
class _Matcher:
    """Remembers the types and layouts that have been checked in full. Then only integers that differ need a check."""

    translation: Translation
    by_class: bool
    reach: Reach
    example: list[Any]
    known: dict[object, dict[str, int]] = field(default_factory=dict)
    partial: dict[object, Assumptions] = field(default_factory=dict)
    """The assumptions that involve some symbols."""

    def __post_init__(self) -> None:
        steps, example, probes = self.reach.steps, self.example, self.translation.probes
        self.arrays = [at for at, one in enumerate(example) if isinstance(one, np.ndarray)]
        self.plain = [at for at in steps if isinstance(example[at], bool | str | Enum)]
        decided = {at for at in steps if steps[at].is_changed or self.reach.kinds[at] is type(example[at])}
        decided |= {at for at in steps if example[at] is None or example[at] is MISSING}
        self.others = [at for at in steps if at not in decided and at not in (*self.arrays, *self.plain)]
        self.integers = [
            (name, one.source) for name, one in probes.items() if not isinstance(one, Derived) and one.what == "value"
        ]
        self.is_derived = any(isinstance(one, Derived) for one in probes.values())
        self.may_alias = len(self.reach.objects) > 1 or bool(self.reach.fixed)
        self.types, self.example = list(map(type, example)), []

    def integers_for(self, sources: list[Any]) -> list[int] | None:
        reach, translation = self.reach, self.translation
        if list(map(type, sources)) != self.types or (self.may_alias and reach.aliasing_in(sources) != reach.aliasing):
            return None
        key = (
            *[((one := sources[at]).dtype, one.shape, one.strides) for at in self.arrays],
            *[sources[at] for at in self.plain],
            *[kind_at(reach.steps[at], sources[at], self.by_class) for at in self.others],
        )
        values = self.known.get(key)
        if values is not None and (new := {n: int(sources[at]) for n, at in self.integers if sources[at] != values[n]}):
            values = values | new
            is_modest = min(new.values()) >= -_MODEST and max(new.values()) <= _MODEST
            values = values if is_modest and self._involving(key, tuple(new), values).hold_for(values) else None
        if values is None:
            if (values := _symbols(translation, sources, self.by_class)) is None:
                return None
            self.partial.clear()
            if len(self.known) >= _MOST_LAYOUTS:
                self.known.clear()
        if not self.is_derived:
            self.known[key] = values
        return [values[name] for name in translation.integers]

    def _involving(self, key: object, names: tuple[str, ...], values: dict[str, int]) -> Assumptions:
        """Without those on magnitudes, if no modest integers can break them."""
        if (found := self.partial.get((key, names))) is None:
            found = self.partial[key, names] = self.translation.assumptions.involving(set(names))
            worst = values | {name: max(_MODEST, abs(values[name])) for name, _ in self.integers}
            found.small = [one for one in found.small if not Assumptions(small=[one]).hold_for(worst)]
        return found
