"""What a worker process can be asked to do with the programs in DaCe's style. A contestant is `dataflow` or `dace`.

DaCe goes first. It leaves its files and its results in a folder that the two share.
"""

from __future__ import annotations

import copy
import functools
import importlib
import importlib.util
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from harness import serve

Function = Callable[..., Any]
_SAMPLES = 997
"""About how many elements of a large array are compared."""


class Alias:
    """An importer that makes `dace.x.y` the very module `dataflow.x.y`."""

    def find_spec(self, name: str, *_: object) -> Any:
        return importlib.util.spec_from_loader(name, self) if name.partition(".")[0] == "dace" else None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("dace", "dataflow", 1))


def compare(found: dict[str, np.ndarray], wanted: dict[str, np.ndarray], slack: float = 1) -> None:
    """Raises unless two outcomes have the same arrays, of the same types, and equal but for rounding."""
    kinds = [{name: f"{one.dtype}{one.shape}" for name, one in outcome.items()} for outcome in (found, wanted)]
    if kinds[0] != kinds[1]:
        raise TypeError(f"it gives {kinds[0]}, not {kinds[1]}")
    for name, array in wanted.items():
        single = array.dtype in (np.float32, np.complex64)
        tolerance = slack * (2e-5 if single else 1e-9) * (array.dtype.kind in "fc")
        if (wrong := ~np.isclose(found[name], array, rtol=tolerance, atol=tolerance / 10)).any():
            first = f"{found[name][wrong][0]}, not {array[wrong][0]}"
            raise ArithmeticError(f"{name} differs in {wrong.sum()} of {wrong.size} elements, such as {first}")


class Jobs:
    def __init__(self) -> None:
        self.programs = importlib.import_module("dace_programs").PROGRAMS
        self.dace: Any = sys.modules["dace"]

    def groups(self) -> dict[str, str]:
        """The module of each program."""
        return {name: program.inputs.__module__.rpartition(".")[2] for name, program in self.programs.items()}

    def choose(self, name: str, folder: str) -> None:
        self.program, self.folder = self.programs[name], Path(folder)
        self.file, self.small, self.large = (self.folder / f"{name}.{end}" for end in ("sdfg", "s.npz", "l.npz"))

    def check(self, function: Function) -> None:
        compare(self.program.outcome(function, "small"), dict(np.load(self.small)))

    def sample(self, function: Function) -> dict[str, np.ndarray]:
        """Some of the outcome at the large size."""
        outcome = self.program.outcome(function, "large")
        return {name: array.ravel()[:: array.size // _SAMPLES + 1] for name, array in outcome.items()}

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        return self.program.arguments("large")

    def time_call(self) -> float:
        """Programs change their arguments, so each call is given copies."""
        arguments = copy.deepcopy(self.arguments)
        started = time.perf_counter()
        self.function(**arguments)
        return time.perf_counter() - started


class OurJobs(Jobs):
    def __init__(self) -> None:
        sys.meta_path.insert(0, Alias())
        super().__init__()

    def from_source(self) -> None:
        self.check(self.program.build())

    def from_file(self) -> None:
        self.function = self.dace.SDFG.from_file(self.file, allow_c=self.program.holds_c).compile()
        self.check(self.function)
        if self.large.exists():
            compare(self.sample(self.function), dict(np.load(self.large)), slack=100)


class DaceJobs(Jobs):
    def save(self) -> None:
        """The graph, and the outcome that counts as right."""
        self.sdfg = self.program.build()
        self.sdfg.save(str(self.file))
        np.savez(self.small, **self.program.outcome(self._compiled("plain"), "small"))

    def optimise(self) -> None:
        from dace.transformation.auto.auto_optimize import auto_optimize

        self.sdfg = auto_optimize(self.sdfg, self.dace.DeviceType.CPU)
        self.function = self._compiled("optimised")
        self.check(self.function)
        self.function.finalize()  # auto_optimize makes temporaries persistent, at the sizes of the first call
        np.savez(self.large, **self.sample(self.function))

    def _compiled(self, variant: str) -> Function:
        """DaCe's C++ and flags, but with a precompiled header and without CMake, which takes most of its time."""
        from dace.codegen.compiled_sdfg import CompiledSDFG, ReloadableDLL

        package, flags = Path(self.dace.__file__).parent, self.dace.Config.get("compiler", "cpu", "args").split()
        includes = [f"-I{package / part}/include" for part in ("runtime", "libraries/blas", "libraries/lapack")]

        def build(target: Path, *arguments: object) -> None:
            command = ["g++", *flags, "-fopenmp", "-DNDEBUG", "-w", *includes, *map(str, arguments), "-o", str(target)]
            if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
                raise RuntimeError(done.stderr[:600])

        header, stub = self.folder / "header.h", self.folder / "stub.so"
        if not stub.exists():  # DaCe loads every program through it
            header.write_text("#include <dace/dace.h>\n")
            build(header.with_suffix(".h.gch"), "-x", "c++-header", header)
            build(stub, "-shared", next(package.rglob("dacestub.cpp")), "-ldl")
        name, code, own = self.sdfg.name, self.sdfg.generate_code()[0].clean_code, Path(variant).absolute()
        for path, text in ((own / "include/hash.h", ""), (source := own / "src/cpu/program.cpp", code)):
            path.parent.mkdir(parents=True)
            path.write_text(text)
        libraries = ["-llapacke", "-lopenblas"] if "blas" in code or "lapack" in code else []
        build(library := own / f"lib{name}.so", "-include", header, "-shared", source, *libraries)
        shutil.copy(stub, own / f"libdacestub_{name}.so")
        return CompiledSDFG(self.sdfg, ReloadableDLL(str(library), name), self.sdfg.arg_names)


if __name__ == "__main__":
    serve(DaceJobs() if sys.argv[1] == "dace" else OurJobs())
