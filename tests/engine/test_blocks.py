"""Small bags move in blocks, and each gets exactly the rows that it gets alone."""

from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, read_csv, write_csv

import mmil
from mmil.stores import blocks
from mmil.stores.reading import Store


def table(path, changed=()):
    """150 bags of 1 to 40 vectors, and one of 500."""
    rng, rows = np.random.default_rng(0), []
    for bag in range(150):
        x = rng.normal(size=(500 if bag == 70 else rng.choice([1, 2, 3, 5, 17, 40]), 7)) + (bag in changed)
        x[0, bag % 3] += 4
        rows += [(bag % 3, bag, *values) for values in x.round(3)]
    return write_csv(path, *rows)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    features = mmil.import_(table(folder / "bags.csv"), folder / "features.h5")
    for method in ("mmdl", "kmeans"):
        mmil.learn_codebook(features, folder / f"{method}.h5", method=method, words=9)
    encodings = mmil.encode(features, folder / "encodings.h5", codebook=folder / "mmdl.h5")
    mmil.train_classifier(encodings, folder / "codes.h5")
    mmil.train_classifier(features, folder / "probe.h5", classifier="svm")
    for pooling in ("attention", "log", "max"):
        mmil.train_classifier(features, folder / f"{pooling}.h5", pooling=pooling, epochs=2)
    return folder


def in_each_way(monkeypatch, write):
    """The outputs with every bag alone, in small blocks, and in one."""
    for size in (1, 20_000, 2**24):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        yield write(size)


def test_a_block_of_a_store_by_hand():
    mmil.import_(write_csv("t.csv", (0, "a", 1), (1, "b", 2), (1, "b", 3), (0, "c", 4), (1, "d", 5)), "f.h5")
    with Store(Path("f.h5")) as store:
        block = store.block(np.array([1, 3]))
    assert block.rows["instances/features"].tolist() == [[2], [3], [5]]
    each = [(item.bag.name, item.rows["instances/features"].tolist()) for item in block.items()]
    assert each == [("b", [[2], [3]]), ("d", [[5]])]


def test_import(made, monkeypatch):
    for path in in_each_way(monkeypatch, lambda size: mmil.import_(made / "bags.csv", f"{size}.h5")):
        assert_same_arrays(path, made / "features.h5")


def test_a_bad_bag_costs_its_block_nothing():
    rows = [(bag % 2, bag, "nan" if bag == 11 else bag, 1) for bag in range(40) for _ in range(2)]
    store = arrays(mmil.import_(write_csv("t.csv", *rows), "f.h5"))
    assert store["skipped/name"].tolist() == ["11"]
    assert store["instances/features"][::2, 0].tolist() == [bag for bag in range(40) if bag != 11]


@pytest.mark.parametrize("method", ["mmdl", "kmeans"])
def test_encode(made, monkeypatch, method):
    alone, *others = in_each_way(
        monkeypatch, lambda size: mmil.encode(made / "features.h5", f"{size}.h5", codebook=made / f"{method}.h5")
    )
    for path in others:
        assert_same_arrays(path, alone)


@pytest.mark.parametrize("model", ["codes", "probe", "attention", "log", "max"])
def test_predict(made, monkeypatch, model):
    def predict(size):
        features, path = made / "features.h5", made / f"{model}.h5"
        instances = None if model == "probe" else f"{size}-instances.csv"
        mmil.predict(features, f"{size}.csv", model=path, instances=instances, unfamiliar=True, held_out=True)
        texts = [Path(name).read_text() for name in (f"{size}.csv", instances) if name]
        return mmil.predict(features, f"{size}.h5", model=path), texts

    (alone, texts), *others = in_each_way(monkeypatch, predict)
    for path, its_texts in others:
        assert_same_arrays(path, alone)
        assert its_texts == texts
    assert len(read_csv("1.csv")) == 150


def test_shards_and_updates_give_the_same_store(made):
    def predict(features, out, **options):
        return mmil.predict(features, out, model=made / "attention.h5", **options)

    whole = predict(made / "features.h5", "whole.h5")
    shards = [predict(made / "features.h5", f"{i}.h5", shard=f"{i}/3") for i in range(3)]
    assert_same_arrays(mmil.merge(shards, "merged.h5"), whole)
    other = mmil.import_(table("other.csv", changed={0, 9, 10, 11, 149}), "other.h5")
    assert_same_arrays(predict(other, "whole.h5"), predict(other, "fresh.h5"))


@pytest.mark.parametrize("pooling", ["attention", "log", "max"])
def test_tiles_agree_with_the_plain_network(made, pooling):
    from mmil.networks.tiles import scores_in_tiles

    network, x = mmil.load(made / f"{pooling}.h5").network, np.random.default_rng(0).normal(size=(1000, 7))
    tiled = scores_in_tiles(network, x.astype(np.float32), np.array([1000]), True)
    for ours, plain in zip(tiled, network.scores({"regions": x.astype(np.float32)}, True), strict=True):
        assert ours is plain is None or np.allclose(ours, plain, atol=1e-5)


def test_columns_in_another_order_and_a_recorded_split():
    rng, header = np.random.default_rng(0), np.array(["label", "bag", "mass", "charge"])
    rows = [(bag % 2, bag, rng.normal() + bag % 2, rng.normal()) for bag in range(40) for _ in range(2)]
    features = mmil.import_(write_csv("t.csv", header, *rows), "f.h5")
    swapped = write_csv("s.csv", header[[0, 1, 3, 2]], *((*row[:2], row[3], row[2]) for row in rows))
    model, split = mmil.train_classifier(features, "m.h5", classifier="svm"), mmil.split(features, "split.csv")
    plain = arrays(mmil.predict(features, "plain.h5", model=model))
    other = arrays(mmil.predict(mmil.import_(swapped, "s.h5"), "other.h5", model=model, split=split))
    for name in ("bags/scores", "bags/digest"):
        np.testing.assert_array_equal(other[name], plain[name])
    assert other["bags/split"].tolist() == [row["split"] for row in read_csv(split)]
