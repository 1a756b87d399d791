"""Stencils of weather models, and flows in two dimensions."""

import numpy as np

from numpy_programs.registry import inputs_of

IMPLICIT_WEIGHT = 0.55
EXPLICIT_WEIGHT = 1.0 - IMPLICIT_WEIGHT


def horizontal_diffusion(field, result, coefficient):
    """Fourth-order diffusion with a flux limiter. The field has a halo of two points."""
    nx, ny = result.shape[0], result.shape[1]
    laplacian = 4.0 * field[1 : nx + 3, 1 : ny + 3, :] - (
        field[2 : nx + 4, 1 : ny + 3, :]
        + field[0 : nx + 2, 1 : ny + 3, :]
        + field[1 : nx + 3, 2 : ny + 4, :]
        + field[1 : nx + 3, 0 : ny + 2, :]
    )
    along_x = laplacian[1:, 1:-1] - laplacian[:-1, 1:-1]
    flux_x = np.where(along_x * (field[2:-1, 2:-2] - field[1:-2, 2:-2]) > 0, 0, along_x)
    along_y = laplacian[1:-1, 1:] - laplacian[1:-1, :-1]
    flux_y = np.where(along_y * (field[2:-2, 2:-1] - field[2:-2, 1:-2]) > 0, 0, along_y)
    result[:] = field[2:-2, 2:-2] - coefficient * (flux_x[1:] - flux_x[:-1] + flux_y[:, 1:] - flux_y[:, :-1])


@inputs_of(horizontal_diffusion, full=(180, 180, 120), tiny=(5, 6, 4))
def _(rng, nx, ny, nz):
    return rng.random((nx + 4, ny + 4, nz)), np.zeros((nx, ny, nz)), rng.random((nx, ny, nz))


def vertical_advection(tendency, stage, wind, position, rate):
    """An implicit step in each column, by the Thomas algorithm: a sweep up, and a sweep down."""
    nx, ny, nz = tendency.shape
    upper = np.ndarray((nx, ny, nz), dtype=tendency.dtype)
    right = np.ndarray((nx, ny, nz), dtype=tendency.dtype)

    above = 0.25 * (wind[1:, :, 1] + wind[:-1, :, 1])
    correction = -above * EXPLICIT_WEIGHT * (stage[:, :, 1] - stage[:, :, 0])
    scale = 1.0 / (rate - above * IMPLICIT_WEIGHT)
    upper[:, :, 0] = above * IMPLICIT_WEIGHT * scale
    right[:, :, 0] = (rate * position[:, :, 0] + tendency[:, :, 0] + correction) * scale

    for k in range(1, nz - 1):
        below = -0.25 * (wind[1:, :, k] + wind[:-1, :, k])
        above = 0.25 * (wind[1:, :, k + 1] + wind[:-1, :, k + 1])
        lower = below * IMPLICIT_WEIGHT
        upper[:, :, k] = above * IMPLICIT_WEIGHT
        diagonal = rate - lower - upper[:, :, k]
        correction = -EXPLICIT_WEIGHT * (
            below * (stage[:, :, k - 1] - stage[:, :, k]) + above * (stage[:, :, k + 1] - stage[:, :, k])
        )
        right[:, :, k] = rate * position[:, :, k] + tendency[:, :, k] + correction
        scale = 1.0 / (diagonal - upper[:, :, k - 1] * lower)
        upper[:, :, k] = upper[:, :, k] * scale
        right[:, :, k] = (right[:, :, k] - right[:, :, k - 1] * lower) * scale

    below = -0.25 * (wind[1:, :, -1] + wind[:-1, :, -1])
    lower = below * IMPLICIT_WEIGHT
    correction = -below * EXPLICIT_WEIGHT * (stage[:, :, -2] - stage[:, :, -1])
    top = rate * position[:, :, -1] + tendency[:, :, -1] + correction
    column = (top - right[:, :, -2] * lower) / (rate - lower - upper[:, :, -2] * lower)
    tendency[:, :, -1] = rate * (column - position[:, :, -1])

    for k in range(nz - 2, -1, -1):
        column = right[:, :, k] - upper[:, :, k] * column
        tendency[:, :, k] = rate * (column - position[:, :, k])


