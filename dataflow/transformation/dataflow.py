"""Transformations within a state."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import ZERO, Poly, symbols_among
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.rewrites import dead_code, fusion, loops, storage
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, require
from dataflow.nodes import AccessNode, MapEntry, MapExit
from dataflow.sdfg.scopes import execution_order
from dataflow.symbolic import to_index
from dataflow.transformation.base import Match, Transformation
from dataflow.transformation.lift import lift
from dataflow.transformation.queries import change_map, maps_in, position_of, rewrite, state_of
from dataflow.transformation.rebuild import rebuild_state

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = [
    "DeadDataflowElimination",
    "InLocalStorage",
    "MapCollapse",
    "MapDimShuffle",
    "MapExpansion",
    "MapFission",
    "MapFusion",
    "MapInterchange",
    "MapTiling",
    "MapUnroll",
    "OutLocalStorage",
    "RedundantArray",
    "RedundantSecondArray",
    "StripMining",
    "TransientShrinking",
    "Vectorization",
]

_FUSION_REACH = 16
"""How many later maps each is tried with."""
_LARGEST_SIZE = 2**31
"""Of a tile. Far larger ones would overflow the arithmetic on its ends."""


def _size(value: Any, name: str) -> Poly:
    try:
        size = to_index(value)
    except ValueError:
        size = ZERO
    if size.is_constant and not 1 <= size.offset <= _LARGEST_SIZE:
        raise ValueError(f"{name} must be a symbol, or a positive integer up to {_LARGEST_SIZE}, not {value!r}")
    return size


class _OfOneMap(Transformation):
    _target = "map_entry"
    """The part of a match that `_change` is given."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return ({"map_entry": entry} for _, entry in maps_in(sdfg))

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        entry = match[self._target]
        rewrite(state_of(sdfg, entry), entry, partial(change_map, self._change))

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map | ir.Block:
        raise NotImplementedError


class _OfTwoMaps(_OfOneMap):
    _target = "outer_map_entry"

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, inner in maps_in(sdfg):
            if (outer := state.entry_node(inner)) is not None:
                yield {"outer_map_entry": outer, "inner_map_entry": inner}


class _WithSizes(_OfOneMap):
    repeats = False

    def _sizes(self) -> list[Poly]:
        raise NotImplementedError

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        for name in sorted(symbols_among(*self._sizes()) - sdfg.symbols.keys()):
            raise ValueError(f"the size {name!r} is not a symbol of graph {sdfg.name!r}. Declare it with add_symbol.")
        super().apply(sdfg, **match)


class MapTiling(_WithSizes):
    """A map over tiles around a map within a tile. The last of `tile_sizes` serves for any further axes."""

    tile_sizes: Sequence[Any] = (128,)
    divides_evenly = False
    """Accepted but ignored: the remainder is left out only where that is proved."""

    def _sizes(self) -> list[Poly]:
        given = self.tile_sizes if isinstance(self.tile_sizes, list | tuple) else [self.tile_sizes]
        return [_size(size, "each of tile_sizes") for size in given or [None]]

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        sizes = self._sizes()
        return loops.tile(nest, (sizes + sizes[-1:] * len(nest.axes))[: len(nest.axes)], context)


class StripMining(_WithSizes):
    """Tiles one axis."""

    dim_idx = -1
    tile_size: Any = 64

    def _sizes(self) -> list[Poly]:
        return [_size(self.tile_size, "tile_size")]

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        if not isinstance(self.dim_idx, numbers.Integral):
            raise TypeError(f"dim_idx is the number of an axis, not {self.dim_idx!r}")
        rank, (size,) = len(nest.axes), self._sizes()
        require(-rank <= self.dim_idx < rank, f"it has no axis {self.dim_idx}")
        return loops.tile(nest, [size if axis == self.dim_idx % rank else None for axis in range(rank)], context)


class Vectorization(_WithSizes):
    """Runs the last axis in groups of `vector_len` iterations that are proved independent."""

    vector_len = 4

    def _sizes(self) -> list[Poly]:
        return [_size(self.vector_len, "vector_len")]

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        require(not any(isinstance(statement, ir.Map) for statement in nest.body), "it is not an innermost map")
        return loops.vectorise(nest, self._sizes()[0], context)


class MapUnroll(_OfOneMap):
    """A copy of the body for each iteration of a map of constant size."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        return loops.unroll(nest, context)


class MapExpansion(_OfOneMap):
    """A map for each axis, one inside the other."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        require(len(nest.axes) > 1, "it has only one axis")
        for depth in reversed(range(1, len(nest.axes))):
            nest = loops.expand(nest, depth)
        return nest


class MapDimShuffle(_OfOneMap):
    """Puts a map's axes in the order of `parameters`."""

    repeats = False
    parameters: Sequence[str] = ()

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        names, wanted = [ir.user_name(name) for name, _ in nest.axes], list(map(str, self.parameters or ()))
        require(sorted(names) == sorted(wanted), f"its parameters are {names}, not {wanted}")
        return loops.interchange(nest, [names.index(name) for name in wanted], context)


