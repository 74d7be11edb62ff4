"""Take a very large bag through a branch's layers a chunk at a time, with the exact gradient and little memory.

Only the layers' outputs are kept. The backward pass works each chunk's hidden values out again.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mmil.compute.threads import in_order

LARGE_BAG = 2**15  # instances
CHUNK = 2**12


class InChunks(torch.autograd.Function):
    """`apply(layers, x, jobs, *weights)` is `layers(x)`, whose last axis is the instances'. `x` gets no gradient."""

    @staticmethod
    def forward(ctx: Any, layers: Callable[[Tensor], Tensor], x: Tensor, jobs: int | None, *weights: Tensor) -> Tensor:
        ctx.layers, ctx.chunks, ctx.jobs, ctx.weights = layers, x.split(CHUNK), jobs, weights
        return torch.cat(list(in_order(torch.no_grad()(layers), ctx.chunks, jobs)), dim=-1)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        layers, weights = ctx.layers, ctx.weights

        @torch.enable_grad()
        def gradients(pair: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
            return torch.autograd.grad(layers(pair[0]), weights, pair[1])

        each = in_order(gradients, zip(ctx.chunks, upstream[0].split(CHUNK, dim=-1), strict=True), ctx.jobs, ahead=2)
        return None, None, None, *reduce(lambda total, more: tuple(map(torch.add, total, more, strict=True)), each)
