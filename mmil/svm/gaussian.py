"""A Gaussian kernel for a linear solver, by Nystroem's method.

    k(x, l) = exp(-gamma |x - l|^2) = exp(2 gamma (x.l - 1))    for x and l of unit length
    row(x) = K^-1/2 k(x, L)                                     for landmarks L, with K = k(L, L)

Then row(x).row(y) = k(x, y) wherever x or y is a landmark, so with up to `LANDMARKS` instances it is exact.
"""

from dataclasses import dataclass

import numpy as np

from mmil.compute.halves import aligned_zeros, narrow, padded, widen

LANDMARKS = 512
GAMMAS = (1.0, 2.0, 4.0)  # two rows lie about |x - l|^2 = 2 apart
_BIAS, _LEAST_EIGENVALUE, _BLOCK = 0.3, 1e-3, 8192


@dataclass
class GaussianSvm:
    """score = weights . k(x, L) + bias"""

    gamma: float
    weights: np.ndarray  # (C, m)
    bias: np.ndarray  # (C,)

    def scores(self, cosines: np.ndarray) -> np.ndarray:
        """(n, C), from the products (n, m) of instances and landmarks."""
        return _kernel(cosines, self.gamma) @ self.weights.T + self.bias


def landmarks_of(offsets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Their rows. Each bag has about as many, whatever its size."""
    sizes = np.diff(offsets)
    return np.sort(np.argsort(rng.exponential(np.repeat(sizes, sizes)))[:LANDMARKS])


class KernelRows:
    """`rows` are those that the solver takes, for float16 `instances` (n, D) and `landmarks` (m, D) of unit length."""

    def __init__(self, instances: np.ndarray, landmarks: np.ndarray, gamma: float) -> None:
        values, vectors = np.linalg.eigh(_kernel(landmarks @ landmarks.T, gamma))
        self._gamma, self._root, size = gamma, vectors / np.sqrt(np.maximum(values, _LEAST_EIGENVALUE)), len(values)
        self.rows = aligned_zeros((len(instances), padded(size + 1)), np.float16)
        self.rows[:, size] = _BIAS
        for start in range(0, len(instances), _BLOCK):
            cosines = widen(instances[start : start + _BLOCK]) @ landmarks.T
            self.rows[start : start + _BLOCK, :size] = narrow(_kernel(cosines, gamma) @ self._root)

    def svm(self, weights: np.ndarray) -> GaussianSvm:
        """From the solver's weights (C, P) on `rows`."""
        size = len(self._root)
        return GaussianSvm(self._gamma, weights[:, :size] @ self._root.T, _BIAS * weights[:, size])


def _kernel(cosines: np.ndarray, gamma: float) -> np.ndarray:
    return np.exp(2 * float(gamma) * (cosines - 1))
