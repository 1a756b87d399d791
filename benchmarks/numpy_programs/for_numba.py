"""The programs that Numba does not take as they are, rewritten for it. It is given all others unchanged."""

import numpy as np
from numba import prange


def game_of_life(board, steps):
    n, m = board.shape
    for _ in range(steps):
        following = np.empty_like(board)
        for i in prange(n):
            up, down = (i + n - 1) % n, (i + 1) % n
            rows = board[up] + board[i] + board[down]
            for j in range(m):
                neighbours = rows[j - 1] + rows[j] + rows[j + 1 - m] - board[i, j]
                following[i, j] = neighbours == 3 or (board[i, j] == 1 and neighbours == 2)
        board = following
    return board


def doitgen(a, c):
    for r in range(a.shape[0]):
        a[r] = a[r] @ c


def correlation(data):
    samples, m = data.shape
    mean = data.sum(axis=0) / samples
    deviation = np.sqrt(((data - mean) ** 2).sum(axis=0) / samples)
    deviation[deviation <= 0.1] = 1.0
    data[:] = (data - mean) / (np.sqrt(samples) * deviation)
    result = np.eye(m, dtype=data.dtype)
    for i in prange(m - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result


def csr_product(row_starts, columns, values, x):
    y = np.empty(row_starts.size - 1, values.dtype)
    for i in prange(row_starts.size - 1):
        first, last = row_starts[i], row_starts[i + 1]
        y[i] = values[first:last] @ x[columns[first:last]]
    return y


def k_means(points, centres, rounds):
    labels = np.zeros(len(points), dtype=np.int64)
    for _ in range(rounds):
        distances = ((points[:, np.newaxis, :] - centres[np.newaxis, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        for k in range(len(centres)):
            members = labels == k
            if members.any():
                centres[k] = points[members].sum(axis=0) / members.sum()
    return labels


def floyd_warshall(path):
    for k in range(path.shape[0]):
        for i in range(path.shape[0]):
            path[i, :] = np.minimum(path[i, :], path[i, k] + path[k, :])


def vertical_advection(tendency, stage, wind, position, rate):
    implicit, explicit = 0.55, 1.0 - 0.55
    upper, right, nz = np.empty_like(tendency), np.empty_like(tendency), tendency.shape[2]
    above = 0.25 * (wind[1:, :, 1] + wind[:-1, :, 1])
    correction = -above * explicit * (stage[:, :, 1] - stage[:, :, 0])
    scale = 1.0 / (rate - above * implicit)
    upper[:, :, 0] = above * implicit * scale
    right[:, :, 0] = (rate * position[:, :, 0] + tendency[:, :, 0] + correction) * scale
    for k in range(1, nz - 1):
        below = -0.25 * (wind[1:, :, k] + wind[:-1, :, k])
        above = 0.25 * (wind[1:, :, k + 1] + wind[:-1, :, k + 1])
        lower = below * implicit
        correction = -explicit * (
            below * (stage[:, :, k - 1] - stage[:, :, k]) + above * (stage[:, :, k + 1] - stage[:, :, k])
        )
        scale = 1.0 / (rate - lower - above * implicit - upper[:, :, k - 1] * lower)
        upper[:, :, k] = above * implicit * scale
        right[:, :, k] = (
            rate * position[:, :, k] + tendency[:, :, k] + correction - right[:, :, k - 1] * lower
        ) * scale
    below = -0.25 * (wind[1:, :, -1] + wind[:-1, :, -1])
    lower = below * implicit
    top = rate * position[:, :, -1] + tendency[:, :, -1] - below * explicit * (stage[:, :, -2] - stage[:, :, -1])
    column = (top - right[:, :, -2] * lower) / (rate - lower - upper[:, :, -2] * lower)
    tendency[:, :, -1] = rate * (column - position[:, :, -1])
    for k in range(nz - 2, -1, -1):
        column = right[:, :, k] - upper[:, :, k] * column
        tendency[:, :, k] = rate * (column - position[:, :, k])


def relu(x):
    return np.maximum(x, np.float32(0))


def softmax(x):
    rows = x.reshape(-1, x.shape[-1])
    result = np.empty_like(rows)
    for i in prange(len(rows)):
        shifted = np.exp(rows[i] - rows[i].max())
        result[i] = shifted / shifted.sum()
    return result.reshape(x.shape)


def perceptron(x, w1, b1, w2, b2, w3, b3):
    return softmax(relu(relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3)


def convolve(images, weights):
    size, _, channels, filters = weights.shape
    height, width = images.shape[1] - size + 1, images.shape[2] - size + 1
    result = np.zeros((images.shape[0], height, width, filters), dtype=np.float32)
    for n in prange(images.shape[0]):
        for i, j, di, dj, c in np.ndindex(height, width, size, size, channels):
            pixel = images[n, i + di, j + dj, c]
            for f in range(filters):
                result[n, i, j, f] += pixel * weights[di, dj, c, f]
    return result


def convolution(images, weights, bias):
    return convolve(images, weights) + bias


def max_pool(x):
    rows = np.maximum(x[:, :-1:2], x[:, 1::2])
    return np.maximum(rows[:, :, :-1:2], rows[:, :, 1::2])


def lenet(images, conv1, bias1, conv2, bias2, w3, b3, w4, b4):
    x = max_pool(relu(convolve(images, conv1) + bias1))
    x = max_pool(relu(convolve(x, conv2) + bias2))
    return softmax(relu(x.reshape(x.shape[0], -1) @ w3 + b3) @ w4 + b4)


def normalise(x):
    count = np.float32(len(x))
    centred = x - x.sum(axis=0) / count
    return centred / np.sqrt((centred * centred).sum(axis=0) / count + np.float32(1e-5))


def residual_block(images, narrow, middle, widen):
    samples, height, width, _ = images.shape
    padded = np.zeros((samples, height + 2, width + 2, narrow.shape[3]), dtype=images.dtype)
    padded[:, 1:-1, 1:-1, :] = convolve(images, narrow)
    x = relu(normalise(convolve(relu(normalise(padded)), middle)))
    return relu(normalise(convolve(x, widen)) + images)


def attention(queries, keys, values):
    result = np.empty_like(values)
    for head in range(len(queries)):
        result[head] = softmax(queries[head] @ keys[head].T / np.float32(queries.shape[-1] ** 0.5)) @ values[head]
    return result


def separations(position):
    x, y, z = position[:, 0:1].copy(), position[:, 1:2].copy(), position[:, 2:3].copy()
    return x.T - x, y.T - y, z.T - z


def accelerations(position, mass, gravity, softening):
    dx, dy, dz = separations(position)
    squares = dx**2 + dy**2 + dz**2 + softening**2
    weights = gravity * np.where(squares > 0, squares**-1.5, squares)
    return np.hstack(((dx * weights) @ mass, (dy * weights) @ mass, (dz * weights) @ mass))


def energies(position, velocity, mass, gravity):
    dx, dy, dz = separations(position)
    distance = np.sqrt(dx**2 + dy**2 + dz**2)
    inverse = np.where(distance > 0, 1.0 / distance, distance)
    return 0.5 * np.sum(mass * velocity**2), gravity * np.sum(np.triu(-(mass * mass.T) * inverse, 1))


def n_body(mass, position, velocity, steps, dt, gravity, softening):
    velocity -= np.sum(mass * velocity, axis=0) / np.sum(mass)
    acceleration = accelerations(position, mass, gravity, softening)
    kinetic, potential = np.empty(steps + 1), np.empty(steps + 1)
    kinetic[0], potential[0] = energies(position, velocity, mass, gravity)
    for i in range(steps):
        velocity += acceleration * dt / 2.0
        position += velocity * dt
        acceleration = accelerations(position, mass, gravity, softening)
        velocity += acceleration * dt / 2.0
        kinetic[i + 1], potential[i + 1] = energies(position, velocity, mass, gravity)
    return kinetic, potential


def mandelbrot(xmin, xmax, ymin, ymax, width, height, most_steps, horizon):
    c = np.linspace(xmin, xmax, width) + np.linspace(ymin, ymax, height).reshape(height, 1) * 1j
    counts = np.zeros(c.shape, dtype=np.int64)
    z = np.zeros(c.shape, dtype=np.complex128)
    for n in range(most_steps):
        for i in prange(height):
            for j in range(width):
                if abs(z[i, j]) < horizon:
                    counts[i, j] = n
                    z[i, j] = z[i, j] ** 2 + c[i, j]
    return z, np.where(counts == most_steps - 1, 0, counts)


def shrinking_mandelbrot(xmin, xmax, ymin, ymax, width, height, most_steps, horizon):
    c = (np.linspace(xmin, xmax, width).reshape(width, 1) + np.linspace(ymin, ymax, height) * 1j).ravel()
    counts, last, z, at = np.zeros(c.size, np.int64), np.zeros_like(c), np.zeros_like(c), np.arange(c.size)
    for n in range(most_steps):
        z = z * z + c
        escaped = np.abs(z) > horizon
        counts[at[escaped]] = n + 1
        last[at[escaped]] = z[escaped]
        z, c, at = z[~escaped], c[~escaped], at[~escaped]
    return last.reshape(width, height).T, counts.reshape(width, height).T


def grid(rows, columns):
    ones = np.ones((rows, columns), np.int64)
    return np.arange(rows).reshape(rows, 1) * ones, np.arange(columns) * ones


def stockham_fft(radix, stages, x, y):
    n = radix**stages
    rows, columns = grid(radix, radix)
    small_transform = np.exp(-2.0j * np.pi * rows * columns / radix)
    y[:] = x
    for stage in range(stages):
        done, left = radix**stage, radix ** (stages - stage - 1)
        digit, position = grid(radix, done)
        twiddles = np.exp(-2.0j * np.pi * digit * position / (done * radix))
        permuted = np.transpose(np.reshape(y, (done, radix, left)), (1, 0, 2)).copy()
        twiddled = permuted.reshape(n) * np.repeat(twiddles.reshape(-1), left)
        y[:] = np.reshape(small_transform @ np.reshape(twiddled, (radix, n // radix)), (n,))


def butterfly_fft(x):
    spectrum = x.reshape(1, -1).astype(np.complex128)
    while spectrum.shape[0] < x.size:
        half = spectrum.shape[1] // 2
        even, odd = spectrum[:, :half], spectrum[:, half:]
        factor = np.exp(-1j * np.pi * np.arange(spectrum.shape[0]) / spectrum.shape[0]).reshape(-1, 1)
        spectrum = np.vstack((even + factor * odd, even - factor * odd))
    return spectrum.ravel()


def radial_histogram(data, radius, bins):
    low, high = radius.min(), radius.max()
    counts, totals = np.zeros(bins), np.zeros(bins)
    for i in range(len(radius)):
        at = min(int((radius[i] - low) / (high - low) * bins), bins - 1)
        counts[at] += 1
        totals[at] += data[i]
    return totals / counts
