"""Piecewise polynomials of one variable, fitted to a function by bisection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from grids.arrays import Array

POINTS = 17  # samples on a panel
_NODES = chebyshev.chebpts1(POINTS)  # none at an end, where the function may jump
_ANALYSIS = np.linalg.inv(chebyshev.chebvander(_NODES, POINTS - 1))
_POWERS = np.linalg.solve(np.vander(_NODES, increasing=True), np.linalg.inv(_ANALYSIS)).round()
_ROUNDING = 1e-15
_NARROWEST = 1e-13  # of its distance from 0


@dataclass(frozen=True, eq=False)
class Panels:
    """Between edges[i] and edges[i + 1], Σₖ terms[i, k] sᵏ, with s running from −1 to 1.

    `terms` has a third axis, for the components. `misfits` is the error on each panel.
    """

    edges: Array
    terms: Array
    misfits: Array

    @cached_property
    def widths(self) -> Array:
        return np.asarray(self.edges[1:] - self.edges[:-1])

    def locate(self, x: Array) -> Array:
        """The panel of each point. One on an edge belongs to the panel before it."""
        return np.asarray(self.edges[1:-1].searchsorted(x))

    def __call__(self, x: Array) -> Array:
        """The components at flat `x`, in one row for each point."""
        index = self.locate(x)
        s = 2 * (x - self.edges[index]) / self.widths[index] - 1
        powers = np.ones((self.terms.shape[1], len(s)))
        if len(s) < 200:
            powers[1:] = s
            powers.cumprod(axis=0, out=powers)
        else:
            for k in range(1, len(powers)):
                np.multiply(powers[k - 1], s, out=powers[k])
        if len(self.terms) == 1:
            return np.asarray(powers.T @ self.terms[0])
        return np.asarray((powers.T.copy()[:, None] @ self.terms.take(index, axis=0))[:, 0])

    def slopes(self) -> Array:
        """The terms of the derivative."""
        degrees = np.arange(self.terms.shape[1])[:, None]
        return np.asarray(np.roll(self.terms * degrees, -1, 1) * (2 / self.widths)[:, None, None])


def fit_panels(
    function: Callable[[Array], Array],
    edges: Array,
    accepts: Callable[[Array, Array, Array], Array],
    most: int,
) -> Panels | None:
    """Bisect `edges` until polynomials follow `function`; None if `most` panels do not.

    `function` gives a row of components for each of its rising points. `accepts` says which
    panels will do, from their nodes, samples and misfits.
    """
    lower, upper = edges[:-1], edges[1:]
    kept: list[tuple[Array, Array, Array]] = []
    while lower.size:
        if len(lower) + sum(len(part[0]) for part in kept) > most:
            return None
        widths = upper - lower
        nodes = lower[:, None] + widths[:, None] * ((_NODES + 1) / 2)
        samples = function(nodes.ravel()).reshape(*nodes.shape, -1)
        series = _ANALYSIS @ samples
        misfits = np.abs(series[:, -2:]).sum(axis=1)
        good = accepts(nodes, samples, misfits)
        good |= widths < _NARROWEST * np.maximum(upper, 1e-17 * edges[-1])
        # Rounding in the high terms would grow in a derivative.
        series = series[good]
        series *= np.abs(series) > _ROUNDING * np.abs(series[:, :2]).sum(axis=1, keepdims=True)
        kept.append((lower[good], _POWERS @ series, misfits[good]))
        halves = np.stack([lower, lower + widths / 2, upper], axis=1)[~good]
        lower, upper = halves[:, :2].ravel(), halves[:, 1:].ravel()
    starts, terms, misfits = map(np.concatenate, zip(*kept, strict=True))
    order = starts.argsort()
    return Panels(np.append(starts[order], edges[-1]), terms[order], misfits[order])
