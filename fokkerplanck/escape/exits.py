"""When paths get out, and which way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.escape.fields import solve_field
from fokkerplanck.escape.paths import Goal, Paths
from fokkerplanck.escape.stopping import Stopped
from fokkerplanck.linalg.resolvent import Solve
from fokkerplanck.problem import Problem
from fokkerplanck.questions.bounded import BoundedField
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.fields import Field
from grids import Array

_LONGEST = 1e280


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExitTime(BoundedField):
    """The `Field` of the mean exit time."""

    find_variance: Callable[[], Field]

    @cached_property
    def variance(self) -> Field:
        """The `Field` of the exit time's variance, solved for on first use."""
        return self.find_variance()


def mean_exit_time(
    problem: Problem,
    target: Any = None,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> ExitTime:
    """The field x ↦ E[τ | X(0) = x], which solves LT = −1, with its `.variance`.

    τ is the first time at which a path enters `target`, leaves by an open wall, or is killed.

    Parameters
    ----------
    target
        A function of the coordinates that is positive inside the set.
    tol
        The largest error allowed, over the largest value in the field's `.region`.
    resolution, estimate_error
        As for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> well = fp.Problem(fp.Langevin(lambda x: x**2 / 2), fp.Box.space(1))
    >>> time = fp.mean_exit_time(well, lambda x: x - 2)
    >>> round(time(0), 4), round(time.variance(0), 2)
    (10.4284, 105.28)
    """
    sets = {} if target is None else {"target": target}
    paths = Paths("mean_exit_time", problem, sets, tol, resolution)
    if not (sets or problem.open_walls or problem.killing):
        raise ValueError(
            "no path ever gets out: give a target, or a problem with an Absorbing() wall or killing"
        )

    def variance() -> Field:
        return solve_field(paths, Goal("the variance of the exit time", _variance), estimate_error)

    field = solve_field(paths, Goal("the mean exit time", _mean), estimate_error)
    return ExitTime(**vars(replace(field)), find_variance=variance)


def exit_probability(
    problem: Problem,
    wall: str,
    tol: float | None = None,
    *,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Field:
    """The field of the chance that a path ends at `wall`, or by ``"killing"``.

    The other arguments are as for `mean_exit_time`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(1, noise=1), fp.Box(x=(0, 2)), fp.Absorbing())
    >>> round(exit_probability(problem, "x+")(0.75), 6)
    0.791364
    """
    paths = Paths("exit_probability", problem, {}, tol, resolution)
    exits = [*problem.open_walls, *["killing"] * bool(problem.killing)]
    if wall not in exits:
        raise ValueError(f"no path ends by {wall!r}; the ways out are {exits or 'none'}")
    return solve_field(paths, Goal.chance(f"the chance to end by {wall}", wall), estimate_error)


def _mean(stopped: Stopped, green: Solve) -> Array:
    return _finite(green(np.ones(stopped.rates.shape[0])))


def _variance(stopped: Stopped, green: Solve) -> Array:
    mean = _mean(stopped, green)
    with np.errstate(over="ignore", invalid="ignore"):
        return _finite(green(2 * mean) - mean**2)


def _finite(times: Array) -> Array:
    if not (np.abs(times) < _LONGEST).all():
        raise AccuracyError(
            f"the answer is infinite, or over {_LONGEST:g}: some paths meet a barrier that they "
            "all but never cross. Keep the domain to the part that reaches the exit."
        )
    return times
