"""Transformations that change, join or remove tasklets."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from codegen.c_operations import c_type
from codegen.expr import DType, Op
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import without_opaque
from dataflow.compiler.ir.traversal import name_held_by, walk
from dataflow.compiler.python.expressions import library_name, names_read
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require, require_commute
from dataflow.data import find_new_name
from dataflow.dtypes import Language
from dataflow.nodes import AccessNode, MapEntry, MapExit, Tasklet
from dataflow.sdfg.replace import replace_properties_dict
from dataflow.sdfg.to_ir.free_symbols import code_of, parsed_code, symbols_in_c
from dataflow.sdfg.to_ir.ports import reduction_parts, symbols_in_reduction
from dataflow.sdfg.transition import substituted
from dataflow.transformation.base import Match
from dataflow.transformation.queries import position_of, require_allocated, rewrite, spliced, users_of
from dataflow.transformation.steps import connector_of, head_of, is_point, joined, new_step, touches_of, wcr_of
from dataflow.transformation.transformation import PatternNode, SingleStateTransformation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def _tasklets(sdfg: SDFG) -> Iterator[tuple[SDFGState, Tasklet]]:
    return ((state, node) for state in sdfg.states() for node in state.nodes() if isinstance(node, Tasklet))


def _statements(node: Tasklet) -> list[ast.stmt]:
    """Simple C reads as Python. Other C gives none."""
    try:
        return parsed_code(node.code.as_string).statements
    except ExpressionError:
        return []


def formula(node: Tasklet) -> ast.expr | None:
    """The value of a tasklet that is one assignment to its only output."""
    match _statements(node):
        case [ast.Assign([ast.Name(name)], value)] if list(node.out_connectors) == [name]:
            return value
    return None


def _keeps(dtype: DType, *declared: Any) -> bool:
    """Whether connectors of these types, or of none, leave a value as it is."""
    return all(kind is None or getattr(kind, "dtype", None) == dtype for kind in declared)


def only_copies(node: Any, dtype: DType) -> bool:
    """Whether it is a tasklet that passes its only input, of this type, on as it is."""
    if not isinstance(node, Tasklet) or (len(node.in_connectors), len(node.out_connectors)) != (1, 1):
        return False
    same = set(node.in_connectors)
    for statement in _statements(node):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Name(source)) if source in same:
                same.add(name)
            case _:
                return False
    types = (*node.in_connectors.values(), *node.out_connectors.values())
    return same >= node.out_connectors.keys() and _keeps(dtype, *types)


def _own_names(node: Tasklet) -> set[str]:
    return {*node.in_connectors, *node.out_connectors, *code_of(node).assigns}


def _all_names(node: Tasklet) -> set[str]:
    return _own_names(node) | (code_of(node).reads if node.language is Language.Python else symbols_in_c(node))


def _is_plain(touch: ir.Touch, context: RewriteContext) -> bool:
    return is_point(touch.box) and not touch.dynamic and context.containers[touch.container].kind != "stream"


def with_code(node: Tasklet, inputs: Any, outputs: Any, code: str, label: str | None = None) -> Tasklet:
    in_c = (node.code_global, node.code_init, node.code_exit, *node.state_fields, *node.environments)
    require(not any(map(str, in_c)), f"{node.describe()} has C outside its body")
    twin = Tasklet(label or node.label, inputs, outputs, code, node.language, debuginfo=node.debuginfo)
    twin.side_effects, twin.ignored_symbols = node.side_effects, node.ignored_symbols
    return twin


class _OfOneTasklet(SingleStateTransformation):
    tasklet = PatternNode(Tasklet)

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        def change(block: ir.Block, position: int, context: RewriteContext) -> ir.Block:
            step = block[position]
            assert isinstance(step, ir.Region)
            *reads, write = touches_of(step)
            is_simple = write.writes and _is_plain(write, context) and not any(read.writes for read in reads)
            require(is_simple, "it does not write just one element")
            return spliced(block, position, self._change(step, reads, write, context))

        rewrite(graph, self.tasklet, change)

    def _change(self, step: ir.Region, reads: list[ir.Touch], write: ir.Touch, context: RewriteContext) -> ir.Region:
        raise NotImplementedError


class TrivialTaskletElimination(_OfOneTasklet):
    """A copy for a tasklet that only passes a value on."""

    read = PatternNode(AccessNode)
    read_map = PatternNode(MapEntry)
    write = PatternNode(AccessNode)
    write_map = PatternNode(MapExit)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, node in _tasklets(sdfg):
            if [*map(len, state.data_edges(node))] == [1, 1]:
                (before,), (after,) = state.data_edges(node)
                if not only_copies(node, sdfg.arrays[before.data.data].dtype.dtype):
                    continue
                ends = {"read" + "_map" * isinstance(before.src, MapEntry): before.src}
                ends["write" + "_map" * isinstance(after.dst, MapExit)] = after.dst
                if any(isinstance(end, AccessNode) for end in ends.values()):
                    yield {"tasklet": node, **ends}

    def _change(self, step: ir.Region, reads: list[ir.Touch], write: ir.Touch, context: RewriteContext) -> ir.Region:
        source, target = (context.containers[touch.container] for touch in (reads[0], write))
        require(_is_plain(reads[0], context) and source.dtype == target.dtype, "it converts its value, or takes it")
        return new_step(None, [*reads, write], [step])


class AugAssignToWCR(_OfOneTasklet):
    """A `wcr` for a tasklet that combines an element with a value, as `b = a + x` does where `a` and `b` are one."""

    input = PatternNode(AccessNode)
    output = PatternNode(AccessNode)
    map_entry = PatternNode(MapEntry)
    map_exit = PatternNode(MapExit)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, node in _tasklets(sdfg):
            for read, write in itertools.product(*state.data_edges(node)):
                if read.data.data == write.data.data and formula(node):
                    ends = {"input": state.memlet_path(read)[0].src, "output": state.memlet_path(write)[-1].dst}
                    is_mapped = isinstance(read.src, MapEntry)
                    yield {
                        "tasklet": node,
                        **ends,
                        **({"map_entry": read.src, "map_exit": write.dst} if is_mapped else {}),
                    }
                    break

    def _change(self, step: ir.Region, reads: list[ir.Touch], write: ir.Touch, context: RewriteContext) -> ir.Region:
        node, dtype = self.tasklet, context.containers[write.container].dtype
        require(
            not write.reduces and _keeps(dtype, *node.out_connectors.values()), "its output is reduced or converted"
        )
        same = {connector_of(one): one for one in reads if (one.container, one.box) == (write.container, write.box)}
        old, term, wcr = self._operands({name for name in same if _keeps(dtype, node.in_connectors[name])})
        require(
            dtype.name in ("float64", "complex128") or _computes_in(dtype, step), "the value would be rounded first"
        )
        inputs = {name: kind for name, kind in node.in_connectors.items() if name != old}
        code = f"{connector_of(write)} = {term}" + ";" * (node.language is not Language.Python)
        touches = [*(one for one in reads if one is not same[old]), joined(write, connector_of(write), wcr)]
        return new_step(with_code(node, inputs, node.out_connectors, code), touches, [step])

    def _operands(self, candidates: set[str]) -> tuple[str, str, str]:
        """The input with the old value, the text of what is combined with that, and the lambda."""
        match value := formula(self.tasklet):
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
                pattern = ast.unparse(ast.BinOp(ast.Name("{}"), operator, ast.Name("{}")))
            case ast.BinOp(left, operator, right) if self.tasklet.language is Language.Python:
                pattern = ast.unparse(ast.BinOp(ast.Name("{}"), operator, ast.Name("{}")))
            case ast.Call(function, [left, right], []) if library_name(function) in ("min", "max"):
                pattern = f"{library_name(function)}({{}}, {{}})"
            case _:
                raise Refusal(f"{value and ast.unparse(value)} is not one operation on two values")
        for old, term, order in ((left, right, "ab"), (right, left, "ba")):
            if isinstance(old, ast.Name) and old.id in candidates - names_read(term):
                text = ast.get_source_segment(self.tasklet.code.as_string, term)
                return old.id, f"({text})" if "\n" in str(text) else str(text), f"lambda a, b: {pattern.format(*order)}"
        raise Refusal("neither operand is just the old value of its output")


def _computes_in(dtype: DType, step: ir.Region) -> bool:
    """Whether a tasklet's last operation has the type of its output, so that its operands are converted to that."""
    values = {s.name: s.value for s in walk((step,)) if isinstance(s, ir.Let)}
    value = without_opaque([s for s in walk((step,)) if isinstance(s, ir.Store)][-1].value)
    while (name := name_held_by(value)) in values:
        value = without_opaque(values[name])
    return isinstance(value, Op | ir.Index) and getattr(value, "name", "") != "cast" and value.dtype == dtype


