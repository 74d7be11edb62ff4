"""A linear SVM for each class against the rest, on whole-bag vectors.

Vectors are centred, and each of their equal parts, such as a pyramid's cells, is scaled to a fixed length.
Each class's positive and negative bags carry equal total cost. C is the least whose cross-validated merit is
within a standard error of the best: a codebook has seen these bags, which flatters large values.
"""

from dataclasses import dataclass

import numpy as np

from mmil.compute.halves import products
from mmil.compute.threads import in_order
from mmil.features.scaling import standardised
from mmil.messages import progress
from mmil.metrics.labels import is_exclusive
from mmil.metrics.merit import cross_validated_merit
from mmil.svm import crammer_singer, span

COSTS = (0.5, 1.5, 5.0, 15.0)
BIAS = 0.5
_TOLERANCE = 0.01
_ENOUGH = 1500


@dataclass
class OneVsRest:
    """score = weights . normalised(x) + bias"""

    mean: np.ndarray
    scale: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    cost: float  # the C that it was fitted with

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Each row is multiplied by itself, so that its rounding does not depend on the others."""
        return (normalised(vectors, self.mean, self.scale, self.lengths)[:, None] @ self.weights.T)[:, 0] + self.bias


def normalised(vectors: np.ndarray, mean: np.ndarray, scale: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    parts = standardised(vectors, mean, scale).reshape(len(vectors), len(lengths), -1)
    parts *= lengths[:, None] / np.maximum(np.linalg.norm(parts, axis=2, keepdims=True), 1e-30)
    return parts.reshape(vectors.shape)


def fit(
    rows: np.ndarray, labels: np.ndarray, fold: np.ndarray, costs: tuple[float, ...], seed: int, jobs: int | None
) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights (C, P), the chosen cost, and each bag's scores from the fit that left it out, or NaN.

    rows: (B, P) padded float16.  labels: (B, C).  fold: (B,) from 0; with one fold, bags are scored as fitted.
    """
    if span.pays(rows, labels.shape[1]):
        short = span.Span(rows, jobs)
        weights, cost, scores = fit(short.rows, labels, fold, costs, seed, jobs)
        return short.long_weights(weights), cost, scores
    count = used = fold.max() + 1
    if is_exclusive(labels):  # no threshold is to be learnt, and so many bags are enough to choose C
        used = min(count, 1 + np.searchsorted(np.cumsum(np.bincount(fold)), _ENOUGH))
    scored = fold < used

    def held_out_scores(column: int) -> np.ndarray:
        scores = np.full((len(costs), len(rows)), np.nan, np.float32)
        for number in range(used):
            held = np.flatnonzero(fold == number)
            path = _path(rows, labels[:, column] * ((fold != number) | (count == 1)), costs, seed)
            scores[:, held] = products(rows, held, path).T
        return scores

    mirrored = labels.shape[1] == 2 and np.array_equal(labels[:, 0], -labels[:, 1])  # one SVM then serves both
    columns = range(labels.shape[1] - mirrored)
    each = list(progress(in_order(held_out_scores, columns, jobs), len(columns), "choosing C", "classes"))
    scores = np.stack([each[0], -each[0]] if mirrored else each, axis=-1)
    merits = np.array([cross_validated_merit(each[scored], labels[scored]) for each in scores])
    best = merits.max()
    chosen = np.argmax(merits >= best - np.sqrt(max(0, best * (1 - best)) / scored.sum()))
    each = [*in_order(lambda column: _path(rows, labels[:, column], costs[chosen : chosen + 1], seed), columns, jobs)]
    return np.concatenate([each[0], -each[0]] if mirrored else each), costs[chosen], scores[chosen]


def _path(rows: np.ndarray, labels: np.ndarray, costs: tuple[float, ...], seed: int) -> np.ndarray:
    """One class's weights at each of the rising costs, each fit starting from the one before."""
    side = (labels > 0).astype(np.int64)
    sizes = np.bincount(side[labels != 0], minlength=2)
    balance = (labels != 0) * sizes.sum() / (2 * np.maximum(sizes, 1))[side]
    weights = np.zeros((len(costs), rows.shape[1]), np.float32)
    rng, solution = np.random.default_rng(seed), None
    for i, cost in enumerate(costs if labels.any() else ()):
        solution = crammer_singer.solve(rows, side, cost * balance, 2, _TOLERANCE, rng, solution)
        weights[i] = solution.weights[1] - solution.weights[0]
    return weights
