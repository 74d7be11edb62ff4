"""The MIL layers and their gradients against Eq. 3 to 6."""

import numpy as np
import pytest
import torch

from mmil.networks import settings
from mmil.networks.loss import Loss
from mmil.networks.network import Network
from mmil.networks.pooling import Scored, pool

LN2, LN3, LN4 = np.log([2, 3, 4])


@pytest.mark.parametrize(
    ("pooling", "value", "gradient"),
    [
        ("max", LN4, [0, 1, 0]),
        ("avg", (LN4 + LN2) / 3, [1 / 3, 1 / 3, 1 / 3]),
        ("log", np.log(1 + 1 + 4 + 2), [1 / 8, 4 / 8, 2 / 8]),
        ("attention", (LN4 + 2 * LN2) / 6, [3 / 6, 1 / 6, 2 / 6]),
    ],
)
def test_layers_by_hand_with_padding(pooling, value, gradient):
    scores = torch.tensor([[0, LN4, LN2, 99]], requires_grad=True)
    attention = torch.tensor([[LN3, 0, LN2, 99]]) if pooling == "attention" else None
    pooled = pool([Scored(scores, torch.tensor([[False, False, False, True]]), attention)], pooling)
    pooled.backward()
    assert pooled.item() == pytest.approx(value)
    np.testing.assert_allclose(scores.grad[0], [*gradient, 0], atol=1e-12)


def test_the_softmax_loss_sends_p_minus_t_to_each_classes_best_instance():
    scores = torch.tensor([[[[LN3, 0.0]], [[-1.0, 0.0]]]], requires_grad=True)  # one member, two classes, one bag
    loss = Loss(np.array([[-1, 1], [1, -1]]), True)(pool([Scored(scores, None)], "max"), np.array([0]))
    loss.backward()
    assert loss.item() == pytest.approx(LN4)  # p = (3/4, 1/4)
    np.testing.assert_allclose(scores.grad[0, :, 0], [[3 / 4, 0], [0, 1 / 4 - 1]])


def test_the_sigmoid_loss_ignores_unknown_labels_and_weighs_rare_ones_up():
    labels = np.array([[1, 0], [-1, 1], [-1, -1], [-1, 0], [-1, 0]])
    np.testing.assert_allclose(
        Loss(labels, False)(torch.zeros(1, 2, 5), np.arange(5))[0] * 2 / LN2, [2, 2, 2, 1, 1], rtol=1e-6
    )


@pytest.mark.parametrize("pooling", ["max", "avg", "log", "attention"])
def test_two_sets_pool_as_their_whole_matrix_would(pooling):
    generator = torch.Generator().manual_seed(0)
    a, b, attend_a, attend_b = (torch.randn(3, 2, n, generator=generator) for n in (5, 4, 5, 4))

    def matrix(one, other):
        return (one[..., :, None] + other[..., None, :]).flatten(-2)

    h = matrix(a, b)
    expected = {
        "max": h.amax(-1),
        "avg": h.mean(-1),
        "log": (1 + h.exp().sum(-1)).log(),
        "attention": (matrix(attend_a, attend_b).softmax(-1) * h).sum(-1),
    }[pooling]
    gated = pooling == "attention"
    sets = [Scored(a, None, attend_a if gated else None), Scored(b, None, attend_b if gated else None)]
    torch.testing.assert_close(pool(sets, pooling), expected)


def test_bags_of_unequal_sizes_score_in_bfloat16_as_each_does_alone():
    branch = settings.branch("imported", 6, "attention", None, 4)
    network, rng = (
        Network({"pooling": "attention", "members": 2, "branches": {"regions": branch}}, 3, 0),
        torch.Generator(),
    )
    network.branches["regions"].out.weight.data.normal_(std=0.1, generator=rng)
    bags = [{"regions": torch.randn(size, 6, generator=rng).bfloat16()} for size in (1, 5, 2)]
    torch.testing.assert_close(network(bags), torch.cat([network([bag]) for bag in bags], dim=3), atol=0.02, rtol=0)
    assert network(bags, rng).shape == (1, 2, 3, 3)  # with dropout
