"""The Duffing oscillator in phase space. Only the velocity feels the noise.

    dX = V dt,    dV = (X − X³ − γV) dt + √(2γT) dB,    γ = 1,    T = 1/2

In the long run E[V²] = T and, by the virial theorem, E[X⁴ − X²] = T.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fokkerplanck as fp

model = fp.Kramers(lambda x: x**4 / 4 - x**2 / 2, friction=1, temperature=0.5)
problem = fp.Problem(model, fp.Box(x=(-np.inf, np.inf), v=(-np.inf, np.inf)))
run = fp.evolve(problem, stats.multivariate_normal([-1, 0], 0.09), [1, 4, 15], tol=1e-3)
print(run)

assert abs(run[-1].expect(lambda x, v: v**2) - 0.5) < 1e-3
assert abs(run[-1].expect(lambda x, v: x**4 - x**2) - 0.5) < 1e-3

figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for density, ax in zip(run, axes, strict=True):
    density.plot(ax)
figure.savefig("duffing.png")
