"""Stationary laws against closed forms: the true L¹ error is within `.error`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from scipy.linalg import solve_continuous_lyapunov

from fokkerplanck import (
    SDE,
    Absorbing,
    AccuracyError,
    Box,
    Grid,
    Kramers,
    Langevin,
    Point,
    Problem,
    generator,
    stationary,
)

INF = np.inf
LINE, PLANE, HALF, UNIT = Box.space(1), Box.space(2), Box(x=(0, INF)), Box(x=(0, 1))
CIRCLE = Box(x=(0, 2 * np.pi), periodic="x")


def quadrature(density):
    """Gauss points in each cell, and midpoints far beyond the cut."""
    nodes, weights = [], np.ones(())
    for axis, bounds in zip(density.grid.axes, density.domain.bounds, strict=True):
        edges, d = axis.edges, density.grid.dimension
        parts = [[part.ravel() for part in axis.rule(edges[:-1], edges[1:], {1: 8, 2: 3, 3: 2}[d])]]
        steps = np.append(0, np.geomspace(0.3, 1e6, {1: 3000, 2: 40, 3: 12}[d]))
        for knots in edges[0] - axis.widths[0] * steps, edges[-1] + axis.widths[-1] * steps:
            knots = np.unique(knots.clip(*bounds))
            parts.append([(knots[1:] + knots[:-1]) / 2, np.diff(knots)])
        x, w = np.concatenate(parts, axis=1)
        nodes.append(x)
        weights = np.multiply.outer(weights, w)
    return np.meshgrid(*nodes, indexing="ij"), weights


def check(problem, log_truth, mass=1.0, tol=None, bound=None):
    density = stationary(problem, tol=tol)
    points, weights = quadrature(density)
    with np.errstate(all="ignore"):
        logs = log_truth(*points)
    truth = np.exp(logs - logs.max())
    truth *= mass / (truth * weights).sum()
    bound = bound or tol or (1e-6 if problem.box.dimension < 3 else 1e-4)
    assert (np.abs(density.pdf(*points) - truth) * weights).sum() <= density.error <= bound * mass
    assert density.values.min() >= 0
    return density


def two_wells(centre, width):
    def parts(x):
        return -(x**2) / 2, -(((x - centre) / width) ** 2) / 2 - np.log(width)

    def slope(x):
        share = special.expit(np.subtract(*parts(x)))
        return share * x + (1 - share) * (x - centre) / width**2

    return lambda x: -np.logaddexp(*parts(x)), slope, LINE, 1


GRADIENTS = {
    "far": (lambda x: (x - 1e6) ** 2 / 2, lambda x: x - 1e6, LINE, 1),
    "SI units": (lambda x: 5e-7 * x**2, lambda x: 1e-6 * x, LINE, 4.1e-21),
    "deep wells": (
        lambda x: (x**2 - 1) ** 2 + x / 100,
        lambda x: 4 * x**3 - 4 * x + 0.01,
        LINE,
        0.005,
    ),
    "many wells": (
        lambda x: x**2 / 50 + np.cos(3 * x),
        lambda x: x / 25 - 3 * np.sin(3 * x),
        LINE,
        0.5,
    ),
    "narrow well": two_wells(8, 0.01),
    "distant well": two_wells(200, 0.5),
    "towering barrier": two_wells(333.3, 0.07),
    "Cauchy": (lambda x: np.log1p(x**2), lambda x: 2 * x / (1 + x**2), LINE, 1),
    "kink": (lambda x: abs(x - 0.3), lambda x: np.sign(x - 0.3), LINE, 1),
    "half line": (lambda x: 2 * x, lambda x: 2, HALF, 1),
    "pole": (lambda x: x + np.log(x) / 2, lambda x: 1 + 0.5 / x, HALF, 1),
    "quartic": (
        lambda x: x**4 / 8 - 0.15 * x**2,
        lambda x: x**3 / 2 - 0.3 * x,
        Box(x=(-2.2, 2.2)),
        0.125,
    ),
    "flat": (lambda x: 0 * x, lambda x: 0, UNIT, 1),
    "flat circle": (lambda x: 0 * x, lambda x: 0, CIRCLE, 1),
    "peak on the seam": (lambda x: -np.cos(x), np.sin, CIRCLE, 0.002),
    "thin layer": (lambda x: x, lambda x: 1, UNIT, 1e-5),
    "wide box": (lambda x: (x - 37) ** 2 / 2, lambda x: x - 37, Box(x=(-1e5, 1e5)), 1),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient_flows_both_ways(name):
    potential, slope, box, temperature = GRADIENTS[name]
    for model in (
        Langevin(potential, temperature=temperature),
        SDE(lambda x: -slope(x), diffusion=temperature),
    ):
        check(Problem(model, box), lambda x: -potential(x) / temperature)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.floats(-4, 2), st.floats(-1, 1), st.floats(0, 1)),
    centre=st.floats(-1e3, 1e3),
    scale=st.floats(-9, 6),
    digits=st.integers(3, 9),
    gibbs=st.booleans(),
)
def test_the_error_is_honest(shape, centre, scale, digits, gibbs):
    (a, b, c), unit = shape, 10.0**scale

    def potential(x):
        y = x / unit - centre
        return y**4 / 4 + a * y**2 + b * y + c * np.sin(4 * y)

    def drift(x):
        y = x / unit - centre
        return -(y**3 + 2 * a * y + b + 4 * c * np.cos(4 * y)) / unit

    model = Langevin(potential) if gibbs else SDE(drift, diffusion=1)
    check(Problem(model, LINE), lambda x: -potential(x), tol=10.0**-digits)


@pytest.mark.parametrize(
    ("model", "box", "law"),
    [
        (SDE(lambda x: 0.2 - x, noise=np.sqrt), HALF, stats.gamma(0.4, scale=0.5)),
        (SDE(lambda x: 1.5 - x, noise=np.sqrt), HALF, stats.gamma(3, scale=0.5)),
        (SDE(lambda x: 1 - 2.5 * x, diffusion=lambda x: x * (1 - x) / 2), UNIT, stats.beta(2, 3)),
        (SDE(lambda x: 0.5 - x, diffusion=lambda x: x * (1 - x)), UNIT, stats.beta(0.5, 0.5)),
        (SDE(lambda x: x * (1 - x), noise=lambda x: x / 2), HALF, stats.gamma(7, scale=1 / 8)),
        (SDE(lambda x: -x, noise=lambda x: np.sqrt(1 + x**2)), LINE, stats.t(3, scale=3**-0.5)),
        (Langevin(lambda x: x**2 / 2, mobility=lambda x: 1 / (1 + x**2)), LINE, stats.norm()),
        (Langevin(lambda x: x**2 / 2, force=lambda x: 0 * x), LINE, stats.norm()),
        (Langevin(lambda x: x**2 / 2, force=2), LINE, stats.norm(2)),
    ],
)
def test_named_laws(model, box, law):
    check(Problem(model, box), law.logpdf)


def test_a_bead_in_si_units():
    bead = Langevin(lambda x: 5e-7 * x**2, temperature=4.1e-21, mobility=1 / 1.9e-8)
    assert stationary(Problem(bead, LINE)).covariance()[0, 0] / 4.1e-15 == pytest.approx(1)


@pytest.mark.parametrize(("force", "noise"), [(0.5, 0.5), (1.5, 0.05)])
def test_the_tilted_washboard(force, noise):
    def potential(x):
        return -np.cos(x) - force * x

    def log_truth(x):
        ahead, weights = np.polynomial.legendre.leggauss(300)
        rise = potential(x[:, None] + np.pi * (ahead + 1)) - potential(x[:, None])
        return special.logsumexp(rise / noise, b=weights, axis=1)

    check(Problem(Langevin(potential, temperature=noise), CIRCLE), log_truth)
    check(Problem(SDE(lambda x: force - np.sin(x), diffusion=noise), CIRCLE), log_truth)


@pytest.mark.parametrize("end", [3, INF])
def test_reinjection(end):
    walls = {"x-": Absorbing(reinject=Point(1))}
    problem = Problem(SDE(-1, diffusion=0.5), Box(x=(0, end)), walls=walls)
    check(problem, lambda x: np.log(np.expm1(2 * np.minimum(x, 1))) - 2 * x)


def test_sources():
    heat = SDE(0, diffusion=1)
    check(Problem(heat, UNIT, walls=Absorbing(), source=1), lambda x: np.log(x * (1 - x)), 1 / 12)
    decaying = Problem(heat, LINE, killing=1, source=lambda x: 3 * stats.norm.pdf(x))
    tail = stats.exponnorm(1).logpdf
    check(decaying, lambda x: np.logaddexp(tail(x), tail(-x)), 3)


@pytest.mark.parametrize(
    ("matrix", "noise", "centre"),
    [
        ([[1, 2], [-1, 2]], [1, 1], [1e6, -300]),
        ([[1, 10], [-10, 1]], [1, 0.5], [0, 0]),
        ([[1, 0], [0, 1]], [1e-3, 1e3], [0, 0]),
        (np.diag([1, 2, 3]), [1, 1, 1], [0, 5, 0]),
    ],
)
def test_linear_drifts(matrix, noise, centre):
    matrix = np.array(matrix, dtype=float)
    precision = np.linalg.inv(solve_continuous_lyapunov(matrix, np.diag(np.square(noise))))

    def offsets(x):
        return np.stack(x, axis=-1) - centre

    model = SDE(lambda *x: -matrix @ offsets(x).T, noise=noise)
    problem = Problem(model, Box.space(len(noise)))
    check(
        problem,
        lambda *x: -(offsets(x) @ precision * offsets(x)).sum(axis=-1) / 2,
        bound=2e-4 if len(noise) > 2 else None,
    )


@pytest.mark.parametrize(
    "potential",
    [
        lambda x, y: 10 * (x**2 + y**2 - 1) ** 2,
        lambda x, y: abs(x) + abs(y - 0.3),
        lambda x, y: 50 * (x - y) ** 2 + (x + y) ** 2 / 2,
        lambda x, y: -np.logaddexp(-(x**2 + y**2) / 2, 3 - 12 * ((x - 20) ** 2 + (y + 13) ** 2)),
    ],
)
def test_potentials_in_the_plane(potential):
    check(Problem(Langevin(potential), PLANE), lambda x, y: -potential(x, y))


def test_noise_on_one_axis():
    duffing = SDE(lambda x, y: (-x - y**3 + y, x), noise=[1, 0])
    check(Problem(duffing, PLANE), lambda x, y: -(x**2) - y**4 / 2 + y**2, tol=1e-4)
    line, circle = (-INF, INF), CIRCLE.bounds[0]
    heavy = Kramers(lambda x: x**2 / 2, friction=lambda x: 1 + x**2, mass=2)
    check(Problem(heavy, Box(x=line, v=line)), lambda x, v: -(x**2) / 2 - v**2)
    tilted = Problem(Kramers(lambda x: -x, friction=1), Box(x=circle, v=line, periodic="x"))
    check(tilted, lambda x, v: -((v - 1) ** 2) / 2, tol=1e-4)


@pytest.mark.parametrize(
    ("model", "walls", "source", "shape", "spread"),
    [
        (SDE(lambda x, y: (y, -x), noise=1), None, None, lambda r: 1 / np.pi, 1 / 4),
        (SDE(0, diffusion=1), Absorbing(), 1, lambda r: (1 - r**2) / 4, 1 / 6),
    ],
)
def test_inside_a_disc(model, walls, source, shape, spread):
    disc = Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    law = stationary(Problem(model, disc, walls=walls, source=source), tol=5e-4)
    r, angle = (np.arange(200)[:, None] + 0.5) / 200, np.arange(101) * 2 * np.pi / 101
    gaps = np.abs(law.pdf(r * np.cos(angle), r * np.sin(angle)) - shape(r))
    assert 2 * np.pi * (gaps * r).mean() <= law.error
    assert (law.pdf(0.9, 0.9), law.logpdf(0.9, 0.9)) == (0, -INF)
    assert np.hypot(*law.sample(5000, seed=0).T).max() <= 1
    second = law.expect(lambda x, y: x**2)
    assert abs(second - spread * law.mass) <= second.error < 1e-3


def test_a_current_in_three_dimensions():
    spiral = SDE(lambda x, y, z: (y - x, -x - y, -z), diffusion=1)
    law = stationary(Problem(spiral, Grid(x=(-5, 5, 20), y=(-5, 5, 20), z=(-5, 5, 20))))
    flow = generator(Problem(spiral, law.grid)).matrix.T @ law.cell_masses.ravel()
    assert np.abs(flow).sum() < 1e-8
    assert law.covariance() == pytest.approx(np.eye(3), abs=0.06)


@pytest.mark.parametrize("cells", [1, 2, 7, 200])
def test_the_gibbs_law_is_stationary_on_any_grid(cells):
    def potential(x, y):
        return (x**2 - 1) ** 2 + x * y + y**2

    grid = Grid(x=(-2, 2, cells), y=np.array([-2, -0.5, 0, 0.1, 3]))
    model = Langevin(potential, temperature=0.3, mobility=lambda x, y: 1 + x**2)
    law, gibbs = stationary(Problem(model, grid)), np.exp(-potential(*grid.points) / 0.3)
    assert law.values == pytest.approx(gibbs / (gibbs * grid.volumes).sum(), rel=1e-12, abs=0)
    matrix, masses = generator(Problem(model, grid)).matrix.T, law.cell_masses.ravel()
    assert (np.abs(matrix @ masses) <= 1e-12 * (abs(matrix) @ masses)).all()
    assert law.error is None


def test_the_error_of_a_grid():
    problem = Problem(SDE(lambda x: -x, diffusion=1), Grid(x=(-7, 7, 50)))
    law, x = stationary(problem, estimate_error=True), np.linspace(-7, 7, 20_001)
    error = np.trapezoid(np.abs(law.pdf(x) - stats.norm.pdf(x)), x)
    assert error <= law.error < 2 * error


@pytest.mark.parametrize(
    "model",
    [lambda k: Langevin(lambda x: k * x**2 / 2), lambda k: SDE(lambda x: -k * x, diffusion=1)],
)
def test_resolution_reuses_the_cells(model):
    first = stationary(Problem(model(1), LINE))
    second = stationary(Problem(model(1.05), LINE), resolution=first.resolution)
    assert second.grid == first.grid
    assert second.covariance()[0, 0] == pytest.approx(1 / 1.05, rel=1e-6)
    with pytest.raises(AccuracyError, match="resolution"):
        stationary(Problem(model(0.05), LINE), resolution=first.resolution)


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (Problem(SDE(0, noise=1), LINE), "thin out"),
        (Problem(SDE(0, noise=1), Box.space(3)), "thin out"),
        (Problem(SDE(lambda x: x, noise=1), HALF), "thin out"),
        (Problem(SDE(lambda x: 1 - x**2, diffusion=0.02), LINE), "x = -inf"),
        (Problem(SDE(lambda x: -x / (1 + x**2), diffusion=1), LINE), "thin out"),
        (Problem(SDE(lambda x, y: (y, -x), noise=1), PLANE), "thin out"),
        (Problem(SDE(lambda x, y: (-x, 0), noise=1), PLANE), "y = -inf"),
        (Problem(Langevin(lambda x: -50 * np.exp(-(x**2))), LINE), "thin out"),
        (Problem(Langevin(lambda x, y: (x - y) ** 2), PLANE), "thin out"),
        (Problem(SDE(0, noise=1), UNIT, walls=Absorbing()), "quasi_stationary"),
        (Problem(SDE(lambda x: -x, noise=lambda x: x), HALF), "x = 0"),
        (Problem(SDE(0, diffusion=lambda x: x * (1 - x)), UNIT), "x = 0"),
        (Problem(SDE(0, noise=1), UNIT, source=1), "grows without end"),
        (Problem(SDE(lambda x: -x, noise=0), LINE), "without noise"),
        (Problem(SDE(lambda x, t: np.sin(t) - x, noise=1), LINE), "problem.at"),
    ],
)
def test_no_stationary_law(problem, words):
    with pytest.raises(ValueError, match=words):
        stationary(problem)


def test_correlated_noise_does_not_draw_the_cells_far_out():
    drift, noise = np.array([[-1, -0.5], [0, -2]]), np.array([[1, 0.9], [0.9, 1]])
    model = SDE(lambda x, y: (-x - y / 2, -2 * y), diffusion=noise)
    law = stationary(Problem(model, PLANE), tol=1e-3)
    truth = stats.multivariate_normal([0, 0], solve_continuous_lyapunov(drift, -2 * noise))
    values = truth.pdf(np.stack(np.broadcast_arrays(*law.grid.points), axis=-1))
    assert (np.abs(law.values - values) * law.grid.volumes).sum() <= law.error <= 1e-3
    assert np.abs(law.grid.box.bounds).max() < 8
