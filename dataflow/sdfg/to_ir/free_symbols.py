"""The symbols that a graph needs from outside."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.compiler.algebra import Span
from dataflow.compiler.algebra.parse import ExpressionError, syntax_tree
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.statements import names_assigned
from dataflow.dtypes import Language
from dataflow.errors import InvalidSDFGNodeError
from dataflow.nodes import AccessNode, LibraryNode, MapEntry, MapExit, NestedSDFG, Tasklet
from dataflow.sdfg.c_text import names_in_c, variables_in_c
from dataflow.sdfg.node_order import enclosing_maps
from dataflow.sdfg.to_ir.ports import symbols_in_reduction
from dataflow.sdfg.to_ir.structure import Assign, Item, Run, Test, parts_of, structured
from dataflow.sdfg.transition import expression, python_text

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class Code(NamedTuple):
    statements: list[ast.stmt]
    reads: set[str]
    assigns: set[str]
    indexed: set[str]
    always_assigns: set[str]


@lru_cache(maxsize=1 << 12)
def parsed_code(text: str) -> Code:
    tree = syntax_tree(text, "exec")
    assert isinstance(tree, ast.Module)
    subscripted = (node.value for node in ast.walk(tree) if isinstance(node, ast.Subscript))
    indexed = {node.id for node in subscripted if isinstance(node, ast.Name)}
    targets = (target for statement in tree.body if isinstance(statement, ast.Assign) for target in statement.targets)
    return Code(tree.body, names_read(tree), names_assigned(tree), indexed, names_assigned(*targets))


def code_of(node: Tasklet) -> Code:
    """A tasklet's code; none if it cannot be read, which is for validation to report."""
    try:
        return parsed_code(node.code.as_string if node.language is Language.Python else "")
    except ExpressionError:
        return parsed_code("")


def symbols_in_c(node: Tasklet) -> set[str]:
    """The names in a tasklet's C that mean a symbol, if there is one of that name."""
    return {*names_in_c(node.code.as_string)} - {*node.in_connectors, *node.out_connectors, *node.ignored_symbols}


def declared_symbols(sdfg: SDFG) -> set[str]:
    return {*sdfg.symbols, *(sdfg.parent_nsdfg_node.symbol_mapping if sdfg.parent_nsdfg_node else ())}


def assigned_symbols(block: Any) -> set[str]:
    """Those that a graph or a part of one assigns, at any depth. Nested graphs are not entered."""
    return {name for edge in block.all_transitions() for name in edge.data.assignments}


def range_inputs(entry: MapEntry) -> list[str]:
    """The connectors that feed a map's range."""
    return [name for name in entry.in_connectors if not name.startswith("IN_")]


