import numpy as np

from mmil.models.decisions import Decision, best_thresholds


def test_thresholds_and_decisions_by_hand():
    scores = np.array([[0.9, 0.1], [0.7, 0.8], [0.3, 0.6], [0.2, 0.0]])
    thresholds = best_thresholds(scores, np.array([[1, -1], [1, 1], [-1, 1], [-1, -1]]))
    np.testing.assert_allclose(thresholds, [0.5, 0.35])
    assert Decision(False, thresholds)(scores).tolist() == [[1, 0], [1, 1], [0, 1], [0, 0]]
    assert Decision(True, thresholds)(scores).tolist() == [[1, 0], [0, 1], [0, 1], [0, 0]]
    assert Decision(True)(scores).tolist() == [[1, 0], [0, 1], [0, 1], [1, 0]]
