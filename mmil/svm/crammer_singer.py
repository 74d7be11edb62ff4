"""Crammer and Singer's multi-class SVM on dense float16 rows.

    minimise  P(W) = 1/2 sum_k |w_k|^2 + sum_i c_i max_k ([k != y_i] + w_k.x_i - w_{y_i}.x_i)

by coordinate ascent on its dual (Keerthi et al., KDD 2008), one row's variables at a time:

    maximise  D(a) = sum_i a_{i,y_i} - 1/2 sum_k |w_k|^2,   w_k = sum_i a_ik x_i
    where     sum_k a_ik = 0,   a_{i,y_i} <= c_i,   a_ik <= 0 for k != y_i.

Few rows are near a margin, and each is near only a class or two. So ascent runs on those rows and classes
alone, between passes that score every row, choose them again and measure P - D. The solver stops when
P - D <= tolerance * D, which puts P within that fraction of its minimum.
"""

from dataclasses import dataclass

import numpy as np

from mmil.compute.halves import aligned_zeros, products
from mmil.compute.jit import compiled
from mmil.compute.simd import LANES, load, prefetch, splat, store, total

NEAR = 0.2  # how far short of violating a margin a row or class is still watched
MAX_PASSES, MAX_EPOCHS = 200, 50


@dataclass
class Solution:
    """Weights (K, P), and the watched rows with their labels and dual variables, from which to start again."""

    weights: np.ndarray
    objective: float
    gap: float
    rows: np.ndarray
    labels: np.ndarray
    alpha: np.ndarray
    watched: np.ndarray


def solve(
    rows: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    classes: int,
    tolerance: float,
    rng: np.random.Generator,
    start: Solution | None = None,
) -> Solution:
    """rows: (N, P) from `halves.as_rows`.  labels: (N,) int64 below `classes`.  costs: (N,), 0 leaves a row out.

    `start` is the solution of a similar problem on the same rows.
    """
    used = np.flatnonzero(costs)
    costs = costs.astype(np.float32)
    weights = aligned_zeros((classes, rows.shape[1]), np.float32)
    work, alpha, watched = _first_working_set(rows, labels, costs, weights, rng, start)
    inner = max(0.1, tolerance)  # rough at first, since rows are still missing from the working set
    for _ in range(MAX_PASSES):
        seed = int(rng.integers(2**62))
        _ascend(rows.view(np.uint16), labels, costs, weights, work, alpha, watched, inner, seed)
        half_norm = 0.5 * float(np.square(weights, dtype=np.float64).sum())
        dual = float(alpha[np.arange(len(work)), labels[work]].sum(dtype=np.float64)) - half_norm
        loss, work, alpha, watched = _screen(products(rows, used, weights), used, labels, costs, work, alpha)
        gap = half_norm + loss - dual
        if gap <= tolerance * dual:
            break
        inner = 0.6 * tolerance
    return Solution(weights, half_norm + loss, gap / max(dual, 1e-30), work, labels[work], alpha, watched)


