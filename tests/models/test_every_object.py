"""Every object with its mask, from labels or captions alone; and the label of bags that hold none."""

import numpy as np
import pytest
from helpers import SHAPES, arrays, photo, read_csv, write_csv, write_vectors
from PIL import Image

import mmil
from mmil.objects import detector_training

KINDS = [["bars"], ["dots"], []]


def mask_of(boxes):
    mask = np.zeros((112, 112), bool)
    for x0, y0, x1, y1 in boxes:
        mask[y0:y1, x0:x1] = True
    return mask


def two_apart(path, name, seed):
    """An image with two objects of one class. Returns their boxes."""
    photo(path, [], seed)
    image, boxes = Image.open(path), [(6, 8, 42, 44), (66, 64, 106, 104)]
    for box in boxes:
        image.paste(SHAPES[name], box)
    image.save(path)
    return boxes


def assert_finds(objects, label, boxes):
    assert [found.label for found in objects] == [label] * len(boxes)
    for found, box in zip(sorted(objects, key=lambda found: found.box), boxes, strict=True):
        assert (found.mask & mask_of([box])).sum() > 0.7 * (found.mask | mask_of([box])).sum()


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, tiny_backbone):
    """A folder with bars, dots and empty images; their features and a model; and the truth, which neither has seen."""
    folder, rows, boxes = tmp_path_factory.mktemp("scenes"), [], []
    (folder / "drawn").mkdir()
    for i in range(36):
        names = KINDS[i % 3]
        its = photo(folder / f"data/{i}.png", names, [3, i])
        rows.append((f"{i}.png", "".join(names) or "empty", "train" if i < 27 else "test"))
        boxes += [(f"{i}.png", *names, *box) for box in its]
        Image.fromarray(mask_of(its)).save(folder / f"drawn/{i}.png")
    write_csv(folder / "true.csv", ("image", "label", "x0", "y0", "x1", "y1"), *boxes)
    table = write_csv(folder / "data/t.csv", ("path", "label", "split"), *rows)
    mmil.extract(table, folder / "f.h5", features=tiny_backbone, size=112)
    mmil.train_classifier(folder / "f.h5", folder / "m.h5", negative_label="empty")
    return folder


def test_two_objects_of_a_class_are_both_found_and_none_in_an_empty_image(scenes):
    boxes, _ = two_apart("two.png", "bars", 0), photo("none.png", [], 1)
    two, none = mmil.load(scenes / "m.h5").predict(["two.png", "none.png"])
    assert_finds(two.objects, "bars", boxes)
    assert (two.labels, none.labels, none.objects) == (["bars"], ["empty"], [])


def test_true_boxes_train_a_detector_that_python_and_the_store_agree_on(scenes, monkeypatch):
    monkeypatch.setattr(detector_training, "_MOST_STEPS", 100)
    mmil.train_classifier(scenes / "f.h5", "m.h5", negative_label="empty", true_boxes=scenes / "true.csv")
    assert "detector/filters" in arrays("m.h5")
    boxes = two_apart("new/two.png", "bars", 0)
    (two,) = mmil.load("m.h5").predict(["new/two.png"])
    assert_finds(two.objects, "bars", boxes)
    _, *rows = mmil.dump(mmil.predict("new", "p.h5", model="m.h5"), table="objects")
    assert [row[2:9] for row in rows] == [(o.label, pytest.approx(o.score), *o.box, o.mask.sum()) for o in two.objects]


def test_in_a_bag_of_several_images_each_object_is_in_its_own(scenes, tmp_path):
    photo("burst/a.png", [], 0)
    truth = {"a.png": [], "b.png": two_apart("burst/b.png", "dots", 1), "c.png": photo("burst/c.png", ["dots"], 2)}
    table = write_csv("burst/t.csv", ("path", "bag"), *((name, "burst") for name in truth))
    predictions = mmil.predict(table, "p.h5", model=scenes / "m.h5")
    _, *rows = mmil.dump(predictions, table="objects")
    assert sorted(row[1:3] for row in rows) == [("b.png", "dots"), ("b.png", "dots"), ("c.png", "dots")]
    mmil.export(predictions, "masks", format="masks")
    for name, boxes in truth.items():
        found, true = np.asarray(Image.open(f"masks/{name}.png")) == 2, mask_of(boxes)
        assert (found & true).sum() >= 0.7 * (found | true).sum()


