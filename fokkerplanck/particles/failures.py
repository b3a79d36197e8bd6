"""Why a run could not go on, in words."""

from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.equation import interior
from fokkerplanck.particles.layout import NOISELESS
from fokkerplanck.problem import SDE, Coefficient, Problem
from grids import Array

ZOOMS = 5  # of 85 times each


class JumpError(ValueError):
    """A coefficient has a jump that the particles would not feel."""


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
            "gradient does not agree with differences of the potential near the start. It must "
            "be ∇V: not the force, and not divided by the temperature."
        )
    return given


def check_continuity(problem: Problem, origin: Array, reached: Array, t: float) -> None:
    """Refuse a jump in a coefficient whose derivative drives particles.

    It is looked for between `origin` (d,) and the outermost of the points `reached` (d, n), by
    zooming in on the largest third difference, which only at a jump does not shrink.
    """
    model, given = problem.model, problem.dynamics.coefficients
    if isinstance(model, SDE):
        names = ["noise", "diffusion"] if model.convention == "stratonovich" else []
    else:
        names = ["potential", "mobility", "diffusion"]
    outermost = np.union1d(reached[:4].argmin(axis=1), reached[:4].argmax(axis=1))
    lines = np.arange(len(outermost))
    for coefficient in (given[name] for name in names if name in given and given[name].spatial):
        ends = origin[:, None], reached[:, outermost]
        sizes: list[Array] = []
        for _ in range(ZOOMS):
            x = np.linspace(ends[0], ends[1], 257, axis=-1)
            values = coefficient(x, t, checked=False).reshape(-1, *x.shape[1:])
            within = problem.contains(x)
            # Between two samples that are both infinite there is a region, not just a pole.
            closed = np.asarray((np.isinf(values) & within).any(axis=0))
            if not sizes and (closed := closed[:, 1:] & closed[:, :-1]).any():
                raise JumpError(
                    f"{coefficient.name} is infinite{coefficient.describe(closed, x[..., 1:], t)}, "
                    "which particles do not feel. Make that a wall, or use method='mala'."
                )
            values = np.where(within & np.isfinite(values), values, np.nan)
            unit = np.fmax.reduce(np.abs(values), axis=(0, 2))
            thirds = np.nan_to_num(np.abs(np.diff(values, 3))).max(axis=0)
            worst = thirds.argmax(axis=1)
            sizes.append(thirds[lines, worst])
            ends = x[:, lines, worst], x[:, lines, worst + 3]
        if coefficient.name == "potential":
            unit = problem.dynamics.temperature(t) + 1e-9 * unit
        if (jumps := sizes[-1] > 0.4 * sizes[-3] + 1e-3 * unit).any():
            raise JumpError(
                f"{coefficient.name} jumps{coefficient.describe(jumps, ends[0], t)}, and particles "
                "feel only its derivative. Smooth the jump, or use method='mala' or the grid."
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
