"""Brownian paths, and stochastic integrals along any recorded paths."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.simulation import read_particles, read_seed
from fokkerplanck.problem import Box, Coefficient, read_times
from grids import Array, real_array


def brownian_paths(
    times: Any, *, particles: int, dimension: int = 1, seed: Any = None, t0: float | None = None
) -> Ensemble:
    """Standard Brownian motions that leave 0 at `t0`, drawn exactly at `times`.

    Examples
    --------
    >>> paths = brownian_paths([1, 4], particles=10_000, dimension=2, seed=0)
    >>> paths.positions.shape, paths.positions.std(axis=(1, 2)).round(1)
    ((2, 10000, 2), array([1., 2.]))
    """
    times, t0 = read_times(times, t0)
    names = Box.space(dimension).names
    particles, generator = read_particles(particles, len(times), dimension), read_seed(seed)
    positions, now = np.empty((len(times), particles, dimension)), np.zeros((particles, dimension))
    order = np.argsort(times)
    steps = np.diff(times[order], prepend=t0)
    for row, step in zip(order, steps, strict=True):
        if step:
            now += generator.normal(0, np.sqrt(step), now.shape)
        positions[row] = now
    never, none = np.broadcast_to(np.inf, particles), np.broadcast_to(np.int32(-1), particles)
    births, dt = np.broadcast_to(t0, particles), float(steps.max())
    return Ensemble(times, positions, never, none, (), dt, names, False, births, 1 / particles)


def ito_integral(integrand: Any, paths: Ensemble) -> Array:
    """∫ H dX along each path, with H taken at the start of each interval.

    The sum runs over the recorded times alone, from the earliest, so record them densely.
    It stands still wherever a particle is lost or not yet born.

    Parameters
    ----------
    integrand
        H. A function of the coordinates and `t`, written like a coefficient; or its values
        (times, particles, ...), which may depend on a path's past or on other paths.
        A vector H gives ∫ H·dX, a k×d matrix a vector of k, and a scalar each of ∫ H dXᵢ.
    paths
        X, from `brownian_paths`, `simulate` or `couple`.

    Returns
    -------
    ndarray
        The integral up to each time: (times, particles), with a last axis if it is a vector.

    Examples
    --------
    >>> paths = brownian_paths(np.linspace(0, 1, 10_001), particles=3, seed=0)
    >>> end = paths.positions[-1, :, 0]
    >>> np.allclose(ito_integral(lambda x: x, paths)[-1], (end**2 - 1) / 2, atol=0.03)
    True
    """
    return _integral(integrand, paths, 0.0)


def stratonovich_integral(integrand: Any, paths: Ensemble) -> Array:
    """∫ H ∘ dX, with the mean of H at the two ends of each interval. See `ito_integral`.

    Examples
    --------
    >>> paths = brownian_paths(np.linspace(0, 1, 11), particles=3, seed=0)
    >>> np.allclose(stratonovich_integral(lambda x: x, paths), paths.positions[..., 0] ** 2 / 2)
    True
    """
    return _integral(integrand, paths, 0.5)


def _integral(integrand: Any, paths: Ensemble, lean: float) -> Array:
    """`lean` is the weight of the later end of an interval."""
    if not isinstance(paths, Ensemble):
        raise TypeError(f"paths must be an Ensemble, not {type(paths).__name__}")
    x, order = paths.positions, np.argsort(paths.times)
    if np.ptp(paths.times) == 0:
        raise ValueError("the paths were recorded at one time only; an integral needs many")
    shape, value = _read_integrand(integrand, paths)
    d = x.shape[2]
    if len(shape) > 2 or shape[-1:] not in [(), (d,)]:
        raise ValueError(
            f"the integrand must be a scalar, a vector of {d} or a matrix of {d} columns, but "
            f"at each point it has shape {shape}"
        )
    form = ["p,pj->pj", "pj,pj->p", "pkj,pj->pk"][len(shape)]
    before = value(order[0])
    total = np.zeros((len(x), *np.einsum(form, before, x[0]).shape))
    for previous, row in pairwise(order):
        after, step = value(row), paths.shortest(x[row] - x[previous])
        there = ~np.isnan(step[:, 0])
        height = before[there] + lean * (after[there] - before[there]) if lean else before[there]
        if not np.isfinite(height).all():
            raise ValueError(f"the integrand is not finite near t={paths.times[previous]:.6g}")
        total[row] = total[previous]
        total[row, there] += np.einsum(form, height, step[there])
        before = after
    return total[..., 0] if d == 1 and not shape else total


def _read_integrand(
    integrand: Any, paths: Ensemble
) -> tuple[tuple[int, ...], Callable[[int], Array]]:
    """Its shape at one point, and its values (particles, ...) in a row of the paths."""
    x = paths.positions
    if isinstance(integrand, np.ndarray) and integrand.shape[:2] == x.shape[:2]:
        values = real_array(integrand, "the integrand")
        return values.shape[2:], values.__getitem__
    box = Box(dict.fromkeys(paths.names, (-np.inf, np.inf)))
    function = Coefficient(integrand, "the integrand", box)

    def value(row: int) -> Array:
        there, values = ~np.isnan(x[row, :, 0]), np.zeros((x.shape[1], *function.shape))
        if there.any():
            found = function(x[row, there].T, paths.times[row], checked=False)
            values[there] = np.moveaxis(found, -1, 0)
        return values

    return function.shape, value
