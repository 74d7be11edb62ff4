"""Crammer and Singer's SVM through LIBLINEAR, which the MMDL paper used."""

import ctypes
import threading

import numpy as np
import scipy.sparse
from liblinear import liblinearutil

from mmil.compute.halves import aligned_zeros, products, widen

_ONE_AT_A_TIME = threading.Lock()  # it draws from C's one generator, and copies the data at 16 bytes a value


def solve(
    rows: np.ndarray, labels: np.ndarray, used: np.ndarray, costs: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The weights and the objective P of `crammer_singer`, for the rows `used` at each class's cost."""
    weights = aligned_zeros((len(costs), rows.shape[1]), np.float32)
    weighting = " ".join(f"-w{label} {costs[label]}" for label in np.unique(labels[used]))
    with _ONE_AT_A_TIME:
        problem = liblinearutil.problem(labels[used], scipy.sparse.csr_matrix(widen(rows[used]), dtype=np.float64))
        ctypes.CDLL(None).srand(int(rng.integers(2**31)))
        model = liblinearutil.train(problem, f"-s 4 -c 1 {weighting} -q")
    learnt = np.ctypeslib.as_array(model.w, (model.nr_feature, model.nr_class))
    weights[model.get_labels(), : model.nr_feature] = learnt.T  # it orders classes as met, and drops empty ones
    scores = products(rows, used, weights)
    own = np.arange(len(used)), labels[used]
    scores[own] -= 1
    return weights, float(0.5 * np.sum(weights**2) + costs[labels[used]] @ (scores.max(axis=1) - scores[own]))
