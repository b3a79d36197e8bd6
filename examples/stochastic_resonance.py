"""Stochastic resonance: a weak periodic push is followed best at a middling level of noise.

    dX = (X − X³ + A sin ωt) dt + √(2T) dB,    A = 0.005,    ω = 0.1

Linear response gives the amplitude of E[X] as (A/T) |Σₙ ⟨x, φₙ⟩² λₙ / (λₙ + iω)|.
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

push, omega = 0.005, 0.1
times = 2 * np.pi / omega * (2 + np.arange(8) / 8)
temperatures, amplitudes = [0.09, 0.12, 0.16, 0.22, 0.3, 0.45], []
for temperature in temperatures:
    model = fp.Langevin(
        lambda x, t: x**4 / 4 - x**2 / 2 - push * x * np.sin(omega * t), temperature=temperature
    )
    problem = fp.Problem(model, fp.Box.space(1))
    rest = fp.stationary(problem.at(0))
    means = [density.mean()[0] for density in fp.evolve(problem, rest, times, tol=1e-5)]
    amplitudes.append(abs(np.fft.rfft(means)[1]) / 4)

modes = fp.spectrum(problem.at(0), 8)
weights = [
    rest.expect(lambda x, f=f: x * f.held(x)) ** 2 / rest.expect(lambda x, f=f: f.held(x) ** 2)
    for f in modes.right
]
linear = (
    push / temperature * abs(np.dot(weights, modes.eigenvalues / (modes.eigenvalues + 1j * omega)))
)
assert abs(amplitudes[-1] / linear - 1) < 1e-3
print(f"the response peaks at T = {temperatures[np.argmax(amplitudes)]}")

figure, ax = plt.subplots(layout="constrained")
ax.plot(temperatures, np.divide(amplitudes, push), "o-")
ax.set(xlabel="temperature", ylabel="amplitude of E[X] / A")
figure.savefig("stochastic_resonance.png")
