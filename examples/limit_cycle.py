"""A noisy limit cycle: noise spreads the phase while the radius stays near 1.

    dX = ((1 − X² − Y²) X − 2Y) dt + √(2D) dB₁
    dY = ((1 − X² − Y²) Y + 2X) dt + √(2D) dB₂,    D = 0.05

The stationary law is ∝ exp(−(1 − r²)²/4D), and its current turns with angular velocity 2.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fokkerplanck as fp


def drift(x, y):
    growth = 1 - x**2 - y**2
    return growth * x - 2 * y, growth * y + 2 * x


problem = fp.Problem(fp.SDE(drift, diffusion=0.05), fp.Box.space(2))
run = fp.evolve(problem, stats.multivariate_normal([0.8, 0], 0.15**2), [0.3, 1.2, 2.2], tol=1e-3)
law = fp.stationary(problem, tol=1e-4)
flow = fp.current(problem, law, tol=1e-3)

# r² is a Gaussian of mean 1 and variance 2D, cut at 0.
exact = stats.truncnorm(-(0.1**-0.5), np.inf, 1, 0.1**0.5).mean()
assert abs(law.expect(lambda x, y: x**2 + y**2) - exact) < 1e-4
assert abs(flow(1, 0)[1] / law.pdf(1, 0) - 2) < 5e-3
print(run, law, flow, sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
run.plot(left)
flow.plot(right)
figure.savefig("limit_cycle.png")
