"""A particle in a double well: its density, how fast it mixes, and a check by particles.

dX = −V'(X) dt + √(2T) dB,    V = (x² − 1)²,    T = 1/2,    X(0) = −1
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

model = fp.Langevin(lambda x: (x**2 - 1) ** 2, temperature=0.5)
problem = fp.Problem(model, fp.Box(x=(-np.inf, np.inf)))

run = fp.evolve(problem, fp.Point(-1.0), times=np.linspace(0.25, 5, 20))
print(f"p(x=0.3, t=5) = {run[-1].pdf(0.3):.6f}, with an L¹ error below {run.error:.1e}")

gap, poincare = fp.spectral_gap(problem), fp.poincare_constant(problem)
print("gap", gap, "\nPoincaré", poincare, "\nlog-Sobolev", fp.log_sobolev_constant(problem))
assert abs(gap * poincare - 1) < 1e-5

report = fp.cross_check(problem, fp.Point(-1.0), times=[1, 5], seed=0)
print(report)
assert report.passed

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
run.plot(left)
report.plot(right)
figure.savefig("double_well.png", dpi=90)
print("wrote double_well.png")