def _first_working_set(
    rows: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    start: Solution | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All but the rows of the commonest label, and of those what `start` watched, or else a sample."""
    used = costs > 0
    common = labels == np.bincount(labels[used]).argmax()
    chosen = used & ~common
    if start is None:
        candidates = np.flatnonzero(used & common)
        chosen[rng.permutation(candidates)[: max(1000, 4 * int(chosen.sum()))]] = True
    else:
        chosen[start.rows] = used[start.rows]
    work = np.flatnonzero(chosen)
    alpha, watched = np.zeros((len(work), len(weights)), np.float32), np.ones((len(work), len(weights)), bool)
    if start is not None:
        same = (labels[start.rows] == start.labels) & used[start.rows] & (start.alpha.max(axis=1) <= costs[start.rows])
        slots = np.searchsorted(work, start.rows[same])
        alpha[slots], watched[slots] = start.alpha[same], start.watched[same]
        weights[:] = start.weights
        _add_rows(rows.view(np.uint16), start.rows[~same], -start.alpha[~same], weights)
    return work, alpha, watched


@compiled
def _add_row(rows: np.ndarray, row: int, factor: float, weights: np.ndarray, k: int) -> None:
    width = rows.shape[1]
    for j in range(0, width, LANES):
        store(weights, k * width + j, load(weights, k * width + j, LANES) + load(rows, row * width + j, LANES) * factor)


@compiled
def _add_rows(rows: np.ndarray, chosen: np.ndarray, alpha: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(chosen)):
        for k in range(len(weights)):
            if alpha[i, k] != 0:
                _add_row(rows, chosen[i], alpha[i, k], weights, k)


@compiled
def _screen(
    scores: np.ndarray, used: np.ndarray, labels: np.ndarray, costs: np.ndarray, work: np.ndarray, alpha: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The loss of all rows, and the next working set: rows, their variables, and the classes to watch."""
    classes = scores.shape[1]
    kept, old = np.empty(len(used), np.int64), np.empty(len(used), np.int64)
    loss, count, slot = 0.0, 0, 0
    for i in range(len(used)):
        row, label = used[i], labels[used[i]]
        own, rival = scores[i, label], np.float32(-np.inf)
        for k in range(classes):
            rival = max(rival, scores[i, k] if k != label else np.float32(-np.inf))
        violation = 1 + rival - own
        loss += costs[row] * max(violation, 0)
        known = slot < len(work) and work[slot] == row
        if violation > -NEAR or (known and alpha[slot, label] > 0):
            kept[count], old[count] = i, slot if known else -1
            count += 1
        slot += known
    next_alpha, watched = np.zeros((count, classes), np.float32), np.empty((count, classes), np.bool_)
    for n in range(count):
        i, label = kept[n], labels[used[kept[n]]]
        scores[i, label] -= 1
        top = np.float32(-np.inf)
        for k in range(classes):
            top = max(top, scores[i, k])
        for k in range(classes):
            if old[n] >= 0:
                next_alpha[n, k] = alpha[old[n], k]
            watched[n, k] = k == label or next_alpha[n, k] != 0 or scores[i, k] > top - NEAR
    return loss, used[kept[:count]], next_alpha, watched


@compiled
def _ascend(
    rows: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
    alpha: np.ndarray,
    watched: np.ndarray,
    tolerance: float,
    seed: int,
) -> None:
    """Visit the working rows in random order until their share of the gap is small."""
    classes, width = weights.shape
    order, count = np.arange(len(work)), len(work)
    live = np.empty(classes + 2, np.int64)
    gradient, pull, ranked = np.empty(classes + 2), np.empty(classes), np.empty(classes)
    state = np.uint64(seed)
    gain, lead = 0.0, max(2, 256 // width)  # rows ahead that are fetched: short ones take less time than a fetch
    for slot in range(count):
        gain += alpha[slot, labels[work[slot]]]
    for _ in range(MAX_EPOCHS):
        for i in range(count - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64((state >> np.uint64(32)) * np.uint64(i + 1) >> np.uint64(32))
            order[i], order[other] = order[other], order[i]
        gap, staying = 0.0, 0
        for i in range(count):
            slot, later, soon = order[i], order[min(i + 2 * lead, count - 1)], work[order[min(i + lead, count - 1)]]
            row, ahead = work[slot], soon * width
            prefetch(work, later)
            prefetch(alpha, later * classes)
            prefetch(watched, later * classes)
            prefetch(labels, soon)
            prefetch(costs, soon)
            label, cost, n = labels[row], costs[row], 1
            live[0] = label
            for k in range(classes):
                live[n] = k
                n += watched[slot, k] and k != label
            live[n] = live[n + 1] = label
            square = np.float32(0)
            for first in range(0, n, 3):
                k0, k1, k2 = live[first] * width, live[first + 1] * width, live[first + 2] * width
                s0 = s1 = s2 = own = splat(0.0, LANES)
                for j in range(0, width, LANES):
                    prefetch(rows, ahead + j)
                    x = load(rows, row * width + j, LANES)
                    s0, s1 = s0 + x * load(weights, k0 + j, LANES), s1 + x * load(weights, k1 + j, LANES)
                    s2, own = s2 + x * load(weights, k2 + j, LANES), own + x * x
                gradient[first], gradient[first + 1], gradient[first + 2] = total(s0), total(s1), total(s2)
                square = max(total(own), np.float32(1e-8))
            gradient[0] -= 1
            top, spent, lowest = -np.inf, 0.0, np.inf
            for m in range(n):
                top = max(top, gradient[m])
                spent += alpha[slot, live[m]] * gradient[m]
            row_gap = cost * (top - gradient[0]) + spent
            gap += row_gap
            # A variable at its bound whose gradient is well below those of the free ones will stay there.
            for m in range(n):
                if alpha[slot, live[m]] < (cost if m == 0 else 0):
                    lowest = min(lowest, gradient[m])
            contenders = 0
            for m in range(n):
                settled = gradient[m] < lowest - NEAR
                contenders += not settled
                if settled and m:
                    watched[slot, live[m]] = False
            if contenders > 1:
                order[staying] = slot
                staying += 1
            if row_gap <= 1e-7 * cost:
                continue
            # The best variables are a projection onto a simplex: a_k = min(bound_k, (level - pull_k) / |x|^2).
            for m in range(n):
                pull[m] = gradient[m] - square * alpha[slot, live[m]]
                value, at = pull[m] + (square * cost if m == 0 else 0.0), m
                while at and ranked[at - 1] < value:
                    ranked[at] = ranked[at - 1]
                    at -= 1
                ranked[at] = value
            level, free = ranked[0] - square * cost, 1
            while free < n and level < free * ranked[free]:
                level += ranked[free]
                free += 1
            level /= free
            for m in range(n):
                best = np.float32(min(cost if m == 0 else 0.0, (level - pull[m]) / square))
                if abs(best) < 1e-7 * cost:
                    best = np.float32(0)
                step = best - alpha[slot, live[m]]
                if step != 0:
                    alpha[slot, live[m]] = best
                    _add_row(rows, row, step, weights, live[m])
                    gain += step if m == 0 else 0.0
        count = staying
        squares = np.float32(0)
        for weight in weights.flat:
            squares += weight * weight
        if gap <= tolerance * (gain - 0.5 * squares):
            break
