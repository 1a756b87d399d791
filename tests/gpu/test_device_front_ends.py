"""Kernels, sparse operations and NumPy functions on a GPU; and the CUDA of every sample."""

# ruff: noqa: F811 - fixtures are imported
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from emulation import emulation, gpu, require_extra  # noqa: F401

import dataflow as df
import dataflow.lang as ti
from codegen.cuda import driver
from dataflow import sparse
from dataflow.gpu import to_device

SAMPLES = sorted((Path(__file__).parents[2] / "samples").glob("*.py"))
rng = np.random.default_rng(3)


@pytest.fixture
def kernels(gpu):
    ti.init(arch=ti.gpu)
    yield gpu
    ti.reset()


def test_dense_fields_stay_on_the_device(kernels):
    x, v, total = ti.field(ti.f32, (40, 50)), ti.Vector.field(2, ti.f32, (40, 50)), ti.field(ti.f32, ())

    @ti.kernel
    def step(by: ti.f32):
        for i, j in x:
            v[i, j] += ti.Vector([x[i, j], by]) * 2
        for i, j in ti.ndrange((1, 40), 50):
            total[None] += v[i, j].dot(v[i - 1, j])

    x.from_numpy(start := rng.random((40, 50), np.float32))
    step(0.5)
    moved = kernels and (kernels.uploaded, kernels.downloaded)
    step(0.5)
    assert not kernels or (kernels.launches and (kernels.uploaded, kernels.downloaded) == moved)
    once = np.stack([2 * start, np.ones_like(start)], axis=-1)
    np.testing.assert_allclose(v.to_numpy(), 2 * once)
    assert total[None] == pytest.approx(5 * (once[1:] * once[:-1]).sum(), rel=1e-4)


def test_a_kernel_with_variables_arrays_a_result_and_random_numbers(kernels):
    noise = ti.field(ti.f32, 2000)

    @ti.kernel
    def count(numbers: ti.ext_arr(), n: ti.i32) -> ti.i32:
        steps = 0
        for i in range(n):
            k = numbers[i]
            while k != 1:
                k = k // 2 if k % 2 == 0 else 3 * k + 1
                steps += 1
            numbers[i] = -i
        for i in noise:
            noise[i] = ti.random()
        return steps

    for numbers in (np.arange(1, 11, dtype=np.int32), to_device(np.arange(1, 11, dtype=np.int32))):
        assert count(numbers, 10) == 67
        assert np.asarray(numbers).tolist() == list(range(0, -10, -1))
    assert 0.45 < noise.to_numpy().mean() < 0.55 and len(set(noise.to_numpy())) > 1990
    with pytest.raises(IndexError):
        count(np.ones(3, np.int32), 4)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_a_sparse_matrix_times_a_vector(gpu, format):
    a, v = scipy.sparse.random_array((90, 80), density=0.3, format=format, random_state=rng), rng.random(80)
    product = sparse.generic("out[i] += a[i, j] * v[j]", target="cuda")
    for out in (np.ones(90), to_device(np.ones(90))):
        product(out=out, a=a, v=v)
        np.testing.assert_allclose(np.asarray(out), 1 + a @ v)
    assert not gpu or (gpu.launches and all(block != (1, 1, 1) for _, block, _ in gpu.launches))


@pytest.mark.parametrize("order", [None, ("r", "p")])
def test_a_sparse_convolution(gpu, order):
    x, f = rng.random(99) * (rng.random(99) < 0.3), rng.random(3)
    convolve = sparse.generic("out[p] += x[p + r] * f[r]", order=order, target="cuda")
    convolve(out=(out := np.zeros(97)), x=sparse.from_dense(x, ["compressed"]), f=f)
    np.testing.assert_allclose(out, np.correlate(x, f))


def normalised(a, b):
    c = np.exp(a - a.max(axis=1, keepdims=True))
    return c / c.sum(axis=1, keepdims=True) @ b, c.sum()


def relaxed(a, b):
    total = 0.0
    for _ in range(3):
        a[1:-1] = 0.5 * (a[2:] + a[:-2])
        for i in range(b.shape[0]):
            total += b[i, 0] * a[0, 0]
    return a[a > 0.5], total


def ordered(a, b):
    return np.sort(a, 0), np.argsort(b), np.linalg.det(a[:33]), np.linalg.solve(a[:33], b)


@pytest.mark.parametrize("function", [normalised, relaxed, ordered])
def test_numpy_functions(gpu, function):
    a, b = rng.random((40, 33)), rng.random((33, 35))
    found, expected = df.jit(function, target="cuda")(changed := a.copy(), b), function(a, b)
    for left, right in zip((*found, changed), (*expected, a), strict=True):
        np.testing.assert_allclose(left, right)


def arranged(a, b, flag):
    a[1:] += b[:-1]
    if flag > a[0, 0]:
        return a, a[::2, 1], (a * b).T, a.sum()
    return b, b[0], a - b, b.max()


def test_a_numpy_function_uses_device_arrays_in_place(gpu):
    function = df.jit(arranged, target="cuda")
    for shape, flag in [((5, 40), 9.0), ((5, 40), 9.0), ((7, 3), -1.0)]:
        a, b = rng.random(shape), rng.random(shape)
        x, y = to_device(a), to_device(b)
        uploaded = gpu and gpu.uploaded
        found, expected = function(x, b=y, flag=flag), arranged(a, b, flag)
        assert not gpu or gpu.uploaded == uploaded
        assert found[0] is (x if flag > 0 else y) and type(found[1]) is type(found[2]) is df.gpu.DeviceArray
        for left, right in zip(found, expected, strict=True):
            np.testing.assert_allclose(np.asarray(left), right)
    x, expected = to_device(a), arranged(a, b, 9.0)[2]
    np.testing.assert_allclose(function(x, b, 9.0)[2].to_numpy(), expected)
    with pytest.raises(NotImplementedError, match="overlaps another argument on the GPU"):
        function(x[1:], x[:-1], 1.0)


def test_a_view_of_another_librarys_array_outlives_its_stream(gpu):
    stream, a = int(driver.current_device().call("cuStreamCreate", 1)), to_device(np.ones((4, 3)))
    foreign = type("Foreign", (), {"__cuda_array_interface__": a.__cuda_array_interface__ | {"stream": stream}})()
    same, column, *_ = df.jit(arranged, target="cuda")(foreign, np.ones((4, 3)), 9.0)
    assert same is foreign and column.__cuda_array_interface__["stream"] == 1 and column.to_numpy().tolist() == [1, 2]


_RUN_SAMPLE = """
import runpy, sys
from codegen.cuda import compiler
from dataflow.gpu import UnsupportedError
from dataflow.gpu.target import CUDA
from dataflow.runtime import build

def also_for_a_gpu(program, target, **options):
    try:
        code = generated(program, CUDA, **options).code
        print("cubin", len(compiler.compiled(code, "sm_90")), file=sys.stderr)
    except UnsupportedError as error:
        assert "sparse field" in str(error), error
        print("refused", file=sys.stderr)
    return generated(program, target, **options)

generated, build.generated, sys.argv = build.generated, also_for_a_gpu, sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_nvrtc_compiles_every_program_of_a_sample(sample, tmp_path):
    require_extra()
    command = [sys.executable, "-c", _RUN_SAMPLE, sample]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "cubin" in done.stderr or "refused" in done.stderr
