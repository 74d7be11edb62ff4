"""Write a store, bag by bag."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mmil.compute.signals import uninterrupted
from mmil.data.catalog import Catalog
from mmil.stores import catalogs, layout
from mmil.stores.contents import Arrays, Header, stacked

_BUFFER_BYTES = 12_000_000
_CHUNK_BYTES = 1_000_000
_CACHED_BYTES = 2**28


class _Sink(io.FileIO):
    """A file that keeps a failed write to itself, since HDF5 cannot close or free anything after seeing one.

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


class Writer:
    """Fills a new file. After `finish` it is a whole store; otherwise it is to be deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._sink = _Sink(path)
        with self._writing():
            self._file = h5py.File(self._sink, "w", rdcc_nbytes=0)
        self._buffer: list[Arrays] = []
        self._buffered = 0
        self._sizes: dict[str, list[int]] = defaultdict(list)  # of each bag, in each table
        self._columns: dict[str, h5py.Dataset] = {}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with uninterrupted():
            try:
                yield
            finally:
                if self._sink.error:
                    raise self._sink.error

    def append(self, rows: Arrays) -> None:
        for table, size in {name.split("/")[0]: len(values) for name, values in rows.items()}.items():
            self._sizes[table].append(size)
        self._buffer.append(rows)
        self._buffered += sum(values.nbytes + 100 for values in rows.values())
        if self._buffered >= _BUFFER_BYTES:
            with self._writing():
                self._flush(last=False)
            # Left in the page cache, a large store pushes all else out, and finding room takes longer than writing.
            if self._sink.tell() > _CACHED_BYTES and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(self._sink.fileno(), _CACHED_BYTES, 0, os.POSIX_FADV_DONTNEED)

    def _flush(self, last: bool) -> None:
        for name, values in stacked(self._buffer).items():
            values = layout.storable(values)
            if name in self._columns:
                column = self._columns[name]
                column.resize(len(column) + len(values), axis=0)
                column[len(column) - len(values) :] = values
            elif last:
                self._file[name] = values
            else:
                row = values.shape[1:]
                chunk = (max(1, _CHUNK_BYTES // (values.itemsize * int(np.prod(row)))), *row)
                fill = "ifset" if values.dtype.kind == "O" else "never"
                self._columns[name] = self._file.create_dataset(
                    name, data=values, maxshape=(None, *row), chunks=chunk, fill_time=fill
                )
        self._buffer, self._buffered = [], 0

    def finish(self, header: Header, catalog: Catalog) -> None:
        sizes = {"instances": [0] * len(catalog.bags)} | self._sizes
        offsets = {
            name: np.cumsum([0, *sizes[table]], dtype=np.int64)
            for table, name in layout.OFFSETS.items()
            if table in sizes
        }
        with self._writing():
            self._flush(last=True)
            for name, values in (offsets | catalogs.catalog_arrays(catalog) | layout.header_arrays(header)).items():
                self._file[name] = layout.storable(values)
            self._file.attrs.update(layout.attributes(header, catalog))
            self._file.close()
        self._sink.close()

    def abandon(self) -> None:
        with suppress(OSError), uninterrupted():  # a failed write has been reported already
            self._file.close()
            self._sink.close()
