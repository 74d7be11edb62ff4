"""Late fusion of the regions' and the keywords' logits."""

import numpy as np
import pytest

from mmil.metrics.merit import cross_validated_merit
from mmil.networks.fusion import Fusion


def test_by_hand():
    fusion = Fusion(np.array([0.5, 2, -1]), usual=np.array([-3, 0]))
    assert fusion(np.array([[4, -2]]), np.array([[-3, 1]])).tolist() == [[1, 0]]


@pytest.mark.parametrize("exclusive", [True, False])
def test_keywords_count_only_if_they_help(exclusive):
    rng, rows = np.random.default_rng(0), np.arange(400)
    labels = np.where(np.eye(4)[rows % 4] if exclusive else rng.random((400, 4)) < 0.3, 1, -1)
    regions, keywords = labels + rng.normal(0, 1.2, (2, 400, 4))
    fusion = Fusion.fit(regions, keywords, labels, exclusive, rows)
    assert cross_validated_merit(fusion(regions, keywords), labels) > cross_validated_merit(regions, labels) + 0.05
    assert Fusion.fit(regions, rng.permutation(keywords), labels, exclusive, rows) is None
    assert Fusion.fit(regions, keywords, labels, exclusive, rows[:4]) is None
