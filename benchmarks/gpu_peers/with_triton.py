import torch
import triton
import triton.language as tl


@triton.jit
def _tiled(target, source, n0, n1, n2, t0, t1, t2, s0, s1, s2, B0: tl.constexpr, B1: tl.constexpr, B2: tl.constexpr):
    i = (tl.program_id(2) * B0 + tl.arange(0, B0))[:, None, None]
    j = (tl.program_id(1) * B1 + tl.arange(0, B1))[None, :, None]
    k = (tl.program_id(0) * B2 + tl.arange(0, B2))[None, None, :]
    inside = (i < n0) & (j < n1) & (k < n2)
    tl.store(target + i * t0 + j * t1 + k * t2, tl.load(source + i * s0 + j * s1 + k * s2, mask=inside), mask=inside)


def tiled(target, source, tile):
    """Triton specialises on the strides that are 1, so it knows both orders."""
    target, source = (torch.from_dlpack(array) for array in (target, source))
    missing = 3 - len(tile)
    shape, tile = (1,) * missing + tuple(target.shape), (1,) * missing + tile
    strides = [stride for array in (target, source) for stride in (0,) * missing + array.stride()]
    launch = _tiled[tuple(map(triton.cdiv, shape, tile))[::-1]]
    return lambda: launch(target, source, *shape, *strides, *tile)


@triton.jit
def _jacobi(b, a, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    i = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None]
    j = (tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inside, at = (i > 0) & (i < n - 1) & (j > 0) & (j < n - 1), a + i * n + j
    upright = tl.load(at, mask=inside) + tl.load(at - n, mask=inside) + tl.load(at + n, mask=inside)
    tl.store(b + i * n + j, 0.2 * (upright + tl.load(at - 1, mask=inside) + tl.load(at + 1, mask=inside)), mask=inside)


def jacobi(b, a):
    b, a = map(torch.from_dlpack, (b, a))
    return lambda: _jacobi[triton.cdiv(len(a), 128), triton.cdiv(len(a), 8)](b, a, len(a), 8, 128)


@triton.jit
def _total(s, a, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(s, tl.sum(tl.load(a + at, mask=at < n, other=0.0)), sem="relaxed")


def total(s, a):
    s, a = map(torch.from_dlpack, (s, a))
    return lambda: _total[(triton.cdiv(len(a), 8192),)](s, a, len(a), 8192, num_warps=8)


@triton.jit
def _chain(z, xs, ys, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y = tl.load(xs + at, mask=at < n), tl.load(ys + at, mask=at < n)
    tl.store(z + at, tl.maximum(2 * x + y, 1.0) * tl.exp(-x) + y * y, mask=at < n)


def chain(z, x, y):
    z, x, y = map(torch.from_dlpack, (z, x, y))
    return lambda: _chain[(triton.cdiv(len(z), 1024),)](z, x, y, len(z), 1024)
