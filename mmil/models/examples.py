"""A sample of the training bags' token grids, from which each class's prototype and extent are learnt."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from mmil.compute.halves import widen
from mmil.compute.threads import in_order
from mmil.data.splits import balanced_order
from mmil.features.scaling import standardisation, unit
from mmil.geometry.tokens import border_of
from mmil.messages import progress
from mmil.models.options import Resources
from mmil.objects.affinity import diffuse
from mmil.objects.extent import Extent, Showing
from mmil.objects.prototypes import Example, Prototypes, search, whitening
from mmil.sources.instances import guide_pixels, token_grids
from mmil.sources.sampling import Sampler
from mmil.sources.selection import Training
from mmil.stores.contents import Source

_VALUES = 4e8  # held at once, as float32 at most
_SAMPLE_VALUES, _SAMPLE_BAGS = 12_000_000, 200  # for means and covariances
_POSITIVES, _MOST_POSITIVES = 100, 2000  # bags of a class, and of all classes together; twice as many are without it
_FEWEST = 15


@dataclass
class Examples:
    """`source` gives the tokens of the training bags. `labels` (B, C) may have a column more than the catalog's."""

    training: Training
    source: Source
    labels: np.ndarray
    fold: np.ndarray
    members: int
    seed: int
    resources: Resources

    def __post_init__(self) -> None:
        indices, labels = self.training.indices, self.labels
        counts = np.diff(self.training.source.offsets["instances"])[indices]
        dimension = self.training.source.read(indices[0]).rows["instances/features"].shape[1]
        sampler = Sampler(self.source, indices, lambda item: {"": item.rows["instances/features"]}, counts, self.seed)
        sample = sampler.sample(_SAMPLE_VALUES // dimension, _SAMPLE_BAGS, self.resources.jobs)[""]
        self.mean, self.scale = standardisation(sample)
        self._sample = (sample - self.mean) * self.scale
        self.whitening = whitening(self._sample)
        order = np.fromiter(balanced_order(labels, np.random.default_rng(self.seed)), int)
        fits = np.cumsum(counts[order]) * dimension <= _VALUES
        for side in (1, -1):  # however little fits, a class needs a bag with it and one without
            fits[(labels[order] == side).argmax(axis=0)] = True
        each, order = max(_FEWEST, min(_POSITIVES, _MOST_POSITIVES // labels.shape[1])), order[fits]
        self._with = [order[column[order] > 0][:each] for column in labels.T]
        self._without = [order[column[order] < 0][: 2 * each] for column in labels.T]

    def _standardised(self, tokens: np.ndarray) -> np.ndarray:
        return (widen(tokens) - self.mean) * self.scale

    @cached_property
    def prototypes(self) -> list[Prototypes]:
        """Each class's, in the space of `whitening`."""
        import torch

        from mmil.compute.devices import choose_device, choose_precision

        (hardware, _, jobs), classes = self.resources, range(self.labels.shape[1])
        dtype = choose_precision(hardware.precision, device := choose_device(hardware.device))
        matrix = torch.from_numpy(self.whitening).to(device, dtype)

        def example(position: int) -> Example:
            item = self.source.read(self.training.indices[position])
            border = np.hstack([border_of(grid).ravel() for grid in token_grids(item)])
            tokens = torch.from_numpy(self._standardised(item.rows["instances/features"])).to(device, dtype)
            return Example.of((tokens @ matrix).float(), np.flatnonzero(border), self.fold[position], dtype)

        def of_class(c: int) -> Prototypes:
            positives, negatives = ([bags[position] for position in side[c]] for side in (self._with, self._without))
            return search(positives, negatives, self.members, np.random.default_rng([self.seed, c]))

        positions = np.unique(np.concatenate([*self._with, *self._without])).tolist()
        bags = dict(zip(positions, in_order(example, positions, jobs), strict=True))
        return list(progress(in_order(of_class, classes, jobs), len(classes), "prototypes", "classes"))

    def extent(self, classes: list[int]) -> Extent:
        """That of these columns of the labels."""
        best = np.array([self.prototypes[c].best for c in classes], np.float32).T

        def showings(position: int) -> list[Showing]:
            item = self.source.read(self.training.indices[position])
            held = np.array([i for i, c in enumerate(classes) if position in self._with[c]])
            grids = [self._standardised(grid) for grid in token_grids(item)]
            matches = [
                (unit(grid.reshape(-1, len(best)) @ self.whitening) @ best[:, held]).reshape(*grid.shape[:2], -1)
                for grid in grids
            ]
            shown = np.argmax([each.max(axis=(0, 1)) for each in matches], axis=0)  # only one image need show a class
            return [
                Showing(
                    diffuse(grids[i], grids[i]), guide_pixels(item, i), held[shown == i], matches[i][..., shown == i]
                )
                for i in np.unique(shown)
            ]

        positions, jobs = np.unique(np.concatenate([self._with[c] for c in classes])), self.resources.jobs
        images = list(chain.from_iterable(in_order(showings, positions, jobs)))
        return Extent.fit(self.mean, self.scale, self._sample, images, jobs)
