"""A filter: follow a hidden diffusion through 1,000 noisy observations.

    dX = μ(X) dt + σ dB,    Yₖ = h(X(tₖ)) + r Zₖ,    Zₖ ~ N(0, 1)

Between observations the law of X obeys the forward equation, and at each one Bayes's rule
multiplies it by the likelihood. For linear μ and h the answer is the Kalman filter's. A double
well seen through h(x) = x + x² has no such formula, and its law often has two peaks.
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

STEP, SIGMA, R = 0.05, 0.8, 0.6
TIMES = STEP * np.arange(1, 1001)
GRID = fp.Grid(x=(-4, 4, 400))
PRIOR = fp.Density(lambda x: np.exp(-2 * x**2), GRID)  # mean 0, variance 1/4


def track(drift, sensor):
    """A hidden path, its observations, the filtered laws and the log-likelihood."""
    problem = fp.Problem(fp.SDE(drift, noise=SIGMA), GRID)
    rng, path = np.random.default_rng(1), [0.0]
    for kick in SIGMA * np.sqrt(STEP / 10) * rng.standard_normal(10 * len(TIMES)):
        path.append(path[-1] + drift(path[-1]) * STEP / 10 + kick)
    hidden = np.array(path[10::10])
    seen = sensor(hidden) + R * rng.standard_normal(len(TIMES))

    law, laws, total = PRIOR, [], -len(TIMES) * np.log(R * np.sqrt(2 * np.pi))
    for time, y in zip(TIMES, seen, strict=True):
        forecast = fp.evolve(problem, law, time)[0]
        law, evidence = forecast.reweight(lambda x, y=y: -((y - sensor(x)) ** 2) / (2 * R**2))
        laws.append(law)
        total += evidence
    return hidden, seen, laws, total


def kalman(seen):
    """For μ = −x and h = x: the means and the log-likelihood."""
    mean, variance, decay, rows = 0.0, 0.25, np.exp(-STEP), []
    for y in seen:
        mean, variance = decay * mean, decay**2 * variance + SIGMA**2 * (1 - decay**2) / 2
        miss, spread = y - mean, variance + R**2
        mean, variance = mean + variance / spread * miss, variance * R**2 / spread
        rows.append((mean, -(miss**2 / spread + np.log(2 * np.pi * spread)) / 2))
    means, logs = np.transpose(rows)
    return means, logs.sum()


_, seen, laws, likelihood = track(lambda x: -x, lambda x: x)
means, exact = kalman(seen)
misses = np.array([law.mean()[0] for law in laws]) - means
print(f"log-likelihood {likelihood:.3f}; Kalman's is {exact:.3f}")
assert np.abs(misses).max() < 1e-3
assert abs(likelihood - exact) < 0.02

hidden, _, laws, _ = track(lambda x: x - x**3, lambda x: x + x**2)
ranks = np.array([law.cdf(x) for law, x in zip(laws, hidden, strict=True)])
covered = np.mean(np.abs(ranks - 0.5) < 0.45)
print(f"the 90% interval of the nonlinear filter holds the path {covered:.0%} of the time")
assert 0.85 < covered < 0.95

figure, (top, bottom) = plt.subplots(2, sharex=True, height_ratios=[1, 2], layout="constrained")
top.plot(TIMES, misses, linewidth=0.7)
top.set(title="linear: the mean less Kalman's")
bottom.pcolormesh(TIMES, GRID.centres[0], np.transpose([law.values for law in laws]), cmap="Blues")
bottom.plot(TIMES, hidden, "C3", linewidth=0.5)
bottom.set(title="double well: the filtered law and the hidden path", xlabel="t", ylim=(-2, 2))
figure.savefig("filtering.png")
