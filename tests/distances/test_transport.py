import numpy as np
import ot
import pytest
from scipy import integrate, linalg, special, stats

import fokkerplanck as fp
from fokkerplanck.distances.kernels import soft_maxima

FIRST = np.array([-0.5, 0.2]), np.array([[1, 0.5], [0.5, 0.8]])
SECOND = np.array([0.6, 0]), np.array([[0.5, -0.3], [-0.3, 1.2]])
CIRCLE = fp.Box(x=(0, 1), periodic="x")
normal = stats.multivariate_normal


def bures(mean, own, other_mean, other):
    root = linalg.sqrtm(other)
    square = np.trace(own + other - 2 * linalg.sqrtm(root @ own @ root))
    return np.sqrt(np.sum(np.subtract(mean, other_mean) ** 2) + square)


def by_quantiles(p, q):
    def square(z):
        u = stats.norm.cdf(z)
        return ((p.ppf(u) - q.ppf(u)) ** 2 + (p.isf(u) - q.isf(u)) ** 2) * stats.norm.pdf(z)

    return np.sqrt(integrate.fixed_quad(square, -20, 0, n=200)[0])


def check(found, truth, within):
    assert abs(found - truth) <= found.error + 1e-11 * truth <= within * truth


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.norm(1e-9, 2e-9), stats.norm(0, 1e-9)),
        (stats.uniform(), stats.norm()),
        (stats.gamma(0.4), stats.expon()),
        (stats.lognorm(1), stats.laplace()),
        (stats.arcsine(), stats.uniform()),
    ],
)
def test_line(p, q):
    check(fp.wasserstein(p, q), by_quantiles(p, q), 1e-6)


def test_tiny_and_infinite_distances():
    check(fp.wasserstein(stats.norm(1e-5), stats.norm()), 1e-5, 1e-4)
    assert fp.wasserstein(stats.cauchy(), stats.norm()) == np.inf
    with pytest.raises(fp.AccuracyError, match="infinite variance"):
        fp.wasserstein(stats.cauchy(), stats.cauchy(1))


def test_runs():
    problem = fp.Problem(fp.SDE(lambda x: -x, diffusion=1), fp.Box.space(1))
    law, run = fp.stationary(problem), fp.evolve(problem, fp.Point(3), [0, 0.1, 2])
    for t, p in zip(run.times, run, strict=True):
        truth = np.hypot(3 * np.exp(-t), 1 - np.sqrt(-np.expm1(-2 * t)))
        check(fp.wasserstein(p, law), truth, 1e-4)


def test_histograms_are_constant_on_each_cell():
    p, q = fp.Density([2, 0], fp.Grid(x=(0, 2, 2))), fp.Density([1], fp.Grid(x=(0, 2, 1)))
    assert fp.wasserstein(p, q) == pytest.approx(3**-0.5)
    assert fp.transport_map(p, q)([0.25, 0.75]) == pytest.approx([0.5, 1.5])


def test_circle_against_pot():
    def first(x):
        return np.exp(2 * np.cos(2 * np.pi * x - 0.5))

    def second(x):
        return np.exp(np.cos(4 * np.pi * x) + np.cos(2 * np.pi * x + 1.5))

    x = (np.arange(4000) + 0.5) / 4000
    square = ot.wasserstein_circle(
        x, x, first(x) / first(x).sum(), second(x) / second(x).sum(), p=2
    )
    p, q = fp.Density(first, CIRCLE), fp.Density(second, CIRCLE)
    assert fp.wasserstein(p, q) == pytest.approx(np.sqrt(square[0]), rel=1e-6)
    move = fp.transport_map(p, q)
    phi, psi = move.potentials
    steps = (move(x) - x + 0.5) % 1 - 0.5
    assert phi(x) + psi(move(x)) == pytest.approx(steps**2 / 2, abs=1e-7)
    assert np.mean(steps**2 * p.pdf(x)) == pytest.approx(square[0], rel=1e-5)


def test_a_cylinder_takes_the_shorter_way():
    box = fp.Box(x=(0, 1), y=(-np.inf, np.inf), periodic="x")
    # So narrow that no tail gains by going the other way round.
    p, q = (fp.Density(normal([x, y], 0.001), box) for x, y in [(0.1, 0), (0.9, 0.1)])
    check(fp.wasserstein(p, q, tol=1e-3), np.hypot(0.2, 0.1), 1e-3)


