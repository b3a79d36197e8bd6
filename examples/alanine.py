"""A free-energy surface of two torsion angles: its slowest mode, committor and rates.

    dX = −∇F(X) D/T dt + √(2D) dB,    X = (φ, ψ),    T = 2.494 kJ/mol,    D = 1

Usage: python alanine.py [fes.dat], with a table of alanine dipeptide whose first columns are φ, ψ
and F, as PLUMED writes it. Without one, a small surface with two basins stands in. With one slow
transition, the two rates add up to the spectral gap.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp


def stand_in():
    phi, psi = np.meshgrid(*[np.linspace(-np.pi, np.pi, 24, endpoint=False)] * 2)
    energy = 11 * np.cos(2 * phi + 0.3) + 3 * np.sin(phi) - 5 * np.cos(psi + np.sin(phi))
    return np.column_stack([phi.ravel(), psi.ravel(), energy.ravel()]).round(4)


def near(centre, radius=0.4):
    return lambda phi, psi: radius - np.hypot(phi - centre[0], psi - centre[1])


table = np.loadtxt(sys.argv[1]) if len(sys.argv) > 1 else stand_in()
angles, energy = table[:, :2], table[:, 2]
surface = fp.Tabulated(angles, energy, period=2 * np.pi)
torus = fp.Box(phi=(-np.pi, np.pi), psi=(-np.pi, np.pi), periodic=("phi", "psi"))
problem = fp.Problem(fp.Langevin(surface, temperature=2.494, diffusion=1), torus)

modes = fp.spectrum(problem, 3, tol=1e-3)
print("eigenvalues", modes.eigenvalues[1:])

# The two states are discs round the lowest points with φ near −1.4 and near +1.2.
basins = [np.abs(angles[:, 0] - phi) < 0.5 for phi in (-1.4, 1.2)]
a, b = (near(angles[basin][np.nanargmin(energy[basin])]) for basin in basins)
rate, committor = fp.rate(problem, a, b, tol=1e-3), fp.committor(problem, a, b, tol=1e-2)
print(rate)
ratio = (rate.forward + rate.backward) / modes.eigenvalues[1]
print(f"(forward + backward) / gap = {ratio:.4f}")
assert abs(ratio - 1) < 0.01

figure, panels = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
filled = panels[0].contourf(*surface.nodes, surface.values.T - np.nanmin(energy), 20)
figure.colorbar(filled, label="F (kJ/mol)")
panels[0].set(xlabel="phi", ylabel="psi", title="free energy")
modes.right[1].plot(panels[1]).set_title("slowest mode")
committor.plot(panels[2]).set_title("committor")
figure.savefig("alanine.png", dpi=90)
print("wrote alanine.png")
