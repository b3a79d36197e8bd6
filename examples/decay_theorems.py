"""The three decay theorems on a double well.

For dX = −V′(X) dt + √(2T) dB, with π ∝ exp(−V/T) and curvature α = inf V″:

    χ²(t) ≤ exp(−2t/C_PI) χ²(0),   KL(t) ≤ exp(−2t/C_LSI) KL(0),   W₂²(t) ≤ exp(−2αt) W₂²(0).

V = (x² − 1)² has α = −4, so the third says nothing. Adding 2.5x² merges the wells, and α = 1.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fokkerplanck as fp

start = stats.beta(5, 5, loc=-1.6, scale=1.2)  # a Gaussian would have χ²(0) = ∞ under x⁴
figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
results = []
for ax, pull, last in zip(axes, (0, 2.5), (16, 3), strict=True):
    model = fp.Langevin(lambda x, pull=pull: (x**2 - 1) ** 2 + pull * x**2, temperature=0.5)
    problem, times = fp.Problem(model, fp.Box.space(1)), np.linspace(0, last, 5)
    found = fp.convergence(problem, start, times, epsilon=None if pull else 0.01)
    found.plot(ax).set_title("V = (x² − 1)²" + f" + {pull}x²" * bool(pull))
    print(found, end="\n\n")
    results.append(found)
figure.savefig("decay_theorems.png")

double, single = results
assert [decay.holds for decay in double.decays] == [True, True, None, True]
assert all(decay.holds for decay in single.decays)
assert abs(double.curvature + 4) < 1e-6
assert abs(single.curvature - 1) < 1e-6
# Late in the run, χ² falls at exactly the rate of its bound.
rate = np.log(double.chi2.values[-2] / double.chi2.values[-1]) / 4
assert abs(rate * double.poincare - 2) < 1e-3
