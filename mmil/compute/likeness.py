"""A hash of a bag's vectors that does not depend on their order, by which copies of imported bags are found.

It is a stored format. With mix the finaliser of SplitMix64, and x a value's bits as float32, all modulo 2^64:

    likeness = sum over rows of mix(sum over columns j of x[j] * mix(j + 1)), less its top bit

A bag of n x D values uses every (1 + n D // 2^19)-th column, but at least 16 of them.
"""

import numpy as np

_VALUES, _LEAST_COLUMNS = 2**19, 16


def likenesses(features: np.ndarray, sizes: np.ndarray) -> list[int]:
    """features: (N, D), the rows of the bags one below the other.  sizes: (B,), none of them 0."""
    dimension, ends = features.shape[1], np.cumsum(sizes)
    step = max(1, min(1 + int(sizes.max()) * dimension // _VALUES, dimension // _LEAST_COLUMNS))
    if step > 1 and len(sizes) > 1:
        return [likenesses(rows, np.array([len(rows)]))[0] for rows in np.split(features, ends[:-1])]
    bits = np.ascontiguousarray(features[:, ::step], np.float32).view(np.uint32)
    rows = _mixed(np.einsum("nd,d->n", bits, _mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64))))
    return list((np.add.reduceat(rows, ends - sizes) & np.uint64(2**63 - 1)).tolist())


def _mixed(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> 31))
