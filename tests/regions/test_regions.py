"""Proposals, true boxes, and the scores of boxes."""

import numpy as np
import pytest
import skimage.data
from helpers import arrays, picture, rows_by_bag, voc_folder, write_csv
from PIL import Image as Pillow
from sklearn.cluster import ward_tree
from sklearn.feature_extraction.image import grid_to_graph

import mmil
from mmil.data.catalog import Bag, Image, TrueBox
from mmil.data.datasets import read_data
from mmil.evaluation.localisation import box_figures
from mmil.geometry import tokens
from mmil.geometry.boxes import iou
from mmil.geometry.suppression import suppress
from mmil.regions import bing, segments
from mmil.regions.merging import merge_tree


def test_the_voc_reader(tmp_path):
    root = voc_folder(tmp_path / "voc", 4)
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    box = "<bndbox><xmin>1</xmin><ymin>11</ymin><xmax>20.0</xmax><ymax>30</ymax></bndbox>"
    objects = (
        f"<object>{part}<name>bars</name>{box}</object><object><name>dots</name><difficult>1</difficult>{box}</object>"
    )
    (root / "Annotations/0.xml").write_text(f"<annotation>{objects}</annotation>")
    (root / "Annotations/1.xml").unlink()
    (root / "ImageSets/Main/test.txt").write_text("not\nhere\n")
    catalog = read_data(root)
    assert (catalog.classes, catalog.labels[:2].tolist()) == (["bars", "dots"], [[1, 0], [0, 0]])
    assert catalog.bags[0].images[0].objects == (
        TrueBox("bars", (0, 10, 20, 30), False),
        TrueBox("dots", (0, 10, 20, 30), True),
    )
    assert [bag.split for bag in catalog.bags] == ["train", "train", "train", "test"]
    (root / "ImageSets/Main/test.txt").write_text("2\n")
    assert [bag.split for bag in read_data(root).bags] == ["train", "train", "test", "train"]
    (root / "Annotations/2.xml").write_text("<annotation><object>")
    with pytest.raises(mmil.InputError, match=r"2\.xml: not a VOC annotation"):
        read_data(root)


def test_corloc_and_pointing_by_hand():
    def bag(*objects):
        return Bag("", (Image("", objects=tuple(TrueBox(*thing) for thing in objects)),))

    square = (0, 0, 100, 100)
    bags = [bag(("a", square, False))] * 4 + [
        bag(("a", square, True), ("b", (200, 0, 300, 9), False), ("b", square, False))
    ]
    guesses = [(0, 0, 100, 51), (0, 0, 100, 50), (104, 0, 124, 10), (105, 0, 125, 10), square]
    figures = box_figures(bags, np.repeat(np.array(guesses)[:, None], 2, axis=1), np.zeros((5, 2), int), ["a", "b"])
    assert figures["classes"] == {"a": {"corloc": 2 / 5, "pointing": 3 / 4}, "b": {"corloc": 1, "pointing": 1}}
    assert (figures["corloc"], figures["pointing"]) == (pytest.approx(0.7), 0.875)


def test_suppression_equals_its_slow_twin():
    corners = np.random.default_rng(0).integers(20, size=(300, 2, 2))
    boxes, kept = np.hstack([corners.min(axis=1), corners.max(axis=1) + 1]), []
    for box in boxes:
        if not kept or iou(box[None], np.array(kept)).max() <= 0.5:
            kept.append(box)
    np.testing.assert_array_equal(suppress(boxes, 0.5, 1000), kept)
    np.testing.assert_array_equal(suppress(boxes, 0.5, 7), kept[:7])


def test_bing_scores_equal_the_filter_on_normed_gradients():
    pixels = skimage.data.astronaut()[::2, ::2].copy()
    padded = np.pad(pixels.astype(int), ((1, 1), (1, 1), (0, 0)), mode="edge")
    strength = abs(padded[1:-1, 2:] - padded[1:-1, :-2]) + abs(padded[2:, 1:-1] - padded[:-2, 1:-1])
    gradient = np.minimum(strength.max(axis=2), 255) / 255
    weights = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
    boxes, scores, shape = bing.candidates(pixels, weights)
    finest = shape == bing.SHAPES.index((256, 256))
    slow = (np.lib.stride_tricks.sliding_window_view(gradient, (8, 8)) * weights).sum(axis=(2, 3))
    x, y = np.round(256 * boxes[finest, :2]).astype(int).T
    np.testing.assert_allclose(scores[finest], slow[y, x], atol=1e-4)
    assert scores[finest].max() == pytest.approx(slow.max(), abs=1e-4)


def test_bing_finds_a_plain_object_and_keeps_to_its_limits(tmp_path):
    image = Pillow.new("RGB", (500, 300), "grey")
    image.paste("red", (300, 100, 400, 220))
    image.save("a.png")
    boxes = arrays(mmil.propose("a.png", "r.h5", method="bing", max_regions=30))["instances/boxes"]
    assert len(boxes) == 30
    assert iou(boxes, np.array([[300, 100, 400, 220]])).max() > 0.5
    assert arrays(mmil.propose("a.png", "r.h5", method="bing", threshold=99))["instances/boxes"].tolist() == [
        boxes[0].tolist()
    ]


