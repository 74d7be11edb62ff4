import json
import shutil
from pathlib import Path

import pytest
from helpers import arrays, class_folders, cli, picture, read_csv, stamp, write_csv

import mmil
from mmil.errors import InputError
from mmil.models.mil_network.model import MilNetwork
from mmil.sources.selection import GivenBox
from mmil.stores.reading import Store

HEADER = "name", "image", "digest", "action", "label", "x0", "y0", "x1", "y1"


def bags_of(store):
    rows = list(mmil.dump(store, table="bags"))
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[1:]}


def labels_of(store):
    return {name: bag["label"] for name, bag in bags_of(store).items()}


def test_the_loop_relabels_by_digest_and_keeps_features_split_and_files(tmp_path):
    names = [f"{kind}/{i}.png" for kind in ("bars", "dots") for i in range(8)]
    class_folders(tmp_path, classes=("bars", "dots"))
    shutil.copy("bars/0.png", "copy.png")
    rows = [(name, "" if name[-5] in "67" else name[:4]) for name in names]
    table = write_csv(tmp_path / "labels.csv", ("path", "label"), *rows, ("copy.png", ""))
    options = ["-o", "out", "--features", "hog", "--clusters", 2, "--test-fraction", 0.3, "--json"]
    mmil.run(table, "out", features="hog", clusters=2, test_fraction=0.3)
    kept = [table, tmp_path / "out/features.h5"]
    before, split, bags = [*map(stamp, kept)], read_csv("out/split.csv"), bags_of("out/features.h5")
    train, test = ([row["name"] for row in split if row["split"] == part][-1] for part in ("train", "test"))
    edits = {train: "bars", test: "bars", "dots/6.png": "dots", "bars/0.png": "bars"}
    rows = [(f"moved/{name}", "", bags[name]["digest"], "changed", label) for name, label in edits.items()]
    done = cli("run", table, *options, "--corrections", write_csv("c.csv", HEADER, *rows))
    assert "2 labels changed, 2 added, 1 confirmed" in done.stderr
    assert ([*map(stamp, kept)], read_csv("out/split.csv")) == (before, split)
    assert labels_of("out/predictions.h5") == labels_of("out/features.h5") | edits | {"copy.png": "bars"}
    figures = json.loads(done.stdout)
    assert (figures["edited"], figures["bags"], figures["seen"]) == (1, 4, 0)
    for fit in ("codebook", "model"):
        assert bags["dots/6.png"]["digest"] in arrays(f"out/{fit}.h5")["seen/digest"]
    for scored in ("out/features.h5", table):  # the model carries its corrections
        assert mmil.evaluate(scored, model="out/model.h5")["confusion"] == figures["confusion"]
    assert "1 test label edited after seeing predictions" in cli("evaluate", "out/predictions.h5").stdout
    assert "edited" not in mmil.run(table, "out", features="hog", clusters=2, test_fraction=0.3)
    assert labels_of("out/predictions.h5") == labels_of("out/features.h5")


def test_an_added_label_of_a_test_images_copy_does_not_train(tmp_path):
    rows = [
        (picture(f"{i}.png", [kind], i), kind, "test" if i < 2 else "train")
        for i, kind in enumerate(["bars", "dots"] * 4)
    ]
    shutil.copy("0.png", "copy.png")
    table = write_csv("t.csv", ("path", "label", "split"), *rows, ("copy.png", "", ""), (picture("new.png"), "", ""))
    corrections = write_csv("c.csv", ("name", "label"), ("copy.png", "bars"), ("new.png", "dots"), ("3.png", ""))
    features = mmil.extract(table, "f.h5", features="hog")
    model = mmil.train_classifier(features, "m.h5", classifier="svm", corrections=corrections)
    assert mmil.info(model)["recipe"]["train-classifier"]["bags"] == 7
    assert mmil.evaluate(features, model=model)["bags"] == 2


def test_labels_are_whole_sets_and_may_be_withdrawn_empty_or_new(regional):
    rows = [("0", "dots"), ("0", "Bars"), ("1", "(none)"), ("2", ""), ("3", "bars;rings"), ("40", "rings"), ("41", "")]
    write_csv("c.csv", ("name", "action", "label"), *((f"JPEGImages/{i}.png", "changed", label) for i, label in rows))
    mmil.train_classifier(regional / "features.h5", "m.h5", corrections="c.csv", labels_only=True, epochs=1)
    found = arrays(mmil.predict(regional / "features.h5", "p.h5", model="m.h5"))
    labels = dict(zip(found["bags/name"], found["bags/labels"].tolist(), strict=True))
    assert found["classes"].tolist() == ["bars", "dots", "rings"]
    expected = [[1, 1, -1], [-1, -1, -1], [0, 0, 0], [1, -1, 1], [-1, 1, -1]]
    assert [labels[f"JPEGImages/{i}.png"] for i in range(5)] == expected
    assert mmil.evaluate("p.h5")["edited"] == 2
    assert mmil.evaluate(regional / "predictions.h5", corrections="c.csv")["edited"] == 2


