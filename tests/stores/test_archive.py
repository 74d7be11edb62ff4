"""Stores written in each format version, by scripts/archive_stores.py, still open and mean the same."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, read_csv, write_csv

import mmil
from mmil.stores.reading import Store

ARCHIVE = Path(__file__).parents[1] / "archive"
KINDS = {
    **{"regions": "regions", "features": "features", "tokens": "features", "imported": "features"},
    **{"codebook": "codebook", "encodings": "encodings", "svm": "model", "joint": "model"},
    **{"keywords": "keywords", "corpus": "corpus", "pairs": "pairs", "sweep": "sweep"},
}


@pytest.fixture(params=sorted(ARCHIVE.iterdir()), ids=lambda path: path.name)
def old(request):
    return request.param


def scores(path):
    return np.array([[row["score:leaf"], row["score:tomato"]] for row in read_csv(path)], float)


def test_every_kind_opens(old):
    since_version_2 = {} if old.name == "format-1" else {"predictions": "predictions", "scale": "scale"}
    assert {path.stem: mmil.info(path)["kind"] for path in old.glob("*.h5")} == KINDS | since_version_2
    rows = {name: len(list(mmil.dump(old / f"{name}.h5"))) - 1 for name in KINDS}
    assert [rows[name] for name in ("regions", "features", "codebook", "encodings")] == [32, 32, 4, 16]
    assert rows["tokens"] == 16 * (4 * 4 if old.name == "format-1" else 5 * 3)
    page = mmil.report(list(old.glob("*.h5")), "report.html", images=old).read_text()
    assert "tomato" in page


def test_known_values(old):
    with Store(old / "features.h5") as store:
        catalog, bag = store.catalog, store.catalog.bags[15]
        assert store.read(15).rows["instances/boxes"].tolist() == [[0, 0, 48, 48], [16, 0, 64, 48]]
    digest = hashlib.sha256((old / "pictures/leaf7.png").read_bytes()).hexdigest()[:32]
    assert (bag.name, bag.group, bag.split, bag.digest) == ("pictures/leaf7.png", "leaf7", "test", digest)
    assert (bag.images[0].size, bag.images[0].captions) == ((64, 48), ("A leaf on a wall",))
    assert (catalog.classes, catalog.labels[15].tolist()) == (["leaf", "tomato"], [1, -1])
    assert [entry[:2] for entry in catalog.skipped] == [("pictures/gone.png", "no such file")]
    assert [row[-2:] for row in mmil.dump(old / "imported.h5")][1:] == [(1.5, 2), (3, 4), (5, 6)]
    assert list(mmil.dump(old / "corpus.h5"))[1][:3] == ("pictures/tomato0.png", "A tomato on a wall", 1)
    assert ("pictures/tomato0.png", "wall", pytest.approx(1)) in mmil.dump(old / "keywords.h5")
    assert list(mmil.dump(old / "sweep.h5"))[1][:2] == ("kmeans", 4)


def test_models_give_the_scores_that_they_gave(old):
    for inputs in ("data.csv", "features.h5", "encodings.h5"):
        mmil.predict(old / inputs, "p.csv", model=old / "svm.h5")
        np.testing.assert_allclose(scores("p.csv"), scores(old / "svm.csv"), atol=0.01)
    mmil.predict([old / "tokens.h5", old / "keywords.h5"], "p.csv", model=old / "joint.h5")
    np.testing.assert_allclose(scores("p.csv"), scores(old / "joint.csv"), atol=1e-4)
    assert mmil.evaluate(old / "encodings.h5", model=old / "svm.h5")["bags"] == 4  # what it saw is remembered


@pytest.mark.parametrize("shards", sorted(ARCHIVE.glob("*/shards")), ids=lambda path: path.parent.name)
def test_their_shards_merge(shards):
    for name in {path.name.partition(".")[0] for path in shards.glob("[!.s]*.h5")}:
        assert_same_arrays(mmil.merge(list(shards.glob(f"{name}.*")), f"{name}.h5"), shards.parent / f"{name}.h5")
    assert mmil.merge(list(shards.glob("svm.*")), "p.csv").read_bytes() == (shards.parent / "svm.csv").read_bytes()


@pytest.mark.parametrize("path", sorted(ARCHIVE.glob("*/predictions.h5")), ids=lambda path: path.parent.name)
def test_stored_predictions_are_the_model_s_scores(path):
    write_csv("p.csv", *mmil.dump(path))
    np.testing.assert_allclose(scores("p.csv"), scores(path.with_name("joint.csv")), atol=1e-4)


@pytest.mark.parametrize("path", sorted(ARCHIVE.glob("*/joint-boxes.csv")), ids=lambda path: path.parent.name)
def test_models_give_the_boxes_that_they_gave(path):
    old = path.parent
    mmil.predict([old / "tokens.h5", old / "keywords.h5"], "p.csv", model=old / "joint.h5", boxes="b.csv")
    now, then = ([row | {"score": None} for row in read_csv(table)] for table in ("b.csv", path))
    assert now == then


def test_later_stages_take_them(old):
    encodings = mmil.encode(old / "features.h5", "e.h5", codebook=old / "codebook.h5", levels=2)
    np.testing.assert_allclose(
        arrays(encodings)["bags/encoding"], arrays(old / "encodings.h5")["bags/encoding"], atol=1e-4
    )
    pairs = arrays(mmil.pair_regions(old / "tokens.h5", old / "keywords.h5", "p.h5", model=old / "joint.h5"))
    before = arrays(old / "pairs.h5")
    best, best_before = (each["bags/offsets"][:-1] for each in (pairs, before))
    np.testing.assert_array_equal(pairs["instances/word"][best], before["instances/word"][best_before])
    np.testing.assert_allclose(pairs["instances/score"][best], before["instances/score"][best_before], atol=1e-4)
