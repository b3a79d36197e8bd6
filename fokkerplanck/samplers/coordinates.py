"""Glauber dynamics: each coordinate is redrawn from its conditional law at rate 1."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.simulation import read_particles, read_seed
from fokkerplanck.problem import Point, read_times
from fokkerplanck.progress import progress
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Constant, Estimate, with_error
from fokkerplanck.samplers.atoms import MAX_SPINS, Atoms, read_target
from fokkerplanck.samplers.entropy import ModifiedRatio
from fokkerplanck.samplers.lattices import DEPTH, cells_of, gap_on_box, log_masses
from fokkerplanck.samplers.resampling import Resampling
from fokkerplanck.samplers.tensorisation import by_curvature, by_dependence
from fokkerplanck.samplers.walkers import Hops, Slides
from grids import Array

_SEARCHED = 4000  # cells on which a density's entropy ratio is climbed
_MOST_JUMPS = 1e10


class ModifiedConstant(Constant):
    """The best C in Ent f ≤ C E(f, log f). The value is a lower bound, to rounding."""

    @property
    def lower(self) -> float:
        return self.value

    def __repr__(self) -> str:
        if (self.error or 0) < SETTLE * self:
            return f"C_MLSI = {with_error(self.value, self.error)}"
        return f"C_MLSI between {self.value:.4g} and {self.upper:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Glauber:
    """The chain of `glauber`, with E(f, g) = Σᵢ E Cov(f, g | all coordinates but i)."""

    law: Density | Atoms
    tol: float | None

    @cached_property
    def gap(self) -> Estimate:
        """The spectral gap: 1 for independent coordinates, and 0 if some states never connect."""
        law = self.law
        if law.domain.dimension == 1:
            return Estimate(1.0, 0.0)
        if isinstance(law, Density) and law.resolution:
            return gap_on_box(law, self.tol)
        gap, error = self._lattice[1].gap()
        if error > SETTLE * gap:
            message = f"the gap is below {gap + error:.1g}, where rounding hides it"
            raise AccuracyError(message, Estimate(gap, error))
        return Estimate(gap, error if isinstance(law, Atoms) else None)

    @cached_property
    def modified_log_sobolev(self) -> ModifiedConstant:
        """The best C in Ent f ≤ C E(f, log f), so that KL divergence falls like exp(−t/C).

        On finitely many states it is the largest ratio that a search finds. For a density on a
        `Box`, `.lower` and `.upper` bound it, and `.error` is the distance between them.
        """
        law, gap, doubt = self.law, self.gap, self.gap.error or 0.0
        if not gap:
            return _constant({"gap": math.inf}, math.inf, 0.0)
        found = {"gap": 1 / (2 * (gap + doubt))}
        if isinstance(law, Atoms) or not law.resolution:
            error = 0.0
            if len((chain := self._lattice[1]).root) > 1:
                found["extremal"], error = ModifiedRatio(chain).largest()
            error += max(found.values()) * (1e-7 + 2 * doubt / gap)
            return _constant(found, math.inf, error if isinstance(law, Atoms) else None)
        found["spike"], upper = 1.0, 1.0
        if law.domain.dimension > 1:
            found["tail"], upper = by_curvature(law)
            upper = min(upper, by_dependence(law))
        if upper > max(found.values()) * (1 + 1e-6):
            ratio = ModifiedRatio(Resampling(log_masses(law, cells_of(law, _SEARCHED), -DEPTH)))
            if (miss := abs(ratio.gap / gap - 1)) < 0.1:  # or else these cells are too coarse
                found["extremal"] = ratio.largest()[0] / (1 + 3 * miss)
        upper = max(upper, *found.values()) * (1 + 1e-7)
        return _constant(found, upper, upper - max(found.values()))

    def simulate(self, start: Any, times: Any, *, particles: int, seed: Any = None) -> Ensemble:
        """Independent paths of the chain in continuous time, from a `Point` or a law at time 0."""
        law, d, asked = self.law, self.law.domain.dimension, read_times(times, 0.0)[0]
        count, rng = read_particles(particles, len(asked), d), read_seed(seed)
        if asked.max() * d * max(count, 1000) > _MOST_JUMPS:
            raise ValueError(
                f"the limit is {_MOST_JUMPS:.0e} jumps: use fewer particles or less time"
            )
        origin = Atoms([start.coordinates]) if isinstance(start, Point) else read_target(start)
        if origin.domain.dimension != d:
            raise ValueError(f"the start needs one coordinate for each of {law.domain.names}")
        x = origin.sample(count, seed=rng)
        walk = Hops(*self._lattice, x) if isinstance(law, Atoms) else Slides(law, x)
        stops, rows = np.unique(asked, return_inverse=True)
        positions = np.empty((len(stops), count, d))
        with progress("redrawing") as report:
            for k, duration in enumerate(np.diff(stops, prepend=0)):
                jumps = rng.poisson(d * duration, count)
                for jump in range(jumps.max()):
                    axes = np.where(jumps > jump, rng.integers(d, size=count), -1)
                    for a in range(d):
                        walk.redraw(x, np.flatnonzero(axes == a), a, rng)
                    report((k + jump / jumps.max()) / len(stops))
                positions[k] = x
        never, names = np.full(count, np.inf), law.domain.names
        return Ensemble(asked, positions[rows], never, np.full(count, -1), (), 0.0, names, False)

    @cached_property
    def _lattice(self) -> tuple[list[Array], Resampling]:
        """For finitely many states: the values of each coordinate, and the chain on them."""
        law = self.law
        if isinstance(law, Density):
            return list(law.grid.centres), Resampling(log_masses(law, law.grid))
        nodes, cells = zip(*(np.unique(x, return_inverse=True) for x in law.points.T), strict=True)
        if math.prod(shape := list(map(len, nodes))) > 2**MAX_SPINS:
            raise ValueError(
                f"Glauber dynamics needs points on a lattice of at most {2**MAX_SPINS:,} sites; "
                f"these have {' × '.join(map(str, shape))} distinct coordinates"
            )
        logs = np.full(shape, -np.inf)
        np.logaddexp.at(logs, cells, law.log_weights)
        return list(nodes), Resampling(logs)

    def __repr__(self) -> str:
        return f"Glauber({self.law!r})"


def glauber(law: Any, *, tol: float | None = None) -> Glauber:
    """The chain in which each coordinate is redrawn, given the others, at rate 1.

    Parameters
    ----------
    law
        A `Density`, a frozen `scipy.stats` law, `Ising`, or `Atoms` on a lattice.
    tol
        The relative error allowed in the gap of a density on a `Box`.

    Examples
    --------
    >>> from scipy import stats
    >>> chain = glauber(stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]))
    >>> round(chain.gap, 6), round(chain.modified_log_sobolev, 4)
    (0.4, 2.5)
    """
    Accuracy.of(tol, 1)
    return Glauber(read_target(law), tol)


def _constant(found: dict[str, float], upper: float, error: float | None) -> ModifiedConstant:
    best = max(found, key=found.__getitem__)
    facts = {"upper": upper, "attained": best == "extremal", "candidate": best, "witness": None}
    return ModifiedConstant(found[best], error, None, name="C_MLSI", **facts)
