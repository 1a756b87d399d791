"""The compiler, the cache, and the process around a call."""

import ast
import copy
import ctypes
import errno
import multiprocessing
import os
import pickle
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import cffi
import numpy as np
import pytest
from calling import endless, scale, scaled
from support import graph, mapped

import dataflow as df
from codegen import binding, cache, exports
from codegen.sources import source_text
from codegen.toolchain import CompilerError, find_toolchain

LARGE = 2_000_000
"""Enough elements for a map to use threads."""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, in a process that has its runtime already."""
    binding.runtime(find_toolchain())
    monkeypatch.setenv("DATAFLOW_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Sets CC to a script that runs some shell code before the real compiler. Gives a function that lists its runs."""
    real, log = shlex.join(find_toolchain().command), tmp_path / "log"

    def install(before=""):
        script = tmp_path / "my compiler"
        script.write_text(f'#!/bin/sh\necho "$@" >> {shlex.quote(str(log))}\n{before}\nexec {real} "$@"\n')
        script.chmod(0o755)
        log.touch()
        monkeypatch.setenv("CC", shlex.quote(str(script)))
        return lambda: log.read_text().splitlines()

    return install


@pytest.fixture
def openmp():
    if not binding.runtime(find_toolchain()).has_openmp:
        pytest.skip("the compiler has no OpenMP")


