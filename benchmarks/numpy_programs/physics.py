"""Particles, fractals, and formulas applied to every element."""

import numpy as np

from numpy_programs.registry import inputs_of


def separations(position):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    return x.T - x, y.T - y, z.T - z


def accelerations(position, mass, gravity, softening):
    dx, dy, dz = separations(position)
    inverse_cube = dx**2 + dy**2 + dz**2 + softening**2
    inverse_cube[inverse_cube > 0] = inverse_cube[inverse_cube > 0] ** (-1.5)
    ax = gravity * (dx * inverse_cube) @ mass
    ay = gravity * (dy * inverse_cube) @ mass
    az = gravity * (dz * inverse_cube) @ mass
    return np.hstack((ax, ay, az))


def energies(position, velocity, mass, gravity):
    dx, dy, dz = separations(position)
    inverse = np.sqrt(dx**2 + dy**2 + dz**2)
    inverse[inverse > 0] = 1.0 / inverse[inverse > 0]
    return 0.5 * np.sum(mass * velocity**2), gravity * np.sum(np.triu(-(mass * mass.T) * inverse, 1))


def n_body(mass, position, velocity, steps, dt, gravity, softening):
    velocity -= np.mean(mass * velocity, axis=0) / np.mean(mass)
    acceleration = accelerations(position, mass, gravity, softening)
    kinetic, potential = np.ndarray(steps + 1), np.ndarray(steps + 1)
    kinetic[0], potential[0] = energies(position, velocity, mass, gravity)
    for i in range(steps):
        velocity += acceleration * dt / 2.0
        position += velocity * dt
        acceleration = accelerations(position, mass, gravity, softening)
        velocity += acceleration * dt / 2.0
        kinetic[i + 1], potential[i + 1] = energies(position, velocity, mass, gravity)
    return kinetic, potential


@inputs_of(n_body, full=(180, 100), tiny=(6, 3), tolerance=1e-7)
def _(rng, n, steps):
    return np.full((n, 1), 20 / n), rng.standard_normal((n, 3)), rng.standard_normal((n, 3)), steps, 0.005, 1.0, 0.1


def mandelbrot(xmin, xmax, ymin, ymax, width, height, most_steps, horizon):
    x = np.linspace(xmin, xmax, width)
    y = np.linspace(ymin, ymax, height)
    c = x + y[:, None] * 1j
    counts = np.zeros(c.shape, dtype=np.int64)
    z = np.zeros(c.shape, dtype=np.complex128)
    for n in range(most_steps):
        inside = np.less(abs(z), horizon)
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    counts[counts == most_steps - 1] = 0
    return z, counts


@inputs_of(mandelbrot, full=(600, 500, 60), tiny=(9, 7, 8), tolerance=1e-4)
def _(rng, width, height, steps):
    return -1.9, 0.6, -1.2, 1.25, width, height, steps, 2.0


def shrinking_mandelbrot(xmin, xmax, ymin, ymax, width, height, most_steps, horizon):
    """Drops each point from the arrays once it has escaped."""
    xi, yi = np.mgrid[0:width, 0:height]
    c = np.linspace(xmin, xmax, width)[xi] + np.linspace(ymin, ymax, height)[yi] * 1j
    counts = np.zeros(c.shape, dtype=np.int64)
    last = np.zeros(c.shape, dtype=np.complex128)
    xi, yi, c = xi.ravel(), yi.ravel(), c.ravel()
    z = np.zeros(c.shape, np.complex128)
    for n in range(most_steps):
        if not len(z):
            break
        np.multiply(z, z, z)
        np.add(z, c, z)
        escaped = abs(z) > horizon
        counts[xi[escaped], yi[escaped]] = n + 1
        last[xi[escaped], yi[escaped]] = z[escaped]
        np.logical_not(escaped, escaped)
        z, c = z[escaped], c[escaped]
        xi, yi = xi[escaped], yi[escaped]
    return last.T, counts.T


@inputs_of(shrinking_mandelbrot, full=(600, 600, 60), tiny=(9, 7, 8), tolerance=1e-4)
def _(rng, width, height, steps):
    return -1.9, 0.6, -1.2, 1.25, width, height, steps, 2.0


def great_circle(latitude1, longitude1, latitude2, longitude2):
    haversine = (
        np.sin((latitude2 - latitude1) / 2) ** 2
        + np.cos(latitude1) * np.cos(latitude2) * np.sin((longitude2 - longitude1) / 2) ** 2
    )
    return 2 * np.arctan2(np.sqrt(haversine), np.sqrt(1 - haversine))


@inputs_of(great_circle, full=(1_600_000,), tiny=(9,))
def _(rng, n):
    return tuple(rng.random(n) for _ in range(4))


def clipped_blend(first, second, a, b, c):
    return np.clip(first, 2, 10) * a + second * b + c


@inputs_of(clipped_blend, full=(3200,), tiny=(5,))
def _(rng, n):
    return rng.integers(0, 1000, (n, n)), rng.integers(0, 1000, (n, n)), np.int64(4), np.int64(3), np.int64(9)


def shift_by_trace(a):
    trace = 0.0
    for i in range(a.shape[0]):
        trace += np.tanh(a[i, i])
    return a + trace


@inputs_of(shift_by_trace, full=(6000,), tiny=(5,))
def _(rng, n):
    return (rng.random((n, n)),)


def self_energy(neighbours, coupling, green, phonon, sigma):
    """Scattering of electrons off phonons: very many products of very small complex matrices."""
    for energy in range(green.shape[0]):
        for frequency in range(phonon.shape[0]):
            for atom in range(neighbours.shape[0]):
                for b in range(neighbours.shape[1]):
                    for i in range(3):
                        for j in range(3):
                            if energy - frequency >= 0:
                                left = green[energy - frequency, neighbours[atom, b]] @ coupling[atom, b, i]
                                right = coupling[atom, b, j] * phonon[frequency, atom, b, i, j]
                                sigma[energy, atom] += left @ right


@inputs_of(self_energy, full=(16, 4, 16, 4, 4), tiny=(3, 2, 3, 2, 2))
def _(rng, energies, frequencies, atoms, bonds, orbitals):
    block = (orbitals, orbitals)
    shapes = (atoms, bonds, 3, *block), (energies, atoms, *block), (frequencies, atoms, bonds, 3, 3)
    arrays = (rng.random(shape) + 1j * rng.random(shape) for shape in shapes)
    return rng.integers(0, atoms, (atoms, bonds), np.int32), *arrays, np.zeros((energies, atoms, *block), complex)
