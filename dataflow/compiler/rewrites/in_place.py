"""In-place computation (destination passing): build a transient in the memory that its values end up in."""

from __future__ import annotations

from dataflow.compiler.algebra import ZERO, Poly, symbols_among, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import relocated
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import name_held_by, symbols_used
from dataflow.compiler.rewrites import legality
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, names_declared, require
from dataflow.compiler.rewrites.storage import is_movable


def compute_in_place(block: ir.Block, name: str, context: RewriteContext) -> ir.Block:
    """The block runs from the transient's first user to its last, which must be an element-wise map.

    T = ...; for i: B[i] = f(T[i])   ->   B = ...; for i: B[i] = f(B[i])

    Legal if nothing else uses `B` meanwhile, and no failure could show it half made. If the map only copies, it goes.
    """
    nest, transient, earlier = block[-1], context.containers[name], block[:-1]
    if not isinstance(nest, ir.Map) or not earlier:
        raise Refusal("its last user is not a map")
    source, store = _only_load_and_store(nest, name)
    target = context.containers[store.target.container]
    require(is_movable(transient, context) and target.dtype == transient.dtype, "its type or layout must stay")
    require(target.kind == "array" and target.pages is None and not target.is_structure, "the target is no plain array")
    dimensions = _dimensions(nest, source, transient)
    _require_alike(store.target, dimensions, transient, target)
    before, known_later = context.accesses(earlier), names_declared(earlier)
    in_use = before.outside | context.accesses((nest,)).read
    require(target.name not in in_use, f"{ir.user_name(target.name)!r} is in use")
    legality.require_no_exit(earlier, context)
    require(known_later.isdisjoint(symbols_among(*store.target.index)), "its place is not yet known")
    legality.require_written_first(tuple(s for s in block if name in context.summaries.of(s).used), name, context)
    declared = tuple(s for s in earlier if isinstance(s, ir.Allocate) and s.container.name == target.name)
    require(all(known_later.isdisjoint(symbols_used(s)) for s in declared), "its size is not yet known")
    require(not before.may_fail or declared or is_result(target.name), "a failure would leave it half made")

    def place(index: tuple[Poly, ...]) -> tuple[Poly, ...]:
        values = {counter: index[dimension] for counter, dimension in dimensions.items()}
        return tuple(at.subs(values) for at in store.target.index)

    loads = {s.name for s in nest.body if isinstance(s, ir.Load) and s.source == source}
    last = () if name_held_by(store.value) in loads else (nest,)
    moved = relocated((*(s for s in earlier if not any(s is one for one in declared)), *last), name, target.name, place)
    return (*declared, *moved)


def _only_load_and_store(nest: ir.Map, name: str) -> tuple[ir.Element, ir.Store]:
    *steps, store = nest.body or (None,)
    sources = {s.source for s in steps if isinstance(s, ir.Load) and s.source.container == name}
    if not isinstance(store, ir.Store) or store.reduction or not all(isinstance(s, ir.Let | ir.Load) for s in steps):
        raise Refusal("its last user does more than compute one value")
    require(len(sources) == 1 and store.target.container != name, "its last user is not element-wise")
    require(names_declared(nest.body).isdisjoint(symbols_among(*store.target.index)), "data decides where it goes")
    return sources.pop(), store


def _dimensions(nest: ir.Map, source: ir.Element, transient: ir.Container) -> dict[str, int]:
    """The dimension of the transient that each of the map's axes runs over, from end to end."""
    spans, found = dict(nest.axes), {}
    for dimension, (at, whole) in enumerate(zip(source.index, transient.box, strict=True)):
        if not at == ZERO == whole.last:
            require(spans.pop(counter := at.single_factor or "", None) == whole, "only a part of it is read")
            found[counter] = dimension
    require(not spans, "its elements are read several times")
    return found


def _require_alike(
    element: ir.Element, dimensions: dict[str, int], transient: ir.Container, target: ir.Container
) -> None:
    """Each element has a place of its own, and neighbours in memory stay neighbours."""
    for counter, dimension in dimensions.items():
        moving = [axis for axis, at in enumerate(element.index) if counter in at.symbols]
        is_shifted = len(moving) == 1 and (element.index[moving[0]] - var(counter)).symbols.isdisjoint(dimensions)
        require(is_shifted, "its elements are not just moved")
        require(transient.strides[dimension] != 1 or target.strides[moving[0]] == 1, "its rows would become columns")