def start(code, cwd=None, imports="from calling import *", **variables):
    """A new Python that has `calling` imported."""
    paths = os.pathsep.join(map(str, [Path(__file__).parents[1], Path(df.__file__).parent.parent]))
    return subprocess.Popen(
        [sys.executable, "-c", f"{imports}\n{code}"],
        env={**os.environ, "PYTHONPATH": paths, **variables},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        out, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.split()


# The compiler


@pytest.mark.filterwarnings("ignore:.*no OpenMP")
@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_each_compiler(name, monkeypatch):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    monkeypatch.setenv("CC", name)
    program = scale(3).compile()
    assert scaled(program) == scaled(program) == scaled(program, LARGE) == 3


def test_cc_and_cflags_are_read_at_each_call_of_a_graph(folder, compiler, monkeypatch):
    sdfg = scale()
    scaled(sdfg)
    runs = compiler()
    assert scaled(sdfg) == 2 and runs()
    monkeypatch.setenv("CFLAGS", "-O1 -std=c11 -fvisibility=hidden '-DTWO_WORDS=a b'")
    assert scaled(sdfg) == 2
    assert runs()[-1].index("-O3") < runs()[-1].index("-O1 -std=c11 -fvisibility=hidden -DTWO_WORDS=a b")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PATH": "", "CC": ""}, "no C compiler was found.*apt install gcc"),
        ({"CC": "no-such-compiler"}, "CC names the C compiler 'no-such-compiler'.*apt install gcc"),
        ({"CC": "false"}, "the C compiler failed. Check CC"),
        ({"CC": "true"}, "the C compiler failed. Check CC"),
        ({"CFLAGS": "--no-such-flag"}, "(?s)Check CC and CFLAGS.*no-such-flag"),
        ({"CFLAGS": "'"}, "cannot split CC, CFLAGS"),
    ],
)
def test_a_compiler_that_is_missing_or_broken(variables, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "dataflow_run" in scale().generate_code()[0].code
    with pytest.raises(CompilerError, match=message):
        scale().compile()


@pytest.mark.parametrize(
    "before",
    ['case "$*" in *-fopenmp*) exit 1;; esac', 'for a; do shift; [ "$a" = -fopenmp ] || set -- "$@" "$a"; done'],
    ids=["refused", "ignored"],
)
def test_without_openmp_code_runs_on_one_thread_and_says_so_once(before, compiler):
    compiler(before)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert [scaled(scale(factor), LARGE) for factor in (2, 3)] == [2, 3]
    assert ["no OpenMP, so programs run on one thread" in str(warning.message) for warning in said] == [True]
    assert binding.runtime(find_toolchain()).threads == 1


def test_a_compiler_that_cannot_tune_for_the_cpu_keeps_its_threads(openmp, compiler):
    runs = compiler('case "$*" in *=native*) exit 1;; esac')
    assert scaled(scale(), LARGE) == 2
    assert "-fopenmp" in runs()[-1]


def flags_in(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    toolchain = find_toolchain()
    return [*toolchain.command[1:], *toolchain.flag_choices()[0]]


def test_flags_that_are_meant_for_other_software_cost_no_speed_and_change_no_result(monkeypatch):
    compiler = shlex.join(find_toolchain().command)
    plain = flags_in(monkeypatch, CFLAGS="")
    assert flags_in(monkeypatch, CFLAGS="-march=nocona -mtune=haswell -O2") == plain
    assert "-march=nocona" in find_toolchain().flag_choices()[-1]  # for a compiler that cannot tune for this CPU
    assert flags_in(monkeypatch, CFLAGS="-Ofast -ffinite-math-only -fno-wrapv", CC=f"{compiler} -ffast-math") == plain
    flags = flags_in(monkeypatch, CFLAGS="-O1 -fsanitize=address", DATAFLOW_CFLAGS="-march=nocona -O2")
    assert flags[-5:-1] == ["-O1", "-fsanitize=address", "-march=nocona", "-O2"]


@pytest.mark.skipif(not shutil.which("clang"), reason="needs Clang")
def test_a_script_that_wraps_clang_gets_the_flags_of_clang(tmp_path, monkeypatch):
    (script := tmp_path / "cc").write_text('#!/bin/sh\nexec clang "$@"\n')
    script.chmod(0o755)
    found = []
    for name in ("clang", str(script)):
        monkeypatch.setenv("CC", shlex.quote(name))
        found.append(binding.runtime(find_toolchain()).flags)
    assert found[0] == found[1]


@pytest.fixture
def needed_library(tmp_path):
    """A shared library, and the flags that link a program to it."""
    if sys.platform != "linux":
        pytest.skip("uses GNU's linker")
    path = tmp_path / "libneeded.so"
    subprocess.run([*find_toolchain().command, "-shared", "-xc", os.devnull, "-o", path], check=True)
    return path, f"-Wl,--no-as-needed {shlex.quote(str(path))}"


def test_a_cached_library_that_no_longer_loads_is_rebuilt(folder, compiler, needed_library):
    path, flags = needed_library
    runs = compiler(f'[ ! -e {shlex.quote(str(path))} ] || set -- "$@" {flags}')
    toolchain = find_toolchain()

    def build(open_library):
        return cache.load("int answer(void) { return 42; }", toolchain, toolchain.flag_choices()[-1], open_library)

    build(str)
    path.unlink()
    assert [build(ctypes.CDLL).answer() for _ in range(2)] == [42, 42]
    assert len(runs()) == 2


def test_an_openmp_library_that_links_but_does_not_load_is_done_without(folder, compiler, needed_library):
    path, _ = needed_library
    compiler(
        f'case "$*" in *-fopenmp*) set -- "$@" -Wl,--no-as-needed -L{shlex.quote(str(path.parent))} -lneeded;; esac'
    )
    with pytest.warns(RuntimeWarning, match="no OpenMP"):
        assert scaled(scale()) == 2


def test_one_failed_build_does_not_turn_threads_off(openmp, folder, compiler, monkeypatch):
    runs = compiler('[ -z "$CRASH" ] || { echo out of memory >&2; exit 1; }')
    scale(2).compile()
    monkeypatch.setenv("CRASH", "1")
    with pytest.raises(CompilerError, match="out of memory"):
        scale(3).compile()
    monkeypatch.delenv("CRASH")
    assert scaled(scale(3)) == 3
    assert all("-fopenmp" in run for run in runs())


def test_a_compiler_that_is_interrupted_has_not_refused_its_flags(folder, compiler, monkeypatch):
    runs = compiler('[ -z "$STOP" ] || kill -TERM $$')
    monkeypatch.setenv("STOP", "1")
    with pytest.raises(CompilerError, match="stopped by signal"):
        scale().compile()
    assert all("=native" in run for run in runs())
    monkeypatch.delenv("STOP")
    assert scaled(scale()) == 2


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux shows them")
def test_omp_num_threads_and_no_threads_for_small_work(openmp):
    code = f"""
import os, time
program = scale().compile()
time.sleep(0.1)  # a thread that has been joined is listed a moment longer
before = len(os.listdir("/proc/self/task"))
for size in (16, {LARGE}):
    print(scaled(program, size), len(os.listdir("/proc/self/task")) - before)
"""
    one, three = (start(code, OMP_NUM_THREADS=count) for count in "13")
    assert output_of(one) == ["2.0", "0", "2.0", "0"]
    assert output_of(three) == ["2.0", "0", "2.0", "2"]


def test_the_declarations_for_cffi_are_up_to_date(tmp_path):
    ffi = cffi.FFI()
    ffi.cdef(source_text("exports.h").replace("#include <stdint.h>", ""))
    ffi.set_source("codegen.exports", None)
    ffi.emit_python_code(str(tmp_path / "exports.py"))
    text = (tmp_path / "exports.py").read_text()
    assert ast.dump(ast.parse(Path(exports.__file__).read_text())) == ast.dump(ast.parse(text)), text


# The cache


def test_another_process_finds_what_was_built(folder, compiler, tmp_path):
    runs, code = compiler(), "print(scaled(scale()))"
    for name in ("work", "temp"):
        (tmp_path / name).mkdir()
    assert output_of(start(code, tmp_path / "work", TMPDIR=str(tmp_path / "temp"), PYTHONHASHSEED="1")) == ["2.0"]
    built = len(cache.entries()), len(runs())
    assert output_of(start(code, tmp_path / "work", PYTHONHASHSEED="2")) == ["2.0"]
    assert built[0] == len(os.listdir(folder)) == 3  # the runtime, the C of the program, and its library
    assert built[1] != 2 or len(runs()) == 2  # flags that the compiler refuses are tried again
    assert os.listdir(tmp_path / "work") == os.listdir(tmp_path / "temp") == []


def test_files_that_flags_ask_for_stay_out_of_the_working_directory(folder, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("CFLAGS", "-save-temps")
    assert scaled(scale()) == 2
    assert os.listdir() == []


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:4096] + bytes(len(data) - 4096)],
    ids=["emptied", "truncated", "overwritten"],
)
def test_a_damaged_entry_is_rebuilt_and_harms_nothing_that_is_loaded(damage, folder):
    loaded = scale().compile()
    (path,) = folder.glob("*/*.so")
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert scaled(loaded) == scaled(scale()) == 2
    assert len(whole) in [file.stat().st_size for file in folder.glob("*/*.so")]


