"""The firing rate of a leaky integrate-and-fire neuron, against Siegert's formula.

τ dV = (μ − V) dt + σ√τ dB,    τ = 20 ms;    at V = θ it fires, and starts again from V = r

1 / rate = τ√π ∫ exp(u²) (1 + erf u) du,    u from (r − μ)/σ to (θ − μ)/σ
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import quad
from scipy.special import erfcx

import fokkerplanck as fp

tau, sigma, reset, threshold = 0.02, 2.0, 10.0, 20.0  # s, mV, mV, mV


def neuron(mean):
    model = fp.SDE(lambda v: (mean - v) / tau, noise=sigma / np.sqrt(tau))
    spike = fp.Absorbing(reinject=fp.Point(reset))
    return fp.Problem(model, fp.Box(v=(-np.inf, threshold)), spike)


def siegert(mean):
    limits = (np.array([reset, threshold]) - mean) / sigma
    return 1 / (tau * np.sqrt(np.pi) * quad(lambda u: erfcx(-u), *limits)[0])


means = np.linspace(8, 26, 10)
intervals = [fp.mean_exit_time(neuron(mean)) for mean in means]
rates = np.array([1 / interval(reset) for interval in intervals])
miss = np.abs(rates / np.vectorize(siegert)(means) - 1).max()
print(f"rates from {rates[0]:.3g} to {rates[-1]:.3g} Hz, within {miss:.1e} of Siegert's")
assert miss < 1e-6

# The same rate is the stationary current through the threshold.
problem, interval = neuron(means[5]), intervals[5]
law = fp.stationary(problem)
assert abs(fp.current(problem, law)(threshold)[0] / rates[5] - 1) < 1e-5
variation = np.sqrt(interval.variance(reset)) / interval(reset)
print(f"at μ = {means[5]:g} mV: {rates[5]:.4f} Hz, coefficient of variation {variation:.4f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
dense = np.linspace(8, 26, 200)
left.semilogy(dense, np.vectorize(siegert)(dense), color="0.5", label="Siegert")
left.semilogy(means, rates, "o", label="1 / mean exit time")
left.set(xlabel="mean input μ (mV)", ylabel="rate (Hz)")
left.legend()
law.plot(right).set(xlabel="V (mV)", title=f"stationary law at μ = {means[5]:g} mV")
figure.savefig("neuron.png", dpi=90)
print("wrote neuron.png")
