"""Committors, rates and reactive currents against quadrature and closed forms."""

import numpy as np
import pytest
from scipy.integrate import quad

import fokkerplanck as fp


def tilted(x):
    return (x**2 - 1) ** 2 + 0.2 * x


def left(x, *rest):
    return -0.9 - x


def right(x, *rest):
    return x - 0.8


def integral(function, low, high):
    return quad(function, low, high, epsabs=0, epsrel=1e-11)[0]


def exact(temperature):
    """The committor of `tilted`, and its forward rate, backward rate and flux."""

    def resistance(low, high):
        return integral(lambda y: np.exp(tilted(y) / temperature), low, high)

    def weight(x):
        return np.exp(-tilted(x) / temperature)

    whole = resistance(-0.9, 0.8)
    first = integral(lambda x: weight(x) * resistance(x, 0.8) / whole, -0.9, 0.8)
    second = integral(lambda x: weight(x) * resistance(-0.9, x) / whole, -0.9, 0.8)
    first, second = first + integral(weight, -3, -0.9), second + integral(weight, 0.8, 3)
    committor = np.vectorize(lambda x: resistance(-0.9, np.clip(x, -0.9, 0.8)) / whole)
    return committor, temperature / whole / np.array([first, second, first + second])


def check_rate(rate, truths, most):
    assert rate.error <= most
    for found, truth in zip((rate.forward, rate.backward, rate.flux), truths, strict=True):
        assert abs(found - truth) <= found.error


@pytest.mark.parametrize("temperature", [0.5, 0.025])
def test_a_tilted_double_well(temperature):
    problem = fp.Problem(fp.Langevin(tilted, temperature=temperature), fp.Box.space(1))
    (truth, rates), x = exact(temperature), np.linspace(-3, 3, 61)
    forward, backward = (fp.committor(problem, left, right, backward=way) for way in (False, True))
    assert np.abs(forward(x) - truth(x)).max() <= forward.error <= 1e-6
    assert np.abs(backward(x) + truth(x) - 1).max() <= backward.error <= 1e-6
    check_rate(fp.rate(problem, left, right), rates, 1e-6)
    flow = fp.reactive_current(problem, left, right)
    assert flow([-2, -0.5, 0.7])[0] == pytest.approx(rates[2] * np.array([0, 1, 1]), 1e-6, 0)


def test_sets_that_slant_across_the_cells():
    def along(x, y):
        return 0.8 * x + 0.6 * y

    model = fp.Langevin(
        lambda x, y: tilted(along(x, y)) + (0.6 * x - 0.8 * y) ** 2, temperature=0.5
    )
    problem = fp.Problem(model, fp.Box.space(2))
    a, b = (lambda x, y: left(along(x, y))), (lambda x, y: right(along(x, y)))
    (truth, rates), points = exact(0.5), np.random.default_rng(0).uniform(-1, 1, (2, 40))
    found = fp.committor(problem, a, b, tol=1e-3)
    assert np.abs(found(*points) - truth(along(*points))).max() <= found.error <= 1e-3
    check_rate(fp.rate(problem, a, b, tol=1e-4), rates, 1e-4)
    flow = fp.reactive_current(problem, a, b, tol=1e-2)
    middle = rates[2] * np.sqrt(2 / np.pi) * np.array([0.8, 0.6])
    assert np.abs(flow(0, 0) - middle).max() <= flow.error * flow.scale


def test_a_drift_that_is_no_gradient():
    # x moves by itself and drags the others, so the rates are those of x alone.
    def drift(x, *rest):
        return [-4 * x * (x**2 - 1) - 0.2, *(x - 2 * y for y in rest)]

    def rate(domain, **options):
        return fp.rate(fp.Problem(fp.SDE(drift, diffusion=0.05), domain), left, right, **options)

    check_rate(rate(fp.Box.space(2), tol=1e-4), exact(0.05)[1], 1e-4)
    line, cube = fp.Grid(x=(-2, 2, 60)), fp.Grid(x=(-2, 2, 60), y=(-1, 1, 14), z=(-1, 1, 14))
    assert rate(cube).backward == pytest.approx(rate(line).backward, rel=1e-6, abs=0)


def test_round_a_ring_the_backward_committor_follows_the_reversed_drift():
    ring = fp.Problem(fp.SDE(2, diffusion=1), fp.Box(x=(0, 4), periodic="x"))
    a, b = (lambda x: 0.5 - abs(x - 0.5)), (lambda x: 0.5 - abs(x - 2.5))
    x = np.linspace(1, 2, 7)
    backward = fp.committor(ring, a, b, backward=True)
    assert np.abs(backward(x) - np.expm1(2 * x - 4) / np.expm1(-2)).max() <= backward.error <= 1e-6
    flux = fp.rate(ring, a, b).flux
    assert abs(flux - 0.5 / np.tanh(1)) <= flux.error


def test_between_circles_behind_a_reflecting_wall():
    box = fp.Box(x=(-4, 4), y=(-4, 4), inside=lambda x, y: 3.5 - np.hypot(x, y))
    problem = fp.Problem(fp.SDE(lambda x, y: (-y, x), diffusion=1), box)
    a, b = (lambda x, y: 1 - np.hypot(x, y)), (lambda x, y: np.hypot(x, y) - 3)
    backward, r = fp.committor(problem, a, b, backward=True, tol=3e-3), np.array([1.1, 2, 2.9])
    assert np.abs(backward(0.6 * r, 0.8 * r) - 1 + np.log(r) / np.log(3)).max() <= backward.error
    flux = fp.rate(problem, a, b, tol=1e-3).flux
    assert abs(flux - 2 / np.log(3) / 3.5**2) <= flux.error


def test_with_inertia_the_past_is_the_future_turned_round():
    model = fp.Kramers(lambda x: x**4 / 4 - x**2 / 2, friction=1, temperature=0.25)
    grid = fp.Grid(x=(-2.4, 2.4, 60), v=(-3, 3, 60))
    a, b = (lambda x, v: -0.8 - x), (lambda x, v: x - 0.8)
    problem = fp.Problem(model, grid)
    rate, forward = fp.rate(problem, a, b), fp.committor(problem, a, b)
    backward = fp.committor(problem, a, b, backward=True)
    assert backward(0.2, -0.5) == pytest.approx(1 - forward(0.2, 0.5), abs=1e-3)
    # The flux is also that of the reactive paths over the barrier, ∫ v π q⁻ q⁺ dv.
    v = np.linspace(-2.5, 2.5, 501)
    gibbs = fp.stationary(fp.Problem(model, fp.Box(x=(-4, 4), v=(-np.inf, np.inf))))
    over = np.trapezoid(v * gibbs.pdf(0, v) * backward(0, v) * forward(0, v), v)
    assert rate.flux == pytest.approx(over, rel=0.02)
    assert rate.flux.error is None


def test_what_has_no_rate_is_refused():
    model = fp.Langevin(tilted)
    with pytest.raises(ValueError, match="overlap"):
        fp.committor(fp.Problem(model, fp.Box.space(1)), lambda x: 1 - x, lambda x: x)
    with pytest.raises(ValueError, match="mass is lost"):
        fp.rate(fp.Problem(model, fp.Box(x=(-2, 2)), fp.Absorbing()), left, right)
    with pytest.raises(ValueError, match="depend on time"):
        fp.committor(fp.Problem(fp.SDE(lambda t: t, noise=1), fp.Box(x=(-2, 2))), left, right)
