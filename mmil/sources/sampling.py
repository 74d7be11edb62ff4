"""The one sampler of training rows, and the training instances in memory as the solvers take them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from mmil.compute.threads import alongside, in_order
from mmil.errors import InputError
from mmil.features.backbones.settings import has_tokens
from mmil.messages import log, progress
from mmil.sources.instances import instance_counts, instances_of
from mmil.sources.selection import Training
from mmil.stores.blocks import block_of, in_runs
from mmil.stores.contents import Arrays, Item, Source, stacked
from mmil.stores.reading import Store

if TYPE_CHECKING:
    from mmil.codebooks.conditioning import Conditioning

_CONDITIONING_ROWS, _CONDITIONING_BAGS = 15_000, 2000


@dataclass
class Sampler:
    """Draws rows from some bags of a source. The draw from a bag depends on it and the seed alone."""

    source: Source
    indices: np.ndarray
    rows_of: Callable[[Item], Arrays]  # the arrays to draw from
    counts: np.ndarray  # about how many rows each bag has
    seed: int

    def draw(self, position: int, most: float) -> Arrays:
        """At most so many rows of each of one bag's arrays, in their order."""
        item = self.source.read(self.indices[position])

        def drawn(rows: np.ndarray) -> np.ndarray:
            rng = np.random.default_rng([self.seed, int(item.bag.digest[:8], 16)])
            return rows[np.sort(rng.choice(len(rows), int(most), replace=False))]

        return {name: drawn(rows) if most < len(rows) else rows for name, rows in self.rows_of(item).items()}

    def sample(self, rows: int, bags: int, jobs: int | None) -> Arrays:
        """About so many rows as float32, from at most so many bags, spread evenly."""
        from mmil.compute.halves import widen

        positions = np.arange(0, len(self.counts), -(-len(self.counts) // bags))
        counts = self.counts[positions]
        most = np.inf if counts.sum() <= rows else within_budget(counts, rows).max()
        drawn = stacked(list(in_order(lambda position: self.draw(position, most), positions.tolist(), jobs)))
        return {name: values if values.dtype == np.float32 else widen(values) for name, values in drawn.items()}


def within_budget(sizes: np.ndarray, budget: int) -> np.ndarray:
    """Cap the largest bags so that all sum to at most `budget`; each keeps at least one.

    >>> within_budget(np.array([2, 10, 20]), 12).tolist()
    [2, 5, 5]
    """
    low, high = 1, int(sizes.max())
    while low < high:
        cap = (low + high + 1) // 2
        low, high = (cap, high) if np.minimum(sizes, cap).sum() <= budget else (low, cap - 1)
    return np.minimum(sizes, low)


class TrainingRows:
    """All instances if they fit in `memory` GiB beside the work on `codes` codes; else a sample of each bag."""

    def __init__(
        self, training: Training, memory: float, codes: int, windows: bool, seed: int, most_values: float
    ) -> None:
        store = training.source
        assert isinstance(store, Store)

        def features(item: Item) -> Arrays:
            return {"features": instances_of(item, store.recipe, windows).features}

        counts = instance_counts(store, training.indices, windows)
        self._store, self._sampler = store, Sampler(store, training.indices, features, counts, seed)
        self.dimension = store.shapes()["instances/features"][0][1]
        by_memory = memory * 2**30 / (2 * self.dimension + 16 * codes + 144)
        self.offsets = np.cumsum([0, *within_budget(counts, int(min(by_memory, most_values / self.dimension)))])
        self.record = {"instances": int(counts.sum()), "instances_used": int(self.offsets[-1])}

    def load(self, condition: bool, jobs: int | None, flatten: bool = True) -> tuple[np.ndarray, Conditioning | None]:
        """The padded float16 rows, and with `condition` the conditioning that was learnt and applied to them."""
        from mmil.codebooks import conditioning

        if self.record["instances_used"] < self.record["instances"]:
            log.info(f"{self._store.path}: sampling {self.offsets[-1]:,} of {self.record['instances']:,} instances")
        fitted = None
        if condition:
            sample = self._sampler.sample(_CONDITIONING_ROWS, _CONDITIONING_BAGS, jobs)["features"]
            fitted = conditioning.fit(sample, "import" in self._store.recipe, jobs, conditioning.RANK * flatten)
            del sample
        # The import takes as long as learning a class.
        return alongside(partial(self._read, fitted, jobs), partial(import_module, "sklearn.cluster"), jobs), fitted

    def _read(self, fitted: Conditioning | None, jobs: int | None) -> np.ndarray:
        from mmil.compute.halves import aligned_zeros, padded

        rows, bags = aligned_zeros((self.offsets[-1], padded(self.dimension + 1)), np.float16), len(self.offsets) - 1
        sampler, plain = self._sampler, not has_tokens(self._store.recipe)

        def fill(run: np.ndarray) -> int:
            first = np.searchsorted(sampler.indices, run[0])
            positions = range(first, first + len(run))
            start, stop = self.offsets[[positions.start, positions.stop]]
            whole = plain and stop - start == sampler.counts[positions.start : positions.stop].sum()
            if whole and (block := block_of(self._store, run)):
                write(block.rows["instances/features"], start, stop)
            else:
                for position in positions:
                    start, stop = self.offsets[position : position + 2]
                    write(sampler.draw(position, stop - start)["features"], start, stop)
            return len(run)

        def write(features: np.ndarray, start: int, stop: int) -> None:
            if fitted:
                fitted.write_rows(features, rows[start:stop])
            elif features.dtype == np.float16 or np.abs(features).max() < 6e4:
                rows[start:stop, : self.dimension] = features
            else:
                raise InputError(
                    f"{self._store.path}: its values are too large for --no-condition; leave that option out"
                )

        for _ in progress(in_order(fill, in_runs(self._store, sampler.indices), jobs), bags, "reading", "bags", int):
            pass
        return rows