class WCRToAugAssign(_OfOneTasklet):
    """The reverse of `AugAssignToWCR`: the tasklet reads the old value, and combines it itself."""

    output = PatternNode(AccessNode)
    map_exit = PatternNode(MapExit)

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, node in _tasklets(sdfg):
            for edge in (edge for edge in state.out_edges(node) if edge.data.wcr):
                exit = edge.dst if isinstance(edge.dst, MapExit) else None
                yield {"tasklet": node, "output": state.memlet_path(edge)[-1].dst, "map_exit": exit}

    def _change(self, step: ir.Region, reads: list[ir.Touch], write: ir.Touch, context: RewriteContext) -> ir.Region:
        node, out, wcr = self.tasklet, connector_of(write), wcr_of(write) or ""
        require(out in code_of(node).always_assigns, "it may not set its output")
        dtype = context.containers[write.container].dtype
        require(_keeps(dtype, node.out_connectors[out]), "its output is converted")
        require(symbols_in_reduction(wcr).isdisjoint(_own_names(node)), "its reduction names one of its variables")
        old, new, body = reduction_parts(wcr)
        name = find_new_name("old", _all_names(node) | names_read(body))
        combined = substituted(ast.unparse(body), {old: name, new: f"numpy.{dtype.name}({out})"})
        twin = with_code(node, {**node.in_connectors, name: None}, [out], f"{node.code}\n{out} = {combined}")
        read = joined(ir.Touch(write.container, write.box, False, None, False, False, (), ir.Origin()), name)
        return new_step(twin, [*reads, read, joined(write, out)], [step])


