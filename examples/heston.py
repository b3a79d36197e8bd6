"""Heston's model: a log-price whose variance is a square-root process, with correlated noise.

    dX = −V/2 dt + √V dB₁,    dV = κ(θ − V) dt + ξ√V dB₂,    dB₁ dB₂ = ρ dt

The price of a call, E[(e^X − 1)⁺], is known from the characteristic function of X.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import quad

import fokkerplanck as fp

kappa, theta, xi, rho = 2.0, 0.09, 0.3, -0.6
model = fp.SDE(
    lambda x, v: (-v / 2, kappa * (theta - v)),
    noise=lambda x, v: (np.sqrt(v), xi * np.sqrt(v)),
    correlation=rho,
)
problem = fp.Problem(model, fp.Box(x=(-np.inf, np.inf), v=(0, np.inf)))
law = fp.evolve(problem, fp.Point(0, theta), 1, tol=1e-3)[0]
price = law.expect(lambda x, v: np.maximum(np.exp(x) - 1, 0), tol=1e-2)


def characteristic(u):
    b = kappa - 1j * rho * xi * u
    d = np.sqrt(b**2 + xi**2 * (u**2 + 1j * u))
    g, decay = (b - d) / (b + d), np.exp(-d)
    level = kappa * (b - d - 2 * np.log((1 - g * decay) / (1 - g)))
    return np.exp(theta / xi**2 * (level + (b - d) * (1 - decay) / (1 - g * decay)))


exact = 1 - quad(lambda u: characteristic(u - 0.5j).real / (u**2 + 0.25), 0, 200)[0] / np.pi
print(f"call: {price}, exactly {exact:.6f}")
assert abs(price - exact) <= price.error

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
law.plot(left)
law.marginal("x").plot(right)
figure.savefig("heston.png")
