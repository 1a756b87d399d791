"""Calls of programs for a GPU: what moves, other libraries' arrays and streams, and what goes wrong."""

# ruff: noqa: F811 - fixtures are imported
import ctypes
import gc
import importlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from building import single
from calling import axpy, scale
from emulation import emulated, emulation, gpu, has_real_driver, require_extra  # noqa: F401
from emulation.driver import ATTRIBUTES
from support import graph, mapped

import dataflow as df
from codegen.cuda import compiler, driver
from dataflow.errors import ArgumentError
from dataflow.gpu import DeviceArray, dlpack, to_device


def test_only_what_is_read_or_written_moves(gpu):
    sdfg = graph(A=(["N", "N"], df.float64), B=(["N", "N"], df.float64), unused=(["N"], df.float64), symbols="K")
    mapped(
        sdfg.add_state(), {"i": "0:K", "j": "0:3"}, {"a": "A[2 * i + 1, j + 5]"}, "b = a + 1", {"b": "B[7, 3 * i + j]"}
    )
    program = sdfg.compile(target="cuda")
    a, b = np.arange(2500.0).reshape(50, 50), np.full((50, 50), -1.0)
    program(A=a, B=b, unused=np.zeros(50), K=0)
    assert (b == -1).all() and (not gpu or (gpu.uploaded, gpu.downloaded) == (0, 0))
    program(A=a, B=b, unused=np.zeros(50), K=4)
    expected = np.full((50, 50), -1.0)
    expected[7, :12] = a[1:9:2, 5:8].ravel() + 1
    np.testing.assert_array_equal(b, expected)
    assert not gpu or (gpu.uploaded, gpu.downloaded) == (12 * 8, 12 * 8)
    with pytest.raises(IndexError, match="out of bounds"):
        program(A=a, B=b, unused=np.zeros(50), K=17)
    np.testing.assert_array_equal(b, expected)


def test_what_may_not_be_written_comes_back_unchanged(gpu):
    sdfg = graph(A=(["N"], df.int64), B=(["N"], df.int64), C=(["N"], df.int64), symbols="T")
    body = sdfg.add_state()
    outputs = {"b": df.Memlet("B[i]", dynamic=True), "c": "C[i]"}
    mapped(body, {"i": "0:N"}, {"a": "A[i]"}, "c = t\nif a > 2:\n    b = a", outputs)
    sdfg.add_loop(sdfg.add_state(is_start_block=True), body, None, "t", "0", "t < T", "t + 1")
    program, b, c = sdfg.compile(target="cuda"), np.full(5, 9), np.full(5, 9)
    program(A=np.arange(5), B=b, C=c, T=0)
    assert b.tolist() == c.tolist() == [9] * 5
    program(A=np.arange(5), B=b, C=c, T=2)
    assert (b.tolist(), c.tolist()) == ([9, 9, 9, 3, 4], [1] * 5)


def test_arguments_in_any_layout_on_either_side(gpu):
    program, numbers = scale().compile(target="cuda"), np.arange(8.0)
    for source in (numbers[::-2], numbers[:4].astype(">f8"), np.broadcast_to(3.0, 4), to_device(numbers)[::-2]):
        for target in (np.zeros(8), to_device(np.zeros(8))):
            program(A=source, B=target[1::2])
            np.testing.assert_array_equal(np.asarray(target).reshape(4, 2).T, [[0] * 4, 2 * np.asarray(source)])
    for both in (np.arange(3000.0), to_device(np.arange(3000.0))):
        program(A=to_device(np.zeros(2999)), B=to_device(np.zeros(2999)))  # the same layouts, without the overlap
        program(A=both[:-1], B=both[1:])
        np.testing.assert_array_equal(np.asarray(both)[1:], 2 * np.arange(2999.0))


