"""torch's fused AdamW as a function. Its class imports torch's compiler, which adds a second to every training."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Group(NamedTuple):
    """Weights that share their settings."""

    weights: Sequence[Tensor]
    learning_rate: float
    weight_decay: float


class AdamW:
    """Takes the steps of `torch.optim.AdamW`. `state` holds all the tensors that a checkpoint needs."""

    def __init__(self, *groups: Group) -> None:
        self._groups, self.weights = groups, [weight for group in groups for weight in group.weights]
        self._means, self._squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self._steps = [torch.zeros((), device=weight.device) for weight in self.weights]
        self.state = [*self._means, *self._squares, *self._steps]

    @torch.no_grad()
    def step(self, gradients: list[Tensor], decay: float) -> None:
        """`decay` scales the learning rates."""
        # The fused kernel walks through memory, so a gradient must be laid out as its weight is: channels last, say.
        gradients = [
            gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)
            for weight, gradient in zip(self.weights, gradients, strict=True)
        ]
        start = 0
        for weights, rate, weight_decay in self._groups:
            own = slice(start, start := start + len(weights))
            adamw(
                self.weights[own],
                gradients[own],
                self._means[own],
                self._squares[own],
                [],
                self._steps[own],
                fused=True,
                amsgrad=False,
                maximize=False,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                lr=rate * decay,
                weight_decay=weight_decay,
            )
