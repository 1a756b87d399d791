"""The functions that DaCe does not take as they are, rewritten for it. Each stands in for the one of its name."""

import dace
import numpy as np

from numpy_programs.networks import max_pool, relu


def gemver(alpha, beta, a, u1, v1, u2, v2, w, x, y, z):
    a += np.multiply.outer(u1, v1) + np.multiply.outer(u2, v2)
    x += beta * y @ a + z
    w += alpha * a @ x


def doitgen(a, c):
    for r in range(a.shape[0]):
        a[r, :, :] = a[r] @ c


def correlation(data):
    samples, m = data.shape
    data -= np.mean(data, axis=0)
    deviation = np.sqrt(np.mean(data * data, axis=0))
    deviation[deviation <= 0.1] = 1.0
    data /= samples**0.5 * deviation
    result = np.zeros((m, m), dtype=data.dtype)
    for i in range(m):
        result[i, i] = 1.0
    for i in range(m - 1):
        result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
        result[i + 1 :, i] = result[i, i + 1 :]
    return result


def covariance(data):
    centred = data - np.mean(data, axis=0)
    return np.transpose(centred) @ centred / (data.shape[0] - 1)


def durbin(r):
    y = np.empty_like(r)
    y[0] = -r[0]
    alpha = -r[0]
    beta = 1.0
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def library_cholesky(a):
    lower = np.linalg.cholesky(a)
    for i in dace.map[0 : a.shape[0]]:
        a[i, : i + 1] = lower[i, : i + 1]


def contour_integral(blocks, probe, points):
    degree, n = blocks.shape[0] - 1, blocks.shape[1]
    zeroth, first = np.zeros_like(probe), np.zeros_like(probe)
    for at in range(points.shape[0]):
        z = points[at]
        matrix = np.zeros((n, n), dtype=np.complex128)
        for k in range(degree + 1):
            matrix += np.power(z, degree / 2 - k) * blocks[k]
        x = np.linalg.solve(matrix, probe)
        if np.absolute(z) < 1.0:
            x[:] = -x
        zeroth += x
        first += z * x
    return zeroth, first


def game_of_life(board, steps):
    n, m = board.shape
    now = np.copy(board)
    for _ in range(steps):
        old = np.copy(now)
        for i, j in dace.map[0:n, 0:m]:
            above = old[(i + n - 1) % n, (j + m - 1) % m] + old[(i + n - 1) % n, j] + old[(i + n - 1) % n, (j + 1) % m]
            below = old[(i + 1) % n, (j + m - 1) % m] + old[(i + 1) % n, j] + old[(i + 1) % n, (j + 1) % m]
            count = above + below + old[i, (j + m - 1) % m] + old[i, (j + 1) % m]
            now[i, j] = (count == 3) | ((old[i, j] == 1) & (count == 2))
    return now


def softmax(x):
    kept = np.reshape(np.max(x, axis=3), (x.shape[0], x.shape[1], x.shape[2], 1))
    shifted = np.exp(x - kept)
    return shifted / np.reshape(np.sum(shifted, axis=3), (x.shape[0], x.shape[1], x.shape[2], 1))


def softmax_of_rows(x):
    shifted = np.exp(x - np.reshape(np.max(x, axis=1), (x.shape[0], 1)))
    return shifted / np.reshape(np.sum(shifted, axis=1), (x.shape[0], 1))


