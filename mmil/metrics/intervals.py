"""Figures that are means over classes, and their 95% confidence intervals.

An interval comes from the Bayesian bootstrap: every unit (a group of bags) gets a random, exponential weight, and the
figure is worked out again. Resampling alone cannot imagine a mistake where none was seen, so one more unit of typical
weight is added: all wrong for the lower end, and all right for the upper. For a plain share of independent bags this is
the exact interval of Clopper and Pearson: 6 right of 6 gives 54% to 100%.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Self

import numpy as np

Statistic = Callable[[np.ndarray], np.ndarray]  # from the bags' weights (B, R) to a value for each resample (R,)

_MOST_RESAMPLES, _FEWEST_RESAMPLES, _WEIGHTS_AT_ONCE = 1000, 200, 2**18
_NORMAL_FROM = 10_000  # units, from which resamples are costly, and as good as normally distributed
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass
class Figure:
    """A mean over classes of values from 0 to 1."""

    each: np.ndarray  # (C,) each class's value; NaN where the bags cannot give one
    share: np.ndarray  # (B,) how much of the mean rests on each bag
    total: Statistic  # divided by `share @ weights`, it is the figure of the weighted bags
    wary: Statistic | None = None  # for the interval's lower end, in place of a `total` that flatters a small sample

    @classmethod
    def of_rates(cls, hits: np.ndarray, trials: np.ndarray) -> Self:
        """Each class's hits over its trials. Both are (B, C), or (B,) for a single class."""
        hits, trials = (values.reshape(len(values), -1) for values in (hits, trials))
        sizes = trials.sum(axis=0)
        scale = 1 / np.where(sizes > 0, sizes, np.inf)
        gained = hits @ scale
        return cls(
            np.where(sizes > 0, hits.sum(axis=0) / np.maximum(sizes, 1), np.nan), trials @ scale, gained.__matmul__
        )

    @classmethod
    def of_statistics(cls, statistic: Callable[[int, np.ndarray], np.ndarray], trials: np.ndarray) -> Self:
        """`statistic(c, weights)` for each class c that has any of the (B, C) `trials` on which it rests."""
        sizes, each = trials.sum(axis=0), np.full(trials.shape[1], np.nan)
        classes = np.flatnonzero(sizes).tolist()
        each[classes] = [statistic(c, np.ones((len(trials), 1)))[0] for c in classes]

        def total(weights: np.ndarray) -> np.ndarray:
            return np.sum([trials[:, c] / sizes[c] @ weights * statistic(c, weights) for c in classes], axis=0)

        return cls(each, trials @ (1 / np.maximum(sizes, 1)), total)

    @classmethod
    def of_flattering(cls, statistic: Callable[..., np.ndarray], trials: np.ndarray) -> Self:
        """The same for a `statistic(c, weights, wary)` that runs high on a small sample unless it is `wary`."""
        plain, wary = (cls.of_statistics(partial(statistic, wary=wary), trials) for wary in (False, True))
        return replace(plain, wary=wary.total)

    @property
    def value(self) -> float:
        return float(np.nanmean(self.each)) if self.share.any() else np.nan

    def interval(self, unit: np.ndarray) -> list[float]:
        """unit: (B,) numbers from 0, shared by the bags that are not independent."""
        shares = np.bincount(unit, self.share)
        effective_units = shares.sum() ** 2 / (shares**2).sum()
        spread = _normal if effective_units > _NORMAL_FROM else resampled

        def values_of(total: Statistic) -> np.ndarray:
            return spread(lambda weights: total(weights) / (self.share @ weights), unit)[:, None]

        values = values_of(self.total)
        lowered = values_of(self.wary) if self.wary else values
        kept = _QUANTILES ** (1 / effective_units)  # of all the weight, beside the added unit's: Beta(units, 1)
        low, high = np.quantile(kept * lowered, 0.025), np.quantile(1 - kept * (1 - values), 0.975)
        return [max(0.0, min(float(low), self.value)), min(1.0, max(float(high), self.value))]


def _normal(statistic: Statistic, unit: np.ndarray) -> np.ndarray:
    """Quantiles of the normal distribution that has the statistic's value, and its deviation under 32 weightings."""
    rng, at_once = np.random.default_rng(0), 16 if len(unit) < 500_000 else 4
    each = [statistic(rng.exponential(size=(unit.max() + 1, at_once))[unit]) for _ in range(32 // at_once)]
    normal = np.array([*map(NormalDist().inv_cdf, _QUANTILES)])
    return np.asarray(statistic(np.ones((len(unit), 1)))[0] + np.std(each, ddof=1) * normal)


def resampled(statistic: Statistic, unit: np.ndarray) -> np.ndarray:
    """The statistic under many random weightings of the units, which are the same at every call."""
    rng, at_once = np.random.default_rng(0), max(1, min(_MOST_RESAMPLES, _WEIGHTS_AT_ONCE // len(unit)))
    batches = -(-_FEWEST_RESAMPLES // at_once)
    return np.concatenate([statistic(rng.exponential(size=(unit.max() + 1, at_once))[unit]) for _ in range(batches)])
