"""The other codebooks, cross-validation, and the scripts that redo the papers' tables."""

import json

import h5py
import numpy as np
import pytest
from helpers import arrays, cli, write_csv

import mmil
from mmil.codebooks import llc
from mmil.compute.halves import as_rows
from mmil.svm import misvm


def test_llc_equals_its_slow_twin():
    rng = np.random.default_rng(0)
    centres, x = rng.normal(size=(12, 8)), rng.normal(size=(6, 8))
    for row, code in zip(x, llc.codes(x @ centres.T, (x**2).sum(axis=1), centres @ centres.T), strict=True):
        near = np.argsort(np.linalg.norm(centres - row, axis=1))[:5]
        local = (centres[near] - row) @ (centres[near] - row).T
        weights = np.linalg.solve(local + 1e-4 * np.trace(local) * np.eye(5), np.ones(5))
        np.testing.assert_allclose(code, np.bincount(near, weights / weights.sum(), 12), atol=1e-9)


def test_misvm_finds_the_witnesses():
    x = np.tile([0.0, 1.0], (80, 1)) + np.random.default_rng(0).normal(0, 0.05, (80, 2))
    x[0:40:4, 0] = 1
    positive = misvm.learn(as_rows(x), np.arange(21) * 4, np.repeat([1, -1], 10), np.random.default_rng(0))[1]
    assert positive.tolist() == list(range(0, 40, 4))


def test_a_sweep_of_all_four_codebooks(chain):
    done = cli(
        *("cross-validate", chain / "features.h5", "--per-class", 5, "--repeats", 2, "-o", "sweep.h5", "--json"),
        *("--method", "mmdl,kmeans,erc-forest,misvm-kmeans", "--words", "15,30"),
    )
    sweep = json.loads(done.stdout)["sweep"]
    assert [each["words"] for each in sweep] == [15, 30] * 4
    assert min(each["mean_class_accuracy"] for each in sweep) > 0.8
    assert arrays("sweep.h5")["sweep/accuracy"].tolist() == [each["accuracy"] for each in sweep]
    assert list(mmil.dump("sweep.h5"))[3][:2] == ("kmeans", 15)


def test_a_repeat_equals_the_stages_run_by_hand(chain):
    result = mmil.cross_validate(chain / "features.h5", per_class=2, clusters=1, seed=3)
    by_hand = mmil.run(chain / "data", "out", features="paper", per_class=2, clusters=1, seed=3)
    assert result["classes"] == by_hand["classes"]


@pytest.mark.parametrize("options", [{"classifier": "svm", "cost": 2}, {"epochs": 2, "min_recall": 0.5}])
def test_a_fit_in_memory_equals_the_one_that_is_stored(vector_bags, options):
    options = options | {"seed": 3, "negative_label": str(arrays(vector_bags)["classes"][0])}
    mmil.cross_validate(vector_bags, per_class=12, predictions="p.h5", **options)
    folded = arrays("p.h5")
    tested = {*folded["bags/name"]}
    parts = [(name, "test" if name in tested else "train") for name in arrays(vector_bags)["bags/name"]]
    model = mmil.train_classifier(vector_bags, "m.h5", split=write_csv("s.csv", ("name", "split"), *parts), **options)
    by_hand = arrays(mmil.predict(vector_bags, "q.h5", model=model))
    for name in ("bags/scores", "bags/predicted", "bags/novelty"):
        np.testing.assert_array_equal(folded[name], by_hand[name][[part == "test" for _, part in parts]])


def test_every_bag_is_scored_once_by_a_fit_that_never_saw_its_group():
    rng = np.random.default_rng(0)  # each group is recognisable, and its label is a coin's
    groups = [(rng.integers(2), rng.normal(size=30)) for _ in range(40)]
    rows = [
        (f"{g}-{i}", label, g, *(centre + rng.normal(0, 0.01, 30)))
        for g, (label, centre) in enumerate(groups)
        for i in range(3)
    ]
    features = mmil.import_(write_csv("t.csv", ("bag", "label", "group", *(f"f{i}" for i in range(30))), *rows), "f.h5")
    result = mmil.cross_validate(features, folds=4, repeats=2, classifier="svm", predictions="p.h5")
    assert arrays("p.h5")["bags/name"].tolist() == [row[0] for row in rows]
    assert mmil.evaluate("p.h5")["accuracy"] == result["runs"]["accuracy"][0]
    assert result["accuracy"] == pytest.approx(np.mean(result["runs"]["accuracy"]))
    assert result["deviations"]["accuracy"] == pytest.approx(np.std(result["runs"]["accuracy"], ddof=1))
    assert result["accuracy"] < 0.75
    with h5py.File(features, "r+") as file:  # without the groups, the same protocol is fooled
        file["bags/group"][:] = ""
    assert mmil.cross_validate(features, folds=4, classifier="svm", cost=100)["accuracy"] > 0.9


def test_what_cannot_be_cross_validated_is_refused(chain):
    with pytest.raises(mmil.InputError, match="give the features instead"):
        mmil.cross_validate(chain / "encodings.h5")
    with pytest.raises(mmil.InputError, match="allow only 8 folds"):
        mmil.cross_validate(chain / "features.h5", folds=9)


def test_bags_without_geometry_get_no_pyramid(vector_bags):
    codebook = mmil.learn_codebook(vector_bags, "c.h5", method="kmeans", words=7)
    assert arrays(mmil.encode(vector_bags, "e.h5", codebook=codebook))["bags/encoding"].shape == (60, 7)
