"""`predict -o predictions.h5`, and what takes it."""

import logging

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, class_folders, cli, picture, read_csv, write_csv

import mmil


@pytest.fixture(scope="module")
def store(regional, tmp_path_factory):
    return mmil.predict(regional / "features.h5", tmp_path_factory.mktemp("p") / "p.h5", model=regional / "model.h5")


def test_it_gives_the_tables_and_figures_of_its_model(regional, store):
    features, model = regional / "features.h5", regional / "model.h5"
    table = mmil.predict(features, "p.csv", model=model)
    assert cli("dump", store).stdout == table.read_text()
    assert mmil.evaluate(store) == mmil.evaluate(features, model=model)
    assert_same_arrays(mmil.predict(features, "both.h5", model=model, boxes="b.csv"), store)
    header, *objects = mmil.dump(store, table="objects")
    assert header == ("name", "image", "class", "score", "x0", "y0", "x1", "y1", "area", "length", "unfamiliar")
    labels = {(row["name"], label) for row in read_csv(table) for label in row["label"].split(";")}
    assert {(row[0], row[2]) for row in objects} == labels
    everything = list(mmil.dump(store, table="objects", least_score=0))[1:]
    assert {*objects} <= {*everything}
    assert len(everything) == len(arrays(store)["objects/score"])
    assert len(objects) == arrays(store)["objects/believed"].sum()


def test_it_computes_only_new_images_and_shards_merge(chain, tmp_path, caplog):
    data, model = class_folders(tmp_path / "data", 2), chain / "model.h5"
    mmil.predict(data, "p.h5", model=model)
    picture(data / "dots/new.png", ["dots"], 99)
    with caplog.at_level(logging.INFO, "mmil"):
        mmil.predict(data, "p.h5", model=model)
    assert "6 bags reused" in caplog.text
    shards = [mmil.predict(data, f"{i}.h5", model=model, shard=f"{i}/3") for i in range(3)]
    assert_same_arrays(mmil.merge(shards, "merged.h5"), "p.h5")


def test_labels_are_used_only_when_asked_for(chain):
    def objects(label, **options):
        rows = [(chain / "data/bars/0.png", label), (chain / "data/dots/0.png", ""), (chain / "data/dots/1.png", "cat")]
        mmil.predict(write_csv("t.csv", ("path", "label"), *rows), "p.h5", model=chain / "model.h5", **options)
        return [row[2] for row in mmil.dump("p.h5", table="objects")][1:]

    assert objects("lines") == ["bars", "dots", "dots"]
    assert arrays("p.h5")["classes"].tolist() == ["bars", "dots", "lines", "cat"]
    assert objects("lines", use_labels=True) == ["lines", "dots"]
    assert objects("dots", use_labels=True) == ["dots", "dots"]  # a changed label is not reused
    assert mmil.info("p.h5")["recipe"]["predict"]["use_labels"]
    mmil.predict("t.csv", "p.csv", model=chain / "model.h5", boxes="b.csv", use_labels=True)
    assert [row["class"] for row in read_csv("b.csv")] == ["dots", "dots"]


@pytest.mark.parametrize("options", [{"classifier": "svm", "cost": 100}, {"pooling": "avg"}])
def test_held_out_scores_have_not_seen_their_bags(options):
    rng = np.random.default_rng(0)  # labels that can only be learnt by heart
    rows = [(bag, bag % 2, *rng.normal(size=100)) for bag in range(60)]
    features = mmil.import_(write_csv("t.csv", ("bag", "label", *(f"f{i}" for i in range(100))), *rows), "f.h5")
    model = mmil.train_classifier(features, "m.h5", **options)
    seen, unseen = (mmil.predict(features, f"{each}.h5", model=model, held_out=each) for each in (False, True))
    assert [arrays(path)["bags/held_out"].sum() for path in (seen, unseen)] == [0, 60]
    assert (
        mmil.evaluate(seen, include_seen=True)["accuracy"]
        > 0.9
        > 0.7
        > mmil.evaluate(unseen, include_seen=True)["accuracy"]
    )
    with pytest.raises(mmil.InputError, match="fitted on all 60"):
        mmil.evaluate(seen)


def test_out_of_fold_predictions_hold_objects(chain):
    result = mmil.cross_validate(chain / "features.h5", folds=2, clusters=1, predictions="p.h5")
    figures = mmil.evaluate("p.h5")
    assert (figures["bags"], figures["map"]) == (24, result["map"])
    assert len({name for name, *_ in list(mmil.dump("p.h5", table="objects"))[1:]}) == 24


def test_a_report_draws_it_without_a_model(store):
    page = mmil.report([store], "report.html").read_text()
    assert "Right on" in page
    assert f"{100 * mmil.evaluate(store)['corloc']:.1f}" in page
