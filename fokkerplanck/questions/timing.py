"""Runs whose coefficients depend on time: finding their switches and pulses, and crossing them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.line import Line
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.linalg.collocation import Instant, Timetable, collocate
from fokkerplanck.linalg.flow import Flow, Leg
from fokkerplanck.linalg.resolvent import is_tridiagonal
from fokkerplanck.linalg.tridiagonal import fit_rates, rate_table, run_line, steady_rates
from fokkerplanck.problem import Coefficient, Problem
from fokkerplanck.problem.tables import tabulate
from fokkerplanck.refinement.features import Probe, scan
from fokkerplanck.refinement.spans import joined, no_needs
from grids import Array, Box, Grid
from grids.panels import Panels

# The first look takes two samples of anything that lasts 1/2000 of the run; the second, made
# only if that found something, has enough of them to tell its two ends apart.
_SAMPLES = 4096, 32768
_PLACES = 48
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and never cancel
_STEP = 6.0  # the longest step, in the lengths that would resolve a feature on a grid


@dataclass(frozen=True, eq=False)
class Clock:
    """What the runs of one question have learnt about the coefficients' changes."""

    tables: dict[tuple[Box, float, float], Timetable] = field(default_factory=dict)
    edges: dict[Timetable, Array] = field(default_factory=dict)  # of the panels that were needed

    def table(self, problem: Problem, grid: Grid, t0: float, duration: float) -> Timetable:
        key = grid.box, t0, duration
        if key not in self.tables:
            self.tables[key] = timetable(problem, grid, t0, duration)
        return self.tables[key]


@dataclass(frozen=True, eq=False)
class Drive:
    """A problem on one grid, from `t0` for `duration`. `generator` assembles it at any time."""

    problem: Problem
    grid: Grid
    scheme: Scheme
    open_cuts: bool
    generator: Callable[[float], Generator]
    clock: Clock
    t0: float
    duration: float

    def run(
        self, vector: Array, durations: Array, tol: float, backward: bool, weights: Array | None
    ) -> tuple[Sequence[str], Leg]:
        """The names of the sinks, and the solution. The last column of `taken` is the source's."""
        if not backward and weights is None and (found := self.line_rates(tol)):
            return found[0], run_line(found[1], len(found[0]), vector, durations, tol)[0]
        sinks: list[str] = []

        def instant(t: float) -> Instant:
            generator = self.generator(t)
            sinks[:] = () if backward else generator.sinks
            return Flow(generator.chain, backward, weights), None if backward else generator.source

        table = self.clock.table(self.problem, self.grid, self.t0, self.duration)
        return sinks, collocate(instant, vector, self.t0, durations, tol, table)

    def line_rates(self, tol: float) -> tuple[Sequence[str], Panels] | None:
        """If mass only jumps to neighbours: the sinks, and the rates against the time since t0."""
        problem, t0 = self.problem, self.t0
        if self.grid.dimension > 1 or any(
            getattr(w, "reinject", None) is not None for w in problem.walls.values()
        ):
            return None
        if line := Line.of(problem, self.grid, self.scheme, self.open_cuts):
            sinks = line.sinks
        elif is_tridiagonal((first := self.generator(t0)).chain):
            sinks = first.sinks
        else:
            return None

        def tables(since: Array) -> Array:
            if line and (table := line.rates(t0 + since)) is not None:
                return table
            generators = map(self.generator, (t0 + since).tolist())
            return np.array([rate_table(g.chain, g.source) for g in generators])

        if not problem.time_dependent:
            return sinks, steady_rates(tables(np.zeros(1)), self.duration)
        table, known = self.clock.table(problem, self.grid, t0, self.duration), self.clock.edges
        edges = known[table] if table in known else table.edges(self.duration)
        # Once polynomials have failed, they are not tried again.
        rates = fit_rates(tables, self.grid.size, t0, edges, tol) if len(edges) else None
        known[table] = rates.edges if rates else edges[:0]
        return (sinks, rates) if rates else None


def timetable(problem: Problem, grid: Grid, t0: float, duration: float) -> Timetable:
    """What a time stepper must not skip, judged at places spread over `grid`."""
    places = grid.scattered(_PLACES)
    stops, needs = [t - t0 for t in problem.breaks.get("t", ())], no_needs()
    for coefficient in problem.coefficients:
        if not coefficient.temporal or getattr(coefficient.value, "smooth", False):
            continue
        probe = _signature(coefficient, places, t0, duration)
        for count in _SAMPLES:
            nodes = [duration * np.linspace(0.4631e-9, 1 - 1e-9, count)]
            values = probe.function(nodes)
            # A pulse at the very end of the run may be all that gives the values a size.
            unit = None if values[3:-3].any() else float(np.abs(values).max())
            breaks, found = scan(Probe(probe.function, unit), 0, values, nodes, 0)
            if not breaks and not (found[1] < 16 * duration / count).any():
                break
        rough = len(found[0]) > 0.9 * count and len(breaks) > 0
        if rough and _is_single(tabulate(coefficient, places, t0 + nodes[0][::97])):
            raise ValueError(
                f"{coefficient.name} returns float32, whose rounding looks like endless switches "
                "in time. Compute it in float64."
            )
        stops, needs = stops + breaks, joined(needs, found)
    inner = np.unique([t for t in stops if 1e-13 * duration < t < duration * (1 - 1e-13)])
    grain = 1024 * float(np.spacing(abs(t0) + duration))
    distinct = np.diff(inner, prepend=0) > grain
    order = np.argsort(needs[0])
    return Timetable(inner[distinct], needs[0][order], _STEP * needs[1][order], grain)


def _is_single(values: Array) -> bool:
    """Whether they are all float32 numbers."""
    with np.errstate(over="ignore"):
        return bool((values == values.astype(np.float32)).all())


def telling_times(table: Timetable, t0: float, duration: float) -> list[float]:
    """A few times at which to examine the coefficients: spread out, and inside brief episodes."""
    edges = np.concatenate([[0], table.stops, [duration]])
    briefest = ((edges[1:] + edges[:-1]) / 2)[np.argsort(np.diff(edges))[:4]]
    sharpest = table.places[np.argsort(table.lengths)[:1]]
    spread = duration * np.array([0, 0.137, 0.419, 0.733, 1])
    return list(t0 + np.unique(np.concatenate([spread, briefest, sharpest])))


def _signature(coefficient: Coefficient, places: Sequence[Array], t0: float, last: float) -> Probe:
    """One number for each time that changes if the coefficient does, at any of the places."""

    def table(since: Array) -> Array:
        return tabulate(coefficient, places, t0 + since).reshape(-1, len(since), count)

    count = _PLACES if coefficient.spatial else 1
    sizes = np.abs(table(np.linspace(0, last, 9)))
    sizes = sizes.max(axis=1, where=np.isfinite(sizes), initial=0)[..., None]
    weights = 1 + np.arange(sizes.size).reshape(sizes.shape) * _GOLDEN % 1
    if typical := np.sort(sizes, axis=None)[sizes.size // 2]:
        weights /= sizes + typical

    def signature(points: Sequence[Array]) -> Array:
        since = points[0].clip(0, last).ravel()
        parts = np.array_split(since, 1 + len(since) // _SAMPLES[0])
        values = np.concatenate([(table(part) @ weights).sum(axis=0) for part in parts])
        return np.where(np.isfinite(values), values, 0).reshape(points[0].shape)

    return Probe(signature)
