"""From features to predictions, and the rules against leaks and mismatches."""

import shutil

import h5py
import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, class_folders, picture, read_csv, rows_by_bag, stamp, write_csv

import mmil


def learn(chain, out="c.h5", features=None, **options):
    return mmil.learn_codebook(
        features or chain / "features.h5", out, **{"split": chain / "split.csv", "clusters": 2} | options
    )


def test_the_chain_learns_and_scores_only_test_bags(chain):
    result = mmil.evaluate(chain / "encodings.h5", model=chain / "model.h5")
    assert (result["bags"], result["seen"], result["accuracy"]) == (9, 0, 1)
    assert result["confusion"]["counts"] == (3 * np.eye(3)).tolist()
    assert arrays(chain / "codebook.h5")["codes/weights"].shape == (3 * 3, 1205)
    assert arrays(chain / "encodings.h5")["bags/encoding"].shape == (24, 21 * 9)


def test_a_model_alone_predicts_new_files_as_it_does_stores(chain, tmp_path):
    model = shutil.copy(chain / "model.h5", "model.h5")
    tables = [
        read_csv(mmil.predict(chain / name, "p.csv", model=model)) for name in ("data", "features.h5", "encodings.h5")
    ]
    assert tables[0] == tables[1] == tables[2]
    picture(tmp_path / "new/=a.jpg", ["dots"], seed=77, size=(130, 100), mode="RGB")
    (tmp_path / "new/bad.jpg").touch()
    [row] = read_csv(mmil.predict("new", "p.csv", model=model))
    assert list(row) == ["name", "label", "score:bars", "score:dots", "score:lines"]
    assert (row["name"], row["label"]) == ("'=a.jpg", "dots")


def test_the_papers_recipe_encodes_by_plain_products(chain):
    encodings = mmil.encode(chain / "features.h5", "e.h5", codebook=learn(chain, condition=False))
    responses = rows_by_bag(chain / "features.h5")["bars/0.png"].astype(float) @ arrays("c.h5")["codes/weights"].T
    np.testing.assert_allclose(arrays(encodings)["bags/encoding"][0, :9], responses.max(axis=0), atol=1e-4)


def test_both_solvers_reach_the_same_first_objective(chain):
    ours, theirs = (
        arrays(learn(chain, solver=name, iterations=1))["codes/objective"] for name in ("dense", "liblinear")
    )
    assert (ours <= 1.01 * theirs).all()
    np.testing.assert_allclose(ours, theirs, rtol=0.05)


def test_fits_depend_on_the_seed_and_not_on_jobs(chain):
    assert_same_arrays(learn(chain, jobs=1), learn(chain, "d.h5", jobs=3))
    assert not np.array_equal(arrays("c.h5")["codes/weights"], arrays(learn(chain, "d.h5", seed=1))["codes/weights"])
    assert_same_arrays(*(mmil.train_classifier(chain / "encodings.h5", f"m{jobs}.h5", jobs=jobs) for jobs in (1, 3)))


def test_test_bags_do_not_touch_the_model(chain):
    features = shutil.copy(chain / "features.h5", "f.h5")
    tests = {row["name"] for row in read_csv(chain / "split.csv") if row["split"] == "test"}
    with h5py.File(features, "r+") as file:
        for i, name in enumerate(file["bags/name"].asstr()):
            if name in tests:
                file["instances/features"][file["bags/offsets"][i] : file["bags/offsets"][i + 1]] = 0.5
                file["bags/labels"][i] = [1, -1, -1]
    model = mmil.train_classifier(mmil.encode(features, "e.h5", codebook=learn(chain, features=features)), "m.h5")
    assert_same_arrays(model, chain / "model.h5")


def test_a_budget_samples_each_bag_and_is_recorded(chain):
    recipe = mmil.info(learn(chain, memory=0.0004))["recipe"]["learn-codebook"]
    assert (recipe["instances"], recipe["instances_used"]) == (15 * 28, 15 * 11)


def test_bags_that_only_the_codebook_saw_are_left_out(chain):
    other = mmil.split(chain / "features.h5", "other.csv", per_class=3, seed=5)
    model = mmil.train_classifier(chain / "encodings.h5", "m.h5", split=other)
    first, second = ({r["name"] for r in read_csv(p) if r["split"] == "test"} for p in (chain / "split.csv", other))
    result = mmil.evaluate(chain / "encodings.h5", model=model)
    assert (result["bags"], result["seen"]) == (len(first & second), len(second - first))
    assert result["seen"] > 0
    assert mmil.evaluate(chain / "encodings.h5", model=model, include_seen=True)["bags"] == len(second)


