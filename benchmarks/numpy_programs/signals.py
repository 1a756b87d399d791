"""Transforms, filters, histograms and a checksum."""

import numpy as np

from numpy_programs.registry import inputs_of


def crc16(data, polynomial=0x8408):
    crc = 0xFFFF
    for byte in data:
        bits = int(byte)
        for _ in range(8):
            if (crc ^ bits) & 1:
                crc = (crc >> 1) ^ polynomial
            else:
                crc >>= 1
            bits >>= 1
    crc = ~crc & 0xFFFF
    return ((crc << 8) | (crc >> 8)) & 0xFFFF


@inputs_of(crc16, full=(130_000,), tiny=(9,), tolerance=0)
def _(rng, n):
    return rng.integers(0, 256, n, np.uint8), 0x8408


def stockham_fft(radix, stages, x, y):
    """The transform of `radix ** stages` points, as a transposition, twiddle factors and a product in each stage."""
    n = radix**stages
    rows, columns = np.mgrid[0:radix, 0:radix]
    small_transform = np.exp(-2.0j * np.pi * rows * columns / radix)
    y[:] = x
    for stage in range(stages):
        done, left = radix**stage, radix ** (stages - stage - 1)
        permuted = np.transpose(np.reshape(y, (done, radix, left)), axes=(1, 0, 2))
        digit, position = np.mgrid[0:radix, 0:done]
        twiddles = np.exp(-2.0j * np.pi * digit * position / (done * radix))
        twiddled = np.reshape(permuted, (n,)) * np.repeat(twiddles.reshape(-1), left)
        y[:] = np.reshape(small_transform @ np.reshape(twiddled, (radix, n // radix)), (n,))


@inputs_of(stockham_fft, full=(2, 19), tiny=(3, 3))
def _(rng, radix, stages):
    n = radix**stages
    return radix, stages, rng.random(n) + 1j * rng.random(n), np.zeros(n, complex)


def butterfly_fft(x):
    """Cooley and Tukey's transform, with all the butterflies of a stage at once."""
    spectrum = x.reshape(1, -1).astype(np.complex128)
    while spectrum.shape[0] < x.size:
        half = spectrum.shape[1] // 2
        even, odd = spectrum[:, :half], spectrum[:, half:]
        factor = np.exp(-1j * np.pi * np.arange(spectrum.shape[0]) / spectrum.shape[0])[:, None]
        spectrum = np.vstack([even + factor * odd, even - factor * odd])
    return spectrum.ravel()


@inputs_of(butterfly_fft, full=(19,), tiny=(4,))
def _(rng, stages):
    return (rng.random(2**stages),)


def radial_histogram(data, radius, bins):
    counts = np.histogram(radius, bins)[0]
    totals = np.histogram(radius, bins, weights=data)[0]
    return totals / counts


@inputs_of(radial_histogram, full=(5_000_000, 1000), tiny=(60, 4))
def _(rng, n, bins):
    return rng.random(n), rng.random(n), bins


def radial_means(data, radius, bins):
    largest = radius.max()
    means = np.zeros(bins, dtype=np.float64)
    for i in range(bins):
        ring = np.logical_and(largest * i / bins <= radius, radius < largest * (i + 1) / bins)
        means[i] = data[ring].mean()
    return means


@inputs_of(radial_means, full=(300_000, 500), tiny=(60, 4))
def _(rng, n, bins):
    return rng.random(n), rng.random(n), bins


def deriche(alpha, image):
    """A recursive smoothing filter, run forwards and backwards along each axis."""
    decay = np.exp(-alpha)
    gain = (1.0 - decay) ** 2 / (1.0 + 2.0 * alpha * decay - decay**2)
    a1, a2, a3, a4 = gain, gain * decay * (alpha - 1.0), gain * decay * (alpha + 1.0), -gain * decay**2
    b1, b2 = 2.0 * decay, -(decay**2)

    forward, backward = np.zeros_like(image), np.zeros_like(image)
    for j in range(2, image.shape[1]):
        forward[:, j] = a1 * image[:, j] + a2 * image[:, j - 1] + b1 * forward[:, j - 1] + b2 * forward[:, j - 2]
    for j in range(image.shape[1] - 3, -1, -1):
        backward[:, j] = a3 * image[:, j + 1] + a4 * image[:, j + 2] + b1 * backward[:, j + 1] + b2 * backward[:, j + 2]
    result = forward + backward

    forward[:2, :] = 0.0
    backward[-2:, :] = 0.0
    for i in range(2, image.shape[0]):
        forward[i] = a1 * result[i] + a2 * result[i - 1] + b1 * forward[i - 1] + b2 * forward[i - 2]
    for i in range(image.shape[0] - 3, -1, -1):
        backward[i] = a3 * result[i + 1] + a4 * result[i + 2] + b1 * backward[i + 1] + b2 * backward[i + 2]
    result[:] = forward + backward
    return result


@inputs_of(deriche, full=(1500, 1200), tiny=(7, 9))
def _(rng, height, width):
    return 0.25, rng.random((height, width))
