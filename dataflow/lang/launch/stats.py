"""How many tasks have run."""

from typing import get_args

from dataflow.lang.launch import session
from dataflow.lang.launch.task import Kind


class KernelStats:
    """Counts from `init`, or from `clear`. Looking does not run what is queued."""

    def clear(self) -> None:
        for tally in session.current().executor.tallies.values():
            tally.runs = 0

    def get_counters(self) -> dict[str, int]:
        tallies = session.current().executor.tallies.values()
        counts = {
            f"launched_tasks_{kind}": sum(tally.runs * tally.kinds[kind] for tally in tallies)
            for kind in get_args(Kind)
        }
        return {"launched_tasks": sum(counts.values()), **counts}


def get_kernel_stats() -> KernelStats:
    return KernelStats()