def test_device_arrays_are_checked_like_any_and_used_in_place(gpu):
    program, x, y = axpy().compile(target="cuda"), to_device(np.ones(4)), to_device(np.zeros(4))
    if gpu:
        gpu.reset_counts()
    for a in (1, 2.5, np.float32(4)):
        program(x=x, y=y, a=a)
    assert not gpu or (gpu.uploaded, gpu.downloaded, gpu.waits) == (0, 0, 0)
    for wrong, words in [
        ({"x": x[:3]}, "shape"),
        ({"x": to_device(np.ones(4, "f"))}, "dtype"),
        ({"a": "1"}, "'a'"),
        ({"N": 5}, "N = 5"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            program(**{"x": x, "y": y, "a": 1.0} | wrong)
    program(x=x, y=y, a=to_device(np.array(0.5)))
    assert y.to_numpy().tolist() == [8] * 4


def test_results_are_where_the_arguments_were(gpu):
    sdfg = graph(A=(["N"], df.int64), __return=(["N + 1"], df.int64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, "b = -a", {"b": "__return[i]"})
    program = pickle.loads(pickle.dumps(sdfg.compile(target="cuda")))
    on_host, on_device = program(np.arange(3)), program(to_device(np.arange(3)))
    assert (type(on_host), type(on_device)) == (np.ndarray, DeviceArray)
    assert on_host.tolist() == on_device.to_numpy().tolist() == [0, -1, -2, 0]


def on_stream(array, stream, **changes):
    """As CuPy would describe it."""
    return SimpleNamespace(
        __cuda_array_interface__=array.__cuda_array_interface__ | {"stream": stream} | changes, kept=array
    )


def test_work_is_in_order_with_the_callers_streams(gpu):
    program, device = scale().compile(target="cuda"), driver.current_device()
    first, second = (int(device.call("cuStreamCreate", 1)) for _ in range(2))  # neither waits for the default stream
    a, b, c, result = to_device(np.ones(9)), to_device(np.zeros(9)), to_device(np.zeros(9)), np.zeros(9)
    program(A=on_stream(a, first), B=on_stream(b, first))
    program(A=on_stream(c, second), B=on_stream(a, first))
    program(A=on_stream(b, first), B=on_stream(c, second))
    device.download(result.ctypes.data, c.__cuda_array_interface__["data"][0], result.nbytes, second)
    assert result.tolist() == [4] * 9
    assert not gpu or [stream for _, _, stream in gpu.launches] == [first, second, first]
    df.gpu.synchronize()


def test_an_interface_that_cannot_name_its_stream_is_waited_for(gpu):
    program, device = scale().compile(target="cuda"), driver.current_device()
    array, result, stream = to_device(np.ones(9)), np.ones(9), int(device.call("cuStreamCreate", 1))
    interface = array.__cuda_array_interface__ | {"version": 2}
    del interface["stream"]
    device.call("cuMemsetD8Async", interface["data"][0], 0, result.nbytes, stream)
    program(A=SimpleNamespace(__cuda_array_interface__=interface), B=result)
    assert not result.any()


class OnlyDLPack:
    def __init__(self, array, versioned):
        self.array, self.versioned, self.__dlpack_device__ = array, versioned, array.__dlpack_device__

    def __dlpack__(self, stream, **options):
        if options and not self.versioned:
            raise TypeError("unexpected keyword")
        return self.array.__dlpack__(stream=stream, **options)


@pytest.mark.parametrize("versioned", [False, True])
def test_dlpack(gpu, versioned):
    a, b = to_device(np.arange(8.0)), to_device(np.zeros(4))
    program = scale().compile(target="cuda")
    waits = gpu and gpu.waits
    program(A=OnlyDLPack(a[1::2], versioned), B=OnlyDLPack(b, versioned))
    assert not gpu or gpu.waits == waits + 1  # the owner's stream is not known, so the work must be over
    assert b.to_numpy().tolist() == [2, 6, 10, 14]
    with pytest.raises((RuntimeError, BufferError), match="device"):
        np.from_dlpack(a)


def test_dlpack_never_holds_a_negative_stride(gpu):
    array = to_device(np.arange(4.0))
    with pytest.raises(BufferError, match=r"go backwards.*copy"):
        array[::-1].__dlpack__()
    for capsule, expected in [
        (array[::-1].__dlpack__(copy=True, max_version=(1, 0)), [3, 2, 1, 0]),
        (array[2:1:-1].__dlpack__(), [2]),
    ]:
        view = dlpack.imported(SimpleNamespace(__dlpack__=mock.Mock(return_value=capsule)))
        assert view.strides == (8,) and DeviceArray(view).to_numpy().tolist() == expected


def test_foreign_arrays_that_cannot_be_used(gpu):
    program, a = scale().compile(target="cuda"), to_device(np.zeros(5))
    address = a.__cuda_array_interface__["data"][0]
    cases = {"read-only": {"data": (address, True)}, "aligned": {"data": (address + 4, False)}, "mask": {"mask": a}}
    cases |= {"no memory": {"data": (0, False)}, "V8": {"typestr": "|V8"}}
    for words, changes in cases.items():
        with pytest.raises(ArgumentError, match=words):
            program(A=np.zeros(4), B=on_stream(a[:4], 1, **changes))
    with pytest.raises(ArgumentError, match="main memory"):
        scale()(A=a, B=np.zeros(5))


class Tensor(SimpleNamespace):
    """What is asked of one of PyTorch's."""

    def __init__(self, array, **changes):
        view, says = array._view, lambda answer: lambda: answer
        plain = {"is_cuda": True, "requires_grad": False, "is_conj": says(False), "is_neg": says(False), "kept": array}
        place = {"data_ptr": says(view.address), "get_device": says(0), "stride": says(view.steps)}
        super().__init__(**plain | place | {"shape": view.shape, "dtype": f"torch.{view.dtype}"} | changes)


def test_a_tensor_is_used_on_the_current_stream_of_pytorch(emulation, monkeypatch):
    program, a, b = scale().compile(target="cuda"), to_device(np.arange(8.0)), to_device(np.zeros(4))
    stream = int(driver.current_device().call("cuStreamCreate", 1))
    inner = SimpleNamespace(_cuda_getCurrentRawStream=lambda ordinal: stream)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, _C=inner))
    emulation.reset_counts()
    program(A=Tensor(a[1::2]), B=Tensor(b))
    assert {launch[2] for launch in emulation.launches} == {stream} and not emulation.waits
    df.gpu.synchronize()
    assert b.to_numpy().tolist() == [2, 6, 10, 14]
    cases = {"detach": {"requires_grad": True}, "resolve": {"is_neg": lambda: True}, "qint8": {"dtype": "torch.qint8"}}
    for words, changes in cases.items():
        with pytest.raises(ArgumentError, match=words):
            program(A=Tensor(a[:4], **changes), B=b)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_the_arrays_and_streams_of_pytorch_and_cupy(name):
    if reason := df.gpu.unavailable():
        pytest.skip(reason)
    library, program = pytest.importorskip(name), scale().compile(target="cuda")
    where = {"device": "cuda"} if name == "torch" else {}
    with library.cuda.stream(library.cuda.Stream()) if name == "torch" else library.cuda.Stream(non_blocking=True):
        a, b = (library.zeros(1 << 25, dtype=library.float64, **where) for _ in range(2))
        for _ in range(50):
            a += 1
        program(A=a, B=b)
        assert float((b + 1).sum()) == 101 * (1 << 25)
        square = library.arange(1 << 20, dtype=library.float32, **where).reshape(1024, 1024)
        df.copyto(turned := library.zeros_like(square), square.T)
        assert bool((turned == square.T).all())
        assert library.from_dlpack(to_device(np.arange(4.0))[1:]).tolist() == [1, 2, 3]


def test_running_out_of_memory(gpu):
    sdfg = graph(A=([1], df.float64), T=(["N"], df.float64, {"transient": True}))
    first = sdfg.add_state()
    mapped(first, {"i": "0:N"}, {}, "t = i", {"t": "T[i]"})
    single(sdfg.add_state_after(first), {"t": "T[N - 1]"}, "a = t", {"a": "A[0]"})
    program, a = sdfg.compile(target="cuda", optimize=False), np.zeros(1)
    for size in (2**38, 2**62):
        with pytest.raises(MemoryError, match="'T'"):
            program(A=a, N=size)
    with pytest.raises(MemoryError, match="GPU"):
        to_device(np.broadcast_to(0.0, 2**38))
    program(A=a, N=10)
    assert a == 9


def test_a_full_device(emulation, monkeypatch):
    program = scale().compile(target="cuda")
    monkeypatch.setattr(emulation, "capacity", 1 << 20)
    with pytest.raises(MemoryError, match="GPU"):
        program(A=np.zeros(100_000), B=np.zeros(100_000))


def test_with_several_devices_the_arrays_choose(emulation, monkeypatch):
    monkeypatch.setattr(driver, "_count", lambda: 2)
    a, b, first = to_device(np.ones(3)), np.zeros(3), driver.device(0)
    driver.call("cuCtxPushCurrent", first._context)
    try:
        scale().compile(target="cuda")(A=on_stream(a, 1), B=b)
    finally:
        driver.call("cuCtxPopCurrent")
    assert b.tolist() == [2, 2, 2]
    elsewhere = DeviceArray(a._view._replace(device=mock.Mock(ordinal=1)))
    with pytest.raises(ArgumentError, match="GPUs 0 and 1"):
        scale().compile(target="cuda")(A=elsewhere, B=to_device(b))


def test_the_benchmark_checks_and_prints_every_row(emulation, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("gpu")
    monkeypatch.setattr(benchmark, "CONFIGURATIONS", benchmark.CONFIGURATIONS[3:5])
    monkeypatch.setattr(benchmark, "PERMUTATIONS", benchmark.PERMUTATIONS[:1])
    benchmark.main(["--no-tests", "--megabytes", "0.0625", "--repeats", "1"])
    printed = capsys.readouterr().out
    assert printed.count("## ") == 3 and all(name in printed for name in ("Jacobi", "sum", "chain", "(16, 16)"))


def test_no_memory_is_left_behind(emulation):
    gc.collect()
    df.gpu.synchronize()
    before, program = len(emulation.memory), scale().compile(target="cuda")
    program(A=to_device(np.zeros(8))[::2], B=np.zeros(4))
    capsule = to_device(np.zeros(3)).__dlpack__()
    df.gpu.synchronize()
    assert len(emulation.memory) == before + 1
    del capsule
    df.gpu.synchronize()
    assert len(emulation.memory) == before


def test_calls_from_several_threads(gpu):
    program = scale().compile(target="cuda")

    def doubled(number):
        program(A=np.full(300, float(number)), B=(result := np.zeros(300)))
        return set(result.tolist())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(doubled, range(9))) == [{2 * number} for number in range(9)]


def complaint(setup, **environment):
    """What compiling for a GPU says in a new process."""
    code = f"import dataflow as df\n{setup}\nprint(df.gpu.unavailable())\ndf.copy_graph((4,)).compile(target='cuda')"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | environment
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)
    assert f"UnavailableError: {done.stdout}" in done.stderr
    return done.stdout


