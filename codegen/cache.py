"""Compiled libraries on disk, shared between processes without locks.

An entry is `<key>/<checksum>.so`. It is built under a temporary name and renamed into place, so a reader sees all
of it or nothing; the checksum catches damage done later, which would otherwise crash the loader.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from codegen.toolchain import CompilerError, Toolchain

Library = TypeVar("Library")

_DEFAULT_MEGABYTES = 512
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}|building-\w+")
_ABANDONED_SECONDS = 24 * 3600
_working_choice: dict[Toolchain, int] = {}
_warned_of_threads: set[Toolchain] = set()


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def folder() -> Path:
    if chosen := os.environ.get("DATAFLOW_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("dataflow-sdfg")


def size_limit() -> int:
    text = os.environ.get("DATAFLOW_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"DATAFLOW_CACHE_MB is {text!r}. Set it to a number of megabytes, such as 512.")
    return int(float(text) * 2**20)


def entries() -> list[Entry]:
    """The least recently used first. Files that the cache did not make are never listed, so never removed."""
    found = []
    with suppress(OSError):
        for path in folder().iterdir():
            with suppress(OSError):
                used = path.stat().st_mtime
                in_progress = path.name.startswith("building-") and time.time() - used < _ABANDONED_SECONDS
                if _ENTRY_NAME.fullmatch(path.name) and not in_progress:
                    found.append(Entry(used, sum(file.stat().st_size for file in path.iterdir()), path))
    return sorted(found)


def shrink(limit: int) -> None:
    """Libraries that are loaded keep working after their file is gone."""
    found = entries()
    total = sum(entry.size for entry in found)
    for entry in found:
        if total > limit or limit == 0:
            shutil.rmtree(entry.path, ignore_errors=True)
            total -= entry.size


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def load(source: str, toolchain: Toolchain, open_library: Callable[[str], Library]) -> Library:
    """The library for some C, from the cache or newly built."""
    choices = toolchain.flag_choices()
    for choice in range(_working_choice.get(toolchain, 0), len(choices)):
        try:
            library = _load_with(choices[choice], source, toolchain, open_library)
        except CompilerError:
            if choice + 1 == len(choices):
                raise
            continue
        _working_choice[toolchain] = choice
        if "-fopenmp" not in choices[choice] and "pragma omp" in source and toolchain not in _warned_of_threads:
            _warned_of_threads.add(toolchain)
            warnings.warn(
                f"the C compiler {toolchain.command[0]} has no OpenMP, so programs run on one thread. "
                "Install its OpenMP library (libomp for Clang), or set CC to GCC.",
                RuntimeWarning,
                stacklevel=2,
            )
        return library
    raise AssertionError("unreachable")


def _load_with(
    flags: tuple[str, ...], source: str, toolchain: Toolchain, open_library: Callable[[str], Library]
) -> Library:
    limit = size_limit()
    entry = folder() / _digest("\0".join([source, *flags, toolchain.identity]).encode())
    with suppress(OSError):  # another process may evict the entry at any moment
        for path in entry.iterdir():
            if path.stem == _digest(path.read_bytes()):
                library = open_library(str(path))
                with suppress(OSError):
                    os.utime(entry)
                return library
    try:
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(prefix="building-", dir=entry.parent, ignore_cleanup_errors=True) as scratch:
            built = toolchain.compile(source, flags, Path(scratch))
            built = built.rename(built.with_stem(_digest(built.read_bytes())))
            library = open_library(str(built))
            with suppress(OSError):
                entry.mkdir(exist_ok=True)
                built.replace(entry / built.name)
    except OSError as cache_error:
        try:
            with tempfile.TemporaryDirectory(prefix="dataflow-") as scratch:
                built = toolchain.compile(source, flags, Path(scratch))
                return open_library(str(built.rename(built.with_stem(entry.name))))
        except OSError as error:
            raise CompilerError(
                f"cannot build or load a library, either in the cache ({cache_error}) or in the temporary folder "
                f"({error}). Free some space, or set DATAFLOW_CACHE_DIR to a folder that is writable."
            ) from None
    shrink(limit)
    return library
