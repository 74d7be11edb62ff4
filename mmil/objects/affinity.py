"""Let each token take on the values of the tokens that look like it."""

import math

import numpy as np

from mmil.compute.distinct import distinct, sums_by
from mmil.features.scaling import unit

SHARPNESS = 9
_BLOCK = 40  # tokens a side: a larger grid is taken in blocks, since the cost is quadratic


def diffuse(tokens: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of `values` (h, w, K) over all tokens (h, w, D), each weighted by exp(SHARPNESS * cosine)."""
    out, cuts = np.empty_like(values), math.ceil(math.sqrt(tokens.shape[0] * tokens.shape[1]) / _BLOCK)
    down, across = (np.array_split(np.arange(side), min(side, cuts)) for side in tokens.shape[:2])
    for block in (np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] for rows in down for columns in across):
        rows = tokens[block].reshape(-1, tokens.shape[2])
        first, inverse, counts = distinct(rows)
        directions = unit(rows[first]) * np.float32(SHARPNESS**0.5)
        weights = directions @ directions.T
        np.exp(weights, out=weights)
        sums = sums_by(values[block].reshape(len(rows), -1), inverse, len(first))
        out[block] = (weights @ sums / (weights @ counts)[:, None])[inverse].reshape(out[block].shape)
    return out