def test_it_says_which_part_is_missing():
    assert "dataflow-sdfg[cuda]" in complaint("import sys; sys.modules['cuda.bindings'] = None")
    require_extra()
    if has_real_driver():
        assert "no GPU" in complaint("", CUDA_VISIBLE_DEVICES="")
    else:
        assert "driver is missing" in complaint("")
        assert "no GPU" in complaint("from emulation import emulated\nwith emulated(): pass")


@pytest.mark.parametrize(("attribute", "value", "words"), [(75, 7, "capability 7.0"), (115, 0, "no memory pools")])
def test_a_gpu_that_cannot_run_programs_is_unavailable(emulation, monkeypatch, attribute, value, words):
    assert df.gpu.unavailable() is None
    monkeypatch.setitem(ATTRIBUTES, attribute, value)
    assert words in df.gpu.unavailable()
    with pytest.raises(df.gpu.UnavailableError, match=words):
        driver.Device(0)


def test_a_driver_that_is_older_than_nvrtc_is_told_the_extra_for_it(emulation):
    emulation.version -= 920
    assert "[cuda12]" in df.gpu.unavailable()


def test_the_emulation_fails_without_its_compiler(monkeypatch):
    if has_real_driver():
        pytest.skip("the emulation cannot stand beside a real driver")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(pytest.fail.Exception, match=r"g\+\+"), emulated():
        pass


