"""An expert that first finds, then tells apart: it classifies the tokens that best match each class's prototype.

    a_cj = softmax_j(SHARPNESS * p_c . u_j)        v_c = sum_j a_cj x_j        logit_c = w_c . v_c

x_j is a standardised token and u_j its whitened direction. The prototypes p stay as they were found, so the loss is
convex in w, which matters with a handful of examples a class.
"""

from collections.abc import Sequence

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
        """A bag's v, from its x and u (n, D), and the log of how many tokens each stands for."""
        matches = (self.prototypes.flatten(0, 1).to(directions.dtype) @ directions.T).float()
        shares = (SHARPNESS * matches + bonuses).softmax(dim=1)
        return (shares.to(tokens.dtype) @ tokens).unflatten(0, self.weight.shape[:2])

    def learn_standardisation(self, sample: Sequence[Tensor]) -> None:
        deviation, self.mean = torch.std_mean(torch.stack(list(sample)).float(), dim=0, correction=0)
        self.scale = 1 / (deviation + 0.05)

    def forward(self, bags: Sequence[Tensor]) -> Tensor:
        """(members, classes, bags), from each bag's v."""
        return _GAIN * ((torch.stack(list(bags)).float() - self.mean) * (self.scale * self.weight)).sum(dim=3).permute(
            1, 2, 0
        )
