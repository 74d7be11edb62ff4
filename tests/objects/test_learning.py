"""Prototypes and extents, learnt from bags of made-up tokens."""

import numpy as np
import pytest
import torch

from mmil.features.scaling import standardisation
from mmil.geometry.tokens import border_of
from mmil.objects.affinity import diffuse
from mmil.objects.extent import Extent
from mmil.objects.growing import Given, Showing, thickness
from mmil.objects.identity import Identity, Scatter
from mmil.objects.instances import ClassMap, instances
from mmil.objects.prototypes import Example, search

AXES = np.eye(24)
NOTHING_GIVEN = Given(np.zeros((0, 4)), np.zeros((0, 4)), False)


def examples(grids):
    return [
        Example.of(torch.tensor(grid.reshape(-1, 24)).float(), np.flatnonzero(border_of(grid)), i % 4, torch.float32)
        for i, grid in enumerate(grids)
    ]


def harbour(rng, sea, ship):
    grid = rng.normal(0, 0.15, (10, 14, 24)) + AXES[0 if sea else rng.integers(2, 8)]
    if ship:
        grid[rng.integers(2, 8), rng.integers(2, 12)] += 3 * AXES[1]
    return grid


def test_the_prototype_is_the_ship_though_only_its_images_have_sea():
    rng = np.random.default_rng(0)
    positives, negatives = (examples([harbour(rng, side, side) for _ in range(12)]) for side in (True, False))
    found = search(positives, negatives, 4, rng)
    assert (found.members[:, 1] > 0.8).all()
    assert (found.best[1] > 0.8, found.precision) == (True, 1)


def test_a_member_never_sees_its_own_fold():
    grids = [harbour(np.random.default_rng(i), True, i < 12) for i in range(24)]
    changed = [-grid if i % 4 == 2 else grid for i, grid in enumerate(grids)]  # as odd as before, so the same draws
    one, other = (
        search(examples(each[:12]), examples(each[12:]), 4, np.random.default_rng(0)) for each in (grids, changed)
    )
    assert [np.array_equal(*pair) for pair in zip(one.members, other.members, strict=True)] == [
        False,
        False,
        True,
        False,
    ]


def scene(rng, face):
    """A background and an animal at x 3 to 9, y 5 to 13, whose face is two tokens."""
    grid = rng.normal(0, 0.15, (16, 20, 24)) + AXES[rng.integers(2, 8)]
    grid[5:13, 3:9] = rng.normal(0, 0.15, (8, 6, 24)) + 2 * AXES[0]
    grid[face[0], face[1] : face[1] + 2] += 0.4 * AXES[1]
    return grid.astype(np.float32)


def extent_of(grids, match, given=()):
    """Images are 10 pixels a token."""
    sample = np.concatenate(grids).reshape(-1, 24)
    mean, scale = standardisation(sample)
    standard, given = [(grid - mean) * scale for grid in grids], [*given, *[NOTHING_GIVEN] * len(grids)]
    images = [
        Showing(grid, diffuse(x, x), None, (200, 160), np.array([0]), match[..., None], [its], np.array([False]))
        for grid, x, its in zip(grids, standard, given, strict=False)
    ]
    return Extent.fit(mean, scale, np.cov((sample - mean) * scale, rowvar=False), images, 1)


def map_of(extent, grid):
    return extent.maps(extent.standardised(grid), np.array([True]))[0][..., 0]


def at(*cells):
    match = np.zeros((16, 20))
    match[cells] = 1
    return match


def test_the_map_is_the_whole_object_though_the_prototype_is_a_part():
    rng = np.random.default_rng(0)
    extent = extent_of([scene(rng, (6, 4)) for _ in range(12)], at(6, slice(4, 6)))
    np.testing.assert_array_equal(map_of(extent, scene(rng, (11, 7))) > 0.3, at(slice(5, 13), slice(3, 9)))
    x = extent.standardised(scene(rng, (6, 4)))
    image = Showing(x, diffuse(x, x), None, (200, 160), np.array([0]), x[..., :1], [NOTHING_GIVEN], np.array([False]))
    assert 5 <= thickness([image], extent.weights)[0] <= 6.5


def with_a_ball(rng):
    grid = scene(rng, (6, 4))
    grid[2:5, 13:17] = rng.normal(0, 0.15, (3, 4, 24)) + 2 * AXES[9]
    return grid


def test_true_boxes_overrule_the_prototype_and_set_the_margin():
    rng, box = np.random.default_rng(0), np.array([[124, 16, 176, 54]])  # about 1.3 times the ball
    given = [Given(box, np.zeros((0, 4)), True)] * 4
    extent = extent_of([with_a_ball(rng) for _ in range(12)], at(6, slice(4, 6)), given)
    (found,) = instances(ClassMap.of(map_of(extent, with_a_ball(rng)), (200, 160), None), extent.habits_of(0))
    assert np.abs(found.box - box).max() <= 4


def test_a_rejected_box_is_no_stand_in():
    rng, match = np.random.default_rng(0), at(6, slice(4, 6)) + at(3, 14)
    grids = [with_a_ball(rng) for _ in range(12)]
    no_ball = Given(np.zeros((0, 4)), np.array([[130, 20, 170, 50]]), False)
    assert map_of(extent_of(grids, match), grids[0])[3, 14] > 0.3
    assert map_of(extent_of(grids, match, [no_ball] * 12), grids[0])[3, 14] < 0.1


def test_marks_are_what_differs_between_objects_and_not_within_them():
    rng = np.random.default_rng(0)

    def animal():  # parts differ most, along axis 0; coats along axis 1
        return rng.normal(0, 0.1, (20, 24)) + np.outer(rng.normal(0, 5, 20), AXES[0]) + rng.normal() * AXES[1]

    identity = Identity.fit((Scatter.of([[animal(), animal()]]) for _ in range(90)), 24)
    assert np.abs(identity.directions[:, -1]).argmax() == 1
    assert identity.trust == pytest.approx(0.85 * 0.9)
    assert Identity.fit([Scatter.of([[animal()]])], 24).trust == 0
