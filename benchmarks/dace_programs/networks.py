"""Layers of neural networks."""

import dace
import numpy as np

from dace_programs.registry import inputs_of

B, H, W, CI, CO, D, C = map(dace.symbol, ["B", "H", "W", "CI", "CO", "D", "C"])


@dace.program
def convolution(
    image: dace.float32[B, H + 2, W + 2, CI],
    weights: dace.float32[3, 3, CI, CO],
    pooled: dace.float32[B, H // 2, W // 2, CO],
):
    """A convolution with np.newaxis and a sum over three axes, then max pooling."""
    out = np.empty((B, H, W, CO), dtype=np.float32)
    for i in range(H):
        for j in range(W):
            out[:, i, j, :] = np.sum(
                image[:, i : i + 3, j : j + 3, :, np.newaxis] * weights[np.newaxis, :, :, :], axis=(1, 2, 3)
            )
    for i in range(H // 2):
        for j in range(W // 2):
            pooled[:, i, j, :] = np.max(out[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2))


@inputs_of(convolution, small=(2, 4, 6, 2, 3), large=(8, 40, 40, 8, 32))
def _inputs(rng, b, h, w, ci, co):
    return {
        "image": rng.random((b, h + 2, w + 2, ci), dtype=np.float32),
        "weights": rng.random((3, 3, ci, co), dtype=np.float32),
        "pooled": np.zeros((b, h // 2, w // 2, co), np.float32),
        "B": b,
        "H": h,
        "W": w,
        "CI": ci,
        "CO": co,
    }


@dace.program
def relu(x):
    return np.maximum(x, 0)


@dace.program
def softmax(x: dace.float32[B, C]):
    e = np.exp(x - np.maximum.reduce(x, axis=-1, keepdims=True))
    return e / np.add.reduce(e, axis=-1, keepdims=True)


@dace.program
def perceptron(
    x: dace.float32[B, D], w1: dace.float32[D, H], b1: dace.float32[H], w2: dace.float32[H, C], b2: dace.float32[C]
):
    """Two dense layers and a softmax, with helper programs."""
    hidden = relu(x @ w1 + b1)
    return softmax(hidden @ w2 + b2)


@inputs_of(perceptron, small=(4, 7, 9, 5), large=(1024, 800, 1200, 300))
def _inputs(rng, b, d, h, c):
    shapes = {"x": (b, d), "w1": (d, h), "b1": h, "w2": (h, c), "b2": c}
    return dict({k: rng.random(s, dtype=np.float32) - 0.5 for k, s in shapes.items()}, B=b, D=d, H=h, C=c)
