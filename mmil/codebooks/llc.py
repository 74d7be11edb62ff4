"""Locality-constrained linear coding (Wang et al., CVPR 2010), in its approximate form.

An instance x is written as the combination of its nearest centres b, with weights that sum to 1, that is closest
to it:  c ~ (C + ridge * trace(C) I)^-1 1,  C_ij = (b_i - x).(b_j - x) = G_ij - b_i.x - b_j.x + |x|^2.
With the centres' Gram matrix G at hand, that needs no work in D dimensions beyond the products b.x.
"""

import numpy as np

NEIGHBOURS, RIDGE = 5, 1e-4


def codes(products: np.ndarray, squares: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """products: (n, words) b.x.  squares: (n,) |x|^2.  Returns (n, words), mostly zeros."""
    count = min(NEIGHBOURS, len(gram))
    near = np.argpartition(gram.diagonal() - 2 * products, count - 1, axis=1)[:, :count]
    along = np.take_along_axis(products, near, axis=1).astype(np.float64)
    local = gram[near[:, :, None], near[:, None]] - along[:, :, None] - along[:, None] + squares[:, None, None]
    local += np.eye(count) * (RIDGE * np.abs(local.trace(axis1=1, axis2=2)) + 1e-12)[:, None, None]
    weights = np.linalg.solve(local, np.ones(count))
    out = np.zeros_like(products)
    np.put_along_axis(out, near, weights / weights.sum(axis=1, keepdims=True), axis=1)
    return out
