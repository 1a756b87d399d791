"""Compiled libraries and generated code on disk, shared between processes without locks.

An entry is `<key>/<checksum>.*`. It is built under a temporary name and renamed into place, so a reader sees all
of it or nothing; the checksum catches damage done later, which would otherwise crash the loader. A process runs a
private copy, so nothing that happens to the cache afterwards can touch code that is loaded.
"""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from codegen.toolchain import CompilerError, Flags, RejectedError, Toolchain

T = TypeVar("T")

_DEFAULT_MEGABYTES = 512
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}|building-\w+")
_ABANDONED_SECONDS = 24 * 3600
_ENTRIES_PER_BUILD = 256
"""How many entries a build looks at on average, to keep the cache within its limit."""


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
    """Remove the least recently used entries, until the rest take at most `limit` bytes, and abandoned builds."""
    found = entries()
    total = sum(entry.size for entry in found)
    for entry in found:
        if total > limit or limit == 0 or entry.path.name.startswith("building-"):
            shutil.rmtree(entry.path, ignore_errors=True)
            total -= entry.size


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def load(source: str, toolchain: Toolchain, flags: Flags, open_library: Callable[[str], T]) -> T:
    """The library for some C, from the cache or newly built. A cache that cannot be used is done without."""
    limit = size_limit()
    entry = folder() / _digest("\0".join([source, *flags, toolchain.identity]).encode())
    if (cached := _read(entry)) is not None:
        with suppress(CompilerError):  # a library that it links to may have gone, so it is built again
            return _opened(cached, entry, open_library)
        shutil.rmtree(entry, ignore_errors=True)
    binary = _in_scratch(entry.parent, lambda scratch: toolchain.compile(source, flags, scratch).read_bytes())
    library = _opened(binary, entry, open_library)
    _store(entry, binary, ".so", limit)
    return library


def _opened(binary: bytes, entry: Path, open_library: Callable[[str], T]) -> T:
    refusals: list[OSError] = []

    def open_copy(scratch: Path) -> T:
        # The loader takes two files of one path for the same library, so the name says what is inside.
        (private := scratch / f"dataflow-{entry.name}.so").write_bytes(binary)
        try:
            return open_library(str(private))
        except OSError as error:
            refusals.append(error)
            raise

    try:
        return _in_scratch(entry.parent, open_copy)
    except CompilerError:
        if not refusals:
            raise
    raise RejectedError(
        f"the C compiler built a library that cannot be loaded: {refusals[-1]}. If it lacks another library, install "
        "that or add its folder to LD_LIBRARY_PATH. Otherwise set DATAFLOW_CACHE_DIR to a folder that allows execution."
    )


def _in_scratch(parent: Path, work: Callable[[Path], T]) -> T:
    """Does some work in a new folder inside `parent`, or failing that, inside the system's temporary folder."""
    problems = []
    for place in (parent, None):
        try:
            with _scratch(place) as scratch:
                return work(Path(scratch))
        except OSError as error:
            problems.append(error)
    raise CompilerError(
        f"cannot write a library, either in the cache ({problems[0]}) or in the temporary folder "
        f"({problems[1]}). Free some space, or set DATAFLOW_CACHE_DIR to a writable folder."
    )


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which the key must determine: from the cache, or made now and kept there."""
    limit, entry = size_limit(), folder() / _digest(f"remembered\0{key}".encode(errors="surrogatepass"))
    if (data := _read(entry)) is None:
        data = make()
        _store(entry, data, ".data", limit)
    return data


def _scratch(parent: Path | None) -> tempfile.TemporaryDirectory[str]:
    if parent is not None:
        with suppress(OSError):
            parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return tempfile.TemporaryDirectory(prefix="building-", dir=parent, ignore_cleanup_errors=True)


def _read(entry: Path) -> bytes | None:
    with suppress(OSError):  # another process may evict the entry at any moment
        for path in entry.iterdir():
            if path.stem == _digest(binary := path.read_bytes()):
                with suppress(OSError):
                    os.utime(entry)
                return binary
    return None


def _store(entry: Path, binary: bytes, suffix: str, limit: int) -> None:
    with suppress(OSError), _scratch(entry.parent) as scratch:
        (staged := Path(scratch, f"{_digest(binary)}{suffix}")).write_bytes(binary)
        entry.mkdir(exist_ok=True)
        staged.replace(entry / staged.name)
    with suppress(OSError):
        # Measuring a large cache takes longer than a build, so only some builds do it. The key picks which.
        if int(entry.name, 16) % (1 + len(os.listdir(entry.parent)) // _ENTRIES_PER_BUILD) == 0:
            shrink(limit)
