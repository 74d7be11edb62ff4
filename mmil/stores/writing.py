"""Write a store, bag by bag."""

import io
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mmil.compute.signals import uninterrupted
from mmil.data.catalog import Catalog
from mmil.stores import catalogs, layout, narrowing
from mmil.stores.contents import Arrays, Header, stacked
from mmil.stores.seal import append_seal

_BUFFER_BYTES = 12_000_000
_SMALL_CHUNK, _LARGE_CHUNK = 2**13, 2**18  # bytes
_CACHED_BYTES = 2**28
_OPTIONS = {"libver": ("v110", "v110"), "rdcc_nbytes": 0}  # this version of the format has checksums for its metadata


class _DeferringFile(io.FileIO):
    """A file that records a write error for its owner to raise, since HDF5 cannot close a file after seeing one.

    From then on writes are held in memory: HDF5 reads some of them back, and crashes on anything else.
    """

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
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
    """Fills a new file, or goes on from the first `kept` bags of a part. After `finish` it is a whole store."""

    def __init__(self, path: Path, kind: str, kept: int = 0) -> None:
        self.path, self._bags, self._described = path, kept, False
        self._raw = _DeferringFile(path, "r+" if kept else "x+")
        self._buffer: list[Arrays] = []
        self._buffered = 0
        self._sizes: dict[str, list[int]] = defaultdict(list)  # of each bag, in each table
        self._replaced: list[h5py.Dataset] = []  # while these are open, HDF5 writes nothing over them
        with self._writing():
            self._file = h5py.File(self._raw, "r+" if kept else "w", **_OPTIONS)
            self._datasets = layout.datasets(self._file)
            if kept:
                self._keep_first(kept)
            else:
                self._file.attrs.update(format=layout.FORMAT, kind=kind)

    def _keep_first(self, bags: int) -> None:
        offsets = {table: self._file[name][: bags + 1] for table, name in layout.OFFSETS.items() if name in self._file}
        for name, dataset in self._datasets.items():
            if layout.is_column(name):
                table = name.partition("/")[0]
                self._sizes[table] = np.diff(offsets.get(table, range(bags + 1))).tolist()
                dataset.resize(sum(self._sizes[table]), axis=0)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with uninterrupted():
            try:
                yield
            finally:
                if self._raw.error:
                    raise self._raw.error

    def append(self, rows: Arrays, sizes: Mapping[str, np.ndarray] | None = None, bags: int = 1) -> None:
        """Add the next bag, or a `Block` of them. Every bag gives the same datasets, though perhaps no rows in some."""
        for table, length in {name.partition("/")[0]: len(values) for name, values in rows.items()}.items():
            self._sizes[table] += sizes[table].tolist() if sizes and table in sizes else [length // bags] * bags
        self._bags += bags
        self._buffer.append(rows)
        self._buffered += sum(values.nbytes + 100 for values in rows.values())
        if self._buffered >= _BUFFER_BYTES:
            self.flush()
            # Left in the page cache, a large store pushes all else out, and finding room takes longer than writing.
            if self._raw.tell() > _CACHED_BYTES and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(self._raw.fileno(), _CACHED_BYTES, 0, os.POSIX_FADV_DONTNEED)

    def flush(self) -> None:
        """Write the rows so far, into datasets that can grow."""
        with self._writing():
            self._flush(last=False)

    def _flush(self, last: bool) -> None:
        rows = narrowing.narrowed(stacked(self._buffer))
        if narrowing.STEPS in rows and not self._datasets:
            self._start_without_reuse()
        for name, values in rows.items():
            values = layout.storable(values)
            if name in self._datasets:
                column = self._datasets[name]
                column.resize(len(column) + len(values), axis=0)
                column[len(column) - len(values) :] = values
            else:
                sizes = self._sizes[name.partition("/")[0]]
                self._create(name, values, sizes, grows=not last, **narrowing.filters(name, rows))
        self._buffer, self._buffered = [], 0

    def _start_without_reuse(self) -> None:
        """A compressed chunk moves as it grows. Its old place must stay as it is, since a saved part may name it."""
        attributes = dict(self._file.attrs)
        self._file.close()
        self._raw.truncate(0)
        self._file = h5py.File(self._raw, "w", fs_strategy="aggregate", **_OPTIONS)
        self._file.attrs.update(attributes)

    def _create(
        self, name: str, values: np.ndarray, bag_sizes: Sequence[int] = (), grows: bool = False, **filters: Any
    ) -> None:
        numeric, options = values.dtype.kind not in "OT", dict[str, Any]()
        if grows or (numeric and values.ndim and values.size):  # HDF5 has checksums only for chunks of numbers
            row = values.shape[1:]
            rows = _chunk_rows(values.itemsize * math.prod(row), bag_sizes)
            options = {
                "chunks": (rows if grows else min(rows, len(values)), *row),
                "maxshape": (None, *row) if grows else None,
                "fletcher32": numeric,
                "fill_time": "never" if numeric else "ifset",
                **filters,
            }
        blank = values.dtype.kind == "T" and not (values != "").any()  # unwritten text reads as blank
        self._datasets[name] = self._file.create_dataset(
            name, values.shape, values.dtype, None if blank else values, **options
        )

    def _describe(self, header: Header, catalog: Catalog) -> None:
        """Write all that is not a bag's rows. Bags that are still to come have none."""
        sizes, waiting = {"instances": [0] * self._bags} | self._sizes, len(catalog.bags) - self._bags
        arrays: Arrays = {
            name: np.pad(np.array(sizes[table], np.int64), (1, waiting)).cumsum()
            for table, name in layout.OFFSETS.items()
            if table in sizes
        }
        for name in [name for name in self._datasets if not layout.is_column(name)]:
            if name in arrays or not self._described:
                self._replaced.append(self._datasets.pop(name))
                del self._file[name]
        if not self._described:
            arrays |= catalogs.catalog_arrays(catalog) | layout.header_arrays(header)
            self._file.attrs.pop("shard", None)
            self._file.attrs.update(layout.attributes(header, catalog))
        for name, values in arrays.items():
            self._create(name, layout.storable(values))
        self._described = True

    def save(self, header: Header, catalog: Catalog) -> None:
        """Make the bags so far outlast a crash: the file can be read as a part, whose other bags are provisional."""
        with self._writing():
            self._flush(last=False)
            self._describe(header, catalog)
            self._file.attrs[layout.WRITTEN] = self._bags
            self._file.flush()
        os.fsync(self._raw.fileno())

    def finish(self, header: Header, catalog: Catalog) -> None:
        """Write the rest, and close and seal the file."""
        with self._writing():
            self._flush(last=True)
            self._describe(header, catalog)
            self._file.attrs.pop(layout.WRITTEN, None)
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
