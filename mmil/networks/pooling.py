"""The MIL layer: from the instances' scores h to the bag's (Eq. 3).

    max: max_j h_j     avg: mean_j h_j     log: log(1 + sum_j exp h_j)     attention: sum_j softmax(a)_j h_j

A bag may have several sets of instances, such as regions and keywords. Its instances are then all their
combinations, with h_jk = h_j + h_k (Eq. 6). Each layer factors exactly over the sets, so no matrix is built.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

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


class LogSums(torch.autograd.Function):
    """(K, B): log sum_j exp(h_j + bonus_j) over each bag's scores h (K, n), which lie side by side and are overwritten.

    A bag is finished while it is in the cache. That takes a fifth of the time of `pool`'s many passes over them all.
    """

    @staticmethod
    def forward(context: Any, scores: torch.Tensor, bonuses: Sequence[torch.Tensor]) -> torch.Tensor:
        context.shares, sizes, sums = scores.detach(), [*map(len, bonuses)], []
        *context.bags, padding = context.shares.split([*sizes, scores.shape[1] - sum(sizes)], dim=1)
        padding.zero_()
        for bag, bonus in zip(context.bags, bonuses, strict=True):
            raised = bag.float().add_(bonus)
            shares = raised.softmax(dim=1)
            sums.append(raised.amax(dim=1) - shares.amax(dim=1).log_())
            bag.copy_(shares)
        return torch.stack(sums, dim=1)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        for bag, its in zip(context.bags, gradient.to(context.shares.dtype).split(1, dim=1), strict=True):
            bag.mul_(its)
        return context.shares, None
