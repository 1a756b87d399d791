"""Markov chains, which draw one number at a time."""

import numpy as np

from numpy_programs.registry import inputs_of


def double_well(x):
    return (x * x - 1.0) ** 2


def metropolis(steps, width, beta, seed):
    np.random.seed(seed)
    chain = np.empty(steps)
    x, accepted = 0.0, 0
    for i in range(steps):
        proposal = x + np.random.normal(0.0, width)
        if np.random.rand() < np.exp(-beta * (double_well(proposal) - double_well(x))):
            x = proposal
            accepted += 1
        chain[i] = x
    return chain, accepted / steps


@inputs_of(metropolis, full=(100_000,), tiny=(50,))
def _(rng, steps):
    return steps, 0.8, 2.0, 1


def ising(spins, sweeps, beta, seed):
    np.random.seed(seed)
    n = len(spins)
    magnetisation = np.empty(sweeps)
    for sweep in range(sweeps):
        for _ in range(n * n):
            i, j = np.random.randint(0, n, 2)
            around = spins[(i + 1) % n, j] + spins[(i - 1) % n, j] + spins[i, (j + 1) % n] + spins[i, (j - 1) % n]
            cost = 2 * spins[i, j] * around
            if cost < 0 or np.random.rand() < np.exp(-beta * cost):
                spins[i, j] *= -1
        magnetisation[sweep] = spins.mean()
    return magnetisation


@inputs_of(ising, full=(32, 12), tiny=(4, 3))
def _(rng, n, sweeps):
    return rng.choice([-1, 1], (n, n)), sweeps, 0.44, 1