class Outlines:
    """The control tree, the scopes and the free symbols of each graph, worked out once."""

    def __init__(self, nan_exists: bool = False) -> None:
        self.tree = cache(partial(structured, nan_exists=nan_exists))
        self.scopes = cache(enclosing_maps)
        self._assigned = cache(assigned_symbols)
        self._free: dict[SDFG, dict[str, Any]] = {}

    def free_symbols(self, sdfg: SDFG) -> dict[str, Any]:
        """Each symbol that is read before anything assigns it, with the first element that reads it."""
        if sdfg not in self._free:
            found = self._free[sdfg] = {}
            arguments = (descriptor for descriptor in sdfg.arrays.values() if descriptor.is_argument)
            in_layouts = [(name, descriptor) for descriptor in arguments for name in descriptor.symbol_types]
            for name, user in (*in_layouts, *self._read_unassigned(sdfg, self.tree(sdfg), set())):
                if name not in sdfg.arrays and name not in sdfg.constants:
                    found.setdefault(name, user)
        return self._free[sdfg]

    def _read_unassigned(self, sdfg: SDFG, items: list[Item], assigned: set[str]) -> Iterator[tuple[str, Any]]:
        """Each use of a name that is not yet in `assigned`, to which it adds what the items may assign."""
        for item in items:
            if isinstance(item, Run):
                yield from ((name, user) for name, user in self.used_in(item.state) if name not in assigned)
            elif isinstance(item, Assign | Test):
                names = names_read(item.value if isinstance(item, Assign) else item.condition)
                yield from ((name, item.edge) for name in sorted(_with_sizes(names, sdfg) - assigned))
            for part, known in [(part, set(assigned)) for part in parts_of(item)]:
                yield from self._read_unassigned(sdfg, part, known)
                assigned |= known
            if isinstance(item, Assign):
                assigned.add(item.name)

    def used_in(self, state: SDFGState) -> Iterator[tuple[str, Any]]:
        bound: dict[MapEntry | None, frozenset[str]] = {None: frozenset()}
        scopes, arrays = self.scopes(state), state.sdfg.arrays
        for node, entry in scopes.items():
            names: set[str] = set()
            if isinstance(node, MapEntry):
                bound[node] = bound[entry].union(range_inputs(node))
                for param, span in zip(node.params, node.range.spans, strict=False):
                    names |= _with_sizes(names_in_ranges([span]), state.sdfg) - bound[node]
                    bound[node] |= {param}
            elif isinstance(node, AccessNode) and node.data in arrays and not arrays[node.data].is_argument:
                names = set(arrays[node.data].symbol_types)
            elif isinstance(node, Tasklet) and node.language is not Language.Python:
                names = self._assigned(state.sdfg) - variables_in_c(node.code.as_string)
                names = symbols_in_c(node) & (names | declared_symbols(state.sdfg))
            elif isinstance(node, Tasklet):
                code = code_of(node)
                names = code.reads - code.assigns - node.in_connectors.keys() - node.out_connectors.keys()
            elif isinstance(node, LibraryNode):
                names = node.free_symbols
            elif isinstance(node, NestedSDFG):
                for name, user in self.free_symbols(node.sdfg).items():
                    if name in node.symbol_mapping:
                        names |= names_read(mapped_value(node, name))
                    elif name not in bound[entry]:
                        yield name, user
            yield from ((name, node) for name in sorted(names - bound[entry]))
            for edge in state.in_edges(node):
                if edge.data.wcr:  # on an outer edge, it may still name the parameters of the maps that it has left
                    own = frozenset().union(*bound.values()) if isinstance(edge.src, MapExit) else bound[entry]
                    with suppress(ExpressionError):  # which is for validation to report
                        yield from ((name, edge) for name in sorted(symbols_in_reduction(edge.data.wcr) - own))
                # The outer edges of a map only repeat what the inner ones say.
                leaves = isinstance(edge.src, MapExit) and isinstance(node, AccessNode | MapExit)
                if not leaves and not (isinstance(node, MapEntry) and (edge.dst_conn or "IN_").startswith("IN_")):
                    parts = (part for part in (edge.data.window, edge.data.other_subset) if part is not None)
                    names = _with_sizes(names_in_ranges(span for part in parts for span in part.spans), state.sdfg)
                    yield from ((name, edge) for name in sorted(names - bound[entry]))


def names_in_ranges(spans: Iterable[Span]) -> set[str]:
    """Their symbols, and the containers that they read."""
    ends = [end for span in spans for end in span]
    arrays = {atom.array for end in ends for atom in end.atoms() if atom.kind == "element"}
    return arrays.union(*(end.symbols for end in ends))


def _with_sizes(names: Iterable[str], sdfg: SDFG) -> set[str]:
    """The names, and the symbols in the layouts of the transients among them, which may have no access node."""
    found = set(names)
    transients = (sdfg.arrays[name] for name in found if name in sdfg.arrays and not sdfg.arrays[name].is_argument)
    return found.union(*(descriptor.symbol_types for descriptor in transients))


def index_symbols(sdfg: SDFG) -> set[str]:
    """The names in a graph's shapes, ranges and subsets."""
    names = {name for descriptor in sdfg.arrays.values() for name in descriptor.symbol_types}
    for state in sdfg.states():
        names.update(*(node.range.free_symbols for node in state.nodes() if isinstance(node, MapEntry)))
        names.update(*(edge.data.free_symbols for edge in state.edges() if edge.data.movement is None))
    return names


def mapped_value(node: NestedSDFG, name: str) -> ast.expr:
    try:
        return expression(python_text(node.symbol_mapping.get(name, name)))
    except ExpressionError as error:
        raise InvalidSDFGNodeError(f"{node.describe()} maps the symbol {name!r} to {error}", node) from None
