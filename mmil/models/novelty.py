"""Tell bags that are unlike anything in training, by the distance to their nearest training examples.

    novelty = max over the bag's vectors of (mean distance to the 3 nearest references) / threshold

A bag is unfamiliar if that is above 1. The threshold is the distance that 1% of training bags exceed, when each is
compared with no reference of its own group or near-copies.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Self

import numpy as np

from mmil.compute.threads import in_order
from mmil.data.splits import balanced_order
from mmil.features.scaling import standardisation, unit
from mmil.geometry.tokens import as_grids
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Source

NEIGHBOURS = 3
_FALSE_MARKS = 0.01
_REFERENCES, _FEWEST_BAGS = 1000, 100  # bags of many images are sampled down to the first, but not below the second
_FEWEST_UNITS = 5  # with fewer independent bags, nothing is marked
_WIDEST, _SKETCH, _MOST_INSTANCES = 1024, 256, 2048
_LEAST_THRESHOLD, _LARGEST_VALUE = 0.01, 1e6  # within what float16 references and float32 distances can tell


def bag_vectors(rows: Arrays, imported: bool) -> np.ndarray:
    """(n, D): for each image of a backbone, its own vector and its mean token; else the encoding or mean instance."""
    if "bags/encoding" in rows:
        return _narrowed(rows["bags/encoding"])
    if "images/vector" in rows:
        from mmil.compute.halves import widen

        means = np.stack([widen(grid).mean(axis=(0, 1)) for grid in as_grids(rows, "instances/features")])
        return np.hstack([unit(widen(rows["images/vector"])), unit(means)])
    features = rows["instances/features"]
    mean = features[..., :: 1 + features.shape[-2] // _MOST_INSTANCES, :].mean(-2, np.float64, keepdims=True)
    return mean.astype(np.float32) if imported else _narrowed(mean)


def _narrowed(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors. Wide ones are folded with random signs (a count sketch), which keeps their distances."""
    return _folded(unit(vectors.astype(np.float32)), _WIDEST)


def _folded(vectors: np.ndarray, widest: int) -> np.ndarray:
    if (width := vectors.shape[1]) <= widest:
        return vectors
    padded = np.pad(vectors * _signs(width), ((0, 0), (0, -width % widest)))
    return padded.reshape(len(vectors), -1, widest).sum(axis=1)


@lru_cache(maxsize=4)
def _signs(width: int) -> np.ndarray:
    """From a bit generator's own stream, which NumPy never changes."""
    return 1 - 2 * (np.random.PCG64(0).random_raw(width) & 1).astype(np.float32)


@dataclass
class Novelty:
    """References (R, D) in float16, in the space (vector - mean) * scale."""

    mean: np.ndarray
    scale: np.ndarray
    references: np.ndarray
    threshold: float

    @classmethod
    def fit(cls, training: Training, source: Source, units: np.ndarray, seed: int, jobs: int | None) -> Self:
        """`source` has the training bags' rows as the model will see them, and `units` is a number for each bag."""
        imported, catalog = "import" in source.header.recipe, training.catalog
        images = np.mean([max(1, len(bag.images)) for bag in catalog.bags])
        order = balanced_order(catalog.labels, np.random.default_rng(seed))
        chosen = sorted(islice(order, max(_FEWEST_BAGS, int(_REFERENCES / images))))
        each = list(in_order(lambda i: bag_vectors(source.read(training.indices[i]).rows, imported), chosen, jobs))
        vectors, sizes = np.concatenate(each), [*map(len, each)]
        mean, scale = standardisation(vectors)  # imported features have scales of their own; unit vectors need none
        scale = scale if imported else np.ones_like(scale)
        kept = np.linspace(0, len(vectors) - 1, min(len(vectors), _REFERENCES)).astype(int)
        fitted = cls(mean, scale, ((vectors[kept] - mean) * scale).astype(np.float16), math.inf)
        owners, independent = np.repeat(units[chosen], sizes), len(np.unique(units[chosen]))
        if independent < _FEWEST_UNITS:
            return fitted
        distances = [fitted._distance(rows, owners[kept] != own) for rows, own in zip(each, units[chosen], strict=True)]
        return replace(fitted, threshold=_threshold(np.sort(distances), independent))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The novelty of bags (...), from their `bag_vectors` (..., n, D)."""
        return self._distance(vectors, slice(None)) / float(self.threshold)

    def sketch(self, vectors: np.ndarray) -> np.ndarray:
        """(B, at most 256) int8: each bag's direction from the mean, by which a store of predictions compares bags."""
        folded = _folded((np.atleast_2d(vectors.mean(axis=-2, dtype=np.float64)) - self.mean) * self.scale, _SKETCH)
        return np.asarray(np.round(127 * folded / np.abs(folded).max(axis=1, keepdims=True).clip(1e-300)), np.int8)

    @cached_property
    def _references(self) -> tuple[np.ndarray, np.ndarray]:
        wide = self.references.astype(np.float32)
        return np.ascontiguousarray(-2 * wide.T), (wide * wide).sum(axis=1)

    def _distance(self, vectors: np.ndarray, among: np.ndarray | slice) -> np.ndarray:
        references, lengths = self._references
        x = ((vectors - self.mean.astype(np.float64)) * self.scale).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        squares = (x.astype(np.float32) @ references)[..., among]
        squares += lengths[among]
        squares.partition(min(NEIGHBOURS, squares.shape[-1]) - 1)
        nearest = squares[..., :NEIGHBOURS] + (x * x).sum(axis=-1, keepdims=True)
        return np.asarray(np.sqrt(nearest.clip(0)).mean(axis=-1).max(axis=-1))


def _threshold(distances: np.ndarray, units: int) -> float:
    """From sorted held-out distances. Too few units show no 1% tail, so an exponential one is taken to follow them."""
    above = max(0, int(len(distances) * (_FALSE_MARKS - (1 - _FALSE_MARKS) / units)))
    top, median = distances[-1 - above], np.median(distances)
    beyond = (top - median) * max(0, math.log(1 / (_FALSE_MARKS * units))) / math.log(units / 2)
    return max(_LEAST_THRESHOLD, float(top + beyond) * (1 + 2 / units))  # the space was fitted to these very bags
