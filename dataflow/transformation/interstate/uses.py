"""Where a graph's symbols and transients are used, and how long their values matter."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dataflow import dtypes
from dataflow.compiler.algebra import Poly, Span
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.traversal import containers_of
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.rewrites.flatten import Flattener
from dataflow.data import find_new_name
from dataflow.errors import InvalidSDFGError
from dataflow.nodes import MapEntry
from dataflow.sdfg import replace
from dataflow.sdfg.conditions import integer_form, integer_test
from dataflow.sdfg.to_ir import structure as tree
from dataflow.sdfg.to_ir.free_symbols import Outlines, assigned_symbols, range_inputs
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.sdfg.transition import expression, python_text
from dataflow.transformation.excerpt import names_in, transients_of
from dataflow.transformation.lifetimes import starting_afresh
from dataflow.transformation.nodes import text_of, typed_text

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def within(counter: str, span: Span) -> str:
    """The condition of a loop over a range."""
    return f"{counter} {'<' if span.direction > 0 else '>'} {text_of(span.last + span.direction)}"


def is_index(sdfg: SDFG, symbol: str) -> bool:
    """Whether a symbol keeps an integer as it is given, and does not convert it to a type of its own."""
    return sdfg.symbols.get(symbol, dtypes.int64) in (dtypes.int32, dtypes.int64)


def symbolic_integer(sdfg: SDFG, value: Any) -> Poly | None:
    """A value on a transition, if it is an integer that depends on symbols alone."""
    is_integer = integer_test(sdfg)
    form = integer_form(expression(python_text(value)), lambda name: is_integer(name) and name not in sdfg.arrays)
    return None if form is None or any(atom.kind == "element" for atom in form.atoms()) else form


def with_sizes(sdfg: SDFG, names: Iterable[str]) -> set[str]:
    found = set(names)
    return found.union(*(sdfg.arrays[name].symbol_types for name in found & sdfg.arrays.keys()))


def used_in(blocks: Iterable[Any]) -> set[str]:
    """The containers and symbols that these blocks name themselves, without the blocks inside them."""
    names, outlines = set[str](), Outlines()
    for block in blocks:
        own = set[str]().union(*(edge.data.free_symbols for edge in block.transitions()))
        if block.kind == "state":
            own = names_in(block, outlines)
        names |= with_sizes(block.sdfg, own)
    return names


def bound_by_maps(block: Any) -> set[str]:
    entries = (node for state in block.all_states() for node in state.nodes() if isinstance(node, MapEntry))
    return {name for entry in entries for name in (*entry.params, *range_inputs(entry))}


def names_taken(sdfg: SDFG) -> set[str]:
    declared = {*sdfg.arrays, *sdfg.symbols, *sdfg.constants}
    return declared | used_in(sdfg.blocks()) | assigned_symbols(sdfg) | bound_by_maps(sdfg)


def fresh_name(wish: str, taken: set[str]) -> str:
    """A name that is not yet among those taken, and is from now on."""
    taken.add(name := find_new_name(wish, taken))
    return name


def is_live(symbol: str, block: Any, after: bool = False) -> bool:
    """Whether a symbol's value on entering a block, or `after` it, may be read before it is assigned again."""
    sdfg = block.sdfg
    flow = tree.FlowGraph(sdfg, nan_exists=True)
    start = (flow.ends if after else flow.starts).get(block)
    pending, seen = [(start, after)] * (start is not None), set[int]()
    while pending:
        at, skips_work = pending.pop()
        vertex = flow.vertices[at or 0]
        for item in () if skips_work else vertex.work:
            if isinstance(item, tree.Run) and symbol in used_in([item.state]):
                return True
            if isinstance(item, tree.Assign) and symbol in with_sizes(sdfg, names_read(item.value)):
                return True
            if isinstance(item, tree.Assign) and item.name == symbol:
                break
        else:
            # An edge that is sure to be taken has no condition here, but it keeps its text in the graph.
            edges = [edge for _, edge, _ in vertex.exits if edge is not None]
            if any(symbol in with_sizes(sdfg, names_read(expression(str(e.data.condition)))) for e in edges):
                return True
            pending += [(to, False) for to in vertex.targets if to >= 0 and to not in seen]
            seen.update(vertex.targets)
    return False


def substitute(block: Any, symbol: str, value: Poly) -> bool:
    """Put a value in the place of a symbol that the block does not assign. Returns whether no use is left."""
    if bound_by_maps(block).isdisjoint({symbol, *value.symbols}) and value.symbols.isdisjoint(block.sdfg.arrays):
        try:
            replace.replace_dict(block, {symbol: typed_text(value)}, replace_keys=False)
        except ValueError:  # some code has a variable of one of these names, or holds the symbol as text
            return False
    return symbol not in used_in(block.blocks())


def local_transients(block: Any) -> set[str]:
    """The transients that nothing outside a block uses, not even a later call."""
    sdfg, inside = block.sdfg, set(block.blocks())
    names = used_in(inside) - used_in(other for other in sdfg.blocks() if other not in inside) - sdfg.constants.keys()
    return names & transients_of(sdfg)


def renewed_transients(loop: Any) -> set[str]:
    """The transients that start afresh in each iteration of a loop."""
    local, changing, arrays = local_transients(loop), assigned_symbols(loop), loop.sdfg.arrays
    resized = {name for name in local if not changing.isdisjoint(arrays[name].symbol_types)}
    return resized | local & starting_afresh(loop.sdfg)


def read_before_written(sdfg: SDFG, names: set[str]) -> set[str]:
    """Those of the containers in which a run of the graph may read what it has not written."""
    if not names:
        return names
    try:
        program = to_ir(sdfg)
    except InvalidSDFGError:  # it needs something of the graph around it
        return names
    block, facts = Flattener(program).block(program.body), argument_facts(program)
    chosen = [(ir.user_name(one.name), one) for one in containers_of(program).values()]
    return {n for n, one in chosen if n in names and (one.kind == "stream" or Flow(block, one, facts).reads_old_values)}
