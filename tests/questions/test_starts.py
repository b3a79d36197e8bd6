"""Every kind of start, spread by Brownian motion and compared with the heat kernel's answer."""

import numpy as np
import pytest
from scipy import special, stats

from fokkerplanck import SDE, Box, Density, Grid, Point, Problem, evolve

LINE, HALF, UNIT = Box.space(1), Box(x=(0, np.inf)), Box(x=(0, 1))
BROWNIAN = SDE(0, noise=1)
FREE, FREE_PLANE = Problem(BROWNIAN, LINE), Problem(BROWNIAN, Box.space(2))
normal = stats.norm


def check(density, truth, bound=1e-6):
    grid, nodes, weights = density.grid, [], np.ones(())
    for axis in grid.axes:
        x, w = axis.rule(axis.edges[:-1], axis.edges[1:], 6 // grid.dimension)
        nodes.append(x.ravel())
        weights = np.multiply.outer(weights, w.ravel())
    points = np.meshgrid(*nodes, indexing="ij")
    exact = truth(*points)
    assert (exact * weights).sum() == pytest.approx(density.mass, abs=bound)
    assert (np.abs(density.pdf(*points) - exact) * weights).sum() <= density.error <= bound


def bell(centre, width):
    return lambda x, s: normal.pdf(x, centre, np.hypot(width, s))


def step(x, s):
    return normal.cdf(x, 1, s) - normal.cdf(x, 2, s)


def arcsine(x, s):
    return normal.pdf(x[:, None], (1 + np.cos((np.arange(200) + 0.5) * np.pi / 200)) / 2, s).mean(1)


KERNELS = stats.gaussian_kde([0, 1, 5])
STARTS = {
    "float32": (Point(np.float32(1)), bell(1, 0)),
    "unnormalised": (lambda x: 1e-200 * np.exp(-(x**2) / 2), bell(0, 1)),
    "narrow": (lambda x: np.exp(-((x - 0.3) ** 2) / 2e-8), bell(0.3, 1e-4)),
    "far": (lambda x: np.exp(-((x - 1e4) ** 2) / 2), bell(1e4, 1)),
    "far law": (normal(1e6, 1e-3), bell(1e6, 1e-3)),
    "new law": (stats.Normal(mu=1, sigma=2), bell(1, 2)),
    "step": (lambda x: (x > 1) & (x < 2), step),
    "uniform": (stats.uniform(1, 1), step),
    "uniform Density": (Density(stats.uniform(1, 1), LINE), step),
    "values": (Density(np.ones(5, dtype=int), Grid(x=(1, 2, 5))), step),
    "arcsine": (stats.beta(0.5, 0.5), arcsine),
    "Cauchy": (stats.cauchy(), lambda x, s: special.voigt_profile(x, s, 1)),
    "two bumps": (
        lambda x: normal.pdf(x, -20, 0.1) + normal.pdf(x, 35, 0.5),
        lambda x, s: (bell(-20, 0.1)(x, s) + bell(35, 0.5)(x, s)) / 2,
    ),
    "kernels": (
        KERNELS,
        lambda x, s: sum(bell(c, KERNELS.covariance.item() ** 0.5)(x, s) for c in (0, 1, 5)) / 3,
    ),
}


@pytest.mark.parametrize("t", [0.01, 4])
@pytest.mark.parametrize("name", STARTS)
def test_on_the_line(name, t):
    start, truth = STARTS[name]
    check(evolve(FREE, start, [t])[0], lambda x: truth(x, np.sqrt(t)))


def test_at_a_wall():
    check(evolve(Problem(BROWNIAN, HALF), Point(0), 4)[0], stats.halfnorm(0, 2).pdf)
    check(evolve(Problem(BROWNIAN, HALF), normal(), 3)[0], stats.halfnorm(0, 2).pdf)


def test_singular_ends():
    growth = Problem(SDE(lambda x: x / 10, noise=lambda x: 0.3 * x), HALF)
    law = stats.lognorm(np.hypot(0.5, 0.3), scale=np.exp(0.055))
    check(evolve(growth, stats.lognorm(0.5), 1)[0], law.pdf)
    root = Problem(SDE(lambda x: 0.2 - x, noise=np.sqrt), HALF)
    law = stats.gamma(0.4, scale=0.5 - 0.4 / np.e)
    check(evolve(root, stats.gamma(0.4, scale=0.1), 1)[0], law.pdf)


def test_a_law_wraps_round_a_circle():
    circle = Problem(BROWNIAN, Box(x=(0, 2 * np.pi), periodic="x"))
    density = evolve(circle, normal(0, 0.3), 0.16)[0]
    check(density, lambda x: normal.pdf(x, 0, 0.5) + normal.pdf(x, 2 * np.pi, 0.5))


def test_in_the_plane():
    matrix = np.array([[1, 0.8], [0.8, 1]])
    later = stats.multivariate_normal([100, -3], matrix + np.eye(2))
    density = evolve(FREE_PLANE, stats.multivariate_normal([100, -3], matrix), 1)[0]
    check(density, lambda *x: later.pdf(np.stack(x, axis=-1)))
    density = evolve(FREE_PLANE, [stats.uniform(1, 1), normal(0, 0.01)], 1)[0]
    check(density, lambda x, y: step(x, 1) * bell(0, 0.01)(y, 1))
    density = evolve(FREE_PLANE, lambda x, y: x**2 + y**2 < 1, 1)[0]
    check(density, lambda x, y: stats.ncx2.cdf(1, 2, x**2 + y**2) / np.pi, 1e-3)


def test_a_density_keeps_its_mass_time_and_error():
    dying = FREE.replace(killing=1)
    density = evolve(dying, Point(1), 0.5)[0]
    for t in np.linspace(0.6, 2, 12):
        earlier, density = density, evolve(dying, density, t)[0]
        assert density.error >= earlier.error
    assert density.time == 2
    check(density, lambda x: np.exp(-2) * normal.pdf(x, 1, np.sqrt(2)), 1e-5)


def test_between_grids_and_boxes():
    coarse = evolve(FREE.replace(domain=Grid(x=(-8, 8, 160))), normal(0, 0.5), 0.75)[0]
    for domain in LINE, Grid(x=(-10, 10, 333)):
        density = evolve(FREE.replace(domain=domain), coarse, 1.75)[0]
        assert density.mass == pytest.approx(1, abs=1e-12)
        assert density.covariance()[0, 0] == pytest.approx(2, abs=5e-3)


def test_a_start_narrower_than_the_cells_keeps_its_place():
    problem = Problem(BROWNIAN, Grid(x=(0, 1, 20)))
    for start in Point(0.52), normal(0.52, 1e-4):
        assert evolve(problem, start, 1e-3)[0].mean()[0] == pytest.approx(0.52, abs=1e-6)


@pytest.mark.parametrize("domain", [UNIT, Grid(x=(0, 1, 20))])
@pytest.mark.parametrize(
    ("start", "error", "words"),
    [
        (0.5, TypeError, "Point"),
        (Point(3), ValueError, "outside"),
        (Point(0, 1), ValueError, "one coordinate"),
        (normal(50), ValueError, "outside"),
        (Density(normal(), LINE), ValueError, "outside"),
        (lambda x: x - 0.5, ValueError, "negative"),
        (lambda x: 0 * x, ValueError, "no mass"),
        (lambda x: np.sqrt(x - 0.5), ValueError, "nan"),
        (stats.poisson(3), TypeError, "continuous"),
        (stats.gamma, TypeError, "freeze"),
        (normal(0, -1), ValueError, "parameter"),
        (stats.multivariate_normal([0, 0]), ValueError, "2 dimensions"),
    ],
)
def test_bad_starts(domain, start, error, words):
    with pytest.raises(error, match=words):
        evolve(Problem(BROWNIAN, domain), start, 0.01)


def test_a_start_of_infinite_mass():
    for domain, start in (UNIT, lambda x: 1 / x), (LINE, lambda x: 1 + 0 * x):
        with pytest.raises(ValueError, match="cannot be normalised"):
            evolve(Problem(BROWNIAN, domain), start, 1)


def test_the_search_for_mass_is_frugal():
    sizes = []

    def start(x):
        sizes.append(x.size)
        return np.exp(-10 * (x + 1) ** 2)

    evolve(FREE, start, 1)
    assert len(sizes) < 25
    assert sum(sizes) < 40_000


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_a_discrete_law_of_the_new_kind_is_refused():
    problem = Problem(SDE(0, noise=1), LINE)
    with pytest.raises(TypeError, match="discrete"):
        evolve(problem, stats.Binomial(n=3, p=0.5), 1)
