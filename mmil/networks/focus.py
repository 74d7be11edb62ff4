"""An expert that first finds, then tells apart: it classifies the tokens that best match each class's prototype.

    a_cj = softmax_j(SHARPNESS * p_c . u_j)        v_c = sum_j a_cj x_j        logit_c = w_c . v_c

x_j is a standardised token and u_j its whitened direction. The prototypes p stay as they were found, so the loss is
convex in w, which matters with a handful of examples a class.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

SHARPNESS = 30
_GAIN = 0.4  # small, so that a short training is a strong prior


class Focus(nn.Module):
    """Every array is (members, classes, D)."""

    prototypes: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, members: int, classes: int, dimension: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(members, classes, dimension))
        for name, start in (("prototypes", 0.0), ("mean", 0.0), ("scale", 1.0)):
            self.register_buffer(name, torch.full_like(self.weight, start))

    def pooled(self, tokens: Tensor, directions: Tensor, bonuses: Tensor | float) -> Tensor:
        """A bag's v less its mean, from its x and u (n, D), and the log of how many tokens each stands for."""
        matches = (self.prototypes.flatten(0, 1).to(directions.dtype) @ directions.T).float()
        shares = (SHARPNESS * matches + bonuses).softmax(dim=1)
        return ((shares.to(tokens.dtype) @ tokens).unflatten(0, self.weight.shape[:2]) - self.mean).to(tokens.dtype)

    def learn_standardisation(self, sample: Iterable[Tensor]) -> None:
        """From some bags' `pooled`, before any is kept."""
        count, total, squares = 0, torch.zeros_like(self.mean), torch.zeros_like(self.mean)
        for pooled in sample:
            count, total, squares = count + 1, total + pooled, squares.addcmul_(pooled, pooled)
        self.mean = total / count
        self.scale = 1 / ((squares / count - self.mean**2).clamp(min=0).sqrt() + 0.05)

    def forward(self, bags: Sequence[Tensor]) -> Tensor:
        """(members, classes, bags), from each bag's `pooled`."""
        weight = _GAIN * self.scale * self.weight
        return torch.stack([(bag * weight).sum(dim=2) for bag in bags], dim=2)  # one by one, they stay in the cache
