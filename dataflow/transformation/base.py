"""What a transformation is, and how one is applied to a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from dataflow import dtypes
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.rewrites.legality import Refusal
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.sdfg.state import SDFGState
from dataflow.transformation.excerpt import remembering_names
from dataflow.transformation.interface import keeping_calls, separate_nested_graphs
from dataflow.transformation.pass_pipeline import Pass
from dataflow.transformation.transaction import transaction

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

Match = dict[str, Any]
"""The parts of a graph that one application works on, by the keywords that `apply_to` takes."""
States = Sequence[SDFGState] | None


class Transformation(Pass):
    """Subclasses give `matches` and `apply`. Class attributes are the options, and their values the defaults."""

    repeats: ClassVar[bool] = True
    """False if it would apply to its own result for ever. It is then applied once to each match, however asked."""
    _only_rebuilds: ClassVar[bool] = False
    """Whether it leaves the nodes and memlets of a state alone, unless it makes all the state's edges anew."""

    def _is_option(self, name: str) -> bool:
        return name != "repeats" and super()._is_option(name)

    @classmethod
    def with_options(cls, options: Mapping[str, Any] | None) -> Self:
        return cls(**(options or {}))

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        """The places in this one graph where it might apply. Nested graphs are offered separately."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `matches(self, sdfg)`")

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the graph, and the parts of a match as keywords. Changes the graph, or raises `Refusal`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `apply`")

    def _prepare(self, sdfg: SDFG, match: Match, permissive: bool, verify: bool) -> Callable[[], Any]:
        """The change at one match. It may refuse already, but changes nothing yet."""
        return partial(self.apply, sdfg, **match)

    @property
    def _is_built_in(self) -> bool:
        """Those refuse before they change anything, or undo it themselves, so a refusal costs no snapshot."""
        return type(self).__module__.startswith("dataflow.")

    @property
    def _ends_by_itself(self) -> bool:
        """Whether its author answers for it that repeating it comes to an end."""
        return False

    def attempt(self, sdfg: SDFG, match: Match, permissive: bool = False, verify: bool = True) -> Any:
        """Apply it at one match, or raise `Refusal` and leave the graph as it was."""
        change = self._prepare(sdfg, match, permissive, verify)
        with nullcontext() if self._is_built_in else transaction(sdfg):
            return change()

    def _aimed(self, sdfg: SDFG, where: Match, expr_index: int) -> Iterator[tuple[SDFG, Match]]:
        """The matches that have these parts."""
        for graph, match in matches_of(self, sdfg):
            if unknown := sorted(where.keys() - match.keys()):
                raise TypeError(f"{type(self).__name__} is aimed with {', '.join(match)}, not with {unknown[0]}")
            if all(match[name] is part for name, part in where.items()):
                yield graph, match

    @classmethod
    def apply_to(
        cls,
        sdfg: SDFG,
        options: Mapping[str, Any] | None = None,
        expr_index: int = 0,
        verify: bool = True,
        annotate: bool = True,
        permissive: bool = False,
        save: bool = False,
        **where: Any,
    ) -> Any:
        """Apply it at the first match that has these parts. Returns what it made, or else 1, or raises `Refusal`."""
        transformation = cls.with_options(options)
        with changing(sdfg, transformation._is_built_in):
            result = transformation.apply_where(sdfg, where, expr_index, permissive, verify)
        return 1 if result is None else result

    def apply_where(
        self, sdfg: SDFG, where: Match, expr_index: int = 0, permissive: bool = False, verify: bool = True
    ) -> Any:
        """`apply_to` as one step of a larger change: the graph is neither propagated nor validated."""
        refusal = None
        for graph, match in self._aimed(sdfg, where, expr_index):
            try:
                return self.attempt(graph, match, permissive, verify)
            except Refusal as error:
                refusal = refusal or error
        reason = refusal or "this graph has no place where the given parts stand in the pattern that it needs"
        raise Refusal(f"{type(self).__name__} does not apply: {reason}")

    def applies_at(self, sdfg: SDFG, match: Match, permissive: bool = False) -> bool:
        with deep_recursion(), suppress(Refusal), transaction(sdfg, keep=False):
            sdfg.fill_scope_connectors()
            self._prepare(sdfg, match, permissive, True)()
            return True
        return False

    @classmethod
    def can_be_applied_to(
        cls,
        sdfg: SDFG,
        options: Mapping[str, Any] | None = None,
        expr_index: int = 0,
        permissive: bool = False,
        **where: Any,
    ) -> bool:
        """Whether `apply_to` would succeed. The graph is left as it is."""
        transformation = cls.with_options(options)
        found = list(transformation._aimed(sdfg, where, expr_index))
        return any(transformation.applies_at(graph, match, permissive) for graph, match in found)

    def apply_pass(self, sdfg: SDFG, pipeline_results: dict[str, Any]) -> Any:
        """In a pipeline, it applies wherever it can. Returns how often, or None."""
        return len(apply_all(sdfg, self, how="repeated")[0]) or None


@contextmanager
def changing(sdfg: SDFG, is_built_in: bool = True) -> Iterator[None]:
    """Around a change to a graph, which ends propagated and valid, or else as it was.

    A change of the user's own may start from an invalid graph, and may give it other arguments.
    """
    with deep_recursion(), transaction(sdfg):
        validate = _prepared(sdfg)
        if is_built_in:
            validate()
        with keeping_calls(sdfg) if is_built_in else nullcontext():
            yield
        propagate_memlets_sdfg(sdfg)
        validate()


def _prepared(sdfg: SDFG) -> Callable[[], None]:
    """Get a graph ready for changes. Returns its validation, which takes undeclared symbols for integers."""
    sdfg.fill_scope_connectors()
    separate_nested_graphs(sdfg)
    undeclared = sorted(sdfg.free_symbols - sdfg.symbols.keys())

    def validate() -> None:
        declared = sdfg.symbols
        sdfg.symbols = {name: dtypes.int64 for name in undeclared if name not in sdfg.arrays} | declared
        try:
            sdfg.validate()
        finally:
            sdfg.symbols = declared

    return validate


def matches_of(transformation: Transformation, sdfg: SDFG, states: States = None) -> Iterator[tuple[SDFG, Match]]:
    """Its matches in a graph and in those nested in it, with the graph of each."""
    for graph in sdfg.all_sdfgs_recursive():
        for match in transformation.matches(graph):
            if states is None or any(part is state or part in state for part in match.values() for state in states):
                yield graph, match


def _identity(match: Match) -> tuple[int, ...]:
    return tuple(map(id, match.values()))


def _sweep(transformation: Transformation, sdfg: SDFG, states: States, permissive: bool, once: bool) -> list[Any]:
    """Apply it at each match that is there now, and still is when its turn comes. Returns what it returned."""
    results: list[Any] = []
    current: dict[SDFG, set[tuple[int, ...]]] = {}
    with remembering_names() if transformation._only_rebuilds and transformation._is_built_in else nullcontext():
        for graph, match in list(matches_of(transformation, sdfg, states)):
            if results and graph not in current:
                is_there = graph is sdfg or graph in sdfg.all_sdfgs_recursive()
                current[graph] = set(map(_identity, transformation.matches(graph) if is_there else ()))
            if not results or _identity(match) in current[graph]:
                with suppress(Refusal):
                    results.append(transformation.attempt(graph, match, permissive))
                    current.clear()
                    if once:
                        break
    return results


def _outline(sdfg: SDFG) -> tuple[str, ...]:
    """What tells one round's graph from another's, apart from the names that it has made up."""
    parts = [*sdfg.all_nodes_recursive(), *sdfg.all_edges_recursive()]
    return tuple(sorted(f"{type(part).__name__} {len(getattr(part, 'params', ()))}" for part, _ in parts))


def instances(kinds: Any, options: Any = None) -> list[Transformation]:
    """From a class or an instance, or a list of them, and their options."""
    kinds = list(kinds) if isinstance(kinds, list | tuple | set) else [kinds]
    options = list(options) if isinstance(options, list | tuple) else [options] * len(kinds)
    classes = [kind if isinstance(kind, type) else type(kind) for kind in kinds]
    if len(options) != len(kinds) or not all(issubclass(kind, Transformation) for kind in classes):
        raise TypeError("pass a Transformation class or a list of them, and one dictionary of options for each")
    for at, (kind, given) in enumerate(zip(kinds, options, strict=True)):
        if isinstance(kind, Transformation):
            kind.set_options(given)
        else:
            kinds[at] = kind.with_options(given)
    return list(kinds)


def _rounds(chosen: list[Transformation], sdfg: SDFG, states: States, permissive: bool, how: str) -> list[list[Any]]:
    results = more = [_sweep(one, sdfg, states, permissive, how == "once") for one in chosen]
    seen = set[tuple[str, ...]]()
    while how == "repeated" and any(more):
        # Two transformations may undo each other.
        outline = _outline(sdfg)
        if outline in seen and not any(new and one._ends_by_itself for one, new in zip(chosen, more, strict=True)):
            break
        seen.add(outline)
        more = [_sweep(one, sdfg, states, permissive, False) if one.repeats else [] for one in chosen]
        results = [a + b for a, b in zip(results, more, strict=True)]
    return results


def apply_all(
    sdfg: SDFG,
    kinds: Any,
    options: Any = None,
    states: States | SDFGState = None,
    how: Literal["once", "everywhere", "repeated"] = "once",
    validate: bool = True,
    permissive: bool = False,
) -> list[list[Any]]:
    """For each of the kinds, what each of its applications returned."""
    chosen = instances(kinds, options)
    where = [states] if isinstance(states, SDFGState) else states
    with deep_recursion(), transaction(sdfg):
        check, built_in = _prepared(sdfg), [one._is_built_in for one in chosen]
        if validate and any(built_in):
            check()
        with keeping_calls(sdfg) if all(built_in) else nullcontext():
            results = _rounds(chosen, sdfg, where, permissive, how)
        if any(results):
            propagate_memlets_sdfg(sdfg)
            if validate:
                check()
    return results
