"""The constants under correlated noise, against linear images of products, and polynomials."""

from dataclasses import replace

import numpy as np
import pytest
from numpy import inf, pi
from numpy.polynomial import legendre
from scipy import linalg, optimize, special

import fokkerplanck as fp
from fokkerplanck import SDE, AccuracyError, Box, Grid, Langevin, Problem
from fokkerplanck.spectral.rotation import without_rotation

PLANE, SQUARE = Box.space(2), Box(x=(-1, 1), y=(-1, 1))
TILTED = 2.165870756917889  # C_LSI of `tilted`, by Newton's method on the Euler–Lagrange equation
MILD, STRONG = [[1, 0.3], [0.4, 1.2]], [[1, 0.5], [2, 1.3]]  # correlations of 0.58 and 0.99


def tilted(u):
    return 2 * (u**2 - 1) ** 2 + u / 2


def bowl(u):
    return u**2 / 2


def image(matrix, factors, domain=None):
    """The law and the noise of independent `factors`, seen through x = `matrix` u."""
    matrix = np.array(matrix, float)

    def potential(*x):
        return sum(v(u) for v, u in zip(factors, np.linalg.solve(matrix, x), strict=True))

    model = Langevin(potential, mobility=matrix @ matrix.T)
    return Problem(model, domain or Box.space(len(matrix)))


def check(found, truth, tol=1e-6):
    assert abs(found - truth) <= found.error <= tol * truth
    assert found.lower <= truth <= found.upper


IMAGES = {
    "strong": (image(STRONG, [tilted, bowl]), TILTED, 1e-6),
    "unlike units": (image(np.multiply(STRONG, [[1e-4], [1e3]]), [tilted, bowl]), TILTED, 1e-6),
    "3D": (image([[1, 0.3, 0.2], [1, 0.8, 0], [0.5, 1, 0.7]], [tilted, bowl, bowl]), TILTED, 1e-4),
    "far walls": (image(MILD, [tilted, bowl], Box(x=(-4, 4), y=(-8, 8))), TILTED, 1e-6),
    "half plane": (
        image([[1, 0], [2, 1]], [bowl, np.square], Box(x=(0, inf), y=(-inf, inf))),
        1,
        1e-6,
    ),
    "kink": (image([[1, 0], [2, 1]], [lambda u: bowl(u) + abs(u), np.square]), 1, 1e-6),
}


@pytest.mark.parametrize(("problem", "truth", "tol"), IMAGES.values(), ids=IMAGES)
def test_a_linear_image_keeps_the_log_sobolev_constant(problem, truth, tol):
    check(fp.log_sobolev_constant(problem), truth, tol)


def test_witnesses_take_the_coordinates_of_the_problem():
    problem = image(STRONG, [tilted, bowl])
    (nodes, weights), (others, shares) = (
        legendre.leggauss(120),
        np.polynomial.hermite_e.hermegauss(6),
    )
    u = np.array(np.meshgrid(2.2 * nodes, others, indexing="ij")).reshape(2, -1)
    masses = np.outer(weights * np.exp(-tilted(2.2 * nodes)), shares).ravel()
    masses, witness = masses / masses.sum(), fp.log_sobolev_constant(problem).witness
    steps = 1e-4 * np.eye(2)[..., None]
    slopes = [(witness(*STRONG @ (u + h)) - witness(*STRONG @ (u - h))) / 2e-4 for h in steps]
    square = witness(*STRONG @ u) ** 2
    entropy = masses @ (square * np.log(square / (masses @ square)))
    assert entropy / (2 * masses @ np.square(slopes).sum(axis=0)) == pytest.approx(TILTED, rel=1e-3)


@pytest.mark.parametrize("question", [fp.poincare_constant, fp.log_sobolev_constant])
def test_a_linear_drift_without_reversibility(question):
    pull, noise = np.array([[1, 0.5], [0, 2]]), np.array([[1, 0.8], [0.8, 1]])
    truth = linalg.eigh(linalg.solve_continuous_lyapunov(pull, 2 * noise), noise)[0][-1]
    check(question(Problem(SDE(lambda *x: -pull @ x, diffusion=noise), PLANE)), truth, 1e-5)


def test_the_gap_where_rates_underflow():
    line = fp.spectral_gap(Problem(Langevin(tilted), Box.space(1)), tol=1e-9)
    found = fp.spectral_gap(image(MILD, [tilted, bowl]))
    assert abs(found - line) <= found.error < 1e-6


