"""Prototypes and extents, learnt from bags of made-up tokens."""

import numpy as np
import torch

from mmil.features.scaling import standardisation
from mmil.geometry.tokens import border_of
from mmil.objects.affinity import diffuse
from mmil.objects.extent import Extent, Showing
from mmil.objects.prototypes import Example, search

AXES = np.eye(24)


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


def test_the_map_is_the_whole_object_though_the_prototype_is_a_part():
    rng = np.random.default_rng(0)
    grids = [scene(rng, (6, 4)) for _ in range(12)]
    sample = np.concatenate(grids).reshape(-1, 24)
    mean, scale = standardisation(sample)
    standard = [(grid - mean) * scale for grid in grids]
    face = np.zeros((16, 20, 1))
    face[6, 4:6] = 1
    images = [Showing(diffuse(x, x), None, np.array([0]), face) for x in standard]
    extent = Extent.fit(mean, scale, (sample - mean) * scale, images, 1)
    expected = np.zeros((16, 20), bool)
    expected[5:13, 3:9] = True
    np.testing.assert_array_equal(extent.maps(scene(rng, (11, 7)), np.array([True]))[..., 0] > 0.3, expected)
    assert 5 <= extent.thickness[0] <= 6.5