class TaskletFusion(SingleStateTransformation):
    """One tasklet for two, of which the first only makes a value for the second."""

    t1 = PatternNode(Tasklet)
    data = PatternNode(AccessNode)
    t2 = PatternNode(Tasklet)
    new_name: str | None = None

    def matches(self, sdfg: SDFG) -> Iterator[Match]:
        for state, first in _tasklets(sdfg):
            for node in state.successors(first):
                between = node if isinstance(node, AccessNode) else None
                for second in state.successors(node) if between else [node]:
                    if isinstance(second, Tasklet) and second.language is first.language:
                        yield {"t1": first, "data": between, "t2": second}

    def apply(self, graph: SDFGState, sdfg: SDFG) -> None:
        rewrite(graph, self.t2, self._change)

    def _change(self, block: ir.Block, end: int, context: RewriteContext) -> ir.Block:
        start = position_of(block, self.t1) or 0
        first, second = block[start], block[end]
        assert isinstance(first, ir.Region) and isinstance(second, ir.Region)
        writes = [touch for touch in touches_of(first) if touch.writes]
        require(len(writes) == 1 and _is_plain(writes[0], context), "the first does not write just one element")
        name, out = writes[0].container, connector_of(writes[0])
        passing = [touch for touch in (*touches_of(first), *touches_of(second)) if touch.container == name]
        require_allocated(name, block)
        is_handed_on = users_of(name, block) == [start, end] and all(one.box == writes[0].box for one in passing)
        is_handed_on &= all(not one.writes for one in passing[1:]) and passing[0] is writes[0] and not writes[0].reduces
        require(is_handed_on and name not in context.pinned, f"{quoted(name)} is also used elsewhere")
        if between := tuple(s for s in block[start + 1 : end] if not isinstance(s, ir.Allocate)):
            require_commute((first,), between, context)
        taking = [connector_of(touch) for touch in passing[1:]]
        named = {ir.user_name(s.name) for step in (first, second) for s in head_of(step) if isinstance(s, ir.Let)}
        node, renamed = self._joined(out, taking, context.containers[name].dtype, named | self._sdfg.symbols.keys())
        touches = [
            joined(touch, names.get(connector_of(touch), connector_of(touch)), wcr_of(touch))
            for step, names in zip((first, second), renamed, strict=True)
            for touch in touches_of(step)
            if touch.container != name
        ]
        return spliced(spliced(block, end, new_step(node, touches, [first, second])), start, ())

    def _joined(
        self, out: str, taking: list[str], dtype: DType, symbols: set[str]
    ) -> tuple[Tasklet, list[dict[str, str]]]:
        """The tasklet, and the new names that the connectors and variables of each of the two have in it."""
        t1, t2 = self.t1, self.t2
        require(_keeps(dtype, t1.out_connectors[out], *map(t2.in_connectors.get, taking)), "the value is converted")
        if t1.language is Language.Python:
            is_plain = out in code_of(t1).always_assigns and code_of(t2).indexed.isdisjoint(taking)
            require(is_plain, "the value is not simply assigned and read")
        require(symbols.isdisjoint(code_of(t1).assigns | code_of(t2).assigns), "a variable is named like a symbol")
        taken, renamed = _all_names(t1) | _all_names(t2) | symbols, [dict[str, str](), dict[str, str]()]
        for names, own, other in zip(renamed, (t1, t2), (_all_names(t2), _all_names(t1) - _own_names(t1)), strict=True):
            for name in sorted(_own_names(own) & other):
                taken.add(names.setdefault(name, find_new_name(name, taken)))
        before, after = (_renamed_code(node, names) for node, names in zip((t1, t2), renamed, strict=True))
        value, locals_ = renamed[0].get(out, out), [renamed[1].get(name, name) for name in taking]
        if t1.language is Language.Python:
            lines = [before, *(f"{name} = numpy.{dtype.name}({value})" for name in locals_), after]
        else:
            handing = (f"{c_type(dtype)} {name} = {value};" for name in locals_)
            lines = [f"{c_type(dtype)} {value} = 0;", "{", before, "}", *handing, "{", after, "}"]
        inputs = {renamed[0].get(name, name): kind for name, kind in t1.in_connectors.items()}
        inputs |= {renamed[1].get(name, name): kind for name, kind in t2.in_connectors.items() if name not in taking}
        outputs = {renamed[1].get(name, name): kind for name, kind in t2.out_connectors.items()}
        require(with_code(t1, [], [], "").side_effects == t2.side_effects, "only one says that it has side effects")
        return with_code(t2, inputs, outputs, "\n".join(lines), self.new_name or f"{t1.label}_{t2.label}"), renamed


def _renamed_code(node: Tasklet, names: dict[str, str]) -> str:
    if node.language is Language.Python:
        return substituted(node.code.as_string, names, True)
    replace_properties_dict(bare := Tasklet(node.label, code=node.code, language=node.language), names)
    return bare.code.as_string
