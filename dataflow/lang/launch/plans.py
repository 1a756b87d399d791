"""How each sequence of launches is run, and which sequences are worth optimising."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import NamedTuple

from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.lang.config import Config
from dataflow.lang.launch import passes
from dataflow.lang.launch.entry import Arguments, Entry, picker
from dataflow.lang.launch.executor import Executor
from dataflow.lang.launch.graph import Node
from dataflow.lang.launch.memory import Function
from dataflow.lang.launch.task import Task, apart, concatenated
from dataflow.lang.launch.task_optimiser import TaskOptimiser

Launches = tuple[Entry, ...]

_FIRST_CREDIT, _CREDIT_PER_KERNEL = 6.0, 1.0
"""How many compiles may go into sequences that are not yet known to repeat."""
_COST_OF_PASSES, _COST_OF_FUSING = 0.25, 0.04
"""For each sequence of several launches, and for each pair of tasks that is tried for the first time, in compiles."""
_SIGHTINGS = 3
"""A sequence that has come so often is optimised whatever that costs."""
_MOST_REMEMBERED = 4096


class Step(NamedTuple):
    run: Function
    pick: Callable[[Arguments], Arguments]
    """Picks its arguments from those of all the launches."""
    kernels: tuple[str, ...]


@dataclass(slots=True)
class _Plan:
    steps: list[Step]
    loan: float
    """The credit that making it took. That is given back when the plan is used again."""


class Plans:
    def __init__(self, executor: Executor, options: Config) -> None:
        self._executor, self._options, self._optimiser = executor, replace(options), TaskOptimiser()
        prefix = options.async_opt_intermediate_file
        self._prefix = prefix and os.path.join(os.getcwd(), prefix)
        self._drawings = 0
        self._plans: dict[Launches, _Plan] = {}
        self._functions: dict[tuple[Task, ...], Function] = {}
        self._sightings: Counter[Launches] = Counter()
        self._credit = _FIRST_CREDIT

    def add_credit(self) -> None:
        """Add a new kernel's credit: running it eagerly would have cost a compile too."""
        self._credit += _CREDIT_PER_KERNEL

    def forget(self, names: Set[str]) -> None:
        """Drop all that is bound to the memory of these containers."""

        def uses_them(tasks: Iterable[Task]) -> bool:
            return any(not names.isdisjoint(task.containers) for task in tasks)

        for memory in (self._sightings, self._plans):
            for launches in [key for key in memory if uses_them(entry.tasks[0] for entry in key)]:
                del memory[launches]
        self._functions = {tasks: run for tasks, run in self._functions.items() if not uses_them(tasks)}

    def steps_for(self, launches: Launches) -> list[Step]:
        if (plan := self._plans.get(launches)) is None:
            with deep_recursion():
                return self._new_steps(launches)
        if plan.loan:
            self._credit, plan.loan = self._credit + plan.loan, 0
        return plan.steps

    def _new_steps(self, launches: Launches) -> list[Step]:
        for memory in (self._sightings, self._plans, self._functions):
            if len(memory) > _MOST_REMEMBERED:
                memory.clear()
        self._sightings[launches] += 1
        repeats = self._sightings[launches] >= _SIGHTINGS
        starts = list(accumulate((len(entry.kernel.positional) for entry in launches), initial=0))
        if (repeats or self._credit > 0) and (plan := self._planned(launches, starts, on_credit=not repeats)):
            self._plans[launches] = plan
            return plan.steps
        return [_alone(launches, starts, at) for at in range(len(launches))]

    def _planned(self, launches: Launches, starts: Sequence[int], on_credit: bool) -> _Plan | None:
        """None if it would take more compiles than there is credit for."""
        tried = self._optimiser.pairs_tried
        nodes = self._optimised(launches, starts)
        groups = [tuple(group) for _, group in groupby(nodes, lambda node: node.launches[0])]
        analysis = _COST_OF_PASSES * (len(launches) > 1) + _COST_OF_FUSING * (self._optimiser.pairs_tried - tried)
        compiles = len({_tasks(g) for g in groups if not _is_unchanged(g, launches)} - self._functions.keys())
        if on_credit and compiles > self._credit:
            self._credit -= max(1, analysis)
            return None
        loan = analysis + compiles if on_credit else 0
        self._credit -= loan
        return _Plan([self._step(group, launches, starts) for group in groups], loan)

    def _optimised(self, launches: Launches, starts: Sequence[int]) -> list[Node]:
        options, optimiser = self._options, self._optimiser
        given = list(_nodes(launches, starts))
        lists, activations = options.async_opt_listgen, options.async_opt_activation_demotion
        nodes = passes.eliminate_redundant_tasks(given, optimiser, lists, activations)
        if options.async_opt_dse:
            nodes = passes.eliminate_dead_stores(nodes, optimiser)
        if lists:
            nodes = passes.eliminate_unread_lists(nodes)
        if options.async_opt_fusion:
            nodes = passes.fuse_tasks(nodes, optimiser)
        nodes = passes.demote_activations(nodes, optimiser)
        if self._prefix:
            from dataflow.lang.launch.drawing import draw  # brings in graphviz, which few programs need

            draw(f"{self._prefix}_{self._drawings:04}_0_before.dot", given, optimiser)
            draw(f"{self._prefix}_{self._drawings:04}_1_after.dot", nodes, optimiser)
            self._drawings += 1
        return nodes

    def _step(self, group: Sequence[Node], launches: Launches, starts: Sequence[int]) -> Step:
        """Nodes that begin in one launch are one program, so there are seldom more calls than launches."""
        if _is_unchanged(group, launches):
            return _alone(launches, starts, group[0].launches[0])
        if (tasks := _tasks(group)) not in self._functions:
            # Each is optimised by itself: only the graph knows what may pass what.
            task = concatenated(*apart(*map(self._optimiser.optimised, tasks)))
            program, names = task.program(task.kernels[0]), [name for name, _ in task.symbols]
            self._functions[tasks] = self._executor.function(program, names, "optimised", task.kinds)
        slots = [slot for node in group for slot in node.slots]
        return Step(self._functions[tasks], picker(slots), tuple(name for task in tasks for name in task.kernels))


def _nodes(launches: Launches, starts: Sequence[int]) -> Iterator[Node]:
    for at, entry in enumerate(launches):
        for task in entry.tasks:
            yield Node(task, tuple(starts[at] + entry.kernel.positional.index(name) for name, _ in task.symbols), (at,))


def _tasks(group: Sequence[Node]) -> tuple[Task, ...]:
    return tuple(node.task for node in group)


def _is_unchanged(group: Sequence[Node], launches: Launches) -> bool:
    """Whether the kernel's own program does the same. It too skips the lists that are valid, and checks cost little."""
    ours, its = _tasks(group), launches[group[0].launches[0]].tasks
    return [task for task in ours if not task.prepares] == [task for task in its if not task.prepares]


def _alone(launches: Launches, starts: Sequence[int], at: int) -> Step:
    return Step(launches[at].alone(), picker(range(starts[at], starts[at + 1])), (launches[at].kernel.name,))
