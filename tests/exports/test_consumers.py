"""Ultralytics, Label Studio, MegaDetector and a GeoJSON library read the exports."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import write_csv
from made_up import CLASSES, store_of

import mmil

CONSUMERS = Path(sys.prefix, "consumers")


def slides():
    Path("slides").mkdir()
    for i in range(6):
        with h5py.File(f"slides/s{i}.h5", "w") as file:
            file["features"] = np.random.default_rng(i).normal(size=(3, 4)).astype(np.float32)
            file["coords"] = [[0, 0], [256, 0], [0, 256]]
    labels = write_csv("labels.csv", ("slide_id", "label"), *((f"s{i}", "ab"[i % 2]) for i in range(6)))
    features = mmil.import_("slides", "f.h5", labels=labels)
    return mmil.predict(features, "tiles.h5", model=mmil.train_classifier(features, "m.h5", epochs=1))


@pytest.mark.skipif(not CONSUMERS.is_dir(), reason="`scripts/setup test` installs the consumers")
def test_consumers_read_what_was_exported():
    store = store_of()
    for name in ("yolo", "label-studio"):
        mmil.export(store, name, format=name)
        mmil.export(store, f"{name}-polygons", format=name, polygons=True)
    mmil.export(store, "megadetector.json", format="megadetector")
    mmil.export(slides(), "geojson", format="geojson")
    # Ultralytics would otherwise look for the internet, and fetch its fonts.
    Path("Ultralytics").mkdir()
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        Path("Ultralytics", font).touch()
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": os.getcwd()}
    environment = os.environ | offline | {"PYTHONPATH": str(CONSUMERS)}
    subprocess.run([sys.executable, Path(__file__).with_name("consumers.py")], env=environment, check=True)
    read = json.loads(Path("read.json").read_text())
    for found, outlines in zip(read["yolo"], (0, 2), strict=True):
        assert (found["names"], found["images"]["b.png"], found["images"]["a.png"][1]) == (CLASSES, [[], 0], outlines)
        expected = [[0, 1 / 4, 1 / 2, 1 / 2, 3 / 4], [1, 2 / 3, 1 / 2, 2 / 3, 1]]
        np.testing.assert_allclose(found["images"]["a.png"][0], expected, atol=1e-5)
    assert read["label-studio"] == [[[True, True]] * 2] * 2
    assert read["megadetector"]["errors"] == read["megadetector"]["warnings"] == []
    assert read["megadetector"]["detection_category_id_to_count"] == {"1": 1, "2": 1}
    assert read["geojson"] == ["FeatureCollection", True, 3]
