"""Mean velocity and effective diffusion against closed forms."""

import numpy as np
import pytest
from scipy.special import i0

import fokkerplanck as fp

RING = fp.Box(x=(0, 2 * np.pi), periodic="x")


def washboard(force, height, diffusion, domain=RING):
    return fp.Problem(fp.SDE(lambda x: force - height * np.sin(x), diffusion=diffusion), domain)


def check(problem, velocity, diffusion, tol=1e-6, **options):
    for question, exact in ((fp.mean_velocity, velocity), (fp.effective_diffusion, diffusion)):
        found = question(problem, **options)
        assert abs(found - exact) <= found.error <= tol * abs(exact)


@pytest.mark.parametrize(
    ("force", "height", "diffusion", "velocity", "effective"),
    [
        (0, 1, 1, 0, 0.6238603604320692),
        (0, 5, 1, 0, 0.0013476896113540154),
        (0, 40, 1, 0, i0(40) ** -2),
        (0.5, 1, 0.5, 0.1755934060369706, 0.4235887974433247),
        (1.5, 1, 0.5, 1.1942340918968537, 0.768879665774286),
        (-2, 0, 0.3, -2, 0.3),
    ],
)
def test_washboards(force, height, diffusion, velocity, effective):
    check(washboard(force, height, diffusion), velocity, effective)


@pytest.mark.parametrize(("force", "tol"), [(1e-5, 1e-6), (1e-7, None)])
def test_a_weak_force_obeys_einsteins_relation(force, tol):
    found = fp.mean_velocity(washboard(force, 1, 1), tol=tol)
    assert abs(found - force / i0(1) ** 2) <= found.error <= (tol or 1e-3) * found


def test_taylor_dispersion_in_a_channel():
    model = fp.SDE(lambda x, y: (6 * y * (1 - y), 0), diffusion=0.1)
    check(fp.Problem(model, fp.Box(x=(0, 1), y=(0, 1), periodic="x")), 1, 0.1 + 1 / (210 * 0.1))


def test_a_particle_with_inertia_under_a_constant_force():
    box = fp.Box(x=(0, 1), v=(-np.inf, np.inf), periodic="x")
    check(fp.Problem(fp.Kramers(lambda x: -3 * x, friction=2), box), 1.5, 0.5)


def test_three_dimensions():
    box = fp.Box(x=(0, 2 * np.pi), y=(-1, 1), z=(0, 1), periodic="x")
    problem = fp.Problem(fp.Langevin(lambda x, y, z: np.cos(x) + y * z), box)
    check(problem, 0, i0(1) ** -2, tol=1e-4)


def test_one_of_several_periodic_axes():
    model = fp.SDE([1, 2], diffusion=[3, 4])
    problem = fp.Problem(model, fp.Box(x=(0, 1), y=(0, 1), periodic=["x", "y"]))
    check(problem, 2, 4, axis="y")
    with pytest.raises(ValueError, match="axis="):
        fp.mean_velocity(problem)


def test_the_error_on_a_grid_is_measured_on_request():
    problem = washboard(1.5, 1, 0.5, fp.Grid(x=(0, 2 * np.pi, 100), periodic="x"))
    assert fp.effective_diffusion(problem).error is None
    found = fp.effective_diffusion(problem, estimate_error=True)
    assert abs(found - 0.768879665774286) <= found.error < 3e-3


def test_problems_without_a_long_run_are_refused():
    with pytest.raises(ValueError, match="periodic axis"):
        fp.mean_velocity(washboard(1, 1, 1, fp.Box(x=(0, 1))))
    with pytest.raises(ValueError, match="unknown axis"):
        fp.mean_velocity(washboard(1, 1, 1), axis="y")
    with pytest.raises(ValueError, match="mass is lost"):
        fp.effective_diffusion(washboard(1, 1, 1).replace(killing=1))
    with pytest.raises(ValueError, match="depend on time"):
        fp.mean_velocity(fp.Problem(fp.SDE(lambda t: np.cos(t), noise=1), RING))


def test_a_square_array_of_obstacles_has_rayleighs_diffusion():
    cell = {"x": (-0.5, 0.5), "y": (-0.5, 0.5)}
    box = fp.Box(cell, periodic=("x", "y"), inside=lambda x, y: np.hypot(x, y) - 0.3)
    f = 0.09 * np.pi
    exact = (1 - 2 * f / (1 + f - 0.305827 * f**4 - 0.013362 * f**8)) / (1 - f)
    spread = fp.effective_diffusion(fp.Problem(fp.SDE(0, diffusion=1), box), axis="x", tol=3e-3)
    assert abs(spread - exact) <= spread.error
    driven = fp.Problem(fp.SDE([0.01, 0], diffusion=1), box)
    assert fp.mean_velocity(driven, axis="x", tol=3e-3) == pytest.approx(0.01 * exact, rel=3e-3)