@inputs_of(vertical_advection, full=(140, 140, 80), tiny=(4, 5, 6))
def _(rng, nx, ny, nz):
    tendency, stage, position = (rng.random((nx, ny, nz)) for _ in range(3))
    return tendency, stage, rng.random((nx + 1, ny, nz)), position, 3.0


def pressure_source(b, u, v, rho, dt, dx, dy):
    du_dx, du_dy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * dy)
    dv_dx, dv_dy = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * dx), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dy)
    b[1:-1, 1:-1] = rho * ((du_dx + dv_dy) / dt - du_dx**2 - 2 * du_dy * dv_dx - dv_dy**2)


def relax_pressure(p, b, dx, dy):
    old = p.copy()
    p[1:-1, 1:-1] = (
        (old[1:-1, 2:] + old[1:-1, :-2]) * dy**2 + (old[2:, 1:-1] + old[:-2, 1:-1]) * dx**2
    ) / (2 * (dx**2 + dy**2)) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]  # fmt: skip


def transported(f, u, v, nu, dt, dx, dy):
    """The interior of a field after a step of upwind advection and of diffusion."""
    centre = f[1:-1, 1:-1]
    return (
        centre
        - u[1:-1, 1:-1] * dt / dx * (centre - f[1:-1, :-2])
        - v[1:-1, 1:-1] * dt / dy * (centre - f[:-2, 1:-1])
        + nu * dt / dx**2 * (f[1:-1, 2:] - 2 * centre + f[1:-1, :-2])
        + nu * dt / dy**2 * (f[2:, 1:-1] - 2 * centre + f[:-2, 1:-1])
    )


def cavity_flow(steps, sweeps, u, v, p, dt, dx, dy, rho, nu):
    b = np.zeros(p.shape)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        pressure_source(b, u, v, rho, dt, dx, dy)
        for _sweep in range(sweeps):
            relax_pressure(p, b, dx, dy)
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        u[1:-1, 1:-1] = transported(un, un, vn, nu, dt, dx, dy) - dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, :-2])
        v[1:-1, 1:-1] = transported(vn, un, vn, nu, dt, dx, dy) - dt / (2 * rho * dy) * (p[2:, 1:-1] - p[:-2, 1:-1])
        u[-1, :] = 1


@inputs_of(cavity_flow, full=(35, 50, 121), tiny=(3, 2, 9))
def _(rng, steps, sweeps, n):
    dx = 2 / (n - 1)
    return steps, sweeps, np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), 0.5 * dx * dx, dx, dx, 1.0, 0.1


def wrap_around(f):
    f[:, 0] = f[:, -2]
    f[:, -1] = f[:, 1]


def channel_flow(sweeps, u, v, p, dt, dx, dy, rho, nu, force, tolerance):
    """Runs until the flow has nearly settled, and returns how many steps that took."""
    change = 1.0
    steps = 0
    while change > tolerance:
        un, vn = u.copy(), v.copy()
        b = np.zeros_like(u)
        pressure_source(b, u, v, rho, dt, dx, dy)
        for _ in range(sweeps):
            relax_pressure(p, b, dx, dy)
            wrap_around(p)
            p[-1, :] = p[-2, :]
            p[0, :] = p[1, :]
        pushed = force * dt - dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, :-2])
        u[1:-1, 1:-1] = transported(un, un, vn, nu, dt, dx, dy) + pushed
        v[1:-1, 1:-1] = transported(vn, un, vn, nu, dt, dx, dy) - dt / (2 * rho * dy) * (p[2:, 1:-1] - p[:-2, 1:-1])
        wrap_around(u)
        wrap_around(v)
        change = (np.sum(u) - np.sum(un)) / np.sum(u)
        steps += 1
    return steps


@inputs_of(channel_flow, full=(50, 81, 70), tiny=(2, 9, 4), tolerance=1e-7)
def _(rng, sweeps, n, steps):
    dx, u, v = 2 / (n - 1), np.zeros((n, n)), np.zeros((n, n))
    v[1:-1] = 1e-3 * rng.random((n - 2, n))
    return sweeps, u, v, np.ones((n, n)), 0.5 * dx * dx, dx, dx, 1.0, 0.1, 1.0, 1 / (steps + 0.5)
