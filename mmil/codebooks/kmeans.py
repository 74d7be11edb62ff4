"""k-means on float16 rows."""

import warnings

import numpy as np

from mmil.compute.halves import aligned_zeros, products, widen

ITERATIONS = 20
_MOST_VALUES = 60_000_000  # fitted at once, as float32
_SPREAD = 200  # with more clusters, k-means++ would take longer than k-means

warnings.filterwarnings("ignore", "Number of distinct clusters")  # an empty cluster is allowed


def fit(rows: np.ndarray, chosen: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Centres of `rows[chosen]`: (clusters, P), or as many as there are rows."""
    from sklearn.cluster import KMeans, kmeans_plusplus
    from threadpoolctl import threadpool_limits

    chosen = np.sort(rng.permutation(chosen)[: _MOST_VALUES // rows.shape[1]])
    sample = np.empty((len(chosen), rows.shape[1]), np.float32)
    for start in range(0, len(chosen), 1024):
        sample[start : start + 1024] = widen(rows[chosen[start : start + 1024]])
    clusters = min(clusters, len(sample))
    seeds = sample[rng.permutation(len(sample))[: min(50 * clusters, max(2000, 2 * clusters))]]
    with threadpool_limits(1, "openmp"):  # its sums depend on the number of threads
        initial = (
            kmeans_plusplus(seeds, clusters, random_state=int(rng.integers(2**31)))[0]
            if clusters <= _SPREAD
            else seeds[:clusters]
        )
        model = KMeans(clusters, init=initial, max_iter=ITERATIONS, tol=0, copy_x=False).fit(sample)
    centres = aligned_zeros(model.cluster_centers_.shape, np.float32)
    centres[:] = model.cluster_centers_
    return centres


def assign(rows: np.ndarray, chosen: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre of each of `rows[chosen]`."""
    return (products(rows, chosen, centres) - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
