"""Applies the compiler's analyses and rewrites to whole tasks. Results are memoised, since queues repeat themselves."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import rewritten
from dataflow.compiler.ir.traversal import read_by, symbols_used, walk, without
from dataflow.compiler.options import Options
from dataflow.compiler.pipeline import optimise
from dataflow.compiler.rewrites.dead_code import is_overwritten, overwritten
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.forwarding import forward_stores
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.compiler.schedule import fusion
from dataflow.lang.launch.splitting import without_stores
from dataflow.lang.launch.task import Task, apart, concatenated, contains

_MOST_FUSED, _MOST_STATEMENTS = 64, 600
"""In one task. A long queue then makes the same few tasks again and again, rather than a huge one."""
_CACHE_SIZE = 1 << 14
_MOST_TARGETS = 12
"""Different elements of one container that two loops may write and still fuse. Each pair of them takes a proof."""


class Effect(NamedTuple):
    """Something that need not be done twice: a list generation, some checks, or a loop's activations."""

    key: int
    """Equal for code that differs only in names and messages."""
    inputs: frozenset[str]
    """The containers that decide what it does."""


class TaskOptimiser:
    """The functions below, each with a cache that lasts as long as the session."""

    def __init__(self) -> None:
        cache = lru_cache(maxsize=_CACHE_SIZE)
        self.conflict, self.effect = cache(_conflict), cache(partial(_effect, {}))
        self.overwritten, self.overwritten_in_step = cache(_overwritten), cache(_overwritten_in_step)
        self.stripped, self.fused, self.optimised = cache(_stripped), cache(_fused), cache(_optimised)

    @property
    def pairs_tried(self) -> int:
        return self.fused.cache_info().misses


def _context(task: Task) -> RewriteContext:
    return RewriteContext.of(task.program(""))


def _conflict(first: Task, second: Task) -> bool:
    """Whether there may be a dependence between the two, through an element of a field."""
    if first is second or first.float_sums & second.float_sums:
        return True
    first, second = apart(first, second)
    context = _context(concatenated(first, second))
    return context.accesses(first.body).overlaps(context.accesses(second.body), context.facts) is not None


def _effect(numbers: dict[ir.Block, int], task: Task, mask: str | None) -> Effect | None:
    """The effect of the whole task, or of its activations in one mask. None unless it is idempotent."""
    body = task.body
    if mask is not None:
        body = without_stores(without(body, ir.Check, ir.Print), task.writes - {mask})
    inputs = frozenset(n for n in read_by(body).intersection(task.containers) if task.containers[n].role != "allocator")
    needed = set().union(*map(symbols_used, walk(body)))
    if not inputs.isdisjoint(task.writes) or any(name in needed for name, _ in task.symbols):
        return None
    bare = replace(task, body=rewritten(body, _without_message), symbols=()).renamed(0, stem="v")
    return Effect(numbers.setdefault(bare.body, len(numbers)), inputs)


def _without_message(statement: ir.Statement) -> ir.Statement:
    return ir.Check(statement.condition, ir.Fault(Exception, ())) if isinstance(statement, ir.Check) else statement


def _overwritten(task: Task, name: str, users: tuple[Task, ...]) -> bool:
    """Whether the next users of a container overwrite all that a task writes to it, before one of them reads it."""
    tasks = apart(task, *users)
    earlier, *later = (ir.Labelled("", one.body) for one in tasks)
    return is_overwritten(earlier, name, later, _context(concatenated(*tasks)))


def _overwritten_in_step(first: Task, second: Task) -> set[str]:
    """The containers in which the second overwrites all the first's stores, if both see the same lists and bounds."""
    first, second = apart(first, second)
    return overwritten(first.body, second.body, _context(concatenated(first, second)))


def _stripped(task: Task, names: frozenset[str]) -> Task:
    return replace(task, body=without_stores(task.body, names))


def _may_fuse(task: Task) -> bool:
    """A loop that failed halfway would leave the other half done, and blocks are only released between loops."""
    is_whole = task.is_loop and len(_loops(task.body)) == 1
    return is_whole and not task.may_fail and task.written("mask") == task.activates


def _fused(first: Task, second: Task) -> Task | None:
    """One task that does what the two do one after the other, if there is one worth having."""
    if len(first.kernels) + len(second.kernels) > _MOST_FUSED or first.size + second.size > _MOST_STATEMENTS:
        return None
    if first.kinds == second.kinds == ("serial",):
        return replace(concatenated(*apart(first, second)), kinds=first.kinds)
    if not _may_fuse(first) or not _may_fuse(second):
        return None
    if any(_targets(first, name) + _targets(second, name) > _MOST_TARGETS for name in first.writes & second.writes):
        return None
    if contains(first.body, ir.Loop, ir.Repeat) != contains(second.body, ir.Loop, ir.Repeat):
        return None  # one of them would lose its vector instructions
    both = replace(concatenated(*apart(first, second)), kinds=first.kinds)
    context = replace(_context(both), options=Options(fuse_unrelated=True))
    body = eliminate_dead_values(forward_stores(both.body, context), loads_too=True)
    nests = _loops(fusion.fuse_maps(body, context))
    if len(nests) > 1 or _sums_across_iterations(nests[0], first.float_sums & second.float_sums, context):
        return None
    # The whole optimiser also merges the loops inside, which keeps the next fusion's proofs few.
    both = _optimised(both)
    return both if len(_loops(both.body)) == 1 else None


def _targets(task: Task, name: str) -> int:
    return len({s.target for s in walk(task.body) if isinstance(s, ir.Store) and s.target.container == name})


def _loops(block: ir.Block) -> list[ir.Map]:
    return [statement for statement in block if isinstance(statement, ir.Map)]


def _sums_across_iterations(nest: ir.Map, names: frozenset[str], context: RewriteContext) -> bool:
    """Two loops' terms of one floating-point sum must not be interleaved."""
    dependences = context.accesses(nest.body).all_dependences(nest.axes, context.facts) if names else ()
    return any(dependence.first.element.container in names for dependence in dependences)


def _optimised(task: Task) -> Task:
    """If a task of several launches can fail, no store may move or go: the launches before must be complete."""
    is_free = len(task.kernels) == 1 or not task.may_fail
    options = Options(fusion=is_free, dead_stores=is_free, fuse_unrelated=task.is_loop)
    return replace(task, body=optimise(task.program(task.kernels[0]), options).body)
