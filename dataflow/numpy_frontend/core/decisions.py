"""Decisions that the walker can only get right by seeing later code, and how they are revised.

The walker starts with the cheapest guess: loops stay loops, element-wise results are not stored, lists are Python's.
Code that finds a guess wrong records that in `Decisions`, and calls `Builder.revise`. The walker then goes back to the
statement that made the guess, and on from there. What it has emitted is not undone, so the walk is now only a *draft*
that collects decisions. The program always comes from a walk without a revision, which is mostly the first or second.

A decision belongs to a place in the source and is never taken back, so there are only so many revisions.
"""

import ast
from dataclasses import dataclass, field
from typing import Any

from codegen.expr import DType
from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.typed import Type


@dataclass(frozen=True)
class Growth:
    """The numbers or arrays at one place in the items of a list that grows at run time."""

    key: object
    dtype: DType
    inner: tuple[Poly, ...]
    is_weak: bool
    depth: int = 1
    """See `Series.depth`."""


@dataclass
class Decisions:
    unrolled: set[ast.AST] = field(default_factory=set)
    """Loops and comprehensions."""
    stored_at_once: set[object] = field(default_factory=set)
    """The lines whose element-wise results go to memory, since an operand is written before they are used."""
    looped: set[ast.AST] = field(default_factory=set)
    """The comprehensions that become loops which append."""
    lazy: set[object] = field(default_factory=set)
    """The generator expressions, and the lines with a `zip`, whose items change if they are all worked out first."""
    growths: dict[ast.expr, Any] = field(default_factory=dict)
    """What makes the lists that live in arrays, since they change under a condition or in a loop. See `growth_for`."""
    rewritten: set[ast.expr] = field(default_factory=set)
    """Those of them whose items are also assigned or removed."""
    refilled: set[ast.expr] = field(default_factory=set)
    """Those that take the items of a new list which is assigned to their only variable, as in `last = last[-3:]`."""
    mirrored: set[ast.expr] = field(default_factory=set)
    """What makes the lists and dicts whose items are variables. See `mirrors.py`."""
    left_later: set[object] = field(default_factory=set)
    """The lines whose block, such as a `try` or a call, puts its own values in an older list and may then be left."""
    held: set[ast.expr] = field(default_factory=set)
    """What makes those that only Python can keep, such as a list of texts that grows."""
    python_lists: set[object] = field(default_factory=set)
    """The lines whose `[0] * n` cannot live in an array."""
    item_types: dict[object, set[Type]] = field(default_factory=dict)
    """For lists that live in an array and hold numbers of several types, by what makes them."""
    callbacks: dict[ast.AST, str] = field(default_factory=dict)
    """The calls that a program leaves to Python, each with why it cannot be compiled."""
    assigned: set[tuple[int, object]] = field(default_factory=set)
    """The attributes and globals of the caller's that the code assigns, each with the `id` of its owner."""
    attributes: dict[object, dict[tuple[object, str], None]] = field(default_factory=dict)
    """By line, those that its branches and loops must carry, each with the `site` of its owner."""
    changed_outside: dict[int, Any] = field(default_factory=dict)
    """By `id`, the lists and dicts that come from outside and are changed, so that they stay Python's."""
    outside_items: dict[int, set[Type | None]] = field(default_factory=dict)
    """For those lists, the types of their items. See `Held.item_types`."""
    branching: set[object] = field(default_factory=set)
    """The lines whose `and` and `or` assign attributes."""
    outer_mirrors: set[int] = field(default_factory=set)
    """The sources that are lists and dicts whose items the code assigns."""
    keeps_containers: bool = False
    """Whether the caller's lists and dicts pass joins as themselves, since a copy would be told apart from them."""
    compiled_in: set[int] = field(default_factory=set)
    """The sources that are numbers in attributes, and that the code is better made for. See `Builder.compile_in`."""
    lent: set[object] = field(default_factory=set)
    """The places whose objects Python is given, and may keep."""
    loops_run: bool = False
    """Whether a graph may assume that its loops are not empty, since its results have no one type otherwise."""

    @property
    def count(self) -> int:
        lists = len(self.growths) + len(self.python_lists) + sum(map(len, self.item_types.values()))
        lists += len(self.looped) + len(self.lazy) + len(self.rewritten) + len(self.mirrored) + len(self.held)
        lists += len(self.changed_outside) + len(self.refilled) + len(self.outer_mirrors) + len(self.branching)
        return len(self.unrolled) + len(self.stored_at_once) + len(self.callbacks) + lists + self.loops_run


@dataclass(eq=False)
class Revision(BaseException):
    """Unwinds to the last statement that began before the moment `since`."""

    since: int
