"""Layers of neural networks, in single precision. Images are indexed by sample, row, column and channel."""

import numpy as np

from numpy_programs.registry import inputs_of


def _normal(rng, *shapes):
    return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


def _weights(rng, *shapes):
    return tuple(array / np.float32(np.sqrt(array.size / array.shape[-1])) for array in _normal(rng, *shapes))


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    shifted = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return shifted / np.sum(shifted, axis=-1, keepdims=True)


@inputs_of(softmax, full=(16, 8, 384), tiny=(2, 3, 5), tolerance=1e-5)
def _(rng, samples, heads, length):
    return _normal(rng, (samples, heads, length, length))


def perceptron(x, w1, b1, w2, b2, w3, b3):
    x = relu(x @ w1 + b1)
    x = relu(x @ w2 + b2)
    return softmax(x @ w3 + b3)


@inputs_of(perceptron, full=(512, 3000, 3000, 1000), tiny=(4, 5, 6, 7), tolerance=1e-4)
def _(rng, samples, inputs, hidden, classes):
    shapes = (inputs, hidden), (hidden,), (hidden, hidden), (hidden,), (hidden, classes), (classes,)
    return *_normal(rng, (samples, inputs)), *_weights(rng, *shapes)


def convolve(images, weights):
    size = weights.shape[0]
    height, width = images.shape[1] - size + 1, images.shape[2] - size + 1
    result = np.empty((images.shape[0], height, width, weights.shape[3]), dtype=np.float32)
    for i in range(height):
        for j in range(width):
            window = images[:, i : i + size, j : j + size, :, np.newaxis]
            result[:, i, j, :] = np.sum(window * weights[np.newaxis], axis=(1, 2, 3))
    return result


def convolution(images, weights, bias):
    return convolve(images, weights) + bias


@inputs_of(convolution, full=(8, 56, 5, 3, 16), tiny=(2, 6, 3, 2, 4), tolerance=1e-5)
def _(rng, samples, n, size, channels, filters):
    return _normal(rng, (samples, n, n, channels), (size, size, channels, filters), (filters,))


def max_pool(x):
    result = np.empty([x.shape[0], x.shape[1] // 2, x.shape[2] // 2, x.shape[3]], dtype=x.dtype)
    for i in range(x.shape[1] // 2):
        for j in range(x.shape[2] // 2):
            result[:, i, j, :] = np.max(x[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2))
    return result


def lenet(images, conv1, bias1, conv2, bias2, w3, b3, w4, b4):
    x = max_pool(relu(convolve(images, conv1) + bias1))
    x = max_pool(relu(convolve(x, conv2) + bias2))
    x = relu(x.reshape(x.shape[0], -1) @ w3 + b3)
    return softmax(x @ w4 + b4)


@inputs_of(lenet, full=(100, 28), tiny=(2, 16), tolerance=1e-4)
def _(rng, samples, n):
    features = 16 * (((n - 4) // 2 - 4) // 2) ** 2
    shapes = (5, 5, 1, 6), (6,), (5, 5, 6, 16), (16,), (features, 120), (120,), (120, 10), (10,)
    return *_normal(rng, (samples, n, n, 1)), *_weights(rng, *shapes)


def normalise(x, epsilon=1e-5):
    return (x - np.mean(x, axis=0, keepdims=True)) / np.sqrt(np.var(x, axis=0, keepdims=True) + epsilon)


def residual_block(images, narrow, middle, widen):
    samples, height, width, _ = images.shape
    padded = np.zeros((samples, height + 2, width + 2, narrow.shape[3]), dtype=images.dtype)
    padded[:, 1:-1, 1:-1, :] = convolve(images, narrow)
    x = relu(normalise(padded))
    x = relu(normalise(convolve(x, middle)))
    return relu(normalise(convolve(x, widen)) + images)


@inputs_of(residual_block, full=(8, 24, 128, 32), tiny=(5, 3, 6, 2), tolerance=1e-4)
def _(rng, samples, n, wide, narrow):
    shapes = (1, 1, wide, narrow), (3, 3, narrow, narrow), (1, 1, narrow, wide)
    return *_normal(rng, (samples, n, n, wide)), *_weights(rng, *shapes)


def attention(queries, keys, values):
    scores = np.einsum("hqd,hkd->hqk", queries, keys) / queries.shape[-1] ** 0.5
    return softmax(scores) @ values


@inputs_of(attention, full=(12, 640, 64), tiny=(2, 5, 4), tolerance=1e-4)
def _(rng, heads, length, depth):
    return _normal(rng, *[(heads, length, depth)] * 3)
