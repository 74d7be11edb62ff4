"""Tokens that are copies of one another are worked on once, with the result of working on them all."""

import numpy as np
import pytest
import torch

from mmil.compute.distinct import distinct
from mmil.networks import settings
from mmil.networks.network import Network
from mmil.objects.affinity import SHARPNESS, diffuse


def tokens(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(9, 5)).astype(np.float32)[rng.integers(9, size=count)]


def test_rows_that_differ_in_one_bit_or_in_order_are_distinct():
    rows = np.array([[1, 2, 3], [3, 2, 1], [1, 2, 3.002], [1, 2, 3]], np.float16)
    assert distinct(rows).inverse.tolist() == [0, 1, 2, 0]


def test_diffusion_equals_its_equation():
    rows, values = tokens(24), np.random.default_rng(1).normal(size=(24, 2)).astype(np.float32)
    directions = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    weights = np.exp(SHARPNESS * directions @ directions.T)
    spread = diffuse(rows.reshape(4, 6, 5), values.reshape(4, 6, 2)).reshape(24, 2)
    np.testing.assert_allclose(spread, weights @ values / weights.sum(axis=1, keepdims=True), atol=1e-5)


def whitened_network():
    branches = {"regions": settings.branch("tokens", 5, "log", None, 0)}
    network = Network({"pooling": "log", "members": 2, "branches": branches}, 3, 0)
    rng = torch.Generator().manual_seed(0)
    for weight in (*network.regions.out.parameters(), network.focus.prototypes, network.focus.weight):
        weight.data = 0.1 * torch.randn(weight.shape, generator=rng)
    return network


def test_the_network_scores_as_if_it_saw_every_token():
    network, bags = whitened_network(), (tokens(30), tokens(4, 1))
    once, every = ([network.standardised({"regions": kind(bag)}) for bag in bags] for kind in (np.array, torch.tensor))
    assert (len(once[0]["regions"]), len(every[0]["regions"])) == (9, 30)
    torch.testing.assert_close(network(once), network(every))
    each = network.scores({"regions": bags[0]}, True)[1]
    np.testing.assert_allclose(each, network.instance_scores("regions", bags[0]), atol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
def test_training_gets_the_logits_and_gradient_of_plain_pooling(dtype, tolerance):
    network, bags = whitened_network(), (tokens(30), tokens(4, 1), tokens(12, 2))

    def outcome(inputs, rng):
        logits = network(inputs, rng)
        unequal = torch.linspace(-1, 2, logits.numel()).view(logits.shape)
        return logits, *torch.autograd.grad((unequal * logits).sum(), [*network.parameters()])

    plain = outcome([network.standardised({"regions": torch.tensor(bag)}) for bag in bags], None)
    quick = outcome([network.standardised({"regions": bag}, dtype) for bag in bags], torch.Generator())
    for ours, theirs in zip(quick, plain, strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()
