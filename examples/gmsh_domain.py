"""Diffusion out of a ring, on triangles. It needs Gmsh: pip install gmsh.

    dX = √2 dB  in 1/2 < |X| < 1,  absorbed at both circles

Late on, survival falls like exp(−k²t), where J₀(k/2) Y₀(k) = J₀(k) Y₀(k/2).
"""

import fipy
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq
from scipy.special import j0, y0

import fokkerplanck as fp

RING = """
SetFactory("OpenCASCADE");
Disk(1) = {0, 0, 0, 1};
Disk(2) = {0, 0, 0, 0.5};
BooleanDifference{Surface{1}; Delete;}{Surface{2}; Delete;}
Mesh.MeshSizeMax = %g;
"""
exact = brentq(lambda k: j0(k / 2) * y0(k) - j0(k) * y0(k / 2), 5, 7) ** 2
sizes, errors = [0.12, 0.06, 0.03], []
for size in sizes:
    problem = fp.Problem(fp.SDE(0, diffusion=1), fipy.Gmsh2D(RING % size), walls=fp.Absorbing())
    run = fp.evolve(problem, fp.Point(0.75, 0), [0.05, 0.1, 0.2])
    errors.append(abs(np.log(run.mass[1] / run.mass[2]) / 0.1 / exact - 1))

print("errors in the decay rate:", np.round(errors, 5))
assert errors[-1] < 4e-3
assert errors[0] > 10 * errors[-1]

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
run[0].plot(left)
right.loglog(sizes, errors, "o-", label="error of the decay rate")
right.loglog(sizes, errors[0] * (np.array(sizes) / sizes[0]) ** 2, ":", label="second order")
right.set_xlabel("size of the triangles")
right.legend()
figure.savefig("gmsh_domain.png")
