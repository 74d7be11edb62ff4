"""Learn what tells two objects of one class apart, so that neighbours that touch can be parted.

A token says which part it shows, a head or a leg, and also whose: its colour, pose, size and place. Objects that lie
well apart need no help to be found, and they show which is which. The directions along which their tokens differ
between objects, and agree within one, give each token its marks. No true box is needed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

_MARKS, _RIDGE = 32, 0.05
_TOKENS = 48  # of an object, at most
_FEWEST_TOKENS = 3
_TRUST, _HALF_TRUSTED = 0.85, 10  # the marks' say beside the map's dips, and the images at which they have half of it


class Scatter(NamedTuple):
    """Rows (n, D) whose outer products add up to one covariance for each object, or for each set of neighbours."""

    within: list[np.ndarray]
    between: list[np.ndarray]

    @classmethod
    def of(cls, classes: Sequence[Sequence[np.ndarray]]) -> Self:
        """From the standardised tokens (n, D) of each object in one image, class by class."""
        scatter = cls([], [])
        for objects in classes:
            means = []
            for tokens in (tokens for tokens in objects if len(tokens) >= _FEWEST_TOKENS):
                means.append(tokens.mean(axis=0))
                some = tokens[:: -(-len(tokens) // _TOKENS)]
                scatter.within.append((some - means[-1]) / len(some) ** 0.5)
            if len(means) > 1:
                scatter.between.append((means - np.mean(means, axis=0)) / (len(means) - 1) ** 0.5)
        return scatter


@dataclass
class Identity:
    directions: np.ndarray  # (D, K): along each, an object's own tokens have a variance of 1 / K at most
    trust: float

    @classmethod
    def fit(cls, scatters: Iterable[Scatter], dimension: int) -> Self:
        """Where no image has two objects, there are no marks."""
        from scipy.linalg import eigh

        sums, counts = np.zeros((2, dimension, dimension)), np.zeros(2)
        for scatter in scatters:
            for side, parts in enumerate(scatter):
                if parts:
                    rows = np.concatenate(parts)
                    sums[side], counts[side] = sums[side] + rows.T @ rows, counts[side] + len(parts)
        if not counts[1]:
            return cls(np.zeros((dimension, 0), np.float32), 0.0)
        within, between = sums / counts[:, None, None]
        directions = eigh(between, within + _RIDGE * np.eye(dimension))[1][:, -_MARKS:]
        trust = _TRUST * counts[1] / (counts[1] + _HALF_TRUSTED)
        return cls((directions / directions.shape[1] ** 0.5).astype(np.float32), float(trust))
