"""Poincaré and log-Sobolev constants of common laws, beside the textbook bounds.

    Var f ≤ C_PI ∫ f'² dπ,    Ent f² ≤ 2 C_LSI ∫ f'² dπ

Always variance ≤ C_PI ≤ C_LSI, and C_LSI ≤ 1/α if the curvature α is positive.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fokkerplanck as fp

laws = {
    "normal": stats.norm(),
    "half-normal": stats.halfnorm(),
    "uniform": stats.uniform(),
    "beta(2, 5)": stats.beta(2, 5),
    "Laplace": stats.laplace(),
    "logistic": stats.logistic(),
    "gamma(3)": stats.gamma(3),
}
poincare = [fp.poincare_constant(law) for law in laws.values()]
sobolev = [fp.log_sobolev_constant(law) for law in laws.values()]
brackets = [fp.muckenhoupt(law) for law in laws.values()]

print(f"{'law':12}{'variance':>10}{'C_PI':>10}{'C_LSI':>10}{'curvature':>11}  set by")
for (name, law), first, second in zip(laws.items(), poincare, sobolev, strict=True):
    numbers = f"{law.var():10.5f}{first:10.5f}{second:10.5f}{fp.curvature(law):11.5f}"
    print(f"{name:12}{numbers}  {second.candidate}")
assert np.allclose(np.delete(poincare, 3), [1, 1 / 2, 1 / np.pi**2, 4, 4, 16 / 3])

names, variances = list(laws), np.array([law.var() for law in laws.values()])
lower, upper = np.transpose([(bracket.lower, bracket.upper) for bracket in brackets]) / variances
figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
ax.hlines(names, lower, upper, color="0.8", linewidth=8, label="Muckenhoupt's bracket")
ax.plot(poincare / variances, names, "o", label="Poincaré")
ax.plot(sobolev / variances, names, "x", markersize=10, label="log-Sobolev, where finite")
ax.set(xlim=0, xlabel="constant over variance")
ax.invert_yaxis()
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig("constants_of_laws.png")