def test_merging_equals_scikit_learns_ward():
    grid = np.random.default_rng(0).normal(size=(5, 9, 5)).astype(np.float32)
    children, *_, distances = ward_tree(grid.reshape(45, 5), connectivity=grid_to_graph(5, 9), return_distance=True)
    tree = merge_tree(grid)
    np.testing.assert_array_equal(np.sort(tree.children), np.sort(children))
    np.testing.assert_allclose(np.sqrt(2 * tree.cost[45:]), distances, rtol=1e-4)


def test_the_cues_of_a_group_by_hand():
    """Tokens 0 and 1 join first, then 3, and last 9."""
    tree = merge_tree(np.array([[[0], [1], [3], [9]]], np.float32))
    boxes, cues = segments._groups(tree, (4, 1), np.array([2], np.float32), (0.0, 1.0))
    own, parents = 2.5**2, (9 - 4 / 3) ** 2
    ratios = np.log(np.array([3 / 4, 3 / 4, 1, own * 2 / 3, parents * 3 / 4, 4 / 3]) + 1e-4)
    others = [16 / 9, parents, own, 1, 1 / 3, 2 * 4 / 3, 4 / 3 * 13 / 4, 0, 0, 3 / 4, 1, 1, 1, 0, 1, 0, 1]
    assert boxes.tolist() == [[0, 0, 3, 1], [0, 0, 4, 1]]
    np.testing.assert_allclose(cues[0, :-1], [*ratios, *others], rtol=1e-5, atol=1e-6)
    assert cues[1, 7] == 0  # the root has no sibling


def test_segments_find_a_group_of_tokens():
    grid, sides = np.random.default_rng(0).normal(0, 0.15, (16, 20, 24)).astype(np.float32), np.array([20, 16] * 2)
    grid[..., 2] += 1
    grid[5:13, 3:9, :3] += 2, 0, -1
    assert [3, 5, 9, 13] in (sides * segments.candidates(grid)[0]).round().tolist()
    assert iou(sides * segments.propose(grid, 5), np.array([[3, 5, 9, 13]])).max() > 0.7


def test_a_box_pools_tokens_by_area():
    weights = tokens.box_weights((2, 2), np.array([[0, 0, 200, 100], [50, 0, 200, 25]]), (200, 100))
    np.testing.assert_allclose(weights, [[1 / 4] * 4, [1 / 3, 2 / 3, 0, 0]], atol=1e-6)


def test_boxes_from_a_table_and_their_recall(tmp_path):
    root = voc_folder(tmp_path / "voc", 8)
    truth = {bag.name: bag.images[0].objects[0].box for bag in read_data(root).bags}
    x0, y0, x1, y1 = truth["JPEGImages/7.png"]
    rows = [("7.png", x0, y0, x1, y0 + 0.6 * (y1 - y0), 0.2), ("7", 90, -5, 999, 9, 0.9)]
    table = write_csv("b.csv", ("image", "xmin", "ymin", "xmax", "ymax", "score"), *rows)
    boxes = rows_by_bag(mmil.propose(root, "r.h5", boxes=table), "instances/boxes")
    assert (boxes["JPEGImages/7.png"][0].tolist(), boxes["JPEGImages/0.png"].tolist()) == (
        [90, 0, 112, 9],
        [[0, 0, 112, 112]],
    )
    result = mmil.evaluate("r.h5")
    share = 1 / result["objects"]
    assert result["recall_by_boxes"] == {"0.5": {"1": 0, "2": share}, "0.7": {"1": 0, "2": 0}}


def test_equal_images_keep_their_own_boxes_through_a_rerun(tmp_path):
    for name in "ab":
        picture(tmp_path / f"data/{name}.png")
    for width in (20, 30):
        table = write_csv(
            "b.csv", ("image", "x0", "y0", "x1", "y1"), ("a.png", 0, 0, 10, 10), ("b.png", 0, 0, width, 10)
        )
        features = mmil.extract(mmil.propose("data", "r.h5", boxes=table), "f.h5", features="hog")
        assert arrays(features)["instances/boxes"][:, 2].tolist() == [10, width]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((0.1, 0.1, 0.5, 0.9), "give pixels"),
        ((9, 0, 5, 9), "line 2: the box is empty"),
        ((0, 0, "1,234", 9), "two readings"),
    ],
)
def test_bad_boxes_name_the_cause(tmp_path, row, message):
    table = write_csv("b.csv", ("image", "x0", "y0", "x1", "y1"), ("a.png", *row))
    with pytest.raises(mmil.InputError, match=message):
        mmil.propose(picture(tmp_path / "a.png"), "r.h5", boxes=table)
