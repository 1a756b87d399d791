"""Cuts very long blocks into functions, since a C compiler's time grows with the square of their length."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from codegen import loops
from codegen.expr import INT64, ONE, ZERO, Var, integer, op
from codegen.loops import Block, Buffer, Function, Statement

_LONGEST_BLOCK = 400
"""Statements, at any depth. A part gets at most half as many."""
_LONGEST_LOOP_BODY = 1200
"""A loop that calls functions is not vectorised, so it is cut much later."""
_SHORTEST_PART = 30


def split_long_functions(functions: Sequence[Function]) -> Iterator[Function]:
    """Function splitting. Gives each function after the parts that were taken out of it.

        x = ...; (200 statements); y = f(x); (200 more)   ->   part0(&x); part1(x)

    A value leaves a part through a buffer of one element, and so does the number of a label that it jumps to. Legal if
    no buffer that the part allocates is used after it.
    """
    for function in functions:
        if sum(1 for _ in loops.walk(function.body)) > _LONGEST_BLOCK:
            outliner = _Outliner(function.name)
            function = replace(function, body=tuple(_joined(outliner.block(function.body, _LONGEST_BLOCK)).block))
            yield from outliner.parts
        yield function


@dataclass
class _Code:
    """Some statements in a row, and what ties them to the code around them."""

    block: list[Statement] = field(default_factory=list)
    size: int = 0
    free: dict[str, Var | Buffer] = field(default_factory=dict)
    """What they use from outside, in order of first use."""
    assigned: set[str] = field(default_factory=set)
    declared: dict[str, Statement] = field(default_factory=dict)
    """What they make visible to the statements after them."""
    exits: set[str] = field(default_factory=set)

    def extend(self, other: _Code) -> None:
        self.block += other.block
        self.size += other.size
        self.free |= {name: item for name, item in other.free.items() if name not in self.declared}
        self.assigned |= other.assigned
        self.declared |= other.declared
        self.exits |= other.exits


def _joined(pieces: Sequence[_Code]) -> _Code:
    whole = _Code()
    for piece in pieces:
        whole.extend(piece)
    return whole


class _Outliner:
    def __init__(self, name: str) -> None:
        self.name = name
        self.parts: list[Function] = []

    def block(self, block: Block, longest: int) -> list[_Code]:
        pieces = [self.statement(statement, longest) for statement in block]
        if sum(piece.size for piece in pieces) <= longest:
            return pieces
        last_use = {name: position for position, piece in enumerate(pieces) for name in piece.free}
        result, start = [], 0
        while start < len(pieces):
            end = _end_of_part(pieces, start, longest // 2, last_use)
            code = _joined(pieces[start:end])
            if code.size < _SHORTEST_PART:
                result.append(pieces[start])
                start += 1
            else:
                result.append(self.call(code, [name for name in code.declared if last_use.get(name, 0) >= end]))
                start = end
        return result

    def statement(self, statement: Statement, longest: int) -> _Code:
        code = _Code(size=1, free={item.name: item for item in loops.names_in(statement)})
        if isinstance(statement, loops.For):
            longest = max(longest, _LONGEST_LOOP_BODY)
        elif isinstance(statement, loops.Threads):
            longest = sys.maxsize  # after a failed call, OpenMP would allow no way out

        def inner(block: Block) -> Block:
            whole = _joined(self.block(block, longest))
            code.extend(replace(whole, block=[], declared={}))
            return tuple(whole.block)

        code.block = [loops.map_blocks(statement, inner)]
        match statement:
            case loops.Declare(own) | loops.Pop(own) | loops.Allocate(own) | loops.Result(own) | loops.Table(own):
                code.declared[own.name] = statement
                del code.free[own.name]
            case loops.For(counter) | loops.Threads(counter):
                del code.free[counter.name]
            case loops.Assign(Var(name)):
                code.assigned.add(name)
            case loops.Leave(label):
                code.exits.add(label)
            case loops.Labelled(label):
                code.exits.discard(label)
        return code

    def call(self, code: _Code, needed: list[str]) -> _Code:
        """Moves the code into a function. `needed` has those of its variables that are used after it."""
        name = f"{self.name}_part{len(self.parts)}"
        changed = [item for item in code.free.values() if isinstance(item, Var) and item.name in code.assigned]
        made = [one for one in (code.declared[variable] for variable in needed) if isinstance(one, loops.Declare)]
        labels, way = sorted(code.exits), Var("exit", INT64)
        passed = [*changed, *(one.var for one in made), *[way] * bool(labels)]
        cells = {var: loops.Load(Buffer(f"{var.name}@{name}", var.dtype), ZERO) for var in passed}

        body = (*code.block, *(loops.Assign(cells[one.var], one.var) for one in made))
        for number, label in enumerate(labels, 1):
            leaving = loops.Labelled(label, (*body, loops.Leave(name)))
            body = (leaving, loops.Assign(cells[way], integer(number)))
        body = (
            *(loops.Declare(var, cells[var], mutable=True) for var in changed),
            loops.Labelled(name, body),
            *(loops.Assign(cells[var], var) for var in changed),
        )
        parameters = (*(one for one in code.free.values() if one not in changed), *(c.buffer for c in cells.values()))
        self.parts.append(Function(name, parameters, body))

        calling: list[Statement] = [
            *(loops.Allocate(cell.buffer, ONE, zeroed=True) for cell in cells.values()),
            *(loops.Assign(cells[var], var) for var in changed),
            loops.Call(name, parameters),
            *(loops.Assign(var, cells[var]) for var in changed),
            *(loops.If(op("equal", cells[way], integer(n)), (loops.Leave(to),)) for n, to in enumerate(labels, 1)),
            *(replace(one, value=cells[one.var]) for one in made),
        ]
        return replace(code, block=calling, size=len(calling))


def _end_of_part(pieces: Sequence[_Code], start: int, most: int, last_use: dict[str, int]) -> int:
    """As far as a function can take the statements: only plain variables may outlive it."""
    best, size, needed_until, own = start, 0, start, set[str]()
    for position in range(start, len(pieces)):
        (statement,), size = pieces[position].block, size + pieces[position].size
        frees_another = isinstance(statement, loops.Release) and statement.buffer.name not in own
        if frees_another or isinstance(statement, loops.Poll) or (size > most and position > start):
            break
        if not isinstance(statement, loops.Declare):
            own.update(pieces[position].declared)
            needed_until = max([needed_until, *(last_use.get(name, 0) for name in pieces[position].declared)])
        if needed_until <= position:
            best = position + 1
    return best
