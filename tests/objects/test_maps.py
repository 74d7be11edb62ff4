"""From maps to boxes and masks, on arrays."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mmil.geometry.boxes import iou
from mmil.geometry.masks import paste_mask
from mmil.objects.basins import basins
from mmil.objects.grouping import EVEN_DIP, group
from mmil.objects.heat import boxes_of_best_pieces
from mmil.objects.instances import ClassMap, Habits, instances
from mmil.objects.outlines import Guide, enlarged
from mmil.objects.seams import without_seams


def box_by_opencv(values, evidence):
    level, strength = (cv2.resize(each, None, fx=3, fy=3) for each in (values, evidence))
    inside = level >= min(0.47 * np.sort(values, None)[-4:].mean(), level.max())
    pieces = cv2.connectedComponents(inside.astype(np.uint8), connectivity=4)[1]
    support = np.bincount(pieces.ravel(), np.exp((strength - strength.max()) / 3).ravel())
    ys, xs = np.sort(np.nonzero(pieces == 1 + support[1:].argmax()))
    cut = int(0.01 * len(xs))
    return np.array([xs[cut], ys[cut], xs[-1 - cut] + 1, ys[-1 - cut] + 1]) / np.tile(level.shape[::-1], 2)


@pytest.mark.parametrize("shape", [(2, 2), (7, 12), (16, 5)])
def test_boxes_of_best_pieces_equal_opencv_s(shape):
    maps, evidence = np.random.default_rng(shape).normal(size=(2, *shape, 30)).astype(np.float32)
    maps[..., 0], maps[..., 1:10] = 0, maps[..., 1:10] + 1.5
    expected = [box_by_opencv(maps[..., c].copy(), evidence[..., c].copy()) for c in range(30)]
    np.testing.assert_array_equal(boxes_of_best_pieces(maps, evidence), expected)


def noise(seed, shape):
    level = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5)
    return ((level - level.min() + 1e-6) / (np.ptp(level) + 1e-6)).astype(np.float32)


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 30))
def test_basins_are_the_peaks_and_lie_within_the_connected_pieces(seed, height, width):
    level = noise(seed, (height, width))
    labels, above = basins(level, 0.4), level > 0.4
    np.testing.assert_array_equal(labels >= 0, above)
    assert sorted(labels[above & (level == ndimage.maximum_filter(level, 3))]) == [*range(labels.max() + 1)]
    pieces = ndimage.label(above, np.ones((3, 3)))[0]
    assert len({*zip(labels[above], pieces[above], strict=True)}) == labels.max() + 1


def plain(level, size, snapped=None, marks=None):
    none = np.zeros((-(-level.shape[0] // 4), -(-level.shape[1] // 4), 0), np.float32)
    return ClassMap(
        level, level if snapped is None else snapped, size, *((none, 0) if marks is None else (marks, 0.85))
    )


@pytest.mark.parametrize("turned", [False, True])
def test_an_object_across_the_seam_of_two_tiles_is_one(turned):
    values, marks = np.zeros((16, 24), np.float32), np.zeros((16, 24, 2), np.float32)
    values[2:6, 6:18], values[2:6, 11:13], marks[:, 12:, 0] = 1, 0.7, 2
    values, marks = (np.ascontiguousarray(each.swapaxes(0, 1)) if turned else each for each in (values, marks))

    def count(values, marks):
        return sum(one.believed for one in instances(ClassMap.of(values, (240, 240), None, marks, 0.85)))

    assert [count(*without_seams(values, marks, tiles)) for tiles in (1, 2)] == [2, 1]


def test_a_large_map_of_noise_has_a_bounded_number_of_basins():
    level = np.random.default_rng(0).random((200, 200), np.float32)
    assert basins(level, 0.3).max() > 4000
    assert 100 < group(level, 0.3, np.zeros((50, 50, 0), np.float32), 0.0).labels.max() < 2000


def test_groups_join_by_their_dips():
    level = np.array([[32.0, 24, 16, 32, 0, 8]], np.float32) / 32 - 1 / 64  # the middles of the 32 levels
    tree = group(level, 0.0, np.zeros((1, 2, 0), np.float32), 0.0)
    assert (tree.labels.tolist(), tree.parent.tolist()) == ([[0, 0, 1, 1, -1, 2]], [3, 3, 4, 4, -1])
    np.testing.assert_allclose(tree.mass * 32, [55, 47, 7.5, 102, 109.5], rtol=1e-5)
    # 16 of the second basin's 47 lie above the saddle at 15.5. The third lies 1 from boxes 4 and 1 wide.
    np.testing.assert_allclose(tree.apart[3:] * EVEN_DIP, [16 / 47 + 0.05, 1.05 * np.exp(2 / 5)], rtol=1e-4)


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 40), st.integers(1, 300), st.integers(1, 300))
def test_objects_lie_in_the_image_and_have_a_mask(seed, rows, columns, width, height):
    level = noise(seed, (rows, columns))
    found = instances(plain(level, (width, height)))
    assert found[0].believed
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
    for score, (x0, y0, x1, y1), mask in ((each.score, each.box, each.mask) for each in found):
        assert (0 < score <= 1, 0 <= x0 < x1 <= width, 0 <= y0 < y1 <= height, mask.any()) == (True,) * 4


def bumps(*centres, sigma=6):
    y, x = np.mgrid[:64, :128] + 0.5
    level = np.max([np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * sigma**2)) for u, v in centres], axis=0)
    return (level / level.max()).astype(np.float32)


def believed_boxes(level, marks=None, **habits):
    found = instances(plain(level, (1280, 640), marks=marks), Habits(**habits))
    return sorted(each.box.tolist() for each in found if each.believed)


def test_each_peak_gets_the_box_of_about_its_half_height():
    # A Gaussian of sigma 6 falls to 0.45 at 7.58 from its centre, which takes in the cell at 7.5.
    assert believed_boxes(bumps((20, 20), (100, 40))) == [[120, 120, 280, 280], [920, 320, 1080, 480]]
    assert believed_boxes(bumps((20, 20)), stretch=1.5) == [[80, 80, 320, 320]]


def test_a_deep_dip_parts_neighbours_and_a_shallow_one_does_not():
    assert len(believed_boxes(bumps((50, 30), (64, 30)))) == 2
    assert len(believed_boxes(bumps((50, 30), (56, 30)))) == 1


def test_marks_part_objects_that_touch_and_join_the_ends_of_a_hidden_one():
    marks = np.zeros((16, 32, 1), np.float32)
    assert len(believed_boxes(bumps((30, 30), (55, 30)), marks)) == 1
    marks[:, 13:] = 3
    assert len(believed_boxes(bumps((49, 30), (55, 30)), marks)) == 2


def test_a_mask_follows_the_pixels_where_the_map_is_a_halo():
    pixels = np.random.default_rng(0).normal(150, 4, (64, 64, 3))
    pixels[29:35, 26:32] = 60  # a token and a half across
    tokens = np.zeros((16, 16), np.float32)
    tokens[6:10, 5:9] = 0.7
    tokens[7:9, 6:8] = 1
    level = enlarged(tokens)
    spot = pixels[..., 0] == 60
    (loose,), (tight, *_) = (
        instances(plain(level, (64, 64), each)) for each in (level, Guide(pixels.astype(np.uint8)).snapped(level))
    )
    assert iou(loose.box[None], np.array([[26, 29, 32, 35]])) < 0.2
    np.testing.assert_array_equal(paste_mask(tight.mask, tight.box, (64, 64)), spot)
