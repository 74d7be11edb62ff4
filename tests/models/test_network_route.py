import json
import shutil

import h5py
import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, cli, photo, read_csv, write_csv

import mmil
from mmil.geometry.boxes import iou


def box(row):
    return np.array([[int(row[corner]) for corner in ("x0", "y0", "x1", "y1")]])


def test_the_commands_classify_and_locate(regional):
    cli("train-classifier", regional / "features.h5", "-o", "model.h5", "--jobs", 1)
    assert_same_arrays("model.h5", regional / "model.h5")
    result = json.loads(cli("evaluate", regional / "features.h5", "--model", "model.h5", "--json").stdout)
    assert (result["bags"], result["map"], result["auroc"], result["corloc"], result["pointing"]) == (12, 1, 1, 1, 1)
    [truth] = photo("new/a.png", ["dots"], 999)
    cli("predict", "new", "--model", "model.h5", "-o", "p.csv", "--boxes", "b.csv", "--instances", "i.csv")
    assert [row["label"] for row in read_csv("p.csv")] == ["dots"]
    bars, dots = read_csv("b.csv")
    assert list(dots) == ["name", "image", "class", "score", "x0", "y0", "x1", "y1"]
    assert float(bars["score"]) < 0.5 < float(dots["score"])
    assert iou(box(dots), np.array([truth])) > 0.6
    instances = read_csv("i.csv")
    assert len(instances) == 256
    assert iou(box(max(instances, key=lambda row: float(row["score:dots"]))), np.array([truth])) > 0


@pytest.mark.parametrize(
    "options",
    [{"pooling": name} for name in ("max", "avg", "attention", "none")] + [{"hidden": 16}, {"classifier": "svm"}],
    ids=str,
)
def test_every_pooling_and_both_baselines_learn(regional, options):
    model = mmil.train_classifier(regional / "features.h5", "m.h5", **options)
    assert mmil.evaluate(regional / "features.h5", model=model)["map"] > 0.95


def test_streaming_and_threads_change_nothing(regional, monkeypatch):
    monkeypatch.setattr("mmil.networks.training._PIECE_VALUES", 20_000)
    one = mmil.train_classifier(regional / "features.h5", "one.h5", epochs=3, jobs=1)
    assert_same_arrays(one, mmil.train_classifier(regional / "features.h5", "m.h5", epochs=3, jobs=3, memory=1e-4))


def test_true_boxes_and_test_bags_do_not_touch_the_model(regional):
    with h5py.File(shutil.copy(regional / "features.h5", "f.h5"), "r+") as file:
        file["truth/boxes"][:] = 1
        for index in np.flatnonzero(file["bags/split"].asstr()[:] == "test"):
            file["instances/features"][256 * index : 256 * (index + 1)] = 3
            file["images/vector"][index] = 3
    assert_same_arrays(mmil.train_classifier("f.h5", "m.h5"), regional / "model.h5")


@pytest.mark.parametrize("regions", ["bing", "segments", "whole"])
def test_a_model_on_proposals_is_whole_and_gives_one_of_them(regional, tiny_backbone, regions):
    result = mmil.run(regional / "data", "out", features=tiny_backbone, size=112, regions=regions, max_regions=40)
    assert result["map"] > 0.95
    for name, source in (("a.csv", regional / "data"), ("b.csv", "out/features.h5")):
        mmil.predict(source, "p.csv", model="out/model.h5", boxes=name)
    assert read_csv("a.csv") == read_csv("b.csv")
    assert box(read_csv("a.csv")[0])[0].tolist() in arrays("out/regions.h5")["instances/boxes"][:40].tolist()
    with pytest.raises(mmil.InputError, match="does not belong with"):
        mmil.evaluate(regional / "features.h5", model="out/model.h5")


def test_segments_come_from_stored_tokens_too(regional, tiny_backbone):
    stored = mmil.propose(regional / "features.h5", "r.h5", method="segments")
    assert_same_arrays(
        stored, mmil.propose(regional / "data", "s.h5", method="segments", features=tiny_backbone, size=112)
    )
    assert mmil.evaluate(stored)["recall_by_boxes"]["0.5"]["100"] > 0.9


def test_either_route_takes_either_features(regional, tiny_backbone):
    assert (
        mmil.run(regional / "data", "a", features=tiny_backbone, size=112, route="codebook", clusters=2)["map"] > 0.95
    )
    assert mmil.run(regional / "data", "b", features="hog,lab", route="network")["map"] > 0.95
    assert mmil.evaluate("a/features.h5", model="a/model.h5")["pointing"] > 0.9


def test_a_rare_class_among_empty_bursts(tiny_backbone):
    rows = []
    for burst in range(100):
        for frame in range(1 + burst % 2):
            photo(f"{burst}-{frame}.png", ["dots"] * (burst % 10 == 1 and frame == 1), [burst, frame])
            rows.append((f"{burst}-{frame}.png", "fox" if burst % 10 == 1 else "empty", burst))
    table = write_csv("t.csv", ("path", "label", "bag"), *rows)
    result = mmil.run(table, "out", features=tiny_backbone, size=56, negative_label="empty")
    assert (result["precision"], result["recall"], result["confusion"]["counts"]) == (1, 1, [[2, 0], [0, 18]])
    mmil.predict("out/features.h5", "p.csv", model="out/model.h5", boxes="b.csv")
    assert read_csv("b.csv")[11]["image"] == "11-1.png"


def test_a_tuned_model_never_scores_frozen_features(regional):
    model = mmil.train_classifier(regional / "features.h5", "m.h5", finetune=True, blocks=1)
    tuned = {name: values for name, values in arrays(model).items() if name.startswith("backbone/")}
    assert {name.split(".")[2] for name in tuned} == {"1"}
    with h5py.File(shutil.copy(regional / "features.h5", "f.h5"), "r+") as file:
        file["instances/features"][:] = 0
    expected = read_csv(mmil.predict(regional / "data", "p.csv", model=model))
    assert read_csv(mmil.predict("f.h5", "p.csv", model=model)) == expected
    assert mmil.evaluate("f.h5", model=model)["map"] == 1
    with h5py.File(model, "r+") as file:  # the scores do come from the tuned weights
        file[next(name for name in tuned if name.endswith("fc2.weight"))][:] = 1
    assert read_csv(mmil.predict("f.h5", "p.csv", model=model)) != expected


@pytest.mark.parametrize("learnable", [True, False])
def test_fine_tuning_is_suggested_where_held_out_bags_score_low(regional, learnable, monkeypatch, caplog):
    caplog.set_level("INFO", "mmil")
    monkeypatch.setattr("mmil.models.mil_network.model._ENOUGH_TO_TUNE", 10)
    features = shutil.copy(regional / "features.h5", "f.h5")
    if not learnable:
        with h5py.File(features, "r+") as file:
            file["bags/labels"][:] = np.random.default_rng(0).permutation(file["bags/labels"][:])
    mmil.train_classifier(features, "m.h5", labels_only=True)
    assert ("--finetune may gain much" in caplog.text) != learnable
