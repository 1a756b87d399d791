from functools import partial

import torch


def permute(target, source):
    return partial(torch.from_dlpack(target).copy_, torch.from_dlpack(source))


def compiled(function):
    return lambda *arrays: partial(torch.compile(function, fullgraph=True), *map(torch.from_dlpack, arrays))


@compiled
def jacobi(b, a):
    b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


@compiled
def total(s, a):
    s += a.sum()


@compiled
def chain(z, x, y):
    z.copy_(torch.clamp(2 * x + y, min=1) * torch.exp(-x) + y * y)
