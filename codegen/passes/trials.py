"""Lets a sequential loop find out whether threads speed up the parallel loops in its body.

Where the data fits in one core's caches, moving it between cores can cost more than the second core gives, and only
the machine can tell. So a few iterations are timed each way. The parts stay the same, and so do the results.

for t: parallel for i: S   ->   for t: trial(state); parallel for i, unless state.alone: S

The timing itself is in c/trial.h.
"""

from dataclasses import replace

from codegen import loops
from codegen.expr import FLOAT64, ZERO, Const, Expr, integer, op
from codegen.loops import Allocate, Block, Buffer, Call, For, Forever, If, Load, Parallel, Statement

_STATE_SIZE = 6
"""The doubles in a `df_trial_state`."""
_LONGEST_TRIED = 0.003
"""Seconds for an iteration. With more work than that, the data does not fit in one core's caches."""


def insert_trials(block: Block) -> Block:
    states: list[Buffer] = []

    def convert(statement: Statement, trial: list[Buffer] | None) -> Statement:
        """`trial` comes to hold the state of the innermost loop around, if that needs one."""
        if isinstance(statement, Parallel):
            if trial is None:
                return statement
            if not trial:
                states.append(Buffer(f"trial#{len(states)}", FLOAT64))
                trial.append(states[-1])
            return replace(statement, alone=_is_alone(trial[0]))
        if not isinstance(statement, For | Forever):
            return loops.map_blocks(statement, lambda inner: tuple(convert(one, trial) for one in inner))
        own: list[Buffer] = []
        body = tuple(convert(one, own) for one in statement.body)
        if not own:
            return replace(statement, body=body)
        longest = _LONGEST_TRIED * (10 if _has_sequential_loop(body) else 1)
        return replace(statement, body=(Call("trial", (Load(own[0], ZERO), Const(longest, FLOAT64))), *body))

    body = tuple(convert(statement, None) for statement in block)
    return *(Allocate(state, integer(_STATE_SIZE), zeroed=True) for state in states), *body


def _has_sequential_loop(block: Block) -> bool:
    """Such a loop draws all its data to one core in every iteration, which threads must then fetch back."""
    in_branches = any(_has_sequential_loop((*s.body, *s.otherwise)) for s in block if isinstance(s, If))
    return in_branches or any(isinstance(s, For) and not loops.contains(s.body, Parallel) for s in block)


def _is_alone(state: Buffer) -> Expr:
    return op("not_equal", Load(state, ZERO), Const(0.0, FLOAT64))
