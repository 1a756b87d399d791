"""What a transformation is, and how one is applied to a graph."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.rewrites.legality import Refusal
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.validation import validate_sdfg

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

Match = dict[str, Any]
"""The parts of a graph that one application works on, by the keywords that `apply_to` takes."""


class Transformation:
    """Subclasses give `matches` and `apply`. Class attributes are the options, and their values the defaults."""

    repeats: ClassVar[bool] = True
    """False if it would apply to its own result for ever. It is then applied once to each match, however asked."""

    def __init__(self, **options: Any) -> None:
        known = [name for name in dir(type(self)) if not hasattr(Transformation, name) and not name.startswith("_")]
        known = [name for name in known if not callable(getattr(self, name))]
        for name, value in options.items():
            if name not in known:
                raise TypeError(f"{type(self).__name__} has no option {name!r}. It has: {', '.join(known) or 'none'}.")
            setattr(self, name, value)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        """The places in this one graph where it might apply. Nested graphs are offered separately."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `matches(self, sdfg)`")

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        """Change the graph, or raise `Refusal` before changing anything."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `apply(self, sdfg, **match)`")

    @classmethod
    def apply_to(
        cls,
        sdfg: SDFG,
        options: Mapping[str, Any] | None = None,
        *,
        verify: bool = True,
        save: bool = False,
        **context: Any,
    ) -> int:
        """Apply it once, at the first match that has these parts. Returns 1, or raises `Refusal` with the reason."""
        transformation, refusal = cls(**(options or {})), None
        with deep_recursion():
            validate_sdfg(sdfg)
            for graph, match in _matches(transformation, sdfg, None):
                if unknown := sorted(context.keys() - match.keys()):
                    raise TypeError(f"{cls.__name__} is aimed with {', '.join(match)}, not with {unknown[0]}")
                if all(match[name] is part for name, part in context.items()):
                    try:
                        transformation.apply(graph, **match)
                    except Refusal as error:
                        refusal = refusal or error
                        continue
                    _finish(sdfg)
                    return 1
        reason = refusal or "this graph has no place where the given parts stand in the pattern that it needs"
        raise Refusal(f"{cls.__name__} does not apply: {reason}")

    @classmethod
    def can_be_applied_to(cls, sdfg: SDFG, options: Mapping[str, Any] | None = None, **context: Any) -> bool:
        """Whether `apply_to` would succeed. The graph is left as it is."""
        root = sdfg
        while root.parent_sdfg is not None:
            root = root.parent_sdfg
        with deep_recursion(), suppress(Refusal):
            _, twin, parts = copy.deepcopy((root, sdfg, context))
            return bool(cls.apply_to(twin, options, **parts))
        return False


def _finish(sdfg: SDFG) -> None:
    propagate_memlets_sdfg(sdfg)
    validate_sdfg(sdfg)


def _matches(
    transformation: Transformation, sdfg: SDFG, states: Sequence[SDFGState] | None
) -> Iterator[tuple[SDFG, Match]]:
    for graph in sdfg.all_sdfgs_recursive():
        for match in transformation.matches(graph):
            if states is None or any(part is state or part in state for part in match.values() for state in states):
                yield graph, match


def _first(transformation: Transformation, matches: Iterable[tuple[SDFG, Match]]) -> bool:
    for graph, match in matches:
        with suppress(Refusal):
            transformation.apply(graph, **match)
            return True
    return False


def _is_current(root: SDFG, graph: SDFG, match: Match) -> bool:
    if graph is not root and graph not in root.all_sdfgs_recursive():
        return False
    parts = (part for part in match.values() if part is not None)
    return all(any(part in block.nodes() for block in graph.blocks()) for part in parts)


def _sweep(transformation: Transformation, sdfg: SDFG, states: Sequence[SDFGState] | None) -> int:
    """Each match that is there now, if its parts still are when its turn comes."""
    found = list(_matches(transformation, sdfg, states))
    return sum(_is_current(sdfg, *one) and _first(transformation, [one]) for one in found)


def _outline(sdfg: SDFG) -> tuple[str, ...]:
    """What tells one round's graph from another's, apart from the names that it has made up."""
    parts = [*sdfg.all_nodes_recursive(), *sdfg.all_edges_recursive()]
    return tuple(sorted(f"{type(part).__name__} {len(getattr(part, 'params', ()))}" for part, _ in parts))


def apply_all(sdfg: SDFG, kinds: Any, options: Any, states: Sequence[SDFGState] | None, repeated: bool) -> list[int]:
    """How many times each of the kinds applied."""
    kinds = list(kinds) if isinstance(kinds, list | tuple) else [kinds]
    options = list(options) if isinstance(options, list | tuple) else [options] * len(kinds)
    if len(options) != len(kinds) or not all(isinstance(k, type) and issubclass(k, Transformation) for k in kinds):
        raise TypeError("pass a Transformation class or a list of them, and one dictionary of options for each")
    if isinstance(states, SDFGState):
        states = [states]
    chosen = [kind(**(given or {})) for kind, given in zip(kinds, options, strict=True)]
    with deep_recursion():
        validate_sdfg(sdfg)
        if not repeated:
            counts = [int(_first(one, _matches(one, sdfg, states))) for one in chosen]
        else:
            counts = more = [_sweep(one, sdfg, states) for one in chosen]
            seen = set[tuple[str, ...]]()
            # Two transformations may undo each other.
            while any(more) and (outline := _outline(sdfg)) not in seen:
                seen.add(outline)
                more = [_sweep(one, sdfg, states) if one.repeats else 0 for one in chosen]
                counts = [a + b for a, b in zip(counts, more, strict=True)]
        if any(counts):
            _finish(sdfg)
    return counts