def test_a_cache_that_is_not_a_folder_is_done_without(folder):
    folder.write_text("mine")
    assert scaled(scale()) == 2
    assert folder.read_text() == "mine"


def refuse_folders_in(monkeypatch, parents, code):
    """Permissions would not stop the superuser, and a full disk is hard to come by."""
    make = os.mkdir

    def mkdir(path, *args, **kwargs):
        if str(Path(path).parent) in map(str, parents):
            raise OSError(code, os.strerror(code))
        make(path, *args, **kwargs)

    monkeypatch.setattr(os, "mkdir", mkdir)


def test_a_read_only_cache_is_still_read(folder, compiler, monkeypatch):
    runs = compiler()
    scale(2).compile()
    before = len(runs())
    refuse_folders_in(monkeypatch, [folder], errno.EROFS)
    assert scaled(scale(2)) == 2 and len(runs()) == before
    assert scaled(scale(3)) == 3 and len(runs()) == before + 1


def test_a_disk_that_fills_up_while_compiling(folder, compiler):
    compiler(f'case "$PWD" in {shlex.quote(str(folder))}/*) echo "No space left on device" >&2; exit 1;; esac')
    assert scaled(scale()) == 2


def test_with_no_room_anywhere_the_error_says_what_to_do(folder, monkeypatch):
    refuse_folders_in(monkeypatch, [folder, tempfile.gettempdir()], errno.ENOSPC)
    with pytest.raises(CompilerError, match=r"No space left.*DATAFLOW_CACHE_DIR"):
        scale().compile()


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    programs = [scale(factor).compile() for factor in (2, 3, 4)]
    (folder / "notes.txt").write_text("not the cache's")
    entries = cache.entries()
    first, second, third = (entry for entry in entries if any(entry.path.glob("*.so")))
    for age, entry in enumerate(entries):
        os.utime(entry.path, (age, age))
    monkeypatch.setenv("DATAFLOW_CACHE_MB", f"{(sum(entry.size for entry in entries) + first.size / 2) / 2**20:f}")
    scale(2).compile(), scale(5).compile()
    assert [entry.path.exists() for entry in (first, second, third)] == [True, False, True]
    assert sum(entry.size for entry in cache.entries()) <= cache.size_limit()
    monkeypatch.setenv("DATAFLOW_CACHE_MB", "0")
    assert [scaled(program) for program in (*programs, scale(6))] == [2, 3, 4, 6]
    assert os.listdir(folder) == ["notes.txt"]


def test_what_a_killed_build_left_is_cleared_in_time(folder):
    old, recent = folder / "building-old", folder / "building-recent"
    old.mkdir(parents=True), recent.mkdir()
    os.utime(old, (0, 0))
    scale().compile()
    assert recent.exists() and not old.exists()


def test_a_limit_that_is_not_a_number(monkeypatch):
    monkeypatch.setenv("DATAFLOW_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="DATAFLOW_CACHE_MB is 'lots'"):
        scale().compile()


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="reads Linux's list of mappings")
def test_a_program_is_unloaded_with_its_last_reference():
    program = scale().compile()
    mappings = Path("/proc/self/maps").read_text().count("dataflow-")
    assert all(scaled(copy.copy(program), LARGE) == 2 for _ in range(10))
    assert Path("/proc/self/maps").read_text().count("dataflow-") <= mappings


