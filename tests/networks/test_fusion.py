"""Late fusion of the regions' logits and the keywords."""

import numpy as np
import pytest

from mmil.metrics.merit import cross_validated_merit
from mmil.networks.fusion import Fusion, naming

ROWS, NAMES = np.arange(600), np.eye(8)


@pytest.mark.parametrize("exclusive", [True, False])
def test_by_hand(exclusive):
    """The regions give the first class 3/4 where 1/2 is usual, and the keywords triple its odds."""
    fusion = Fusion(np.array([1, 2, -1, 0.5, -0.5, 1, 1, 0, 0]), np.zeros((3, 2)), np.eye(2))
    log3, trust = np.log(3), 5 / 9  # its odds are (1/4 + 3 * 3/4) / (1/2 + 3 * 1/2)
    fused = fusion(np.array([[[log3, 0]], [[log3, 0]], [[0, 4]]]), exclusive)
    np.testing.assert_allclose(fused, [[log3 - 1 + trust * (1.5 * log3 + 1), -1 + trust * 3]])


def test_naming_by_hand():
    keywords, weights = np.array([[1, 0, 0], [0.7, 0.7, 0.1]]), np.array([0.5, 0.25])
    np.testing.assert_allclose(naming(keywords, weights, np.eye(3)), [2, 0.5, 0], rtol=1e-6)
    assert naming(keywords[:0], weights[:0], np.eye(3)).tolist() == [0, 0, 0]


def made_up(exclusive, *noise):
    rng = np.random.default_rng(0)
    labels = np.where(np.eye(8)[ROWS % 8] if exclusive else rng.random((600, 8)) < 0.2, 1, -1)
    deviations = np.array(noise)[:, None, None]
    return labels, 2 * (labels + rng.normal(0, deviations, (3, 600, 8))) / deviations**2


def swapped(views):
    return np.concatenate([views[:1], np.random.default_rng(1).permutation(views[1:], axis=1)])


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.parametrize("noise", [(1, 1, 50), (1, 50, 1)], ids=["network", "names"])
def test_keywords_count_only_if_they_help_and_those_of_others_do_less_harm(exclusive, noise):
    labels, views = made_up(exclusive, *noise)
    fusion, regions = Fusion.fit(views, NAMES, labels, exclusive, ROWS), cross_validated_merit(views[0], labels)
    own, others = (
        [cross_validated_merit(logits, labels) - regions for logits in (fusion(given, exclusive), given.sum(axis=0))]
        for given in (views, swapped(views))
    )
    assert own[0] > own[1] - 0.03 > 0.05  # the plain sum is the best there is, where the keywords are the bags' own
    assert others[0] > others[1] * 2 / 3
    assert Fusion.fit(swapped(views), NAMES, labels, exclusive, ROWS) is None
    assert Fusion.fit(views, NAMES, labels, exclusive, ROWS[:4]) is None


def test_wariness_never_leaves_it_under_the_keywords_alone():
    labels, views = made_up(False, 2, 0.7, 50)
    fused = Fusion.fit(views, NAMES, labels, False, ROWS)(views, False)
    assert cross_validated_merit(fused, labels) > cross_validated_merit(views[1], labels)
