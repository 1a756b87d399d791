"""`init` and `reset`, and the choice of where kernels run."""

import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from dataflow.dtypes import typeclass
from dataflow.lang.config import HOST, Arch, Config, cfg
from dataflow.lang.dtypes import f32, f64, i32, i64
from dataflow.lang.launch import session

gpu = [Arch.cuda, Arch.metal, Arch.vulkan, Arch.opengl]
"""As an arch: the first of these that is present."""

_NO_EFFECT = frozenset(
    "advanced_optimization cfg_optimization check_out_of_bound default_cpu_block_dim default_gpu_block_dim "  # noqa: SIM905
    "device_memory_GB device_memory_fraction dynamic_index enable_fallback excepthook fast_math gdb_trigger "
    "kernel_profiler log_level make_block_local make_thread_local offline_cache packed print_ir print_preprocessed "
    "short_circuit_operators use_unified_memory verbose".split()
)
"""Taichi's options for its own compiler and allocator. They are accepted, since no result depends on them."""
_noticed: set[str] = set()


def why_missing(arch: Arch) -> str | None:
    """None if kernels can run there."""
    if arch is Arch.cuda:
        from dataflow.gpu import unavailable

        return unavailable()
    return None if arch is HOST else f"there is no {arch.name} back end here"


def _chosen(wanted: Arch | Sequence[Arch] | None) -> Arch:
    choices = [HOST] if wanted is None else list(wanted) if isinstance(wanted, list | tuple) else [wanted]
    reasons = []
    for arch in choices:
        if not isinstance(arch, Arch):
            raise TypeError(f"{arch!r} is not an arch. Use ti.cpu, ti.gpu or ti.cuda.")
        if (reason := why_missing(arch)) is None:
            return arch
        reasons.append(reason)
    if reasons and reasons[0] not in _noticed:
        _noticed.add(reasons[0])
        warnings.warn(f"kernels will run on the CPU: {reasons[0]}", RuntimeWarning, stacklevel=3)
    return HOST


def init(arch: Any = None, default_fp: Any = None, default_ip: Any = None, **options: Any) -> None:
    """Start afresh. Fields from before are gone, and kernels are compiled again when they are next called."""
    if unknown := options.keys() - {option.name for option in fields(Config)} - _NO_EFFECT:
        raise KeyError(f"init has no option {min(unknown)!r}. See docs/kernels.md for those that it has.")
    new = replace(Config(_chosen(arch)), **{name: value for name, value in options.items() if name not in _NO_EFFECT})
    new.default_fp, new.default_ip = typeclass(default_fp or f32), typeclass(default_ip or i32)
    if new.default_fp not in (f32, f64) or new.default_ip not in (i32, i64):
        raise ValueError("default_fp must be ti.f32 or ti.f64, and default_ip must be ti.i32 or ti.i64")
    for name, least in (("random_seed", None), ("async_flush_every", 0), ("cpu_max_num_threads", 1)):
        value = getattr(new, name)
        if name in options and (not hasattr(value, "__index__") or (least is not None and value < least)):
            raise ValueError(
                f"{name} must be an integer{'' if least is None else f' of at least {least}'}, not {value!r}"
            )
    try:
        session.reset()
    finally:
        vars(cfg).update(vars(new))


def reset() -> None:
    """The same as `init` with no options."""
    init()
