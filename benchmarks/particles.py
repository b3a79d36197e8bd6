"""Particles against NumPy and JAX on the same Euler–Maruyama steps, and their random numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import fokkerplanck as fp
from benchmarks.races import Lap, Options, timed

PARTICLES, STEPS = 200_000, 500


@dataclass(frozen=True)
class Case:
    """`step(xp, x, z, dt)` is a peer's step from the rows x with the normals z, in library xp."""

    problem: fp.Problem
    centre: tuple[float, ...]
    width: float
    dt: float
    step: Callable[..., Any]
    sources: int
    target: float
    accuracy: float = 0.01


def well_step(xp, x, z, dt):
    return [x[0] + (4 * dt) * x[0] * (1 - x[0] * x[0]) + dt**0.5 * z[0]]


def kramers_step(xp, x, z, dt):
    x, v = x
    return [x + dt * v, v + dt * (x - x * x * x - v) + dt**0.5 * z[0]]


def multiplicative_step(xp, x, z, dt):
    (x,) = x
    return [x + dt * x * (1 - x * x) + (0.5 * dt**0.5) * xp.sqrt(1 + x * x) * z[0]]


# Müller and Brown's surface is a sum of A exp(a u² + b uw + c w²), with u = x − p and w = y − q.
HILLS = [
    (-200, -1, 0, -10, 1, 0),
    (-100, -1, 0, -10, 0, 0.5),
    (-170, -6.5, 11, -6.5, -0.5, 1.5),
    (15, 0.7, 0.6, 0.7, -1, 1),
]


def mueller_brown(x, y):
    return sum(
        height * np.exp(a * (x - p) ** 2 + b * (x - p) * (y - q) + c * (y - q) ** 2)
        for height, a, b, c, p, q in HILLS
    )


def mueller_brown_step(xp, x, z, dt):
    new = [row + (30 * dt) ** 0.5 * normal for row, normal in zip(x, z, strict=True)]
    for height, a, b, c, p, q in HILLS:
        u, w = x[0] - p, x[1] - q
        hill = (height * dt) * xp.exp(a * u * u + b * u * w + c * w * w)
        new = [new[0] - hill * (2 * a * u + b * w), new[1] - hill * (b * u + 2 * c * w)]
    return new


WELL = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2, temperature=0.5), fp.Box(x=(-2.5, 2.5)))
KRAMERS = fp.Problem(
    fp.Kramers(lambda x: x**4 / 4 - x**2 / 2, friction=1, temperature=0.5),
    fp.Box(x=(-3.5, 3.5), v=(-5, 5)),
)
MULTIPLICATIVE = fp.Problem(
    fp.SDE(lambda x: x - x**3, noise=lambda x: 0.5 * np.sqrt(1 + x**2)), fp.Box.space(1)
)
SURFACE = fp.Problem(fp.Langevin(mueller_brown, temperature=15), fp.Box(x=(-2, 1.5), y=(-1, 2.5)))


def by_numpy(case: Case, start):
    generator, x = np.random.default_rng(0), start
    for _ in range(STEPS):
        x = case.step(np, x, generator.standard_normal((case.sources, len(x[0]))), case.dt)
    return x[0]


def by_jax(case: Case):
    """The same by a compiled scan, or None if JAX is not installed."""
    try:
        import jax
    except ImportError:
        return None
    jax.config.update("jax_enable_x64", True)

    def step(x, key):
        normals = jax.random.normal(key, (case.sources, len(x[0])))
        return case.step(jax.numpy, x, normals, case.dt), None

    run = jax.jit(lambda x: jax.lax.scan(step, x, jax.random.split(jax.random.key(0), STEPS))[0])
    return lambda start: np.asarray(run(start)[0])


def race(case: Case, options: Options) -> list[Lap]:
    """The error is Kolmogorov's distance of the first coordinate from the grid's law."""
    count, last = options.cells or PARTICLES, STEPS * case.dt
    laws = [stats.norm(centre, case.width) for centre in case.centre]
    truth = fp.evolve(case.problem, laws, [last], tol=1e-3)[0].marginal("x")
    start = [law.rvs(count, random_state=k) for k, law in enumerate(laws)]

    def ours(_):
        run = fp.simulate(case.problem, laws, [last], particles=count, dt=case.dt, seed=0)
        return run.positions[0, :, 0]

    runners = {"fokkerplanck": ours, "NumPy": lambda x: by_numpy(case, x), "JAX scan": by_jax(case)}
    laps = []
    for who, runner in runners.items():
        if runner is None:
            print(f"  {who} is left out: it is not installed")
            continue
        positions, seconds = timed(lambda runner=runner: runner(start))
        label = f"{who}, {1e9 * seconds / (count * STEPS):.2f} ns a step"
        laps.append(Lap(label, stats.ks_1samp(positions, truth.cdf).statistic, seconds))
    return laps


def normals(options: Options):
    """1e8 normals as successive steps of Brownian motions. Yields (what, measured, limit)."""
    draws, edges = 0, np.r_[-np.inf, np.linspace(-5, 5, 201), np.inf]
    counts, powers, lagged = np.zeros(len(edges) - 1), np.zeros(4), np.zeros(2)
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box.space(1))
    for seed in range(options.cells or 100):
        run = fp.simulate(problem, fp.Point(0), np.arange(101), particles=10**4, dt=1, seed=seed)
        z = np.diff(run.positions[..., 0], axis=0)
        draws, square = draws + z.size, z * z
        counts += np.histogram(z, edges)[0]
        powers += [z.sum(), square.sum(), np.vdot(square, z), np.vdot(square, square)]
        lagged += [np.vdot(z, np.roll(z, 1, axis)) for axis in (0, 1)]
    expected, root = draws * np.diff(stats.norm.cdf(edges)), math.sqrt(draws)
    fit = stats.chisquare(counts, expected).pvalue
    yield f"χ² of {draws:.0e} normals in 202 bins, in deviations", stats.norm.isf(fit), 4
    scores = (powers / draws - [0, 1, 0, 3]) * root / np.sqrt([1, 2, 15, 96])
    yield "the worst of four moments, in standard errors", np.abs(scores).max(), 4
    yield "correlation of neighbours, in standard errors", np.abs(lagged).max() / root, 4
    for level in (3, 4, 5):
        beyond = np.minimum(np.abs(edges[:-1]), np.abs(edges[1:])) > level - 0.01
        seen, due = counts[beyond].sum(), expected[beyond].sum()
        yield (
            f"{seen:.0f} beyond ±{level} for {due:.0f}, in deviations",
            abs(seen - due) / due**0.5,
            4,
        )


RACES = {
    "particles": (race, Case(WELL, (-1,), 0.2, 0.005, well_step, 1, 15)),
    "particles-kramers": (race, Case(KRAMERS, (-1, 0), 0.3, 0.005, kramers_step, 1, 5)),
    "particles-multiplicative": (
        race,
        Case(MULTIPLICATIVE, (-1,), 0.2, 0.01, multiplicative_step, 1, 5),
    ),
    "particles-exponentials": (race, Case(SURFACE, (0, 0.5), 0.05, 2e-5, mueller_brown_step, 2, 2)),
}
LIMITS = {"normals": normals}
