from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, read_csv, write_csv
from hypothesis import given
from hypothesis import strategies as st

import mmil
from mmil.data import splits
from mmil.data.catalog import Bag, Catalog, Image, label_matrix
from mmil.sources.selection import SplitTable
from mmil.sources.splitting import draw_split, foreseen_split, shortfalls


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
    (data / "dots/copy.png").write_bytes((data / "bars/0.png").read_bytes() + b"\0")  # no longer the same file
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
    for side in (
        splits.hold_out(labels, unit, 0.3, rng.permutation(unit.max() + 1)),
        splits.folds(labels, unit, 3, rng),
    ):
        assert all(len(set(side[unit == number])) == 1 for number in set(unit))


def test_rare_classes_and_empty_bags_are_on_both_sides():
    labels = np.array([[1, -1]] * 20 + [[1, 1]] * 2 + [[-1, -1]] * 5)
    held = splits.hold_out(labels, np.arange(27), 0.2, np.arange(27))
    assert (held[:22].sum(), held[20:22].sum(), held[22:].sum()) == (4, 1, 1)


def test_folds_of_very_many_bags_are_stratified_and_keep_units_together():
    rng = np.random.default_rng(0)
    unit = np.unique(rng.integers(8000, size=70_000), return_inverse=True)[1]
    truth = np.digitize(unit, [50, 2000])
    fold = splits.folds(np.where(np.eye(3)[truth], 1, -1), unit, 5, rng)
    assert len({*zip(unit, fold, strict=True)}) == unit.max() + 1
    for label in range(3):
        np.testing.assert_allclose(np.bincount(fold[truth == label]) / (truth == label).sum(), [0.2] * 5, atol=0.03)


def catalog_of(*rows, negative_label=None):
    """From (label, split, group) rows, before any image is read."""
    classes, labels = label_matrix([[row[0]] for row in rows])
    bags = [Bag(f"{i}.png", (Image(f"{i}.png"),), group, split) for i, (_, split, group) in enumerate(rows)]
    return Catalog("", classes, bags, labels).with_negative_label(negative_label, "")


@pytest.mark.parametrize("options", [{"test_fraction": 0.2}, {"per_class": 20, "test_per_class": 10}])
def test_a_new_image_does_not_reshuffle_the_test_bags(options):
    whole = catalog_of(*[("abc"[i % 3], "", "") for i in range(150)])

    def held_out(catalog):
        test = draw_split("", catalog, options, np.random.default_rng(0))[1]
        return {*np.array(catalog.names)[test]}

    after = held_out(whole)
    assert len(after) == 30
    for new in range(0, 150, 7):
        assert len(held_out(whole.take(np.delete(np.arange(150), new))) - after) <= 1


TWO = [("a", "", ""), ("b", "", "")] * 3
OWN = [("a", "train", ""), ("b", "train", ""), ("a", "test", "")]
ONLY_GOOD_TRAINS = [("good", "train", ""), ("good", "test", ""), ("dent", "test", "")] * 3


@pytest.mark.parametrize(
    ("catalog", "options", "message"),
    [
        (catalog_of(*TWO[::2]), {}, "only the class a; add a second"),
        (catalog_of(*TWO[::2], TWO[1]), {}, "class b has 1 labelled bag, in 1 group, too few to both train and test"),
        (catalog_of(*TWO[::2], *[("b", "", "x")] * 4), {}, "class b has 4 labelled bags, in 1 group.*group=none"),
        (catalog_of(*TWO), {"per_class": 4}, "class a has 3 bags, too few for --per-class 4"),
        (catalog_of(*TWO), {"per_class": 1, "test_fraction": 0.5}, "not both"),
        (catalog_of(*TWO), {"test_per_class": 1}, "needs --per-class"),
        (catalog_of(*ONLY_GOOD_TRAINS), {}, "only the class good to train on.*--test-fraction"),
        (catalog_of(*ONLY_GOOD_TRAINS, negative_label="good"), {}, "only the class good to train on.*--test-fraction"),
        (
            catalog_of(*OWN[:2], ("c", "test", "")),
            {},
            r"test bags \(c\) share no class with its training bags \(a, b\)",
        ),
        (catalog_of(*[(label, split, "x") for label, split, _ in OWN]), {}, "every test bag shares its group"),
    ],
)
def test_what_cannot_train_and_test_is_refused_before_any_image_is_read(catalog, options, message):
    with pytest.raises(mmil.InputError, match=message):
        foreseen_split(catalog, "data", None, options)


def test_a_split_is_drawn_only_if_there_is_none_or_one_is_asked_for():
    assert foreseen_split(catalog_of(*TWO), "data", None, {})[1]
    assert not foreseen_split(catalog_of(*OWN), "data", None, {})[1]
    assert foreseen_split(catalog_of(*ONLY_GOOD_TRAINS), "data", None, {"test_fraction": 0.3})[1]
    table = SplitTable(
        write_csv(Path("s.csv"), ("name", "split"), ("0.png", "train"), ("1.png", "train"), ("2.png", "test"))
    )
    assert not foreseen_split(catalog_of(*TWO), "data", table, {})[1]
    with pytest.raises(mmil.InputError, match="--split or the options"):
        foreseen_split(catalog_of(*TWO), "data", table, {"per_class": 1})


def test_a_split_says_where_it_falls_short():
    catalog = catalog_of(*TWO, *[("c", "", "x")] * 3, *[("c", "", "y")] * 3)
    train, test = draw_split("", catalog, {"per_class": 2}, np.random.default_rng(0))
    (said,) = shortfalls(catalog, train, test, 2, None)
    assert said == "--per-class 2 is met as nearly as groups, near-copies and shared labels allow: c has 3"
    catalog = catalog_of(*TWO, ("rare", "", ""))
    (said,) = shortfalls(catalog, *draw_split("", catalog, {}, np.random.default_rng(0)), None, None)
    assert said.startswith("no test bag of rare")
