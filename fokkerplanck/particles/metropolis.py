"""The Metropolis-adjusted Langevin algorithm, which keeps exp(−V/T) exactly at any step."""

from functools import reduce
from typing import Any

import numpy as np

from fokkerplanck.particles.calculus import diagonal, elementwise
from fokkerplanck.particles.equation import Equation
from fokkerplanck.problem import Langevin
from grids import Array


def mala(equation: Equation, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
    """An Euler–Maruyama proposal, mirrored in the flat walls, and Metropolis and Hastings's test.

    Taking (x, step) to (y, the mirrored step reversed) undoes itself and keeps volume, so
    the test needs only the densities of those two steps.
    """
    z, spare, calculus = normals[:-2], normals[-2:], equation.calculus
    drift = equation.drift(x, t, dt) * dt
    step = calculus.pin(drift + equation.kick(x, t, z * np.sqrt(dt)))
    end, back, conditions = _mirrored(equation, x, step)
    y = calculus.pin(equation.wrapped(end))
    if equation.problem.inside:
        conditions.append((0.0, calculus.evaluate(equation.problem.inside, y, t)))
    noise = equation.noise(y, t)
    reverse = _whitened(noise, back - equation.drift(y, t, dt) * dt)
    fall = equation.value("potential", x, t) - equation.value("potential", y, t)
    gain = fall / equation.value("temperature", x, t)
    gain = gain + (z * z).sum(axis=0) / 2 - (reverse * reverse).sum(axis=0) / (2 * dt)
    if equation.problem.dynamics.varying:
        ratios = _pivots(equation.noise(x, t)) / _pivots(noise)
        gain = gain + elementwise(np.log, ratios.prod(axis=0))
    # Half the square of two normals is exponential, as is −log U.
    conditions.append(((spare * spare).sum(axis=0) / -2, gain))
    accepted = reduce(np.multiply, [elementwise(np.less, *pair) for pair in conditions])
    # A drift that is not finite must show as a blow-up, not as a particle that never moves.
    return 0.0 * drift, elementwise(np.where, calculus.pin(accepted[None]), end - x, 0.0)


def check_gibbs(equation: Equation, x: Array, span: tuple[float, float]) -> None:
    """Refuse a problem whose law in equilibrium is not exp(−V/T)."""
    problem, box = equation.problem, equation.problem.box
    if not isinstance(problem.model, Langevin) or "force" in equation.given:
        raise ValueError("method='mala' samples exp(−V/T), so it needs Langevin without a force")
    if problem.open_walls or problem.killing or box.moving:
        raise ValueError(
            "method='mala' samples exp(−V/T), so it needs fixed, reflecting walls and no "
            "killing. Use method='euler'."
        )
    for axis in map(box.names.index, box.periodic):
        line = np.repeat(x[:, :1], 17, axis=1)
        line[axis] = np.linspace(*box.bounds[axis], 17)
        energy = np.ravel(equation.value("potential", line, span[0]))
        heat = equation.value("temperature", line, span[0]).item()
        if abs(energy[-1] - energy[0]) > 1e-6 * (np.ptp(energy) + heat):
            raise ValueError(
                f"method='mala' needs a potential that is periodic in {box.names[axis]}, but it "
                f"changes by {energy[-1] - energy[0]:.3g} in one turn"
            )


def _mirrored(equation: Equation, x: Array, step: Array) -> tuple[Array, Array, list[Any]]:
    """Where a step ends, the step that leads back, and pairs that increase if it ends inside."""
    box, end, back = equation.problem.box, x + step, -step
    conditions = []
    for axis, (lower, upper) in enumerate(box.bounds):
        if box.names[axis] in box.periodic:
            continue
        for place, sign in [(lower, 1), (upper, -1)]:
            if np.isfinite(place):
                free = x[axis] + step[axis]
                beyond = elementwise(np.less, sign * free, sign * place)
                end[axis] = elementwise(np.where, beyond, 2 * place - free, end[axis])
                back[axis] = elementwise(np.where, beyond, step[axis], back[axis])
        if np.isfinite(upper - lower):
            conditions += [(lower, end[axis].copy()), (end[axis].copy(), upper)]
    return end, back, conditions


def _pivots(noise: Array) -> Array:
    """The diagonal of σ, with 1 for an axis that has no noise and so never moves."""
    return elementwise(np.where, diagonal(noise), diagonal(noise), 1.0)


def _whitened(noise: Array, vector: Array) -> Array:
    """σ⁻¹ times `vector`, for a σ that is diagonal or lower triangular."""
    pivots = _pivots(noise)
    if noise.ndim == 2:
        return np.asarray(vector / pivots)
    solved: list[Array] = []
    for row, value, pivot in zip(noise, vector, pivots, strict=True):
        solved.append((value - sum(map(np.multiply, row, solved))) / pivot)
    return np.stack(solved)
