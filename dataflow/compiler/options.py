"""How a program is to be compiled."""

import os
from dataclasses import dataclass, field
from typing import Literal

from codegen.expr import Contraction
from codegen.machine import Machine, host

Stage = Literal["raw", "checked", "optimised"]
"""As a front end made it; flat, with its checks placed; or ready to be lowered."""


@dataclass(frozen=True)
class Options:
    machine: Machine = field(default_factory=host)
    stage: Stage = "raw"
    optimize: bool = True
    check_bounds: bool = True
    contract: Contraction = "any"
    """Which multiplications may fuse with additions."""
    fusion: bool = True
    dead_stores: bool = True
    """Whether stores that are overwritten go. Those that nothing could ever read always do."""
    fuse_unrelated: bool = False
    """Whether maps fuse even if they share nothing, which saves no traffic but makes fewer of them."""


def debug_mode() -> str:
    """`DATAFLOW_IR=verify` verifies the IR after each pass, and `DATAFLOW_IR=dump` prints it too."""
    mode = os.environ.get("DATAFLOW_IR", "")
    if mode not in ("", "verify", "dump"):
        raise ValueError(
            f"the environment variable DATAFLOW_IR is {mode!r}. Set it to 'verify' or 'dump', or unset it."
        )
    return mode
