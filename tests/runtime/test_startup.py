"""What a new process does not have to do: import what it does not use, or generate what an earlier one did."""

import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ir_programs import Builder, array

import dataflow as df
from codegen import cache
from codegen.expr import FALSE, FLOAT64, Const
from dataflow.compiler import pipeline
from dataflow.compiler.ir import nodes as ir
from dataflow.errors import Place
from dataflow.runtime import index
from dataflow.runtime.build import compiled, generated

HEAVY = ["sympy", "networkx", "scipy", "islpy"]
COMPILER = [
    "dataflow.compiler.pipeline",
    "dataflow.compiler.schedule.restructuring",
    "dataflow.compiler.rewrites.checks",
    "codegen.pipeline",
    "codegen.loops",
]
KERNEL = """
import dataflow.lang as ti
ti.init()
x = ti.field(ti.f32, shape=8)
@ti.kernel
def fill(a: ti.f32):
    for i in x:
        x[i] = a * i
fill(2)
assert x[3] == 6
"""
FUNCTION = """
import numpy as np, dataflow
@dataflow.jit
def step(a):
    return (a[1:] - a[:-1]).sum()
assert step(np.arange(5.0)) == 4
"""


def imported(code, folder, names):
    """Those of the modules that a new process has once it has run the code."""
    script = folder / "script.py"
    script.write_text(f"{code}\nimport sys\nprint(*[name for name in {names} if name in sys.modules])")
    environment = {**os.environ, "DATAFLOW_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def copy_of_the_library(folder):
    """It is the one that a script in the folder imports."""
    for package in ("dataflow", "codegen"):
        shutil.copytree(Path(df.__file__).parent.parent / package, folder / package, ignore=lambda *_: ["__pycache__"])


def test_front_ends_import_nothing_heavy(tmp_path):
    assert imported("import dataflow\ndataflow.lang, dataflow.sparse, dataflow.jit", tmp_path, HEAVY + COMPILER) == []


def test_a_warm_start_skips_the_compiler_until_the_library_changes(tmp_path):
    copy_of_the_library(tmp_path)
    assert imported(KERNEL + FUNCTION, tmp_path, HEAVY + COMPILER) == COMPILER
    assert imported(KERNEL + FUNCTION, tmp_path, HEAVY + COMPILER) == []
    with (tmp_path / "codegen" / "c" / "context.h").open("a") as file:
        file.write("/* edited */\n")
    assert imported(KERNEL, tmp_path, HEAVY + COMPILER) == COMPILER


@pytest.mark.parametrize("module", ["sdfg.to_ir.graph", "libraries.reduce", "transformation", "drawing"])
def test_any_module_can_be_the_first(module, tmp_path):
    assert imported(f"import dataflow.{module}\ndataflow.SDFG('graph').validate()", tmp_path, ["sympy"]) == ["sympy"]


def test_a_child_that_is_forked_before_anything_is_compiled_can_compile(tmp_path):
    code = f"import os, dataflow.lang\nif os.fork() == 0:\n{textwrap.indent(KERNEL, '    ')}    os._exit(0)\n"
    assert imported(f"{code}assert os.wait()[1] == 0", tmp_path, COMPILER) == []


def test_every_public_name_is_there():
    names = {}
    exec("from dataflow import *", names)
    assert set(df.__all__) <= names.keys() & set(dir(df))
    assert callable(df.jit) and df.sdfg.SDFG is df.SDFG and df.sdfg.propagation and df.errors.ArgumentError
    with pytest.raises(AttributeError, match="no attribute 'SDGF'"):
        df.SDGF  # noqa: B018


@pytest.fixture
def generations(tmp_path, monkeypatch):
    """An empty cache, and a list that grows whenever a program is not found in it."""
    monkeypatch.setenv("DATAFLOW_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(index, "_library", lambda: "as it is")
    made, generate = [], pipeline.generate
    monkeypatch.setattr(pipeline, "generate", lambda *args: made.append(1) or generate(*args))
    return made


def setting(value, name="x"):
    b = Builder(array(name, 1))
    return b.program(b.store(name, [0], lambda load: Const(value, FLOAT64)))


def raising(kind, line=1):
    fault = ir.Fault(kind, ("it failed",), ir.Origin(place=Place("mine.py", line)))
    return Builder().program((ir.Check(FALSE, fault),))


def test_programs_that_differ_in_anything_are_kept_apart(generations):
    programs = [setting(0.0), setting(-0.0), setting(0.0, "y"), replace(setting(0.0), name="other")]
    programs += [raising(ValueError), raising(KeyError), raising(ValueError, line=2)]
    for _ in range(2):
        codes = [generated(program) for program in programs]
        generated(programs[0], optimize=False)
        assert len(generations) == len(programs) + 1
    assert "-0.0" in codes[1].code and "-0.0" not in codes[0].code and codes[2].written == {"y"}
    assert [str(code.error(1, ())) for code in codes[4::2]] == ["mine.py:1: it failed", "mine.py:2: it failed"]


def test_a_remembered_program_raises_its_own_class(generations):
    for _ in range(2):

        class LocalError(Exception):
            pass

        with pytest.raises(LocalError, match="it failed"):
            compiled(raising(LocalError))()
    assert len(generations) == 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data.replace(b"2.5", b"3.5")])
def test_a_damaged_record_is_made_again(damage, generations, tmp_path):
    generated(setting(2.5))
    (path,) = tmp_path.glob("*/*.data")
    path.write_bytes(damage(path.read_bytes()))
    compiled(setting(2.5))(x=(x := np.zeros(1)))
    generated(setting(2.5))
    assert x[0] == 2.5 and len(generations) == 2


def test_records_are_evicted_like_libraries(generations):
    generated(setting(1.0))
    cache.shrink(0)
    generated(setting(1.0))
    assert len(generations) == 2
