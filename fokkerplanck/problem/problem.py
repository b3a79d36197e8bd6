"""A model on a domain, with its walls."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fokkerplanck.problem.coefficients import Coefficient, Points, Vectorized
from fokkerplanck.problem.dynamics import Dynamics, bind
from fokkerplanck.problem.gaps import without_gaps
from fokkerplanck.problem.models import Model
from fokkerplanck.problem.walls import Absorbing, Reflecting, Robin, Wall, every_wall
from grids import Array, Box, Grid, Mesh, Region, read_domain, real_array


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """A model on a domain: ∂p/∂t = L*p − killing·p + source.

    Parameters
    ----------
    model
        An `SDE`, `Langevin` or `Kramers`.
    domain
        A `Box`, where the library chooses the cells, a `Grid`, or a FiPy mesh.
    walls
        One condition for all walls, or a mapping such as ``{"x+": Absorbing()}``.
        Walls reflect by default.
    killing
        The rate at which mass is removed at each point.
    source
        The mass added for each unit of volume and time.
    breaks
        ``{"t": [...], "x": [...]}``: jumps, kinks and features too narrow to be found unaided.
    scheme
        ``"monotone"`` demands non-negative rates, if need be at first order.

    Examples
    --------
    >>> from fokkerplanck import SDE
    >>> Problem(SDE(lambda x: -x, noise=1), Box(x=(0, 2)), walls={"x+": Absorbing()})
    Problem(SDE(drift(x), noise=1), Box(x=(0, 2)), walls={'x+': Absorbing(reinject=None)})
    """

    model: Model
    domain: Box | Grid
    walls: dict[str, Wall]
    killing: Coefficient | None
    source: Coefficient | None
    breaks: dict[str, tuple[float, ...]]
    scheme: Literal["monotone"] | None
    box: Box
    dynamics: Dynamics
    inside: Coefficient | None

    def __init__(
        self,
        model: Model,
        domain: Box | Grid,
        walls: Wall | Mapping[str, Wall] | None = None,
        killing: Any = None,
        source: Any = None,
        breaks: Mapping[str, Any] | None = None,
        scheme: Literal["monotone"] | None = None,
    ) -> None:
        domain = read_domain(domain)
        box = box_of(domain)
        if scheme not in (None, "monotone"):
            raise ValueError(f"scheme must be None or 'monotone', not {scheme!r}")
        dynamics, conditions = bind(model, box), every_wall(walls, box.wall_names)
        places = _read_breaks(breaks, box)
        inputs = [coefficient.value for coefficient in dynamics.coefficients.values()]
        box, closed, ends = without_gaps(box, inputs, shrink=isinstance(domain, Box))
        if closed:
            if isinstance(domain, Mesh) or (
                "edge" in closed and conditions.get("edge", Reflecting()) != Reflecting()
            ):
                raise ValueError(
                    "a table with inf or NaN needs a Box or a Grid, whose curved wall reflects"
                )
            region = region_of(box)
            domain = region.cut(domain, box) if isinstance(domain, Grid) and region else box
            dynamics, conditions = (
                bind(model, box),
                conditions | dict.fromkeys(closed, Reflecting()),
            )
            places[box.names[0]] = tuple(sorted({*places.get(box.names[0], ()), *ends}))
        vars(self).update(
            model=model,
            domain=domain,
            walls=conditions,
            killing=_field(killing, "killing", box),
            source=_field(source, "source", box),
            breaks=places,
            scheme=scheme,
            box=box,
            dynamics=dynamics,
            inside=_field(box.inside, "inside", box),
        )
        if self.inside and self.inside.temporal:
            raise ValueError("inside may not depend on t")
        if (
            self.inside
            and np.asarray(self.inside.call(np.ones((box.dimension, 2)), 0)).dtype == bool
        ):
            raise ValueError(
                "inside gives True or False, which does not say where the wall is. Give a function "
                "that is positive inside and negative outside, such as 1 - x**2 - y**2."
            )

    @property
    def coefficients(self) -> list[Coefficient]:
        extras = [extra for extra in (self.killing, self.source) if extra]
        return [*self.dynamics.coefficients.values(), *extras]

    @cached_property
    def time_dependent(self) -> bool:
        return bool(self.box.moving) or any(c.temporal for c in self.coefficients)

    @cached_property
    def open_walls(self) -> list[str]:
        """The walls that mass crosses, whether or not it is put back."""
        return [name for name, wall in self.walls.items() if wall not in (Reflecting(), Robin(0))]

    @property
    def loses_mass(self) -> bool:
        walls = [self.walls[name] for name in self.open_walls]
        kept = [isinstance(wall, Absorbing) and wall.reinject is not None for wall in walls]
        return self.killing is not None or not all(kept)

    @cached_property
    def region(self) -> Region | None:
        """The part of the box that is inside, if there is a curved wall."""
        return region_of(self.box, isinstance(self.walls.get("edge"), Absorbing))

    def contains(self, points: Points) -> Array:
        """Which points are in the domain or on its boundary."""
        within = self.box.encloses(list(points))
        if self.inside:
            within = within & (self.inside(self.box.wrap(list(points)), checked=False) >= 0)
        return within

    def at(self, t: float) -> Problem:
        """The same problem with every coefficient frozen at time `t`."""
        if not np.isfinite(real_array(t, "t")):
            raise ValueError(f"t must be finite, not {t!r}")
        frozen = {name: _freeze(c, t) for name, c in self.dynamics.coefficients.items()}
        return self.replace(
            model=replace(self.model, **frozen),
            domain=self.box.at(t) if self.box.moving else self.domain,
            killing=self.killing and _freeze(self.killing, t),
            source=self.source and _freeze(self.source, t),
            breaks={name: places for name, places in self.breaks.items() if name != "t"},
        )

    def replace(self, **changes: Any) -> Problem:
        """A copy with some arguments changed."""
        current = {name: getattr(self, name) for name in inspect.signature(Problem).parameters}
        plain = {k: v.value if isinstance(v, Coefficient) else v for k, v in current.items()}
        return Problem(**{**plain, **changes})

    def __reduce__(self) -> tuple[Any, ...]:
        extras = [extra and extra.value for extra in (self.killing, self.source)]
        return Problem, (self.model, self.domain, self.walls, *extras, self.breaks, self.scheme)

    def __repr__(self) -> str:
        inputs = ", ".join(map(repr, self.dynamics.coefficients.values()))
        parts = [f"{type(self.model).__name__}({inputs})", repr(self.domain)]
        if self.open_walls:
            parts.append(f"walls={ {name: self.walls[name] for name in self.open_walls} }")
        parts += [repr(extra) for extra in (self.killing, self.source) if extra]
        return f"Problem({', '.join(parts)})"


def box_of(domain: Box | Grid) -> Box:
    """The region that a domain covers."""
    return domain if isinstance(domain, Box) else domain.box


def region_of(box: Box, vanish: bool = False) -> Region | None:
    """The region of a `Box` with ``inside=``. Where that function is NaN is outside."""
    if box.inside is None:
        return None
    inside = Coefficient(box.inside, "inside", box).scalar()
    return Region(
        lambda x: np.nan_to_num(inside(box.wrap(list(x)), checked=False), nan=-1e-300), vanish
    )


def check_problem(problem: object, *, moving: bool = False) -> Problem:
    """`moving` says whether the question can deal with walls that move."""
    if not isinstance(problem, Problem):
        raise TypeError(f"expected a Problem(model, domain), not {type(problem).__name__}")
    if problem.box.moving and not moving:
        raise ValueError("this question needs walls that stay put. Freeze them with problem.at(t).")
    return problem


def _field(value: Any, name: str, box: Box) -> Coefficient | None:
    """A scalar field, or None if it is absent or zero."""
    if value is None:
        return None
    field = Coefficient(value, name, box).scalar()
    if field.constant and np.any(np.less(value, 0)):
        raise ValueError(f"{name} must not be negative; got {value!r}")
    return None if field.constant and not np.any(value) else field


def _freeze(coefficient: Coefficient, t: float) -> Any:
    if not coefficient.temporal:
        return coefficient.value
    if not coefficient.spatial:
        return coefficient([np.zeros(())], t).tolist()
    if isinstance(coefficient.value, Vectorized):
        return Vectorized(lambda x: coefficient.call(x, t))
    return lambda *x: coefficient.call(x, t)


def _read_breaks(breaks: Mapping[str, Any] | None, box: Box) -> dict[str, tuple[float, ...]]:
    if breaks is not None and not isinstance(breaks, Mapping):
        raise TypeError(f"breaks must be a mapping such as {{'x': [0.5]}}, not {breaks!r:.80}")
    found = {}
    for name, places in (breaks or {}).items():
        if name not in ("t", *box.names):
            raise ValueError(f"unknown axis {name!r} in breaks; use 't' or one of {box.names}")
        values = real_array(places, f"the breaks of {name}")
        if not np.isfinite(values).all():
            raise ValueError(f"the breaks of {name} must be finite; got {places!r:.80}")
        found[name] = tuple(np.unique(values).tolist())
    return found
