"""Passes over a whole graph, and pipelines that run them after those they depend on."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow.nodes import MapEntry, NestedSDFG
from dataflow.sdfg.graph import OrderedGraph
from dataflow.sdfg.state import SDFGState
from dataflow.transformation.transaction import transaction

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = ["FixedPointPipeline", "Modifies", "Pass", "Pipeline", "ScopePass", "StatePass", "VisitorPass"]

Results = dict[str, Any]
"""What the passes so far have returned, by the names of their classes."""


class Modifies(enum.Flag):
    """The kinds of part that a pass may change."""

    Nothing = 0
    Descriptors = enum.auto()
    Symbols = enum.auto()
    States = enum.auto()
    InterstateEdges = enum.auto()
    AccessNodes = enum.auto()
    Scopes = enum.auto()
    Tasklets = enum.auto()
    NestedSDFGs = enum.auto()
    Memlets = enum.auto()
    Nodes = AccessNodes | Scopes | Tasklets | NestedSDFGs
    Edges = InterstateEdges | Memlets
    CFG = States | InterstateEdges
    Everything = Descriptors | Symbols | CFG | Nodes | Memlets


class Pass:
    """Subclasses give `apply_pass`. Class attributes are the options, and their values the defaults."""

    CATEGORY: ClassVar[str] = "Helper"

    def __init__(self, **options: Any) -> None:
        self.set_options(options)

    def _is_option(self, name: str) -> bool:
        value = vars(self).get(name, getattr(type(self), name, None))
        return not (name.startswith("_") or name == "CATEGORY" or callable(value) or isinstance(value, property))

    def set_options(self, options: Mapping[str, Any] | None) -> None:
        for name, value in (options or {}).items():
            if name not in dir(self) or not self._is_option(name):
                known = ", ".join(filter(self._is_option, dir(self))) or "none"
                raise TypeError(f"{type(self).__name__} has no option {name!r}. It has: {known}.")
            setattr(self, name, value)

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> Any:
        """Returns what it found or did, or None if it did nothing."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `apply_pass(self, sdfg, pipeline_results)`")

    def depends_on(self) -> Iterable[type[Pass] | Pass]:
        """The passes whose results it needs."""
        return set()

    def modifies(self) -> Modifies:
        return Modifies.Everything

    def should_reapply(self, modified: Modifies) -> bool:
        """Whether its result is out of date after such changes."""
        return bool(modified)

    def report(self, pass_retval: Any) -> str | None:
        """Its result, in words."""
        return None


def all_states(sdfg: SDFG) -> Iterator[SDFGState]:
    """Those of a graph and of the graphs nested in it."""
    return (state for graph in sdfg.all_sdfgs_recursive() for state in graph.states())


def _found(results: Iterable[tuple[Any, Any]]) -> dict[Any, Any] | None:
    return {part: result for part, result in results if result is not None} or None


class StatePass(Pass):
    """Calls `apply(state, pipeline_results)` for every state. Returns the results by state."""

    apply: Any

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> Any:
        return _found((state, self.apply(state, pipeline_results)) for state in all_states(sdfg))


class ScopePass(Pass):
    """Calls `apply(map_entry, state, pipeline_results)` for every map. Returns the results by map entry."""

    apply: Any

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> Any:
        maps = ((node, state) for state in all_states(sdfg) for node in state.nodes() if isinstance(node, MapEntry))
        return _found((entry, self.apply(entry, state, pipeline_results)) for entry, state in maps)


class VisitorPass(Pass):
    """Calls `visit_<class name>(part, parent, pipeline_results)` for every part. Returns the results by part."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> Any:
        return _found(self._visit(sdfg, None, pipeline_results))

    def _visit(self, part: Any, parent: Any, results: Results) -> Iterator[tuple[Any, Any]]:
        if (method := getattr(self, f"visit_{type(part).__name__}", None)) is not None:
            yield part, method(part, parent, results)
        if isinstance(part, NestedSDFG):
            yield from self._visit(part.sdfg, part, results)
        elif isinstance(part, OrderedGraph):
            for inner in (*part.nodes(), *part.edges(), *(edge.data for edge in part.edges())):
                yield from self._visit(inner, part, results)


def _kind(given: type[Pass] | Pass) -> type[Pass]:
    return given if isinstance(given, type) else type(given)


class Pipeline(Pass):
    """Runs passes in order. One that another depends on is added, and is run again when it is out of date."""

    def __init__(self, passes: Iterable[Pass] = ()) -> None:
        self.passes = list(passes)
        if not all(isinstance(one, Pass) for one in self.passes):
            raise TypeError("a pipeline takes a list of passes, such as [FuseStates(), InlineSDFGs()]")
        self._by_kind = {type(one): one for one in self.passes}
        for one in self.passes:  # which grows
            for needed in one.depends_on():
                if _kind(needed) not in self._by_kind:
                    self.passes.append(needed() if isinstance(needed, type) else needed)
                    self._by_kind[_kind(needed)] = self.passes[-1]
        self._modified = Modifies.Nothing

    def modifies(self) -> Modifies:
        result = Modifies.Nothing
        for one in self.passes:
            result |= one.modifies()
        return result

    def should_reapply(self, modified: Modifies) -> bool:
        return any(one.should_reapply(modified) for one in self.passes)

    def iterate_over_passes(self, sdfg: SDFG) -> Iterator[Pass]:
        """The passes to run, each when the one before has finished."""
        since: dict[int, Modifies] = {}

        def due(one: Pass, waiting: tuple[Pass, ...]) -> Iterator[Pass]:
            if any(one is other for other in waiting):
                raise ValueError(f"the pass {type(one).__name__} depends on itself")
            if id(one) in since and not (waiting and since[id(one)] and one.should_reapply(since[id(one)])):
                return
            for needed in sorted(map(_kind, one.depends_on()), key=lambda kind: kind.__name__):
                yield from due(self._by_kind[needed], (*waiting, one))
            yield one
            since.update({key: changes | self._modified for key, changes in since.items()})
            since[id(one)] = Modifies.Nothing

        for one in self.passes:
            yield from due(one, ())

    def apply_subpass(self, sdfg: SDFG, p: Pass, state: Results) -> Any:
        return p.apply_pass(sdfg, state)

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> Results | None:
        """Returns the results by the name of each pass's class. If a pass fails, the graph is left as it was."""
        results: Results = {}
        with transaction(sdfg):
            for one in self.iterate_over_passes(sdfg):
                result = self.apply_subpass(sdfg, one, pipeline_results)
                self._modified = Modifies.Nothing if result is None else one.modifies()
                if result is not None:
                    results[type(one).__name__] = pipeline_results[type(one).__name__] = result
        return results or None


class FixedPointPipeline(Pipeline):
    """Runs its passes again and again, until none changes the graph."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> Results | None:
        changing = {type(one).__name__ for one in self.passes if one.modifies()}
        results: Results = {}
        with transaction(sdfg):
            while changing & (latest := super().apply_pass(sdfg, pipeline_results) or {}).keys():
                results |= latest
        return results or None