def test_cross_validation_scores_by_the_corrected_labels(vector_bags):
    write_csv("c.csv", ("name", "label"), ("0", "1.0"))
    result = mmil.cross_validate(vector_bags, folds=2, classifier="svm", corrections="c.csv", predictions="p.h5")
    assert (result["edited"], labels_of("p.h5")["0"]) == (1, "1")
    with Store(Path("p.h5")) as store:
        assert len(store.header.history.corrections) == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("a.png", "", "f" * 32, "changed", "bars"), "none of its images"),
        (("", "", "", "changed", "bars"), "line 2: names no image"),
        (("a.png", "", "", "accepted", "bars"), "without a box is one of confirmed, changed"),
        (("a.png", "", "", "changed", "bars", 1, 1, 5, 5), "with a box is one of accepted"),
        (("a.png", "", "", "redrawn", "", 1, 1, 5, 5), "the box has no label"),
        (("a.png", "", "", "redrawn", "bars", 5, 1, 5, 5), "the box is empty"),
        (("a.png", "", "", "", ""), "no row has a label"),
    ],
)
def test_a_table_that_cannot_be_applied_is_refused(regional, row, cause):
    with pytest.raises(InputError, match=cause):
        mmil.train_classifier(regional / "features.h5", "m.h5", corrections=write_csv("c.csv", HEADER, row))


class _HandedOverError(Exception):
    pass


@pytest.fixture
def boxes_given(regional, monkeypatch):
    """Calls train-classifier as far as the fit, and gives the boxes that it was handed, by image, and its recipe."""

    def fit(training, header, *_):
        boxes = {training.catalog.names[place][11:]: its for place, its in training.boxes.items()}
        raise _HandedOverError(boxes, header.recipe["train-classifier"])

    def call(**options):
        with pytest.raises(_HandedOverError) as caught:
            mmil.train_classifier(regional / "features.h5", "m.h5", **options)
        return caught.value.args

    monkeypatch.setattr(MilNetwork, "fit", fit)
    return call


def test_only_training_images_hand_over_their_boxes(regional, boxes_given):
    rows = [("0.png", "bars", -3, 2, 30, 400), ("0.png", "dots", 1, 1, 9, 9), ("40.png", "dots", 1, 1, 9, 9)]
    boxes, recipe = boxes_given(true_boxes=write_csv("b.csv", ("image", "label", *HEADER[5:]), *rows))
    assert boxes == {"0.png": [GivenBox(0, 0, (0, 2, 30, 112), False, False, True)]}
    assert recipe["true_boxes"] | {"digest": ""} == {"images": 1, "boxes": 1, "rejected": 0, "digest": ""}
    assert boxes_given(true_boxes=write_csv("b.csv", ("image", "label", *HEADER[5:]), rows[0]))[1] == recipe
    assert boxes_given(true_boxes=write_csv("b.csv", ("image", "label", *HEADER[5:]), (*rows[0][:5], 50)))[1] != recipe
    assert sorted(boxes_given(true_boxes=regional / "data")[0]) == sorted(f"{i}.png" for i in range(36))
    assert boxes_given()[0] == {}
    with pytest.raises(InputError, match="no box to learn from; left out 1 on images that do not train"):
        boxes_given(true_boxes=write_csv("b.csv", ("image", "label", *HEADER[5:]), rows[2]))


def test_boxes_come_from_coco_yolo_and_corrections(regional, boxes_given, tmp_path):
    annotation = {"image_id": 1, "category_id": 5, "bbox": [28, 14, 56, 28]}
    coco = {"images": [{"id": 1, "file_name": "1.png"}], "categories": [{"id": 5, "name": "dots"}]}
    (tmp_path / "coco.json").write_text(json.dumps(coco | {"annotations": [annotation]}))
    for folder in ("images", "labels"):
        (tmp_path / "yolo" / folder).mkdir(parents=True)
    shutil.copy(regional / "data/JPEGImages/1.png", "yolo/images")
    (tmp_path / "yolo/labels/1.txt").write_text("0 0.5 0.25 0.5 0.25\n")
    (tmp_path / "yolo/classes.txt").write_text("dots\n")
    box = GivenBox(0, 1, (28, 14, 84, 42), False, False, True)
    for source in ("coco.json", "yolo"):
        assert boxes_given(true_boxes=source)[0] == {"1.png": [box]}
    shutil.rmtree("yolo/images")
    for source in ("yolo", "yolo/labels"):
        assert boxes_given(true_boxes=source)[0] == {"1.png": [box]}
    digest = bags_of(regional / "features.h5")["JPEGImages/1.png"]["digest"]
    rows = [("x", "x", digest, "accepted", "dots", *box.box), ("x", "x", digest, "rejected", "bars", 1, 2, 3, 4)]
    table = write_csv("c.csv", HEADER, *rows)
    expected = {"1.png": [box._replace(complete=False), GivenBox(0, 0, (1, 2, 3, 4), True, False, False)]}
    for options in ({"true_boxes": table}, {"corrections": table}, {"true_boxes": table, "corrections": table}):
        assert boxes_given(**options)[0] == expected
    assert boxes_given(corrections=table, labels_only=True)[0] == {}


@pytest.mark.parametrize("options", [{"classifier": "svm"}, {"labels_only": True}, {"features": "hog"}], ids=str)
def test_a_model_that_cannot_use_boxes_refuses_them_before_any_work(regional, options, tmp_path):
    with pytest.raises(InputError, match="--true-boxes needs the network"):
        mmil.run(regional / "data", "out", true_boxes=regional / "data", **options)
    assert not [*tmp_path.glob("out/*.h5")]
