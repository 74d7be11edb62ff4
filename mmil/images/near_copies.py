"""Find the near-copies among many images, from their appearances (see appearance.py).

Candidates are each image's nearest neighbours by its lowest spatial frequencies, which a small crop hardly changes,
upright and under any mirroring or quarter turn; and the next image, which in a video is the next frame. Each pair is
then aligned and compared in detail (see alignment.py).
"""

import hashlib
from collections.abc import Iterator, Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np

from mmil.compute.neighbours import components, neighbour_pairs
from mmil.images.alignment import distances

_FREQUENCIES, _NEIGHBOURS, _LEAST_COSINE = 8, 6, 0.65
_TURNS, _NEAR_BEST_TURN = 8, 0.05  # a symmetric layout does not tell which turn is right, so several are tried
_MOST_DISTANCE = 0.3
_CHUNK = 512
_CROWD_BAGS, _CROWD_SHARE = 8, 2 / 3
_REMEMBERED: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}


class Chains(NamedTuple):
    """Which images are near-copies."""

    number: np.ndarray  # (N,), shared by near-copies, even through others
    look_alike: np.ndarray  # (N,) bool: it was in a crowd that was taken for separate images


def near_copies(appearances: Sequence[bytes], bag: np.ndarray, member: np.ndarray) -> Chains:
    """appearances: in the order of their names.  bag: (N,) each image's bag.  member: (B, S) bool, each bag's classes.

    Where most of a class would be one chain, that is either a video or how the class looks (parts from one production
    line, the empty frames of one camera). In a video, each image is much closer to the next than to any other at
    random. In another crowd, only such runs stay joined, and the images that are much closer than is usual there.
    """
    pairs, distance = _remembered_pairs(appearances)
    listed = member[bag].any(axis=1) | ~member.any()  # not those that only a model remembers, in no order
    member, look_alike = np.column_stack([member, np.ones(len(member), bool)]), np.zeros(len(bag), bool)
    while True:
        chain = components(len(appearances), pairs)
        kept = np.ones(len(pairs), bool)
        for crowd in _crowds(chain, bag, member):
            images, inside = np.flatnonzero(chain == crowd), chain[pairs[:, 0]] == crowd
            in_run = inside & (pairs[:, 1] == pairs[:, 0] + 1) & (distance < _usual_distance(appearances, images) / 2)
            runs = components(len(appearances), pairs[in_run])[images[np.take(listed, images)]]
            if np.bincount(runs, minlength=1).max() <= len(runs) / 2:
                kept &= ~inside | in_run | (distance < np.median(distance[inside]) / 2)
                look_alike[images] = True
        if kept.all():
            return Chains(chain, look_alike)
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


def _usual_distance(appearances: Sequence[bytes], images: np.ndarray) -> float:
    some = np.random.default_rng(0).permutation(images)[:_CHUNK]
    return float(np.median(distances(_thumbnails(appearances, some[1:]), _thumbnails(appearances, some[:-1]))))


def _remembered_pairs(appearances: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The stages of one run ask about the same images again and again: all, the training ones and the test ones."""
    digest = hashlib.sha256()
    for each in appearances:
        digest.update(each)
    found = _REMEMBERED.pop(digest.digest(), None) or _close_pairs(appearances)
    _REMEMBERED[digest.digest()] = found
    for oldest in list(_REMEMBERED)[:-3]:
        _REMEMBERED.pop(oldest, None)
    return found


def _close_pairs(appearances: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    total, side = len(appearances), isqrt(len(appearances[0]))
    basis = _basis(side)
    spectra = np.concatenate(
        [_thumbnails(appearances, rows).reshape(len(rows), -1) @ basis for rows in _chunks(np.arange(total))]
    )
    spectra /= np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1)
    pure = np.linalg.pinv(basis).reshape(-1, side, side)  # pictures that have one frequency each
    turns = np.rint([_turned(pure, turn).reshape(len(pure), -1) @ basis for turn in range(_TURNS)])
    # Upright neighbours are sought apart, so that the many turned ones do not crowd them out.
    found = [neighbour_pairs(spectra, _NEIGHBOURS, _LEAST_COSINE, some) for some in (turns[:1], turns)]
    pairs = np.concatenate([*found, np.arange(total - 1)[:, None] + (0, 1)])
    pairs = np.column_stack(np.divmod(np.unique(pairs @ (total, 1)), total))
    distance = np.ones(len(pairs))
    for rows in _chunks(np.arange(len(pairs))):
        one, other = pairs[rows].T
        cosines = (spectra[one] @ turns * spectra[other]).sum(axis=2)
        tried = cosines > np.maximum(_LEAST_COSINE, cosines.max(axis=0) - _NEAR_BEST_TURN)
        tried[0] = cosines[0] > _LEAST_COSINE
        first = [_turned(_thumbnails(appearances, one[its]), turn) for turn, its in enumerate(tried)]
        pair = np.nonzero(tried)[1]
        np.minimum.at(distance, rows[pair], distances(np.concatenate(first), _thumbnails(appearances, other[pair])))
    return pairs[distance < _MOST_DISTANCE], distance[distance < _MOST_DISTANCE]


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))


def _thumbnails(appearances: Sequence[bytes], rows: np.ndarray) -> np.ndarray:
    side = isqrt(len(appearances[0]))
    return np.frombuffer(b"".join([appearances[row] for row in rows.tolist()]), np.uint8).reshape(-1, side, side)


def _turned(pictures: np.ndarray, turn: int) -> np.ndarray:
    """One of the eight mirrorings and quarter turns of (N, S, S). 0 leaves them as they are."""
    return np.rot90(pictures[:, ::-1] if turn >= 4 else pictures, turn, (1, 2))


def _basis(side: int) -> np.ndarray:
    """(S * S, 63): the first cosine waves, less the mean. The edges, which a crop takes, count for less."""
    places = (np.arange(side) + 0.5) / side
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), places)) * np.sqrt(np.sin(np.pi * places))
    window, *others = np.kron(waves, waves)
    return np.array([wave - window * wave.sum() / window.sum() for wave in others], np.float32).T
