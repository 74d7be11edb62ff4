import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import class_folders, read_csv, write_csv
from hypothesis import given
from hypothesis import strategies as st

import mmil
from mmil.data import splits
from mmil.data.catalog import Bag, Catalog, Image


def sides(path):
    return Counter((row["name"].split("/")[0], row["split"]) for row in read_csv(path))


def test_counts_for_each_class(chain):
    store = chain / "features.h5"
    for options, train, test in (({"per_class": 3}, 3, 5), ({"per_class": 3, "test_per_class": 2}, 3, 2), ({}, 6, 2)):
        expected = {
            (name, side): n for name in ("bars", "dots", "lines") for side, n in (("train", train), ("test", test))
        }
        assert sides(mmil.split(store, "s.csv", **options)) == expected


def test_the_seed_decides(chain):
    drawn = [read_csv(mmil.split(chain / "features.h5", "s.csv", per_class=4, seed=seed)) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


def test_a_small_class_is_named(chain):
    with pytest.raises(mmil.InputError, match="class bars has 8 bags, too few for --per-class 9"):
        mmil.split(chain / "features.h5", "s.csv", per_class=9)


def test_copies_stay_together_even_across_classes(tmp_path):
    data = class_folders(tmp_path / "data", 4)
    shutil.copy(data / "bars/0.png", data / "dots/copy.png")
    store = mmil.propose(data, "r.h5", method="whole")
    for seed in range(12):
        side = {row["name"]: row["split"] for row in read_csv(mmil.split(store, "s.csv", per_class=2, seed=seed))}
        assert side["bars/0.png"] == side["dots/copy.png"]
        assert sides("s.csv")["dots", "train"] == 2


def test_one_group_cannot_be_split(chain):
    rows = [(path, path.parent.name, "site") for path in chain.glob("data/*/*")]
    store = mmil.propose(write_csv("t.csv", ("path", "label", "group"), *rows), "r.h5", method="whole")
    with pytest.raises(mmil.InputError, match="in 1 group, leave none"):
        mmil.split(store, "s.csv")


def test_ties_pass_through_other_bags():
    def bag(digests, group=""):
        return Bag("", tuple(Image("", digest=digest) for digest in digests), group, "", digests)

    bags = [bag("a", "g"), bag("b"), bag("cd", "g"), bag("e"), bag("d")]
    assert splits.units(Catalog("", [], bags, np.zeros((5, 0)))).tolist() == [0, 1, 0, 2, 0]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=2, max_size=60), st.integers(0, 99))
def test_no_draw_parts_a_unit(bags, seed):
    label, unit = np.array(bags).T
    labels, rng = 2 * np.eye(3, dtype=np.int8)[label] - 1, np.random.default_rng(seed)
    for side in (splits.hold_out(labels, unit, 0.3, rng), splits.folds(labels, unit, 3, rng)):
        assert all(len(set(side[unit == number])) == 1 for number in set(unit))


def test_rare_classes_and_empty_bags_are_on_both_sides():
    labels = np.array([[1, -1]] * 20 + [[1, 1]] * 2 + [[-1, -1]] * 5)
    held = splits.hold_out(labels, np.arange(27), 0.2, np.random.default_rng(0))
    assert (held[:22].sum(), held[20:22].sum(), held[22:].sum()) == (4, 1, 1)


def test_folds_of_very_many_bags_are_stratified_and_keep_units_together():
    rng = np.random.default_rng(0)
    unit = np.unique(rng.integers(8000, size=20_000), return_inverse=True)[1]
    truth = np.digitize(unit, [50, 2000])
    fold = splits.folds(np.where(np.eye(3)[truth], 1, -1), unit, 5, rng)
    assert len({*zip(unit, fold, strict=True)}) == unit.max() + 1
    for label in range(3):
        np.testing.assert_allclose(np.bincount(fold[truth == label]) / (truth == label).sum(), [0.2] * 5, atol=0.03)
