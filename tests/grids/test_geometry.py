"""Grading, interpolation and cut cells against exact geometry."""

import numpy as np
import pytest

from grids import Grading, Grid, Layout, Region
from grids.interpolation import interpolate, quadrature_weights

GRADED = Grading("x", -1, 3, clusters=((0.5, 0.2, 4.0),), breaks=(1.25,))


def test_a_break_is_a_face_at_every_level():
    assert all(1.25 in GRADED.axis(level).edges for level in (4, 11, 23))


def test_interpolation_is_of_eighth_order_on_either_side_of_a_break():
    def kinked(x):
        return np.sin(2 * x) + np.abs(x - 1.25)

    x, levels = np.linspace(-1, 3, 1001), (32, 64)
    grids = [Layout((GRADED,)).grid(level) for level in levels]
    errors = [np.abs(interpolate(kinked(*g.points), g, [x]) - kinked(x)).max() for g in grids]
    assert np.log2(errors[0] / errors[1]) > 7


def test_quadrature_follows_the_power_law_of_an_end():
    axis = Grading("x", 0, 1, powers=(-0.6, None)).axis(16)
    values = axis.centres**-0.6 * (1 + axis.centres)
    assert values @ quadrature_weights(axis) == pytest.approx(1 / 0.4 + 1 / 1.4, rel=1e-6)


@pytest.mark.parametrize(("d", "volume"), [(1, 2), (2, np.pi), (3, 4 * np.pi / 3)])
def test_cut_cells_fill_a_ball(d, volume):
    ball = Region(lambda x: 1 - sum(y**2 for y in x))
    grid = ball.cut(Grid(dict.fromkeys("xyz"[:d], (-1.1, 1.2, 40))))
    assert grid.volumes.min() == 0
    assert grid.volumes.sum() == pytest.approx(volume, rel=1e-3)


def test_a_plane_is_extended_exactly_beyond_the_wall():
    grid = Region(lambda x: 1 - np.hypot(*x)).cut(Grid(x=(-2, 2, 50), y=(-2, 2, 60)))
    x, y = grid.points
    plane, near = 1 + x + 2 * y, np.hypot(x, y) < 1.2
    assert grid.extend(plane * grid.alive)[near] == pytest.approx(plane[near])
