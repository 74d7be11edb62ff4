"""A damaged store is refused by name, and a rerun makes it again."""

import logging
import shutil
from itertools import combinations_with_replacement
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, cli, stamp

import mmil
from mmil.stores import writing
from mmil.stores.chunks import ChunkReader
from mmil.stores.reading import Store

ARCHIVE = Path(__file__).parents[1] / "archive/format-1"


def flipped(content, bit, path="f.h5"):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    Path(path).write_bytes(changed)
    return Path(path)


def everything(path):
    with Store(path) as store:
        found = {name: store.array(name, slice(None) if shape else ()) for name, (shape, _) in store.shapes().items()}
        return store.attributes, {name: a.tolist() if a.dtype == object else a.tobytes() for name, a in found.items()}


@pytest.fixture
def extract(chain):
    return lambda out="f.h5": mmil.extract(chain / "data", out, features="lab")


@pytest.mark.parametrize("name", ["features", "model", "streamed"])
def test_a_flipped_bit_changes_nothing_or_is_refused(chain, extract, name, monkeypatch):
    monkeypatch.setattr(writing, "_BUFFER_BYTES", 2000)  # as a large store is written
    source = extract("streamed.h5") if name == "streamed" else chain / f"{name}.h5"
    content, expected, refusals = source.read_bytes(), everything(source), []
    rng, bits = np.random.default_rng(0), 8 * len(content)
    for bit in [*rng.integers(bits, size=60), *rng.integers(40_000, size=30), *(bits - 1 - rng.integers(900, size=30))]:
        try:
            assert everything(flipped(content, bit)) == expected, bit
        except mmil.InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all(refusal.startswith("f.h5: the store is damaged") for refusal in refusals)


@pytest.mark.parametrize("dtype", ["u1", "f2", ">i4"])
def test_chunks_are_read_as_hdf5_reads_them_and_any_flip_is_caught(dtype):
    values = np.random.default_rng(0).integers(256, size=(11, 3)).astype(dtype)
    values[6:9] = 0
    with h5py.File("whole.h5", "w") as file:
        data = file.create_dataset("x", data=values, chunks=(3, 3), fletcher32=True)
        for start, stop in combinations_with_replacement(range(12), 2):
            np.testing.assert_array_equal(ChunkReader(data)[start:stop], values[start:stop], strict=True)
        assert not ChunkReader.suits(file.create_dataset("y", data=values, compression="gzip", fletcher32=True))
        chunk = data.id.get_chunk_info(1)
    for bit in range(8 * chunk.byte_offset, 8 * (chunk.byte_offset + chunk.size - 4)):
        with h5py.File(flipped(Path("whole.h5").read_bytes(), bit)) as file, pytest.raises(OSError, match="checksum"):
            ChunkReader(file["x"])[4:5]


def test_the_command_line_refuses_in_one_line(chain):
    content = (chain / "model.h5").read_bytes()
    with h5py.File(chain / "model.h5") as file:
        weight = file["classifier/weights"].id.get_chunk_info(0).byte_offset
    for at in (weight, content.index(b"bars")):
        flipped(content, 8 * at, "m.h5")
        error = cli("predict", chain / "encodings.h5", "--model", "m.h5", "-o", "p.csv", status=2).stderr
        assert error.startswith("mmil: m.h5: the store is damaged")
        assert error.count("\n") == 1


def test_a_rerun_remakes_a_damaged_store(extract):
    content = extract("whole.h5").read_bytes()
    with h5py.File("whole.h5") as file:
        feature = file["instances/features"].id.get_chunk_info(0).byte_offset
    for at in (
        1,
        20,
        content.index(b"mmil"),
        content.index(b"features", content.index(b"mmil")),
        feature,
        len(content) - 11,
    ):
        flipped(content, 8 * at)
        assert extract().read_bytes() == content
    Path("f.h5").write_bytes(content[: len(content) // 2])
    assert extract().read_bytes() == content


def test_a_rerun_remakes_a_damaged_model(chain):
    model = mmil.train_classifier(chain / "encodings.h5", "m.h5")
    with h5py.File(shutil.copy(model, "whole.h5")) as file:
        flipped(model.read_bytes(), 8 * file["classifier/weights"].id.get_chunk_info(0).byte_offset, model)
    assert_same_arrays(mmil.train_classifier(chain / "encodings.h5", "m.h5"), "whole.h5")


def test_a_damaged_file_of_another_kind_is_not_overwritten(chain, extract):
    with h5py.File("foreign.h5", "w") as file:
        file["mine"] = np.arange(9000)
    for source in (Path("foreign.h5"), chain / "model.h5"):
        for content in (source.read_bytes()[:9000], flipped(source.read_bytes(), 9).read_bytes()):
            Path("f.h5").write_bytes(content)
            with pytest.raises(mmil.InputError, match="delete it or choose another output"):
                extract()
            assert Path("f.h5").read_bytes() == content


def test_a_store_may_be_edited_with_h5py(chain):
    with h5py.File(shutil.copy(chain / "features.h5", "f.h5"), "r+") as file:
        file["bags/group"][0], file["instances/features"][0, 0], file.attrs["root"] = "mine", 7, "elsewhere"
    with Store(Path("f.h5")) as store:
        store.verify()
        assert (store.catalog.bags[0].group, store.catalog.root) == ("mine", "elsewhere")
        assert store.rows(0)["instances/features"][0, 0] == 7


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("name", "dataset"), [("features", "instances/features"), ("encodings", "bags/encoding")])
def test_features_that_are_not_finite_are_refused(name, dataset, value):
    with h5py.File(shutil.copy(ARCHIVE / f"{name}.h5", "f.h5"), "r+") as file:
        file[dataset][file["bags/offsets"][3] if name == "features" else 3, 1] = value
    with pytest.raises(mmil.InputError, match=f"f.h5: {dataset} holds NaN or infinity, in bag pictures/tomato3.png"):
        mmil.train_classifier("f.h5", "m.h5")


def test_a_rerun_adds_appearances_to_a_store_of_version_1(extract, caplog):
    whole = extract("whole.h5")
    with h5py.File(shutil.copy(whole, "f.h5"), "r+") as file:
        file.attrs["format_version"] = 1
        del file["images/appearance"]
    with caplog.at_level(logging.INFO, "mmil"):
        assert_same_arrays(extract(), whole)
    assert "24 bags reused" in caplog.text
    assert arrays("f.h5")["images/appearance"].any()
    before = stamp(Path("f.h5"))
    assert stamp(extract()) == before
