"""Centre features, flatten their strongest directions, and scale each row to unit length.

    c = (x - mean) * scale,    y = c - U' diag(1 - g) U c,    row = [y / |y|, BIAS]

U holds the leading principal directions of c, and g_i = sqrt((l_r + m) / (l_i + m)), for eigenvalues l
with mean m and the first that is left alone l_r. This whitens by (l + m)^-1/2 where that matters, and gives
each row's length from r products instead of D:  |y|^2 = |c|^2 - sum_i (1 - g_i^2) (U_i.c)^2.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from mmil.compute.halves import narrow
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_order
from mmil.features.scaling import standardisation, standardised

BIAS = 0.3
RANK = 256


@dataclass
class Conditioning:
    """The centring, scaling and damping of features that comes before a codebook."""

    mean: np.ndarray  # (D,)
    scale: np.ndarray  # (D,)
    directions: np.ndarray  # (r, D)
    gains: np.ndarray  # (r,)

    def centred(self, features: np.ndarray) -> np.ndarray:
        return standardised(features, self.mean, self.scale)

    def flatten(self, centred: np.ndarray) -> np.ndarray:
        """c to y. The map is symmetric, so it also carries weights on y back to weights on c."""
        return centred - (centred @ self.directions.T * (1 - self.gains)) @ self.directions

    def lengths(self, centred: np.ndarray) -> np.ndarray:
        along = centred @ self.directions.T
        squares = np.einsum("...j,...j->...", centred, centred) - (along * along) @ (1 - self.gains**2)
        return np.sqrt(np.maximum(squares, 1e-12))

    def write_rows(self, features: np.ndarray, out: np.ndarray) -> None:
        """Fill padded float16 rows."""
        flat = self.flatten(self.centred(features))
        flat /= np.sqrt(np.maximum(np.einsum("ij,ij->i", flat, flat), 1e-12))[:, None]
        out[:, : flat.shape[1]], out[:, flat.shape[1]] = narrow(flat), BIAS


def fit(sample: np.ndarray, standardise: bool, jobs: int | None = None, rank: int = RANK) -> Conditioning:
    """Learn from (n, D) float32 rows, which are overwritten. `standardise` first gives each column unit variance."""
    mean, scale = standardisation(sample)
    scale = scale if standardise else np.ones_like(scale)
    sample -= mean
    sample *= scale
    scatter = reduce(np.add, in_order(lambda block: block.T @ block, np.array_split(sample, 4), jobs))
    with single_threaded_libraries():
        values, vectors = np.linalg.eigh(scatter / len(sample))
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    rank = min(rank, len(values) - 1)
    damped = values + values.mean() + 1e-30
    return Conditioning(mean, scale, np.ascontiguousarray(vectors[:, :rank].T), np.sqrt(damped[rank] / damped[:rank]))
