"""The loss of bags' logits, and the error by which training stops."""

import numpy as np
import torch
from torch import Tensor


class Loss:
    """Softmax for one label a bag (Eq. 4), else a sigmoid for each class. Rare labels weigh more."""

    def __init__(self, labels: np.ndarray, exclusive: bool, smoothing: float = 0) -> None:
        self.exclusive = exclusive
        present, absent = (labels > 0).sum(axis=0), (labels < 0).sum(axis=0)
        if self.exclusive:
            targets = (labels > 0) * (1 - smoothing) + smoothing / labels.shape[1]
            weights = targets * ((labels > 0) @ (len(labels) / (labels.shape[1] * present)))[:, None]
        else:
            weights = np.select([labels > 0, labels < 0], [np.sqrt(absent / present), 1]) / labels.shape[1]
        self._weights, self._targets = (torch.tensor(values.T, dtype=torch.float32) for values in (weights, labels > 0))

    def __call__(self, logits: Tensor, bags: np.ndarray) -> Tensor:
        """(..., classes, bags) to (..., bags)."""
        weights, targets = self._weights[:, bags].to(logits.device), self._targets[:, bags].to(logits.device)
        if self.exclusive:
            return -(weights * logits.log_softmax(dim=-2)).sum(dim=-2)
        return (weights * (torch.nn.functional.softplus(logits) - targets * logits)).sum(dim=-2)

    def error(self, logits: Tensor, bags: np.ndarray) -> Tensor:
        """The same with |p - t| for the loss. Being bounded, it is not ruled by a few confident mistakes."""
        weights, targets = self._weights[:, bags].to(logits.device), self._targets[:, bags].to(logits.device)
        return (weights * ((logits.softmax(dim=-2) if self.exclusive else logits.sigmoid()) - targets).abs()).sum(
            dim=-2
        )
