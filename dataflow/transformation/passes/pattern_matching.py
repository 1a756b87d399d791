"""Finding the matches of patterns, and passes that apply transformations."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow.sdfg.graph import SubgraphView
from dataflow.transformation.base import States, apply_all, instances, matches_of
from dataflow.transformation.interface import separate_nested_graphs
from dataflow.transformation.matching import Graph, occurrences
from dataflow.transformation.pass_pipeline import Pass, Results
from dataflow.transformation.transformation import PatternTransformation, stands_for

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def match_patterns(
    sdfg: SDFG, patterns: Any, *, permissive: bool = False, states: States = None, options: Any = None
) -> Iterator[PatternTransformation]:
    """A transformation for each place where one of these kinds applies, aimed at that place."""
    separate_nested_graphs(sdfg)
    for kind in instances(patterns, options):
        if not isinstance(kind, PatternTransformation):
            raise TypeError(f"{type(kind).__name__} has no pattern. Ask its `matches` method instead.")
        for graph, match in list(matches_of(kind, sdfg, states)):
            if (aimed := copy.copy(kind)).applies_at(graph, match, permissive):
                yield aimed


def enumerate_matches(
    sdfg: SDFG, pattern: Graph, node_match: Callable[[Any, Any], bool] | None = None
) -> Iterator[SubgraphView[Any, Any]]:
    """Each subgraph that is like the pattern. `node_match` gets `{"node": ...}` for a node and for the pattern's."""
    if not pattern.nodes():
        raise ValueError("the pattern has no nodes")

    def fits(node: Any, wanted: Any) -> bool:
        return stands_for(node, wanted) if node_match is None else node_match({"node": node}, {"node": wanted})

    for nested in sdfg.all_sdfgs_recursive():
        graphs: list[Any] = [*nested.all_control_flow_regions(), *nested.states()]
        for graph in graphs:
            yield from (SubgraphView(graph, found.values()) for found in occurrences(pattern, graph, fits))


class PatternMatchAndApply(Pass):
    """Applies each transformation once. Returns what the applications returned, by the transformations' names."""

    _how: ClassVar[Any] = "once"

    def __init__(
        self,
        transformations: Any,
        permissive: bool = False,
        validate: bool = True,
        validate_all: bool = False,
        states: States = None,
        print_report: bool | None = None,
        progress: bool | None = None,
        order_by_transformation: bool = True,
    ) -> None:
        self.transformations = instances(transformations)
        self.permissive, self.validate, self.states = permissive, validate, states

    def depends_on(self) -> set[Any]:
        return {needed for one in self.transformations for needed in one.depends_on()}

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> dict[str, list[Any]] | None:
        for one in self.transformations:
            vars(one)["_pipeline_results"] = pipeline_results
        results = apply_all(sdfg, self.transformations, None, self.states, self._how, self.validate, self.permissive)
        return {
            type(one).__name__: made for one, made in zip(self.transformations, results, strict=True) if made
        } or None


class PatternMatchAndApplyRepeated(PatternMatchAndApply):
    """Applies the transformations until none can."""

    _how = "repeated"


class PatternApplyOnceEverywhere(PatternMatchAndApply):
    """Applies each transformation once at each of its present matches."""

    _how = "everywhere"
