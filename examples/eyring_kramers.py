"""The gap of a double well against the height of its barrier.

    dX = −V'(X) dt + √2 dB,    V(x) = h (x² − 1)²

For a high barrier the Eyring–Kramers law gives the gap, with a first correction:

    λ ≈ √(V''(1) |V''(0)|) exp(−h) / π × (1 − 3/8h)
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

heights = np.geomspace(3, 80, 16)
gaps = [
    fp.spectral_gap(fp.Problem(fp.Langevin(lambda x, h=h: h * (x**2 - 1) ** 2), fp.Box.space(1)))
    for h in heights
]
law = np.sqrt(32) * heights * np.exp(-heights) / np.pi
shortfall = 1 - np.array(gaps) / law

print(f"the gap at a barrier of 80: {gaps[-1]!r}")
assert abs(shortfall[-1] * heights[-1] - 3 / 8) < 0.01

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.semilogy(heights, law, label="Eyring–Kramers")
left.semilogy(heights, gaps, "o", label="computed")
left.set(xlabel="barrier h", ylabel="spectral gap")
right.loglog(heights, 3 / (8 * heights), label="3/8h")
right.loglog(heights, shortfall, "o", label="computed")
right.set(xlabel="barrier h", ylabel="1 − gap / law")
left.legend()
right.legend()
figure.savefig("eyring_kramers.png")
