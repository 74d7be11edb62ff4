"""What every per-image stage shares: independence, skipping, reuse and resuming."""

import logging
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, class_folders, cli, picture, rows_by_bag, stamp, write_csv
from PIL import Image

import mmil
from mmil.engine import parts, per_bag
from mmil.sources.paper_features import PaperExtractor
from mmil.stores import writing


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "data", 3)


@pytest.fixture
def computed(monkeypatch):
    """Counts the images that are described."""
    calls, describe = [], PaperExtractor.__call__
    monkeypatch.setattr(PaperExtractor, "__call__", lambda *arguments: calls.append(1) or describe(*arguments))
    return calls


def extract(data, out="f.h5", **options):
    return mmil.extract(data, out, **{"features": "paper"} | options)


def test_rows_depend_on_neither_jobs_nor_neighbours_nor_parts(data, monkeypatch):
    extract(data, "one.h5", jobs=1)
    alone = rows_by_bag(extract(data / "dots/1.png", "alone.h5"))["1.png"]
    np.testing.assert_array_equal(alone, rows_by_bag("one.h5")["dots/1.png"])
    monkeypatch.setattr(parts, "PART_SECONDS", 0)
    monkeypatch.setattr(writing, "_BUFFER_BYTES", 1)
    assert_same_arrays("one.h5", extract(data, "three.h5", jobs=3))
    assert not list(Path().glob(".*"))


def test_proposing_first_gives_the_same_store(data):
    assert_same_arrays(extract(data), extract(mmil.propose(data, "r.h5"), "g.h5"))


def test_grid_by_hand(tmp_path):
    picture(tmp_path / "data/small.png", size=(80, 72))
    Image.new("RGB", (2000, 400)).save(tmp_path / "data/wide.jpg")
    Image.new("L", (7, 1)).save(tmp_path / "data/tiny.png")
    boxes = rows_by_bag(extract("data"), "instances/boxes")
    small = [[x, y, x + 48, y + 48] for y in (0, 16) for x in (0, 16, 32)] + [[0, 0, 72, 72]]
    assert boxes["small.png"].tolist() == small
    assert boxes["tiny.png"].tolist() == [[0, 0, 7, 1]]
    assert boxes["wide.jpg"][1].tolist() == [64, 0, 256, 192]  # at a quarter of its size
    assert arrays("f.h5")["instances/features"].shape[1] == 1205
    assert np.isfinite(arrays("f.h5")["instances/features"]).all()


def test_whole_images_and_thinned_grids(data):
    whole = arrays(extract(mmil.propose(data, "r.h5", method="whole"), features="lbp,hog"))
    assert whole["instances/features"].shape == (9, 279 + 522)
    assert whole["instances/boxes"].tolist() == [[0, 0, 112, 96]] * 9
    thin, full = arrays(extract(mmil.propose(data, "r.h5", max_regions=4))), arrays(extract(data, "full.h5"))
    assert np.diff(thin["bags/offsets"]).tolist() == [4] * 9
    same_box = (full["instances/boxes"] == thin["instances/boxes"][2]).all(axis=1).argmax()
    np.testing.assert_array_equal(thin["instances/features"][2], full["instances/features"][same_box])


def test_a_rerun_does_no_work_and_other_settings_replace(data, computed):
    (data / "bars/bad.png").write_text("no")
    before = stamp(extract(data))
    assert (stamp(extract(data, jobs=1)), len(computed)) == (before, 9)
    assert arrays(extract(data, features="hog"))["instances/features"].shape[1] == 279


def test_only_changed_images_are_computed_again(data, computed):
    extract(data)
    picture(data / "bars/0.png", seed=99)
    picture(data / "dots/new.png", seed=98)
    (data / "lines/0.png").rename(data / "bars/moved.png")
    (data / "lines/1.png").unlink()
    extract(data)
    assert len(computed) == 9 + 2
    assert_same_arrays("f.h5", extract(data, "fresh.h5"))


def test_an_interrupted_run_keeps_its_work_and_the_old_store(data, computed, monkeypatch):
    before = stamp(extract(data, features="hog"))

    def interrupted(items, *_):
        for number, item in enumerate(items):
            if number == 5:
                raise KeyboardInterrupt
            yield item

    with monkeypatch.context() as patch:
        patch.setattr(per_bag, "progress", interrupted)
        with pytest.raises(KeyboardInterrupt):
            extract(data)
    assert stamp(Path("f.h5")) == before
    computed.clear()
    extract(data)
    assert len(computed) == 4
    assert_same_arrays("f.h5", extract(data, "fresh.h5"))


def test_bad_images_are_listed_and_counted(data, caplog):
    (data / "bars/empty.jpg").touch()
    (data / "dots/cut.png").write_bytes((data / "dots/0.png").read_bytes()[:500])
    with caplog.at_level(logging.INFO):
        store = arrays(extract(data))
    assert store["skipped/name"].tolist() == ["bars/empty.jpg", "dots/cut.png"]
    assert "truncated" in store["skipped/cause"][1]
    assert len(store["bags/name"]) == 9
    assert "skipped 2 files" in caplog.messages[-1]


def test_a_bag_of_several_images_outlives_a_missing_one(data, computed):
    rows = [("data/bars/0.png", "a"), ("data/bars/gone.png", "a"), ("data/dots/0.png", "a"), ("data/dots/1.png", "b")]
    table = write_csv("t.csv", ("path", "bag"), *rows)
    before, store = stamp(extract(table)), arrays("f.h5")
    assert store["bags/image_offsets"].tolist() == [0, 2, 3]
    assert store["instances/image"].tolist() == [0] * 28 + [1] * 28 + [0] * 28
    assert store["skipped/cause"].tolist() == ["no such file"]
    assert (stamp(extract(table)), len(computed)) == (before, 3)


def test_an_image_that_changed_after_proposing_is_not_described(data):
    regions = mmil.propose(data, "r.h5")
    picture(data / "bars/0.png", size=(50, 50))
    assert arrays(extract(regions))["skipped/cause"].tolist() == ["changed since r.h5 was made"]


def test_no_readable_image_fails_and_keeps_the_old_store(data):
    before = stamp(extract(data))
    for path in data.glob("*/*"):
        path.write_text("no")
    with pytest.raises(mmil.InputError, match=r"none of its files, in .*data, can be used"):
        extract(data)
    assert stamp(Path("f.h5")) == before


def test_a_disk_too_small_stops_the_run_early(data, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 100_000))
    with pytest.raises(OSError, match=r"needs about 0\.6 MB, but the disk has 0\.1 MB free"):
        extract(data)
    assert [path.name for path in Path().iterdir()] == ["data"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_command_quietly_and_keeps_its_work(data, number):
    code = f"""
import os, sys
from mmil.__main__ import main
from mmil.stores.writing import Writer
append = Writer.append
Writer.append = lambda *arguments: (os.kill(os.getpid(), {int(number)}), append(*arguments))
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", code, "extract", data, "--features", "paper", "-o", "f.h5"], capture_output=True
    )
    assert (done.returncode, Path("f.h5").exists()) == (128 + number, False)
    assert done.stderr.split()[-2:] == [b"groups:", b"none"]  # nothing follows the description of the data
    assert "1 bag reused" in cli("extract", data, "--features", "paper", "-o", "f.h5").stderr
    assert_same_arrays("f.h5", extract(data, "fresh.h5"))


def test_two_runs_at_one_output_take_turns(data, computed):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(extract, [data, data]))
    assert len(computed) == 9
    assert_same_arrays("f.h5", extract(data, "fresh.h5"))
