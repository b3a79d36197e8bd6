"""Runs in which drift outweighs noise, noise is correlated, or an axis has none."""

import numpy as np
import pytest
import scipy.sparse
from exact import assert_honest, gaussian, mehler
from scipy import stats
from scipy.special import i0

import fokkerplanck as fp

LINE, PLANE = fp.Box.space(1), fp.Box.space(2)
REALS = (-np.inf, np.inf)


def test_a_long_way_down_a_well():
    run = fp.evolve(fp.Problem(fp.SDE(lambda x: -x, noise=1), LINE), fp.Point(100), [0.5, 20])
    assert_honest(run, mehler(1, 0.5, 100), 1e-6)


@pytest.mark.parametrize("noise", [0.01, 0])
def test_a_bump_carried_a_hundred_widths(noise):
    run = fp.evolve(fp.Problem(fp.SDE(1, noise=noise), LINE), stats.norm(0, 0.1), [1, 10])
    assert_honest(run, lambda t: gaussian(t, 0.01 + noise**2 * t), 1e-6)


def test_an_excursion_between_the_times_asked_for():
    model = fp.SDE(lambda x, y: (-0.1 * x - y, x - 0.1 * y), diffusion=0.1)
    run = fp.evolve(fp.Problem(model, PLANE), fp.Point(6, 0), 2 * np.pi, tol=1e-3)
    assert_honest(run, mehler([[0.1, 1], [-1, 0.1]], 0.1 * np.eye(2), [6, 0]), 1e-3)


@pytest.mark.parametrize("correlation", [-0.5, 0.99])
def test_correlated_noise(correlation):
    model = fp.SDE(lambda x, y: (-x, -2 * y), noise=[1, 2], correlation=correlation)
    run = fp.evolve(fp.Problem(model, PLANE), fp.Point(1, 0), 1, tol=1e-3)
    diffusion = [[0.5, correlation], [correlation, 2]]
    assert_honest(run, mehler(np.diag([1, 2]), diffusion, [1, 0]), 1e-3)


def test_a_tensor_that_varies_in_space():
    """(X, Y + sin X) for independent Ornstein–Uhlenbeck X and Y: Dxy changes sign."""
    model = fp.SDE(
        lambda x, z: (-x, np.sin(x) - z - x * np.cos(x)),
        noise=lambda x, z: [[1, 0], [np.cos(x), 1]],
        convention="stratonovich",
    )
    run = fp.evolve(
        fp.Problem(model, fp.Box(x=REALS, z=REALS)), fp.Point(1, np.sin(1)), 1, tol=1e-4
    )
    plain = mehler(np.eye(2), np.eye(2) / 2, [1, 0])
    assert_honest(run, lambda t: lambda x, z: plain(t)(x, z - np.sin(x)), 1e-4)


def test_one_noise_shared_by_two_axes():
    model = fp.SDE(lambda x, y: (-x, -3 * y), noise=[[1], [1]])
    run = fp.evolve(fp.Problem(model, PLANE), stats.multivariate_normal([1, 0], 0.2), 1, tol=1e-3)
    assert_honest(run, mehler(np.diag([1, 3]), np.full((2, 2), 0.5), [1, 0], 0.2), 1e-3)


def test_the_monotone_scheme_has_no_negative_rate_and_converges():
    model = fp.SDE(lambda x, y: (-x, -2 * y), noise=[1, 2], correlation=0.9)
    cells = fp.Grid(x=(-4, 4, 30), y=(-5, 5, 17))
    matrix = fp.generator(fp.Problem(model, cells, scheme="monotone")).matrix
    assert (matrix - scipy.sparse.diags_array(matrix.diagonal())).min() >= 0
    start = stats.multivariate_normal([1, 0], 0.3)
    run = fp.evolve(fp.Problem(model, PLANE, scheme="monotone"), start, 1, tol=1e-2)
    assert_honest(run, mehler(np.diag([1, 2]), [[0.5, 0.9], [0.9, 2]], [1, 0], 0.3), 1e-2)


def test_a_harmonic_oscillator_from_a_point():
    problem = fp.Problem(fp.Kramers(lambda x: x**2 / 2, friction=1), fp.Box(x=REALS, v=REALS))
    run = fp.evolve(problem, fp.Point(1, 0), [1, 3], tol=1e-4)
    assert_honest(run, mehler([[0, -1], [1, 1]], np.diag([0, 1]), [1, 0]), 1e-4)


