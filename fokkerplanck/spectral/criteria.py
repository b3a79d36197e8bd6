"""Upper bounds on the log-Sobolev constant."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.problem import Points
from fokkerplanck.problem.dynamics import derivative
from fokkerplanck.spectral.outskirts import slope_of
from fokkerplanck.spectral.search import Search
from grids import Array, Grid, Layout, gauss


def bakry_emery(search: Search, layout: Layout) -> float:
    """1/α for the least curvature α that a fine sampling finds; `inf` unless it is positive."""
    problem, outskirts = search.problem, search.outskirts
    if problem.box.periodic or any(g.breaks for g in layout.gradings):
        return math.inf
    if problem.box.dimension == 1 and search.reversible:
        axis = layout.grid(128).axes[0]
        slope = slope_of(problem, axis.centres, axis.widths / 50)[0]
        lengths = _lengths(search, axis.centres)
        samples = [np.diff(slope) / lengths]
        samples += [np.diff(ray.slope) / np.diff(ray.y) for ray in outskirts.rays]
    elif problem.dynamics.varying:
        return math.inf
    else:
        grid = layout.grid(16 if problem.box.dimension == 2 else 6)
        matrices = np.array([_jacobians(search, grid, zoom) for zoom in (1.0, 4.0, 32.0, 1e3)])
        sound = np.isfinite(matrices).all(axis=(-1, -2))
        if not search.reversible:
            # With a linear drift the law is Gaussian, and as curved everywhere as in its tails.
            change = np.ptp(matrices[sound], axis=0).max() / np.abs(matrices[sound]).max()
            gaussian = change < 1e-8 and 0 < outskirts.stiffness[0] < math.inf
            return 1 / outskirts.stiffness[0] if gaussian else math.inf
        values = np.full(sound.shape, np.inf)
        values[sound] = np.linalg.eigvals(matrices[sound]).real.min(axis=1)
        samples = list(values)
    least = min(outskirts.stiffness[0], *map(_least, samples))
    return 1 / least if least > 0 else math.inf


def barthe_roberto(generator: Generator) -> float:
    """2 sup T log(1 + e²/T) ∫dx/(Dπ) in 1D, with T the mass beyond x, from the median out.

    Cutting a circle open only lowers the energy, so the bound holds there too.
    """
    chain, logs = generator.chain, generator.log_masses
    logs = logs - np.logaddexp.reduce(logs)
    ahead, back = (chain.rates().diagonal(k).clip(1e-300) for k in (1, -1))
    resistances = -np.where(ahead > back, logs[:-1] + np.log(ahead), logs[1:] + np.log(back))
    median = int(np.searchsorted(np.cumsum(np.exp(logs)), 0.5))
    largest = 0.0
    for masses, steps in (
        (logs[median + 1 :], resistances[median:]),
        (logs[:median][::-1], resistances[:median][::-1]),
    ):
        tails = np.logaddexp.accumulate(masses[::-1])[::-1]
        products = np.exp(tails + np.logaddexp.accumulate(steps)) * np.logaddexp(0, 2 - tails)
        largest = max(largest, float(products.max(initial=0)))
    return 2 * largest


def _lengths(search: Search, x: Array) -> Array:
    """∫dx/√D between neighbours."""
    nodes, weights = gauss(6)
    places = x[:-1, None] + np.diff(x)[:, None] * nodes
    spread = search.problem.dynamics.diffusivities([places], 0.0)[0]
    return np.asarray(np.diff(x) * (weights / np.sqrt(spread)).sum(axis=1))


def _jacobians(search: Search, grid: Grid, zoom: float) -> Array:
    """Minus the drift's Jacobian, which is D∇²U for a gradient, on the cells blown up by `zoom`."""
    problem, points, steps = search.problem, [], []
    for x, (lower, upper) in zip(grid.points, problem.box.bounds, strict=True):
        x = x.mean() + zoom * (x - x.mean())
        step = min(np.ptp(x), upper - lower) * 1e-3
        points.append(x.clip(lower + 3 * step, upper - 3 * step))
        steps.append(np.array(step))

    def pull(x: Points) -> Array:
        parts = problem.dynamics.drift(x, 0.0, steps, checked=False)
        return -np.stack([np.broadcast_to(part, grid.shape) for part in parts])

    with np.errstate(all="ignore"):
        columns = np.array([derivative(pull, points, a, step) for a, step in enumerate(steps)])
    return np.moveaxis(columns, (0, 1), (-1, -2))


def _least(samples: Array) -> float:
    """The least of a smooth function's samples, less what it may dip between them."""
    index = np.unravel_index(samples.argmin(), samples.shape)
    if not math.isfinite(least := float(samples[index])):
        return math.inf if least > 0 else 0.0
    around = samples[tuple(slice(max(int(i) - 1, 0), i + 2) for i in index)]
    return least - (float(around[np.isfinite(around)].max()) - least) / 4
