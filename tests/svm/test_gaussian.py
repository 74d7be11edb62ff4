"""The Gaussian kernel of mi-SVM."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

import mmil
from mmil.features.scaling import unit
from mmil.svm.gaussian import KernelRows


def test_rows_multiply_to_the_kernel_and_the_svm_scores_as_the_solver_does():
    rng = np.random.default_rng(0)
    x = unit(rng.normal(size=(40, 16))).astype(np.float32)
    mapped = KernelRows(x.astype(np.float16), x[:25], 2)
    rows, weights = mapped.rows.astype(np.float32), rng.normal(size=(3, mapped.rows.shape[1]))
    np.testing.assert_allclose(rows[:, :25] @ rows[:25, :25].T, rbf_kernel(x, x[:25], gamma=2), atol=5e-3)
    np.testing.assert_allclose(mapped.svm(weights).scores(x @ x[:25].T), rows @ weights.T, atol=1e-2)


def test_it_learns_witnesses_that_no_plane_parts_from_the_rest(tmp_path):
    rng, bag = np.random.default_rng(0), np.repeat(np.arange(60), 2)
    axis = bag % 2 * (np.arange(120) % 2)  # witnesses lie at either end of the second axis, the rest of the first
    x = np.eye(2)[axis] * rng.choice([-1, 1], (120, 1)) + rng.normal(0, 0.05, (120, 2))
    np.savetxt("bags.csv", np.column_stack([bag % 2, bag, x]), ["%d", "%d", "%.4f", "%.4f"], ",")
    features = mmil.import_("bags.csv", "f.h5")
    linear, gaussian = (
        mmil.cross_validate(features, folds=3, classifier="misvm", kernel=kernel)["accuracy"]
        for kernel in ("linear", "gaussian")
    )
    assert linear < 0.9 < gaussian == 1
