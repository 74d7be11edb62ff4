import numpy as np
import pytest

from mmil.geometry.lengths import mask_length
from mmil.geometry.outlines import polygon_of

Y, X = np.mgrid[:200, :200] + 0.5
RADIUS, BOX = np.hypot(X - 100, Y - 100), np.array([0, 0, 200, 200])


@pytest.mark.parametrize(
    ("mask", "length"),
    [
        ((abs(Y - 50) < 1) & (X < 150), 150),
        (abs(Y - 0.4 * X - 10) < 1.5, np.hypot(200, 80)),  # where steps in eight directions are 8% too long
        ((abs(RADIUS - 90) < 1.5) & (Y < 100), np.pi * 90),
        (RADIUS < 80, 160),
        ((abs(Y - 50) < 1) & (abs(X - 100) > 40), 120),
        (np.ones((1, 1), bool), np.hypot(200, 200)),
        (np.eye(40, dtype=bool), np.hypot(200, 200)),
        (RADIUS < 0, 0),
    ],
    ids=["straight", "slanted", "curved", "disc", "two pieces", "box", "coarse", "empty"],
)
def test_length_follows_the_shape(mask, length):
    assert mask_length(mask, BOX) == pytest.approx(length, rel=0.02)


def test_length_is_in_the_pixels_of_the_box():
    corner = np.zeros((100, 100), bool)
    corner[0] = corner[:, 0] = True
    assert mask_length(corner, np.array([10, 10, 1010, 210])) == pytest.approx(1200, rel=0.02)


@pytest.mark.parametrize("mask", [RADIUS < 80, abs(RADIUS - 60) < 9, np.eye(200, dtype=bool), RADIUS < 1])
def test_a_polygon_covers_its_mask_however_thin(mask):
    from skimage.measure import points_in_poly

    inside = points_in_poly(np.column_stack([X.ravel() + 1e-3, Y.ravel()]), polygon_of(mask, BOX)).reshape(200, 200)
    assert (inside & mask).sum() / (inside | mask).sum() > 0.95
