"""The codebooks that the MMDL paper compares with. Each gives centres (words, P) among the rows."""

import numpy as np

from mmil.codebooks import kmeans
from mmil.compute.halves import widen
from mmil.compute.threads import available_cores, in_order
from mmil.messages import progress
from mmil.svm import misvm

TREES = 5


def by_kmeans(
    rows: np.ndarray, offsets: np.ndarray, labels: np.ndarray, words: int, seed: int, jobs: int | None
) -> np.ndarray:
    return kmeans.fit(rows, np.arange(len(rows)), words, np.random.default_rng(seed))


def by_forest(
    rows: np.ndarray, offsets: np.ndarray, labels: np.ndarray, words: int, seed: int, jobs: int | None
) -> np.ndarray:
    """Extremely randomised clustering forests (Moosmann et al.): the leaves of trees that predict the bag's label."""
    import scipy.sparse
    from sklearn.ensemble import ExtraTreesClassifier

    trees, x = min(TREES, words // 2), widen(rows)
    y = np.repeat(np.unique(labels, axis=0, return_inverse=True)[1].ravel(), np.diff(offsets))
    forest = ExtraTreesClassifier(
        trees, criterion="entropy", max_leaf_nodes=words // trees, random_state=seed, n_jobs=jobs or available_cores()
    )
    nodes = forest.fit(x, y).apply(x)
    leaf = np.unique(nodes * trees + np.arange(trees), return_inverse=True)[1].ravel()
    shares = (1 / np.bincount(leaf))[leaf].astype(np.float32)
    return np.asarray(scipy.sparse.csr_array((shares, (leaf, np.repeat(np.arange(len(x)), trees)))) @ x)


def by_misvm(
    rows: np.ndarray, offsets: np.ndarray, labels: np.ndarray, words: int, seed: int, jobs: int | None
) -> np.ndarray:
    """The paper's Figure 2: for each class, k-means of the instances that mi-SVM finds positive."""
    classes = labels.shape[1]

    def of_class(c: int) -> np.ndarray:
        rng = np.random.default_rng([seed, c])
        return kmeans.fit(rows, misvm.learn(rows, offsets, labels[:, c], rng)[1], len(range(c, words, classes)), rng)

    return np.concatenate(list(progress(in_order(of_class, range(classes), jobs), classes, "codebook", "classes")))
