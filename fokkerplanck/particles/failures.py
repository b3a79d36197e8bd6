"""Why a run could not go on, in words."""

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.layout import NOISELESS
from fokkerplanck.problem import SDE, Problem
from grids import Array


def check_coefficients(problem: Problem, x: Array, t: float) -> None:
    """Raise ValueError if a coefficient is not finite, or has the wrong sign, at `x` (d, n)."""
    for coefficient in problem.dynamics.coefficients.values():
        coefficient(x, t)
    with np.errstate(over="ignore", invalid="ignore"):
        problem.dynamics.diffusion(x, t)
    if problem.killing and (negative := problem.killing(x, t) < 0).any():
        raise ValueError(f"killing is negative{problem.killing.describe(negative, x, t)}")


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
                        "its derivative. Smooth the jump, or use the grid."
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
