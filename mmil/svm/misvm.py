"""mi-SVM (Andrews, Tsochantaridis and Hofmann, NIPS 2002), for one class. `gaussian` gives it a kernel.

Every instance of a positive bag starts positive. An SVM is fitted, those instances take its labels, with
each bag's best kept positive, and this repeats until hardly any label changes.
"""

import numpy as np

from mmil.compute.halves import products
from mmil.svm import crammer_singer

COST = 0.5
_ROUNDS, _SETTLED, _TOLERANCE = 20, 0.005, 0.02


def learn(
    rows: np.ndarray, offsets: np.ndarray, labels: np.ndarray, rng: np.random.Generator, cost: float = COST
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (P,) and the rows that end positive. labels: (B,) 1 positive, -1 negative, 0 left out."""
    sizes = np.diff(offsets)
    side = np.repeat(labels, sizes)
    candidates, starts = np.flatnonzero(side > 0), np.cumsum(sizes[labels > 0]) - sizes[labels > 0]
    # The two kinds of bag weigh the same, or many negatives would leave one positive instance in each bag.
    negative_weight = min(1, len(candidates) / max(1, int((side < 0).sum())))
    costs = cost * np.where(side < 0, negative_weight, side > 0)
    positive, solution = (side > 0).astype(np.int64), None
    for _ in range(_ROUNDS):
        solution = crammer_singer.solve(rows, positive, costs, 2, _TOLERANCE, rng, solution)
        scores = products(rows, candidates, solution.weights) @ np.array([-1, 1], np.float32)
        chosen = (scores > 0) | (scores == np.repeat(np.maximum.reduceat(scores, starts), sizes[labels > 0]))
        changed = (positive[candidates] != chosen).mean()
        positive[candidates] = chosen
        if changed <= _SETTLED:
            break
    assert solution
    return solution.weights[1] - solution.weights[0], np.flatnonzero(positive)
