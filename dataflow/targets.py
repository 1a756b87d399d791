"""The targets that users choose by name."""

from functools import cache
from pkgutil import resolve_name

from dataflow.runtime.target import Target

_TARGETS = {"cpu": "dataflow.runtime.target:CPU", "cuda": "dataflow.gpu.target:CUDA"}
"""Each is imported when it is first chosen."""


def target_named(name: object) -> Target:
    if not isinstance(name, str) or name not in _TARGETS:
        raise ValueError(f"there is no target {name!r}. Choose {' or '.join(map(repr, _TARGETS))}.")
    return _imported(name)


@cache
def _imported(name: str) -> Target:
    target: Target = resolve_name(_TARGETS[name])
    return target
