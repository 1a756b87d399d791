"""Which variables of a function may still be read. Only those are carried out of a branch, or round a loop."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from dataflow.compiler.python.source import Definition

Names = frozenset[str]

_CONSUMING_ATTRIBUTES = {"extend", "fromiter", "fsum", "join", "prod", "sum"}
_CONSUMERS = _CONSUMING_ATTRIBUTES | {"all", "any", "dict", "list", "max", "min", "set", "sorted", "tuple"}


def _parts(node: ast.AST) -> tuple[list[ast.AST], list[ast.stmt]]:
    """A node's own parts, and the statements inside it. Answers about those are remembered, so nesting stays cheap."""
    own, statements = [node], list[ast.stmt]()
    for part in own:
        children = list(ast.iter_child_nodes(part))
        own += [child for child in children if not isinstance(child, ast.stmt)]
        statements += [child for child in children if isinstance(child, ast.stmt)]
    return own, statements


@lru_cache(maxsize=1 << 14)
def names_mentioned(node: ast.AST) -> Names:
    own, statements = _parts(node)
    return frozenset(part.id for part in own if isinstance(part, ast.Name)).union(*map(names_mentioned, statements))


@lru_cache(maxsize=1 << 14)
def names_changed(node: ast.AST) -> Names:
    """Also by `del x`, `x.shape = ...` and `out >> x`, but not by `x += [item]`, which changes a list in place."""
    names, in_place = set(), set()
    own, statements = _parts(node)
    for inner in own:
        match inner:
            case ast.AugAssign(target, ast.Add(), ast.List()):
                in_place.add(target)
            case ast.Name(name, ast.Store()) if inner not in in_place:
                names.add(name)
            case ast.Name(name, ast.Del()) | ast.Attribute(ast.Name(name), _, ast.Store()) | ast.FunctionDef(name):
                names.add(name)
            case ast.ExceptHandler(_, str(name)) | ast.MatchAs(_, str(name)):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
    return frozenset(names).union(names_sent_to(node), *map(names_changed, statements))


@lru_cache(maxsize=1 << 14)
def names_sent_to(node: ast.AST) -> Names:
    """The variables that memlets write, as in `out >> x` and `out >> x(1, wcr)[0]`."""
    match node:
        case ast.Expr(ast.BinOp(_, ast.RShift(), target)):
            while isinstance(target, ast.Subscript | ast.Call):
                target = target.func if isinstance(target, ast.Call) else target.value
            return _targets(target)
    return Names().union(*map(names_sent_to, _parts(node)[1]))


def _has_memlets(node: ast.With) -> bool:
    values = (one.value for one in ast.walk(node) if isinstance(one, ast.Expr))
    return any(isinstance(one, ast.BinOp) and isinstance(one.op, ast.LShift | ast.RShift) for one in values)


def _read(*nodes: ast.AST | None) -> Names:
    found = (inner for node in nodes if node is not None for inner in ast.walk(node))
    return frozenset(inner.id for inner in found if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load))


def _targets(*nodes: ast.AST) -> Names:
    """The variables that an assignment is sure to replace."""
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return frozenset(names).union(*(_targets(*node.elts) for node in nodes if isinstance(node, ast.Tuple | ast.List)))


