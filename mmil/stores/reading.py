"""Open a store and read its bags."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from mmil.compute.ragged import rows_of
from mmil.data.catalog import Bag, Catalog
from mmil.data.shards import require_whole
from mmil.errors import InputError
from mmil.stores import catalogs, layout, narrowing
from mmil.stores.blocks import Block
from mmil.stores.chunks import ChunkReader
from mmil.stores.contents import PROVISIONAL, Arrays, Header, Item, Recipe
from mmil.stores.kinds import KINDS
from mmil.stores.seal import marked_kinds, seal_is_broken

_BLOCK_BYTES, _CACHED_BLOCKS, _MIN_BAGS_PER_BLOCK = 2**17, 512, 16  # small bags are read in blocks, which are cached
_VERIFIED_BYTES = 2**22  # at a time
_TEXT_BYTES = 500  # what reading a string costs
_LEAST_ROW_BYTES = 128  # that an instance counts for in a block, since what is computed from it takes room too
_SPARSEST = 64  # times as many rows as are wanted, which may be read for a block


class DamagedStoreError(InputError):
    """A store whose bytes have changed since it was written, or whose features are not finite."""


def is_hdf5(path: Path) -> bool:
    """Whether a path is meant as a store, rather than as a table or a folder."""
    return path.is_file() and (path.suffix in (".h5", ".hdf5") or h5py.is_hdf5(path) or bool(marked_kinds(path)))


def _all_finite(values: np.ndarray) -> bool:
    if values.dtype != np.float16:
        return bool(np.isfinite(values).all())
    # NumPy's float16 is twenty times slower than this look at the exponents.
    return bool(values.view(np.int16).max(initial=0) < 0x7C00 and values.view(np.uint16).max(initial=0) < 0xFC00)


class Store:
    """An open store of one of `kinds`, or of any. A shard is refused unless `shard_ok`. Threads may share it."""

    waiting = 0

    def __init__(self, path: Path, *kinds: str, shard_ok: bool = False) -> None:
        self.path = path
        self._layouts: dict[str, tuple[list[int], int]] = {}
        self._blocks: dict[tuple[str, int], np.ndarray] = {}
        self._chunk_readers: dict[str, ChunkReader | None] = {}
        if not path.is_file():
            raise InputError(f"{path}: {'a folder, not a store' if path.is_dir() else 'no such file'}")
        if seal_is_broken(path):
            raise DamagedStoreError(f"{path}: the store is damaged (its checksum does not match); make it again")
        try:
            # A store never changes once it has its name, so readers need no lock. Whole rows need no chunk cache.
            self._file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
        except OSError as error:
            if h5py.is_hdf5(path) or marked_kinds(path):
                raise DamagedStoreError(f"{path}: the store is cut short or damaged; make it again") from error
            raise InputError(f"{path}: not an mmil store") from error
        try:
            self._read_attributes()
            if kinds and self.kind not in kinds:
                wanted = " or ".join(f"{kind} (from `mmil {KINDS[kind].made_by}`)" for kind in kinds)
                raise InputError(f"{path}: holds {self.kind}, but this needs {wanted}")
            if not shard_ok:
                require_whole(path, catalogs.read_shard(self.attributes))
        except InputError:
            self.close()
            raise

    def _read_attributes(self) -> None:
        with self._refusing_damage():
            attributes = self._file.attrs
            if str(attributes.get("format")) != layout.FORMAT:
                raise InputError(f"{self.path}: an HDF5 file, but not an mmil store")
            if (version := attributes["format_version"]) > layout.FORMAT_VERSION:
                raise InputError(f"{self.path}: format version {version} is newer than this mmil reads; upgrade mmil")
            self.kind: str = attributes["kind"]
            self.recipe: Recipe = json.loads(attributes["recipe"])
            self.attributes = dict(attributes)
            self._datasets = layout.datasets(self._file)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, OSError, ValueError, RuntimeError, TypeError, AttributeError) as error:
            cause = "a checksum does not match" if "filter returned failure" in str(error) else error
            raise DamagedStoreError(f"{self.path}: the store is damaged ({cause}); make it again") from error

    def verify(self) -> None:
        """Read every number, so that damage anywhere is refused now. Text was checked on opening."""
        for name, data in self._datasets.items():
            if data.fletcher32 or name in layout.FEATURES:
                step = 1 + _VERIFIED_BYTES * len(data) // (1 + data.nbytes)
                for start in range(0, len(data), step):
                    self.array(name, slice(start, start + step))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @cached_property
    def header(self) -> Header:
        """The recipe, the learnt arrays and what the fits saw."""
        with self._refusing_damage():
            return layout.read_header(self._file)

    @cached_property
    def catalog(self) -> Catalog:
        """The classes, bags, labels and images."""
        with self._refusing_damage():
            return catalogs.read_catalog(self._file)

    @cached_property
    def offsets(self) -> dict[str, np.ndarray]:
        """For each table, where each bag's rows start."""
        tables = {table: self.array(name) for table, name in layout.OFFSETS.items() if name in self._datasets}
        return tables | {"bags": np.arange(len(tables["images"]))}

    @cached_property
    def _columns(self) -> list[str]:
        return [name for name in self._datasets if layout.is_column(name)]

    def leave_out(self, *columns: str) -> None:
        """Omit these datasets from `rows` and `read` from now on."""
        self._columns = [name for name in self._columns if name not in columns]

    def shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and type of every dataset."""
        return {
            name: (data.shape, "text" if data.dtype.kind in "OS" else data.dtype.name)
            for name, data in self._datasets.items()
        }

    def array(self, name: str, where: slice | tuple[()] = ()) -> np.ndarray:
        """A dataset, or some of its rows."""
        with self._refusing_damage():
            if where and name not in self._chunk_readers:
                data = self._datasets[name]
                self._chunk_readers[name] = ChunkReader(data) if ChunkReader.suits(data) else None
            reader = self._chunk_readers.get(name)
            values = reader[where] if where and reader else layout.values_of(self._datasets[name], where)
            if name == narrowing.VALUES and values.dtype == np.int8:
                values = narrowing.widened(values, self.array(narrowing.STEPS, where))
        if name in layout.FEATURES and not _all_finite(values):
            row = np.argwhere(~np.isfinite(values))[0, 0] + ((where.start or 0) if where else 0)
            bag = self.catalog.bags[np.searchsorted(self.offsets[name.partition("/")[0]], row, "right") - 1]
            raise DamagedStoreError(f"{self.path}: {name} holds NaN or infinity, in bag {bag.name}; make it again")
        return values

    def column(self, name: str, index: int) -> np.ndarray:
        """One bag's rows of one dataset."""
        offsets, per_block = self._layouts.get(name) or self._layout(name)
        start, stop = offsets[index], offsets[index + 1]
        if per_block < _MIN_BAGS_PER_BLOCK:
            return self.array(name, slice(start, stop))
        first = index - index % per_block
        if (block := self._blocks.get((name, first))) is None:
            if len(self._blocks) >= _CACHED_BLOCKS:
                self._blocks = {}
            block = self.array(name, slice(offsets[first], offsets[min(first + per_block, len(offsets) - 1)]))
            self._blocks[name, first] = block
        return block[start - offsets[first] : stop - offsets[first]].copy()

    def _layout(self, name: str) -> tuple[list[int], int]:
        """Where each bag's rows start, and how many bags to read together: a call to HDF5 costs as much as 100 KB."""
        offsets, data = self.offsets[name.partition("/")[0]], self._datasets[name]
        self._layouts[name] = offsets.tolist(), _BLOCK_BYTES * len(offsets) // (1 + _bytes_of(data))
        return self._layouts[name]

    def identify(self, index: int) -> Bag:
        """The bag with its digests."""
        return self.catalog.bags[index]

    def rows(self, index: int) -> Arrays:
        """One bag's rows of every dataset that a stage computed."""
        return {name: self.column(name, index) for name in self._columns}

    def read(self, index: int) -> Item:
        """One bag with its rows."""
        return Item(self.catalog.bags[index], self.rows(index))

    def provisional(self) -> set[int]:
        """The bags that a rerun should try again, though they are listed."""
        bags = len(self._datasets["bags/labels"])
        marked = np.flatnonzero(self.array(PROVISIONAL)).tolist() if PROVISIONAL in self._datasets else ()
        return {*marked, *range(self.attributes.get(layout.WRITTEN, bags), bags)}

    @property
    def can_grow(self) -> bool:
        """Whether a `Writer` can add bags to it."""
        grows = all(self._datasets[name].maxshape[0] is None for name in self._columns)
        return grows and self.attributes["format_version"] == layout.FORMAT_VERSION

    def bag_bytes(self) -> np.ndarray:
        """(B,) about how much each bag's rows hold."""
        return self._bag_bytes

    @cached_property
    def _bag_bytes(self) -> np.ndarray:
        row_bytes = dict.fromkeys(self.offsets, 0)
        for name in self._columns:
            row_bytes[name.partition("/")[0]] += _bytes_of(self._datasets[name]) // max(1, len(self._datasets[name]))
        row_bytes["instances"] = max(row_bytes["instances"], _LEAST_ROW_BYTES)
        return np.asarray(sum(np.diff(self.offsets[table]) * size for table, size in row_bytes.items()))

    def block(self, indices: np.ndarray) -> Block | None:
        """These bags, whose indices rise, unless they lie too far apart to be read at once."""
        first, end = int(indices[0]), int(indices[-1]) + 1
        if self._bag_bytes[first:end].sum() > _SPARSEST * self._bag_bytes[indices].sum():
            return None
        rows, sizes = {}, {}
        for name in self._columns:
            offsets = self.offsets[table := name.partition("/")[0]]
            sizes[table] = offsets[indices + 1] - offsets[indices]
            rows[name] = self.array(name, slice(int(offsets[first]), int(offsets[end])))
            if end - first > len(indices):
                rows[name] = rows[name][rows_of(offsets[indices] - offsets[first], sizes[table])]
        return Block([*map(self.catalog.bags.__getitem__, indices.tolist())], rows, sizes)


def _bytes_of(data: h5py.Dataset) -> int:
    return int(data.size * (_TEXT_BYTES if data.dtype.kind == "O" else data.dtype.itemsize))
