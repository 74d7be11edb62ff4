"""Draw a whole object's box from a classifier's evidence, which tends to sit on its most telling part.

Learning: in each training image, the tokens that look like those with the most evidence for its class stand in
for the object. A linear discriminant between them and the rest of the same image then responds to the whole
object and not to its usual surroundings. No true box is used.

Drawing: the discriminant's map is spread among look-alike tokens. It is raised where any class responds, and
lowered where tokens look like the image's border or belong to another class that was found. It is then cut at
about half its peak, and the box is that of the connected piece with the most evidence.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmil.compute.halves import widen
from mmil.features.scaling import standardisation, unit
from mmil.objects.affinity import diffuse
from mmil.objects.heat import boxes_of_best_pieces, peaks

_RIDGE = 0.5
_OBJECTS, _BORDER, _RIVALS = 0.5, 0.3, 0.3


@dataclass
class Extent:
    mean: np.ndarray  # (D,)
    scale: np.ndarray  # (D,)
    weights: np.ndarray  # (D, C)

    @classmethod
    def untrained(cls, sample: np.ndarray, classes: int) -> Self:
        return cls(*standardisation(sample), np.zeros((sample.shape[1], classes), np.float32))

    def _grid(self, tokens: np.ndarray) -> np.ndarray:
        side = round(len(tokens) ** 0.5)
        return ((widen(tokens) - self.mean) * self.scale).reshape(side, side, -1)

    def contrasts(self, tokens: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """(D, K): an image's stand-in object less the rest, for each column of `evidence` (G * G, K)."""
        grid = self._grid(tokens)
        maps = diffuse(grid, evidence.reshape(*grid.shape[:2], -1)).reshape(evidence.shape)
        inside = maps > (np.quantile(maps, 0.15, axis=0) + peaks(maps)) / 2
        shares = inside / np.maximum(inside.sum(axis=0), 1) - ~inside / np.maximum((~inside).sum(axis=0), 1)
        return grid.reshape(len(tokens), -1).T @ shares.astype(np.float32)

    def fit(self, sample: np.ndarray, contrasts: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """`contrasts` gives each image's classes and their contrasts; `sample` is tokens of all images."""
        total = np.zeros(self.weights.shape)
        for classes, contrast in contrasts:
            total[:, classes] += contrast
        standard = (sample - self.mean) * self.scale
        covariance = standard.T @ standard / len(standard) + _RIDGE * np.eye(len(total))
        self.weights = np.linalg.solve(covariance, total).astype(np.float32)

    def boxes(self, tokens: np.ndarray, evidence: np.ndarray, present: np.ndarray) -> np.ndarray:
        """(C, 4) as fractions of the image, from tokens (G * G, D), evidence (G * G, C) and the classes found (C,)."""
        grid = self._grid(tokens)
        border = np.ones(grid.shape[:2], np.float32)
        border[1:-1, 1:-1] = 0
        spread = diffuse(grid, np.dstack([grid @ unit(self.weights.T).T, border])).reshape(len(tokens), -1)
        maps = _relative(spread[:, :-1])
        general = _OBJECTS * _relative(spread[:, :-1].mean(axis=1, keepdims=True))[:, 0] - _BORDER * spread[:, -1]
        found = np.pad(maps[:, present], ((0, 0), (2, 0)), constant_values=-np.inf)
        second, best = np.split(np.sort(found)[:, -2:], 2, axis=1)
        rivals = np.maximum(0, np.where(present & (maps == best), second, best) - maps / 2)
        return boxes_of_best_pieces(maps + general[:, None] - _RIVALS * rivals, evidence)


def _relative(maps: np.ndarray) -> np.ndarray:
    """Each column as a share of its peak. One that is nowhere clearly positive is not blown up."""
    return maps / np.maximum(peaks(maps), 0.1 * np.abs(maps).max(axis=0) + 1e-12)
