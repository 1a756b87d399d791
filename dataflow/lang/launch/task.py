"""What is launched: kernels, and the tasks that they are made of."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from codegen.expr import TRUE, DType
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import with_new_names
from dataflow.compiler.ir.traversal import bound_by, read_by, walk, written_by

RANDOM = "random"
"""The session's container of two uint64: the seed, and how many tasks have drawn from it."""

Kind = Literal["serial", "range_for", "struct_for", "list_gen", "gc"]
Containers = Mapping[str, ir.Container]


@dataclass(frozen=True, eq=False)
class Launchable:
    """One specialisation of a kernel."""

    name: str
    program: ir.Program
    """Not yet checked. Its arguments are containers of the session, arrays of the caller, and results."""
    positional: tuple[str, ...] = ()
    """The scalars and arrays that a call passes, in order."""
    takes_arrays: bool = False
    returns: bool = False


def contains(block: ir.Block, *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in walk(block))


@dataclass(frozen=True, eq=False)
class Task:
    """Flat statements, with their checks placed, that need nothing from other tasks but what is in fields.

    Tasks are compared by identity. Equal ones are only made once, so what is found out about one is kept under it.
    """

    kinds: tuple[Kind, ...]
    """For the counters. Empty for checks that were split off a loop; several if tasks share a local variable."""
    kernels: tuple[str, ...]
    """One name for each task that was fused into it."""
    body: ir.Block
    symbols: tuple[tuple[str, DType], ...]
    """The scalar arguments that it takes."""
    containers: Containers
    """The session's containers: all that its kernels take, since a sparse layout needs some that no statement names."""
    relies_on: frozenset[str] = frozenset()
    """The containers that its list generations and its checks read."""

    @cached_property
    def reads(self) -> frozenset[str]:
        """A store to a sparse field needs its block, so it counts as reading the masks above it."""
        layouts = (self.containers[name].pages for name in self.writes)
        above = {mask for pages in layouts if pages for mask in pages.masks}
        return read_by(self.body).intersection(self.containers) | above | self.relies_on

    @cached_property
    def writes(self) -> frozenset[str]:
        return written_by(self.body).intersection(self.containers)

    @cached_property
    def structure(self) -> frozenset[str]:
        """The masks, lists and allocators among its containers."""
        return frozenset(name for name, container in self.containers.items() if container.role)

    @cached_property
    def activates(self) -> frozenset[str]:
        """The masks in which it only sets flags."""
        stores = (statement for statement in walk(self.body) if isinstance(statement, ir.Store))
        otherwise = {s.target.container for s in stores if (s.value, s.reduction) != (TRUE, "bitwise_or")}
        return self.written("mask") - otherwise

    @cached_property
    def float_sums(self) -> frozenset[str]:
        """The containers that it reduces into, and whose rounding shows in which order that happens."""
        reduced = {s.target.container for s in walk(self.body) if isinstance(s, ir.Store) and s.reduction}
        return frozenset(name for name in reduced & self.writes if self.containers[name].dtype.kind == "f")

    @cached_property
    def has_outside_effects(self) -> bool:
        return any(statement.has_outside_effects for statement in walk(self.body))

    @cached_property
    def may_fail(self) -> bool:
        return any(statement.may_fail for statement in walk(self.body))

    @cached_property
    def size(self) -> int:
        return sum(1 for _ in walk(self.body))

    @property
    def is_loop(self) -> bool:
        return self.kinds in (("range_for",), ("struct_for",))

    @property
    def prepares(self) -> bool:
        """Whether it only makes a list or checks for a loop, and so may be run again."""
        return self.kinds in ((), ("list_gen",))

    def written(self, role: str) -> frozenset[str]:
        return frozenset(name for name in self.writes if self.containers[name].role == role)

    def program(self, name: str) -> ir.Program:
        arguments = tuple(self.containers[key] for key in sorted(self.containers))
        return ir.Program(name, arguments, self.symbols, self.body)

    def renamed(self, place: int, stem: str = "") -> Task:
        """With new names for its arguments and for all that it declares, which no task in another place has.

        Arguments are numbered last, so that a loop's counters keep their names as it grows, and proofs are found again.
        """
        numbers = itertools.count()
        declarations = tuple(ir.Let(name, TRUE) for name, _ in self.symbols)
        block = with_new_names(
            (*self.body, *declarations), lambda old: f"{stem or ir.user_name(old)}@task{place}_{next(numbers)}"
        )
        body, names = block[: len(self.body)], map(bound_by, block[len(self.body) :])
        symbols = tuple((name or "", dtype) for name, (_, dtype) in zip(names, self.symbols, strict=True))
        return replace(self, body=body, symbols=symbols)


def apart(*tasks: Task) -> list[Task]:
    """Copies of the tasks that have no name in common."""
    return [task.renamed(place) for place, task in enumerate(tasks)]


def concatenated(*tasks: Task) -> Task:
    """One task that runs these in turn. They must have no name in common."""
    return Task(
        tuple(kind for task in tasks for kind in task.kinds),
        tuple(kernel for task in tasks for kernel in task.kernels),
        tuple(statement for task in tasks for statement in task.body),
        tuple(symbol for task in tasks for symbol in task.symbols),
        {name: container for task in tasks for name, container in task.containers.items()},
        frozenset().union(*(task.relies_on for task in tasks)),
    )
