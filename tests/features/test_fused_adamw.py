import pytest
import torch

from mmil.networks.adamw import AdamW, Group

LAYOUTS = [torch.contiguous_format, torch.channels_last]


@pytest.mark.parametrize("weight_layout", LAYOUTS)
@pytest.mark.parametrize("gradient_layout", LAYOUTS)
def test_steps_equal_torch_optim_in_any_memory_layout(weight_layout, gradient_layout):
    rng = torch.Generator().manual_seed(0)
    theirs = torch.randn(4, 5, 3, 3, generator=rng)
    ours = theirs.clone(memory_format=weight_layout)
    optimiser, reference = AdamW(Group([ours], 0.1, 0.3)), torch.optim.AdamW([theirs], lr=0.1, weight_decay=0.3)
    for _ in range(3):
        theirs.grad = torch.randn(theirs.shape, generator=rng)
        optimiser.step([theirs.grad.clone(memory_format=gradient_layout)], 1)
        reference.step()
    torch.testing.assert_close(ours, theirs)
