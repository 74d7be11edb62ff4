"""Each format, against its consumer's loader or its published rules."""

import json
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from helpers import cli, write_csv
from made_up import CLASSES, FULL, OBJECTS, pixels, store_of
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage.measure import points_in_poly

import mmil
from mmil.geometry.masks import paste_mask

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' own


def load(path):
    return json.loads(Path(path).read_text())


def filled(points):
    """By the even-odd rule, at the pixels' centres. `points` are fractions of the image."""
    y, x = np.mgrid[:40, :60] + 0.5
    centres = np.column_stack([x.ravel() + 1e-3, y.ravel()])  # off the seams
    return points_in_poly(centres, np.reshape(points, (-1, 2)) * (60, 40)).reshape(40, 60)


def test_masks_give_each_pixel_to_the_best_object():
    ring, pieces, faint = pixels()
    assert "masks for 2 images; skipped 1 file" in cli("export", store_of(), "--format", "masks", "-o", "m").stderr
    image = Image.open("m/x/a.png.png")
    assert image.mode == "P"
    np.testing.assert_array_equal(image, np.select([ring, pieces], [1, 2]))
    np.testing.assert_array_equal(Image.open("m/b.png.png"), np.zeros((40, 60)))
    mmil.export("p.h5", "m", format="masks", least_score=0)
    np.testing.assert_array_equal(Image.open("m/x/a.png.png"), np.select([ring, pieces, faint], [1, 2, 1]))


def test_coco_has_the_users_ids_and_scores_perfectly_against_their_file():
    store = store_of(ids=[70, 9], category_ids={CLASSES[1]: 3, "cat": 50})
    ours = COCO(mmil.export(store, "c.json", format="coco"))
    assert {each["name"]: id for id, each in ours.cats.items()} == {"no": 51, CLASSES[1]: 3}
    assert {each["file_name"]: id for id, each in ours.imgs.items()} == {"x/a.png": 70, "b.png": 9}
    annotations = []
    for each, mask, category, box in zip(
        ours.anns.values(), pixels(), (51, 3), ([0, 5, 30, 30], [20, 0, 40, 40]), strict=False
    ):
        np.testing.assert_array_equal(ours.annToMask(each), mask)
        assert each["area"] == mask.sum()
        runs = coco_masks.encode(np.asfortranarray(mask))
        annotations.append(each | {"image_id": 70, "category_id": category, "bbox": box, "segmentation": runs})
    truth = COCO()
    truth.dataset = ours.dataset | {"annotations": annotations}
    truth.createIndex()
    results = truth.loadRes(str(mmil.export(store, "r.json", format="coco-results")))
    for kind in ("bbox", "segm"):
        scoring = COCOeval(truth, results, kind)
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
        assert scoring.stats[0] == pytest.approx(1)
    assert len(truth.loadRes(load("c.json")["annotations"]).anns) == 2


def test_cocos_runs_are_pycocotools_own():
    rng = np.random.default_rng(0)
    boxes = [(0, 0, 60, 40), (3, 0, 9, 40), (59, 39, 60, 40), (0, 0, 1, 1), (7, 9, 50, 33)]
    things = [(0, 0.5, box, 1, rng.random((7, 5)) < share) for box in boxes for share in (0, 0.3, 0.8, 1)]
    found = load(mmil.export(store_of({"a.png": things}), "c.json", format="coco"))["annotations"]
    for each, (_, _, box, _, mask) in zip(found, things, strict=True):
        expected = coco_masks.encode(np.asfortranarray(paste_mask(mask, np.array(box), (60, 40))))
        assert each["segmentation"] == {"size": [40, 60], "counts": expected["counts"].decode()}


def yolo_labels(folder):
    """By the file that each image links to, found as Ultralytics finds them."""
    settings, found = yaml.safe_load((folder / "data.yaml").read_text()), {}
    for part in ("train", "val"):
        for image in filter(Path.is_file, (folder.absolute() / settings[part]).rglob("*.*")):
            assert not any(name.startswith(".") for name in image.relative_to(folder.absolute()).parts)
            labels = Path("/labels/".join(str(image).rsplit("/images/", 1)).rsplit(".", 1)[0] + ".txt")
            found[image.resolve()] = part, [[*map(float, line.split())] for line in labels.read_text().splitlines()]
    return settings, found


def test_yolo_boxes_and_polygons():
    settings, found = yolo_labels(mmil.export(store_of(), "y", format="yolo"))
    assert settings["names"] == dict(enumerate(CLASSES))
    assert found[Path("data/b.png").resolve()][1] == []
    expected = [[0, 1 / 4, 1 / 2, 1 / 2, 3 / 4], [1, 2 / 3, 1 / 2, 2 / 3, 1]]
    np.testing.assert_allclose(found[Path("data/x/a.png").resolve()][1], expected, atol=1e-6)
    _, found = yolo_labels(mmil.export("p.h5", "y", format="yolo", polygons=True, least_score=0))
    for line, mask in zip(found[Path("data/x/a.png").resolve()][1], pixels(), strict=True):
        np.testing.assert_array_equal(filled(line[1:]), mask)


