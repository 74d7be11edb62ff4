import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from mmil.evaluation.classification import classification_figures
from mmil.metrics.ranking import auroc, average_precision
from mmil.models.decisions import best_thresholds, decide


def test_average_precision_by_hand():
    # Hits at ranks 1, 3 and 6, once the bag labelled 0 is dropped: precisions 1, 2/3 and 1/2.
    eleven, area = average_precision(np.arange(7.0)[::-1], np.array([1, -1, 0, 1, -1, -1, 1]))
    assert eleven == pytest.approx((4 * 1 + 3 * 2 / 3 + 4 / 2) / 11)
    assert area == pytest.approx((1 + 2 / 3 + 1 / 2) / 3)


def test_recall_of_exactly_three_tenths_counts():
    labels = np.array([1] * 3 + [-1] * 10 + [1] * 7)
    assert average_precision(-np.arange(20.0), labels)[0] == pytest.approx((4 + 7 / 2) / 11)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, -1])), min_size=1).filter(
        lambda p: max(y for _, y in p) > 0
    )
)
def test_average_precision_equals_its_slow_twin_with_ties(pairs):
    scores, labels = np.array(pairs).T
    points = [((labels[scores >= t] > 0).mean(), (labels[scores >= t] > 0).sum()) for t in set(scores)]
    best = [max(p for p, hits in points if 10 * hits >= tenth * (labels > 0).sum()) for tenth in range(11)]
    assert average_precision(scores, labels)[0] == pytest.approx(np.mean(best))


def test_accuracies_and_confusion_by_hand():
    truth, guess = [0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0]
    scores = np.eye(2)[guess]
    figures = classification_figures(scores, scores > 0, 2 * np.eye(2)[truth] - 1, ["a", "b"], "")
    assert figures["accuracy"] == pytest.approx(4 / 6)
    assert figures["mean_class_accuracy"] == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert figures["confusion"] == {"classes": ["a", "b"], "counts": [[3, 1], [1, 1]]}
    assert figures["classes"]["b"]["precision"] == 0.5
    assert figures["auroc"] == pytest.approx(0.625)
    low, high = figures["intervals"]["accuracy"]
    assert low < 4 / 6 < high


def test_thresholds_and_decisions_by_hand():
    scores = np.array([[0.9, 0.1], [0.7, 0.8], [0.3, 0.6], [0.2, 0.0]])
    thresholds = best_thresholds(scores, np.array([[1, -1], [1, 1], [-1, 1], [-1, -1]]))
    np.testing.assert_allclose(thresholds, [0.5, 0.35])
    assert decide(scores, thresholds, False).tolist() == [[1, 0], [1, 1], [0, 1], [0, 0]]
    assert decide(scores, thresholds, True).tolist() == [[1, 0], [0, 1], [0, 1], [0, 0]]
    assert decide(scores, None, True).tolist() == [[1, 0], [0, 1], [0, 1], [1, 0]]


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([-1, 0, 1]))))
def test_auroc_equals_scikit_learn_s_with_ties(bags):
    scores, labels = np.array([*bags, (2, 1), (3, -1)]).T
    assert auroc(scores, labels) == pytest.approx(roc_auc_score(labels[labels != 0], scores[labels != 0]))
