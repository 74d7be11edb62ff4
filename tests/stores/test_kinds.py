"""A kind of store needs no more than its line in the table."""

from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays

import mmil
from mmil.data.catalog import Bag, Catalog
from mmil.engine.per_bag import write_store
from mmil.engine.sharding import sharded
from mmil.stores import writing
from mmil.stores.contents import Header, Item
from mmil.stores.reading import Store


class Detections:
    path, waiting, header = Path("photos"), 0, Header("predictions", {"predict": {}})

    def __init__(self, counts):
        self.counts = counts
        bags = [Bag(f"{i}.png", (), digest=str(i)) for i in range(len(counts))]
        self.catalog = Catalog("photos", ["a"], bags, np.ones((len(bags), 1), np.int8))

    def identify(self, index):
        return self.catalog.bags[index]

    def read(self, index):
        count = self.counts[index]
        rows = {
            "bags/scores": np.full((1, 1), index, np.float32),
            "objects/boxes": np.full((count, 4), index, np.int32),
            "objects/mask": np.array([f"mask {index}"] * count, object),
        }
        return Item(self.identify(index), rows)


@pytest.mark.parametrize("buffer", [1, 10**7])
@pytest.mark.parametrize("counts", [[0, 2, 0, 1, 0], [0] * 5])
def test_bags_may_have_no_objects(counts, buffer, monkeypatch):
    monkeypatch.setattr(writing, "_BUFFER_BYTES", buffer)
    source = Detections(counts)
    whole = write_store(source, Path("whole.h5"), [], 1)
    assert np.diff(arrays(whole)["bags/object_offsets"]).tolist() == counts
    with Store(whole, "predictions") as store:
        assert store.header.learnt == {}
        for index in range(5):
            np.testing.assert_equal(store.rows(index), source.read(index).rows)
    shards = [write_store(sharded(source, f"{i}/4"), Path(f"{i}.h5"), [], 1) for i in range(4)]
    assert_same_arrays(mmil.merge(shards, "merged.h5"), whole)
