"""Replacing symbols by expressions, and renaming symbols and containers.

All names are replaced at once, so two can be swapped. Every change is worked out before the first is made, so a
replacement that fails leaves the graph as it was.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import sympy

from dataflow.compiler.algebra import Atom, Poly, Span, poly
from dataflow.compiler.algebra.parse import syntax_tree
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.statements import names_assigned
from dataflow.data import Data
from dataflow.dtypes import Language
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, LibraryNode, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.properties import CodeBlock, DataProperty, declared_properties
from dataflow.sdfg.c_text import variables_in_c
from dataflow.sdfg.graph import Edge, SubgraphView
from dataflow.sdfg.node_order import enclosing_maps
from dataflow.sdfg.transition import InterstateEdge, expression, python_text, substituted
from dataflow.subsets import Range
from dataflow.symbolic import pystr_to_symbolic, to_index, to_sympy

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = ["replace", "replace_dict", "replace_properties_dict"]

Values = dict[str, str]
"""For each name, the Python text that takes its place."""
Changes = Iterator[tuple[Any, str, Any]]
"""An object, one of its attributes, and the new value."""

_C_TOKEN = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\.|->)\s*\w+|\w+""")
_SAME_IN_C = re.compile(r"(?!.*(\*\*|\w\s*\(|\b(and|or|not|if|True|False)\b))[\w\s.+\-*()]+")


def replace(subgraph: Any, name: Any, new_name: Any) -> None:
    replace_dict(subgraph, {name: new_name})


def replace_dict(subgraph: Any, repl: Mapping[Any, Any], symrepl: Any = None, replace_keys: bool = True) -> None:
    """Replace names in a block, or in some nodes of a state. Declarations stay; `SDFG.replace_dict` changes those too.

    An assigned symbol follows a renaming if `replace_keys` is set. In a block, a map's parameter does too, and
    otherwise hides the name. Among some nodes of a state, the uses of a parameter are replaced and it stays.
    """
    values = _values(repl)
    blocks = subgraph.blocks() if hasattr(subgraph, "blocks") else [subgraph]
    _make(change for block in blocks for change in _in_block(block, values, replace_keys))


def replace_properties_dict(node: Any, repl: Mapping[Any, Any], symrepl: Any = None) -> None:
    """Replace names in one node, memlet or descriptor."""
    change: Any = _in_node if isinstance(node, Node) else _in_memlet if isinstance(node, Memlet) else _in_descriptor
    _make(change(node, _values(repl)))


def replace_in_sdfg(sdfg: SDFG, repl: Mapping[Any, Any], replace_in_graph: bool, replace_keys: bool) -> None:
    values = _values(repl)
    changes = [change for descriptor in sdfg.arrays.values() for change in _in_descriptor(descriptor, values)]
    changes.append((sdfg, "preconditions", [_size(value, values) for value in sdfg.preconditions]))
    for block in sdfg.blocks() if replace_in_graph else ():
        changes += _in_block(block, values, replace_keys)
    _make([*changes, *(_in_declarations(sdfg, values) if replace_keys else ())])


def _values(repl: Mapping[Any, Any]) -> Values:
    values = {str(name): python_text(value) for name, value in repl.items()}
    return {name: text for name, text in values.items() if name != text}


def _make(changes: Iterable[tuple[Any, str, Any]]) -> None:
    for owner, attribute, value in list(changes):
        setattr(owner, attribute, value)


def _without(values: Values, names: Iterable[str]) -> Values:
    return {name: values[name] for name in values.keys() - set(names)}


def _names_in(texts: Iterable[str]) -> set[str]:
    return set().union(*(names_read(expression(text)) for text in texts))


def _renamed(name: str, values: Values) -> str:
    """A name where it is bound, which an expression cannot stand for."""
    return values[name] if values.get(name, "").isidentifier() else name


def _container(name: str, values: Values) -> str:
    if name in values and not values[name].isidentifier():
        raise ValueError(f"the container {name!r} cannot be replaced by {values[name]!r}. Give it another name.")
    return values.get(name, name)


# Expressions


def _index(value: Poly, values: Values) -> Poly:
    def change(factor: str) -> Poly | None:
        if not isinstance(factor, Atom):
            return to_index(values[factor]) if factor in values else None
        args = [_index(arg, values) for arg in factor.args]
        if factor.kind == "element":
            return poly.element(_container(factor.array, values), *args)
        return factor.with_args(args)

    return value.map_factors(change)


def _range(given: Range, values: Values) -> Range:
    return Range([span.map(lambda end: _index(end, values)) for span in given.spans])


def _size(size: Any, values: Values) -> Any:
    new = _index(old := to_index(size), values)
    return size if new == old else to_sympy(new)


