"""Sampling the Sherrington–Kirkpatrick model by localization.

    μ(s) ∝ exp(β Σᵢ<ⱼ Gᵢⱼ sᵢsⱼ / √n),    s ∈ {−1, 1}ⁿ,    Gᵢⱼ ~ N(0, 1)

Localization needs the mean of μ in an external field y. With 14 spins it can be summed exactly.
At high temperature approximate message passing gives it for any n, with J = βG/√n:

    mᵏ⁺¹ = tanh(y + J mᵏ − bᵏ mᵏ⁻¹),    bᵢᵏ = Σⱼ Jᵢⱼ² (1 − (mⱼᵏ)²)

Both samplers are checked against the correlations from all 16,384 states.
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

SPINS, BETA, PATHS, LAST = 14, 0.4, 1500, 25
upper = np.triu(np.random.default_rng(0).standard_normal((SPINS, SPINS)), 1)
couplings = BETA / np.sqrt(SPINS) * (upper + upper.T)
law = fp.Ising(couplings)


@fp.Vectorized
def message_passing(y):
    now = before = np.zeros_like(y)
    for _ in range(12):
        reaction = couplings**2 @ (1 - now**2)
        now, before = np.tanh(y + couplings @ now - reaction * before), now
    return now


exact = fp.localize(law, LAST, paths=PATHS, seed=0)
approximate = fp.localize(law, [0.3, LAST], paths=PATHS, seed=0, mean=message_passing)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
pairs = np.triu_indices(SPINS, 1)
truth = law.covariance()[pairs]
for name, process in ("exact mean", exact), ("message passing", approximate):
    spins = np.sign(process.means[-1])
    found = (spins.T @ spins / PATHS)[pairs]
    miss = np.sqrt(np.mean((found - truth) ** 2))
    print(f"{name}: correlations are off by {miss:.3f}; chance alone gives {PATHS**-0.5:.3f}")
    assert miss < 1.3 / np.sqrt(PATHS)
    left.plot(truth, found, ".", label=name)
left.axline((0, 0), slope=1, color="0.6", linewidth=0.8)
left.set(title="correlations of pairs", xlabel="by enumeration", ylabel="sampled")
left.legend()

tilted = np.array([approximate.density(0, path).mean() for path in range(50)])
misses = approximate.means[0, :50] - tilted
assert np.abs(misses).max() < 0.02
right.plot(tilted.ravel(), misses.ravel(), "C1.", markersize=3)
right.set(title="message passing at t = 0.3", xlabel="exact mean of a spin", ylabel="error")
figure.savefig("spin_glass.png")
