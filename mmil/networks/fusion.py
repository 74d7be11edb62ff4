"""Late fusion: the logits z of the region network, moved by a bag's keywords as far as those can be trusted.

    logit_c = a z_c + d + trust (b t_c + n m_c + e z_c + f)        trust = sigmoid(g A(t) + h A(m) + k)

t is the keyword network's logits and m how nearly a keyword is each class's name, both less what is usual. A is the
log-likelihood ratio of "this text is the image's own" against "it is another's": with p the regions' probabilities
and q their mean over the bags,

    A(t) = sum_c log(1 - p_c + p_c exp t_c) - log(1 - q_c + q_c exp t_c)

and log(p . exp t) - log(q . exp t) for one label a bag. The nine weights serve all classes. They are fitted on
held-out bags, with their own keywords and with each other's.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mmil.compute.libraries import single_threaded_libraries
from mmil.metrics.merit import cross_validated_merit

if TYPE_CHECKING:
    from mmil.networks.loss import Loss

# a, b, d, n, e, f, g, h and k, and how firmly each is held there
_START, _PRIOR = np.eye(9)[0], np.array([4, 0.25, 1, 0.25, 0.5, 0.5, 0.5, 0.5, 0.5])
_ANY, _POSITIVE, _ZERO = (None, None), (0, None), (0, 0)
_WITHOUT = [(0.1, None), _ZERO, _ANY, *[_ZERO] * 6]
_TRUSTING = [(0.1, None), _POSITIVE, _ANY, _POSITIVE, *[_ZERO] * 5]
_WARY = [(0.1, None), _POSITIVE, _ANY, _POSITIVE, (-1, 0), _ANY, _POSITIVE, _POSITIVE, _ANY]

VERSION = 2  # raise it with any change to what is fitted
_FEWEST, _MOST = 10, 4000  # held-out bags with keywords
_CERTAINTY = 1.65  # standard errors by which the keywords must lower the held-out loss: a one-sided test at 5%
_SWAPS = 4  # times that the bags are given each other's keywords
_WARINESS = (0.1, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16)  # what those weigh in the loss, beside 1 for their own
_HARMLESS, _DEAREST = 0.0015, 0.02  # of mAP or accuracy: lost to others' keywords, and given up to prevent that
_UNRELATED, _NAME_GAIN = 0.4, 4  # the cosine of word vectors up to which m is 0, and m for the name itself


def naming(vectors: np.ndarray, weights: np.ndarray, names: np.ndarray) -> np.ndarray:
    """m (C,), from a bag's keywords (n, D) with their weights (n,), and the vectors of the classes' names (C, D)."""
    nearness = (vectors.astype(np.float32) @ names.T.astype(np.float32) - _UNRELATED) / (1 - _UNRELATED)
    return np.asarray(_NAME_GAIN * (weights[:, None] * nearness).max(axis=0, initial=0))


@dataclass
class Fusion:
    """How the regions' logits and the keywords become the joint model's logits."""

    weights: np.ndarray  # a, b, d, n, e, f, g, h, k
    usual: np.ndarray  # (3, C): the logit of q, and what is usual of t and m
    names: np.ndarray  # (C, D)

    @classmethod
    def fit(
        cls, views: np.ndarray, names: np.ndarray, labels: np.ndarray, exclusive: bool, rows: np.ndarray
    ) -> Self | None:
        """From those `rows` of z, t and m (3, B, C) that are held out; None unless the keywords clearly help them.

        It is made warier until others' keywords do no harm. That may cost `_DEAREST`, and at most half of its gain over
        the best of the two networks and their mean.
        """
        from mmil.networks.loss import Loss

        if len(rows) < _FEWEST:
            return None
        rows = np.random.default_rng(0).permutation(rows)[:_MOST]
        views, truth = views[:, rows].astype(np.float64), labels[rows]
        halves = _probabilities(views[:2], exclusive)
        usual = np.vstack([_usual(halves, exclusive), views[2].mean(axis=0)])
        trials = _Trials(views, usual, Loss(labels, exclusive), rows)

        def merits(weights: np.ndarray) -> list[float]:
            return [cross_validated_merit(logits, truth) for logits in trials.logits(weights)]

        with single_threaded_libraries():
            gains = trials.losses(trials.best(_WITHOUT)) - trials.losses(weights := trials.best(_TRUSTING))
            if not (weights[[1, 3]].any() and gains.mean() > _CERTAINTY * gains.std() / len(rows) ** 0.5):
                return None
            regions, *rivals = (cross_validated_merit(scores, truth) for scores in (*views[:2], halves.mean(axis=0)))
            own, *swapped = merits(weights)
            least = own - np.clip((own - max(regions, *rivals)) / 2, 0, _DEAREST)
            for wariness in _WARINESS:
                if np.mean(swapped) >= regions - _HARMLESS:
                    break
                own, *swapped = merits(warier := trials.best(_WARY, wariness))
                if own < least:
                    break
                weights = warier
        return cls(weights, usual, names)

    def __call__(self, views: np.ndarray, exclusive: bool) -> np.ndarray:
        """Logits (B, C), from z, t and m (3, B, C)."""
        texts = views[1:] - self.usual[1:, None]
        agreement = _agreement(views[0], self.usual[0], texts, exclusive)
        return np.asarray(_fused(self.weights, views[0], texts, agreement, np.tanh))


def _probabilities(logits: np.ndarray, exclusive: bool) -> np.ndarray:
    from scipy.special import expit, softmax

    return np.asarray(softmax(logits, axis=-1) if exclusive else expit(logits))


def _usual(probabilities: np.ndarray, exclusive: bool) -> np.ndarray:
    """The logits of the means over the bags: (..., B, C) to (..., C)."""
    means = probabilities.mean(axis=-2).clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(means if exclusive else means / (1 - means)))


def _agreement(regions: np.ndarray, usual: np.ndarray, texts: np.ndarray, exclusive: bool) -> np.ndarray:
    """A (..., B, 1), from logits (B, C) and (C,), and `texts` (..., B, C)."""

    def normaliser(logits: np.ndarray) -> Any:
        if exclusive:
            return np.logaddexp.reduce(logits, axis=-1, keepdims=True)
        return np.logaddexp(0, logits).sum(axis=-1, keepdims=True)

    return np.asarray(normaliser(regions + texts) - normaliser(regions) - normaliser(usual + texts) + normaliser(usual))


def _fused(weights: Any, regions: Any, texts: Any, agreement: Any, tanh: Any) -> Any:
    """Takes arrays or tensors."""
    a, b, d, n, e, f, g, h, k = weights
    trust = (1 + tanh((g * agreement[0] + h * agreement[1] + k) / 2)) / 2
    return a * regions + d + trust * (b * texts[0] + n * texts[1] + e * regions + f)


class _Trials:
    """Held-out bags, in a random order: first with their own keywords, then with those of each next few bags."""

    def __init__(self, views: np.ndarray, usual: np.ndarray, loss: Loss, rows: np.ndarray) -> None:
        import torch

        texts = np.stack([np.roll(views[1:] - usual[1:, None], by, axis=1) for by in range(1 + _SWAPS)], axis=1)
        agreement = _agreement(views[0], usual[0], texts, loss.exclusive)
        self._inputs = *map(torch.from_numpy, (views[0], texts, agreement)), torch.tanh
        self._loss, self._rows, self._findings = loss, rows, 1 if loss.exclusive else views.shape[2]

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """(1 + swaps, B, C)"""
        return np.asarray(_fused(weights.tolist(), *self._inputs))

    def _losses(self, weights: Any) -> Any:
        return self._findings * self._loss(_fused(weights, *self._inputs).transpose(1, 2), self._rows)

    def losses(self, weights: np.ndarray) -> np.ndarray:
        """(B,), with their own keywords."""
        return np.asarray(self._losses(weights.tolist())[0])

    def best(self, bounds: list[Any], wariness: float = 0) -> np.ndarray:
        """The weights of the least loss."""
        import torch
        from scipy.optimize import minimize

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            losses = self._losses(weights := torch.tensor(values, requires_grad=True)).sum(dim=1)
            total = losses[0] + wariness * losses[1:].mean()
            gradient = torch.autograd.grad(total, weights)[0].numpy()
            return total.item() + _PRIOR @ (values - _START) ** 2, gradient + 2 * _PRIOR * (values - _START)

        return np.asarray(minimize(objective, _START, jac=True, method="L-BFGS-B", bounds=bounds).x)