def _any(value: Any, values: Values) -> Any:
    """The value of a library node's attribute. Plain text is left alone, since it may be anything."""
    if isinstance(value, sympy.Basic):
        found = [symbol for symbol in value.free_symbols if str(symbol) in values]
        return value.xreplace({symbol: pystr_to_symbolic(values[str(symbol)]) for symbol in found})
    if isinstance(value, Range | Poly):
        return _range(value, values) if isinstance(value, Range) else _index(value, values)
    if isinstance(value, CodeBlock):
        is_python = value.language is Language.Python
        return CodeBlock((substituted if is_python else _in_c)(value.as_string, values), value.language)
    if type(value) is dict:
        return {key: _any(item, values) for key, item in value.items()}
    return type(value)(_any(item, values) for item in value) if type(value) in (list, tuple) else value


def _in_c(text: str, values: Values) -> str:
    def change(token: re.Match[str]) -> str:
        new = values.get(token.group())
        if new is None or new.isidentifier() or new.isdecimal():
            return new or token.group()
        if not _SAME_IN_C.fullmatch(new):
            raise ValueError(f"{token.group()!r} is used in C, where {new!r} means something else. Assign a symbol.")
        return f"({new})"

    return _C_TOKEN.sub(change, text)


# The parts of a graph


def _in_declarations(sdfg: SDFG, values: Values) -> Changes:
    """Where a new name is already declared, that declaration stays."""

    def renamed(table: Mapping[str, Any]) -> dict[str, Any]:
        kept = {name: item for name, item in table.items() if name not in values}
        new = {values.get(name, name): item for name, item in table.items() if values.get(name, name).isidentifier()}
        return new | kept

    for name in sdfg.arrays:
        _container(name, values)
    arrays, constants, symbols = renamed(sdfg.arrays), renamed(sdfg.constants), renamed(sdfg.symbols)
    for name in sdfg.symbols.keys() & values.keys():
        for used in sorted(names_read(expression(values[name])) - constants.keys()):
            symbols.setdefault(used, sdfg.symbols[name])
    yield sdfg, "arrays", arrays
    yield sdfg, "assumptions", renamed(sdfg.assumptions)
    yield sdfg, "constants", constants
    yield sdfg, "symbols", {name: dtype for name, dtype in symbols.items() if name not in arrays}
    yield sdfg, "arg_names", list(renamed(dict.fromkeys(sdfg.arg_names)))


def _in_descriptor(descriptor: Data, values: Values) -> Changes:
    for attribute in ("shape", "strides", "offset"):
        yield descriptor, attribute, [_size(size, values) for size in getattr(descriptor, attribute)]
    for attribute in ("_total_size", "buffer_size"):
        if getattr(descriptor, attribute, None) is not None:
            yield descriptor, attribute, _size(getattr(descriptor, attribute), values)


def _in_block(block: Any, values: Values, replace_keys: bool) -> Changes:
    edges: list[Edge] = block.edges()
    if any(isinstance(node, Node) for node in block.nodes()):
        yield from _in_state(block, values)
        return
    for edge in edges:
        new: InterstateEdge = copy.copy(edge.data)
        new.replace_dict(values, replace_keys)
        yield from ((edge.data, name, getattr(new, name)) for name in ("condition", "assignments"))
    kind = getattr(block, "kind", None)
    if kind == "conditional block":
        yield block, "branches", [(_any(condition, values), branch) for condition, branch in block.branches]
    elif kind == "loop":
        yield block, "loop_variable", _renamed(block.loop_variable, values if replace_keys else {})
        for attribute in ("init_statement", "loop_condition", "update_statement"):
            if (code := getattr(block, attribute)) is not None:
                yield block, attribute, substituted(code.as_string, values, replace_keys)


def _in_state(state: Any, values: Values) -> Changes:
    outside = inside = dict.fromkeys(state.nodes(), values)
    involved = values.keys() | _names_in(values.values())
    entries = [node for node in state.nodes() if isinstance(node, MapEntry)]
    if not isinstance(state, SubgraphView) and any(involved & {*one.params, *one.in_connectors} for one in entries):
        outside, inside = {}, {}
        for node, entry in enclosing_maps(state).items():
            outside[node] = inside[node] = values if entry is None else inside[entry]
            if isinstance(node, MapEntry):
                inside[node] = _inside_map(state, node, outside[node])
                yield from _in_map(node, outside[node], inside[node])
    for node in state.nodes():
        if outside is inside or not isinstance(node, MapEntry):
            yield from _in_node(node, inside[node])
    for edge in state.edges():
        yield from _in_memlet(edge.data, outside[edge.dst])


def _in_map(entry: MapEntry, outside: Values, inside: Values) -> Changes:
    """The range of each parameter sees those before it."""
    visible, spans = _without(outside, entry.in_connectors), list[Span]()
    for param, span in zip(entry.params, entry.range.spans, strict=True):
        spans += _range(Range([span]), visible).spans
        visible = _without(visible, [param]) | _values({param: inside.get(param, param)})
    yield entry.map, "params", [inside.get(param, param) for param in entry.params]
    yield entry.map, "range", Range(spans)


