"""The machine model: a few facts about the hardware, and every size threshold that follows from them.

Costs are counted in simple vectorised operations, as `analysis.work` counts the work of a loop. No threshold decides
whether something is legal, so a wrong model can only cost time, or change how a sum rounds.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from codegen.toolchain import cpu_description


@dataclass(unsafe_hash=True)
class Machine:
    """The defaults are those of a usual CPU, and stand in for what the system does not tell. Vary it by `replace`."""

    cores: int = 1
    caches: tuple[int, int, int] = (32 << 10, 512 << 10, 32 << 20)
    """The bytes of data cache that one core can count on, at each level."""
    vector_bytes: int = 16
    wake_cost: int = 500_000
    """Of waking a sleeping team of threads, which takes some tens of microseconds."""
    call_cost: int = 1 << 15
    """Of handing work to a library routine, which has to look at the layout and pack its operands."""
    memory_cost: int = 16
    """Of an access to an element that is not in the nearest caches."""
    is_fine_grained: bool = False
    """Whether it has threads by the thousand, as a GPU has, rather than a few with vector units."""

    def cache_bytes(self, level: int) -> int:
        return self.caches[level - 1]

    def __post_init__(self) -> None:
        self.vector_lanes = self.vector_bytes // 4
        """For 32-bit numbers."""

        # Threads
        self.fork_cost = self.wake_cost // 5
        """Of giving work to threads that are still awake, as they are in a loop around a parallel one."""
        self.sparse_worth_threads = self.wake_cost // 8
        """Runs of a sparse loop's body, each of which takes several scalar operations."""
        self.sparse_part_sizes = max(1, self.sparse_worth_threads // 4), max(1, self.sparse_worth_threads * 4)
        """Runs of the body in a small part of a sparse loop, and in a large one."""
        self.sparse_tile = max(1, self.cache_bytes(1) // 8)
        """Entries that stay in the nearest cache while outer loops sweep them."""

        # Scatters
        self.sifted_at_once = max(1, self.cache_bytes(1) // 64)
        """Iterations whose numbers fill an eighth of the nearest cache."""
        self.logged_at_once = max(1, self.cache_bytes(3) // 128)
        """Iterations whose positions and values fill an eighth of the last cache."""

        # Library routines
        side = round(math.pow(self.call_cost, 1 / 3))  # of two square matrices whose product just repays a call
        self.large_copy = max(1, self.call_cost // 2)
        """Elements from which a copy that changes the layout goes to its routine."""
        self.large_straight_copy = self.cache_bytes(3) // 4
        """Bytes. Loops over long rows of neighbours are as good as the routine, until the caches overflow."""
        self.large_product = max(1, self.call_cost)
        """Multiplications from which a matrix product goes to a routine."""
        self.huge_product = self.call_cost << 12
        """Multiplications from which BLAS beats register tiles."""
        self.wide_matrix = max(1, 2 * side)
        """Rows and columns that BLAS needs to be at its best."""
        self.large_factorisation = max(1, 3 * side // 4)
        """Rows from which a matrix goes to LAPACK."""
        self.large_sort = max(1, self.call_cost // 64), max(1, side // 4)
        """The elements in all, and in each line, from which NumPy's sort repays a call of Python."""
        self.routine_thresholds = {
            "SMALLEST_BLAS_PRODUCT": max(1, self.call_cost // 32),
            "TILES_WORTH_THREADS": self.wake_cost,
            "BATCHES_WORTH_THREADS": 2 * self.wake_cost,
        }
        """Macros for the C routines on numbers, all counts of multiplications."""


_assumed: list[Machine] = []


def host() -> Machine:
    """The machine that this process runs on."""
    return _assumed[-1] if _assumed else _detected()


@contextmanager
def assuming(machine: Machine) -> Iterator[None]:
    """Compile as if for another machine. On a tiny one, a few elements reach threads, tiles and routines."""
    _assumed.append(machine)
    try:
        yield
    finally:
        _assumed.pop()


@cache
def _detected() -> Machine:
    features = cpu_description().split()
    usual = Machine(os.cpu_count() or 1, vector_bytes=64 if "avx512f" in features else 32 if "avx" in features else 16)
    sizes = dict(enumerate(usual.caches, 1))
    with suppress(OSError, ValueError):
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
            if kind != "Instruction":
                sizes[int(level)] = int(size.removesuffix("K")) << 10
    # A last level that is larger than usual is shared by many cores.
    return replace(usual, caches=(sizes[1], sizes[2], min(sizes[3], usual.cache_bytes(3))))