def test_an_extremal_that_coarse_cells_put_below_the_gap():
    noise = np.array([[1, 0.9], [0.9, 1]])
    model = Langevin(lambda x, y: tilted(x) + bowl(y), mobility=noise)
    scaled = noise / np.outer([2.4, 7], [2.4, 7])
    found = fp.log_sobolev_constant(Problem(model, Box(x=(-2.4, 2.4), y=(-7, 7))), tol=1e-2)
    truth = by_polynomials(lambda x, y: tilted(2.4 * x) + bowl(7 * y), lambda x, y: scaled, 30)
    assert found.candidate == "extremal"
    assert abs(found - truth[1]) <= found.error


def by_polynomials(potential, noise, degree):
    """C_PI and C_LSI on the square, by Galerkin's method."""
    nodes, weights = legendre.leggauss(2 * degree + 20)
    x, y = (line.ravel() for line in np.meshgrid(nodes, nodes, indexing="ij"))
    masses = np.outer(weights, weights).ravel() * np.exp(-potential(x, y))
    masses /= masses.sum()
    # Polynomials that are orthogonal under each marginal, for the sake of rounding.
    values, slopes = [], []
    for marginal in (masses.reshape(len(nodes), -1).sum(axis=a) for a in (1, 0)):
        plain = legendre.legvander(nodes, degree)
        series = np.linalg.inv(np.linalg.qr(plain * np.sqrt(marginal)[:, None], "r"))
        values.append(plain @ series)
        slopes.append(legendre.legval(nodes, legendre.legder(series)).T)
    low = np.add.outer(np.arange(degree + 1), np.arange(degree + 1)).ravel() <= degree
    pairs = (values, (slopes[0], values[1]), (values[0], slopes[1]))
    basis, *gradient = (np.kron(*pair)[:, low] for pair in pairs)
    tensor = noise(x, y)
    energy = sum(gradient[a].T * (masses * tensor[a][b]) @ gradient[b] for a, b in np.ndindex(2, 2))
    rates, vectors = linalg.eigh(energy, basis.T * masses @ basis)
    modes = basis @ vectors[:, 1:] / np.sqrt(rates[1:])

    def loss(c):
        f = 1 + modes @ c
        logs = np.log(f * f / (masses @ (f * f)))
        ratio = masses @ (f * f * logs) / (2 * c @ c)
        return -ratio, (2 * ratio * c - (masses * f * logs) @ modes) / (c @ c)

    starts = np.eye(2, len(rates) - 1) * np.sqrt(rates[1:]) / 2
    climbs = [
        optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-13)
        for start in (*starts, *-starts)
    ]
    return 1 / rates[1], -min(climb.fun for climb in climbs)


def slope(x, y):
    return 2 * x + y * y + x * y


def steady(x, y):
    return [[1, 0.5], [0.5, 1]]


def turning(x, y):
    return [[1 + x * x / 2, 0.8 * np.sin(2 * x + y)], [0.8 * np.sin(2 * x + y), 1]]


def swirl(x, y):
    """The drift of `slope` under `steady` noise, and a flow along the walls that keeps its law."""
    along, across, stream = 2 + y, 2 * y + x, (1 - x * x) * (1 - y * y)
    return (
        -along - across / 2 - 2 * y * (1 - x * x) - stream * across,
        -along / 2 - across + 2 * x * (1 - y * y) + stream * along,
    )


WALLED = {
    "constant": (Langevin(slope, mobility=steady(0, 0)), steady),
    "varying": (Langevin(slope, mobility=turning), turning),
    "not reversible": (SDE(swirl, diffusion=steady(0, 0)), steady),
}


@pytest.mark.parametrize(("model", "noise"), WALLED.values(), ids=WALLED)
def test_walls_that_hold_mass(model, noise):
    problem, (poincare, log_sobolev) = Problem(model, SQUARE), by_polynomials(slope, noise, 26)
    check(fp.poincare_constant(problem, tol=1e-4), poincare, 1e-4)
    check(fp.log_sobolev_constant(problem, tol=1e-4), log_sobolev, 1e-4)


