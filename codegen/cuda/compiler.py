"""CUDA C++ to machine code, by NVRTC, through the one cache."""

from typing import Any

from codegen import cache
from codegen.cuda.driver import nvrtc
from codegen.cuda.errors import UnavailableError
from codegen.toolchain import CompilerError

# As on the CPU, nothing here changes a floating-point result. The source spells out the multiply-adds to fuse.
_EXACT = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
_OPTIONS = ("--std=c++17", "--device-int128", *_EXACT, "-w")


def image(source: str, architecture: int) -> bytes:
    """What the driver loads, for a compute capability such as 90: a cubin, or PTX if NVRTC does not know it."""
    known = [int(one) for one in _call("nvrtcGetSupportedArchs")[0]]
    if architecture < min(known):
        raise UnavailableError(f"the GPU is an sm_{architecture}, and this NVRTC needs at least an sm_{min(known)}")
    target = f"sm_{architecture}" if architecture in known else f"compute_{max(n for n in known if n < architecture)}"
    key = "\0".join([source, target, *_OPTIONS, str(_call("nvrtcVersion"))])
    return cache.remembered(key, lambda: compiled(source, target))


def compiled(source: str, target: str) -> bytes:
    """A cubin for a target such as `sm_90`, or PTX for one such as `compute_90`."""
    options = [option.encode() for option in (f"--gpu-architecture={target}", *_OPTIONS)]
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"program.cu", 0, [], [])
    try:
        if int(nvrtc().nvrtcCompileProgram(program, len(options), options)[0]):
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise CompilerError(f"NVRTC failed for {target}.\n{log[:4000]}")
        return _output(program, "CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        nvrtc().nvrtcDestroyProgram(program)


def _output(program: Any, kind: str) -> bytes:
    room = bytearray(*_call(f"nvrtcGet{kind}Size", program))
    _call(f"nvrtcGet{kind}", program, room)
    return bytes(room)


def _call(function: str, *args: Any) -> list[Any]:
    status, *results = getattr(nvrtc(), function)(*args)
    if int(status):
        raise CompilerError(f"{function} failed with {status.name}")
    return results