def test_a_tagger_finds_every_object_of_a_noun(tiny_backbone):
    for i in range(36):
        photo(f"data/{i}.png", KINDS[i % 3], [3, i])
    captions = [(f"{i}.png", ["A tomato", "A berry", "A view"][i % 3]) for i in range(36)]
    features = mmil.extract(
        write_csv("data/t.csv", ("path", "caption"), *captions), "f.h5", features=tiny_backbone, size=112
    )
    keywords = mmil.crawl_keywords(features, "k.h5", word_vectors=write_vectors("v.txt"))
    mmil.pair_regions(features, keywords, "pairs.h5", save_model="tagger.h5")
    boxes, _ = two_apart("two.png", "bars", 0), photo("none.png", [], 1)
    two, none = mmil.load("tagger.h5").predict(["two.png", "none.png"])
    assert_finds(two.objects, "tomato", boxes)
    new = mmil.extract(write_csv("n.csv", ("path", "caption"), ("two.png", "Tomatoes")), "n.h5", like="tagger.h5")
    words = mmil.crawl_keywords(new, "w.h5", word_vectors="v.txt")
    pairs = mmil.pair_regions(new, words, "p.h5", model="tagger.h5")
    exported = mmil.dump(pairs, format="coco")["annotations"]
    assert sorted((*each["bbox"][:2], each["area"]) for each in exported) == sorted(
        (*each.box[:2], each.mask.sum()) for each in two.objects
    )
    assert none.objects == []


def test_truth_that_comes_later_scores_a_model_and_its_predictions_alike(scenes, tmp_path):
    predictions = mmil.predict(scenes / "f.h5", "p.h5", model=scenes / "m.h5")
    assert {"corloc", "detection_map", "dice"}.isdisjoint(mmil.evaluate(predictions))
    truth = {"truth": scenes / "true.csv", "truth_masks": scenes / "drawn"}
    figures = mmil.evaluate(predictions, **truth)
    assert (figures["bags"], figures["corloc"], figures["detection_map"]) == (9, 1, 1)
    assert figures["dice"] > 0.85
    assert mmil.evaluate(scenes / "f.h5", model=scenes / "m.h5", **truth) == figures
    assert mmil.evaluate(predictions, truth_masks=scenes / "drawn")["dice"] == figures["dice"]

    header, *rows = (row.split(",") for row in (scenes / "true.csv").read_text().split())
    corners = write_csv("corners.csv", header, *((*row[:2], 0, 0, 5, 5) for row in rows))
    assert mmil.evaluate(predictions, truth=corners)["detection_map"] == 0
    with pytest.raises(mmil.InputError, match="no such folder of masks"):
        mmil.evaluate(predictions, truth_masks="absent")


@pytest.mark.parametrize("classifier", ["network", "svm"])
@pytest.mark.parametrize("classes", [["a", "m", "z"], ["m", "z"]])
def test_naming_the_negative_label_changes_no_label(classifier, classes):
    rng, rows = np.random.default_rng(0), []
    for bag in range(90):  # the classes overlap, so that many bags lie near a border
        c = min(bag % 4, len(classes) - 1)
        rows += [(classes[c], bag, *x) for x in rng.normal(size=(4, 5)) + 0.7 * np.eye(5)[c]]
    features = mmil.import_(write_csv("bags.csv", *rows), "f.h5")

    def labels(**options):
        model = mmil.train_classifier(features, "m.h5", classifier=classifier, **options)
        return [row["label"] for row in read_csv(mmil.predict(features, "p.csv", model=model))]

    plain = labels()
    assert {*plain} == {*classes}
    assert labels(negative_label="m") == plain
