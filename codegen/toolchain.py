"""Finds the C compiler and runs it."""

import os
import platform
import re
import shlex
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from codegen import inline_c

Flags = tuple[str, ...]

_FLAGS: Flags = ("-O3", "-std=gnu11", "-shared", "-fPIC", "-pipe", "-w")
# Wrapping integers and errno-free maths are NumPy's meanings. Nothing here changes a floating-point result, except
# that a multiplication and an addition may fuse.
_FLAGS += ("-fwrapv", "-fno-math-errno", "-fno-trapping-math")
# For a loop that walks one array both ways, GCC may form an address from a null base. It would then take that for a
# crash, and drop the calls of the loop's function.
_FLAGS += ("-fno-delete-null-pointer-checks",)
VARIABLES = ("CC", "CFLAGS", "DATAFLOW_CFLAGS")
"""The environment variables that choose a toolchain."""
# CC and CFLAGS are often set for other software, as conda does. These flags in them would change results or cost speed.
_IGNORED = re.compile(
    r"-O(2|s|z|fast)|-mfpmath=.*|-mrecip.*|-mdaz-ftz|-mpc(32|64)"
    r"|-f(fast-math|unsafe-math-optimizations|finite-math-only|associative-math|reciprocal-math|approx-func"
    r"|no-signed-zeros|no-honor-nans|no-honor-infinities|cx-limited-range|cx-fortran-rules|single-precision-constant"
    r"|(fp-model|fp-contract|fp-eval-method|denormal-fp-math|complex-arithmetic|excess-precision)=.*"
    r"|no-wrapv|trapv|strict-overflow|delete-null-pointer-checks|allow-store-data-races|pack-struct.*)"
)
_OWN_NAMES_FIRST = ("-fno-semantic-interposition", "-Wl,-Bsymbolic")
_NAMES_A_CPU = ("-march=", "-mtune=", "-mcpu=")
_INSTALL = (
    "Install one (Debian or Ubuntu: 'apt install gcc'; Fedora: 'dnf install gcc'; macOS: 'xcode-select --install'; "
    "conda: 'conda install c-compiler'), or set CC to its path."
)


class CompilerError(RuntimeError):
    """There is no C compiler, or it failed."""


class RejectedError(CompilerError):
    """The compiler ran to its end, and would not take the source or the flags, or made what cannot be loaded."""


class Toolchain(NamedTuple):
    command: tuple[str, ...]
    shared_flags: Flags
    """From `CFLAGS`. A CPU that they name counts only if the compiler cannot tune for this one."""
    forced_flags: Flags
    """From `DATAFLOW_CFLAGS`, which wins over everything."""
    identity: str
    """Changes whenever the same command would produce other code: a new compiler, another CPU."""
    is_named_clang: bool
    """Only a guess at which flags to try first: a script of any name may wrap either compiler."""

    def flag_choices(self) -> list[Flags]:
        """From the best to the plainest. Trying them costs nothing where the first works, unlike a probe."""
        native = ["-march=native"] if platform.machine().lower() in ("x86_64", "amd64") else ["-mcpu=native"]
        # Each compiler rejects the other's flag. For GCC, threading jumps turns choices between values into paths that
        # cannot be vectorised. Clang must be told of the vector maths that GCC finds by itself.
        gcc, clang = ["-fno-thread-jumps"], ["-fveclib=libmvec"] if _has_vector_maths() else []
        dialects = [clang, []] if self.is_named_clang else [gcc, clang, []]
        for_any_cpu = [flag for flag in self.shared_flags if not flag.startswith(_NAMES_A_CPU)]
        tunings = [*((*native, *dialect, *for_any_cpu) for dialect in dialects), self.shared_flags]
        link = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        last = (*self.forced_flags, "-fvisibility=default")  # nothing may hide the entry point
        choices = ((*_FLAGS, *link, *omp, *tuning, *last) for omp in (["-fopenmp"], []) for tuning in tunings)
        return list(dict.fromkeys(choices))

    def compile(self, source: str, flags: Flags, folder: Path) -> Path:
        """Build a shared library in `folder`, and leave nothing anywhere else."""
        import subprocess  # a warm start does without it

        (folder / "program.c").write_text(source, encoding="utf-8")
        if inline_c.MARK in source:  # it turns some warnings into errors, and its functions must not give way to libc's
            flags = (*(flag for flag in flags if flag != "-w"), *_OWN_NAMES_FIRST * (sys.platform == "linux"))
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
        if done.returncode and (complaint := inline_c.complaint(source, done.stderr)):
            raise RejectedError(complaint)
        if done.returncode or not (folder / "program.so").exists():
            raise RejectedError(
                f"the C compiler failed. Check CC and CFLAGS; GCC or Clang is needed.\n"
                f"$ {shlex.join(command)}\n{done.stderr[-4000:]}"
            )
        return folder / "program.so"


def find_toolchain() -> Toolchain:
    """From the environment variables, as they are now."""
    if sys.platform == "win32":
        raise CompilerError("programs can be compiled on Linux and macOS, but not on Windows. Use WSL.")
    try:
        chosen, flags, forced = (shlex.split(os.environ.get(name, "")) for name in VARIABLES)
    except ValueError as error:
        raise CompilerError(f"cannot split CC, CFLAGS or DATAFLOW_CFLAGS into words: {error}") from None
    path = next(filter(None, map(shutil.which, chosen[:1] or ["cc", "gcc", "clang"])), None)
    if path is None:
        raise CompilerError(
            (f"CC names the C compiler {chosen[0]!r}, which was not found. " if chosen else "no C compiler was found. ")
            + _INSTALL
        )
    programs = [os.path.realpath(found) for found in (path, *map(shutil.which, chosen[1:])) if found]
    versions = [(program, os.stat(program).st_size, os.stat(program).st_mtime_ns) for program in programs]
    is_named_clang = any("clang" in os.path.basename(program) for program in programs)
    words, shared = (tuple(word for word in some if not _IGNORED.fullmatch(word)) for some in (chosen[1:], flags))
    identity = repr((versions, words, cpu_description()))
    return Toolchain((os.path.abspath(path), *words), shared, tuple(forced), identity, is_named_clang)


def _has_vector_maths() -> bool:
    """Whether glibc's libmvec is there, with all its functions."""
    name, version = platform.libc_ver() if platform.machine() == "x86_64" else ("", "")
    return name == "glibc" and [int(part) for part in version.split(".")[:2]] >= [2, 35]


@cache
def cpu_description() -> str:
    """Its model and its features."""
    try:
        with open("/proc/cpuinfo") as file:
            first = file.read(16384).split("\n\n")[0].splitlines()
    except OSError:
        return f"{platform.machine()} {platform.processor()} {platform.node()}"
    keys = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part", "isa", "cpu\t")
    return "\n".join([platform.machine(), *(line for line in first if line.startswith(keys))])
