"""The examples of docs/architecture.md work, with nothing but their entries in the tables."""

import re
from pathlib import Path

import pytest
from helpers import arrays, assert_same_arrays, picture

import mmil
from mmil.data import datasets
from mmil.exports.formats import FORMATS, Folder, Format
from mmil.models import kinds as models
from mmil.stores import kinds as stores


@pytest.fixture(scope="module")
def example():
    page, names = (Path(__file__).parents[2] / "docs/architecture.md").read_text(), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    return names


def test_a_kind_of_model(example, regional, monkeypatch):
    monkeypatch.setitem(models.KINDS, "nearest-mean", example["NearestMean"])
    monkeypatch.setattr(models, "CLASSIFIERS", ["nearest-mean"])
    photos = [regional / f"data/JPEGImages/{i}.png" for i in range(30) if i % 3 < 2]
    Path("t.csv").write_text("path,label\n" + "".join(f"{path},{'ab'[i % 2]}\n" for i, path in enumerate(photos)))
    features = mmil.extract("t.csv", "f.h5", like=regional / "model.h5")
    assert mmil.cross_validate(features, folds=2, classifier="nearest-mean")["accuracy"] > 0.9
    model = mmil.load(mmil.train_classifier(features, "m.h5", classifier="nearest-mean"))
    assert [result.labels for result in model.predict(photos[:2])] == [["a"], ["b"]]


def test_a_kind_of_store(example, regional, monkeypatch):
    monkeypatch.setitem(stores.KINDS, "counts", stores.Kind("count", "bags", "bags"))
    whole = example["count"](regional / "features.h5", Path("whole.h5"))
    assert arrays(whole)["bags/count"].tolist() == [256] * 48
    assert (mmil.info(whole)["kind"], len([*mmil.dump(whole)])) == ("counts", 49)
    shards = [mmil.extract(regional / "data", f"f{i}.h5", like=regional / "model.h5", shard=f"{i}/2") for i in (0, 1)]
    assert_same_arrays(mmil.merge([example["count"](s, s.with_stem(f"c{s.stem}")) for s in shards], "merged.h5"), whole)


def test_a_layout_of_data(example, monkeypatch):
    reader = datasets.Reader("a TOML list", lambda path: path.suffix == ".toml", example["read_name_list"])
    monkeypatch.setattr(datasets, "READERS", (reader, *datasets.READERS))
    picture("1.png"), picture("2.png", seed=1)
    Path("list.toml").write_text('"1.png" = ["fox", "deer"]\n"2.png" = ["fox"]')
    assert mmil.info(mmil.propose("list.toml", "r.h5"))["classes"] == {"deer": 1, "fox": 2}


def test_an_export_format(example, regional, monkeypatch):
    monkeypatch.setitem(FORMATS, "tallies", Format(Folder(example["write_tallies"]), ("predictions",)))
    out = mmil.export(regional / "predictions.h5", "out", format="tallies")
    assert [(out / f"JPEGImages/{i}.png.txt").read_text() for i in range(3)] == ["1\n", "1\n", "2\n"]
