"""Stochastic localization of a two-well law.

    μₜ(x) ∝ exp(yₜ x − t x²/2) μ(x),    dy = aₜ dt + dW,    aₜ = the mean of μₜ

Each path of laws first picks a well and then shrinks to a point, which is a draw from μ.
The mean variance stays below 1/t.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fokkerplanck as fp

left, right = stats.norm(-1.5, 0.3), stats.norm(1, 0.5)
law = fp.Density(lambda x: 0.3 * left.pdf(x) + 0.7 * right.pdf(x), fp.Box.space(1))
times = np.append(0, np.geomspace(0.01, 1000, 101))
process = fp.localize(law, times, paths=4000, seed=3)

share = np.mean(process.means[-1] < -0.5)
exact = 0.3 * left.cdf(-0.5) + 0.7 * right.cdf(-0.5)
print(f"{share:.3f} of the paths end in the left well, which holds {exact:.3f}")
assert abs(share - exact) < 0.025
variances = process.covariances.mean(axis=(1, 2, 3))
assert (variances * times < 1 + process.error).all()

figure, (one, many, spread) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
x = np.linspace(-2.5, 2.5, 1000)
for index in 0, 41, 51, 61, 71:
    one.plot(x, process.density(index, 0).pdf(x), label=f"t = {times[index]:.2g}")
one.set(title="one path of laws", xlabel="x", ylabel="density")
one.legend()
process.plot(many).set_title("the means of many")
spread.loglog(times[1:], variances[1:], label="mean variance")
spread.loglog(times[30:], 1 / times[30:], "--", label="1/t")
spread.set(xlabel="t")
spread.legend()
figure.savefig("localization.png")