def _inside_map(state: Any, entry: MapEntry, values: Values) -> Values:
    """What is replaced in a map. Its parameters take a new name if that is free there, and never an expression."""
    used = state.scope_subgraph(entry).free_symbols | state.scope_subgraph(entry, False).free_symbols
    own = {*entry.params, *entry.in_connectors}
    needed = _names_in(values.get(name, name) for name in used - own)
    renamed = {param: _renamed(param, values) for param in entry.params}
    if len(set(renamed.values()) - needed - entry.in_connectors.keys()) < len(renamed):
        renamed = {param: param for param in entry.params}
    for taken in needed & {*renamed.values(), *entry.in_connectors}:
        raise ValueError(f"{taken!r} cannot be brought into {entry.describe()}, which has its own. Rename that first.")
    return _without(values, own) | _values(renamed)


def _in_memlet(memlet: Memlet, values: Values) -> Changes:
    if memlet.data is not None:
        yield memlet, "data", _container(memlet.data, values)
    if memlet.wcr is not None:
        yield memlet, "wcr", substituted(memlet.wcr, values)
    if memlet.other_subset is not None:
        yield memlet, "other_subset", _range(memlet.other_subset, values)
    window, count = memlet.window, memlet.count
    new_window, new_count = window and _range(window, values), None if count is None else _index(count, values)
    if (window and new_window and new_window.spans != window.spans) or new_count != count:
        yield memlet, "subset", new_window
        if new_count is not None:
            yield memlet, "volume", new_count


def _in_node(node: Node, values: Values) -> Changes:
    match node:
        case AccessNode():
            yield node, "data", _container(node.data, values)
        case MapEntry():
            yield node.map, "range", _range(node.range, _without(values, node.in_connectors))
        case MapExit():
            pass
        case Tasklet():
            yield node, "code", _in_tasklet(node, values)
        case NestedSDFG():
            mapping = {name: name for name in sorted(node.sdfg.free_symbols & values.keys())} | node.symbol_mapping
            texts = {name: substituted(python_text(value), values) for name, value in mapping.items()}
            changed = {name: text for name, text in texts.items() if text != python_text(mapping[name])}
            yield node, "symbol_mapping", mapping | changed
        case LibraryNode():
            yield from _in_library_node(node, values)


def _in_tasklet(node: Tasklet, values: Values) -> CodeBlock:
    own = {*node.in_connectors, *node.out_connectors, *node.ignored_symbols}
    values, text = _without(values, own), node.code.as_string
    if node.language is not Language.Python:
        used, first_lines, variables = set(_C_TOKEN.findall(text)), "", variables_in_c(text)
        # A variable may hide the symbol in one block only, so it follows a renaming.
        values = {name: new for name, new in values.items() if name not in variables or new.isidentifier()}
        own |= variables - values.keys()
    else:
        tree = syntax_tree(text, "exec")
        statements, used, assigned = getattr(tree, "body", []), names_read(tree), names_assigned(tree)
        # A variable of the tasklet keeps its name. If it starts as the symbol, it is now given that value.
        starts = [name for name in sorted(assigned & values.keys()) if _starts_as_symbol(name, statements)]
        first_lines = "".join(f"{name} = {values[name]}\n" for name in starts)
        own, values = own | assigned, _without(values, assigned)
    for name in used & values.keys():
        for taken in names_read(expression(values[name])) & own:
            raise ValueError(
                f"{name!r} cannot become {values[name]!r} in {node.describe()}, which has its own {taken!r}. "
                "Rename that first."
            )
    return CodeBlock(first_lines + _any(node.code, values).as_string, node.language)


def _starts_as_symbol(name: str, statements: list[ast.stmt]) -> bool:
    """Whether the code may read a variable before it assigns it."""
    for statement in statements:
        if isinstance(statement, ast.For) and name in names_assigned(statement.target):
            return name in names_read(statement.iter)
        if name in names_read(statement):
            return True
        if isinstance(statement, ast.Assign) and name in names_assigned(statement):
            return False
    return False


def _in_library_node(node: LibraryNode, values: Values) -> Changes:
    twin, declared = copy.copy(node), declared_properties(type(node))
    for name, old in ({name: getattr(node, name, None) for name in declared} | vars(node)).items():
        if isinstance(old, str) and isinstance(declared.get(name), DataProperty):
            new = _container(old, values)
        else:
            new = substituted(old, values) if name == "wcr" and old else _any(old, values)
        if new is not old and new != old:
            setattr(twin, name, new)
            yield node, name, new
    for name in (twin.free_symbols & values.keys()) - _names_in(values.values()):
        raise ValueError(f"{name!r} cannot be replaced in {node.describe()}, which holds it as text. Change it there.")
