"""Max-margin multiple-instance dictionary learning (Wang et al., ICML 2013, Figure 3), for one class.

Instances of negative bags form cluster 0, and k-means splits those of positive bags into clusters 1 to K.
Each iteration then
  1. draws a portion of each positive bag, in proportion to p;
  2. minimises  sum_k |w_k|^2 + lambda * sum_i max(0, 1 + w_rival.x_i - w_{z_i}.x_i)  on those and all negatives;
  3. sets, with m_k = (w_k - w_0).x,  z = argmax_k m_k  and  p = sigmoid(max_k m_k / sigma)  (Eq. 4).

Against very many negatives the best code of a hard cluster is a constant, which wastes it and is slow to solve
for. `balance` therefore lowers the negatives' loss until they weigh NEGATIVE_RATIO times the positives.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmil.codebooks import kmeans
from mmil.compute.groups import Arrays, as_group, from_group
from mmil.compute.halves import products
from mmil.svm import crammer_singer

NEGATIVE_RATIO = 4


@dataclass(frozen=True)
class Settings:
    clusters: int
    iterations: int
    lambda_: float
    sigma: float
    portion: float
    balance: bool
    solver: str
    tolerance: float


def learn(
    rows: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    state: Arrays,
) -> Iterator[Arrays]:
    """Yield the state after each iteration, going on from `state` unless that is empty.

    It has the G-codes as `weights` (K + 1, P), each `objective` so far, and what the next iteration needs.

    rows: (N, P) padded float16.  offsets: (B + 1,).  labels: (B,) 1 positive, -1 negative, 0 left out.
    """
    objectives = state["objective"].tolist() if state else []
    if len(objectives) == settings.iterations:
        return
    sizes = np.diff(offsets)
    side = np.repeat(labels, sizes)
    positive = np.flatnonzero(side > 0)
    cluster = np.zeros(len(rows), np.int64)
    codes, solution = settings.clusters + 1, None
    if state:
        cluster[positive], log_weight = state["cluster"], state["log_weight"]
        rng.bit_generator.state = json.loads(state["rng"].item())
        solution = from_group(crammer_singer.Solution, state, "solution") if "solution/alpha" in state else None
    else:
        cluster[positive] = 1 + kmeans.assign(rows, positive, kmeans.fit(rows, positive, settings.clusters, rng))
        log_weight = np.zeros(len(positive))
    costs = np.full(codes, settings.lambda_ / 2)  # the solvers halve the norm
    if settings.balance:
        costs[0] *= min(1, NEGATIVE_RATIO * len(positive) / (side < 0).sum())
    while len(objectives) < settings.iterations:
        used = side < 0
        used[positive[draw(log_weight, sizes[labels > 0], settings.portion, rng)]] = True
        if settings.solver == "liblinear":
            from mmil.svm import liblinear

            weights, objective = liblinear.solve(rows, cluster, np.flatnonzero(used), costs, rng)
        else:
            solution = crammer_singer.solve(
                rows, cluster, costs[cluster] * used, codes, settings.tolerance, rng, solution
            )
            weights, objective = solution.weights, solution.objective
        cluster[positive], log_weight = reassign(products(rows, positive, weights), settings.sigma)
        objectives.append(2 * objective)
        state = {"weights": weights, "objective": np.array(objectives)}
        if len(objectives) < settings.iterations:
            state |= {"cluster": cluster[positive], "log_weight": log_weight}
            state |= {"rng": np.array(json.dumps(rng.bit_generator.state))}
            state |= as_group(solution, "solution") if solution else {}
        yield state


def reassign(scores: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Each instance's cluster z and log p, from its (n, K + 1) scores."""
    margins = scores[:, 1:] - scores[:, :1]
    return 1 + margins.argmax(axis=1), -np.logaddexp(0, -margins.max(axis=1).astype(np.float64) / sigma)


def draw(log_weight: np.ndarray, sizes: np.ndarray, portion: float, rng: np.random.Generator) -> np.ndarray:
    """Indices of `portion` of each bag, at least one, drawn without replacement in proportion to the weights."""
    bag = np.repeat(np.arange(len(sizes)), sizes)
    # The largest of log weight plus Gumbel noise are such a draw.
    order = np.lexsort((-(log_weight + rng.gumbel(size=len(bag))), bag))
    rank = np.arange(len(bag)) - (np.cumsum(sizes) - sizes)[bag]
    return order[rank < np.maximum(1, np.round(portion * sizes))[bag]]
