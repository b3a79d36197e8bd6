"""The probability current."""

from __future__ import annotations

from typing import Any

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import WIDTHS, Scheme
from fokkerplanck.problem import Problem, check_problem
from fokkerplanck.questions.bounded import Boundaries, BoundedField, BoundedVectorField
from fokkerplanck.questions.covering import mark_ends
from fokkerplanck.questions.crossings import face_flows
from fokkerplanck.questions.largest import FLOOR, Largest
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.within import LargestWithin
from fokkerplanck.refinement.ladder import Refined, Resolution, Rung, first_level, refine
from fokkerplanck.refinement.spans import Span, spans_like
from fokkerplanck.refinement.survey import Survey, Trial
from fokkerplanck.results.density import Density
from fokkerplanck.results.fields import Field, VectorField
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.starts import check_start
from grids import Array, CutGrid, GradedAxis, Grid, Mesh, along
from grids.interpolation import without_weight
from grids.overlaps import whole_volumes
from grids.regions import eroded, smoothly_continued

_ROUNDING = 1e-14  # of the flow out of a cell: a net flow below it cannot be told from zero


def current(problem: Problem, density: Density, *, tol: float | None = None) -> VectorField:
    """The flux Jᵢ = μᵢp − ∂ⱼ(Dᵢⱼp), with the coefficients at the density's time.

    It is the net flow of the scheme's own jumps through the faces of the cells, so at an
    absorbing wall it is the rate at which mass leaves.

    Parameters
    ----------
    density
        Any `Density` on the problem's axes. One that came from this problem is solved for
        again, as finely as its current needs.
    tol
        On a `Box`, the largest error allowed, over the largest value.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> ring = fp.Problem(fp.SDE(3, noise=1), fp.Box(x=(0, 2), periodic="x"))
    >>> fp.current(ring, fp.stationary(ring))(0.5).round(6)
    array([1.5])
    """
    if not isinstance(density, Density):
        raise TypeError(f"density must be a Density, such as run[-1]; got {density!r:.80}")
    check_start(density, check_problem(problem), "the density")
    if isinstance(problem.domain, Mesh) or isinstance(density.profile.grid, Mesh):
        raise ValueError("current needs cells that line up along the axes: use a Box with inside=")
    profile = density.profile
    if profile.atom:
        raise ValueError("all the mass is at one point, so it has no current. Take a later time.")
    if problem.time_dependent and profile.time is None:
        raise ValueError(
            "the coefficients depend on time, and the density has none. Use problem.at(t), or "
            "Density(..., time=t)."
        )
    solver = Solver(problem, tol, times=[profile.time or 0.0])
    if solver.grid is None and profile.layout:
        return _on_box(solver, profile)
    grid = solver.grid or (problem.region.cut(profile.grid) if problem.region else profile.grid)
    masses = Seed(density, problem, solver.accuracy).plain_masses(grid)
    values = _at_centres(solver, grid, solver.scheme(grid), masses)
    return _vector(solver, profile, grid, values, None, float(np.abs(values).max()), None)


