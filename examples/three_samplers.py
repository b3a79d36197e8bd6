"""Langevin dynamics, Glauber dynamics and localization on one target.

    π(x, y) ∝ exp(−V),    V = 3(x² − 1)² + 2(y − x)²

The two chains start in the left well, and must cross a barrier to find the right one: the mean
of x falls like exp(−gap t). Localization has no start to forget, but needs the means of tilts
of π, which are as hard as sampling in many dimensions.
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

COUNT, START = 4000, fp.Point(-1, -1)
model = fp.Langevin(lambda x, y: 3 * (x**2 - 1) ** 2 + 2 * (y - x) ** 2)
problem = fp.Problem(model, fp.Box.space(2))
target, times = fp.stationary(problem), np.arange(2, 13)

chain = fp.glauber(target)
runs = {
    "Langevin": fp.simulate(problem, START, times, particles=COUNT, dt=0.005, seed=0),
    "Glauber": chain.simulate(START, times, particles=COUNT, seed=0),
}
gaps = {"Langevin": fp.spectral_gap(problem), "Glauber": chain.gap}
clouds = {name: run.positions[-1] for name, run in runs.items()}
clouds["localization"] = fp.localize(target, 1e4, paths=COUNT, seed=0).means[0]
assert abs(np.mean(clouds["localization"][:, 0] > 0) - 0.5) < 0.025

figure, (*panels, decay) = plt.subplots(1, 4, figsize=(13, 3.4), layout="constrained")
for ax, (name, points) in zip(panels, clouds.items(), strict=True):
    ax.plot(*points.T, ".", markersize=1.5)
    title = f"{name}: {np.mean(points[:, 0] > 0):.0%} on the right"
    ax.set(title=title, xlabel="x", ylabel="y", xlim=(-2, 2), ylim=(-3, 3))
for k, (name, run) in enumerate(runs.items()):
    lag = -run.positions[..., 0].mean(axis=1)
    theory = lag[0] * np.exp(-gaps[name] * (times - times[0]))
    print(f"{name}: the gap is {gaps[name]!r}")
    assert np.abs(lag - theory).max() < 0.05
    decay.plot(times, lag, f"C{k}o", label=name)
    decay.plot(times, theory, f"C{k}")
decay.set(title="particles, and exp(−gap t)", xlabel="t", ylabel="−mean of x")
decay.legend()
figure.savefig("three_samplers.png")
