"""A tilted washboard: diffusion is greatest near the tilt at which the barriers vanish.

    dX = (F − sin X) dt + √(2D) dB,    on a circle

Stratonovich's formula gives the mean velocity: 2D sinh(πF/D) / (2π |I_{iF/D}(1/D)|²).
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import rgamma

import fokkerplanck as fp

noise, tilts = 0.1, np.linspace(0.4, 1.8, 29)
ring = fp.Box(x=(0, 2 * np.pi), periodic="x")
problems = [
    fp.Problem(fp.Langevin(lambda x: -np.cos(x), temperature=noise, force=f), ring) for f in tilts
]
velocity = [fp.mean_velocity(problem) for problem in problems]
spread = np.array([fp.effective_diffusion(problem) for problem in problems])

k = np.arange(80)[:, None]
bessel = ((2 * noise) ** (-2.0 * k) * rgamma(k + 1) * rgamma(k + 1 + 1j * tilts / noise)).sum(
    axis=0
)
exact = noise * np.sinh(np.pi * tilts / noise) / (np.pi * np.abs(bessel) ** 2)
assert np.allclose(velocity, exact, rtol=1e-6, atol=0)
print(
    f"diffusion is {spread.max() / noise:.2f} times the bare one at F = {tilts[spread.argmax()]:g}"
)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(tilts, exact, label="Stratonovich")
left.plot(tilts, velocity, "o", label="grid")
left.set(xlabel="tilt F", ylabel="mean velocity")
left.legend()
right.plot(tilts, spread / noise, "o-")
right.set(xlabel="tilt F", ylabel="effective diffusion / D")
figure.savefig("washboard.png")
