"""Statements of the IR as the code of a tasklet."""

import ast
import builtins
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from codegen.expr import BOOL, Const, map_leaves, negated
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.ir.traversal import Exits, element_of, map_blocks, map_expressions, symbols_used, walk
from dataflow.errors import Place
from dataflow.sdfg.from_ir.connectors import Connector, connectors_of
from dataflow.sdfg.from_ir.naming import Names
from dataflow.sdfg.from_ir.spelling import Speller, converted_to


@dataclass
class _Frame:
    """A loop of the Python code. Leaving a block is `break` or `continue`, with a flag if it passes several loops."""

    breaks: frozenset[str]
    continues: frozenset[str] = frozenset()
    passing: dict[str, None] = field(default_factory=dict)
    """The labels further out that are left from inside it."""


def _assign(target: str | ast.expr, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(target) if isinstance(target, str) else target], value, lineno=0)


def _distinct(block: ir.Block) -> ir.Block:
    """With no statement standing in two places, so that each can be known by its `id`."""
    return tuple(replace(s) if isinstance(s, ir.Load | ir.Store) else map_blocks(s, _distinct) for s in block)


class Code:
    """`containers` are those outside the tasklet, and `outer` the graph's names for them and for its symbols."""

    def __init__(self, block: ir.Block, containers: Mapping[str, ir.Container], outer: Names) -> None:
        inner = list(walk(block))
        self.cells = {s.container.name: s.container for s in inner if isinstance(s, ir.Allocate)}
        self.containers, self.outer, self.names = containers, outer, Names(outer.taken)
        own = {s.name for s in inner if isinstance(s, ir.Let | ir.Load)}
        held = sorted(name for name in set().union(*map(symbols_used, inner)) - own if name in containers)
        self.indices = {name for name in held if containers[name].dtype.kind == "i"} & _indices(inner)
        block = _distinct((*(ir.Load(name, ir.Element(name), containers[name].dtype) for name in held), *block))
        used = {name: containers[name] for name in containers_in(block) - self.cells.keys()}
        self.tables = [used[name] for name in sorted(used) if used[name].values is not None]
        self.connector_of = connectors_of(block, {name: one for name, one in used.items() if one.values is None})
        self.connectors: dict[Connector, str] = {}
        for connector in dict.fromkeys(self.connector_of.values()):
            self.connectors[connector] = self.connector_name(connector)
        self.place = _place(inner)
        self.spell = Speller(lambda name: self.names.get(name) or outer[name])
        self.frames: list[_Frame] = []
        self.flags: dict[str, str] = {}
        self.text = ast.unparse(ast.Module(self.block(block), []))

    def connector_name(self, connector: Connector) -> str:
        name = self.outer[connector.container]
        if connector.writes or name in self.connectors.values():
            return self.names.unused(f"{name.lstrip('_')}_out" if connector.writes else name)
        return name

    def block(self, block: ir.Block) -> list[ast.stmt]:
        lines = [line for at, statement in enumerate(block) for line in self.statement(statement, block[at + 1 :])]
        return lines or [ast.Pass()]

    def statement(self, statement: ir.Statement, rest: ir.Block) -> list[ast.stmt]:
        spell = self.spell
        match statement:
            case ir.Let(name, value):
                return [_assign(self.names.add(name), spell.typed(value))]
            case ir.Load():
                return self.load(statement)
            case ir.Store():
                return [self.store(statement)]
            case ir.Allocate(cell):
                first = next((s for s in rest if cell.name in containers_in((s,))), None)
                is_set = first is None or (isinstance(first, ir.Store) and not first.reduction)
                return [] if is_set else [_assign(self.names.add(cell.name), spell.typed(Const(0, cell.dtype)))]
            case ir.Check(condition, fault):
                return [ast.If(spell.typed(negated(condition)), [self.raising(fault)], [])]
            case ir.Print(text, values):
                return [ast.Expr(ast.Call(ast.Name("printf"), [ast.Constant(text), *map(spell.typed, values)], []))]
            case ir.Branch(condition, (), otherwise):
                return [ast.If(spell.typed(negated(condition)), self.block(otherwise), [])]
            case ir.Branch(condition, body, otherwise):
                return [ast.If(spell.typed(condition), self.block(body), self.block(otherwise) if otherwise else [])]
            case ir.Loop() | ir.Repeat():
                return self.loop(statement, frozenset())
            case ir.Labelled():
                return self.labelled(statement)
            case ir.Leave(label):
                return self.leaving(label, flagged=False)
        raise TypeError(f"a tasklet cannot hold {statement!r}")

    # Accesses

    def element(self, access: ir.Load | ir.Store) -> ast.expr:
        element = element_of(access)
        if element.container in self.cells:
            return ast.Name(self.names.add(element.container))
        if (connector := self.connector_of.get(id(access))) is None:
            name, index = self.outer[element.container], [self.spell.index(at) for at in element.index]
        elif not connector.indexed:
            return ast.Name(self.connectors[connector])
        else:
            name, pairs = self.connectors[connector], list(zip(element.index, connector.box, strict=True))
            is_open = [span.size != 1 or span.first != at for at, span in pairs]
            every_axis = any(opened and span.size == 1 for opened, (_, span) in zip(is_open, pairs, strict=True))
            kept = [at - span.first for opened, (at, span) in zip(is_open, pairs, strict=True) if opened or every_axis]
            index = [self.spell.index(at) for at in kept]
        return ast.Subscript(ast.Name(name), ast.Tuple(index) if len(index) > 1 else (*index, ast.Constant(0))[0])

    def load(self, load: ir.Load) -> list[ast.stmt]:
        connector = self.connector_of.get(id(load))
        if connector is not None and not connector.indexed:
            self.names[load.name] = self.connectors[connector]
            return []
        source = self.element(load)
        return [_assign(self.names.add(load.name), source)]

    def store(self, store: ir.Store) -> ast.stmt:
        name = store.target.container
        dtype = (self.cells.get(name) or self.containers[name]).dtype
        target, value = self.element(store), converted_to(store.value, dtype)
        if name not in self.cells:
            return _assign(target, self.spell.loose(value))
        if store.reduction:
            old = ir.reference(name, dtype)
            return _assign(target, self.spell.operation(store.reduction, (old, value), dtype))
        return _assign(target, self.spell.typed(value))

    def raising(self, fault: ir.Fault) -> ast.stmt:
        """A tasklet can name only Python's own exceptions, so any other gives way to its nearest base among them."""
        kind = next(base for base in fault.exception.__mro__ if getattr(builtins, base.__name__, None) is base)
        elsewhere = [f"{fault.origin.place}: "] if fault.origin.place not in (None, self.place) else []
        parts: list[ast.expr] = [
            ast.Constant(part) if isinstance(part, str) else ast.FormattedValue(self.spell.index(part), -1, None)
            for part in (*elsewhere, *fault.message)
        ]
        return ast.Raise(ast.Call(ast.Name(kind.__name__), [ast.JoinedStr(parts)], []), None)

    # Loops, and the ways out of them

    def labelled(self, section: ir.Labelled) -> list[ast.stmt]:
        label, exits = section.label, Exits()
        leavers = [statement for statement in section.body if label in exits.of(statement)]
        if not leavers:
            return self.block(section.body)
        if isinstance(last := section.body[-1], ir.Loop | ir.Repeat) and leavers[0] is last:
            lines = self.block(section.body[:-1]) if section.body[:-1] else []
            lines += self.loop(last, frozenset([label]))
        else:
            body, following = self.within(_Frame(frozenset([label])), section.body)
            once = ast.Name(self.names.add("once@"))
            lines = [ast.For(once, ast.List([ast.Constant(0)]), body, [], lineno=0), *following]
        return [*self.clear_flag(label), *lines]

    def clear_flag(self, label: str) -> list[ast.stmt]:
        return [_assign(self.flags.pop(label), self.spell.typed(Const(False, BOOL)))] if label in self.flags else []

    def loop(self, loop: ir.Loop | ir.Repeat, breaks: frozenset[str]) -> list[ast.stmt]:
        frame, block = _Frame(breaks), loop.body
        if block and isinstance(last := block[-1], ir.Labelled):
            frame.continues, block = frozenset([last.label]), (*block[:-1], *last.body)
        counter = ast.Name(self.names.add(loop.name)) if isinstance(loop, ir.Loop) else None
        body, following = self.within(frame, block)
        body[:0] = [line for label in frame.continues for line in self.clear_flag(label)]
        if isinstance(loop, ir.Repeat) or counter is None:
            return [ast.While(ast.Constant(True), body, []), *following]
        span = loop.span
        ends = [self.spell.index(end) for end in (span.first, span.stop, span.step)[: 2 if span.step == 1 else 3]]
        return [ast.For(counter, ast.Call(ast.Name("range"), ends, []), body, [], lineno=0), *following]

    def within(self, frame: _Frame, block: ir.Block) -> tuple[list[ast.stmt], list[ast.stmt]]:
        """The body of a loop, and what must follow the loop."""
        self.frames.append(frame)
        body = self.block(block)
        self.frames.pop()
        return body, [ast.If(ast.Name(self.flags[n]), self.leaving(n, flagged=True), []) for n in frame.passing]

    def leaving(self, label: str, flagged: bool) -> list[ast.stmt]:
        frame = self.frames[-1]
        if label in frame.breaks | frame.continues:
            return [ast.Break() if label in frame.breaks else ast.Continue()]
        frame.passing[label] = None
        flag = self.flags.setdefault(label, self.names.add(label))
        return [ast.Break()] if flagged else [_assign(flag, ast.Constant(True)), ast.Break()]


def _place(statements: list[ir.Statement]) -> Place | None:
    """The line that errors name: that of the first check, or else of the first access."""
    origins = [s.fault.origin for s in statements if isinstance(s, ir.Check)]
    origins += [element_of(s).origin for s in statements if isinstance(s, ir.Load | ir.Store)]
    return next((origin.place for origin in origins if origin.place), None)


def _indices(statements: list[ir.Statement]) -> set[str]:
    """The symbols that they use as symbolic integers."""
    found: set[str] = set()

    def note(index: Poly) -> Poly:
        found.update(index.symbols)
        return index

    for statement in statements:
        map_expressions(
            statement,
            note,
            lambda value: map_leaves(value, lambda v: ir.Index(note(v.value)) if isinstance(v, ir.Index) else v),
        )
    return found