def _always_evaluated(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    match node:
        case ast.BoolOp(_, [first, *_]) | ast.IfExp(first):
            parts: list[ast.AST] = [first]
        case ast.Compare(left, _, [right, *_]):
            parts = [left, right]
        case _:
            parts = [] if isinstance(node, ast.ListComp | ast.GeneratorExp) else list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _always_evaluated(part)


def _consumed_at_once(definition: Definition) -> Iterator[ast.AST]:
    for node in ast.walk(definition):
        match node:
            case ast.Call(ast.Name("min" | "max"), _, keywords) if any(one.arg == "key" for one in keywords):
                pass  # items and keys are worked out in turn
            case ast.Call(ast.Attribute(owner, "extend"), [first]) if names_mentioned(owner) & names_mentioned(first):
                pass  # an item may depend on those before it
            case ast.Call(ast.Name(name), [first, *_]) if name in _CONSUMERS:
                yield first
            case ast.Call(ast.Attribute(_, name), [first, *_]) if name in _CONSUMING_ATTRIBUTES:
                yield first
            case ast.Assign([ast.Tuple() | ast.List()], source) | ast.Starred(source):
                yield source


class Liveness:
    def __init__(self, definition: Definition) -> None:
        self.needed: dict[ast.AST, Names] = {}
        """The variables that are live after each statement; for a loop, also at the start of an iteration."""
        inner = (node for node in ast.walk(definition) if isinstance(node, Definition) and node is not definition)
        self.always_evaluated = set(_always_evaluated(definition))
        """The nodes that run whenever their statement does. Only those may be a `:=`."""
        self.consumed_at_once = set(_consumed_at_once(definition))
        """A generator among these is a list, since its items are worked out where it stands."""
        lazy = (node for node in ast.walk(definition) if isinstance(node, ast.GeneratorExp))
        self.captured = _read(*inner, *(node for node in lazy if node not in self.consumed_at_once))
        self.on_error: dict[ast.AST, Names] = {}
        """For each `try`, what its handlers need; for the first statement of its `finally`, what that needs."""
        self.before_cleanup: dict[ast.AST, Names] = {}
        """What is needed where a `try` goes on to its `finally`."""
        self._pinned = Names()
        """What is needed if something raises here."""
        if isinstance(definition, ast.FunctionDef):
            self._block(definition.body, Names(), (Names(), Names()))

    def carried(self, *statements: ast.AST) -> set[str]:
        """What the statements change, and something later may read."""
        changed = Names().union(*map(names_changed, statements))
        return set(changed & (self.needed.get(statements[-1], Names()) | self.captured))

    def _block(self, block: Sequence[ast.stmt], live: Names, exits: tuple[Names, Names]) -> Names:
        """What is needed before the block. `exits` is what `break` and `continue` need."""
        for statement in reversed(block):
            self.needed[statement] = live = live | self._pinned
            live = self._statement(statement, live, exits) | self._pinned
        return live

    def _statement(self, node: ast.stmt, live: Names, exits: tuple[Names, Names]) -> Names:
        match node:
            case ast.Assign(targets):
                return (live - _targets(*targets)) | _read(node)
            case ast.AugAssign(target):
                return live | _targets(target) | _read(node)
            case ast.If(test, body, otherwise):
                return _read(test) | self._block(body, live, exits) | self._block(otherwise, live, exits)
            case ast.With(items, body):  # what a tasklet assigns is its own, and replaces nothing
                return (live if _has_memlets(node) else Names()) | _read(*items) | self._block(body, live, exits)
            case ast.For() | ast.While():
                return self._loop(node, live, exits)
            case ast.Try():
                return self._try(node, live, exits)
            case ast.Match(subject, cases):
                bodies = (_read(case.pattern, case.guard) | self._block(case.body, live, exits) for case in cases)
                return live.union(_read(subject), *bodies)
            case ast.Break() | ast.Continue():
                return exits[isinstance(node, ast.Continue)]
            case ast.Return() | ast.Raise():
                return _read(node)
        return live | _read(node)

    def _try(self, node: ast.Try, live: Names, exits: tuple[Names, Names]) -> Names:
        outer = self._pinned
        if node.finalbody:  # it also runs before a `break` or a `continue`
            self.on_error[node.finalbody[0]] = cleanup = self._block(node.finalbody, outer, exits)
            live, self._pinned = self._block(node.finalbody, live.union(*exits), exits), outer | cleanup
            self.before_cleanup[node] = live
        handlers = (_read(handler.type) | self._block(handler.body, live, exits) for handler in node.handlers)
        self.on_error[node] = self._pinned.union(*handlers)
        live, self._pinned = self._block(node.orelse, live, exits), self.on_error[node]
        live, self._pinned = self._block(node.body, live, exits), outer
        return live

    def _loop(self, node: ast.For | ast.While, live: Names, exits: tuple[Names, Names]) -> Names:
        head = self._block(node.orelse, live, exits) | _read(node.target if isinstance(node, ast.For) else node.test)
        replaced = _targets(node.target) if isinstance(node, ast.For) else Names()
        while not (body := self._block(node.body, head, (live, head)) - replaced) <= head:
            head |= body
        self.needed[node] = live | head
        return head | _read(node.iter if isinstance(node, ast.For) else None)


liveness_of = lru_cache(maxsize=256)(Liveness)
