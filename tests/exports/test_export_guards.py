"""What `export` refuses, and what it never loses."""

import json
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import cli
from made_up import FULL, OBJECTS, store_of
from PIL import Image

import mmil
from mmil.exports import masks


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "voc"}, "one of masks, coco"),
        ({"format": "coco", "polygons": True}, "--polygons has no effect on --format coco"),
        ({"format": "geojson", "least_score": 0}, "--least-score has no effect"),
        ({"format": "masks", "least_score": 50}, "at most 1"),
        ({"format": "geojson"}, "holds no tiles"),
        ({"format": "coco-results"}, "came from no COCO file"),
        ({"format": "coco", "out": "p.h5"}, "is an input"),
        ({"format": "coco", "out": "mine.json"}, "another kind"),
        ({"format": "coco", "out": "data/x"}, "not a plain file"),
        ({"format": "masks", "out": "mine.json"}, "is a file"),
        ({"format": "masks", "out": "mine.json/m"}, "is a file"),
        ({"format": "masks", "out": "data"}, "holds an input"),
        ({"format": "masks", "out": "data/x"}, "another kind"),
        ({"format": "masks", "out": "."}, "current folder"),
        ({"format": "overlays", "root": "elsewhere"}, "none of 2 images can be read"),
    ],
)
def test_a_refusal_changes_nothing(options, message):
    store_of(), Path("mine.json").write_text('{"info": {"description": "mine"}}')
    before, names = contents("."), sorted(os.listdir())
    with pytest.raises(mmil.InputError, match=message):
        mmil.export("p.h5", **{"out": "out"} | options)
    assert (contents("."), sorted(os.listdir())) == (before, names)


def test_a_folder_is_replaced_only_while_it_is_as_it_was_written():
    Path("y").mkdir()
    mmil.export(store_of(), "y", format="yolo")
    Path("y/labels/train.cache").write_text("left by training")
    mmil.export("p.h5", "y", format="yolo", polygons=True)
    assert "another kind" in cli("export", "p.h5", "--format", "masks", "-o", "y", status=2).stderr
    next(Path("y").rglob("b.txt")).write_text("0 0.5 0.5 1 1\n")
    with pytest.raises(mmil.InputError, match="changed or added"):
        mmil.export("p.h5", "y", format="yolo")
    assert len(contents("data")) == 2  # deleting the links left their images


def test_an_interrupted_export_leaves_the_old_one(monkeypatch):
    before = contents(mmil.export(store_of(), "m", format="masks"))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(masks, "stretch_mask", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mmil.export("p.h5", "m", format="masks", least_score=0)
    assert contents("m") == before
    assert sorted(os.listdir()) == ["data", "m", "p.h5"]


@pytest.mark.parametrize("format", ["masks", "overlays", "yolo"])
def test_paths_that_leave_the_root_stay_inside_the_export(format, tmp_path):
    store_of(dict.fromkeys(("x.png", "../x.png", str(tmp_path / "far/x.png")), OBJECTS))
    before = contents(".")
    mmil.export("p.h5", "a/b/out", format=format)
    assert {path: data for path, data in contents(".").items() if not path.is_relative_to("a/b/out")} == before
    assert len(list(Path("a").rglob("x.png*"))) == 3


def test_names_that_collide_and_too_many_classes_are_refused():
    with pytest.raises(mmil.InputError, match="two exported files"):
        mmil.export(store_of({"../x.png": [], "_parent/x.png": []}), "m", format="masks")
    with pytest.raises(mmil.InputError, match="a palette holds 255"):
        mmil.export(store_of(path="q.h5", classes=[*map(str, range(256))]), "m", format="masks")
    with pytest.raises(mmil.InputError, match="XML cannot hold"):
        mmil.export(store_of(path="r.h5", classes=["a", "b\x01"]), "m", format="label-studio")


def test_moved_and_changed_images():
    store_of(), shutil.move("data", "moved"), Image.new("L", (9, 9)).save("moved/b.png")
    said = cli("export", "p.h5", "--format", "overlays", "--root", "moved", "-o", "o").stderr
    assert "skipped b.png: changed" in said
    assert "for 1 image; skipped 2 files" in said
    assert [*Path("o").rglob("*.jpg")] == [Path("o/x/a.png.jpg")]


def test_an_image_in_two_bags_is_written_once():
    store = store_of({"a.png": OBJECTS[:1], "b.png": OBJECTS[1:]}, bags=[["a.png", "b.png"], ["b.png"]])
    images = json.loads(mmil.export(store, "m.json", format="megadetector").read_text())["images"]
    assert [[each["conf"] for each in image["detections"]] for image in images[:-1]] == [[0.6], [0.9, 0.9]]


def test_memory_does_not_grow_with_the_objects():
    def peak(images):
        store = store_of({f"{i}.png": [(0, 0.5, (0, 0, 9, 9), 1, FULL)] * 100 for i in range(images)}, f"{images}.h5")
        tracemalloc.start()
        mmil.export(store, f"{images}.json", format="megadetector")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert np.diff([peak(20), peak(80)]) < 6000 * 100  # the store's bounded cache of rows; as dicts, 400 bytes each
