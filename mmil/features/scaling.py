"""Ways to put features on a common scale."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector at length 1. Zeros stay zeros."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-12)[..., None]


def standardised(values: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A float32 copy, by a `standardisation`."""
    from mmil.compute.halves import widen

    wide = widen(values)
    return np.multiply(np.subtract(wide, mean, out=wide), scale, out=wide)


def standardisation(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and 1 / deviation, as float32. A column that is constant but for round-off gets 0."""
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = sample - mean
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(sample))
    varies = deviation > 1e-6 * np.abs(mean) + 1e-30
    return mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies).astype(np.float32)


def whitening(covariance: np.ndarray, ridge: float) -> np.ndarray:
    """(D, D): the matrix that divides each direction of rows with this covariance by sqrt(variance + ridge)."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions / np.sqrt(np.maximum(variances, 0) + ridge)).astype(np.float32)
