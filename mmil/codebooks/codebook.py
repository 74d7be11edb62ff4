"""A learnt codebook, and the response of instances to its codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mmil.codebooks import llc
from mmil.codebooks.conditioning import BIAS, Conditioning
from mmil.compute.halves import widen

_BLOCK = 2048  # instances at a time, so that a slide needs no float32 copy


@dataclass
class Codebook:
    """response = weights.x + bias, or with conditioning  weights.c / |y| + bias."""

    weights: np.ndarray  # (codes, D)
    bias: np.ndarray  # (codes,)
    conditioning: Conditioning | None
    gram: np.ndarray | None = None  # of the codes among the rows, where they are centres
    classes: np.ndarray | None = None  # the names of those that it was learnt from
    objective: np.ndarray | None = None  # of G-codes: (classes, iterations)

    @classmethod
    def from_rows(cls, learnt: np.ndarray, dimension: int, conditioning: Conditioning | None) -> Self:
        """From weights on the padded, conditioned rows that the solver saw."""
        weights = learnt[:, :dimension]
        if conditioning is None:
            return cls(weights.copy(), np.zeros(len(weights), np.float32), None)
        return cls(conditioning.flatten(weights), BIAS * learnt[:, dimension], conditioning)

    def responses(self, features: np.ndarray) -> np.ndarray:
        """(..., n, D) to (..., n, codes): products with G-codes, or LLC's weights for centres."""
        blocks = [features[..., start : start + _BLOCK, :] for start in range(0, features.shape[-2], _BLOCK)]
        products = np.concatenate([self._products(block) for block in blocks], axis=-2)
        if self.gram is None:
            return products
        flat = products.reshape(-1, len(self.gram))
        squares = np.full(len(flat), 1 + BIAS**2) if self.conditioning else np.square(widen(features)).sum(axis=-1)
        return llc.codes(flat, squares.ravel(), self.gram).reshape(products.shape)

    def _products(self, features: np.ndarray) -> np.ndarray:
        if self.conditioning is None:
            return widen(features) @ self.weights.T + self.bias
        centred = self.conditioning.centred(features)
        return centred @ self.weights.T / self.conditioning.lengths(centred)[..., None] + self.bias
