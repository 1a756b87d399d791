"""What the loop IR gains for a GPU. A node that declares or assigns derives from the plain one that does."""

from dataclasses import dataclass

from codegen import loops
from codegen.expr import INT64, ONE, DType, Expr, Op, Var
from codegen.loops import Block, Load, Statement

WARP, BLOCK = 32, 256
"""Threads. Every block that reduces or waits has `BLOCK` of them."""
MOST_BLOCKS = (2**31 - 1, 65535, 65535)
MOST_THREADS_ALONG_Z = 64


def power_of_two(value: Expr) -> Expr:
    """On the host, the least one that is not below the value."""
    return Op("power_of_two", (value,), INT64)


# On the host


class Launch(Statement):
    """Runs `body` in every thread of a grid, unless that is empty. What it uses from outside is passed to it."""

    grid: tuple[Expr, ...]
    block: tuple[Expr, ...]
    body: Block
    label: str = ""
    resident: int = 0
    """How many blocks are to share a multiprocessor's registers; 0 leaves that to the compiler."""


class DeviceAllocate(loops.Allocate):
    """A buffer in device memory. The host only hands its address on."""


class Fetch(loops.Declare):
    """Waits for the device, and names an element of its memory."""


# In a kernel


@dataclass(frozen=True, slots=True)
class Coordinate(loops.ThreadNumber):
    """Such as `threadIdx.x`."""

    name: str
    dtype: DType = INT64


class Rolled(loops.For):
    """A loop that mostly takes one step or few, so that unrolling it would only cost registers and a division."""


class SharedAllocate(loops.Allocate):
    """A buffer of constant size that all threads of a block see."""


class Alias(loops.Allocate):
    """A buffer at the address of `start`; or of `fallback`, if there is one and `count` is 0."""

    start: Load | None = None
    fallback: Load | None = None


class Atomic(loops.Assign):
    """A reduction into an element that other threads may be reducing into."""


class Wait(Statement):
    """A barrier for a team: 1, `WARP` or `BLOCK` neighbouring threads, which must all come to it."""

    lanes: Expr


class Combine(Statement):
    """Gives every thread of a team the reduction of a variable over the team."""

    var: Var
    reduction: str
    lanes: Expr


class Arrive(loops.Declare):
    """A team counts itself in the element `value`, and `var` says whether it is the last of `teams` to do so.

    That one sees all that the first threads of the others stored before they came here.
    """

    teams: Expr = ONE
    lanes: Expr = ONE


class Attempt(Statement):
    """A `Fail` in the body only ends the body, so the thread still comes to the barriers after it.

    With `lanes`, the whole team then fails if one of its threads has.
    """

    body: Block
    lanes: Expr | None = None


class Routine(Statement):
    """A call of the template `df_<name>` in `<name>.cuh`. A tuple is passed as an array, and a `Load` by address."""

    name: str
    constants: tuple[DType | int | tuple[int, ...], ...]
    target: Load
    operands: tuple[Expr | tuple[Expr, ...], ...]
