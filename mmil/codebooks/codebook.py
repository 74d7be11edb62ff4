"""A learnt codebook, and the response of instances to its codes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from mmil.codebooks.conditioning import BIAS, Conditioning
from mmil.compute.halves import widen


@dataclass
class Codebook:
    """response = weights.x + bias, or with conditioning  weights.c / |y| + bias."""

    weights: np.ndarray  # (codes, D)
    bias: np.ndarray  # (codes,)
    conditioning: Conditioning | None

    @classmethod
    def from_rows(cls, learnt: np.ndarray, dimension: int, conditioning: Conditioning | None) -> Self:
        """From weights on the padded, conditioned rows that the solver saw."""
        weights = learnt[:, :dimension]
        if conditioning is None:
            return cls(weights.copy(), np.zeros(len(weights), np.float32), None)
        return cls(conditioning.flatten(weights), BIAS * learnt[:, dimension], conditioning)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        conditioning = None
        if "conditioning/mean" in arrays:
            conditioning = Conditioning(*(arrays[f"conditioning/{field.name}"] for field in fields(Conditioning)))
        return cls(arrays["codes/weights"], arrays["codes/bias"], conditioning)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"codes/weights": self.weights, "codes/bias": self.bias}
        if self.conditioning:
            arrays |= {f"conditioning/{name}": value for name, value in vars(self.conditioning).items()}
        return arrays

    def responses(self, features: np.ndarray) -> np.ndarray:
        """(n, D) to (n, codes)."""
        if self.conditioning is None:
            return widen(features) @ self.weights.T + self.bias
        centred = self.conditioning.centred(features)
        return centred @ self.weights.T / self.conditioning.lengths(centred)[:, None] + self.bias
