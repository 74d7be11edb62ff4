"""The detector that true boxes train, and its say on the objects that a map offers."""

import numpy as np
import pytest
from test_learning import AXES, NOTHING_GIVEN

from mmil.compute.groups import as_group, from_group
from mmil.geometry.boxes import iou
from mmil.objects import detector_training
from mmil.objects.affinity import diffuse
from mmil.objects.detector import Guesses
from mmil.objects.extent import Extent
from mmil.objects.growing import Given, Showing
from mmil.objects.instances import ClassMap, instances

SIZE, NONE = (140, 100), np.zeros((0, 4))


def test_a_guess_lifts_the_box_that_it_overlaps_and_draws_it_nearer():
    values = np.zeros((10, 14), np.float32)
    values[1:5, 1:5], values[5:8, 9:12] = 1, 0.8
    found = ClassMap.of(values, SIZE, None)
    large, small = (one.box for one in instances(found) if one.believed)
    guess = small + np.array([4, 0, 4, 0])
    first, second, *_ = instances(found, guesses=Guesses(guess[None], np.array([0.9])))
    assert second.box.tolist() == large.tolist()
    assert second.score == pytest.approx(instances(found)[0].score * 0.1 * 0.9**0.7)
    assert large[0] < small[0] < first.box[0] < guess[0]
    doubtful = instances(found, guesses=Guesses(guess[None], np.array([0.09])))[0]
    assert doubtful.score == pytest.approx(first.score * 0.1**0.7)


def test_found_boxes_fill_in_only_where_the_user_marked_nothing():
    own, wrong, other = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    found = np.array([own + 1, wrong + 1, other])
    assert Given(own[None], wrong[None], False).with_unmarked(found).tolist() == [own.tolist(), other.tolist()]
    assert Given(own[None], NONE, True).with_unmarked(found).tolist() == [own.tolist()]


def yard(rng):
    """Two things of 3 x 3 tokens that look the same. Only the one on a mat counts."""
    grid = rng.normal(0, 0.15, (10, 14, 24)) + AXES[rng.integers(2, 8)]
    (x, other), y = rng.permutation([rng.integers(1, 3), rng.integers(9, 11)]), rng.integers(1, 6)
    grid[y + 3, x : x + 3] += 4 * AXES[1]
    for left in (x, other):
        grid[y : y + 3, left : left + 3] = rng.normal(0, 0.15, (3, 3, 24)) + 2 * AXES[0]
    return grid.astype(np.float32), 10 * np.array([[x, y, x + 3, y + 3]])


def trained(boxed, jobs=1):
    rng, images = np.random.default_rng(0), []
    for i in range(boxed + 3):
        grid, box = yard(rng)
        given = [Given(box, NONE, True) if i < boxed else NOTHING_GIVEN]
        images.append(
            Showing(grid, diffuse(grid, grid), None, SIZE, np.array([0]), grid[..., :1], given, np.array([False]))
        )
    covariance = np.cov(np.reshape([image.tokens for image in images], (-1, 24)), rowvar=False)
    return Extent.fit(np.zeros(24, np.float32), np.ones(24, np.float32), covariance, images, jobs)


def test_boxes_teach_what_only_the_surroundings_tell(monkeypatch):
    monkeypatch.setattr(detector_training, "_STEPS", 120)
    extent, rng = from_group(Extent, as_group(trained(40), "extent"), "extent"), np.random.default_rng(1)
    for _ in range(12):
        grid, box = yard(rng)
        maps, responses = extent.maps(grid, np.array([True]))
        found, guesses = ClassMap.of(maps[..., 0], SIZE, None), extent.detector.guesses(grid, responses, SIZE, [0])[0]
        assert sum(one.believed for one in instances(found, extent.habits_of(0))) == 2
        best = instances(found, extent.habits_of(0), 0, guesses)[0]
        assert iou(best.box[None], box) > 0.7


def test_threads_change_nothing_and_a_few_boxes_make_no_detector(monkeypatch):
    monkeypatch.setattr(detector_training, "_MOST_STEPS", 4)
    one, two = (as_group(trained(10, jobs), "extent") for jobs in (1, 2))
    assert all(np.array_equal(one[name], two[name]) for name in {*one, "detector/filters"})
    assert trained(9).detector is None
