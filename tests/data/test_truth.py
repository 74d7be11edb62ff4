"""True boxes and masks: attached, stored and drawn."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import picture, write_csv
from PIL import Image

import mmil
from mmil.data.datasets import read_data
from mmil.data.truth import true_mask, with_truth
from mmil.stores.reading import Store

SQUARE = np.zeros((96, 112), bool)
SQUARE[10:40, 20:60] = True


@pytest.fixture
def catalog():
    picture("d/a/1.png", seed=1), picture("d/b/2.png", seed=2)
    return read_data(Path("d")).with_images(lambda image: image._replace(size=(112, 96)))


def coco(segmentation):
    annotation = {"image_id": "x", "category_id": 7, "bbox": [20, 10, 40, 30], "segmentation": segmentation}
    content = {"images": [{"id": "x", "file_name": "d/a/1.png"}], "categories": [{"id": 7, "name": "a"}]}
    Path("t.json").write_text(json.dumps(content | {"annotations": [annotation]}))
    return Path("t.json")


def test_boxes_from_a_table(catalog):
    table = Path(write_csv("b.csv", ("image", "label", "xmin", "ymin", "xmax", "ymax"), ("1.png", "a", 1, 2, 30, 40)))
    first, second = (bag.images[0] for bag in with_truth(catalog, table, None).bags)
    assert ([thing[:2] for thing in first.objects], second.objects) == ([("a", (1, 2, 30, 40))], ())
    assert true_mask(catalog.root, first) is None
    write_csv("b.csv", ("image", "label", "x0", "y0", "x1", "y1"), ("1.png", "cow", 1, 2, 30, 40))
    with pytest.raises(mmil.InputError, match="are no classes"):
        with_truth(catalog, table, None)


@pytest.mark.parametrize(("name", "value"), [("1.png", 1), ("1_mask.jpg", 255), ("a/1.bmp", 255)])
def test_masks_from_a_folder(catalog, name, value):
    Path("m/a").mkdir(parents=True)
    Image.fromarray(SQUARE * np.uint8(value)).save(f"m/{name}")
    first, second = (bag.images[0] for bag in with_truth(catalog, None, Path("m")).bags)
    np.testing.assert_array_equal(true_mask(catalog.root, first), SQUARE)
    assert true_mask(catalog.root, second) is None


def test_polygons(catalog):
    image = with_truth(catalog, coco([[20, 10, 60, 10, 60, 40, 20, 40]]), None).bags[0].images[0]
    np.testing.assert_array_equal(true_mask(catalog.root, image, "a"), SQUARE)
    assert not true_mask(catalog.root, image, "b").any()


def test_run_lengths_as_pycocotools_writes_them(catalog):
    expected = SQUARE ^ (np.random.default_rng(0).random(SQUARE.shape) < 0.02)
    encoded = pytest.importorskip("pycocotools.mask").encode(np.asfortranarray(expected, np.uint8))
    image = with_truth(catalog, coco(encoded | {"counts": encoded["counts"].decode()}), None).bags[0].images[0]
    np.testing.assert_array_equal(true_mask(catalog.root, image), expected)


@pytest.mark.parametrize(
    "outline", [[[20.1, 10, 60, 10, 60, 40], [1, 1, 2, 2, 1, 3]], {"size": [2, 2], "counts": [1, 3]}]
)
def test_a_store_keeps_outlines_and_ids(catalog, outline):
    given = read_data(coco(outline)).bags[0].images[0]
    with Store(mmil.propose("t.json", "r.h5", method="whole")) as store:
        kept = store.catalog.bags[0].images[0]
        assert (kept.objects, kept.coco_id, store.catalog.category_ids) == (given.objects, "x", {"a": 7})


def test_a_store_keeps_masks(catalog):
    Image.fromarray(SQUARE).save("d/b/2_mask.png")
    with Store(mmil.propose("d", "r.h5", method="whole")) as store:
        assert [bag.images[0].masks for bag in store.catalog.bags] == [(), ("b/2_mask.png",)]
