"""Faster linear layers and attention for a frozen transformer on an x86 processor.

Only the matrix products drop to bfloat16. The residual stream and the norms stay in float32, without which
single tokens drift to a cosine of 0.96.
"""

from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from mmil.compute.jit import compiled

ATTENTION = "mmil_onednn"
_QUERIES = 1100  # at a time, which bounds the scores' memory


def _product(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, not at every call."""

    def __init__(self, layer: torch.nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), 1024)
        self._bias = None if layer.bias is None else layer.bias.detach().to(dtype)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _product(x.to(self._dtype), self._weight, self._bias)


def pack_linear_layers(module: torch.nn.Module, dtype: torch.dtype) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                setattr(parent, name, PackedLinear(child, dtype))


def _attention(
    module: torch.nn.Module, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """softmax(q k' * scaling) v, head by head: (batch, heads, tokens, width) to (batch, tokens, heads, width)."""
    if mask is not None or query.requires_grad:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    scaling = options.get("scaling") or query.shape[-1] ** -0.5
    out = torch.empty_like(query.transpose(1, 2), memory_format=torch.contiguous_format)
    key = key - key.mean(dim=2, keepdim=True)  # softmax is unmoved, and smaller scores round less
    query, key, value = query.contiguous(), key.contiguous(), value.transpose(2, 3).contiguous()
    for image, head in np.ndindex(query.shape[:2]):
        for start in range(0, query.shape[2], _QUERIES):
            scores = _product(query[image, head, start : start + _QUERIES], key[image, head])
            if scores.dtype == torch.bfloat16:
                _softmax_bfloat16(scores.view(torch.int16).numpy(), np.float32(scaling / np.log(2)))
            else:
                scores = scores.mul_(scaling).softmax(-1)
            out[image, start : start + _QUERIES, head] = _product(scores, value[image, head])
    return out, None


AttentionInterface.register(ATTENTION, _attention)


@compiled
def _softmax_bfloat16(bits: np.ndarray, scale: np.float32) -> None:
    """Each row becomes 2^(scale * row) over its sum, in place. A cubic is as exact as bfloat16 can hold."""
    f, i = np.float32, np.int32
    values = np.empty(bits.shape[1], np.float32)
    for r in range(len(bits)):
        row, highest = bits[r], np.int16(-(2**15))
        for j in range(len(row)):  # negative floats' bits are flipped, so that the integers are in the floats' order
            highest = max(highest, np.int16(row[j] ^ ((row[j] >> 15) & 0x7FFF)))
        top = i(i(highest ^ ((highest >> 15) & 0x7FFF)) << 16).view(np.float32)
        total = f(0)
        for j in range(len(row)):
            power = (i(i(row[j]) << 16).view(np.float32) - top) * scale + f(127)
            power = power if power > f(64) else f(64)
            whole = np.floor(power)
            part = power - whole
            cubic = f(1) + part * (f(0.6951) + part * (f(0.2276) + part * f(0.0773)))
            value = cubic * i(whole * f(2**23)).view(np.float32)
            values[j] = value
            total += value
        share = f(1) / total
        for j in range(len(row)):
            row[j] = (f(values[j] * share).view(np.int32) + 0x8000) >> 16