def test_a_pendulum_on_a_circle():
    box = fp.Box(x=(-np.pi, np.pi), v=REALS, periodic="x")
    problem = fp.Problem(fp.Kramers(lambda x: -np.cos(x), friction=1), box)
    run = fp.evolve(problem, fp.Point(2, 0), 1e4, tol=1e-4)
    norm = (2 * np.pi) ** 1.5 * i0(1)
    assert_honest(run, lambda t: lambda x, v: np.exp(np.cos(x) - v**2 / 2) / norm, 1e-4)


def test_a_free_particle_between_specular_walls():
    """By images: the law on the line, folded, with the velocity mirrored at each fold."""
    problem = fp.Problem(fp.Kramers(0, friction=1), fp.Box(x=(0, 2), v=REALS))
    run = fp.evolve(problem, stats.multivariate_normal([1, 1], 0.04), 1, tol=1e-3)
    fade = np.exp(-1)
    flow = np.array([[1, 1 - fade], [0, fade]])
    noise = [[4 * fade - fade**2 - 1, (1 - fade) ** 2], [(1 - fade) ** 2, 1 - fade**2]]
    free = gaussian(flow @ [1, 1], 0.04 * flow @ flow.T + noise)

    def folded(x, v):
        return sum(free(4 * k + x, v) + free(4 * k - x, -v) for k in range(-2, 3))

    assert_honest(run, lambda t: folded, 1e-3)


def test_a_steep_well_with_noise_on_one_axis_reaches_its_gibbs_law():
    model = fp.SDE(lambda x, y: (-x - y**3 + y, x), noise=[1, 0])
    run = fp.evolve(fp.Problem(model, PLANE), fp.Point(0, 1), 1e8, tol=1e-3)
    y = np.linspace(-5, 5, 2001)
    norm = np.sqrt(np.pi) * np.trapezoid(np.exp(y**2 - y**4 / 2), y)
    assert_honest(run, lambda t: lambda x, y: np.exp(y**2 - y**4 / 2 - x**2) / norm, 1e-3)


def test_two_coupled_oscillators():
    model = fp.Kramers(lambda x, y: (x**2 + y**2) / 2 + (x - y) ** 2 / 4, friction=1)
    cells = fp.Grid(dict.fromkeys("xyuv", (-5, 5, 24)))
    law = fp.evolve(fp.Problem(model, cells), stats.multivariate_normal([1, 0, 0, 0], 0.5), 1)[0]
    pull = [[0, 0, -1, 0], [0, 0, 0, -1], [1.5, -0.5, 1, 0], [-0.5, 1.5, 0, 1]]
    exact = mehler(pull, np.diag([0, 0, 1, 1]), [1, 0, 0, 0], 0.5)(1)(*cells.points)
    assert (np.abs(law.values - exact) * cells.volumes).sum() < 0.06


def test_a_wall_without_noise_is_refused_once_mass_reaches_it():
    model = fp.SDE(lambda x, v: (v, -v), noise=[0, 1])
    with pytest.raises(ValueError, match="no noise to turn it round"):
        fp.evolve(
            fp.Problem(model, fp.Box(x=(-1, 1), v=REALS)),
            stats.multivariate_normal([0, 0], 0.01),
            3,
        )


def test_a_gene_switch_with_weak_noise_agrees_with_particles():
    def drift(x, y):
        return (0.01 + x**2) / ((1 + x**2) * (1 + y)) - 0.1 * x, (0.1 - y / (1 + 100 * x**2)) / 5

    problem = fp.Problem(fp.SDE(drift, diffusion=0.001), fp.Box(x=(0, 10), y=(0, 5)))
    start = stats.multivariate_normal([2, 1], 0.04)
    law = fp.evolve(problem, start, 20, tol=1e-3)[0]
    cloud = fp.simulate(problem, start, 20, particles=20_000, dt=0.02, seed=0).positions[0]
    assert law.values.min() >= 0
    assert law.mass == pytest.approx(1, abs=1e-12)
    assert (np.abs(law.mean() - cloud.mean(axis=0)) < 5 * stats.sem(cloud)).all()
    assert np.diag(law.covariance()) == pytest.approx(cloud.var(axis=0), rel=0.05)
