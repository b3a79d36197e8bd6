"""Why a run could not go on, in words."""

from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.equation import interior
from fokkerplanck.particles.layout import NOISELESS
from fokkerplanck.problem import SDE, Coefficient, Problem
from grids import Array


def check_coefficients(problem: Problem, x: Array, t: float) -> None:
    """Raise ValueError if a coefficient is not finite, or has the wrong sign, at `x` (d, n)."""
    for coefficient in problem.dynamics.coefficients.values():
        coefficient(x, t)
    with np.errstate(over="ignore", invalid="ignore"):
        problem.dynamics.diffusion(x, t)
    if problem.killing and (negative := problem.killing(x, t) < 0).any():
        raise ValueError(f"killing is negative{problem.killing.describe(negative, x, t)}")


def read_gradient(gradient: Any, problem: Problem, x: Array, t: float) -> Coefficient | None:
    """The user's gradient, if it agrees with differences of the potential near `x` (d, n)."""
    if gradient is None:
        return None
    if isinstance(problem.model, SDE):
        raise TypeError("gradient= is for the potential of Langevin or Kramers; an SDE has none")
    potential = problem.dynamics.coefficients["potential"]
    d = len(potential.names)
    given = Coefficient(gradient, "gradient", problem.box, d).vector(d)
    lower, upper = (bound[:d, None] for bound in interior(problem.box))
    x, agrees = x[:d], np.zeros(x.shape[1], bool)
    direction = np.random.default_rng(0).standard_normal(x.shape) * np.abs(x)
    # The potential's own scale is unknown, so agreement at any of these will do.
    for size in 10.0 ** -np.arange(1, 13, 2):
        ahead, behind = ((x + sign * size * direction).clip(lower, upper) for sign in (1, -1))
        with np.errstate(all="ignore"):
            parts = given((ahead + behind) / 2, t, checked=False) * (ahead - behind)
            rise = potential(ahead, t, checked=False) - potential(behind, t, checked=False)
            agrees |= ~(np.abs(rise - parts.sum(axis=0)) > 1e-3 * np.hypot.reduce(abs(parts)))
    if agrees.mean() < 0.5:
        raise ValueError(
            f"gradient is not the gradient of the potential{potential.describe(~agrees, x, t)}. "
            "It must be ∇V: not the force, and not divided by the temperature."
        )
    return given


def check_continuity(problem: Problem, x: Array, t: float) -> None:
    """Refuse a jump, at one of the `breaks`, in a coefficient whose derivative drives particles."""
    model, given = problem.model, problem.dynamics.coefficients
    if isinstance(model, SDE):
        names = ["noise", "diffusion"] if model.convention == "stratonovich" else []
    else:
        names = ["potential", "mobility", "diffusion"]
    for axis, name in enumerate(problem.box.names):
        lower, upper = problem.box.bounds[axis]
        for place in problem.breaks.get(name, ()):
            size = max(abs(place), np.abs(x[axis]).max()) or 1.0
            length = min(place - lower, upper - place, size)
            if length <= 0:
                continue
            probes = np.repeat(x[:, :1], 4, axis=1)
            probes[axis] = place + length * np.array([-1e-6, -1e-12, 1e-12, 1e-6])
            for coefficient in (given[key] for key in names if key in given):
                if not coefficient.spatial:
                    continue
                values = coefficient(probes, t, checked=False).reshape(-1, 4)
                with np.errstate(invalid="ignore"):
                    wide, narrow = np.abs(values[:, [3, 2]] - values[:, [0, 1]]).T
                if (narrow > 0.5 * wide + 1e-9 * np.abs(values[:, 0])).any():
                    raise ValueError(
                        f"{coefficient.name} jumps at {name}={place:g}, and particles feel only "
                        "its derivative. Smooth the jump, or use method='mala' or the grid."
                    )


def explain(status: int, problem: Problem, x: Array, t: float, dt: float) -> Exception:
    """The error for a step from the point `x` (d, 1) that ended with `status`."""
    pairs = list(zip(problem.box.names, x[:, 0], strict=True))[:6]
    where = ", ".join(f"{name}={value:.6g}" for name, value in [*pairs, ("t", t)])
    if status == NOISELESS:
        return ValueError(
            f"a particle at ({where}) reached a reflecting wall that has no noise across it, "
            "where reflection has no meaning. Widen the domain, or make that wall Absorbing()."
        )
    if not _overflows(problem, x, t):
        try:
            check_coefficients(problem, x, t)
        except ValueError as error:
            return error
    return AccuracyError(
        f"the particles blew up: a step of dt={dt:.3g} from ({where}) is not finite. Use a "
        "smaller dt. If that does not help, the process itself explodes, or a derivative of a "
        "coefficient is singular there."
    )


def _overflows(problem: Problem, x: Array, t: float) -> bool:
    """Whether `x` is so far out that the step is to blame, and not a coefficient."""
    try:
        with np.errstate(all="ignore", over="raise"):
            for coefficient in problem.coefficients:
                coefficient.call(x[: len(coefficient.names)].copy(), np.float64(t))
    except (FloatingPointError, OverflowError):
        return True
    return False
