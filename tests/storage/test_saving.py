"""A saved result comes back the same, and a bad file says what is wrong with it."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import fokkerplanck as fp

LINE = (-np.inf, np.inf)
SPRING = fp.Langevin(lambda *x: sum(y**2 for y in x) / 2)
OU = fp.Problem(SPRING, fp.Box(x=LINE))
CIR = fp.Problem(fp.SDE(lambda x: 0.2 - x, noise=np.sqrt), fp.Box(x=(0, np.inf)))
STEPS = fp.Density([1, 3], fp.Grid(x=(0, 1, 2)))


def disc():
    return fp.Problem(SPRING, fp.Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2))


@pytest.fixture
def again(tmp_path):
    def round_trip(result):
        result.save(tmp_path / "result.nc")
        return fp.load(tmp_path / "result.nc")

    return round_trip


DENSITIES = {
    "solved": lambda: fp.evolve(OU, fp.Point(1), [0.3])[0],
    "singular end": lambda: fp.evolve(CIR, fp.Point(1), [1])[0],
    "formula": lambda: fp.Density(stats.t(5, 3e-9, 1e-9), fp.Box({"x/m": LINE})),
    "singular formula": lambda: fp.Density(stats.beta(0.4, 2), fp.Box(mass=(0, 1))),
    "circle": lambda: fp.Density(stats.vonmises(2), fp.Box(a=(-np.pi, np.pi), periodic="a")),
    "grid": lambda: fp.Density([1, 3, 2], fp.Grid(x=np.array([0, 1, 3, 4.5])), time=2),
    "plane": lambda: fp.Density(stats.multivariate_normal([1, 2], [[2, 1], [1, 1]]), PLANE),
    "curved wall": lambda: fp.evolve(disc(), fp.Point(0.3, 0), [0.2], tol=1e-3)[0],
}
PLANE = fp.Box.space(2)


@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_gives_the_same_answers(name, again):
    before = DENSITIES[name]()
    after, points = again(again(before)), before.sample(200, seed=0).T
    assert (after.error, after.mass, after.time) == (before.error, before.mass, before.time)
    assert after.grid == before.grid
    assert after.domain == before.domain
    np.testing.assert_array_equal(after.values, before.values)
    np.testing.assert_allclose(after.pdf(*points), before.pdf(*points), rtol=1e-9)
    width = np.ptp(points)
    np.testing.assert_allclose(after.mean(), before.mean(), atol=1e-8 * width)
    np.testing.assert_allclose(after.covariance(), before.covariance(), atol=1e-7 * width**2)
    if len(points) == 1:
        np.testing.assert_allclose(after.cdf(*points), before.cdf(*points), atol=1e-9)


def test_a_loaded_density_starts_a_run_and_refuses_its_tails(again):
    start = again(fp.evolve(OU, fp.Point(1), [0.3])[0])
    end, x = fp.evolve(OU, start, [1])[0], np.linspace(-7, 7, 2001)
    truth = stats.norm(np.exp(-1), np.sqrt(1 - np.exp(-2)))
    assert np.trapezoid(np.abs(end.pdf(x) - truth.pdf(x)), x) < end.error < 1e-5
    for density in start, again(fp.stationary(OU)):
        with pytest.raises(fp.AccuracyError, match="tails"):
            density.logpdf(15)
        with pytest.raises(fp.AccuracyError, match="tails"):
            density.reweight(lambda x: -50 * (x - 12) ** 2)


def test_a_law_on_a_disc_starts_a_run_in_a_new_copy_of_its_problem(again):
    law = again(fp.stationary(disc()))
    top = 1 / (2 * np.pi * (1 - np.exp(-0.5)))
    assert law.pdf([0.5, 0.7072], [0, 0.7072]) == pytest.approx([top * np.exp(-1 / 8), 0], rel=1e-4)
    assert fp.evolve(disc(), law, [0.1], tol=1e-3)[0].pdf(0, 0) == pytest.approx(top, rel=1e-3)


def test_a_run_keeps_its_start_and_outflows_and_opens_in_xarray(again, tmp_path):
    problem = fp.Problem(SPRING, fp.Box(x=(-1, 2)), walls=fp.Absorbing())
    before = fp.evolve(problem, fp.Point(1), [0.5, 0, 0.2])
    after, data = again(before), xr.load_dataset(tmp_path / "result.nc")
    xr.testing.assert_equal(data, before.to_xarray())
    xr.testing.assert_equal(data, after.to_xarray())
    assert data.density.dims == ("time", "x")
    assert (data.time.values.tolist(), data.error.max()) == ([0.5, 0, 0.2], before.error)
    np.testing.assert_allclose((data.density * data.volume).sum("x"), before.mass, atol=1e-2)
    assert after[1].cdf([0.999, 1]).tolist() == [0, 1]
    assert after.outflow["x+"].tolist() == before.outflow["x+"].tolist()
    repeated = fp.evolve(problem, fp.Point(1), [0.5, 0.2], resolution=after.resolution)
    assert repeated[0].grid == before[0].grid


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_results_on_triangles_and_on_a_radius(again):
    import fipy

    turned = fipy.Tri2D(dx=0.25, dy=0.25, nx=4, ny=4)
    vertices = np.array([[0.8, -0.6], [0.6, 0.8]]) @ turned.vertexCoords
    mesh = fipy.meshes.mesh2D.Mesh2D(vertices, turned.faceVertexIDs, turned.cellFaceIDs)
    for cells, point in (mesh, (0.1, 0.7)), (fipy.CylindricalGrid1D(nx=9, dx=0.1), (0.4,)):
        problem = fp.Problem(SPRING, cells)
        run = fp.evolve(problem, fp.Point(*point), [0.1, 0.2])
        loaded = again(run)
        assert loaded[0].pdf(*point) == run[0].pdf(*point)
        onward = fp.evolve(problem, loaded[0], [0.2])[0]
        np.testing.assert_allclose(onward.values, run[1].values, atol=1e-5)
        data = loaded.to_xarray().isel(time=0)
        assert (data.density * data.volume).sum() == pytest.approx(1)


def test_fields(again):
    fields = again(fp.expectation(OU, lambda x: x, [0, 1]))
    assert [field(0.7) for field in fields] == pytest.approx([0.7, 0.7 / np.e], abs=1e-5)
    assert again(fields[1]).to_xarray().field.dims == ("x",)
    with pytest.raises(fp.AccuracyError, match="beyond"):
        fields[1](1e3)


def test_currents_and_complex_modes(again):
    model = fp.SDE(lambda x, y: (-x - y, x - y), diffusion=1)
    problem = fp.Problem(model, fp.Grid(x=(-4, 4, 16), y=(-4, 4, 18)))
    flow, modes = fp.current(problem, fp.stationary(problem)), fp.spectrum(problem, 3)
    assert again(flow)(1, 0.3).tolist() == flow(1, 0.3).tolist()
    assert flow.to_xarray().field.sel(component="y").shape == (16, 18)
    loaded = again(modes)
    assert loaded.eigenvalues.tolist() == modes.eigenvalues.tolist()
    assert loaded.left[1](1, 0.3) == modes.left[1](1, 0.3)
    assert loaded.to_xarray().eigenvalue.imag.max() == pytest.approx(1, abs=0.1)


def test_particles(again):
    before = fp.reverse_diffusion(fp.Atoms([0, 1]), particles=5, seed=0)
    after = again(before)
    xr.testing.assert_equal(after.to_xarray(), before.to_xarray())
    assert (after.distance, after.distance.error) == (before.distance, before.distance.error)


def test_a_file_of_the_first_release_still_loads():
    """Brownian motion of unit noise from 1, at times 0 and 2."""
    start, end = fp.load(Path(__file__).with_name("format_1.nc"))
    assert (start.mean()[0], end.time) == (1, 2)
    assert end.cdf(2) == pytest.approx(stats.norm(1, np.sqrt(2)).cdf(2), abs=end.error)


def test_damaged_and_foreign_files(tmp_path):
    path = tmp_path / "result.nc"
    STEPS.save(path)
    whole = path.read_bytes()
    for content in b"", b"x,p\n0,1\n", whole[:-50], whole.replace(b'"mass": 2', b'"mass": 3'):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            fp.load(path)
    for attrs, message in ({}, "not a fokkerplanck file"), ({"fokkerplanck_format": 2}, "Upgrade"):
        xr.Dataset({"a": ("x", [1])}, attrs=attrs).to_netcdf(path)
        with pytest.raises(ValueError, match=message):
            fp.load(path)
    with pytest.raises(FileNotFoundError):
        fp.load(tmp_path / "absent.nc")


def test_a_file_cannot_choose_what_is_called(tmp_path):
    path, text = tmp_path / "result.nc", json.dumps([["evolve", {}]]).encode()
    xr.Dataset(attrs={"fokkerplanck_format": 1}).to_netcdf(path)
    state = xr.Dataset({"records": ("letter", np.frombuffer(text, np.uint8)), "arrays": 0})
    state.to_netcdf(path, "a", group="state")
    with pytest.raises(ValueError, match="unknown kind of object, 'evolve'"):
        fp.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    STEPS.save(tmp_path / "result.nc")
    monkeypatch.setattr(fp.Density, "_state", lambda self: {"profile": print})
    with pytest.raises(TypeError, match="cannot be saved"):
        STEPS.normalized().save(tmp_path / "result.nc")
    assert [fp.load(path).mass for path in tmp_path.iterdir()] == [2]
