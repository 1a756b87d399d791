"""A GPU for tests, beneath everything that ships: a libcuda.so.1 that the real cuda-bindings and host code call.

NVRTC compiles each module for sm_90 as usual. The emulated driver then runs that cubin's source, built by g++ with
checks for misalignment, overflow and bounds. Threads are never preempted, so a missing atomic only shows in the counts.
"""

import ctypes
import gc
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from codegen.cuda import compiler
from codegen.cuda.driver import nvrtc, started, unavailable
from emulation.driver import Driver

_HERE = Path(__file__).parent
_CHECKS = "alignment,signed-integer-overflow,shift,integer-divide-by-zero,bounds,return,null"
_sources = {}
"""By cubin."""


def has_real_driver():
    if _emulator.cache_info().currsize:
        return False
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def require_extra():
    """On Linux it comes with the extra for tests. Skipping there would let a run pass with the back end untested."""
    if sys.platform != "linux":
        pytest.skip("GPUs need Linux")
    if not importlib.util.find_spec("cuda"):
        pytest.fail("the extra for GPUs is missing. Install it with: pip install '.[test]'", pytrace=False)


def _built(command, text):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/{len(_sources)}.so"
        done = subprocess.run(
            [*command, "-shared", "-fPIC", "-w", "-", "-o", path], input=text, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr[:3000]
        return ctypes.CDLL(path, ctypes.RTLD_GLOBAL if command[0] == "gcc" else ctypes.RTLD_LOCAL)


@cache
def _module(source):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ .*? (df_kernel\d+)\(", source))
    flags = ["-std=gnu++17", "-fno-strict-aliasing", "-fno-gnu-unique", "-Wl,-Bsymbolic", "-nostartfiles"]
    checks = [
        f"-fsanitize={_CHECKS}",
        "-fsanitize-undefined-trap-on-error",
        "-fno-exceptions",
        "-fno-threadsafe-statics",
    ]
    return _built(["g++", *flags, *checks, "-xc++"], "\n".join([(_HERE / "threads.h").read_text(), source, exports]))


def _load(image):
    return _module(next(text for cubin, text in reversed(_sources.items()) if _is_at(image, cubin)))


def _is_at(address, data):
    """Compares in small steps, so as not to read far past the end of a shorter image."""
    return all(
        ctypes.string_at(address + at, len(data[at : at + 64])) == data[at : at + 64] for at in range(0, len(data), 64)
    )


@cache
def _emulator():
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    machine = _built(
        ["gcc", "-O1", "-U_FORTIFY_SOURCE", "-Wl,-soname,libcuda.so.1", "-xc"], (_HERE / "machine.c").read_text()
    )
    gpu = Driver(machine, _load)
    gpu.finder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)(gpu.find)
    ctypes.c_void_p.in_dll(machine, "find_function").value = ctypes.cast(gpu.finder, ctypes.c_void_p).value
    return gpu


@contextmanager
def emulated():
    """Plugs the GPU in. Fails at the end if a rule of CUDA was broken."""
    require_extra()
    if has_real_driver():
        pytest.skip("the emulation cannot stand beside a real driver")
    if not shutil.which("g++"):
        pytest.fail("the emulation of a GPU needs g++. Install it.", pytrace=False)
    gpu, image = _emulator(), compiler.image

    def remembering(source, *options):
        _sources.pop(cubin := image(source, *options), None)
        _sources[cubin] = source
        return cubin

    gpu.reset_counts()
    gpu.plugged_in, gpu.version = True, 1000 * nvrtc().nvrtcVersion()[1]  # the oldest driver that will do
    try:
        with mock.patch.object(compiler, "image", remembering):
            yield gpu
            gc.collect(0)
            for device in started():
                device.wait_for_all()
    finally:
        gpu.plugged_in = False
        assert not gpu.complaints, gpu.complaints
    assert not any(gpu.contexts.values()), "a context was left pushed"


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """Runs a test on the emulation, which it is given, and again on a real device, where it is given None."""
    if request.param == "emulated":
        with emulated() as emulation:
            yield emulation
        return
    if reason := unavailable():
        pytest.skip(reason)
    yield None


@pytest.fixture
def emulation():
    """For what only the emulation can see."""
    with emulated() as found:
        yield found