def test_gaussians_in_the_plane():
    truth, grid = bures(*FIRST, *SECOND), fp.Grid(x=(-6, 6, 96), y=(-6, 6, 96))
    p, q = normal(*FIRST), normal(*SECOND)
    check(fp.wasserstein(p, q, tol=1e-5), truth, 1e-5)
    assert fp.wasserstein(fp.Density(p, grid), fp.Density(q, grid)) == pytest.approx(
        truth, rel=1e-4
    )


def test_a_move_of_far_less_than_a_cell():
    mean, covariance = FIRST
    near = covariance + 1e-3 * SECOND[1]
    found = fp.wasserstein(normal(*FIRST), normal(mean, near), tol=1e-2)
    check(found, bures(*FIRST, mean, near), 1e-2)


def test_gaussians_in_space():
    first, second = np.eye(3) + 0.4, np.array([[1, -0.5, 0], [-0.5, 2, 0], [0, 0, 0.7]])
    found = fp.wasserstein(normal([0, 0, 0], first), normal([0, 1, 0], second), tol=3e-3)
    check(found, bures([0, 0, 0], first, [0, 1, 0], second), 3e-3)


def test_walls():
    p, q = [stats.uniform(), stats.uniform()], [stats.norm(), stats.beta(2, 2)]
    square = fp.Density(p, fp.Box(x=(0, 1), y=(0, 1)))  # not known to be a product
    check(fp.wasserstein(square, q, tol=1e-3), np.hypot(*map(by_quantiles, p, q)), 1e-3)


def test_products_go_factor_by_factor():
    p, q = [stats.norm(), stats.norm(0, 0.03)], [stats.norm(), stats.logistic(0, 0.02)]
    check(fp.wasserstein(p, q), by_quantiles(p[1], q[1]), 1e-6)
    p, q = [stats.t(3), stats.gamma(0.6)], [stats.t(3, 1, 3), stats.gamma(0.6, 0, 0.1)]
    move = fp.transport_map(p, q)
    check(move.distance, np.sqrt(1 + 2**2 * 3 + 0.9**2 * 0.96), 1e-6)
    np.testing.assert_allclose(move([1, -1], 2), [[4, -2], [0.2, 0.2]], 1e-5)
    np.testing.assert_allclose(move.inverse(4, 0.2), [1, 2], 1e-5)
    phi, psi = move.potentials
    assert phi(1, 2) + psi(4, 0.2) == pytest.approx((3**2 + 1.8**2) / 2, 1e-5)


def test_mass_crosses_between_turned_wells():
    def wells(share):
        return stats.Mixture([stats.Normal(mu=2), stats.Normal(mu=-2)], weights=[share, 1 - share])

    def turned(law):
        def density(x, y):
            return law.pdf(0.8 * x + 0.6 * y) * np.exp(-((0.8 * y - 0.6 * x) ** 2) / 2)

        return fp.Density(density, fp.Box.space(2))

    p, q, x = wells(0.5), wells(0.3), np.linspace(-9, 9, 20_001)
    truth = np.sqrt(
        ot.wasserstein_1d(x, x, p.pdf(x) / p.pdf(x).sum(), q.pdf(x) / q.pdf(x).sum(), p=2)
    )
    check(fp.wasserstein(turned(p), turned(q), tol=1e-3), truth, 1e-3)


def test_rough_values_against_pot():
    """POT moves points; as each cell is split into more of them, it nears the same value."""
    rng = np.random.default_rng(0)
    values = rng.random((2, 4, 4)) ** 2 * (rng.random((2, 4, 4)) > 0.2)
    squares = []
    for parts in 4, 8:
        points = (np.indices((4 * parts, 4 * parts)).reshape(2, -1).T + 0.5) / parts
        masses = [np.kron(v / v.sum(), np.ones((parts, parts))).ravel() / parts**2 for v in values]
        squares.append(ot.emd2(*masses, ot.dist(points, points), numItermax=10**7))
    p, q = (fp.Density(v, fp.Grid(x=(0, 4, 4), y=(0, 4, 4))) for v in values)
    assert fp.wasserstein(p, q) ** 2 == pytest.approx((4 * squares[1] - squares[0]) / 3, rel=3e-3)


