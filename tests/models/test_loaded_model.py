"""`mmil.load` and `model.predict`, against the command."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, read_csv, rows_by_bag, write_csv, write_vectors
from PIL import Image

import mmil
from mmil.geometry.boxes import iou
from mmil.models import kinds

ARCHIVE = Path(__file__).parents[1] / "archive/format-1"


def scores_of(row):
    return {name[6:]: float(value) for name, value in row.items() if name.startswith("score:")}


@pytest.mark.parametrize("fixture", ["chain", "regional"])
def test_paths_images_and_arrays_give_what_the_command_writes(fixture, request):
    folder = request.getfixturevalue(fixture)
    path = sorted((folder / "data").rglob("2.png"))[0]
    mmil.predict(write_csv("t.csv", ["path"], [path]), "p.csv", model=folder / "model.h5", boxes="b.csv")
    (row,), boxes = read_csv("p.csv"), {row["class"]: row for row in read_csv("b.csv")}
    with Image.open(path) as image:
        results = mmil.load(folder / "model.h5").predict([path, str(path), image, np.asarray(image.convert("RGB"))])
    for result in results:
        assert result.labels == row["label"].split(";")
        assert result.scores == pytest.approx(scores_of(row), abs=2e-3)
        assert sorted({found.label for found in result.objects}) == result.labels
    _, *stored = mmil.dump(mmil.predict("t.csv", "p.h5", model=folder / "model.h5"), table="objects")
    assert [(found.label, *found.box) for found in results[0].objects] == [(row[2], *row[4:8]) for row in stored]
    best = results[0].objects[0]
    box = tuple(int(boxes[best.label][name]) for name in ("x0", "y0", "x1", "y1"))
    # A codebook's best box is its map's best piece, which may be cut into several objects.
    assert best.box == box if fixture == "regional" else iou(np.array([best.box]), np.array([box])) > 0.5
    for found in results[0].objects:
        x0, y0, x1, y1 = found.box
        heat = results[0].heat_map(found.label)
        assert heat.shape == found.mask.shape == image.size[::-1]
        assert found.mask.sum() == found.mask[y0:y1, x0:x1].sum() > 0
        assert heat[found.mask].mean() > heat.mean()
        assert 0 <= found.score <= heat.max() == 1


def test_threads_share_one_backbone_and_leave_the_host_as_it_was(regional, monkeypatch):
    import torch

    from mmil.features.backbones.backbone import Backbone

    loads, create = [], Backbone.__init__
    monkeypatch.setattr(Backbone, "__init__", lambda *given, **named: loads.append(1) or create(*given, **named))
    model, paths = mmil.load(regional / "model.h5"), sorted((regional / "data/JPEGImages").iterdir())[:8]
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        before = 3, pytest.approx(sys.getswitchinterval()), Image.MAX_IMAGE_PIXELS
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda path: model.predict([path])[0].scores, paths))
        assert together == [result.scores for result in model.predict(paths)]
        assert together[0] == model.predict(paths[:1])[0].scores
        assert (torch.get_num_threads(), sys.getswitchinterval(), Image.MAX_IMAGE_PIXELS) == before
    finally:
        torch.set_num_threads(threads)
    assert loads == [1]


def test_bad_inputs_are_named(chain):
    model, good = mmil.load(chain / "model.h5"), chain / "data/bars/0.png"
    Path("text.png").write_text("no image")
    for inputs, message in (
        ([good, "gone.png"], "gone.png: no such file"),
        (["text.png"], "text.png: "),
        ([good, np.zeros(5)], "input 1: "),
        ([None], "input 0: "),
        ([np.zeros((0, 4, 3), np.uint8)], "input 0: "),
        (good, "takes a list"),
        (np.zeros((60, 60, 3), np.uint8), "takes a list"),
    ):
        with pytest.raises(mmil.InputError, match=message):
            model.predict(inputs)
    with pytest.raises(mmil.InputError, match="cats is none of the model's classes"):
        model.predict([good])[0].heat_map("cats")
    with pytest.raises(mmil.InputError, match="holds features"):
        mmil.load(chain / "features.h5")
    assert model.predict([]) == []


@pytest.mark.parametrize("classifier", kinds.CLASSIFIERS)
def test_every_kind_takes_imported_bags_and_saves_itself(classifier, vector_bags):
    model = mmil.load(mmil.train_classifier(vector_bags, "m.h5", classifier=classifier, negative_label="0"))
    bags, rows = list(rows_by_bag(vector_bags).values()), read_csv(mmil.predict(vector_bags, "p.csv", model="m.h5"))
    results = model.predict(bags)
    assert [result.labels for result in results] == [[row["label"]] for row in rows]
    assert {row["label"] for row in rows} == {"0", "1"}
    assert [result.scores for result in results] == [pytest.approx(scores_of(row)) for row in rows]
    if classifier != "svm":
        assert results[1].heat_map("1").shape == (len(bags[1]),)
    for bad in (np.zeros((3, 5)), np.zeros((0, 6)), np.full((1, 6), np.nan), "a.png"):
        with pytest.raises(mmil.InputError, match=r"^(input 0|a.png): "):
            model.predict([bad])
    model.save("copy.h5")
    assert_same_arrays("copy.h5", "m.h5")
    assert model.describe()["class"] == ["1"]


def test_a_joint_model_takes_captions(regional, tiny_backbone):
    paths = [regional / f"data/JPEGImages/{i}.png" for i in range(18) if i % 3 < 2]
    captions = ["A tomato on a wall", "A leaf"] * 6
    table = write_csv("t.csv", ("path", "label", "caption"), *zip(paths, ["bars", "dots"] * 6, captions, strict=True))
    features = mmil.extract(table, "f.h5", features=tiny_backbone, size=56)
    keywords = mmil.crawl_keywords(features, "k.h5", word_vectors=write_vectors("v.txt"))
    model = mmil.load(mmil.train_classifier([features, keywords], "m.h5", epochs=2))
    row = read_csv(mmil.predict([features, keywords], "p.csv", model="m.h5"))[0]
    assert model.predict(paths[:1], captions=captions[:1])[0].scores == pytest.approx(scores_of(row))
    assert model.predict(paths[:1])[0].scores == model.predict(paths[:1], captions=[""])[0].scores


def test_a_model_of_the_first_release_scores_as_it_did():
    row = read_csv(ARCHIVE / "svm.csv")[0]
    (result,) = mmil.load(ARCHIVE / "svm.h5").predict([ARCHIVE / row["name"]])
    assert result.scores == pytest.approx(scores_of(row), abs=0.01)


def test_a_run_leaves_every_bag_s_prediction_from_a_fit_that_did_not_see_it(regional):
    store = arrays(regional / "predictions.h5")
    assert store["bags/held_out"].tolist() == [split == "train" for split in store["bags/split"]]
    assert len(store["bags/name"]) == 48
