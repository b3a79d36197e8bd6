"""Itô's calculus, path by path.

    ∫ B dB = (B² − t)/2,   ∫ B ∘ dB = B²/2,   E (∫ B dB)² = E ∫ B² dt = t²/2.

For dX = −V′(X) dt + √2 dB and Lf = −V′f′ + f″, the process f(X) − ∫ Lf dt is a martingale.
If V″ ≥ α, two paths with the same B draw together at least as fast as exp(−αt).
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import cumulative_trapezoid

import fokkerplanck as fp

times = np.linspace(0, 2, 401)
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")

brownian = fp.brownian_paths(times, particles=4000, seed=0)
b = brownian.positions[..., 0]
ito = fp.ito_integral(lambda x: x, brownian)
stratonovich = fp.stratonovich_integral(lambda x: x, brownian)
assert np.allclose(stratonovich, b**2 / 2)
assert abs(np.mean(stratonovich[-1] - ito[-1]) - 1) < 0.01
assert abs(np.mean(ito[-1] ** 2) - 2) < 0.4
left.plot(times, stratonovich[:, 0], label="∫ B ∘ dB")
left.plot(times, ito[:, 0], label="∫ B dB")
left.plot(times, (b[:, 0] ** 2 - times) / 2, "k:", label="(B² − t)/2")
left.set(xlabel="t", title="One Brownian path")
left.legend()

problem = fp.Problem(fp.Langevin(lambda x: x**2 / 2 + x**4 / 4), fp.Box.space(1))  # α = 1
pair = fp.couple(problem, fp.Point(2), fp.Point(-1), times, particles=4000, dt=5e-4, seed=0)
x = pair.first.positions[..., 0]
martingale = x**2 - cumulative_trapezoid(2 - 2 * x**2 - 2 * x**4, times, axis=0, initial=0)
assert abs(martingale[-1].mean() - 4) < 4 * martingale[-1].std() / np.sqrt(4000)
middle.plot(times, (x**2).mean(axis=1), label="mean of f(X)")
middle.plot(times, martingale.mean(axis=1), label="mean of f(X) − ∫ Lf dt")
middle.set(xlabel="t", title="The martingale of f = x²")
middle.legend()

assert (pair.distances <= 3 * np.exp(-times)[:, None]).all()
pair.plot(right)
right.plot(times, 3 * np.exp(-times), "k:")
right.set_title("Coupled paths, under 3 exp(−αt)")
figure.savefig("ito_calculus.png", dpi=120)
