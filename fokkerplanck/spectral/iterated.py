"""The least of Γ₂(f)/Γ(f) at given points, by differences. Points and steps are (d, n)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from fokkerplanck.linalg.chain import EPSILON
from fokkerplanck.problem import Points, Problem
from fokkerplanck.problem.dynamics import Dynamics, LangevinDynamics, derivative
from grids import Array, Box

Function = Callable[[Array], Array]


def jacobian(function: Function, x: Array, steps: Array) -> Array:
    """Central differences along each axis, which is the first index of the result."""
    return np.array(
        [derivative(lambda y: function(np.array(y)), x, a, step) for a, step in enumerate(steps)]
    )


def columns(points: Points) -> Array:
    """Coordinates that broadcast together, as (d, n)."""
    return np.reshape(np.broadcast_arrays(*points), (len(points), -1))


def drift_vector(dynamics: Dynamics, x: Array, steps: Array) -> Array:
    return columns([*dynamics.drift(x, 0.0, steps, checked=False), x[0]])[:-1]


def diffusion_matrix(dynamics: Dynamics, x: Array) -> Array:
    """D, as (d, d, n)."""
    values = dynamics.diffusion(x, 0.0, checked=False)
    if dynamics.diagonal:
        values = np.eye(len(x))[..., None] * values
    return np.broadcast_to(values, (len(x), *x.shape))


def constant_noise(problem: Problem) -> Array | None:
    """D, if it is constant and regular, and the problem keeps its mass in a `Box`."""
    if problem.dynamics.varying or problem.time_dependent or not isinstance(problem.domain, Box):
        return None
    if problem.open_walls or problem.killing or problem.source:
        return None
    noise = diffusion_matrix(problem.dynamics, np.zeros((problem.box.dimension, 1)))[..., 0]
    return noise if np.linalg.det(noise) > 1e-13 * np.diag(noise).prod() else None


def least_curvature(dynamics: Dynamics, x: Array, steps: Array) -> tuple[Array, Array]:
    """The curvature, and its rounding error; both are `inf` where a formula fails."""
    drift = partial(drift_vector, dynamics, steps=steps)
    with np.errstate(all="ignore"):
        spread, speed = diffusion_matrix(dynamics, x), drift(x)
        slopes = jacobian(drift, x, steps)
        form = -np.einsum("ijn,jkn->ikn", spread, slopes)
        if dynamics.varying:
            form += _geometry(dynamics, x, steps, speed)
        values, covectors = _least_eigenpair(form, spread if dynamics.varying else spread[..., :1])
        rates = np.einsum("iin->in", spread) / steps**2
        sizes = np.abs(speed) + np.einsum("jkn,jn->kn", np.abs(slopes), np.abs(x))
        noise = (sizes / steps + rates * dynamics.varying).sum(axis=0)
        if isinstance(dynamics, LangevinDynamics):
            level = np.abs(dynamics.log_gibbs(x, 0.0, checked=False)) + 1
            level += (np.abs(speed * x) / np.einsum("iin->in", spread)).sum(axis=0)
            noise += level * rates.sum(axis=0)
        if len(x) > 1 and not dynamics.varying:
            values = _along(dynamics, drift, x, steps, covectors, spread)
    sound = np.isfinite(values) & np.isfinite(noise)
    return np.where(sound, values, np.inf), np.where(sound, 8 * EPSILON * noise, np.inf)


def wall_bend(dynamics: Dynamics, x: Array, steps: Array, a: int, sign: int) -> Array:
    """The least curvature of the wall across axis `a` in the metric D⁻¹; negative if concave."""
    spread = diffusion_matrix(dynamics, x)
    slopes = jacobian(lambda y: diffusion_matrix(dynamics, y), x, steps)
    form = np.einsum("ikn,kjn->ijn", spread, slopes[:, a])
    form -= np.einsum("kn,kijn->ijn", spread[a], slopes) / 2
    # The gradients of functions that meet the wall's condition, in columns.
    tangents = (
        np.eye(len(x))[..., None] - np.eye(len(x))[a, :, None, None] * spread[a] / spread[a, a]
    )
    tangents = np.delete(tangents, a, axis=1)
    pair = (np.einsum("ipn,ijn,jqn->pqn", tangents, m, tangents) for m in (sign * form, spread))
    return np.asarray(_least_eigenpair(*pair)[0] * steps[a] / spread[a, a])


def _geometry(dynamics: Dynamics, x: Array, steps: Array, speed: Array) -> Array:
    """What a varying D adds to Γ₂, as a form in ∇f, when ∇²f is chosen to make it least."""

    def slopes_at(y: Array) -> Array:
        return jacobian(lambda z: diffusion_matrix(dynamics, z), y, steps)

    spread, slopes = diffusion_matrix(dynamics, x), slopes_at(x)
    moved = np.einsum("kn,kijn->ijn", speed, slopes)
    moved += np.einsum("kln,klijn->ijn", spread, jacobian(slopes_at, x, steps))
    raised = np.einsum("ikn,kjln->ijln", spread, slopes)
    mixed = np.einsum("lijn->ijln", raised) + np.einsum("jiln->ijln", raised) - raised
    root = inverse_root(spread)
    mixed = np.einsum("npj,ijln->ipln", root, mixed)
    mixed = np.einsum("nql,ipln->ipqn", root, mixed)
    return np.asarray(moved / 2 - np.einsum("ipqn,kpqn->ikn", mixed, mixed) / 4)


def inverse_root(spread: Array) -> Array:
    """R, as (n, d, d), with R D Rᵀ = I; NaN where D is singular."""
    root = np.zeros((spread.shape[-1], len(spread), len(spread)))
    for a, unit in enumerate(np.eye(len(spread))):
        row = unit - np.einsum("nb,nbi->ni", np.einsum("nbj,jn->nb", root, spread[a]), root)
        root[:, a] = row / np.sqrt(np.einsum("ni,ijn,nj->n", row, spread, row))[:, None]
    return root


def _least_eigenpair(form: Array, spread: Array) -> tuple[Array, Array]:
    """The least of p·form·p over p·D·p = 1, and that p."""
    if len(form) == 1:
        return form[0, 0] / spread[0, 0], spread[0] ** -0.5
    root = inverse_root(spread)
    matrices = root @ np.moveaxis(form, -1, 0) @ root.swapaxes(1, 2)
    sound = np.isfinite(matrices).all(axis=(1, 2))
    matrices[~sound] = 0
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(1, 2)) / 2)
    return np.where(sound, values[:, 0], np.nan), (vectors[:, None, :, 0] @ root)[:, 0].T


def _along(
    dynamics: Dynamics, drift: Function, x: Array, steps: Array, covectors: Array, spread: Array
) -> Array:
    """The curvature again, on one line: mixed differences make an oblique kink look concave."""
    direction = np.einsum("ijn,jn->in", spread, covectors)
    length = 2 / np.linalg.norm(direction / steps, axis=0)
    ahead, behind = x + length * direction, x - length * direction
    if not isinstance(dynamics, LangevinDynamics):
        return np.asarray(((drift(behind) - drift(ahead)) * covectors).sum(axis=0) / (2 * length))
    levels = [dynamics.log_gibbs(y, 0.0, checked=False) for y in (ahead, x, behind)]
    values = (2 * levels[1] - levels[0] - levels[2]) / length**2
    if not dynamics.has_gibbs_law:
        tilts = dynamics.tilt(behind, 0.0, checked=False) - dynamics.tilt(ahead, 0.0, checked=False)
        values = values + (tilts * direction).sum(axis=0) / (2 * length)
    return np.asarray(values)
