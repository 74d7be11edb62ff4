"""The keyword network, the joint network, pairs and the tagger."""

import json
import shutil

import numpy as np
import pytest
from helpers import arrays, cli, photo, read_csv, stamp, write_csv, write_vectors

import mmil
from mmil.data.datasets import read_data
from mmil.geometry.boxes import iou

NOUNS = {"bars": "tomato", "dots": "berry", "lines": "leaf"}


def captioned(folder, count):
    rows = []
    for i in range(count):
        names = [["bars"], ["dots"], ["lines"], ["bars", "dots"]][i % 4]
        photo(folder / f"{i}.png", names, [7, i])
        extra = " in London" * (names == ["dots"]) + " near a hat" * (i % 5 == 0)
        rows.append(
            (f"{i}.png", "A view of a " * (names == ["bars"]) + " and a ".join(NOUNS[n] for n in names) + extra)
        )
    return write_csv(folder / "captions.csv", ("image", "caption"), *rows)


@pytest.fixture(scope="module")
def verbal(regional, tmp_path_factory):
    """A folder with a corpus, the keywords of `regional`'s images, and their keyword and joint models."""
    folder = tmp_path_factory.mktemp("verbal")
    options = {"index": folder / "index.h5", "neighbours": 5, "word_vectors": write_vectors(folder / "v.txt")}
    keywords = mmil.crawl_keywords(regional / "features.h5", folder / "k.h5", source=captioned(folder, 60), **options)
    mmil.train_classifier(keywords, folder / "words.h5")
    mmil.train_classifier([keywords, regional / "features.h5"], folder / "joint.h5")
    (folder / "synonyms.json").write_text(json.dumps({name: [noun] for name, noun in NOUNS.items()}))
    return folder


@pytest.mark.parametrize("pooling", ["max", "avg", "log", "attention", "none"])
def test_both_networks_learn_with_every_pooling(regional, verbal, pooling):
    both = [regional / "features.h5", verbal / "k.h5"]
    for stores, fusion in ((both[1:], None), (both, "pairs"), *[(both, "late")] * (pooling == "none")):
        model = mmil.train_classifier(stores, "m.h5", pooling=pooling, epochs=25, fusion=fusion)
        assert mmil.evaluate(stores, model=model)["map"] > 0.9


@pytest.mark.parametrize("model", ["words.h5", "joint.h5"])
def test_new_images_are_classified_and_annotated_given_the_source(regional, verbal, model):
    photo("new/a.png", ["dots"], 5)
    with pytest.raises(mmil.InputError, match="needs keywords"):
        mmil.predict("new", "p.csv", model=verbal / model)
    cli("predict", "new", "--model", verbal / model, "--source", verbal / "index.h5", "-o", "p.csv", "--words", "w.csv")
    assert read_csv("p.csv")[0]["label"] == "dots"
    assert [read_csv("w.csv")[0][name] for name in ("keyword", "class")] == ["berry", "dots"]
    stored = read_csv(mmil.predict([regional / "features.h5", verbal / "k.h5"], "p.csv", model=verbal / model))
    assert (
        read_csv(mmil.predict(regional / "data", "p.csv", model=verbal / model, source=verbal / "index.h5")) == stored
    )


def test_an_image_with_no_keywords_is_still_classified(regional, verbal, tmp_path):
    (tmp_path / "nouns.txt").write_text("zebra")
    options = {"source": verbal / "index.h5", "word_vectors": verbal / "v.txt", "vocabulary": "nouns.txt"}
    none = mmil.crawl_keywords(regional / "features.h5", "k.h5", **options)
    assert len(read_csv(mmil.predict(none, "p.csv", model=verbal / "words.h5", words="w.csv"))) == 48
    assert mmil.evaluate([regional / "features.h5", none], model=verbal / "joint.h5")["map"] > 0.95


def test_keywords_of_other_images_are_refused(regional, verbal, tiny_backbone):
    photo(f"{shutil.copytree(regional / 'data', 'data')}/JPEGImages/3.png", [], 0)
    features = mmil.extract("data", "f.h5", features=tiny_backbone, size=112)
    with pytest.raises(mmil.InputError, match=r"JPEGImages/3\.png is another image"):
        mmil.train_classifier([features, verbal / "k.h5"], "m.h5")


