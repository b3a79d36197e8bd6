"""Every kind of problem against every question, as the table in the manual has it.

Each kind has one axis u that follows dU = −U dt + √2 dB whatever the others do, so one set of
closed forms serves them all.
"""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import fipy
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.linalg import solve_continuous_lyapunov

import fokkerplanck as fp

REALS, TOL, CLOSE = (-np.inf, np.inf), 1e-2, 3e-2
LINE, PLANE = fp.Box.space(1), fp.Box.space(2)
PULLED, STRIP = fp.SDE(lambda x: -x, diffusion=1), fp.SDE(lambda x, y: (-x, 0), diffusion=1)
TABLE = np.linspace(-6, 6, 49)


@dataclass
class Kind:
    problem: fp.Problem
    constant: float = 1.0  # of Poincaré and of log-Sobolev
    axis: int = 0

    def u(self, f):
        return lambda *x: f(x[self.axis])

    def at(self, u):
        return [u if a == self.axis else 0.5 for a in range(self.problem.box.dimension)]

    def start(self, *x):
        return np.exp(-sum((y - centre) ** 2 for y, centre in zip(x, self.at(1), strict=True)))

    def law(self):
        return fp.evolve(self.problem, self.start, 0.5, tol=TOL / 10)[0]


def linear(pull, diffusion):
    pull, diffusion = np.array(pull, float), np.array(diffusion, float)
    model = fp.SDE(lambda *x: -pull @ np.array(x), diffusion=diffusion)
    spread = solve_continuous_lyapunov(pull, 2 * diffusion)
    slowest = np.linalg.eigvals(np.linalg.solve(spread, diffusion)).real.min()
    return Kind(fp.Problem(model, fp.Box.space(len(pull))), 1 / slowest if slowest else np.inf)


def kind(model, domain, **more):
    return Kind(fp.Problem(model, domain, **more))


KINDS = {
    "1D": linear([[1]], [[1]]),
    "3D": kind(fp.Langevin(lambda x, y, z: x**2 / 2 + y**2 + z**2), fp.Box.space(3)),
    "Grid": kind(STRIP, fp.Grid(x=(-6, 6, 120), y=(0, 1, 4))),
    "periodic axis": kind(STRIP, fp.Box(x=REALS, y=(0, 2), periodic="y")),
    "non-reversible": linear([[1, 0], [-1, 2]], np.eye(2)),
    "correlated noise": linear([[1, 0], [0, 2]], [[1, 0.5], [0.5, 1]]),
    "noiseless axis": linear([[1, 0], [-2, 2]], [[1, 0], [0, 0]]),
    "Kramers": Kind(
        fp.Problem(fp.Kramers(0, friction=1), fp.Box(x=(0, 2), v=REALS, periodic="x")), np.inf, 1
    ),
    "singular end": kind(
        fp.SDE(lambda x, y: (-x, 2 - 4 * y), diffusion=lambda x, y: (1, y)),
        fp.Box(x=REALS, y=(0, np.inf)),
    ),
    "curved wall": kind(
        fp.Langevin(lambda x, y: x**2 / 2 + y**2),
        fp.Box(x=(-5, 5), y=(-4, 4), inside=lambda x, y: 1 - x**2 / 25 - y**2 / 16),
    ),
    "triangles": kind(STRIP, fipy.Tri2D(dx=0.125, dy=0.25, nx=80, ny=4) + np.array([[-5], [0]])),
    "table": kind(fp.Langevin(fp.Tabulated(TABLE, TABLE**2 / 2)), fp.Box(x=(-6, 6))),
    "depends on time": kind(fp.SDE(lambda x, y, t: (-x, t - y), diffusion=1), PLANE),
    "moving wall": kind(PULLED, fp.Box(x=(-6, lambda t: 7 - t))),
}


def resistance(u):
    return quad(lambda y: 1 / stats.norm.pdf(y), -1, u)[0]