def test_map_on_a_line_is_right_in_the_tails():
    target, z = stats.gamma(2), np.array([-3, 0, 2, 8, 20])
    move = fp.transport_map(stats.norm(), target)
    assert move(z) == pytest.approx(target.isf(stats.norm.sf(z)), rel=1e-5)
    assert move.error < 1e-6
    phi, psi = move.potentials
    assert phi(z) + psi(move(z)) == pytest.approx((z - move(z)) ** 2 / 2, rel=1e-5)
    assert (phi(z) + psi(move(z)[::-1]) <= (z - move(z)[::-1]) ** 2 / 2 + 1e-6).all()
    assert move.plot().get_ylabel() == "T(x)"


def test_map_in_the_plane():
    root = linalg.sqrtm(FIRST[1])
    matrix = linalg.solve(root, linalg.sqrtm(root @ SECOND[1] @ root)) @ linalg.inv(root)
    x = normal(*FIRST).rvs(2000, random_state=0)
    y = SECOND[0] + (x - FIRST[0]) @ matrix
    move = fp.transport_map(normal(*FIRST), normal(*SECOND))
    spread = np.trace(FIRST[1] + SECOND[1])
    assert np.sqrt(((move(*x.T).T - y) ** 2).sum(axis=1).mean() / spread) <= move.error <= 1e-4
    phi, psi = move.potentials
    assert phi(*x.T) + psi(*y.T) == pytest.approx(((x - y) ** 2).sum(axis=1) / 2, abs=1e-3)
    assert move.plot().get_legend()


def test_kernel_against_its_slow_twin():
    rng = np.random.default_rng(1)
    rows, y, x = (
        30 * rng.normal(size=(6, 50)),
        np.sort(rng.uniform(0, 60, 50)),
        np.linspace(-9, 70, 77),
    )
    rows[rng.random(rows.shape) < 0.3], rows[0] = -np.inf, -np.inf
    slow = special.logsumexp(rows - (x[:, None, None] - y) ** 2 / 2, axis=2)
    assert soft_maxima(rows, y, x) == pytest.approx(slow, abs=1e-8)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_mesh_with_walls_between_the_faces_of_any_lattice():
    """An L of two rectangles, 14 × 5 and 5 × 6."""
    from fipy import Tri2D

    mesh = Tri2D(nx=14, ny=5) + (Tri2D(nx=5, ny=6) + np.array([[0], [5]]))
    p, q = (fp.Density(lambda x, y: 1, m) for m in (mesh, mesh + np.array([[3], [4]])))
    assert p.marginal("x").mean() == pytest.approx([0.7 * 7 + 0.3 * 2.5], abs=3e-3)
    assert fp.wasserstein(p, q) == pytest.approx(5, rel=1e-4)


def test_power_tails_from_a_wall():
    found = fp.wasserstein(stats.pareto(3), stats.pareto(4))
    assert abs(found - 0.2**0.5) <= found.error < 1e-6


@pytest.mark.parametrize("move", [0.3, 1.3])
def test_narrow_bumps_across_the_seam_of_a_circle(move):
    circle = fp.Box(x=(-1, 1), periodic="x")
    found = fp.wasserstein(*(fp.Density(stats.norm(x, 0.005), circle) for x in (0.8, 0.8 + move)))
    assert abs(found - min(move, 2 - move)) <= found.error < 1e-6


def test_gaussians_that_are_thin_along_one_axis():
    first, second = np.diag([1, 1e-4]), np.array([[1, 5e-3], [5e-3, 2e-4]])
    root = linalg.sqrtm(first)
    truth = np.trace(first + second - 2 * linalg.sqrtm(root @ second @ root)) ** 0.5
    found = fp.wasserstein(normal([0, 0], first), normal([0, 0], second))
    assert abs(found - truth) <= found.error < 1e-6


def test_a_map_over_a_thousand_widths():
    target = np.array([[2, 1], [1, 1]])
    move = fp.transport_map(normal([0, 0], np.eye(2)), normal([1e3, 1e3], target), tol=1e-3)
    x = np.random.default_rng(0).normal(size=(2, 500))
    misses = move(*x) - 1e3 - linalg.sqrtm(target) @ x
    assert np.sqrt((misses**2).sum(axis=0).mean() / 5) <= move.error
