"""Read rows of a checksummed dataset at the speed of memory.

HDF5 computes Fletcher-32 a word at a time, under h5py's one lock, which takes four times as long as the read. So the
chunks are read as they lie, and NumPy checks the first of Fletcher's two sums, which any flipped bit changes.
"""

import math

import h5py
import numpy as np

_MODULUS = 2**16 - 1


class ChunkReader:
    """Rows of a dataset for which `suits` holds."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._id, self._dtype, self._length = dataset.id, dataset.dtype, len(dataset)
        self._rows, *self._row = dataset.chunks
        self._bytes = math.prod(dataset.chunks) * dataset.dtype.itemsize

    @staticmethod
    def suits(dataset: h5py.Dataset) -> bool:
        """Whether the chunks are whole rows of plain numbers, with a checksum and no other filter."""
        return bool(
            dataset.fletcher32
            and dataset.id.get_create_plist().get_nfilters() == 1
            and dataset.dtype.kind in "fiu"
            and dataset.chunks[1:] == dataset.shape[1:]
            and dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED
        )

    def __getitem__(self, where: slice) -> np.ndarray:
        start, stop, _ = where.indices(self._length)
        firsts, size = range(start - start % self._rows, stop, self._rows), self._bytes
        raw = np.empty(len(firsts) * size + 4, np.uint8)
        for number, first in enumerate(firsts):
            chunk = raw[number * size : (number + 1) * size + 4]  # the next chunk overwrites this one's checksum
            self._id.read_direct_chunk((first, *[0] * len(self._row)), out=chunk)
            if not _matches(chunk):
                raise OSError("a checksum does not match")
        return raw[:-4].view(self._dtype).reshape(-1, *self._row)[start - firsts.start : stop - firsts.start]


def _matches(chunk: np.ndarray) -> bool:
    """The sum of the big-endian 16-bit words, modulo 65535, must equal the low half of the checksum.

    Modulo 65535, a 32-bit word equals the sum of its halves, and swapping a word's bytes multiplies it by 256.
    """
    whole = (len(chunk) - 4) // 4 * 4
    total = int(chunk[:whole].view("<u4").sum(dtype=np.uint64)) + int.from_bytes(chunk[whole:-4], "little")
    return (256 * total - int.from_bytes(chunk[-4:-2], "little")) % _MODULUS == 0
