"""Names the kernel in the error of a deferred launch, which is raised far from its call."""

from __future__ import annotations

from collections.abc import Iterable

_START, _END = " [In a deferred launch of ", ". Launches queued after it were dropped.]"


def note_on(kernels: Iterable[str]) -> str:
    return _START + " or ".join(f"kernel {name!r}" for name in dict.fromkeys(kernels)) + _END


def blame(error: Exception, kernels: Iterable[str]) -> None:
    """Add the kernels to the error's message, unless it names its own."""
    if len(error.args) == 1 and isinstance(text := error.args[0], str) and not text.endswith(_END):
        error.args = (text + note_on(kernels),)
