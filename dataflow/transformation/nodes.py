"""Makes the node of a region again, for the place that the region has moved to."""

import ast
from collections.abc import Iterable, Mapping

from dataflow.compiler.algebra import Poly, symbols_among, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.dtypes import Language
from dataflow.memlet import Memlet
from dataflow.nodes import LibraryNode, NestedSDFG, Node, Tasklet
from dataflow.properties import CodeBlock
from dataflow.sdfg.c_text import names_in_c, variables_in_c
from dataflow.sdfg.replace import replace_properties_dict
from dataflow.sdfg.to_ir.free_symbols import code_of, mapped_value, symbols_in_c
from dataflow.sdfg.to_ir.ports import symbols_in_reduction
from dataflow.sdfg.transition import substituted
from dataflow.subsets import wide_axes
from dataflow.symbolic import to_sympy


def text_of(value: Poly) -> str:
    """An integer as Python, without the fractions that its canonical form may have."""
    return f"({value * value.denominator}) // {value.denominator}" if value.denominator > 1 else str(value)


def typed_text(value: Poly) -> str:
    """A bare literal would take the type of what it meets, where a symbol has 64 bits."""
    return f"int({value})" if value.is_constant else text_of(value)


def _changed(values: Mapping[str, Poly], used: set[str]) -> dict[str, Poly]:
    return {name: value for name, value in values.items() if name in used and value != var(name)}


def _substituted(text: str, values: Mapping[str, Poly]) -> str:
    return substituted(text, {name: typed_text(value) for name, value in values.items()})


def _replace(node: Node, values: Mapping[str, object]) -> None:
    try:
        replace_properties_dict(node, values)
    except ValueError as error:
        raise Refusal(str(error)) from None


def _in_c(node: Tasklet, values: Mapping[str, Poly], containers: Iterable[str]) -> None:
    """A symbol that becomes an expression is declared in front of the code, under a new name."""
    used = symbols_in_c(node)
    if changed := _changed(values, used):
        new = symbols_among(*changed.values())
        taken = {*containers, *node.in_connectors, *node.out_connectors, *(used - values.keys())}
        is_plain = all(value.is_plain and value.denominator == 1 and value.degree < 2 for value in changed.values())
        is_plain &= variables_in_c(node.code.as_string).isdisjoint(changed)
        require(is_plain and new.isdisjoint(taken), f"{node.describe()} names a symbol that its C cannot follow")
        names = {name: value.single_factor or f"{name}_{len(node.code.as_string)}" for name, value in changed.items()}
        _replace(node, names)
        lines = [
            f"const long long {names[name]} = {value};" for name, value in changed.items() if not value.single_factor
        ]
        node.code = CodeBlock("\n".join([*lines, node.code.as_string]), node.language)


def with_symbols(node: Node, values: Mapping[str, Poly], containers: Iterable[str]) -> None:
    """Change a node so that it says `values[name]` wherever it said `name`."""
    if isinstance(node, Tasklet) and node.language is not Language.Python:
        _in_c(node, values, containers)
    elif isinstance(node, Tasklet):
        code = code_of(node)
        connectors = node.in_connectors.keys() | node.out_connectors.keys()
        if changed := _changed(values, code.reads - connectors):
            clashes = sorted(
                (code.assigns | connectors) & set(changed).union(*(value.symbols for value in changed.values()))
            )
            require(not clashes, f"{node.describe()} has a variable of its own named {''.join(clashes[:1])!r}")
            is_symbolic = symbols_among(*changed.values()).isdisjoint(containers)
            require(is_symbolic, f"{node.describe()} would have to read a scalar without a connector")
            node.code = _substituted(node.code.as_string, changed)
    elif isinstance(node, NestedSDFG):
        mapping = dict(node.symbol_mapping)
        for name in sorted(node.sdfg.free_symbols):
            source = mapped_value(node, name)
            if changed := _changed(values, names_read(source)):
                mapping[name] = (
                    to_sympy(changed[source.id])
                    if isinstance(source, ast.Name)
                    else _substituted(ast.unparse(source), changed)
                )
        node.symbol_mapping = mapping
    elif isinstance(node, LibraryNode):
        require(not _changed(values, node.free_symbols), f"{node.describe()} names a symbol that would change")


def require_copyable(node: Node) -> None:
    """A copy would have its own of whatever the node remembers from one run to the next."""
    if isinstance(node, Tasklet) and node.language is not Language.Python:
        require("static" not in names_in_c(node.code.as_string), f"{node.describe()} has a static variable")
    elif isinstance(node, NestedSDFG):
        for name, descriptor in node.sdfg.arrays.items():
            require(not descriptor.outlives_graph, f"the copies of {node.describe()} would not share {name!r}")
        for inner in (inner for state in node.sdfg.states() for inner in state.nodes()):
            require_copyable(inner)


def require_same_reduction(wcr: str | None, values: Mapping[str, Poly]) -> None:
    require(not _changed(values, symbols_in_reduction(wcr)), f"the reduction {wcr!r} names a symbol that would change")


def for_box(node: Node, connector: str | None, old: Memlet, box: Box, is_input: bool) -> None:
    """Keep a node's way of counting the dimensions of a memlet right, now that it has become `box`."""
    if old.window is None:
        return
    before, after = wide_axes(old.window.spans), wide_axes(box)
    if len(box) == len(old.window) and before == after:
        return
    if isinstance(node, LibraryNode):
        require(
            node.adapt(old.window.spans, box, is_input), f"the axes of {node.describe()} would change their meaning"
        )
    elif isinstance(node, Tasklet) and connector in code_of(node).indexed:
        counts = {
            len(n.slice.elts) if isinstance(n.slice, ast.Tuple) else 1
            for statement in code_of(node).statements
            for n in ast.walk(statement)
            if isinstance(n, ast.Subscript) and isinstance(n.value, ast.Name) and n.value.id == connector
        }
        keeps = (len(before) == len(after) and counts <= {len(after)}) or (not before and counts == {1})
        require(keeps, f"the indices of {connector!r} in {node.describe()} would change their meaning")
