"""The backward equation against exact answers. The true error must be within `.error`."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import erf
from scipy.stats import norm

import fokkerplanck as fp

HALF_LINE = fp.Box(x=(0, np.inf))
FREE = fp.Problem(fp.SDE(0, noise=1), fp.Box.space(1))


def ornstein_uhlenbeck(dimension=1, domain=None):
    model = fp.SDE(lambda *x: [-y for y in x], diffusion=1)
    return fp.Problem(model, domain or fp.Box.space(dimension))


def mean(x, t):
    return x * np.exp(-t)


def variance(t):
    return -np.expm1(-2 * t)


def check(fields, exact, tol=1e-6):
    rng = np.random.default_rng(0)
    for field, t in zip(fields, fields.times, strict=True):
        points = [np.append(rng.uniform(*pair, 500), pair) for pair in field.region.bounds]
        assert np.abs(field(*points) - exact(*points, t)).max() <= field.error * field.scale
        assert field.error <= tol
        assert field.time == t


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (lambda x: x**2, lambda x, t: mean(x, t) ** 2 + variance(t)),
        (lambda x: np.cos(3 * x), lambda x, t: np.cos(3 * mean(x, t)) * np.exp(-4.5 * variance(t))),
        (lambda x: np.exp(3 * x), lambda x, t: np.exp(3 * mean(x, t) + 4.5 * variance(t))),
        (lambda x: x > 0.7, lambda x, t: norm.cdf((mean(x, t) - 0.7) / np.sqrt(variance(t)))),
    ],
    ids=["square", "wave", "exponential", "step"],
)
def test_mehler_in_one_dimension(f, exact):
    check(fp.expectation(ornstein_uhlenbeck(), f, [3, 1e-3, 0.5, 1e8]), exact)


@pytest.mark.parametrize(("dimension", "tol"), [(2, 1e-6), (3, 1e-3)])
def test_mehler_in_more_dimensions(dimension, tol):
    def exact(*arguments):
        *x, t = arguments
        wave = np.cos(mean(x[0], t)) * np.exp(-variance(t) / 2)
        return wave + mean(x[0], t) * mean(x[-1], t)

    problem = ornstein_uhlenbeck(dimension)
    fields = fp.expectation(problem, lambda *x: np.cos(x[0]) + x[0] * x[-1], [0.5], tol=tol)
    check(fields, exact, tol)


def test_a_rotating_flow():
    model = fp.SDE(lambda x, y: (-x - 2 * y, 2 * x - y), diffusion=1)
    fields = fp.expectation(fp.Problem(model, fp.Box.space(2)), lambda x, y: x, [1], tol=1e-4)
    check(fields, lambda x, y, t: mean(x * np.cos(2 * t) - y * np.sin(2 * t), t), 1e-4)


def test_a_jump_that_crosses_the_cells():
    fields = fp.expectation(ornstein_uhlenbeck(2), lambda x, y: x + 2 * y > 0.3, [0.5], tol=3e-3)
    check(fields, lambda x, y, t: norm.cdf(mean(x + 2 * y, t), 0.3, np.sqrt(5 * variance(t))), 3e-3)


def test_black_scholes_near_the_strike_and_far_from_it():
    def call(s, t):
        d = (np.log(np.maximum(s, 1e-300) / 100) + 0.07 * t) / (0.2 * np.sqrt(t))
        return s * norm.cdf(d) - 100 * np.exp(-0.05 * t) * norm.cdf(d - 0.2 * np.sqrt(t))

    model = fp.SDE(lambda x: 0.05 * x, noise=lambda x: 0.2 * x)
    problem = fp.Problem(model, HALF_LINE, killing=0.05)
    prices = fp.expectation(problem, lambda x: np.maximum(x - 100, 0), [1, 0.01])
    check(prices, call)
    spots = np.linspace(0, 400, 41)
    assert np.abs(prices[0](spots) - call(spots, 1)).max() <= prices[0].error * call(400, 1)


def test_survival_in_an_interval_keeps_its_digits_as_it_decays():
    def exact(x, t):
        k = np.pi * np.arange(1, 2001, 2)[:, None]
        return (4 / k * np.sin(k * x) * np.exp(-(k**2) * t / 2)).sum(axis=0)

    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(0, 1)), walls=fp.Absorbing())
    fields = fp.expectation(problem, 1, [1e-4, 0.1, 2])
    check(fields, exact)
    assert fields[2].scale == pytest.approx(exact(0.5, 2)[0], rel=1e-3)


def test_survival_on_a_half_line():
    problem = fp.Problem(fp.SDE(0, noise=1), HALF_LINE, walls=fp.Absorbing())
    check(fp.expectation(problem, 1, [0.1, 2]), lambda x, t: erf(x / np.sqrt(2 * t)))


def test_a_square_root_process_that_reaches_zero():
    problem = fp.Problem(fp.SDE(lambda x: 0.2 - x, noise=np.sqrt), HALF_LINE)
    check(fp.expectation(problem, lambda x: x, [0.1, 2]), lambda x, t: 0.2 + mean(x - 0.2, t))


def test_a_bead_in_si_units():
    model = fp.Langevin(lambda x: 5e-7 * x**2, temperature=4.1e-21, mobility=1 / 1.9e-8)
    fields = fp.expectation(fp.Problem(model, fp.Box.space(1)), lambda x: x**2, [0.01, 1])
    check(fields, lambda x, t: mean(x, t / 0.019) ** 2 + 4.1e-15 * variance(t / 0.019))


def test_free_diffusion_finds_a_distant_bump():
    fields = fp.expectation(FREE, norm(30).pdf, [0.1, 2])
    check(fields, lambda x, t: norm.pdf(x, 30, np.sqrt(1 + t)))
    assert fields[0].region.encloses([np.array(30.0)])


def test_a_rare_event_beyond_the_bulk_is_not_taken_for_zero():
    field = fp.expectation(ornstein_uhlenbeck(), lambda x: x > 6, [3])[0]
    assert field(0.0) == pytest.approx(norm.sf(6 / np.sqrt(variance(3))), rel=1e-3)


def test_points_beyond_the_region_are_solved_for():
    field = fp.expectation(ornstein_uhlenbeck(), lambda x: x**2, [0.5])[0]
    x = np.array([-30, 0, 9, 20])
    assert not field.grid.box.encloses([x]).all()
    exact = mean(x, 0.5) ** 2 + variance(0.5)
    assert np.abs(field(x) - exact).max() <= field.error * exact.max()


def test_a_field_that_vanishes_is_judged_against_the_floor():
    fields = fp.expectation(ornstein_uhlenbeck(), lambda x: x, [1e8])
    check(fields, mean)


def test_coefficients_and_f_that_depend_on_time():
    problem = fp.Problem(fp.SDE(lambda t: 2 * t, noise=1), fp.Box(x=(0, 2 * np.pi), periodic="x"))
    fields = fp.expectation(problem, lambda x, t: t * np.cos(x), [1.5, 2], t0=1)
    check(fields, lambda x, t: t * np.cos(x + t**2 - 1) * np.exp(-(t - 1) / 2))


def test_the_first_instant_is_f_itself():
    fields = fp.expectation(FREE, np.abs, [2, 1], t0=1)
    assert fields[1]([-1e6, 0.0, 0.25]).tolist() == [1e6, 0.0, 0.25]
    assert fields[1].error == 0
    assert fp.expectation(FREE, np.abs, 0)[0](-3) == 3


def test_duality_with_evolve():
    model = fp.Langevin(lambda x: (x**2 - 1) ** 2, temperature=0.5, mobility=lambda x: 2 + x)
    problem = fp.Problem(model, fp.Box(x=(-1.5, 2)), {"x+": fp.Robin(3)}, lambda x: x**2 / 4)
    forward = fp.evolve(problem, fp.Point(-0.4), [0.7])[0].expect(np.exp)
    backward = fp.expectation(problem, np.exp, [0.7])[0]
    assert abs(backward(-0.4) - forward) <= forward.error + backward.error * backward.scale


def test_the_error_on_a_grid_is_measured_on_request():
    problem = ornstein_uhlenbeck(domain=fp.Grid(x=(-9, 9, 200)))
    assert fp.expectation(problem, np.cos, [1]).error is None
    field = fp.expectation(problem, np.cos, [1], estimate_error=True)[0]
    x = np.linspace(-3, 3, 601)
    true = np.abs(field(x) - np.cos(mean(x, 1)) * np.exp(-variance(1) / 2)).max() / field.scale
    assert true <= field.error < 0.1


@pytest.mark.parametrize(
    ("problem", "f", "times"),
    [
        (ornstein_uhlenbeck(domain=fp.Grid(x=(-11.3, 11.3, 92))), np.abs, [0.0625, 0.5, 1.6]),
        (
            fp.Problem(fp.SDE(1, diffusion=1e-3), fp.Grid(x=(1.4, 2, 400)), {"x+": fp.Absorbing()}),
            np.ones_like,
            [0.5],
        ),
    ],
    ids=["spring", "wall"],
)
def test_strong_drift_does_not_spoil_the_time_integration(problem, f, times):
    matrix = fp.generator(problem).matrix.toarray()
    for field in fp.expectation(problem, f, times, tol=1e-10):
        exact = expm(field.time * matrix) @ f(field.grid.centres[0])
        assert np.abs(field.values - exact).max() < 1e-10 * f(field.grid.centres[0]).max()


def test_a_resolution_is_used_again():
    first = fp.expectation(ornstein_uhlenbeck(), np.cos, [1])
    again = fp.expectation(ornstein_uhlenbeck(), np.cos, [1.1], resolution=first.resolution)
    assert again[0].grid == first[0].grid
    check(again, lambda x, t: np.cos(mean(x, t)) * np.exp(-variance(t) / 2))


def test_what_cannot_be_answered_is_refused():
    with pytest.raises(fp.AccuracyError, match="infinite"):
        fp.expectation(ornstein_uhlenbeck(), lambda x: np.exp(x**2), [3])
    with pytest.raises(ValueError, match="f is nan"):
        fp.expectation(FREE, np.sqrt, [1])
    with pytest.raises(ValueError, match="f must be a scalar"):
        fp.expectation(FREE, lambda x: (x, x), [1])
    with pytest.raises(ValueError, match="before the start"):
        fp.expectation(FREE, np.cos, [-1])
    with pytest.raises(ValueError, match="outside"):
        fp.expectation(FREE.replace(domain=HALF_LINE), np.cos, [1])[0](-1)


@pytest.mark.parametrize("absorbing", [False, True])
def test_a_mode_of_the_disc_decays_at_its_rate(absorbing):
    from scipy.special import j0, jn_zeros

    def mode(x, y):
        return j0(k * np.hypot(x, y))

    k = jn_zeros(0 if absorbing else 1, 1)[0]
    disc = fp.Box(x=(-np.inf, np.inf), y=(-2, 2), inside=lambda x, y: 1 - x**2 - y**2)
    problem = fp.Problem(fp.SDE(0, diffusion=1), disc, fp.Absorbing() if absorbing else None)
    field = fp.expectation(problem, mode, [0.05], tol=3e-3)[0]
    x, y = np.outer([0.6, -0.8], np.linspace(0, 1, 30))
    assert np.abs(field(x, y) - mode(x, y) * np.exp(-0.05 * k**2)).max() < field.error * field.scale
    assert field(1, 1) == pytest.approx(0 if absorbing else np.nan, nan_ok=True)
