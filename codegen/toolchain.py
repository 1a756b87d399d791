"""Finds the C compiler and runs it."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

Flags = tuple[str, ...]

# Wrapping integers and errno-free maths are NumPy's meanings. Nothing here changes a floating-point result, except
# that a multiplication and an addition may fuse.
_FLAGS: Flags = (
    "-O3",
    "-std=gnu11",
    "-shared",
    "-fPIC",
    "-pipe",
    "-w",
    "-fwrapv",
    "-fno-math-errno",
    "-fno-trapping-math",
)
# For a loop that walks one array both ways, GCC may form an address from a null base. It would then take that for a
# crash, and drop the calls of the loop's function.
_FLAGS += ("-fno-delete-null-pointer-checks",)
_INSTALL = (
    "Install one (Debian or Ubuntu: 'apt install gcc'; Fedora: 'dnf install gcc'; macOS: 'xcode-select --install'; "
    "conda: 'conda install c-compiler'), or set CC to its path."
)


class CompilerError(RuntimeError):
    """There is no C compiler, or it failed."""


class RejectedError(CompilerError):
    """The compiler ran to its end, and would not take the source or the flags."""


class Toolchain(NamedTuple):
    command: tuple[str, ...]
    user_flags: Flags
    identity: str
    """Changes whenever the same command would produce other code: a new compiler, another CPU."""
    is_clang: bool

    def flag_choices(self) -> list[Flags]:
        """From the best to the plainest. Trying them costs nothing where the first works, unlike a probe."""
        native = ["-march=native"] if platform.machine().lower() in ("x86_64", "amd64") else ["-mcpu=native"]
        cpus = [native, []]
        if self.is_clang and _has_vector_maths():  # GCC finds it without a flag
            cpus.insert(0, [*native, "-fveclib=libmvec"])
        elif not self.is_clang:  # threading jumps turns choices between values into paths that cannot be vectorised
            cpus.insert(0, [*native, "-fno-thread-jumps"])
        link = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        last = (*self.user_flags, "-fvisibility=default")  # CFLAGS wins, but may not hide the entry point
        return [(*_FLAGS, *link, *cpu, *omp, *last) for omp in (["-fopenmp"], []) for cpu in cpus]

    def compile(self, source: str, flags: Flags, folder: Path) -> Path:
        """Build a shared library in `folder`, and leave nothing anywhere else."""
        (folder / "program.c").write_text(source, encoding="utf-8")
        command = [*self.command, *flags, "program.c", "-o", "program.so", "-lm"]
        environment = {**os.environ, "TMPDIR": str(folder), "LC_ALL": "C"}  # its messages are read below
        try:
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace",
                stdin=subprocess.DEVNULL, check=False,
            )  # fmt: skip
        except OSError as error:
            raise CompilerError(f"cannot run the C compiler {self.command[0]!r}: {error}. {_INSTALL}") from None
        if "No space left" in done.stderr or "quota exceeded" in done.stderr:
            raise OSError(f"no space left in {folder.parent}")
        if done.returncode < 0:
            raise CompilerError(f"the C compiler {self.command[0]!r} was stopped by signal {-done.returncode}")
        if done.returncode or not (folder / "program.so").exists():
            raise RejectedError(
                f"the C compiler failed. Check CC and CFLAGS; GCC or Clang is needed.\n"
                f"$ {shlex.join(command)}\n{done.stderr[-4000:]}"
            )
        return folder / "program.so"


def find_toolchain() -> Toolchain:
    """From `CC` and `CFLAGS`, as they are now."""
    if sys.platform == "win32":
        raise CompilerError("programs can be compiled on Linux and macOS, but not on Windows. Use WSL.")
    try:
        chosen, flags = (shlex.split(os.environ.get(name, "")) for name in ("CC", "CFLAGS"))
    except ValueError as error:
        raise CompilerError(f"cannot split CC or CFLAGS into words: {error}") from None
    path = next(filter(None, map(shutil.which, chosen[:1] or ["cc", "gcc", "clang"])), None)
    if path is None:
        raise CompilerError(
            (f"CC names the C compiler {chosen[0]!r}, which was not found. " if chosen else "no C compiler was found. ")
            + _INSTALL
        )
    programs = [os.path.realpath(found) for found in (path, *map(shutil.which, chosen[1:])) if found]
    versions = [(program, os.stat(program).st_size, os.stat(program).st_mtime_ns) for program in programs]
    is_clang = any("clang" in os.path.basename(program) for program in programs)
    return Toolchain((os.path.abspath(path), *chosen[1:]), tuple(flags), repr((versions, chosen[1:], _cpu())), is_clang)


def _has_vector_maths() -> bool:
    """Whether glibc's libmvec is there, with all its functions."""
    name, version = platform.libc_ver() if platform.machine() == "x86_64" else ("", "")
    return name == "glibc" and [int(part) for part in version.split(".")[:2]] >= [2, 35]


@cache
def _cpu() -> str:
    try:
        with open("/proc/cpuinfo") as file:
            first = file.read(16384).split("\n\n")[0].splitlines()
    except OSError:
        return f"{platform.machine()} {platform.processor()} {platform.node()}"
    keys = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part", "isa", "cpu\t")
    return "\n".join([platform.machine(), *(line for line in first if line.startswith(keys))])