# Threads and processes


def test_threads_compile_graphs_of_one_name_at_once(folder, compiler):
    compiler()  # new to this process, so they race for the runtime too
    factors = [2, 3, 2, 3, 4, 5]
    with ThreadPoolExecutor(len(factors)) as pool:
        assert list(pool.map(lambda factor: scaled(scale(factor)), factors)) == factors


def test_threads_make_the_first_call_of_one_graph_at_once():
    sdfg = scale(7)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scaled, [sdfg] * 4)) == [7] * 4


def test_processes_compile_graphs_of_one_name_at_once_while_evicting(folder):
    code = "print(*[scaled(scale(factor)) for factor in (2, {}, 2)])"
    processes = {factor: start(code.format(factor), DATAFLOW_CACHE_MB="0.04") for factor in (3, 4, 5)}
    for factor, process in processes.items():
        assert output_of(process) == ["2.0", f"{factor}.0", "2.0"]


def test_programs_and_graphs_go_to_spawned_workers(monkeypatch):
    called = scale(4)
    scaled(called)
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(scaled, [scale(2).compile(), scale(3), called], timeout=120)) == [2, 3, 4]


def test_a_long_graph_can_be_pickled():
    sdfg = scale()
    for _ in range(1500):
        sdfg.add_state_after(sdfg.nodes()[-1])
    assert scaled(pickle.loads(pickle.dumps(sdfg))) == 2


def test_a_child_calls_and_compiles_after_its_parent_has_used_threads():
    code = f"""
import os, signal
program = scale().compile()
scaled(program, {LARGE})
if os.fork() == 0:
    signal.alarm(60)
    print(scaled(program, {LARGE}), scaled(scale(3), {LARGE}))
    os.environ["CFLAGS"] = "-O2"
    print(scaled(scale(4), {LARGE}), flush=True)
    os._exit(0)
print(os.wait()[1], scaled(program, {LARGE}))
"""
    assert output_of(start(code, OMP_NUM_THREADS="2")) == ["2.0", "3.0", "4.0", "0", "2.0"]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs GCC's OpenMP library on Linux")
@pytest.mark.parametrize("before", ["", "import dataflow"])
def test_a_child_calls_after_another_package_has_used_threads_in_its_parent(before):
    code = f"""
import ctypes, os, signal
{before}
openmp = ctypes.CDLL("libgomp.so.1")
openmp.GOMP_parallel(openmp.omp_get_thread_num, None, 2, 0)
if is_child := os.fork() == 0:
    signal.alarm(60)
else:
    print(os.wait()[1])
from calling import scale, scaled
from codegen import binding, toolchain
print(scaled(scale(), {LARGE}), binding.runtime(toolchain.find_toolchain()).threads, flush=True)
"""
    process = start(code, imports="", CC="gcc", OMP_NUM_THREADS="2")
    assert output_of(process) == ["2.0", "1", "0", "2.0", "2"]


def test_ctrl_c_ends_a_state_loop_which_runs_without_the_gil():
    code = """
import threading, time
program, count = endless().compile(), np.zeros(1)
def report():
    while not count[0]:
        time.sleep(0.01)
    print("running", flush=True)
for attempt in range(2):
    count[0] = 0
    threading.Thread(target=report).start()
    try:
        program(count=count)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""
    process = start(f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{code}")
    watchdog = threading.Timer(120, process.kill)
    watchdog.start()
    with process:
        for _ in range(2):
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
    watchdog.cancel()
    assert process.returncode == 0


def test_only_a_handler_that_raises_ends_a_call():
    program, rings = endless().compile(), []

    def handler(*_):
        rings.append(1)
        if len(rings) == 3:
            raise TimeoutError("enough")

    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(TimeoutError, match="enough"):
            program(count=np.zeros(1))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_what_a_program_prints_comes_out_in_order(capfd, monkeypatch):
    sdfg = graph(A=([1], df.int64))
    mapped(sdfg.add_state(), {"i": "0:1"}, {"a": "A[0]"}, 'printf("%d ", a); b = a', {"b": "A[0]"})
    with open(1, "w", closefd=False) as buffered:
        monkeypatch.setattr(sys, "stdout", buffered)
        for value in (1, 2):
            print("before", end=" ")
            sdfg(A=np.array([value]))
    assert capfd.readouterr().out == "before 1 before 2 "
