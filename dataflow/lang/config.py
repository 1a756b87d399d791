"""The settings that `init` makes, and the names of back ends."""

import platform
from dataclasses import dataclass
from enum import Enum

from dataflow.dtypes import float32, int32, typeclass
from dataflow.runtime.target import CPU, Target
from dataflow.targets import target_named


class Arch(Enum):
    """Taichi's back ends. Only the CPU and CUDA exist here; the others fall back to the CPU."""

    x64 = "x64"
    arm64 = "arm64"
    cuda = "cuda"
    metal = "metal"
    opengl = "opengl"
    vulkan = "vulkan"
    cc = "cc"


class Layout(Enum):
    """How a matrix field's components are asked to lie. Either way, each gets an array of its own."""

    SOA = "SOA"
    AOS = "AOS"


@dataclass
class Config:
    arch: Arch
    default_fp: typeclass = float32
    default_ip: typeclass = int32
    random_seed: int = 0
    cpu_max_num_threads: int | None = None
    debug: bool = False
    """Changes nothing: indices and assertions are always checked."""
    async_mode: bool = False
    async_opt_fusion: bool = True
    async_opt_listgen: bool = True
    async_opt_activation_demotion: bool = True
    async_opt_dse: bool = True
    async_flush_every: int = 50
    async_opt_intermediate_file: str = ""

    @property
    def target(self) -> Target:
        return target_named("cuda") if self.arch is Arch.cuda else CPU


HOST = Arch.arm64 if platform.machine().lower() in ("arm64", "aarch64") else Arch.x64
cfg = Config(HOST)
