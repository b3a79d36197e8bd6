"""A drift–diffusion model of decisions, fitted to reaction times by maximum likelihood.

    dX = gain × coherence dt + dB from 0, until X = +bound (right) or −bound (wrong)

The reaction time is the passage time plus a delay, and 2% of trials are lapses, spread evenly
over 2 s. Give the path of Roitman and Shadlen's (2002) table, which PyDDM ships as
roitman_rts.csv, to fit their first monkey. With no path, the trials are simulated.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import fokkerplanck as fp

LAPSES, WINDOW = 0.02, 2.0
EXPECTED = np.array([10.25, 0.752, 0.307])  # PyDDM 0.9's fit to the monkey: gain, bound and delay


def decision(drift, bound):
    return fp.Problem(fp.SDE(drift, noise=1), fp.Box(x=(-bound, bound)), walls=fp.Absorbing())


if len(sys.argv) > 1:
    table = np.genfromtxt(sys.argv[1], delimiter=",", names=True)
    table = table[(table["monkey"] == 1) & (table["rt"] > 0.1) & (table["rt"] < 1.65)]
    times, right, coherence = table["rt"], table["correct"] == 1, table["coh"]
else:
    # Euler steps. The walls come in by 0.58 √dt, for the crossings that fall between steps.
    rng, dt = np.random.default_rng(0), 1e-3
    coherence = np.repeat([0, 0.128, 0.512], 800)
    steps = rng.normal(EXPECTED[0] * coherence * dt, dt**0.5, (2500, len(coherence)))
    paths = steps.cumsum(axis=0)
    ends = (np.abs(paths) > EXPECTED[1] - 0.5826 * dt**0.5).argmax(axis=0)
    times, right = EXPECTED[2] + (ends + 1) * dt, paths[ends, np.arange(len(ends))] > 0

# The same cells for every guess make the likelihood smooth. The strongest drift needs the most.
cells = fp.first_passage(decision(6, 0.8), fp.Point(0), [0.01, WINDOW], tol=1e-4).resolution


def densities(parameters, level, times):
    """Of a right and of a wrong answer at each time."""
    gain, bound, delay = parameters
    model = decision(gain * level, bound)
    found = fp.first_passage(model, fp.Point(0), times, t0=delay, resolution=cells)
    return [(1 - LAPSES) * found.density[wall] + LAPSES / (2 * WINDOW) for wall in ("x+", "x-")]


def loss(parameters):
    total = 0
    for level in np.unique(coherence):
        trials = coherence == level
        total -= np.log(np.where(right[trials], *densities(parameters, level, times[trials]))).sum()
    return total / len(times)


fit = minimize(loss, [8, 1, 0.25], method="L-BFGS-B", bounds=[(1, 20), (0.3, 1.5), (0.1, 0.5)])
print("gain {:.2f}, bound {:.3f}, delay {:.3f} s".format(*fit.x), f"in {fit.nfev} evaluations")
assert fit.success
assert np.allclose(fit.x, EXPECTED, rtol=0.05)

levels, clock = np.unique(coherence)[[0, len(set(coherence)) // 2, -1]], np.linspace(0, WINDOW, 401)
figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
for ax, level in zip(axes, levels, strict=True):
    trials, curves = coherence == level, densities(fit.x, level, clock)
    for sign, name, curve in zip((1, -1), ("right", "wrong"), curves, strict=True):
        counts, edges = np.histogram(times[trials & (right == (sign > 0))], clock[::10])
        line = ax.plot(clock, sign * curve, label=name)[0]
        heights = sign * counts / (trials.sum() * edges[1])
        ax.stairs(heights, edges, fill=True, alpha=0.3, color=line.get_color())
    ax.set(title=f"coherence {level:g}", xlabel="reaction time (s)")
axes[0].set_ylabel("density")
axes[0].legend()
figure.savefig("reaction_times.png")
