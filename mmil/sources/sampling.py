"""The training instances in memory, conditioned, as the solvers take them."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from mmil.compute.threads import alongside, in_order
from mmil.errors import InputError
from mmil.messages import log, progress
from mmil.sources.instances import Sampler, within_budget
from mmil.sources.selection import Training
from mmil.stores.reading import Store

if TYPE_CHECKING:
    from mmil.codebooks.conditioning import Conditioning

_CONDITIONING_SAMPLE = 15_000


class TrainingRows:
    """All instances if they fit in `memory` GiB beside the work on `codes` codes; else a sample of each bag."""

    def __init__(
        self, training: Training, memory: float, codes: int, windows: bool, seed: int, most_values: float
    ) -> None:
        assert isinstance(training.source, Store)
        self._store, self._sampler = training.source, Sampler(training.source, training.indices, seed, windows)
        self.dimension = self._sampler.dimension
        by_memory = memory * 2**30 / (2 * self.dimension + 16 * codes + 144)
        self.offsets = np.cumsum(
            [0, *within_budget(self._sampler.counts, int(min(by_memory, most_values / self.dimension)))]
        )
        self.record = {"instances": int(self._sampler.counts.sum()), "instances_used": int(self.offsets[-1])}

    def load(self, condition: bool, jobs: int | None) -> tuple[np.ndarray, "Conditioning | None"]:
        from mmil.codebooks import conditioning

        if self.record["instances_used"] < self.record["instances"]:
            log.info(f"{self._store.path}: sampling {self.offsets[-1]:,} of {self.record['instances']:,} instances")
        fitted = None
        if condition:
            standardise = "import" in self._store.recipe
            fitted = conditioning.fit(self._sampler.mixed(_CONDITIONING_SAMPLE, jobs), standardise, jobs)
        # The import takes as long as learning a class.
        return alongside(partial(self._read, fitted, jobs), partial(import_module, "sklearn.cluster"), jobs), fitted

    def _read(self, fitted: "Conditioning | None", jobs: int | None) -> np.ndarray:
        from mmil.compute.halves import aligned_zeros, padded

        rows, bags = aligned_zeros((self.offsets[-1], padded(self.dimension + 1)), np.float16), len(self.offsets) - 1

        def fill(position: int) -> None:
            start, stop = self.offsets[position : position + 2]
            features = self._sampler.draw(position, stop - start)
            if fitted:
                fitted.write_rows(features, rows[start:stop])
            elif features.dtype == np.float16 or np.abs(features).max() < 6e4:
                rows[start:stop, : self.dimension] = features
            else:
                raise InputError(
                    f"{self._store.path}: its values are too large for --no-condition; leave that option out"
                )

        for _ in progress(in_order(fill, range(bags), jobs), bags, "reading", "bags"):
            pass
        return rows
