"""A very large bag goes through the layers in chunks, to the same gradient."""

import pytest
import torch
from helpers import arrays, assert_same_arrays

import mmil
from mmil.networks import chunks, network, settings, training


def large_from(monkeypatch, instances):
    for module in (chunks, network, training):
        monkeypatch.setattr(module, "LARGE_BAG", instances)
    for module in (chunks, network):
        monkeypatch.setattr(module, "CHUNK", 6)


def small_network(pooling):
    spec = {"pooling": pooling, "members": 2, "branches": {"regions": settings.branch("imported", 5, pooling, 8, 4)}}
    net = network.Network(spec, 3, 0)
    torch.nn.init.normal_(net.branches["regions"].out.weight, generator=torch.Generator().manual_seed(0))
    return net


@pytest.mark.parametrize("pooling", ["attention", "log", "max"])
def test_the_gradient_equals_that_of_one_pass(monkeypatch, pooling):
    net, x = small_network(pooling), torch.randn(20, 5, generator=torch.Generator().manual_seed(0))

    def gradients():
        return torch.autograd.grad(net([{"regions": x}]).square().sum(), [*net.parameters()])

    plain = gradients()
    large_from(monkeypatch, 10)
    torch.testing.assert_close(gradients(), plain)


@pytest.mark.parametrize("stored", [torch.float16, torch.float32])
@pytest.mark.parametrize("wanted", [torch.bfloat16, torch.float32])
def test_standardising_takes_no_more_room_than_the_bag(monkeypatch, stored, wanted):
    large_from(monkeypatch, 10)
    branch = small_network("log").branches["regions"]
    branch.mean, branch.scale = torch.ones(5), torch.full((5,), 0.5)
    x = branch.standardised_in_place(torch.arange(20, dtype=stored)[:, None].repeat(1, 5), wanted)
    assert x[:, 0].tolist() == [min(4, (value - 1) / 2) for value in range(20)]
    assert x.itemsize <= stored.itemsize


def test_training_with_large_bags_depends_on_neither_jobs_nor_memory(vector_bags, monkeypatch):
    large_from(monkeypatch, 7)
    one = mmil.train_classifier(vector_bags, "one.h5", epochs=4, jobs=1)
    assert_same_arrays(one, mmil.train_classifier(vector_bags, "two.h5", epochs=4, jobs=2, memory=1e-7))
    curve = arrays(one)["network/held_out_error"]
    assert curve[-1] < curve[0]