def _on_box(solver: Solver, profile: Profile) -> VectorField:
    origin, accuracy, diagonal = profile.origin, solver.accuracy, solver.problem.dynamics.diagonal
    own = origin is not None and origin.solver.problem is solver.problem and origin.intact()
    found: Survey = origin.found if own else _cells_for(solver, profile)
    scheme: Scheme = (origin.solver if own else solver).scheme_for(found)
    coarse = found.layout.grid(first_level(profile.grid.dimension))
    gross = _one_way(solver.generator(coarse, scheme), profile)
    # A slope has more error than the values that it is taken from.
    blur = 0.0 if own or profile.exact else 20 * (profile.error or 0.0) / max(profile.mass, 1e-300)
    blur += origin.inherited / max(profile.mass, 1e-300) if own else 0.0
    norm = Largest(
        gross * (0.1 if blur > 4 * accuracy.cut else FLOOR),
        joint=True,
        weighted=coarse.dimension > 1,
    )
    if solver.problem.inside:
        walls = Boundaries(solver.problem, coarse.box)
        norm = LargestWithin(
            norm.floor, joint=True, boundaries=walls, settle=accuracy.settle, rough=True
        )
    net = [1.0]  # the share of the one-way flux that the current was on the last grid

    def solve(grid: Grid) -> Rung:
        if own:
            masses, error = origin.masses(grid, scheme, max(accuracy.time * net[0] / 10, 1e-13))
        else:
            masses, error = (profile.pdf(grid.points) * grid.volumes).ravel(), 0.0
        values = _at_centres(solver, grid, scheme, masses)
        for a, (axis, flux) in enumerate(zip(grid.axes, scheme.fluxes, strict=True)):
            if not (own and diagonal and flux == "fitted"):
                assert isinstance(axis, GradedAxis)
                _mend_walls(np.moveaxis(values, a + 1, 0), axis, WIDTHS.get(flux, 1))
        net[0] = float(np.clip(norm.sizes(values, grid)[0] / gross, FLOOR, 1))
        noise = 10 * error / max(profile.mass, 1e-300) + _ROUNDING * max(grid.shape)
        return Rung(grid, values, unseen=gross * noise)

    def cut(value: Rung) -> Array:
        assert value.fields is not None
        within = value.fields * (value.grid.volumes > 0)
        beyond = _near_cuts(without_weight(within, value.grid), value.grid, solver.problem)
        return np.asarray(4 * beyond + 10 * found.leak * norm.largest(value).max())

    def finish(result: Refined) -> VectorField:
        assert result.value.fields is not None
        scale = float(norm.scales(result.value, result.errors, accuracy).max())
        error = float(norm.counted(result.value, result.errors).max()) / scale
        resolution = Resolution(found.layout, result.levels, found.clear)
        grid, values = result.value.grid, result.value.fields
        doubtful = norm.doubtful(result) if isinstance(norm, LargestWithin) else None
        return _vector(solver, profile, grid, values, error, scale, resolution, doubtful)

    return refine(
        solve,
        finish,
        found.layout,
        accuracy,
        # Sharing a diagonal jump between two rows is right to second order only.
        powers=scheme.powers if diagonal else sorted({2, 4, 6, *scheme.powers})[:4],
        norm=norm,
        shared=cut,
        inherited=blur * gross,
    )


def _cells_for(solver: Solver, profile: Profile) -> Survey:
    """The density's own cells, with faces on the kinks of the problem's coefficients."""
    layout, problem = profile.layout, solver.problem
    assert layout

    def guess() -> list[Span]:
        spans = spans_like(layout, problem.box)
        for span in spans:
            span.ends = np.clip(span.ends, *span.bounds).tolist()
            span.keep = list(span.ends)
        middle = np.array([np.mean(span.ends) for span in spans])
        return mark_ends(problem, spans, middle, solver.times[0])

    def attempt(grid: Grid) -> Trial:
        masses = profile.pdf(grid.points) * grid.volumes / max(profile.mass, 1e-300)
        return Trial(masses[None], None if profile.exact else np.zeros((grid.dimension, 2)))

    return solver.survey(guess, attempt)


def _at_centres(solver: Solver, grid: Grid, scheme: Scheme, masses: Array) -> Array:
    """(d, *shape): the flux at each centre, from those through the faces."""
    generator, components = solver.generator(grid, scheme), []
    drained = dict(zip(generator.sinks, generator.chain.outflow(masses), strict=True))
    leaving = np.abs(generator.chain.bands[0] * masses).reshape(grid.shape)
    for a, axis in enumerate(grid.axes):
        faces = np.moveaxis(face_flows(generator, masses, a), a, 0)
        width = WIDTHS["ninth"] if scheme.fluxes[a] == "ninth" else 1
        flows = np.moveaxis(_cell_means(faces, width, axis.periodic), 0, a)
        flows[np.abs(flows) < _ROUNDING * leaving] = 0
        for name, seed in solver.returns.items():
            if seed.point and grid.dimension == 1 and name in drained:
                # What is put back at a point flows out from there to the cells that share it.
                law = generator.chain.returns[generator.sinks.index(name)]
                flows = flows + np.sign(axis.centres - seed.point[0]) * law * drained[name] / 2
        depths = axis.volumes / axis.centres**axis.curvature
        components.append(flows * along(depths, a, grid.dimension) / whole_volumes(grid))
    if isinstance(grid, CutGrid):
        # The faces of a cut cell do not show its flux, so that is continued from inside.
        whole = eroded(grid, grid.alive, [1] * grid.dimension)
        return smoothly_continued(np.array(components), grid, whole, degree=2)
    return np.array(components)


