"""Let each token take on the values of the tokens that look like it."""

import numpy as np

from mmil.features.scaling import unit

SHARPNESS = 9
_BLOCK = 40  # tokens a side: a larger grid is taken in blocks, since the cost is quadratic


def diffuse(tokens: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of `values` (G, G, K) over all tokens (G, G, D), each weighted by exp(SHARPNESS * cosine)."""
    side, out = len(tokens), np.empty_like(values)
    spans = [slice(part[0], part[-1] + 1) for part in np.array_split(np.arange(side), -(-side // _BLOCK))]
    for block in ((rows, columns) for rows in spans for columns in spans):
        directions = unit(tokens[block]).reshape(-1, tokens.shape[2]) * np.float32(SHARPNESS**0.5)
        weights = directions @ directions.T
        np.exp(weights, out=weights)
        mixed = weights @ values[block].reshape(len(weights), -1) / weights.sum(axis=1, keepdims=True)
        out[block] = mixed.reshape(out[block].shape)
    return out