@pytest.mark.parametrize("model", ["joint.h5", None])
def test_pairs_name_and_box_the_objects(regional, verbal, model):
    arguments = regional / "features.h5", verbal / "k.h5", "pairs.h5"
    before = stamp(mmil.pair_regions(*arguments, model=model and verbal / model))
    result = mmil.evaluate("pairs.h5", synonyms=verbal / "synonyms.json")
    assert (result["bags"], result["word_accuracy"], result["pair_accuracy"]) == (12, 1, 1)
    assert mmil.evaluate("pairs.h5")["word_accuracy"] == 0  # no class is called tomato
    header, *rows = mmil.dump("pairs.h5")
    assert header == ("name", "keyword", "score", "x0", "y0", "x1", "y1")
    if model:  # "view" goes with the tomato, and London with the berry
        assert {row[1] for row in rows} == {"tomato", "berry"}
    assert {row[:2] for row in rows} <= {row[:2] for row in mmil.dump(verbal / "k.h5")}
    assert all(one[2] >= other[2] for one, other in zip(rows, rows[1:]) if one[0] == other[0])  # noqa: B905, RUF007
    assert stamp(mmil.pair_regions(*arguments, model=model and verbal / model)) == before


@pytest.mark.parametrize("only", [[True, False], [False, True], [False, False]])
def test_the_classes_that_are_looked_for_get_the_same_objects_without_the_others(regional, verbal, only):
    model, only = mmil.load(verbal / "joint.h5"), np.array(only)
    with model.inputs.opened([regional / "features.h5", verbal / "k.h5"], {}, 1) as bags:
        every, some = (model.prediction_rows(bags.read(3), True, only=wanted) for wanted in (None, only))
    assert {*every["objects/class"]} == {0, 1}
    for name in (name for name in every if name.startswith("objects/")):
        np.testing.assert_array_equal(some[name], every[name][only[every["objects/class"]]])
    np.testing.assert_array_equal(some["bags/boxes"][0, only], every["bags/boxes"][0, only])


def test_captions_alone_give_a_tagger_for_new_photos(verbal, tiny_backbone, tmp_path):
    result = mmil.run(verbal / "captions.csv", "out", features=tiny_backbone, size=112, word_vectors=verbal / "v.txt")
    assert result["nouns"].keys() == {"tomato", "berry", "leaf"}  # not the view, London, or the hat that is never shown
    assert result["nouns"]["leaf"] == {"bags": 15, "ap": 1, "auroc": 1}
    truth = photo("new/a.png", ["lines", "dots"], 1)
    mmil.predict("new", "p.csv", model="out/model.h5", boxes="b.csv")
    assert read_csv("p.csv")[0]["label"] == "berry;leaf"
    leaf = next(row for row in read_csv("b.csv") if row["class"] == "leaf")
    assert iou(np.array([[int(leaf[c]) for c in ("x0", "y0", "x1", "y1")]]), np.array(truth[:1])) > 0.5

    (tmp_path / "pairs.json").write_text(cli("dump", "out/pairs.h5", "--format", "coco").stdout)
    loaded = read_data(tmp_path / "pairs.json")
    assert [thing.box for thing in loaded.bags[0].images[0].objects] == [
        tuple(arrays("out/pairs.h5")["instances/boxes"][0])
    ]


def test_keywords_are_scored_against_a_users_tags(verbal):
    keywords = mmil.crawl_keywords(verbal / "captions.csv", "k.h5", word_vectors=verbal / "v.txt")
    tags = write_csv(
        "tags.csv",
        ("image", "tag"),
        ("1.png", "Berries"),
        ("2.png", "plant"),
        ("3.png", "dog"),
        ("6.png", "dog; plant"),
    )
    assert mmil.evaluate(keywords, tags=tags)["word_accuracy"] == 1 / 4
    synonyms = write_csv("s.csv", ("tag", "word"), ("plant", "leaf, flower"))
    assert mmil.evaluate(keywords, tags=tags, synonyms=synonyms)["word_accuracy"] == 3 / 4


def test_a_joint_model_on_features_that_are_not_the_indexs(regional, verbal):
    features = mmil.extract(regional / "data", "f.h5", features="lab")
    keywords = mmil.crawl_keywords(features, "k.h5", source=verbal / "index.h5", word_vectors=verbal / "v.txt")
    model = mmil.train_classifier([features, keywords], "m.h5")
    stored = read_csv(mmil.predict([features, keywords], "p.csv", model=model))
    assert read_csv(mmil.predict(regional / "data", "p.csv", model=model, source=verbal / "index.h5")) == stored
