"""Closed forms, and the L¹ distance of an answer from them."""

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov

import fokkerplanck as fp


def gaussian(mean, covariance):
    mean, covariance = np.atleast_1d(mean), np.atleast_2d(covariance)
    precision, norm = np.linalg.inv(covariance), np.sqrt(np.linalg.det(2 * np.pi * covariance))

    def pdf(*x):
        z = np.stack(np.broadcast_arrays(*x), axis=-1) - mean
        return np.exp(-((z @ precision) * z).sum(axis=-1) / 2) / norm

    return pdf


def mehler(pull, diffusion, mean, variance=0.0, centre=0.0):
    """t ↦ the law of dX = −pull (X − centre) dt + √(2 diffusion) dB from a round Gaussian."""
    pull = np.atleast_2d(pull).astype(float)
    limit = solve_continuous_lyapunov(pull, 2.0 * np.atleast_2d(diffusion))

    def law(t):
        decay = expm(-pull * t)
        excess = variance * np.eye(len(pull)) - limit
        where = centre + decay @ (np.atleast_1d(mean) - centre)
        return gaussian(where, limit + decay @ excess @ decay.T)

    return law


def distance(density, pdf):
    """Over the density's own cells, subdivided, so that what lies between centres counts."""
    parts = {1: 7, 2: 2}.get(density.grid.dimension, 1)
    edges = [
        np.interp(np.arange((len(x) - 1) * parts + 1) / parts, np.arange(len(x)), x)
        for x in density.grid.edges
    ]
    cells = fp.Grid(dict(zip(density.grid.names, edges, strict=True)))
    points = np.broadcast_arrays(*cells.points)
    return float((np.abs(density.pdf(*points) - pdf(*points)) * cells.volumes).sum())


def assert_honest(run, law, tol):
    """At every time the density is not negative, and true error ≤ claimed error ≤ tol."""
    for density in run:
        assert density.values.min() >= 0
        assert distance(density, law(density.time)) <= density.error <= tol
