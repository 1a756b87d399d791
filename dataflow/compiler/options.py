"""How a program is to be compiled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from codegen.passes.multiply_add import Contraction

Stage = Literal["raw", "checked", "optimised"]
"""As a front end made it; flat, with its checks placed; or ready to be lowered."""
TARGETS = ("cpu", "cuda")


def require_target(target: object) -> None:
    if not isinstance(target, str) or target not in TARGETS:
        raise ValueError(f"there is no target {target!r}. Choose {' or '.join(map(repr, TARGETS))}.")


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    stage: Stage = "raw"
    optimize: bool = True
    check_bounds: bool = True
    contract: Contraction = "any"
    fusion: bool = True
    dead_stores: bool = True
    fuse_unrelated: bool = False
    """These three are the optimiser's."""

    def __post_init__(self) -> None:
        require_target(self.target)