@pytest.mark.parametrize("name", ["constant", "not reversible"])
def test_a_grid(name):
    problem = Problem(WALLED[name][0], Grid(x=(-1, 1, 40), y=(-1, 1, 40)))
    truth = by_polynomials(slope, steady, 12)[1]
    assert fp.log_sobolev_constant(problem) == pytest.approx(truth, rel=2e-2)


@pytest.mark.parametrize("matrix", [STRONG, [[1, 0], [0.9, 0.19**0.5]]])
def test_a_curved_wall(matrix):
    widths = np.linalg.norm(matrix, axis=1)
    ellipse = Box(
        x=(-widths[0], widths[0]),
        y=(-widths[1], widths[1]),
        inside=lambda *x: 1 - (np.linalg.solve(matrix, x) ** 2).sum(axis=0),
    )
    problem = Problem(SDE(0, diffusion=np.array(matrix) @ np.transpose(matrix)), ellipse)
    check(fp.poincare_constant(problem, tol=1e-3), special.jnp_zeros(1, 1)[0] ** -2, 1e-3)


def test_a_wall_through_the_corners_of_cells():
    disc = Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x * x - y * y)
    model = Langevin(lambda x, y: x * x + y * y, mobility=[[1, 0.5], [0.5, 1]])
    found = fp.poincare_constant(Problem(model, disc))
    turned = fp.poincare_constant(Problem(replace(model, mobility=[1.5, 0.5]), disc))
    assert abs(found - turned) <= found.error + turned.error < 1e-4


def test_a_curved_domain_that_fills_its_box():
    noise, square = [[1, 0.3], [0.3, 1]], Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 3 - x * y)
    problem = Problem(Langevin(slope, mobility=noise), square)
    poincare, log_sobolev = by_polynomials(slope, lambda x, y: noise, 26)
    check(fp.poincare_constant(problem), poincare)
    check(fp.log_sobolev_constant(problem), log_sobolev)


def test_a_torus():
    torus = Box(x=(0, 2 * pi), y=(0, 2 * pi), periodic=("x", "y"))
    drifting = Problem(SDE([1, 0.3], diffusion=[[2, 1.2], [1.2, 1]]), torus)
    check(fp.poincare_constant(drifting, tol=1e-4), 1 / 0.6, 1e-4)  # the wave along x − y


def test_noise_that_is_singular_in_turning_directions_is_refused():
    model = SDE(lambda x, y: (-x - y, x - y), noise=lambda x, y: [[np.cos(x)], [np.sin(x)]])
    with pytest.raises(AccuracyError, match="nowhere singular"):
        fp.poincare_constant(Problem(model, SQUARE))


def rotating(matrix, speed, extra=0.0):
    """`tilted` and `bowl` with a rotation that keeps their law, and an `extra` that does not."""
    matrix = np.array(matrix, float)

    def turn(*x):
        u, v = np.linalg.solve(matrix, x)
        slope = np.array([8 * u * (u * u - 1) + 0.5, v])
        return slope, speed * np.array([slope[1], -slope[0]]) + extra * np.array([v, 0 * u])

    drift = SDE(lambda *x: matrix @ np.subtract(*turn(*x)[::-1]), diffusion=matrix @ matrix.T)
    plain = image(matrix, [tilted, bowl]).model
    forced = replace(plain, force=lambda *x: np.linalg.solve(matrix.T, turn(*x)[1]))
    return Problem(drift, PLANE), Problem(forced, PLANE)


@pytest.mark.parametrize("problem", [*rotating(STRONG, 2), *rotating(np.eye(2), 3)])
def test_a_rotation_that_keeps_the_law_keeps_the_constant(problem):
    check(fp.log_sobolev_constant(problem), TILTED)


@pytest.mark.parametrize("problem", rotating(MILD, 0.3, extra=0.01))
def test_a_rotation_that_changes_the_law_is_not_taken_out(problem):
    assert without_rotation(problem) is None


def test_a_rotation_whose_speed_varies():
    def drift(*x):
        u, v = np.linalg.solve(STRONG, x)
        speed = 1 / (1 + u * u + v * v / 4)  # constant along the flow, so that the law stays
        return np.array(STRONG) @ [-u + speed * v / 4, -v / 4 - speed * u]

    model = SDE(drift, diffusion=np.array(STRONG) @ np.transpose(STRONG))
    check(fp.poincare_constant(Problem(model, PLANE), tol=1e-4), 4, 1e-4)
