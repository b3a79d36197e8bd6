"""Glauber dynamics on a lattice: its slow modes and its jumps.

A function f is held as √π f, on which redrawing one coordinate is an orthogonal projection.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from fokkerplanck.errors import AccuracyError
from grids import Array

_DENSE = 300  # states up to which all modes are found at once
_RESIDUAL = 1e-12  # of a computed mode


class Resampling:
    """The chain that redraws each index of an array of log-masses at rate 1."""

    def __init__(self, logs: Array) -> None:
        self.shape, self.held = logs.shape, np.flatnonzero(logs > -np.inf)
        self.logs = logs - np.logaddexp.reduce(logs, axis=None)
        self.root = np.exp(self.logs.ravel()[self.held] / 2)
        self.conditionals = []  # their square roots
        for a in range(logs.ndim):
            roots = np.exp((logs - logs.max(axis=a, keepdims=True, initial=-1e300)) / 2)
            lengths = np.sqrt((roots**2).sum(axis=a, keepdims=True))
            self.conditionals.append(roots / np.maximum(lengths, 1))

    def spread(self, vector: Array) -> Array:
        """Values on the states that have mass, as a whole array."""
        whole = np.zeros(self.shape)
        whole.ravel()[self.held] = vector
        return whole

    def residuals(self, vector: Array) -> Array:
        """(d, states): what a redraw of each coordinate removes from √π f."""
        whole, means = self.spread(vector), []
        for a, roots in enumerate(self.conditionals):
            lines = roots.reshape(math.prod(self.shape[:a]), self.shape[a], -1)
            mean = lines * np.einsum("ijk,ijk->ik", lines, whole.reshape(lines.shape))[:, None]
            means.append(mean.ravel().take(self.held))
        return np.asarray(vector - np.array(means))

    def gap(self) -> tuple[float, float]:
        """The least eigenvalue of −L after that of the constants, and its rounding error."""
        if len(self.root) == 1:
            return 1.0, 0.0
        if (gap := float(self.modes(1)[0][0])) > 1e-7:
            return gap, _RESIDUAL
        if self._falls_apart():
            return 0.0, 0.0
        # The vectors err only towards the modes left out, and the rate by the square of that.
        rates = self.modes(12)[0]
        return float(rates[0]), _RESIDUAL**2 / max(rates[-1], _RESIDUAL) + 1e-9 * rates[0]

    def _falls_apart(self) -> bool:
        reached = np.zeros(self.shape, dtype=bool)
        reached.flat[self.held[0]], count = True, 0
        while count < (count := reached.sum()):
            for a in range(reached.ndim):
                reached = reached.any(axis=a, keepdims=True) & (self.logs > -np.inf)
        return bool(count < len(self.held))

    def modes(self, count: int) -> tuple[Array, Array]:
        """The least eigenvalues of −L after that of the constants, and their vectors as rows."""
        root, size = self.root, len(self.root)

        def apply(vector: Array) -> Array:
            # The constant is moved out of the way, and the shift lets ARPACK resolve rates near 0.
            constant = (len(self.shape) + 1) * (root @ vector) * root
            return np.asarray(self.residuals(vector).sum(axis=0) + constant + vector)

        if size <= _DENSE:
            rows = np.linalg.eigh(np.array([apply(row) for row in np.eye(size)]))[1].T
        elif len(self.shape) == 2 and min(self.shape) > count:
            rows = self._correlated(count)
        else:
            start = np.random.default_rng(0).standard_normal(size)
            operator = LinearOperator((size, size), apply, dtype=float)
            options = {"which": "SA", "v0": start, "ncv": 20 + 3 * count, "maxiter": 300}
            try:
                rows = eigsh(operator, count, tol=_RESIDUAL / 10, **options)[1].T
            except ArpackNoConvergence:
                raise AccuracyError(
                    "the chain has too many modes that are all but equally slow to tell the "
                    "slowest. Raise the temperature, or use fewer states."
                ) from None
        rows = rows[: min(count, size - 1)]
        # Singular values of the residuals keep the digits of a tiny rate; eigenvalues lose them.
        left = np.array([self.residuals(row).ravel() for row in rows])
        _, values, turns = np.linalg.svd(left.T, full_matrices=False)
        return values[::-1] ** 2, turns[::-1] @ rows

    def _correlated(self, count: int) -> Array:
        """In 2D the slow modes are f(x) + g(y), for the pairs of maximal correlation."""
        down, across = self.conditionals
        squares = self.spread(self.root**2)
        centred = down * across - np.sqrt(np.outer(squares.sum(axis=1), squares.sum(axis=0)))
        left, _, right = np.linalg.svd(centred, full_matrices=False)
        sums = across * left.T[:count, :, None] + down * right[:count, None]
        columns = np.column_stack([self.root, *sums.reshape(count, -1)[:, self.held]])
        return np.asarray(np.linalg.qr(columns)[0].T[1:])

    @cached_property
    def _ladders(self) -> list[Array]:
        """For each axis, the conditional distribution functions laid end to end, each 1 higher."""
        ladders = []
        for a, roots in enumerate(self.conditionals):
            rows = np.moveaxis(roots**2, a, -1).reshape(-1, self.shape[a]).cumsum(axis=1)
            ladders.append((np.minimum(rows, 1) + np.arange(len(rows))[:, None]).ravel())
        return ladders

    def redraw(self, cells: Array, a: int, rng: np.random.Generator) -> Array:
        """For `cells` of shape (n, d), new indices along axis `a`."""
        others = np.delete(cells, a, axis=1).T
        rows = np.ravel_multi_index([*others, 0 * cells[:, a]], [*np.delete(self.shape, a), 1])
        found = np.searchsorted(self._ladders[a], rows + rng.random(len(cells)), "right")
        found -= rows * self.shape[a]
        return np.where(found < self.shape[a], found, cells[:, a])  # a line with no mass at all
