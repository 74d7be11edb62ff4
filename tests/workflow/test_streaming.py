"""A run whose features exceed the disk's budget keeps some, and scores the other images as they stream by."""

import json
import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, cli, photo, read_csv, write_csv

import mmil
from mmil.sources.features import ImageFeatures
from mmil.workflow import sizing

NAMES = ["bars"] * 40 + ["dots"] * 20
ROOM_FOR_24 = 0.00024  # GB


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streamed")
    for i, name in enumerate(NAMES):
        photo(folder / f"{i}.png", [name], i)
    return folder


@pytest.fixture
def run(photos, tiny_backbone, monkeypatch):
    monkeypatch.setattr(sizing.Forecast, "of", classmethod(lambda cls, *_: cls(0.5, 10_000)))

    def run(labelled, **options):
        rows = [(photos / f"{i}.png", name if i in labelled else "") for i, name in enumerate(NAMES)]
        table = write_csv("t.csv", ("path", "label"), *rows)
        return mmil.run(table, "out", features=tiny_backbone, size=56, labels_only=True, epochs=3, **options)

    return run


def test_a_balanced_sample_trains_and_every_image_is_scored_once(run, monkeypatch, caplog):
    calls, describe = [], ImageFeatures.__call__
    monkeypatch.setattr(ImageFeatures, "__call__", lambda *arguments: calls.append(1) or describe(*arguments))
    monkeypatch.setattr(sizing, "MANY_IMAGES", 50)
    monkeypatch.setattr(sizing, "DISK", ROOM_FOR_24)
    with caplog.at_level(logging.INFO):
        figures = run(range(60))
    assert "60 images: about 1 minute plus training, and about 0.7 MB of disk" in caplog.messages
    assert "features are kept for 24 of the 48 training bags, balanced by class" in caplog.text
    features, predictions = arrays("out/features.h5"), arrays("out/predictions.h5")
    assert (features["bags/labels"] > 0).sum(axis=0).tolist() == [12, 12]
    assert Counter(predictions["bags/split"]) == {"train": 48, "test": 12}
    assert not {*features["bags/name"]} & {*predictions["bags/name"][predictions["bags/split"] == "test"]}
    assert (len(calls), figures["bags"]) == (60, 12)
    assert mmil.evaluate("out/predictions.h5") == figures
    assert predictions["bags/held_out"].sum() == 24
    stood_for = Counter()
    for row in read_csv("out/sample.csv"):
        stood_for[NAMES[int(Path(row["name"]).stem)]] += int(row["stands_for"])
    assert stood_for == {"bars": 32, "dots": 16}
    split = read_csv("out/split.csv")
    direct = arrays(mmil.predict("t.csv", "direct.h5", model="out/model.h5", held_out=True))
    np.testing.assert_array_equal(predictions["bags/scores"], direct["bags/scores"])
    calls.clear()
    run(range(60), disk=1)
    assert (len(arrays("out/features.h5")["bags/name"]), len(calls)) == (60, 36)
    assert not Path("out/sample.csv").exists()
    assert read_csv("out/split.csv") == split


def test_a_sampled_run_keeps_copies_on_one_side_and_the_images_that_have_boxes(photos, tiny_backbone, monkeypatch):
    monkeypatch.setattr(sizing.Forecast, "of", classmethod(lambda cls, *_: cls(0.5, 10_000)))
    for i in range(25, 55):
        Path("data", NAMES[i]).mkdir(parents=True, exist_ok=True)
        for copy in "ab":
            Path("data", NAMES[i], f"{i}_{copy}.png").write_bytes((photos / f"{i}.png").read_bytes())
    boxed = [f"bars/{i}_a.png" for i in range(25, 35)]
    boxes = write_csv("b.csv", ("image", "label", "x0", "y0", "x1", "y1"), *((n, "bars", 5, 5, 40, 40) for n in boxed))
    figures = mmil.run("data", "out", features=tiny_backbone, size=56, epochs=1, disk=ROOM_FOR_24, true_boxes=boxes)
    parts = {row["name"]: row["split"] for row in read_csv("out/split.csv")}
    assert len({(name.split("_")[0], part) for name, part in parts.items()}) == 30
    assert (figures["bags"], figures["seen"]) == (12, 0)
    assert {name for name in boxed if parts[name] == "train"} <= {*arrays("out/features.h5")["bags/name"]}


def test_few_labels_are_all_kept_and_corrected_images_join_them(run):
    labelled = [*range(10), *range(50, 60)]
    assert run(labelled, disk=ROOM_FOR_24)["bags"] == 4
    assert (len(read_csv("out/sample.csv")), len(arrays("out/predictions.h5")["bags/name"])) == (20, 60)
    name = arrays("out/predictions.h5")["bags/name"][30]
    run(labelled, disk=ROOM_FOR_24, corrections=write_csv("c.csv", ("name", "label"), (name, "bars")))
    assert name in arrays("out/features.h5")["bags/name"]
    assert len(arrays("out/model.h5")["seen/digest"]) == 17


def test_a_budget_that_cannot_be_met_or_obeyed_is_refused(run):
    with pytest.raises(mmil.InputError, match="--disk holds the features of only 2 images"):
        run(range(60), disk=0.000025)
    with pytest.raises(mmil.InputError, match="--disk is for a run on this machine"):
        run(range(60), disk=1, executor="slurm")


def test_the_forecast_is_the_store_s_size(chain):
    from mmil.data.datasets import read_data
    from mmil.workflow.steps import Step

    step = Step.of("extract", chain / "data", out=Path("f.h5"), options={"features": "paper"})
    forecast = sizing.Forecast.of(step, read_data(chain / "data"))
    assert 24 * forecast.bytes == pytest.approx((chain / "features.h5").stat().st_size, rel=0.05)
    assert forecast.seconds > 0


def test_extract_only_refuses_a_name_that_the_data_lacks(chain):
    table = write_csv("only.csv", ("name",), ("bars/1.png",), ("bars/99.png",))
    with pytest.raises(mmil.InputError, match=r"names bars/99\.png, but .* has no such bag"):
        mmil.extract(chain / "data", "f.h5", features="hog", only=table)


def test_the_codebook_route_with_a_split_of_the_user_s(chain):
    options = "--features", "paper", "--clusters", 2, "--split", chain / "split.csv", "--disk", 0.00065
    done = cli("run", chain / "data", "-o", "out", *options, "--json")
    assert "features are kept for 9 of the 15 training bags" in done.stderr
    assert (json.loads(done.stdout)["bags"], len(arrays("out/predictions.h5")["bags/name"])) == (9, 24)
    assert Path("out/features.h5").stat().st_size < 1.1 * 650_000
