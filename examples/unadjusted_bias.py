"""The bias of the unadjusted Langevin algorithm, and its removal by a Metropolis test.

    X ← X − h V′(X) + √(2h) Z,   V = √(1 + x⁴),   π ∝ exp(−V).

The chain's stationary law differs from π in proportion to h. MALA keeps π at every h.
Both are measured against the grid's π.
"""

import matplotlib.pyplot as plt
import numpy as np

import fokkerplanck as fp

problem = fp.Problem(fp.Langevin(lambda x: np.sqrt(1 + x**4)), fp.Box.space(1))
target = fp.stationary(problem)
steps = np.array([0.0125, 0.025, 0.05, 0.1, 0.2])
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
bins = fp.Grid(x=(-3.5, 3.5, 56))

bias, errors = {}, {}
for method in ("euler", "mala"):
    options = {"bins": bins, "particles": 400_000, "method": method, "seed": 0}
    runs = [fp.observe(problem, target, 4, {"x²": np.square}, dt=h, **options) for h in steps]
    bias[method] = np.array([run.means["x²"][0] for run in runs]) - target.expect(np.square)
    errors[method] = np.array([run.errors["x²"][0] for run in runs])
    left.errorbar(steps, bias[method], 2 * errors[method], fmt="o-", label=method)
    right.stairs(runs[-1].histogram[0], bins.edges[0], label=f"{method}, h = {steps[-1]}")

order = np.polyfit(np.log(steps), np.log(bias["euler"]), 1, w=bias["euler"] / errors["euler"])[0]
assert abs(order - 1) < 0.2
assert (np.abs(bias["mala"]) < 4 * errors["mala"]).all()

left.set(xticks=steps[1:], xlabel="step h", ylabel="bias of E x²")
x = np.linspace(-3.5, 3.5, 300)
right.plot(x, target.pdf(x), "k:", label="π")
right.set(xlabel="x", ylabel="density")
left.legend()
right.legend(fontsize="small")
figure.savefig("unadjusted_bias.png", dpi=120)