def perceptron(x, w1, b1, w2, b2, w3, b3):
    return softmax_of_rows(relu(relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3)


def convolve(images, weights):
    size = weights.shape[0]
    height, width = images.shape[1] - size + 1, images.shape[2] - size + 1
    result = np.zeros((images.shape[0], height, width, weights.shape[3]), dtype=np.float32)
    for n, i, j in dace.map[0 : images.shape[0], 0:height, 0:width]:
        for di in range(size):
            for dj in range(size):
                for c in range(weights.shape[2]):
                    result[n, i, j, :] = result[n, i, j, :] + images[n, i + di, j + dj, c] * weights[di, dj, c, :]
    return result


def lenet(images, conv1, bias1, conv2, bias2, w3, b3, w4, b4):
    first = max_pool(relu(convolve(images, conv1) + bias1))
    second = max_pool(relu(convolve(first, conv2) + bias2))
    return softmax_of_rows(relu(np.reshape(second, (images.shape[0], w3.shape[0])) @ w3 + b3) @ w4 + b4)


def normalise(x):
    centred = x - np.mean(x, axis=0)
    return centred / np.sqrt(np.mean(centred * centred, axis=0) + np.float32(1e-5))


def residual_block(images, narrow, middle, widen):
    samples, height, width, _ = images.shape
    padded = np.zeros((samples, height + 2, width + 2, narrow.shape[3]), dtype=images.dtype)
    padded[:, 1:-1, 1:-1, :] = convolve(images, narrow)
    inner = relu(normalise(convolve(relu(normalise(padded)), middle)))
    return relu(normalise(convolve(inner, widen)) + images)


def attention(queries, keys, values):
    result = np.empty_like(values)
    for head in range(queries.shape[0]):
        scores = queries[head] @ np.transpose(keys[head]) / np.float32(queries.shape[2] ** 0.5)
        result[head] = softmax_of_rows(scores) @ values[head]
    return result


def accelerations(position, mass, gravity, softening):
    dx = np.add.outer(-position[:, 0], position[:, 0])
    dy = np.add.outer(-position[:, 1], position[:, 1])
    dz = np.add.outer(-position[:, 2], position[:, 2])
    squares = dx**2 + dy**2 + dz**2 + softening**2
    weights = gravity * np.where(squares > 0, squares**-1.5, squares)
    result = np.empty_like(position)
    result[:, 0:1] = (dx * weights) @ mass
    result[:, 1:2] = (dy * weights) @ mass
    result[:, 2:3] = (dz * weights) @ mass
    return result


def potential_energy(position, mass, gravity):
    total = 0.0
    for i in range(position.shape[0]):
        for j in range(i + 1, position.shape[0]):
            total -= mass[i, 0] * mass[j, 0] / np.sqrt(np.sum((position[i] - position[j]) ** 2))
    return gravity * total


def n_body(mass, position, velocity, steps, dt, gravity, softening):
    velocity -= np.sum(mass * velocity, axis=0) / np.sum(mass)
    acceleration = accelerations(position, mass, gravity, softening)
    kinetic, potential = np.empty(steps + 1, np.float64), np.empty(steps + 1, np.float64)
    kinetic[0] = 0.5 * np.sum(mass * velocity**2)
    potential[0] = potential_energy(position, mass, gravity)
    for i in range(steps):
        velocity += acceleration * dt / 2.0
        position += velocity * dt
        acceleration[:] = accelerations(position, mass, gravity, softening)
        velocity += acceleration * dt / 2.0
        kinetic[i + 1] = 0.5 * np.sum(mass * velocity**2)
        potential[i + 1] = potential_energy(position, mass, gravity)
    return kinetic, potential


def mandelbrot(xmin, xmax, ymin, ymax, width, height, most_steps, horizon):
    c = np.empty((height, width), dtype=np.complex128)
    for i, j in dace.map[0:height, 0:width]:
        c[i, j] = xmin + j * ((xmax - xmin) / (width - 1)) + (ymin + i * ((ymax - ymin) / (height - 1))) * 1j
    counts = np.zeros((height, width), dtype=np.int64)
    z = np.zeros((height, width), dtype=np.complex128)
    for n in range(most_steps):
        inside = np.less(np.absolute(z), horizon)
        counts[inside] = n
        z[:] = np.where(inside, z * z + c, z)
    counts[counts == most_steps - 1] = 0
    return z, counts


def clipped_blend(first, second, a, b, c):
    return np.minimum(np.maximum(first, 2), 10) * a + second * b + c


def crc16(data, polynomial):
    crc = 0xFFFF
    for at in range(data.shape[0]):
        bits = np.int64(data[at])
        for _ in range(8):
            if (crc ^ bits) & 1:
                crc = (crc >> 1) ^ polynomial
            else:
                crc >>= 1
            bits >>= 1
    crc = ~crc & 0xFFFF
    return ((crc << 8) | (crc >> 8)) & 0xFFFF


def radial_histogram(data, radius, bins):
    low, high = np.min(radius), np.max(radius)
    counts, totals = np.zeros((bins,), np.float64), np.zeros((bins,), np.float64)
    for i in range(radius.shape[0]):
        at = min(np.int64((radius[i] - low) / (high - low) * bins), bins - 1)
        counts[at] += 1
        totals[at] += data[i]
    return totals / counts


def radial_means(data, radius, bins):
    largest = np.max(radius)
    means = np.zeros((bins,), dtype=np.float64)
    for i in range(bins):
        ring = np.logical_and(largest * i / bins <= radius, radius < largest * (i + 1) / bins)
        means[i] = np.sum(data * ring) / np.sum(ring * 1.0)
    return means
