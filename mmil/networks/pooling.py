"""The MIL layer: from the instances' scores h to the bag's (Eq. 3).

    max: max_j h_j     avg: mean_j h_j     log: log(1 + sum_j exp h_j)     attention: sum_j softmax(a)_j h_j

A bag may have several sets of instances, such as regions and keywords. Its instances are then all their
combinations, with h_jk = h_j + h_k (Eq. 6). Each layer factors exactly over the sets, so no matrix is built.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch


class Scored(NamedTuple):
    """One set of instances for a batch of bags, padded to the largest."""

    scores: torch.Tensor  # (..., B, N)
    padding: torch.Tensor | None  # (B, N) bool
    attention: torch.Tensor | None = None  # like `scores`
    bonuses: torch.Tensor | None = None  # (B, N), for the log layer: the log of how many equal instances each one is


def pool(sets: Sequence[Scored], pooling: str) -> torch.Tensor:
    """(..., B)"""
    total = sum((_pool_one(scored, pooling) for scored in sets[1:]), _pool_one(sets[0], pooling))
    return torch.nn.functional.softplus(total) if pooling == "log" else total


def _pool_one(scored: Scored, pooling: str) -> torch.Tensor:
    scores, padding, attention, bonuses = scored

    def masked(values: torch.Tensor, fill: float) -> torch.Tensor:
        return values if padding is None else values.masked_fill(padding, fill)

    if pooling == "max":
        return masked(scores, -torch.inf).max(dim=-1).values
    if pooling == "log":
        return masked(scores if bonuses is None else scores + bonuses, -torch.inf).logsumexp(dim=-1)
    if attention is not None:
        return (masked(attention, -torch.inf).softmax(dim=-1) * scores).sum(dim=-1)
    return masked(scores, 0).sum(dim=-1) / (scores.shape[-1] if padding is None else (~padding).sum(dim=-1))
