"""Find the near-copies among many images, from their appearances (see appearance.py).

Candidates are each image's nearest neighbours by its lowest spatial frequencies, which a small crop hardly changes.
Each candidate pair is then aligned and compared in detail (see alignment.py).
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from mmil.compute.neighbours import components, neighbour_pairs
from mmil.images.alignment import distances

_FREQUENCIES, _NEIGHBOURS, _LEAST_COSINE = 8, 6, 0.65
_MOST_DISTANCE = 0.3
_CHUNK = 512
_CROWD_BAGS, _CROWD_SHARE = 8, 2 / 3


def near_copies(appearances: Sequence[bytes], bag: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Number the images so that near-copies, even through others, share a number.

    bag: (N,) each image's bag.  member: (B, S) bool, the classes of each bag.

    Where most of a class would be one chain, that is how the class looks (parts from one production line, the empty
    frames of one camera). Within such a crowd, only images that are much closer than is usual there stay joined.
    """
    pairs, distance = _close_pairs(appearances)
    member = np.column_stack([member, np.ones(len(member), bool)])
    while True:
        chain = components(len(appearances), pairs)
        crowds = _crowds(chain, bag, member)
        if not crowds:
            return chain
        for crowd in crowds:
            inside = chain[pairs[:, 0]] == crowd
            kept = ~inside | (distance < np.median(distance[inside]) / 2)
            pairs, distance = pairs[kept], distance[kept]


def _crowds(chain: np.ndarray, bag: np.ndarray, member: np.ndarray) -> list[int]:
    chain, bag = np.divmod(np.unique(chain * len(member) + bag), len(member))
    sizes, most = np.bincount(chain), _CROWD_SHARE * member.sum(axis=0)
    ends = np.cumsum(sizes)
    return [
        number
        for number in np.flatnonzero(sizes >= _CROWD_BAGS).tolist()
        if (member[bag[ends[number] - sizes[number] : ends[number]]].sum(axis=0) > most).any()
    ]


def _close_pairs(appearances: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    side = isqrt(len(appearances[0]))

    def thumbnails(rows: np.ndarray) -> np.ndarray:
        return np.frombuffer(b"".join([appearances[row] for row in rows.tolist()]), np.uint8).reshape(-1, side, side)

    def chunks(rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(_CHUNK, len(rows), _CHUNK))

    spectra = np.concatenate([_spectra(thumbnails(rows)) for rows in chunks(np.arange(len(appearances)))])
    pairs = neighbour_pairs(spectra, _NEIGHBOURS, _LEAST_COSINE)
    distance = np.concatenate([distances(*map(thumbnails, chunk.T)) for chunk in chunks(pairs)])
    return pairs[distance < _MOST_DISTANCE], distance[distance < _MOST_DISTANCE]


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """The first cosine coefficients, less the mean, at unit length. The edges, which a crop takes, count for less."""
    places = (np.arange(thumbnails.shape[1]) + 0.5) / thumbnails.shape[1]
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), places)) * np.sqrt(np.sin(np.pi * places))
    window, *others = np.kron(waves, waves)
    basis = np.array([wave - window * wave.sum() / window.sum() for wave in others], np.float32)
    spectra = thumbnails.reshape(len(thumbnails), -1).astype(np.float32) @ basis.T
    return np.asarray(spectra / np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1))
