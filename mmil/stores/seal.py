"""A checksum of the bytes that HDF5 has none for, appended to the file.

Fletcher-32 covers the chunks of numeric datasets, but nothing covers text, and HDF5 can loop for ever on a damaged
heap of strings. So all bytes outside those chunks get one CRC-32, which is checked before HDF5 sees the file.

HDF5 ignores what follows its own end of file, and cuts it off when it writes. So a store that was edited with h5py
or repacked has no seal, and is not mistaken for a damaged one.
"""

import os
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

_MAGIC = b"mmilseal"
_FOOTER = struct.Struct("<32sQI8s")  # kind, number of ranges, CRC-32, magic; before it lie the ranges' (start, stop)
_PIECE_BYTES = 2**20
# The values of the attributes `format` and `kind`, which the writer puts first in the first heap.
_FIRST_STRINGS, _HEAD_BYTES = re.compile(rb"GCOL.{28}mmil\0{4}.{16}([a-z]+)", re.DOTALL), 8192


def append_seal(path: Path, kind: str, chunks: list[tuple[int, int]]) -> None:
    """Seal a closed HDF5 file. `chunks` are the (start, stop) of the bytes that have checksums already."""
    with path.open("r+b") as file:
        edges = np.array([0, *np.ravel(sorted(chunks)), file.seek(0, os.SEEK_END)], "<u8").reshape(-1, 2)
        ranges = edges[edges[:, 0] < edges[:, 1]]
        checksum = _checksum(file, ranges)
        file.seek(0, os.SEEK_END)
        file.write(ranges.tobytes() + _FOOTER.pack(kind.encode(), len(ranges), checksum, _MAGIC))


def seal_is_broken(path: Path) -> bool:
    """Whether the file has a seal, and its bytes differ from those that were sealed."""
    with path.open("rb") as file:
        if not (footer := _footer(file)):
            return False
        _, count, checksum = footer
        if (end := file.tell() - _FOOTER.size - 16 * count) < 0:
            return True
        file.seek(end)
        ranges = np.frombuffer(file.read(16 * count), "<u8").reshape(-1, 2)
        edges = np.append(ranges, np.uint64(end))
        return bool((edges[1:] < edges[:-1]).any()) or _checksum(file, ranges) != checksum


def marked_kinds(path: Path) -> set[str]:
    """The kind of store that each end of the file names, read without HDF5. Empty for a file that is not mmil's."""
    with path.open("rb") as file:
        found = _FIRST_STRINGS.findall(file.read(_HEAD_BYTES))[:1]
        found += [footer[0].rstrip(b"\0")] if (footer := _footer(file)) else []
    return {kind.decode(errors="replace") for kind in found}


def _footer(file: BinaryIO) -> tuple[bytes, int, int] | None:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _FOOTER.size))
    last = file.read()
    return _FOOTER.unpack(last)[:3] if len(last) == _FOOTER.size and last.endswith(_MAGIC) else None


def _checksum(file: BinaryIO, ranges: np.ndarray) -> int:
    checksum = 0
    for start, stop in ranges.tolist():
        for at in range(start, stop, _PIECE_BYTES):
            checksum = zlib.crc32(os.pread(file.fileno(), min(_PIECE_BYTES, stop - at), at), checksum)
    return checksum