def test_renamed_copies_and_group_mates_are_left_out(chain, tmp_path):
    rows = [(path, path.parent.name, path.stem, "train") for path in sorted(chain.glob("data/*/[012].png"))]
    copy = shutil.copy(rows[0][0], tmp_path / "copy.png")
    rows += [(copy, "bars", "", "test"), (chain / "data/bars/5.png", "bars", "0", "test")]
    rows += [(chain / "data/dots/6.png", "dots", "6", "test")]
    table = write_csv("t.csv", ("path", "label", "group", "split"), *rows)
    result = mmil.run(table, "out", features="paper", clusters=1)
    assert (result["bags"], result["seen"]) == (1, 2)


def test_without_a_split_all_bags_train_and_none_can_be_scored(chain, tmp_path):
    encodings = mmil.encode(chain / "features.h5", "e.h5", codebook=learn(chain, split=None))
    model = mmil.train_classifier(encodings, "m.h5")
    with pytest.raises(mmil.InputError, match="was fitted on all 24 bags"):
        mmil.evaluate(encodings, model=model)
    fresh = class_folders(tmp_path / "fresh", 2, ["dots", "lines", "plain"], seed=1)  # same names, other images
    result = mmil.evaluate(fresh, model=chain / "model.h5")
    assert (result["bags"], result["classes"]["plain"]["accuracy"], result["classes"]["dots"]["accuracy"]) == (6, 0, 1)


def test_stores_that_do_not_belong_together_are_refused(chain):
    hog = mmil.extract(chain / "data", "hog.h5", features="hog")
    with pytest.raises(mmil.InputError, match=r"hog\.h5 does not belong with .*codebook\.h5.*descriptors"):
        mmil.encode(hog, "e.h5", codebook=chain / "codebook.h5")
    encodings = mmil.encode(chain / "features.h5", "e.h5", codebook=learn(chain, seed=1))
    with pytest.raises(mmil.InputError, match=r"e\.h5 does not belong with .*model\.h5"):
        mmil.evaluate(encodings, model=chain / "model.h5")


def test_one_class_is_refused_but_enough_beside_a_negative_label(tmp_path):
    with pytest.raises(mmil.InputError, match="only the class dots"):
        mmil.run(class_folders(tmp_path / "data", 10, ["dots"]), "out", features="paper")
    data = class_folders(tmp_path / "data", 10, ["dots", "empty"])
    result = mmil.run(data, "out", features="paper", negative_label="empty", clusters=1)
    assert result["confusion"] == {"classes": ["dots", "empty"], "counts": [[2, 0], [0, 2]]}
    labels = {row["name"]: row["label"] for row in read_csv(mmil.predict(data, "p.csv", model="out/model.h5"))}
    assert (labels["dots/0.png"], labels["empty/0.png"]) == ("dots", "empty")


def test_several_labels_an_image(tmp_path):
    sets = [["bars"], ["dots"], ["bars", "dots"]] * 10
    rows = [(picture(tmp_path / f"{i}.png", names, i), ";".join(names)) for i, names in enumerate(sets)]
    result = mmil.run(write_csv("t.csv", ("path", "label"), *rows), "out", features="paper", clusters=2)
    assert result["map"] == 1
    predicted = [row["label"] for row in read_csv(mmil.predict("t.csv", "p.csv", model="out/model.h5"))]
    assert np.mean([label == row[1] for label, row in zip(predicted, rows, strict=True)]) > 0.9


def test_run_redoes_only_what_changed(chain, tmp_path):
    def stamps(**options):
        mmil.run(chain / "data", "out", features="paper", **options)
        return {path.stem: stamp(path) for path in (tmp_path / "out").iterdir() if path.suffix in (".h5", ".csv")}

    first = stamps(clusters=1)
    assert stamps(clusters=1) == first
    assert {name for name, _ in stamps(clusters=1, cost=2).items() - first.items()} == {"model", "predictions"}
    assert {name for name, _ in stamps(clusters=2).items() - first.items()} == first.keys() - {"features", "split"}


def test_boxes_follow_their_class_when_the_model_has_fewer_than_the_codebook(chain):
    fewer = mmil.train_classifier(chain / "encodings.h5", "m.h5", negative_label="bars")
    tables = []
    for model in (fewer, chain / "model.h5"):
        mmil.predict(chain / "features.h5", "p.csv", model=model, boxes="b.csv")
        tables.append([row | {"score": ""} for row in read_csv("b.csv") if row["class"] != "bars"])
    assert tables[0] == tables[1]
