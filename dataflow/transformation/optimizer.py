"""Listing the places where transformations apply."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dataflow.transformation.base import States
from dataflow.transformation.passes.pattern_matching import match_patterns
from dataflow.transformation.transformation import PatternTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


class Optimizer:
    """Finds matches in a graph, or without `inplace` in a copy of it."""

    def __init__(self, sdfg: SDFG, inplace: bool = True) -> None:
        self.sdfg = sdfg if inplace else copy.deepcopy(sdfg)
        kinds = (kind for kind in PatternTransformation.subclasses_recursive() if not hasattr(kind, "expansion"))
        self.set_transformation_metadata(sorted(kinds, key=lambda kind: kind.__name__))

    def set_transformation_metadata(self, patterns: list[Any], options: Any = None) -> None:
        """Choose what `get_pattern_matches` looks for unless it is told."""
        self.patterns, self.options = patterns, options

    def get_pattern_matches(
        self,
        permissive: bool = False,
        states: States = None,
        patterns: Any = None,
        sdfg: Any = None,
        options: Any = None,
    ) -> Iterator[PatternTransformation]:
        """A transformation for each place where one applies, aimed at that place."""
        if patterns is None:
            patterns, options = self.patterns, options or self.options
        return match_patterns(sdfg or self.sdfg, patterns, permissive=permissive, states=states, options=options)