def total_current(k):
    flow = fp.current(k.problem, law := k.law(), tol=TOL)
    return (flow(*law.grid.points)[k.axis] * law.grid.volumes).sum(), -np.exp(-0.5)


def exit_time(k):
    field = fp.mean_exit_time(k.problem, k.u(lambda u: u - 1), tol=TOL)
    return field(*k.at(0)), quad(lambda y: stats.norm.cdf(y) / stats.norm.pdf(y), 0, 1)[0]


def sets(k):
    return k.problem, k.u(lambda u: -1 - u), k.u(lambda u: u - 1)


def transport(k):
    name = k.problem.box.names[k.axis]
    spread = np.sqrt(1 - np.exp(-1) / 2)
    found = fp.wasserstein(k.law().marginal(name), stats.norm(), tol=TOL)
    return found, np.hypot(np.exp(-0.5), 1 - spread)


def particles(k):
    cloud = fp.simulate(k.problem, fp.Point(k.at(3)), 0.5, particles=8000, dt=0.005, seed=0)
    return cloud.positions[0, :, k.axis].mean(), 3 * np.exp(-0.5)


def saving(k):
    with tempfile.TemporaryDirectory() as folder:
        k.law().save(Path(folder, "law.nc"))
        return fp.load(Path(folder, "law.nc")).mean()[k.axis], np.exp(-0.5)


def killed(k):
    return k.problem.replace(killing=k.u(lambda u: 2 * u**2))


# Each gives the answer, and the truth.
QUESTIONS = {
    "evolve": lambda k: (k.law().mean()[k.axis], np.exp(-0.5)),
    "stationary": lambda k: (fp.stationary(k.problem, tol=TOL / 10).expect(k.u(np.square)), 1),
    "expectation": lambda k: (
        fp.expectation(k.problem, k.u(np.square), 0.5, tol=TOL)[0](*k.at(0)),
        1 - np.exp(-1),
    ),
    "current": total_current,
    "spectral_gap": lambda k: (fp.spectral_gap(k.problem, tol=TOL), 1),
    "decay_rate": lambda k: (fp.decay_rate(killed(k), tol=TOL), 1),
    "poincare_constant": lambda k: (fp.poincare_constant(k.problem, tol=TOL), k.constant),
    "log_sobolev_constant": lambda k: (fp.log_sobolev_constant(k.problem, tol=TOL), k.constant),
    "first_passage": lambda k: (
        fp.first_passage(k.problem.replace(killing=2), k.start, [0.5], tol=TOL).survival[0],
        np.exp(-1),
    ),
    "mean_exit_time": exit_time,
    "committor": lambda k: (
        fp.committor(*sets(k), tol=TOL)(*k.at(0.5)),
        resistance(0.5) / resistance(1),
    ),
    "rate": lambda k: (fp.rate(*sets(k), tol=TOL).flux, 1 / resistance(1)),
    "wasserstein": transport,
    "simulate": particles,
    "save": saving,
}


def documented():
    """For each pair, None if it works, or else words of the refusal."""
    text = (Path(__file__).parents[1] / "docs/support.md").read_text(encoding="utf-8")
    text = text.split("\n## ")[0]
    head, _, *rows = (line.strip("| ").split(" | ") for line in re.findall(r"^\|.*", text, re.M))
    reasons = dict(re.findall(r'^(\d+)\. "(.*?)"', text, re.M))
    return {
        (row[0], question.strip("`")): None if mark == "yes" else reasons[mark]
        for row in rows
        for question, mark in zip(head[1:], row[1:], strict=True)
    }


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", KINDS)
def test_a_pair_is_right_or_refused_with_its_reason(name, question):
    if reason := documented()[name, question]:
        with pytest.raises((ValueError, fp.AccuracyError), match=re.escape(reason)):
            QUESTIONS[question](KINDS[name])
    else:
        found, truth = QUESTIONS[question](KINDS[name])
        assert found == pytest.approx(truth, rel=CLOSE)
