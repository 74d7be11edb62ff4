import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mmil.geometry.masks import Objects, decode_mask, encode_mask, mask_area, paste_mask


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=7)), st.integers(1, 12), st.integers(1, 12))
def test_masks_survive_as_text_and_equal_their_slow_twin(grid, width, height):
    np.testing.assert_array_equal(decode_mask(encode_mask(grid), grid.shape[::-1]), grid)
    box, twin = np.array([2, 3, 2 + width, 3 + height]), np.zeros((16, 15), bool)
    for y, x in np.ndindex(height, width):
        twin[3 + y, 2 + x] = grid[int((y + 0.5) * grid.shape[0] / height), int((x + 0.5) * grid.shape[1] / width)]
    np.testing.assert_array_equal(paste_mask(grid, box, (15, 16)), twin)
    assert mask_area(grid, box) == twin.sum()


def test_objects_as_rows_by_hand():
    masks = [np.array([[True, False]]), np.ones((1, 1), bool)]
    boxes = np.array([[0, 0, 4, 3], [1, 1, 3, 2]])
    objects = Objects(np.array([1, 0]), np.array([0.2, 0.9]), boxes, np.zeros(2, int), np.array([False, True]), masks)
    rows = objects.best_first().rows()
    assert (rows["objects/mask"].tolist(), rows["objects/area"].tolist()) == (["0 1", "0 1 1"], [2, 6])
    again = Objects.from_rows(rows)
    assert [again.chosen(least).classes.tolist() for least in (None, 0, 0.95)] == [[0], [0, 1], []]
    assert len(Objects.from_rows(again.chosen(1).rows())) == len(Objects.from_rows({})) == 0
