"""Joining parts needs room for the store once, and loses no work wherever it is killed."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_arrays

import mmil
from mmil.engine import parts
from mmil.stores import blocks, writing
from mmil.stores.outputs import Output

BAGS, FOLDER = 8, Path(".f.h5.parts")


@pytest.fixture(autouse=True)
def _a_part_for_each_bag(_in_a_folder_of_its_own, monkeypatch):
    monkeypatch.setattr(parts, "PART_SECONDS", 0)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    monkeypatch.setattr(writing, "_BUFFER_BYTES", 1)
    rng = np.random.default_rng(0)
    for bag in range(BAGS):
        Path(f"bags/{bag % 2}").mkdir(parents=True, exist_ok=True)
        np.save(f"bags/{bag % 2}/{bag}.npy", rng.random((1000 + bag, 128), np.float32))


def before_each_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (action(), original(*arguments))[1])


def peak_bytes(monkeypatch):
    """Of the hidden folder while f.h5 is made, with deleted files that are still open."""
    sizes = []

    def measure():
        held = [path for path in Path("/proc/self/fd").glob("*") if path.exists() and not path.stat().st_nlink]
        held = [path for path in held if FOLDER.name in str(path.readlink())]
        sizes.append(sum(path.stat().st_size for path in (*FOLDER.iterdir(), *held)))

    with monkeypatch.context() as patch:
        for name in ("discard_part", "publish"):
            before_each_call(patch, Output, name, measure)
        mmil.import_("bags", "f.h5")
    return max(sizes)


def test_the_disk_holds_the_store_and_one_part(monkeypatch):
    assert peak_bytes(monkeypatch) < 1.3 * Path("f.h5").stat().st_size
    monkeypatch.setattr(parts, "PART_SECONDS", 1000)
    assert_same_arrays("f.h5", mmil.import_("bags", "whole.h5"))
    assert not FOLDER.exists()


def test_a_kill_at_any_step_of_the_join_loses_nothing(monkeypatch, caplog):
    """A copy of the folder is what a kill at that moment would leave."""
    copies = []

    def copy():
        if len([*FOLDER.glob("*.h5")]) == BAGS or copies:
            copies.append(shutil.copytree(FOLDER, f"killed-{len(copies)}"))

    with monkeypatch.context() as patch:
        for owner, name in ((Output, "discard_part"), (writing.Writer, "append"), (writing.Writer, "save")):
            before_each_call(patch, owner, name, copy)
        before_each_call(patch, Output, "publish", copy)
        whole = mmil.import_("bags", "f.h5").rename("whole.h5")
    assert len(copies) > 2 * BAGS
    for left in copies[:7] + copies[-6:-2]:
        Path(left).rename(FOLDER)
        with caplog.at_level(logging.INFO):
            assert peak_bytes(monkeypatch) < 1.5 * whole.stat().st_size
        assert f"{BAGS} bags reused" in caplog.messages[-1]
        assert_same_arrays("f.h5", whole)
        Path("f.h5").unlink()


def test_an_interrupted_join_goes_on_after_the_data_has_changed(monkeypatch):
    def interrupt():
        if len([*FOLDER.glob("*.h5")]) == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        before_each_call(patch, Output, "discard_part", interrupt)
        with pytest.raises(KeyboardInterrupt):
            mmil.import_("bags", "f.h5")
    Path("bags/0/4.npy").unlink()
    np.save("bags/1/9.npy", np.ones((3, 128), np.float32))
    assert_same_arrays(mmil.import_("bags", "f.h5"), mmil.import_("bags", "fresh.h5"))