class MapCollapse(_OfTwoMaps):
    """One map for two that are directly inside each other."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        return loops.collapse(nest, context)


class MapInterchange(_OfTwoMaps):
    """Swaps two maps that are directly inside each other."""

    repeats = False

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        inner, depth = loops.only_map_in(nest), len(nest.axes)
        whole = replace(nest, axes=(*nest.axes, *inner.axes), body=inner.body)
        loops.interchange(whole, [*range(depth, len(whole.axes)), *range(depth)], context)
        return replace(inner, body=(replace(nest, body=inner.body),))


class MapFission(_OfOneMap):
    """A map for each part of a map's body, as far as the parts can be run apart."""

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Block:
        refusal = Refusal("its body has only one part")
        for position in range(1, len(nest.body)):
            if not isinstance(nest.body[position - 1], ir.Allocate):
                try:
                    *first, rest = fusion.fission(nest, position, context)
                except Refusal as error:
                    refusal = error
                    continue
                assert isinstance(rest, ir.Map)
                with suppress(Refusal):
                    return (*first, *self._change(rest, context))
                return (*first, rest)
        raise refusal


class MapFusion(Transformation):
    """One map for a producer and its consumer, or for two side by side. A transient between them shrinks."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state in sdfg.states():
            for members in execution_order(state, state.scope_dict()).values():
                entries = [node for node in members if isinstance(node, MapEntry)]
                pairs = [(a, b) for at, a in enumerate(entries) for b in entries[at + 1 : at + 1 + _FUSION_REACH]]
                found = [match for a, b in pairs for match in self._between(state, state.exit_node(a), b)]
                yield from sorted(found, key=lambda match: match["array"] is None)

    def _between(self, state: SDFGState, first: MapExit, second: MapEntry) -> Iterator[Match]:
        arrays: list[Any] = [node for node in state.successors(first) if node in state.predecessors(second)]
        return ({"first_map_exit": first, "array": array, "second_map_entry": second} for array in arrays or [None])

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        state = state_of(sdfg, match["second_map_entry"])
        first_entry = state.entry_node(match["first_map_exit"])

        def change(block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
            start = position_of(block, first_entry)
            if start is None or start >= end:
                raise Refusal("the first map does not run before the second")
            first, second = block[start], block[end]
            assert isinstance(first, ir.Map) and isinstance(second, ir.Map)
            nest = fusion.fuse_deepest(first, second, context)
            before, after = fusion.move_aside(first, block[start + 1 : end], second, context)
            return _with_private_transients(
                (*block[:start], *before, nest, *after, *block[end + 1 :]), start + len(before), context
            )

        rewrite(state, match["second_map_entry"], change)


def _with_private_transients(block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
    """Moves into one map each transient that only it uses, and that does not pass between its iterations."""
    nest, others = block[position], containers_in((*block[:position], *block[position + 1 :]))
    assert isinstance(nest, ir.Map)
    result = dict(enumerate(block))
    for at, allocation in enumerate(block):
        if isinstance(allocation, ir.Allocate) and allocation.container.name in containers_in((nest,)) - others:
            with suppress(Refusal):
                result[position] = nest = storage.privatise(allocation, nest, context)
                del result[at]
    return tuple(result.values())


class TransientShrinking(_OfOneMap):
    """Gives each iteration of a map its own small part of the transients that only that map uses."""

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        rewrite(state_of(sdfg, match["map_entry"]), match["map_entry"], _with_private_transients)


class InLocalStorage(_OfTwoMaps):
    """Copies the part of `array` that a tile reads into a buffer of the outer map."""

    repeats = False
    array: str | None = None
    _writes = False

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for match in super().matches(sdfg):
            outer, inner = match.values()
            state = state_of(sdfg, outer)
            a, b = (state.exit_node(inner), state.exit_node(outer)) if self._writes else (outer, inner)
            yield {**match, "node_a": a, "node_b": b}

    def _change(self, nest: ir.Map, context: RewriteContext) -> ir.Map:
        uses = context.accesses(nest.body)
        names = sorted(uses.shared if self._writes else uses.read, key=lambda name: (name in uses.shared, name))
        names = [name for name in names if self.array in (None, ir.user_name(name))]
        require(names, f"the map does not {'write' if self._writes else 'read'} {self.array or 'any array'}")
        return storage.local_buffer(nest, names[0], context)


class OutLocalStorage(InLocalStorage):
    """Collects the part of `array` that a tile writes in a buffer of the outer map, and copies it out."""

    _writes = True


class RedundantArray(Transformation):
    """Writes straight to the target of a copy, instead of to the transient that is copied."""

    _spare = "in_array"

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for edge in (edge for state in sdfg.states() for edge in state.edges() if not edge.data.is_empty()):
            match = {"in_array": edge.src, "out_array": edge.dst}
            if all(isinstance(node, AccessNode) for node in match.values()) and match[self._spare].desc(sdfg).transient:
                yield match

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        state = state_of(sdfg, match["in_array"])

        def change(block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
            copy = block[position]
            assert isinstance(copy, ir.Region)
            name = [s.container for s in copy.body if isinstance(s, ir.Touch)][self._spare == "out_array"]
            allocated = any(isinstance(s, ir.Allocate) and s.container.name == name for s in block)
            require(allocated, f"{ir.user_name(name)!r} is also used elsewhere")
            return storage.bypass_copy(block, position, name, context)

        rewrite(state, state.edges_between(match["in_array"], match["out_array"])[0], change)


class RedundantSecondArray(RedundantArray):
    """Reads straight from the source of a copy, instead of from the transient that it fills."""

    _spare = "out_array"


class DeadDataflowElimination(Transformation):
    """Removes the nodes of a state whose results nothing reads."""

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        return (
            {"state": state} for state in sdfg.states() if any(node.desc(sdfg).transient for node in state.data_nodes())
        )

    def apply(self, sdfg: SDFG, **match: Any) -> None:
        lifted = lift([match["state"]])
        block = dead_code.remove_stores_to(lifted.block, dead_code.never_read(lifted.block, lifted.context))
        require(block != lifted.block, "everything that it writes may be read")
        rebuild_state(lifted, block, match["state"])
