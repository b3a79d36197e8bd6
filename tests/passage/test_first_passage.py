"""Passage densities against closed forms, PyDDM and particles."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import erfcx, j1, jn_zeros

import fokkerplanck as fp

OUT, INF = fp.Absorbing(), np.inf
T = np.linspace(0, 3, 301)[1:]
UPPER = 0.7913641804094284  # the chance of the upper wall in `DECISION`, from 0.75
DECISION = fp.Problem(fp.SDE(1, noise=1), fp.Box(x=(0, 2)), OUT)


def one_wall(t, distance, speed=0.0, noise=1.0):
    """The inverse Gaussian density, with the drift towards the wall."""
    bell = np.exp(-((distance - speed * t) ** 2) / (2 * noise**2 * t))
    return distance * bell / np.sqrt(2 * np.pi * noise**2 * t**3)


def two_walls(t, distance, length, speed=0.0):
    """The same with a second wall, by images."""
    images = distance + 2 * length * np.arange(-200, 201)[:, None]
    return one_wall(t, images).sum(axis=0) * np.exp(speed * distance - speed**2 * t / 2)


def narrowing(t, end):
    """Between ±(1 − t/end): a Brownian bridge to 0 at `end` meets them when B meets ±1."""
    u = np.where(t < 0.98 * end, t, 0.98 * end)
    left = 1 - u / end
    return two_walls(u / left, 1, 2) * left**-1.5 * np.exp(left / (2 * end)) * (t < end)


def assert_honest(found, wall, truth, tol=1e-6):
    gaps = np.abs(found.density[wall] - truth)
    assert found.density[wall].min() >= 0
    assert (gaps <= found.density_error[wall] + 1e-13 * truth.max()).all()
    assert np.trapezoid(gaps, found.times) <= found.error <= tol
    assert found.survival + sum(found.outflow.values()) == pytest.approx(1, abs=1e-12)


def case(drift, noise, bounds, start, truth, chance=None, wall="x+", **more):
    """Only `wall` absorbs, if the other end is infinite."""
    model = fp.SDE(drift, noise=noise, convention=more.pop("convention", "ito"))
    problem = fp.Problem(model, fp.Box(x=bounds), more.pop("walls", OUT), **more)
    return problem, start if callable(start) else fp.Point(start), wall, truth, chance


CLOCK = np.where(T < 1.005, T, 1.005 + 4 * (T - 1.005))
ODD = np.arange(1, 400, 2)[:, None] * np.pi
CASES = {
    "nanometres": case(1e-9, 1e-9, (0, 2e-9), 0.75e-9, two_walls(T, 1.25, 2, 1), UPPER),
    "off-centre": case(1, 1, (1000, 1002), 1000.75, two_walls(T, 1.25, 2, 1)),
    "next to a wall": case(-3, 1, (0, 1), 0.98, two_walls(T, 0.02, 1, -3)),
    "a far wall": case(0, 1, (-1e4, 1), 0, one_wall(T, 1), 1e4 / 10001),
    "weak noise": case(1, 0.1, (-1, 1), 0, one_wall(T, 1, 1, 0.1)),
    "drift away": case(-1, 1, (-INF, 1), 0, one_wall(T, 1, -1), np.exp(-2)),
    "a spring": case(
        lambda x: -x, 1, (-INF, 0), -1, one_wall(np.expm1(2 * T) / 2, 1) * np.exp(2 * T), 1
    ),
    "a share price": case(
        lambda x: 0.3 * x,
        lambda x: x / 2,
        (0, 2),
        1,
        one_wall(T, np.log(2), 0.175, 0.5),
        walls={"x+": OUT},
    ),
    "Bessel": case(lambda x: 1 / x, 1, (0, 1), 0.5, 2 * two_walls(T, 0.5, 1), walls={"x+": OUT}),
    "a uniform start": case(
        0, 1, (0, 1), lambda x: 1 + 0 * x, 2 * np.exp(-(ODD**2) * T / 2).sum(0), 0.5
    ),
    "killing": case(
        0,
        1,
        (0, 2),
        1.5,
        two_walls(T, 0.5, 2) * np.exp(-T / 2),
        np.sinh(1.5) / np.sinh(2),
        killing=0.5,
    ),
    "Robin": case(
        0,
        2**0.5,
        (-INF, 1),
        0,
        2 * np.exp(-1 / (4 * T)) * ((np.pi * T) ** -0.5 - 2 * erfcx((1 + 4 * T) / (2 * T**0.5))),
        walls=fp.Robin(2),
    ),
    "noise that jumps": case(
        0,
        lambda t: 1 if t < 1.005 else 2,
        (0, 2),
        1.5,
        two_walls(CLOCK, 0.5, 2) * (1 + 3 * (T > 1.005)),
        0.75,
    ),
    "a wall that flees": case(0, 1, (-INF, lambda t: 1 + t), 0, one_wall(T, 1, -1), np.exp(-2)),
    "walls that meet": case(
        0, 1, (lambda t: min(t / 2 - 1, 0), lambda t: max(1 - t / 2, 0)), 0, narrowing(T, 2), 0.5
    ),
    "Stratonovich": case(
        0,
        lambda x: x / 2,
        (0, lambda t: 2 * np.exp(-t / 4)),
        1,
        one_wall(T, np.log(2), 0.25, 0.5),
        walls={"x+": OUT},
        convention="stratonovich",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_closed_forms(name):
    problem, start, wall, truth, chance = CASES[name]
    found = fp.first_passage(problem, start, T)
    assert_honest(found, wall, truth)
    if chance is not None:
        assert abs(found.probability[wall] - chance) <= found.probability[wall].error + 1e-14 < 2e-6


@pytest.mark.parametrize("tol", [None, 1e-3, 1e-10])
def test_the_drift_diffusion_references(tol):
    found = fp.first_passage(DECISION, fp.Point(0.75), [0.1, 0.5, 1.5], tol=tol)
    upper = np.array([0.021185943865823186, 0.7992812528464157, 0.18688760023838655])
    lower = np.array([0.2553186346617962, 0.177355943511232, 0.02559479950744342])
    for wall, truth in (("x+", upper), ("x-", lower)):
        assert (abs(found.density[wall] - truth) <= found.density_error[wall]).all()
        assert found.density_error[wall].max() < 10 * (tol or 1e-6)
    assert found.probability["x+"] == pytest.approx(UPPER, abs=tol or 1e-6)


def test_the_survival_integrates_to_the_mean_time():
    times = np.linspace(0, 12, 6001)
    found = fp.first_passage(DECISION, fp.Point(0.75), times)
    assert np.trapezoid(found.survival, times) == pytest.approx(0.8327283608188567, abs=1e-6)
    assert found.density["x-"][-1] == pytest.approx(two_walls(times[-1:], 0.75, 2, -1), rel=1e-4)


def test_times_as_they_were_observed():
    times = np.random.default_rng(0).integers(-100, 3000, 20_000) / 1000
    found = fp.first_passage(DECISION, fp.Point(0.75), times.tolist(), t0=0.25)
    later = times > 0.25
    truth = two_walls(times[later] - 0.25, 1.25, 2, 1)
    assert found.density["x+"][later] == pytest.approx(truth, abs=1e-6)
    assert not found.density["x+"][~later].any()
    assert (found.survival[~later] == 1).all()
    assert fp.first_passage(DECISION, fp.Point(0.75), [0, -1]).survival.tolist() == [1, 1]


@pytest.mark.parametrize("d", [1, 2])
def test_a_wait_of_1e15(d):
    def well(x):
        return 38 * (x**2 - 1) ** 2

    def integral(sign, upper, peak):
        return quad(
            lambda x: np.exp(sign * well(x)),
            -1.4 * (peak < 0) - (peak == 0),
            upper,
            points=[peak],
            epsabs=0,
        )[0]

    mean = integral(1, 1, 0) * integral(-1, 0, -1)
    assert 5e14 < mean < 2e15
    model = fp.Langevin(lambda *x: well(x[0]) + sum(y**2 for y in x[1:]))
    box = fp.Box(dict(zip("xy", [(-INF, 1), (-1, 1)][:d], strict=False)))
    problem, start = fp.Problem(model, box, {"x+": OUT}), fp.Point([-1, 0][:d])
    tol = 1e-6 if d == 1 else 1e-3
    found = fp.first_passage(problem, start, mean * T, tol=tol)
    assert found.density["x+"] * mean == pytest.approx(np.exp(-T), rel=3 * tol)
    if d == 1:
        early = fp.first_passage(problem, start, [2, 10])
        assert early.density["x+"] * mean == pytest.approx(1, rel=1e-5)
        assert early.density_error["x+"].max() * mean < 1e-4


def test_two_dimensions_with_correlated_noise():
    model = fp.SDE(lambda x, y: (1, x - y), noise=1, correlation=0.5)
    problem = fp.Problem(model, fp.Box(x=(0, 2), y=(-INF, INF)), OUT)
    found = fp.first_passage(problem, fp.Point(0.75, 0), T, tol=1e-3)
    assert_honest(found, "x+", two_walls(T, 1.25, 2, 1), 1e-3)


def test_a_disc():
    box = fp.Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    problem = fp.Problem(fp.SDE(0, noise=1), box, {"edge": OUT})
    zeros = jn_zeros(0, 100)[:, None]
    truth = (zeros / j1(zeros) * np.exp(-(zeros**2) * T / 2)).sum(axis=0)
    assert_honest(fp.first_passage(problem, fp.Point(0, 0), T, tol=1e-3), "edge", truth, 1e-3)


def test_a_start_that_touches_the_walls_of_a_square():
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(0, 1), y=(0, 1)), OUT)
    found = fp.first_passage(problem, lambda x, y: 1 + 0 * x, T[10:], tol=1e-5)
    modes = np.exp(-(ODD**2) * T[10:] / 2)
    assert_honest(found, "x+", 2 * modes.sum(axis=0) * (8 * modes / ODD**2).sum(axis=0), 1e-5)


def test_a_grid_measures_its_error_when_asked():
    problem = DECISION.replace(domain=fp.Grid(x=(0, 2, 100)))
    assert fp.first_passage(problem, fp.Point(0.75), T).error is None
    found = fp.first_passage(problem, fp.Point(0.75), T, estimate_error=True)
    assert_honest(found, "x+", two_walls(T, 1.25, 2, 1), 1e-3)
    assert found.probability["x+"] == pytest.approx(UPPER, abs=1e-4)


def test_it_stops_at_the_first_hit():
    problem = DECISION.replace(walls=fp.Absorbing(reinject=fp.Point(1)))
    assert_honest(fp.first_passage(problem, fp.Point(0.75), T), "x+", two_walls(T, 1.25, 2, 1))


def test_the_same_cells_make_the_density_smooth_in_the_walls():
    def density(bound, resolution=None):
        problem = DECISION.replace(domain=fp.Box(x=(-bound, bound)))
        return fp.first_passage(problem, fp.Point(0), T, resolution=resolution)

    cells = density(0.7).resolution
    ahead, behind = (density(0.9 + step, cells).density["x+"] for step in (1e-8, 0))
    slope = (two_walls(T, 0.9001, 1.8002, 1) - two_walls(T, 0.8999, 1.7998, 1)) / 2e-4
    assert (ahead - behind) / 1e-8 == pytest.approx(slope, abs=1e-4)
    assert_honest(density(20, cells), "x+", one_wall(T, 20, 1), 1e-3)


def test_the_probability_is_that_of_the_model_as_it_was():
    found = []
    for drift in (1, -5):
        problem = DECISION.replace(model=fp.SDE(lambda x: drift + 0 * x, noise=1))  # noqa: B023
        found.append(fp.first_passage(problem, fp.Point(0.75), 1))
    assert found[0].probability["x+"] == pytest.approx(UPPER, abs=1e-6)


def leaky(t):
    return 0.8 * np.exp(-0.8 * t)


COLLAPSING = fp.Problem(
    fp.SDE(lambda x: 1.2 - 10 * x, noise=1), fp.Box(x=(lambda t: -leaky(t), leaky)), OUT
)


def test_collapsing_walls_agree_with_particles():
    times, count = np.linspace(0, 4, 41), 20_000
    found = fp.first_passage(COLLAPSING, fp.Point(0), times)
    cloud = fp.simulate(COLLAPSING, fp.Point(0), [4], particles=count, dt=1e-3, seed=0)
    assert found.survival + sum(found.outflow.values()) == pytest.approx(1, abs=1e-12)
    for wall in ("x-", "x+"):
        shares = (cloud.exit_times[cloud.exit_walls == wall] <= times[:, None]).sum(axis=1) / count
        assert shares == pytest.approx(found.outflow[wall], abs=2 / count**0.5)


def test_collapsing_walls_agree_with_pyddm():
    pyddm = pytest.importorskip("pyddm")
    settings = {"mixture_coef": 0, "dx": 1e-3, "dt": 2e-4, "T_dur": 2}
    model = pyddm.gddm(drift=lambda x: 1.2 - 10 * x, bound=leaky, noise=1, **settings)
    found, peer = fp.first_passage(COLLAPSING, fp.Point(0), model.t_domain()), model.solve()
    assert np.abs(found.density["x+"] - peer.pdf("correct")).sum() * 2e-4 < 3e-3
    assert found.probability["x-"] == pytest.approx(peer.prob("error"), abs=1e-3)


def test_a_result_can_be_saved_pickled_and_drawn(tmp_path):
    found = fp.first_passage(COLLAPSING, stats.uniform(-0.1, 0.2), T, tol=1e-3)
    found.save(tmp_path / "passage.nc")
    for copy in (fp.load(tmp_path / "passage.nc"), pickle.loads(pickle.dumps(found))):
        assert (copy.density["x+"] == found.density["x+"]).all()
        assert dict(copy.probability) == dict(found.probability)
    assert (found.to_xarray()["density"].sel(wall="x-") == found.density["x-"]).all()
    assert (found.plot().lines[1].get_ydata() == found.density["x+"]).all()


@pytest.mark.parametrize(
    ("changes", "start", "times", "message"),
    [
        ({"walls": None}, 1, 1, "nothing leaves"),
        ({"source": 1}, 1, 1, "no source"),
        ({}, 2, 1, "on the absorbing wall x\\+"),
        ({}, 3, 1, "outside"),
        ({}, 1, [1, np.nan], "finite"),
        ({"domain": fp.Box(x=(0, lambda t: 2 - (t > 0.5)))}, 1, 1, "jumps at t=0.5"),
        ({"domain": fp.Box(x=(0, lambda t: 2 + np.sqrt(0.5 - t)))}, 1, 1, "not finite at t=0.5"),
    ],
)
def test_bad_input(changes, start, times, message):
    with pytest.raises(ValueError, match=message):
        fp.first_passage(DECISION.replace(**changes), fp.Point(start), times)


def test_mass_that_outlasts_the_walls_is_refused():
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(0, lambda t: 1 - t)), killing=0.1)
    with pytest.raises(fp.AccuracyError, match="walls meet"):
        fp.first_passage(problem, fp.Point(0.5), [2])
