"""Transformations that are declared by a pattern of nodes, or aimed at a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

from dataflow import lazy
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.nodes import Node
from dataflow.sdfg.graph import OrderedDiGraph, OrderedGraph, SubgraphView
from dataflow.sdfg.state import SDFGState
from dataflow.transformation.base import Match, Transformation, changing, matches_of
from dataflow.transformation.matching import Graph, occurrences
from dataflow.transformation.pass_pipeline import Pass
from dataflow.transformation.transaction import transaction

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
else:  # that class is built on this module
    __getattr__, _ = lazy.attributes(__name__, {"ExpandTransformation": "transformation.expansion"})

T = TypeVar("T")


class PatternNode(Generic[T]):
    """A place in a pattern, for a node or a block of this class. On an instance, the one that it has matched."""

    def __init__(self, nodeclass: type[T]) -> None:
        self.node = nodeclass

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> T:
        """Only reached where the instance has no node for it."""
        return cast(T, self if instance is None else None)


def stands_for(node: Any, wanted: Any) -> bool:
    """Whether a node is of the kind that a pattern names: by a `PatternNode`, a class or an example."""
    kind = wanted.node if isinstance(wanted, PatternNode) else wanted
    return isinstance(node, kind if isinstance(kind, type | tuple) else type(kind))


def _holder(sdfg: SDFG, part: Any) -> Any:
    """The state that a node is in, or the region that a block is in, in this graph or one nested in it."""
    for graph in sdfg.all_sdfgs_recursive():
        for holder in graph.states() if isinstance(part, Node) else graph.all_control_flow_regions():
            if part in holder:
                return holder
    raise Refusal(f"{part!r} is not in graph {sdfg.name!r}")


class _Placed:
    """Where in a graph a transformation is aimed."""

    _graph: Any = None
    """A state or a region."""

    @property
    def _sdfg(self) -> SDFG:
        sdfg: SDFG = self._graph.sdfg
        return sdfg

    @property
    def cfg_id(self) -> int:
        return int((self._graph.parent_graph if isinstance(self._graph, SDFGState) else self._graph).cfg_id)

    @property
    def state_id(self) -> int:
        return int(self._graph.parent_graph.node_id(self._graph)) if isinstance(self._graph, SDFGState) else -1


class _Occurrence(dict[str, Any]):
    """A match of one of several expressions."""

    expr_index = 0


class PatternTransformation(_Placed, Transformation):
    """Subclasses declare `PatternNode`s, and give `expressions`, `can_be_applied` and `apply(graph, sdfg)`.

    In place of `expressions` they may give `matches`. In place of `can_be_applied`, `apply` may raise `Refusal`.
    """

    expr_index = 0
    _permissive = False

    @classmethod
    def with_options(cls, options: Mapping[str, Any] | None) -> Self:
        transformation = cls()
        transformation.set_options(options)
        return transformation

    @classmethod
    def _places(cls) -> dict[str, PatternNode[Any]]:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        return {name: member for name, member in members.items() if isinstance(member, PatternNode)}

    def _is_option(self, name: str) -> bool:
        is_place = name == "expr_index" or isinstance(getattr(type(self), name, None), PatternNode)
        return not is_place and super()._is_option(name)

    @classmethod
    def expressions(cls) -> list[Graph]:
        """The patterns: graphs of its `PatternNode`s. By default, one path through them in their order."""
        pattern, places = OrderedDiGraph(), list(cls._places().values())
        if not places:
            raise NotImplementedError(f"{cls.__name__} has no pattern. Declare its nodes with PatternNode.")
        pattern.add_nodes_from(places)
        for before, after in pairwise(places):
            pattern.add_edge(before, after)
        return [pattern]

    def _graphs(self, sdfg: SDFG) -> Iterable[Any]:
        return (*sdfg.all_control_flow_regions(), *sdfg.states())

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        patterns = self.expressions()
        for graph in self._graphs(sdfg):
            for index, pattern in enumerate(patterns):
                for found in occurrences(pattern, graph, stands_for):
                    match = _Occurrence({p.name: node for p, node in found.items() if isinstance(p, PatternNode)})
                    match.expr_index = index
                    yield match

    def can_be_applied(self, graph: Any, expr_index: int, sdfg: SDFG, permissive: bool = False) -> bool:
        """By default, whether `apply` would not refuse."""
        self._permissive = permissive
        with deep_recursion(), suppress(Refusal), transaction(sdfg, keep=False):
            sdfg.fill_scope_connectors()
            self.apply(graph, sdfg)
            return True
        return False

    @property
    def _is_asked(self) -> bool:
        return type(self).can_be_applied is not PatternTransformation.can_be_applied

    @property
    def _ends_by_itself(self) -> bool:
        return self._is_asked and not self._is_built_in

    def aim(self, sdfg: SDFG, match: Match) -> None:
        """Make the pattern's nodes stand for the parts of a match."""
        for name in self._places():
            vars(self)[name] = match.get(name)
        self._graph = _holder(sdfg, next(part for part in match.values() if part is not None))
        self.expr_index = getattr(match, "expr_index", 0)

    def setup_match(
        self,
        sdfg: SDFG,
        cfg_id: int,
        state_id: int,
        subgraph: Mapping[PatternNode[Any], Any],
        expr_index: int,
        override: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Aim it by numbers: of a region, of a state in that (or -1), and of a node for each `PatternNode`."""
        region = sdfg.cfg_list[cfg_id] if cfg_id >= 0 else sdfg
        graph = region if state_id < 0 else region.node(state_id)
        match = {place.name: graph.node(at) if isinstance(at, int) else at for place, at in subgraph.items()}
        vars(self).update(dict.fromkeys(self._places()) | match)
        self._graph, self.expr_index = graph, expr_index
        self.set_options(options)

    def _matched(self) -> dict[PatternNode[Any], Any]:
        return {place: part for name, place in self._places().items() if (part := vars(self).get(name)) is not None}

    @property
    def subgraph(self) -> dict[PatternNode[Any], int]:
        """The number of the node that each `PatternNode` stands for."""
        return {place: self._graph.node_id(part) for place, part in self._matched().items() if part in self._graph}

    def _aimed(self, sdfg: SDFG, where: Match, expr_index: int) -> Iterator[tuple[SDFG, Match]]:
        if unknown := sorted(where.keys() - (places := self._places()).keys()):
            raise TypeError(f"{type(self).__name__} is aimed with {', '.join(places)}, not with {unknown[0]}")
        if self._ends_by_itself and type(self).matches is PatternTransformation.matches:
            pattern = self.expressions()[expr_index]
            if where and all(getattr(place, "name", None) in where for place in pattern.nodes()):
                match = _Occurrence(where)
                match.expr_index = expr_index
                yield _holder(sdfg, next(iter(where.values()))).sdfg, match
                return
        for graph, found in matches_of(self, sdfg):
            if all(found.get(name) is part for name, part in where.items()):
                yield graph, found

    def _prepare(self, sdfg: SDFG, match: Match, permissive: bool, verify: bool) -> Callable[[], Any]:
        self.aim(sdfg, match)
        self._permissive = permissive
        if verify and self._is_asked:
            require(self.can_be_applied(self._graph, self.expr_index, sdfg, permissive), "`can_be_applied` says no")
        return partial(self.apply, self._graph, sdfg)

    def applies_at(self, sdfg: SDFG, match: Match, permissive: bool = False) -> bool:
        self.aim(sdfg, match)
        return bool(self.can_be_applied(self._graph, self.expr_index, sdfg, permissive))

    def apply_pattern(self, append: bool = True, annotate: bool = True) -> Any:
        """Apply it where it is aimed."""
        with changing(self._sdfg, self._is_built_in):
            return self.apply(self._graph, self._sdfg)

    def apply_pass(self, sdfg: SDFG, pipeline_results: dict[str, Any]) -> Any:
        return super().apply_pass(sdfg, pipeline_results) if self._graph is None else self.apply_pattern()

    def annotates_memlets(self) -> bool:
        return False

    def match_to_str(self, graph: Any) -> str:
        return str(list(self._matched().values()))

    def print_match(self, cfg: Any) -> str:
        return f"{type(self).__name__} in {self.match_to_str(self._graph)}"

    @classmethod
    def subclasses_recursive(cls, all_subclasses: bool = False) -> set[type[Self]]:
        """The transformations that are defined so far. Without `all_subclasses`, only those that can be applied."""
        found = {one for kind in cls.__subclasses__() for one in (kind, *kind.subclasses_recursive(True))}
        return {one for one in found if all_subclasses or (one._places() and not one.__name__.startswith("_"))}


class SingleStateTransformation(PatternTransformation):
    """Its pattern is one of nodes, and `graph` is their state."""

    def _graphs(self, sdfg: SDFG) -> Iterable[Any]:
        return sdfg.states()


class MultiStateTransformation(PatternTransformation):
    """Its pattern is one of states and other blocks, and `graph` is the region that holds them."""

    def _graphs(self, sdfg: SDFG) -> Iterable[Any]:
        return sdfg.all_control_flow_regions()


class SubgraphTransformation(_Placed, Pass):
    """Aimed at any set of nodes or of states. Subclasses give `can_be_applied(sdfg, subgraph)` and `apply(sdfg)`."""

    _nodes: list[Any]

    def __init__(self, subgraph: Any = None, **options: Any) -> None:
        super().__init__(**options)
        if subgraph is not None:
            self.setup_match(subgraph)

    def setup_match(self, subgraph: Any, cfg_id: int | None = None, state_id: int | None = None) -> None:
        """Aim it at a `SubgraphView`, or at a whole state."""
        if not isinstance(subgraph, OrderedGraph | SubgraphView):
            raise TypeError(f"{type(self).__name__} is aimed at a SubgraphView, not at {subgraph!r}")
        self._graph = subgraph.graph if isinstance(subgraph, SubgraphView) else subgraph
        self._nodes = subgraph.nodes()

    @property
    def subgraph(self) -> set[int]:
        return {self._graph.node_id(node) for node in self._nodes if node in self._graph}

    def subgraph_view(self, sdfg: SDFG) -> Any:
        return SubgraphView(self._graph, [node for node in self._nodes if node in self._graph])

    get_subgraph = subgraph_view

    def can_be_applied(self, sdfg: SDFG, subgraph: Any) -> bool:
        """By default, whether `apply` would not refuse."""
        self.setup_match(subgraph)
        with suppress(Refusal), transaction(sdfg, keep=False):
            self.apply(sdfg)
            return True
        return False

    def apply(self, sdfg: SDFG) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a method `apply(self, sdfg)`")

    def apply_pass(self, sdfg: SDFG, pipeline_results: dict[str, Any]) -> Any:
        return self.apply(sdfg)

    @classmethod
    def _aimed(cls, sdfg: SDFG, where: tuple[Any, ...], options: Mapping[str, Any]) -> Self:
        if len(where) == 1 and isinstance(where[0], list | tuple | set):
            where = tuple(where[0])
        if not where:
            raise ValueError(f"{cls.__name__} needs a SubgraphView, or at least one node")
        view = where[0] if isinstance(where[0], SubgraphView) else SubgraphView(_holder(sdfg, where[0]), where)
        transformation = cls()
        transformation.setup_match(view)
        transformation.set_options(options)
        return transformation

    @classmethod
    def apply_to(cls, sdfg: SDFG, *where: Any, verify: bool = True, **options: Any) -> Any:
        """Apply it to these nodes, or to a `SubgraphView`. Raises `Refusal` if it cannot."""
        one = cls._aimed(sdfg, where, options)
        with changing(sdfg, is_built_in=False):
            if verify and cls.can_be_applied is not SubgraphTransformation.can_be_applied:
                require(one.can_be_applied(sdfg, one.subgraph_view(sdfg)), f"{cls.__name__} does not apply here")
            return one.apply(sdfg)

    @classmethod
    def can_be_applied_to(cls, sdfg: SDFG, *where: Any, **options: Any) -> bool:
        one = cls._aimed(sdfg, where, options)
        return bool(one.can_be_applied(sdfg, one.subgraph_view(sdfg)))


def experimental_cfg_block_compatible(cls: T) -> T:
    """Marks a pass as one that copes with regions. All are offered them here, so it changes nothing."""
    return cls


single_level_sdfg_only = experimental_cfg_block_compatible
