"""Tables as programs write them."""

import pickle

import numpy as np
import pytest

import fokkerplanck as fp

RING = fp.Box(x=(-np.pi, np.pi), periodic="x")


def surface(x, y):
    return np.cos(x) + np.sin(2 * x) * y**2


def rows(*nodes):
    return np.stack(np.meshgrid(*nodes), axis=-1).reshape(-1, len(nodes))


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("printed", ["%.3f", "%.3g", "%.17g"])
def test_shuffled_and_rounded_rows(repeated, printed):
    angles = np.linspace(-np.pi, np.pi, 40 + repeated, endpoint=repeated)
    points = np.random.default_rng(0).permutation(rows(angles, np.linspace(-1, 1, 13)))
    written = np.char.mod(printed, points).astype(float).tolist()
    table = fp.Tabulated(written, surface(*points.T), period=(2 * np.pi, None))
    x, y = np.random.default_rng(1).uniform(-1, 1, (2, 99)) * [[9], [1]]
    assert table(x, y) == pytest.approx(surface(x, y), abs=1e-3 if printed == "%.3g" else 2e-4)
    assert pickle.loads(pickle.dumps(table))(x, y) == pytest.approx(table(x, y))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_uneven_rows_of_a_positive_profile(unit):
    x = np.geomspace(1e-3, 1, 30)
    table = fp.Tabulated(x * unit, np.exp(-40 * x), positive=True)
    assert table(0.77 * unit) == pytest.approx(np.exp(-40 * 0.77), rel=1e-9, abs=0)


def test_a_tabulated_problem_has_the_answers_of_its_formula():
    x = np.linspace(-np.pi, np.pi, 48, endpoint=False)
    potential = fp.Tabulated(x.astype(np.float32), np.cos(x), period=2 * np.pi)
    diffusion = fp.Tabulated(x, 1 / (2 + np.sin(x)), period=2 * np.pi, positive=True)
    found = fp.effective_diffusion(fp.Problem(fp.Langevin(potential, diffusion=diffusion), RING))
    assert found == pytest.approx(1 / (2 * np.i0(1) ** 2), rel=1e-6)


def test_ends_never_visited_become_reflecting_walls():
    x = np.linspace(-2, 2, 41)
    table = fp.Tabulated(x, np.where(x < -1, np.nan, np.where(x > 1.55, np.inf, 0)))
    problem = fp.Problem(fp.Langevin(table), fp.Box(x=(-2, 2)), fp.Absorbing())
    assert table(1.8) == np.inf
    assert fp.spectral_gap(problem) == pytest.approx((np.pi / 2.6) ** 2, rel=1e-6)


def test_a_gap_is_never_crossed():
    x = np.linspace(0, 4, 41)
    table = fp.Tabulated(x, np.where(abs(x - 1.5) < 0.45, np.inf, 0))
    problem = fp.Problem(fp.Langevin(table), fp.Box(x=(0, 4)), {"x+": fp.Absorbing()})
    time = fp.mean_exit_time(problem)
    assert time([0.5, 3]) == pytest.approx([np.inf, (2.05**2 - 1.05**2) / 2], rel=1e-6)
    run = fp.simulate(problem, fp.Point(0.5), [1], particles=200, dt=1e-3, seed=0)
    assert run.positions.max() <= 1.05


def test_a_hole_in_a_surface_holds_no_mass():
    points = rows(*[np.linspace(-2, 2, 21)] * 2)
    closed = (points[:, 0] > 0.5) & (points[:, 1] > 0.5)
    table = fp.Tabulated(points, np.where(closed, np.inf, points[:, 0] / 2))
    problem = fp.Problem(fp.Langevin(table), fp.Box(x=(-2, 2), y=(-2, 2)))
    law = fp.stationary(problem, tol=1e-3)
    mass = 16 * np.sinh(1) - 3 * (np.exp(-0.25) - np.exp(-1))
    assert law.pdf([1, 0], [1, 0]) == pytest.approx([0, 1 / mass], rel=2e-3)


SQUARE = rows(np.arange(4), np.arange(5))
LINE = np.linspace(0, 1, 11)


@pytest.mark.parametrize(
    ("points", "values", "options", "words"),
    [
        (SQUARE[1:], np.ones(19), {}, r"missing, such as \[0.0, 0.0\]"),
        (np.random.default_rng(0).uniform(size=(30, 2)), np.ones(30), {}, "not a lattice"),
        (SQUARE[:, 0], np.arange(20), {}, "comes twice"),
        (SQUARE, np.ones(19), {}, "one row for each point"),
        (LINE, LINE, {"positive": True}, "must be positive"),
        (LINE, LINE, {"period": 360}, "does not fit"),
        (LINE, LINE, {"period": 1}, "not periodic"),
        (LINE, LINE, {"period": (1, 1)}, "each of 1 axes"),
        (LINE, LINE + np.nan, {}, "no value"),
    ],
)
def test_bad_tables(points, values, options, words):
    with pytest.raises(ValueError, match=words):
        fp.Tabulated(points, values, **options)


@pytest.mark.parametrize(
    ("period", "box", "words"),
    [
        (1, RING, "must agree"),
        (None, fp.Box(x=(0, 1), periodic="x"), "must agree"),
        (None, fp.Box(x=(0, 2)), "Keep it to the table"),
        (None, fp.Box(x=(0, 1), y=(0, 1)), "table of 1 axes"),
    ],
)
def test_a_domain_that_does_not_suit_the_table(period, box, words):
    table = fp.Tabulated(LINE, np.cos(2 * np.pi * LINE), period=period)
    with pytest.raises(ValueError, match=words):
        fp.Problem(fp.Langevin(table), box)