def test_yolo_keeps_awkward_files_apart_and_bags_together():
    Path("data").mkdir()
    Image.new("RGB", (60, 40)).save("data/long.jpg")
    Path("data/long.jpg").write_bytes(Path("data/long.jpg").read_bytes() + b"trailer")
    Image.fromarray(np.arange(2400, dtype=np.uint16).reshape(40, 60)).save("data/deep.png")
    linked = ["a.png", "a.jpg", "images/a.png", ".hidden/a.png", "../up.png", "c.d.png", "e.png"]
    names = [*linked, "long.jpg", "deep.png", "f.gif"]
    things = {name: [(0, 0.5, (0, 0, 6 * (i + 1), 40), 1, FULL)] for i, name in enumerate(names)}
    store = store_of(things, bags=[names[i : i + 2] for i in range(0, 10, 2)])
    found = yolo_labels(mmil.export(store, "y", format="yolo"))[1]
    by_width = {round(10 * lines[0][3]): (file, part) for file, (part, lines) in found.items()}
    files, parts = zip(*(by_width[i + 1] for i in range(10)), strict=True)
    assert files[:7] == tuple(Path("data", name).resolve() for name in linked)
    assert all(file.is_relative_to(Path("y").absolute()) and file.suffix == ".png" for file in files[7:])
    assert np.ptp(Image.open(files[8])) == 255
    assert parts[::2] == parts[1::2]
    assert parts.count("val") == 2
    split = write_csv("s.csv", ("name", "split"), ("bag0", "test"), ("bag1", "train"))
    found = yolo_labels(mmil.export(store, "y", format="yolo", split=split))[1]
    assert [found[file][0] for file in files[:4]] == ["val", "val", "train", "train"]
    assert len(found) == 4


@pytest.mark.parametrize("tag", ["RectangleLabels", "PolygonLabels"])
def test_label_studios_tasks_fit_its_config(tag):
    store = store_of({"x/a #1&.png": OBJECTS, "b.png": []})
    mmil.export(store, "l", format="label-studio", polygons=tag == "PolygonLabels")
    config, (task, empty) = ElementTree.parse("l/config.xml"), load("l/tasks.json")
    assert [label.get("value") for label in config.find(tag)] == CLASSES
    address = task["data"][config.find("Image").get("value").lstrip("$")]
    assert address == "/data/local-files/?d=data/x/a%20%231%26.png"
    assert Path(unquote(address.partition("=")[2])).is_file()
    assert empty["predictions"][0]["result"] == []
    regions = task["predictions"][0]["result"]
    for region, name, mask in zip(regions, CLASSES, pixels(), strict=False):
        assert (region["from_name"], region["to_name"]) == (
            config.find(tag).get("name"),
            config.find(tag).get("toName"),
        )
        assert (region["type"], region["value"][tag.lower()]) == (tag.lower(), [name])
        if tag == "PolygonLabels":
            np.testing.assert_array_equal(filled(np.divide(region["value"]["points"], 100)), mask)
    assert len({region["id"] for region in regions}) == 2
    if tag == "RectangleLabels":
        assert [regions[0]["value"][key] for key in ("x", "y", "width", "height")] == [0, 12.5, 50, 75]
    mmil.export(store, "l", format="label-studio", image_url="s3://bucket/photos")
    assert load("l/tasks.json")[1]["data"]["image"] == "s3://bucket/photos/b.png"


def test_megadetector_has_fractions_and_lists_failures():
    found = load(mmil.export(store_of(), "m.json", format="megadetector"))
    assert found["info"]["format_version"] == "1.4"
    assert found["detection_categories"] == {"1": "no", "2": CLASSES[1]}
    detections = [
        {"category": "1", "conf": 0.9, "bbox": [0, 0.125, 0.5, 0.75]},
        {"category": "2", "conf": 0.6, "bbox": [0.333333, 0, 0.666667, 1]},
    ]
    assert found["images"] == [
        {"file": "x/a.png", "detections": detections},
        {"file": "b.png", "detections": []},
        {"file": "bad.jpg", "failure": "cut short", "detections": None},
    ]


def test_overlays_show_masks_where_they_lie():
    mmil.export(store_of(), "o", format="overlays")
    assert Image.open("o/x/a.png.jpg").size == (640, 427)
    mmil.export("p.h5", "o", format="overlays", side=600)
    tint = np.abs(np.asarray(Image.open("o/x/a.png.jpg"), int) - 128).max(axis=2)
    assert min(tint[200, 50], tint[100, 550]) > 15  # the ring, and the far piece
    assert max(tint[200, 150], tint[100, 400], tint[320, 500]) < 5  # the hole, the gap, and the doubted object
    assert min(tint[200, 0], tint[160, 99]) > 80  # the box, and the hole's edge
