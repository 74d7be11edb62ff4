from dataclasses import replace

import numpy as np
import pytest

from mmil.codebooks import conditioning, mmdl
from mmil.codebooks.codebook import Codebook
from mmil.codebooks.pyramid import pyramid_max
from mmil.compute.groups import as_group, from_group
from mmil.compute.halves import as_rows

PAPER = mmdl.Settings(2, 5, 1.0, 0.5, 0.7, False, "dense", 0.01)


def planted():
    """40 bags of 12 instances. Each positive bag hides three of concept 1 and three of concept 2."""
    rng = np.random.default_rng(0)
    labels = np.repeat([1, -1], 20)
    concept = np.array(
        [[1, 1, 1, 2, 2, 2] * int(label > 0) + [0] * (6 if label > 0 else 12) for label in labels]
    ).ravel()
    return np.eye(16)[concept] + rng.normal(0, 0.1, (480, 16)), np.arange(41) * 12, labels, concept


def learn(x, offsets, labels, **changes):
    states = mmdl.learn(as_rows(x), offsets, labels, replace(PAPER, **changes), np.random.default_rng(0), {})
    return [(state["weights"], state["objective"][-1]) for state in states]


@pytest.mark.parametrize("solver", ["dense", "liblinear"])
def test_planted_concepts_get_a_code_each(solver):
    x, offsets, labels, concept = planted()
    steps = learn(x, offsets, labels, clusters=3, solver=solver)
    winner = (x @ steps[-1][0][:, :16].T).argmax(axis=1)
    assert len(steps) == 5
    assert steps[-1][1] < steps[0][1]
    assert (winner[concept == 0] == 0).mean() > 0.95
    assert {0, *winner[concept == 1]}.isdisjoint(winner[concept == 2])
    assert winner[concept == 1].all()


def test_bags_of_unknown_label_have_no_influence():
    x, offsets, labels, _ = planted()
    labels[[3, 30]] = 0
    spoilt = x.copy()
    spoilt[36:48], spoilt[360:372] = 5, -5
    np.testing.assert_array_equal(learn(x, offsets, labels)[-1][0], learn(spoilt, offsets, labels)[-1][0])


@pytest.mark.parametrize("solver", ["dense", "liblinear"])
@pytest.mark.parametrize("clusters", [1, 10])
def test_one_cluster_and_more_clusters_than_instances(clusters, solver):
    x = np.eye(4)[[1, 1, 1, 0, 0]]
    weights = learn(x, np.array([0, 3, 5]), np.array([1, -1]), clusters=clusters, solver=solver)[-1][0]
    assert len(weights) == clusters + 1
    assert ((x @ weights[:, :4].T).argmax(axis=1) > 0).tolist() == [True, True, True, False, False]


def test_balancing_makes_the_number_of_negatives_irrelevant():
    x, offsets = np.eye(2)[[1] + [0] * 200], np.arange(202)
    few, many = (np.array([1] + [-1] * n + [0] * (200 - n)) for n in (4, 200))
    codes = [learn(x, offsets, labels, clusters=1, lambda_=0.01, balance=True)[-1][0] for labels in (few, many)]
    np.testing.assert_allclose(codes[0][:, :2], [[0.02, -0.005], [-0.02, 0.005]], atol=1e-4)
    np.testing.assert_allclose(codes[1], codes[0], atol=1e-4)


def test_equation_4_by_hand():
    cluster, log_weight = mmdl.reassign(np.array([[1.0, 0.0, 1.5], [2.0, 1.0, -1.0]]), sigma=0.5)
    assert cluster.tolist() == [2, 1]
    np.testing.assert_allclose(np.exp(log_weight), [1 / (1 + np.exp(-1)), 1 / (1 + np.exp(2))])


def test_draws_take_a_portion_of_each_bag_in_proportion_to_the_weights():
    rng = np.random.default_rng(0)
    drawn = mmdl.draw(np.zeros(31), np.array([10, 1, 20]), 0.7, rng)
    assert np.histogram(np.unique(drawn), [0, 10, 11, 31])[0].tolist() == [7, 1, 14]
    drawn = mmdl.draw(np.log(np.tile([0.6, 0.3, 0.1], 20_000)), np.full(20_000, 3), 1 / 3, rng)
    np.testing.assert_allclose(np.bincount(drawn % 3) / 20_000, [0.6, 0.3, 0.1], atol=0.01)


def skewed(width):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(2000, width)) / np.arange(1, width + 1) + 3).astype(np.float32)


def test_conditioning_is_damped_whitening_to_unit_length():
    x = skewed(20)
    rows = np.zeros((len(x), 32), np.float16)
    conditioning.fit(x.copy(), standardise=False).write_rows(x, rows)
    centred = x - x.mean(axis=0, dtype=float)
    values, vectors = np.linalg.eigh(np.cov(centred.T))
    white = centred @ vectors / np.sqrt(values + values.mean()) @ vectors.T
    np.testing.assert_allclose(rows[:, :20], white / np.linalg.norm(white, axis=1, keepdims=True), atol=2e-3)
    assert (rows[:, 20] == np.float16(conditioning.BIAS)).all()


@pytest.mark.parametrize("standardise", [False, True])
def test_responses_to_raw_features_equal_products_with_conditioned_rows(standardise):
    x = skewed(conditioning.RANK + 31)
    fitted, rows = conditioning.fit(x.copy(), standardise), as_rows(np.zeros((len(x), x.shape[1] + 1)))
    fitted.write_rows(x, rows)
    learnt = np.random.default_rng(1).normal(size=(5, rows.shape[1])).astype(np.float32)
    codebook = from_group(Codebook, as_group(Codebook.from_rows(learnt, x.shape[1], fitted), "codes"), "codes")
    np.testing.assert_allclose(codebook.responses(x), rows.astype(np.float32) @ learnt.T, atol=5e-3)


def test_pyramid_by_hand():
    responses = np.array([[1, -5], [3, -7], [2, -4]], np.float32)
    centres = np.array([[0.1, 0.1], [0.3, 0.1], [0.9, 0.6]])
    cells = pyramid_max(responses, centres, 3).reshape(21, 2).tolist()
    assert cells[0] == [3, -4]
    assert cells[1:5] == [[3, -5], [3, -4], [3, -4], [2, -4]]  # the middle two are empty
    assert (cells[5], cells[6], cells[5 + 11]) == ([1, -5], [3, -7], [2, -4])
    assert cells[5 + 4] == [3, -5]  # empty, inside the top left quarter
