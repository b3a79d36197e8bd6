"""Every public call on a small and a large input: the first in a new process, and warm.

The inputs are not those of the races: a tilted well in 1D, and two coupled ones in 2D.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import stats

import fokkerplanck as fp
from benchmarks.races import timed


def potential(x, *others):
    return (x**2 - 2) ** 2 / 3 + 0.2 * x + sum((y - 0.3 * x**2) ** 2 + y**4 / 8 for y in others)


class Inputs:
    """Small: 1D, default tolerance, 1,000 points. Large: 2D, tol=1e-4, a million points."""

    def __init__(self, large: bool):
        self.d, self.tol, self.count = (2, 1e-4, 10**6) if large else (1, None, 1000)
        self.model, self.start = fp.Langevin(potential, temperature=0.7), fp.Point([1.2] * self.d)
        self.problem = fp.Problem(self.model, fp.Box.space(self.d))
        ends = {"x": (-1.5, np.inf), "y": (-np.inf, np.inf)}
        self.leaky = fp.Problem(self.model, fp.Box(dict([*ends.items()][: self.d])), fp.Absorbing())
        cells = fp.Grid(dict.fromkeys("xy"[: self.d], (-4, 4, 300)))
        self.cells, self.times = fp.Problem(self.model, cells), np.linspace(0.5, 4, 8)
        self.points = np.random.default_rng(0).normal(size=(self.d, self.count))
        ring = fp.Box(dict([("x", (0, 2 * np.pi)), ("y", (-4, 4))][: self.d]), periodic="x")
        board = fp.Langevin(
            lambda x, *y: np.cos(x + sum(y)) + sum(y) ** 2, force=[0.6, 0][: self.d]
        )
        self.ring, self.sets = fp.Problem(board, ring), (lambda x, *y: -1 - x, lambda x, *y: x - 1)
        self.folder = tempfile.TemporaryDirectory()

    @cached_property
    def run(self):
        return fp.evolve(self.problem, self.start, self.times, tol=self.tol)

    @cached_property
    def law(self):
        return fp.stationary(self.problem)

    @cached_property
    def line(self):
        return self.run[3].marginal("x")

    @cached_property
    def path(self):
        self.run.save(path := Path(self.folder.name, "run.nc"))
        return path


def drawn(result):
    import matplotlib.pyplot as plt

    result.plot().figure.canvas.draw()
    plt.close("all")


def refused(call, *arguments, **options):
    with suppress(ValueError, fp.AccuracyError):
        call(*arguments, **options)
        raise AssertionError("the call was expected to raise")


def first(x, *others):
    return np.tanh(x)


# The inputs that a call needs made beforehand, and the call.
CALLS = {
    "evolve": ("", lambda i: fp.evolve(i.problem, i.start, i.times, tol=i.tol)),
    "evolve on a Grid": ("", lambda i: fp.evolve(i.cells, i.start, i.times)),
    "stationary": ("", lambda i: fp.stationary(i.problem, tol=i.tol)),
    "stationary, with a current": ("", lambda i: fp.stationary(i.ring, tol=i.tol)),
    "expectation": ("", lambda i: fp.expectation(i.problem, first, i.times, tol=i.tol)),
    "current": ("run", lambda i: fp.current(i.problem, i.run[3], tol=i.tol)),
    "mean_velocity": ("", lambda i: fp.mean_velocity(i.ring, tol=i.tol)),
    "effective_diffusion": ("", lambda i: fp.effective_diffusion(i.ring, tol=i.tol)),
    "generator": ("", lambda i: fp.generator(i.cells.replace()).matrix),
    "Density": ("", lambda i: fp.Density(lambda *x: np.exp(-potential(*x)), i.problem.box)),
    ".pdf": ("run", lambda i: i.run[3].pdf(*i.points)),
    ".logpdf": ("run", lambda i: i.run[3].logpdf(*(0.3 * i.points))),
    ".sample": ("run", lambda i: i.run[3].sample(i.count, seed=0)),
    ".cdf": ("line", lambda i: i.line.cdf(i.points[0])),
    ".ppf": ("line", lambda i: i.line.ppf(np.linspace(0.01, 0.99, i.count))),
    ".expect": ("run", lambda i: i.run[3].expect(first)),
    ".covariance": ("run", lambda i: i.run[3].covariance()),
    ".reweight": ("run", lambda i: i.run[3].reweight(first)),
    ".plot": ("run", lambda i: drawn(i.run)),
    ".save": ("run", lambda i: i.run.save(Path(i.folder.name, "again.nc"))),
    "load": ("path", lambda i: fp.load(i.path)),
    "spectrum": ("", lambda i: fp.spectrum(i.problem, 5, tol=i.tol)),
    "spectral_gap": ("", lambda i: fp.spectral_gap(i.problem, tol=i.tol)),
    "spectral_gap, with a current": ("", lambda i: fp.spectral_gap(i.ring, tol=i.tol)),
    "decay_rate": ("", lambda i: fp.decay_rate(i.leaky, tol=i.tol)),
    "quasi_stationary": ("", lambda i: fp.quasi_stationary(i.leaky, tol=i.tol)),
    "poincare_constant": ("", lambda i: fp.poincare_constant(i.problem, tol=i.tol)),
    "log_sobolev_constant": ("", lambda i: fp.log_sobolev_constant(i.problem, tol=i.tol)),
    "curvature": ("", lambda i: fp.curvature(i.problem)),
    "dirichlet_form": ("", lambda i: fp.dirichlet_form(i.problem, first)),
    "kls_ratio": ("", lambda i: fp.kls_ratio(i.problem)),
    "kl": ("run law", lambda i: fp.kl(i.run[3], i.law)),
    "chi2": ("run law", lambda i: fp.chi2(i.run[3], i.law)),
    "total_variation": ("run law", lambda i: fp.total_variation(i.run[3], i.law)),
    "fisher_information": ("run law", lambda i: fp.fisher_information(i.run[3], i.law)),
    "wasserstein": ("run law", lambda i: fp.wasserstein(i.run[3], i.law, tol=i.tol and 1e-2)),
    "convergence": ("run", lambda i: fp.convergence(i.problem, i.run[0], [1, 3], epsilon=None)),
    "concentration": ("", lambda i: fp.concentration(i.problem, first, [0.5, 1])),
    "first_passage": ("", lambda i: fp.first_passage(i.leaky, i.start, i.times, tol=i.tol)),
    "mean_exit_time": ("", lambda i: fp.mean_exit_time(i.leaky, tol=i.tol)),
    "committor": ("", lambda i: fp.committor(i.problem, *i.sets, tol=i.tol)),
    "rate": ("", lambda i: fp.rate(i.problem, *i.sets, tol=i.tol)),
    "simulate": ("", lambda i: fp.simulate(i.problem, i.start, 4, particles=i.count, dt=0.01)),
    "cross_check": ("", lambda i: fp.cross_check(i.problem, i.start, [1], seed=0)),
    "localize": ("law", lambda i: fp.localize(i.law, [1, 9], paths=100**i.d, seed=0)),
    "reverse_diffusion": ("law", lambda i: fp.reverse_diffusion(i.law, particles=1000, seed=0)),
    "glauber": ("", lambda i: fp.glauber(stats.multivariate_normal(cov=np.eye(i.d) + 1)).gap),
    "refusing a start outside": ("", lambda i: refused(fp.evolve, i.cells, fp.Point([9] * i.d), 1)),
    "refusing lost mass": ("", lambda i: refused(fp.stationary, i.leaky)),
    "refusing tol=1e-15": ("", lambda i: refused(fp.evolve, i.problem, i.start, 1, tol=1e-15)),
}


def measure(name: str, large: bool) -> tuple[float, float]:
    inputs, (needs, call) = Inputs(large), CALLS[name]
    for need in needs.split():
        getattr(inputs, need)
    began = time.perf_counter()
    call(inputs)
    cold = time.perf_counter() - began
    return cold, timed(lambda: call(inputs), warm=False, budget=0.3)[1]


def table(names=CALLS):
    print(
        "| call | small, first | small, warm | large, first | large, warm |\n|---|--:|--:|--:|--:|"
    )
    for name in names:
        command = [sys.executable, "-m", "benchmarks.calls", name]
        seconds = [subprocess.check_output([*command, size]).split() for size in ("small", "large")]
        cells = [f"{float(f'{1e3 * float(s):.2g}'):,g}" for pair in seconds for s in pair]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    print(*measure(sys.argv[1], sys.argv[2] == "large"))
