"""Write a store, bag by bag."""

import io
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mmil.compute.signals import uninterrupted
from mmil.data.catalog import Catalog
from mmil.stores import catalogs, layout
from mmil.stores.contents import Arrays, Header, stacked
from mmil.stores.seal import append_seal

_BUFFER_BYTES = 12_000_000
_SMALL_CHUNK, _LARGE_CHUNK = 2**13, 2**18  # bytes
_CACHED_BYTES = 2**28


class _DeferringFile(io.FileIO):
    """A file that records a write error for its owner to raise, since HDF5 cannot close a file after seeing one.

    From then on writes are held in memory: HDF5 reads some of them back, and crashes on anything else.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "x+")
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        if rest:
            self._unwritten.append((self.tell(), bytes(rest)))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        found = super().readinto(view) or 0
        view[found:] = bytes(len(view) - found)
        for at, data in self._unwritten:
            if (low := max(at, start)) < (high := min(at + len(data), start + len(view))):
                view[low - start : high - start] = data[low - at : high - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


def _chunk_rows(row_bytes: int, bag_sizes: Sequence[int]) -> int:
    """A chunk is read and checksummed whole, so one bag's chunks should hold little of its neighbours."""
    bag_bytes = row_bytes * sum(bag_sizes) // max(1, len(bag_sizes))
    if bag_bytes < _SMALL_CHUNK:  # many such bags are read at once
        return max(1, 4 * _SMALL_CHUNK // row_bytes)
    if len(set(bag_sizes)) == 1 and bag_bytes <= 4 * _LARGE_CHUNK:
        return bag_sizes[0]
    return max(1, min(max(bag_bytes // 8, _SMALL_CHUNK), _LARGE_CHUNK) // row_bytes)


class Writer:
    """Fills a new file. After `finish` it is a whole store; otherwise it is to be deleted."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self._raw = _DeferringFile(path)
        with self._writing():
            self._file = h5py.File(self._raw, "w", libver=("v110", "v110"), rdcc_nbytes=0)  # with checksummed metadata
            self._file.attrs.update(format=layout.FORMAT, kind=kind)
        self._buffer: list[Arrays] = []
        self._buffered = 0
        self._sizes: dict[str, list[int]] = defaultdict(list)  # of each bag, in each table
        self._datasets: dict[str, h5py.Dataset] = {}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with uninterrupted():
            try:
                yield
            finally:
                if self._raw.error:
                    raise self._raw.error

    def append(self, rows: Arrays) -> None:
        """Add the next bag. Every bag gives the same datasets, though it may have no rows in some."""
        for table, size in {name.split("/")[0]: len(values) for name, values in rows.items()}.items():
            self._sizes[table].append(size)
        self._buffer.append(rows)
        self._buffered += sum(values.nbytes + 100 for values in rows.values())
        if self._buffered >= _BUFFER_BYTES:
            with self._writing():
                self._flush(last=False)
            # Left in the page cache, a large store pushes all else out, and finding room takes longer than writing.
            if self._raw.tell() > _CACHED_BYTES and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(self._raw.fileno(), _CACHED_BYTES, 0, os.POSIX_FADV_DONTNEED)

    def _flush(self, last: bool) -> None:
        for name, values in stacked(self._buffer).items():
            values = layout.storable(values)
            if name in self._datasets:
                column = self._datasets[name]
                column.resize(len(column) + len(values), axis=0)
                column[len(column) - len(values) :] = values
            else:
                self._create(name, values, self._sizes[name.partition("/")[0]], grows=not last)
        self._buffer, self._buffered = [], 0

    def _create(self, name: str, values: np.ndarray, bag_sizes: Sequence[int] = (), grows: bool = False) -> None:
        numeric, options = values.dtype.kind != "O", dict[str, Any]()
        if grows or (numeric and values.ndim and values.size):  # HDF5 has checksums only for chunks of numbers
            row = values.shape[1:]
            rows = _chunk_rows(values.itemsize * math.prod(row), bag_sizes)
            options = {
                "chunks": (rows if grows else min(rows, len(values)), *row),
                "maxshape": (None, *row) if grows else None,
                "fletcher32": numeric,
                "fill_time": "never" if numeric else "ifset",
            }
        self._datasets[name] = self._file.create_dataset(name, data=values, **options)

    def finish(self, header: Header, catalog: Catalog) -> None:
        """Write all that is not a bag's rows, and close the file."""
        sizes = {"instances": [0] * len(catalog.bags)} | self._sizes
        offsets = {
            name: np.cumsum([0, *sizes[table]], dtype=np.int64)
            for table, name in layout.OFFSETS.items()
            if table in sizes
        }
        with self._writing():
            self._flush(last=True)
            for name, values in (offsets | catalogs.catalog_arrays(catalog) | layout.header_arrays(header)).items():
                self._create(name, layout.storable(values))
            self._file.attrs.update(layout.attributes(header, catalog))
            chunks = self._checksummed_bytes()
            self._file.close()
        self._raw.close()
        append_seal(self.path, header.kind, chunks)

    def _checksummed_bytes(self) -> list[tuple[int, int]]:
        self._file.flush()
        chunks: list[tuple[int, int]] = []
        for dataset in self._datasets.values():
            if dataset.fletcher32:
                dataset.id.chunk_iter(lambda chunk: chunks.append((chunk.byte_offset, chunk.byte_offset + chunk.size)))
        return chunks

    def abandon(self) -> None:
        """Close the file without finishing it."""
        with suppress(OSError), uninterrupted():  # a failed write has been reported already
            self._file.close()
            self._raw.close()