def test_an_nvrtc_that_another_library_has_loaded_gets_its_builtins():
    require_extra()
    path = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc").abs_path
    code = "import ctypes, sys\nfrom codegen.cuda import driver\nctypes.CDLL(sys.argv[1])\ndriver.nvrtc()\n"
    code += "print(open('/proc/self/maps').read())"
    assert "libnvrtc-builtins.so" in subprocess.check_output([sys.executable, "-c", code, path], text=True)


def test_generating_code_needs_no_nvidia_package():
    code = "import sys, dataflow as df\nunits = df.copy_graph((4,)).generate_code(target='cuda')\n"
    code += "print([unit.language for unit in units], 'cuda.bindings' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['cu', 'c'] False\n"


def test_the_emulation_catches_what_a_device_would_get_wrong(emulation):
    """Each kernel breaks one rule."""
    bodies = {
        "bad access": "data[64] = 1;",
        "undefined behaviour": "*(long long *)(data + 1) = 1;",
        "partial barrier": "if (threadIdx.x) __syncthreads();",
        "partial shuffle": "if (threadIdx.x) data[0] = __shfl_sync(0xffffffffu, 1u, 0);",
    }
    source = "".join(
        f'extern "C" __global__ void df_kernel{n}(int *data) {{ {body} }}\n' for n, body in enumerate(bodies.values())
    )
    device = driver.current_device()
    module, array = device.call("cuModuleLoadData", compiler.image(source, 90)), to_device(np.zeros(64, np.int32))
    parameters = (array.__cuda_array_interface__["data"][0],), (ctypes.c_void_p,)
    for number, words in enumerate(bodies):
        kernel = device.call("cuModuleGetFunction", module, f"df_kernel{number}".encode())
        device.call("cuLaunchKernel", kernel, 1, 1, 1, 64, 1, 1, 0, 1, parameters, 0)
        with pytest.raises(df.gpu.DriverError):
            device.wait_for_all()
        assert words in emulation.complaints.pop()
