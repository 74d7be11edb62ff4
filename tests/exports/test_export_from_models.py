"""`export` at the end of real chains."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, cli, read_csv, write_csv
from PIL import Image
from pycocotools.coco import COCO

import mmil


def test_a_coco_files_ids_come_through_even_if_it_has_no_annotations(regional):
    images = [{"id": 500 - i, "file_name": str(regional / f"data/JPEGImages/{i}.png")} for i in range(3)]
    categories = [{"id": 18, "name": "dots"}, {"id": 7, "name": "bars"}]
    Path("mine.json").write_text(json.dumps({"images": images, "categories": categories, "annotations": []}))
    mmil.export(mmil.predict("mine.json", "p.h5", model=regional / "model.h5"), "r.json", format="coco-results")
    found = {(each["image_id"], each["category_id"]) for each in COCO("mine.json").loadRes("r.json").anns.values()}
    assert found == {(500, 7), (499, 18), (498, 7), (498, 18)}


def test_overlays_glow_where_the_object_is(regional):
    store = mmil.predict(regional / "features.h5", "p.h5", model=regional / "model.h5")
    stored = arrays(store)
    x0, y0, x1, y1 = stored["truth/boxes"][0] * 32 // 112
    heat = stored["images/heat"][0]
    assert heat[y0:y1, x0:x1].mean() > 2 * heat.mean() > 0
    mmil.export(store, "hot", format="overlays", side=112)
    mmil.export(store, "plain", format="overlays", side=112, no_heat=True)
    hot, plain = (np.asarray(Image.open(f"{name}/{stored['images/path'][0]}.jpg"), int) for name in ("hot", "plain"))
    assert np.corrcoef((hot - plain)[..., 0].ravel(), np.ravel(Image.fromarray(heat).resize((112, 112))))[0, 1] > 0.5


def test_an_image_in_which_nothing_is_found_keeps_its_best_guess_s_heat_but_its_overlay_has_none(regional):
    strict = mmil.set_thresholds(regional / "model.h5", "strict.h5", thresholds="bars=1,dots=1")
    stored = arrays(store := mmil.predict(regional / "features.h5", "p.h5", model=strict))
    x0, y0, x1, y1 = stored["truth/boxes"][0] * 32 // 112
    assert not stored["objects/believed"].any()
    assert stored["images/heat"][0, y0:y1, x0:x1].mean() > 2 * stored["images/heat"][0].mean() > 0
    mmil.export(store, "hot", format="overlays", side=112)
    mmil.export(store, "plain", format="overlays", side=112, no_heat=True)
    assert len({Path(name, f"{stored['images/path'][0]}.jpg").read_bytes() for name in ("hot", "plain")}) == 1


def test_slides_tiles_with_scores_and_attention():
    rng, corners = np.random.default_rng(0), 256 * np.argwhere(np.ones((4, 3)))
    Path("slides").mkdir()
    for slide in range(25):
        features = rng.normal(size=(12, 6))
        features[5, :2] += 6 * (slide % 2)
        np.savez(f"slides/s{slide}.npz", features=features, **({"coords": corners} if slide < 24 else {}))
    labels = write_csv("l.csv", ("slide_id", "label"), *((f"s{i}", ["normal", "tumour"][i % 2]) for i in range(25)))
    features = mmil.import_("slides", "f.h5", labels=labels, negative_label="normal")
    model = mmil.train_classifier(features, "m.h5")
    store = mmil.predict(features, "p.h5", model=model, instances="i.csv")
    shards = [mmil.predict(features, f"{i}.h5", model=model, shard=f"{i}/2") for i in range(2)]
    assert_same_arrays(mmil.merge(shards, "merged.h5"), store)
    assert "no file for s24" in cli("export", store, "--format", "geojson", "-o", "g").stderr
    collection = json.loads(Path("g/s1.geojson").read_text())
    tiles = collection["features"]
    assert (collection["type"], tiles[0]["properties"]["objectType"]) == ("FeatureCollection", "tile")
    ring = [[256, 512], [512, 512], [512, 768], [256, 768], [256, 512]]
    assert tiles[5]["geometry"] == {"type": "Polygon", "coordinates": [ring]}
    scores, attention = (
        [t["properties"]["measurements"][f"{n}:tumour"] for t in tiles] for n in ("score", "attention")
    )
    table = [float(row["score:tumour"]) for row in read_csv("i.csv") if row["name"] == "s1"]
    assert scores == pytest.approx(table, rel=1e-5)
    assert sum(attention) == pytest.approx(1, abs=1e-4)
    assert np.argmax(scores) == np.argmax(attention) == 5
    mmil.export(store, "g", format="geojson", microns_per_pixel=0.5)
    assert json.loads(Path("g/s1.geojson").read_text())["features"][5]["geometry"]["coordinates"][0][0] == [512, 1024]
    with pytest.raises(mmil.InputError, match="use geojson"):
        mmil.export(store, "c.json", format="coco")


def test_scores_without_objects_are_not_passed_off_as_empty_images(chain):
    store = mmil.predict(chain / "encodings.h5", "p.h5", model=chain / "model.h5")
    with pytest.raises(mmil.InputError, match="no objects"):
        mmil.export(store, "m.json", format="megadetector")


@pytest.mark.parametrize("kind", ["pairs", "regions"])
def test_released_pairs_and_regions(kind):
    archive = Path(__file__).parents[1] / "archive/format-1"
    store, stored = archive / f"{kind}.h5", arrays(archive / f"{kind}.h5")
    found = json.loads(mmil.export(store, "c.json", format="coco").read_text())
    assert found == mmil.dump(store, format="coco")
    names = {each["id"]: each["name"] for each in found["categories"]}
    words = stored.get("instances/word", ["region"] * len(stored["instances/boxes"]))
    expected = [
        (word, [*box[:2], *box[2:] - box[:2]]) for word, box in zip(words, stored["instances/boxes"], strict=True)
    ]
    assert [(names[each["category_id"]], each["bbox"]) for each in found["annotations"]] == expected
    for format in ("yolo", "label-studio"):
        mmil.export(store, format, format=format, root=archive)
    assert sum(len(path.read_text().splitlines()) for path in Path("yolo").rglob("*.txt")) == len(expected)
    with pytest.raises(mmil.InputError, match="no outlines"):
        mmil.export(store, "y", format="yolo", polygons=True)
    with pytest.raises(mmil.InputError, match="needs predictions"):
        mmil.export(store, "m", format="masks")