def _cell_means(faces: Array, width: int, periodic: bool) -> Array:
    """The mean over each cell of the polynomial through `width` faces on either side.

    A conservative difference has face values whose mean, not whose middle value, is the flux.
    """
    offsets, degrees = np.arange(-width, width) + 0.5, np.arange(2 * width)
    moments = (degrees % 2 == 0) * 0.5**degrees / (degrees + 1)
    weights = np.linalg.solve(offsets ** degrees[:, None], moments)
    count = len(faces) - 1
    index = np.arange(1 - width, count + width)
    padded = faces[index % count if periodic else index.clip(0, count)]
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, 2 * width, 0) @ weights)


def _mend_walls(lines: Array, axis: GradedAxis, depth: int) -> None:
    """Extrapolate into the cells at the walls, where the scheme's flux has an error of its own.

    That error is no series in the cell size, so refinement would not remove it.
    """
    grading = axis.grading
    for side, view in enumerate(() if grading.wraps_smoothly else (lines, lines[::-1])):
        order = min(6, int(np.diff(grading.shares)[-side]) * axis.level - depth)
        if grading.quiet[side] or axis.powers[side] is not None or order < 2:
            continue
        # The weights with which a difference of this order vanishes.
        weights = -np.poly(np.ones(order))[1:]
        for cell in reversed(range(depth)):
            view[cell] = np.tensordot(weights, view[cell + 1 : cell + 1 + order], 1)


def _one_way(generator: Generator, profile: Profile) -> float:
    """The size of the terms that cancel in the current: the flux by which p would spread."""
    grid = generator.grid
    values = profile.pdf(grid.points)
    spreads = generator.landscape.diffusivities
    masses = values * grid.volumes + 1e-300
    sizes = [0.0]
    for x, spread in zip(grid.points, spreads, strict=True):
        mean = np.average(x + 0 * masses, weights=masses)
        width = np.sqrt(np.average((x - mean) ** 2 + 0 * masses, weights=masses))
        sizes.append(np.average(spread * without_weight(values, grid), weights=masses) / width)
    return float(max(sizes))


def _near_cuts(values: Array, grid: Grid, problem: Problem) -> float:
    """The largest flux close to an end of the cells that is no end of the domain."""
    sizes = [0.0]
    for a, side in np.ndindex(grid.dimension, 2):
        if grid.box.bounds[a][side] != problem.box.bounds[a][side]:
            lines = np.moveaxis(values, a + 1, 0)[:: 1 - 2 * side]
            sizes.append(np.abs(lines[: 1 + len(lines) // 50]).max())
    return float(max(sizes))


def _vector(
    solver: Solver,
    profile: Profile,
    grid: Grid,
    values: Array,
    error: float | None,
    scale: float,
    resolution: Resolution | None,
    doubtful: Array | None = None,
) -> VectorField:
    problem, labels = solver.problem, [f"current along {name}" for name in grid.names]
    more: dict[str, Any] = {"time": profile.time, "resolution": resolution, "scale": scale}
    more |= {"beyond": lambda x: np.zeros(len(x[0])), "weighted": grid.dimension > 1}
    pairs = zip(values, labels, strict=True)
    if not problem.inside:
        parts = (Field(grid, v, problem.box, error, grid.box, name, **more) for v, name in pairs)
        return VectorField(tuple(parts))
    walls = Boundaries(problem, grid.box, values={"edge": 0.0})
    return BoundedVectorField(
        tuple(
            BoundedField.of(grid, v, walls, error, name, doubtful=doubtful, **more)
            for v, name in pairs
        )
    )
