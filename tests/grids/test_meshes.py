"""FiPy meshes as domains."""

import fipy
import numpy as np
import pytest
import scipy.sparse
from exact import mehler
from scipy import special, stats
from scipy.optimize import brentq
from scipy.sparse.linalg import eigs

import fokkerplanck as fp

HEAT = fp.SDE(0, diffusion=1)
ROBIN = brentq(lambda z: z * special.j1(z) - 2 * special.j0(z), 0.1, 2.4)


@pytest.fixture(scope="module")
def discs():
    shape = 'SetFactory("OpenCASCADE");\nDisk(1) = {0, 0, 0, 1};\nMesh.MeshSizeMax = %g;\n'
    return [fipy.Gmsh2D(shape % size) for size in (0.1, 0.07, 0.05, 0.035)]


def rates(problem):
    return np.sort(-eigs(fp.generator(problem).matrix, 3, sigma=0.1)[0].real)


def order(meshes, errors):
    return -2 * np.polyfit(np.log([mesh.numberOfCells for mesh in meshes]), np.log(errors), 1)[0]


@pytest.mark.parametrize(("wall", "root"), [(fp.Absorbing(), 2.4048255577), (fp.Robin(2), ROBIN)])
def test_second_order_on_triangles(discs, wall, root):
    errors = [abs(rates(fp.Problem(HEAT, mesh, wall))[0] / root**2 - 1) for mesh in discs]
    assert order(discs, errors) == pytest.approx(2, abs=0.1)


def test_a_rotating_correlated_run_converges_on_triangles(discs):
    pull, diffusion = np.array([[4, 3], [-3, 4]]), [[0.15, 0.05], [0.05, 0.1]]
    model = fp.SDE(lambda x, y: -pull @ [x, y], diffusion=diffusion)
    exact, errors = mehler(pull, diffusion, [0.3, 0], 0.02)(0.2), []
    for mesh in discs:
        law = fp.evolve(fp.Problem(model, mesh), stats.multivariate_normal([0.3, 0], 0.02), 0.2)[0]
        values = law.to_fipy().value
        assert values.min() >= 0
        assert values @ mesh.cellVolumes == pytest.approx(1, abs=1e-12)
        errors.append(abs(values - exact(*mesh.cellCenters.value)) @ mesh.cellVolumes)
    assert order(discs, errors) == pytest.approx(2, abs=0.1)


def test_triangles_give_a_markov_chain_with_the_gibbs_law(discs):
    problem = fp.Problem(fp.Langevin(lambda x, y: 30 * x**2 + 9 * x * y + y), discs[0])
    matrix, (x, y) = fp.generator(problem).matrix, discs[0].cellCenters.value
    masses = np.exp(-(30 * x**2 + 9 * x * y + y)) * discs[0].cellVolumes
    assert (matrix - scipy.sparse.diags_array(matrix.diagonal())).min() >= 0
    assert abs(masses @ matrix / masses).max() < 1e-12 * abs(matrix).max()
    assert fp.stationary(problem).cell_masses == pytest.approx(masses / masses.sum())


def test_a_density_on_triangles_answers_its_questions(discs):
    problem = fp.Problem(fp.SDE(lambda x, y, t: (t - 9 * x, -9 * y), diffusion=0.3), discs[1])
    first, law = fp.evolve(problem, fp.Point(0.31, 0.1), [0, 1])
    mean, spread = 1 / 9 - 1 / 81, (0.3 / 9) ** 0.5
    assert first.mean() == pytest.approx([0.31, 0.1], abs=1e-5)
    assert law.mean() == pytest.approx([mean, 0], abs=1e-3)
    assert law.logpdf(mean, 0) == pytest.approx(-np.log(2 * np.pi * spread**2), abs=0.03)
    assert law.pdf(0.9, 0.9) == 0
    assert law.marginal("x").cdf(0) == pytest.approx(stats.norm.cdf(-mean / spread), abs=5e-3)
    assert law.sample(20_000, seed=0).std(axis=0) == pytest.approx([spread] * 2, rel=0.02)


def test_flat_walls_keep_their_names():
    problem = fp.Problem(HEAT, fipy.Tri2D(dx=0.1, dy=0.1, nx=10, ny=7), {"x+": fp.Absorbing()})
    assert rates(problem)[0] == pytest.approx(np.pi**2 / 4, rel=2e-3)


@pytest.mark.parametrize(
    ("mesh", "wall", "rate"),
    [
        (fipy.CylindricalGrid1D(nr=200, dr=1 / 200), fp.Absorbing(), 2.4048255577**2),
        (fipy.CylindricalGrid2D(nr=80, dr=1 / 80, nz=3), {"x+": fp.Robin(2)}, ROBIN**2),
        (fipy.SphericalGrid1D(dr=np.diff(np.linspace(0, 1, 300) ** 1.3)), fp.Absorbing(), np.pi**2),
    ],
)
def test_radial_meshes(mesh, wall, rate):
    problem = fp.Problem(HEAT, mesh, wall)
    assert rates(problem)[0] == pytest.approx(rate, rel=1e-4)
    with pytest.raises(ValueError, match="radial"):
        fp.evolve(problem, lambda *x: 1 + x[0], 1, estimate_error=True)


def test_the_current_out_of_a_cylinder():
    problem = fp.Problem(HEAT, fipy.CylindricalGrid1D(nr=100, dr=0.01), fp.Absorbing(), source=4)
    law = fp.stationary(problem)
    assert fp.current(problem, law)([0.3, 0.7])[0] == pytest.approx([0.6, 1.4], rel=1e-3)
    with pytest.raises(ValueError, match="not radial"):
        fp.evolve(fp.Problem(HEAT, fp.Box(x=(0, 1))), law, 1)


def test_a_periodic_mesh_has_its_seam():
    mesh = fipy.PeriodicGrid2DLeftRight(nx=100, dx=2 * np.pi / 100, ny=3, dy=0.1)
    assert rates(fp.Problem(HEAT, mesh)) == pytest.approx([0, 1, 1], abs=1e-3)


def test_values_go_to_fipy_and_back_in_its_order():
    mesh = fipy.Grid2D(dx=[1.0, 2, 1], dy=[0.5, 1.5]) + np.array([[3], [-1]])
    variable = fipy.CellVariable(mesh, value=mesh.x + 10 * mesh.y**2)
    law = fp.Density(variable, mesh)
    assert law.values[2, 0] == pytest.approx(6.5 + 10 * 0.75**2)
    assert law.to_fipy().mesh is mesh
    assert law.to_fipy().value == pytest.approx(variable.value)


def test_any_density_goes_to_fipy():
    variable = fp.Density(stats.multivariate_normal([3, -1]), fp.Box.space(2)).to_fipy()
    masses = variable.value * variable.mesh.cellVolumes
    assert variable.mesh.cellCenters.value @ masses == pytest.approx([3, -1], abs=1e-4)
