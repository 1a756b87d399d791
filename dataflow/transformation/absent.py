"""DaCe's transformations for other devices. Scripts import them for branches that they may never take."""

import sys
from typing import Any

from dataflow.transformation.base import Transformation


class _Absent(Transformation):
    def __init__(self, **options: Any) -> None:
        raise NotImplementedError(
            f"{type(self).__name__} is not supported. For a GPU, compile the graph as it is with "
            "sdfg.compile(target='cuda'). There is no target for FPGAs or for MPI."
        )


def for_other_devices(module: str, names: str) -> None:
    """Give a module classes of these names, which raise when they are used."""
    vars(sys.modules[module]).update({name: type(name, (_Absent,), {"__module__": module}) for name in names.split()})
