"""First passage against PyDDM: dX = (1 − 2X) dt + dB from 0, absorbed at ±exp(−collapse × t).

The error is that of both densities in L¹ over time, against a Chebyshev solution.
"""

import itertools
import logging
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

import fokkerplanck as fp
from benchmarks.races import Lap, Options, timed

LAST = 2.0
TIMES = np.linspace(0, LAST, 401)


@dataclass(frozen=True)
class Case:
    collapse: float
    accuracy: float
    target: float


def reference(collapse: float, modes: int = 96):
    """The densities at the upper and the lower wall, as a function of time."""
    y = np.cos(np.pi * np.arange(modes + 1) / modes)
    signs = np.r_[2, np.ones(modes - 1), 2] * (-1) ** np.arange(modes + 1)
    slope = np.outer(signs, 1 / signs) / (y[:, None] - y + np.eye(modes + 1))
    slope -= np.diag(slope.sum(axis=1))

    def operator(t, p=None):
        wall = np.exp(-collapse * t)
        whole = slope @ slope / (2 * wall**2) - slope * (1 / wall - 2 * y + collapse * y)
        return whole[1:-1, 1:-1]

    # Until `begin` the law is Gaussian, and the walls are ten deviations away.
    begin = 0.01
    mean, variance = (1 - np.exp(-2 * begin)) / 2, (1 - np.exp(-4 * begin)) / 4
    wall = np.exp(-collapse * begin)
    start = (
        wall * np.exp(-((wall * y - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    )
    options = {"jac": operator, "rtol": 1e-9, "atol": 1e-11, "dense_output": True}
    run = solve_ivp(lambda t, p: operator(t) @ p, (begin, LAST), start[1:-1], "Radau", **options)

    def densities(t):
        fluxes = slope[[0, -1], 1:-1] @ run.sol(t.clip(begin, LAST)) * [[-0.5], [0.5]]
        return fluxes * np.exp(2 * collapse * t) * (t > begin)

    return densities


def distance(truth, times, densities) -> float:
    return float(np.trapezoid(np.abs(truth(times) - densities).sum(axis=0), times))


def problem(drift: float, leak: float, height: float, collapse: float) -> fp.Problem:
    def wall(t):
        return height * np.exp(-collapse * t)

    box = fp.Box(x=(lambda t: -wall(t), wall) if collapse else (-height, height))
    return fp.Problem(fp.SDE(lambda x: drift - leak * x, noise=1), box, fp.Absorbing())


def peer_densities(drift, leak, height, collapse, dx: float, dt: float):
    """PyDDM's times and densities: by Crank–Nicolson or, if walls move, its compiled loop."""
    import pyddm

    logging.getLogger("pyddm").setLevel(logging.ERROR)
    model = pyddm.gddm(
        drift=lambda x: drift - leak * x,
        bound=(lambda t: height * np.exp(-collapse * t)) if collapse else height,
        noise=1,
        mixture_coef=0,
        dx=dx,
        dt=dt,
        T_dur=LAST,
    )
    found = model.solve_numerical_c() if collapse else model.solve_numerical_cn()
    return model.t_domain(), np.array([found.pdf("correct"), found.pdf("error")])


def quickest_peer(case: Case, options: Options, truth) -> Lap:
    """PyDDM with the steps that reach the accuracy soonest, and its times shifted to suit."""
    sizes = [options.cells] if options.cells else [round(50 * 2 ** (k / 2)) for k in range(14)]
    laps, enough = {}, np.inf
    for cells, steps in sorted(itertools.product(sizes, [2 * n for n in sizes]), key=np.prod):
        if cells * steps > 2 * enough:
            break
        solve = partial(peer_densities, 1, 2, 1, case.collapse, 1 / cells, LAST / steps)
        began = time.perf_counter()
        times, found = solve()
        seconds = time.perf_counter() - began
        error = min(distance(truth, times + k * times[1] / 2, found) for k in (-2, -1, 0, 1))
        laps[solve] = Lap(f"PyDDM, dx=1/{cells}, {steps} steps", error, seconds)
        enough = min(enough, cells * steps) if error <= case.accuracy else enough
    best = min(laps, key=lambda solve: (max(laps[solve].error, case.accuracy), laps[solve].seconds))
    return replace(laps[best], seconds=timed(best)[1])


def density(case: Case, options: Options) -> list[Lap]:
    truth = reference(case.collapse)
    found, seconds = timed(
        lambda: fp.first_passage(
            problem(1, 2, 1, case.collapse), fp.Point(0), TIMES, tol=case.accuracy
        )
    )
    error = distance(truth, TIMES, [found.density["x+"], found.density["x-"]])
    ours = Lap(f"fokkerplanck, claiming {found.error:.1e}", error, seconds)
    return [ours, quickest_peer(case, options, truth)]


COHERENCES = (0, 0.032, 0.064, 0.128, 0.256, 0.512)
NAMES = ("gain", "leak", "height", "collapse", "delay")
TRUE = np.array([10, 2, 1, 0.8, 0.25])
GUESS = np.array([8, 1, 0.8, 0.5, 0.2])
RANGES = [(2, 20), (0, 6), (0.5, 2), (0.1, 2), (0.1, 0.4)]
LAPSES = 0.02


def trials(count: int = 500) -> np.ndarray:
    """Rows of reaction time, whether the choice was right, and coherence."""
    rng, rows = np.random.default_rng(0), []
    times = np.linspace(0, LAST - TRUE[4], 2000)
    for coherence in COHERENCES:
        found = fp.first_passage(problem(TRUE[0] * coherence, *TRUE[1:4]), fp.Point(0), times)
        weights = np.concatenate([found.density["x-"], found.density["x+"]])
        right, when = np.divmod(rng.choice(4000, count, p=weights / weights.sum()), 2000)
        rows.append(np.c_[times[when] + TRUE[4], right, np.full(count, coherence)])
    return np.concatenate(rows)


def our_fit(data: np.ndarray, tol: float) -> np.ndarray:
    """Fisher's scoring by differences, which a smooth likelihood allows."""
    groups, cells = [data[data[:, 2] == c].T for c in COHERENCES], {}

    def losses(guess):
        logs = []
        for times, right, (coherence, *_) in groups:
            model, known = problem(guess[0] * coherence, *guess[1:4]), cells.get(coherence)
            settings = {"resolution": known} if known else {"tol": tol}
            found = fp.first_passage(model, fp.Point(0), times - guess[4], **settings)
            cells[coherence] = found.resolution
            chosen = np.where(right, found.density["x+"], found.density["x-"])
            logs.append(-np.log((1 - LAPSES) * chosen + LAPSES / (2 * LAST)))
        return np.concatenate(logs)

    guess, now = GUESS, losses(GUESS)
    while True:
        scores = np.array([(losses(guess + 1e-6 * unit) - now) / 1e-6 for unit in np.eye(5)])
        step = np.linalg.solve(scores @ scores.T, -scores.sum(axis=1))
        if (np.abs(step) < 30 * tol * guess).all():
            return guess + step
        while (
            then := losses(trial := (guess + step).clip(*np.transpose(RANGES)))
        ).sum() > now.sum():
            step /= 2
        guess, now = trial, then


def peer_fit(data: np.ndarray, method: str) -> np.ndarray:
    """On PyDDM's default grid."""
    import pyddm

    logging.getLogger("pyddm").setLevel(logging.ERROR)
    starts = zip(NAMES, RANGES, GUESS.tolist(), strict=True)
    model = pyddm.gddm(
        drift=lambda x, coherence, gain, leak: gain * coherence - leak * x,
        bound=lambda t, height, collapse: height * np.exp(-collapse * t),
        nondecision="delay",
        mixture_coef=LAPSES,
        T_dur=LAST,
        parameters={
            name: pyddm.Fittable(minval=low, maxval=high, default=guess)
            for name, (low, high), guess in starts
        },
        conditions=["coherence"],
    )
    sample = pyddm.Sample.from_numpy_array(data, ["coherence"])
    seeded = {"seed": 0} if method == "differential_evolution" else {}
    model.fit(sample, fitting_method=method, fitparams=seeded, verbose=False)
    found = dict(zip(model.get_model_parameter_names(), model.get_model_parameters(), strict=True))
    return np.array([float(found[name]) for name in (*NAMES[:4], "nondectime")])


def fit(case: Case, options: Options) -> list[Lap]:
    """Five parameters from 3,000 trials. The error is the worst of theirs, relative to a fit at a
    hundredth of the tolerance. PyDDM's simplex runs only if it is as near as its default method.
    """
    data = trials(options.cells or 500)
    best = our_fit(data, 1e-6)

    def lap(who, call):
        found, seconds = timed(call, warm=False)
        return Lap(who, np.abs(found / best - 1).max(), seconds)

    ours = lap("fokkerplanck", lambda: our_fit(data, 1e-4))
    peer = lap("PyDDM, differential evolution", lambda: peer_fit(data, "differential_evolution"))
    simplex = lap("PyDDM, simplex", lambda: peer_fit(data, "simplex"))
    return [ours, peer, *[simplex] * int(simplex.error <= max(2 * peer.error, case.accuracy))]


RACES = {
    "passage": (density, Case(collapse=0, accuracy=1e-4, target=20)),
    "collapsing": (density, Case(collapse=0.8, accuracy=1e-3, target=10)),
    "fit": (fit, Case(collapse=0.8, accuracy=1e-2, target=10)),
}
