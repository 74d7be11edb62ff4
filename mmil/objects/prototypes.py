"""Find, for each class, the token that its images have and the others lack.

Gradient descent from zero starts along the difference of the images' means, and often stays on the surroundings: the
sea in place of the ship. So many single tokens are tried as starting points, and the best are kept.

    tokens       u = z / |z|, where z is a whitened token, so that what all images share counts for little
    response     r(w, bag) = max over the bag's tokens of w . u
    refinement   w <- the mean of the best-matching token of each positive bag, weighted by its response
    merit        average precision of r  +  its margin over the negatives  -  its strength on the images' borders

A bag is always scored by a w that was refined without the bag's fold. Each member of an ensemble has its own
candidates, which never see that member's fold. True boxes give candidates, confine a bag's best match, and add to the
merit of the candidates that point at them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mmil.metrics.ranking import average_precision

RIDGE = 0.3  # of the whitening, beside standardised values
_CANDIDATES = 120  # of a class, over all members
_ROUNDS = 3
_KNOWN = 8  # tokens of each negative bag, which candidates should be unlike
_BORDER = 0.4
_AVERAGED, _ALIKE = 4, 0.4  # a prototype is the mean of the best few candidates whose cosine with the best is this high


class Example(NamedTuple):
    """A bag as the search sees it."""

    directions: Tensor  # (n, D): u
    oddness: np.ndarray  # (n,): how far each z lies from the bag's mean, from 0 to 1
    border: np.ndarray  # the indices of the tokens on its images' borders
    fold: int
    boxed: np.ndarray | None = None  # (n,) bool: the tokens in true boxes of the class, if it has any

    @classmethod
    def of(cls, whitened: Tensor, border: np.ndarray, fold: int, dtype: torch.dtype) -> Example:
        oddness = (whitened - whitened.mean(dim=0)).norm(dim=1).double().cpu().numpy() + 1e-12
        return cls(normalize(whitened, dim=1).to(dtype), oddness / oddness.max(), border, fold)


class Prototypes(NamedTuple):
    """One class's: that of each member (members, D), the best of all (D,), and their mean average precision."""

    members: np.ndarray
    best: np.ndarray
    precision: float


def search(
    positives: Sequence[Example], negatives: Sequence[Example], members: int, rng: np.random.Generator
) -> Prototypes:
    """Member m never sees fold m, unless the class has no bag with it, or none without it, elsewhere."""
    folds = [np.array([bag.fold for bag in bags]) for bags in (positives, negatives)]
    member = np.repeat(np.arange(members), _CANDIDATES // max(2, members))
    sees_positive, sees_negative = ((fold[:, None] != member) | (fold[:, None] == member).all(axis=0) for fold in folds)
    weights, whole = _refined(
        _drawn(positives, negatives, (sees_positive, sees_negative), rng),
        positives,
        sees_positive,
        np.hstack(folds).max(),
    )
    (peaks, borders), (others, _) = _responses(weights, positives), _responses(weights, negatives)
    pointing = _pointing(weights, positives, sees_positive)
    precision, merit = np.zeros((2, len(member)))
    for k in range(len(member)):
        present, absent = peaks[sees_positive[:, k], k], others[sees_negative[:, k], k]
        labels = np.repeat([1, -1], [len(present), len(absent)])
        precision[k] = average_precision(np.hstack([present, absent]), labels)[1]
        on_border = borders[sees_positive[:, k], k].mean() / max(present.mean(), 1e-6)
        merit[k] = precision[k] + present.mean() - np.quantile(absent, 0.95) - _BORDER * on_border + pointing[k]
    ranked = np.argsort(-merit, kind="stable")
    own = [ranked[member[ranked] == m] for m in range(members)]
    return Prototypes(
        np.array([_mean_of_best(whole[each]) for each in own]),
        _mean_of_best(whole[ranked]),
        float(np.mean([precision[each[0]] for each in own])),
    )


def _drawn(
    positives: Sequence[Example],
    negatives: Sequence[Example],
    sees: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> Tensor:
    """(K, D): tokens of positive bags that stand out there, and are unlike what stands out in negative bags."""
    known = torch.cat([bag.directions[_odd_ones(bag, rng)] for bag in negatives])
    odds = sees[0].T * np.array([1 if bag.boxed is None else len(positives) for bag in positives])
    owners = np.array([rng.choice(len(positives), p=its / its.sum()) for its in odds])
    uniform, tokens = rng.random(len(owners)), {}
    for owner in np.unique(owners):
        bag = positives[owner]
        odd = np.argsort(-bag.oddness)[: 1 + len(bag.oddness) // 4] if bag.boxed is None else np.flatnonzero(bag.boxed)
        likeness = (bag.directions[odd] @ known.T).unflatten(1, (-1, _KNOWN)).amax(dim=2).float().cpu().numpy()
        for k in np.flatnonzero(owners == owner).tolist():
            novelty = bag.oddness[odd] * np.maximum(1 - likeness[:, sees[1][:, k]].max(axis=1), 1e-3)
            odds = np.cumsum(novelty ** (16 if k % 2 else 4))
            tokens[k] = bag.directions[odd[np.searchsorted(odds, uniform[k] * odds[-1])]]
    return torch.stack([tokens[k] for k in range(len(owners))])


def _odd_ones(bag: Example, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(odds := bag.oddness**4), _KNOWN, p=odds / odds.sum())


def _refined(
    start: Tensor, positives: Sequence[Example], sees: np.ndarray, last_fold: int
) -> tuple[Tensor, np.ndarray]:
    """The candidates as refined without each fold (folds, K, D), and with all (K, D)."""
    weights, seen = start.expand(last_fold + 1, -1, -1), torch.from_numpy(sees).to(start.device)
    for _ in range(_ROUNDS):
        sums = torch.zeros(weights.shape, device=start.device)
        for bag, its_seen in zip(positives, seen, strict=True):
            directions = bag.directions if bag.boxed is None else bag.directions[bag.boxed]
            response, token = (weights[bag.fold] @ directions.T).float().max(dim=1)
            sums[bag.fold] += directions[token] * (response.clamp(min=0) * its_seen)[:, None]
        total = sums.sum(dim=0) + 1e-3 * start  # where one fold has all the positives, the start stands in
        weights = normalize(total - sums, dim=2).to(start.dtype)
    return weights, normalize(total, dim=1).cpu().numpy()


def _responses(weights: Tensor, bags: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
    """(B, K) each: over all of a bag's tokens, and over those on its border."""
    peaks, borders = [], []
    for bag in bags:
        responses = bag.directions @ weights[bag.fold].T
        peaks.append(responses.amax(dim=0))
        borders.append(responses[bag.border].amax(dim=0))
    return torch.stack(peaks).float().cpu().numpy(), torch.stack(borders).float().cpu().numpy()


def _pointing(weights: Tensor, positives: Sequence[Example], sees: np.ndarray) -> np.ndarray:
    """(K,): the share of bags with true boxes whose best match lies in one, shrunk where such bags are few."""
    hits, trials = np.zeros((2, weights.shape[1]))
    for bag, seen in zip(positives, sees, strict=True):
        if bag.boxed is not None:
            hits += seen * bag.boxed[(bag.directions @ weights[bag.fold].T).argmax(dim=0).cpu().numpy()]
            trials += seen
    return hits / (trials + 1)


def _mean_of_best(ranked: np.ndarray) -> np.ndarray:
    total = ranked[:_AVERAGED][ranked[:_AVERAGED] @ ranked[0] >= _ALIKE].sum(axis=0)
    return total / max(np.linalg.norm(total), 1e-12)
