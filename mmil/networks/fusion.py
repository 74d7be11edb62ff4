"""Late fusion: the logits z of the region network, moved by the logits t of the keyword network.

    logit_c = a z_c + b (t_c - u_c) + d

u_c is the logit of the keyword network's mean probability, so that a bag's keywords count as far as they are unusual.
a, b and d serve all classes, and are fitted on held-out bags. So few numbers cannot be overfitted.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmil.compute.libraries import single_threaded_libraries

_START, _PRIOR = np.array([1.0, 0, 0]), np.array([4, 1, 1])  # a, b and d, and how firmly each is held there
_FEWEST = 10  # held-out bags with keywords
_CERTAINTY = 1.65  # standard errors by which the keywords must lower the held-out loss: a one-sided test at 5%


@dataclass
class Fusion:
    """How the two networks' logits become the joint model's."""

    weights: np.ndarray  # a, b, d
    usual: np.ndarray  # (C,) u

    @classmethod
    def fit(
        cls, regions: np.ndarray, keywords: np.ndarray, labels: np.ndarray, exclusive: bool, rows: np.ndarray
    ) -> Self | None:
        """From those `rows` of the logits (B, C) that are held out; None unless the keywords clearly help them."""
        import torch
        from scipy.optimize import minimize
        from scipy.special import expit, logit, softmax

        from mmil.networks.loss import Loss

        if len(rows) < _FEWEST:
            return None
        both, loss = np.array([regions[rows], keywords[rows]], np.float64), Loss(labels, exclusive)
        means = (softmax(both[1], axis=1) if exclusive else expit(both[1])).mean(axis=0).clip(1e-6, 1 - 1e-6)
        start = cls(_START, np.log(means) if exclusive else logit(means))
        findings = 1 if exclusive else labels.shape[1]

        def losses(weights: np.ndarray) -> np.ndarray:
            return np.asarray(findings * loss(torch.from_numpy(replace(start, weights=weights)(*both).T), rows))

        def best(most: float | None) -> np.ndarray:
            """The weights, with b at `most`."""
            bounds = (0.1, None), (0, most), (None, None)
            return np.asarray(minimize(lambda w: losses(w).sum() + _PRIOR @ (w - _START) ** 2, _START, bounds=bounds).x)

        with single_threaded_libraries():
            gains = losses(best(0)) - losses(weights := best(None))
        helps = weights[1] > 0 and gains.mean() > _CERTAINTY * gains.std() / len(rows) ** 0.5
        return replace(start, weights=weights) if helps else None

    def __call__(self, regions: np.ndarray, keywords: np.ndarray) -> np.ndarray:
        """All are logits (B, C)."""
        a, b, d = self.weights
        return np.asarray(a * regions + b * (keywords - self.usual) + d)
