"""A sample of the training bags' token grids, from which each class's prototype and extent are learnt."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress

import numpy as np

from mmil.compute.distinct import distinct
from mmil.compute.threads import in_order
from mmil.data.splits import balanced_order
from mmil.features.scaling import standardisation, standardised, unit, whitening
from mmil.geometry.tokens import border_of, coverage, size_of
from mmil.messages import progress
from mmil.models.options import Resources
from mmil.objects.affinity import diffuse
from mmil.objects.extent import Extent
from mmil.objects.growing import Given, Showing
from mmil.objects.prototypes import RIDGE, Example, Prototypes, search
from mmil.sources.instances import guide_pixels, token_grids
from mmil.sources.sampling import Sampler
from mmil.sources.selection import Training
from mmil.stores.contents import Item, Source

_VALUES = 4e8  # held at once, as float32 at most
_SAMPLE_VALUES, _SAMPLE_BAGS = 12_000_000, 200  # for means and covariances
_POSITIVES, _MOST_POSITIVES = 100, 2000  # bags of a class, and of all classes together; twice as many are without it
_FEWEST = 15
_CONTRASTING = 30  # bags without a class, at least, among those from which extents are learnt


@dataclass
class Examples:
    """`source` gives the tokens of the training bags. `labels` (B, C) are the catalog's, and any `negative` column."""

    training: Training
    source: Source
    labels: np.ndarray
    fold: np.ndarray
    members: int
    seed: int
    resources: Resources
    negative: int | None = None

    def __post_init__(self) -> None:
        indices, labels = self.training.indices, self.labels
        counts = np.diff(self.training.source.offsets["instances"])[indices]
        dimension = self.training.source.read(indices[0]).rows["instances/features"].shape[1]
        sampler = Sampler(self.source, indices, lambda item: {"": item.rows["instances/features"]}, counts, self.seed)
        sample = sampler.sample(_SAMPLE_VALUES // dimension, _SAMPLE_BAGS, self.resources.jobs)[""]
        self.mean, self.scale = standardisation(sample)
        sample = (sample - self.mean) * self.scale
        self.covariance = (sample.T @ sample).astype(np.float64) / len(sample)
        self.whitening = whitening(self.covariance, RIDGE)
        order = np.fromiter(balanced_order(labels, np.random.default_rng(self.seed)), int)
        order = order[np.argsort(~np.isin(order, [*self.training.boxes]), kind="stable")]  # bags with boxes first
        fits = np.cumsum(counts[order]) * dimension <= _VALUES
        for side in (1, -1):  # however little fits, a class needs a bag with it and one without
            fits[(labels[order] == side).argmax(axis=0)] = True
        each, order = max(_FEWEST, min(_POSITIVES, _MOST_POSITIVES // labels.shape[1])), order[fits]
        self._with = [order[column[order] > 0][:each] for column in labels.T]
        self._without = [order[column[order] < 0][: 2 * each] for column in labels.T]

    def _given(self, position: int, image: int, c: int) -> Given:
        column = None if c == self.negative else c - (self.negative is not None and c > self.negative)
        own = [one for one in self.training.boxes.get(position, ()) if (one.image, one.column) == (image, column)]
        true, rejected = (np.reshape([one.box for one in own if one.rejected == no], (-1, 4)) for no in (False, True))
        return Given(true, rejected, any(one.complete for one in own))

    def _boxed_tokens(self, position: int, item: Item, c: int) -> np.ndarray:
        """For each distinct token, whether a true box of the class covers it at least half as well as it covers any."""
        found = []
        for i, (grid, image) in enumerate(zip(token_grids(item), item.bag.images, strict=True)):
            covered = coverage(size_of(grid), self._given(position, i, c).boxes, image.size)
            found.append((covered >= covered.max(axis=(1, 2), keepdims=True) / 2).any(axis=0).ravel())
        return np.bincount(distinct(item.rows["instances/features"]).inverse, np.concatenate(found)) > 0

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
            first, inverse, _ = distinct(stored := item.rows["instances/features"])
            tokens = torch.from_numpy(standardised(stored[first], self.mean, self.scale)).to(device, dtype)
            return Example.of((tokens @ matrix).float(), np.unique(inverse[border]), self.fold[position], dtype)

        def of_class(c: int) -> Prototypes:
            positives, negatives = ([bags[position] for position in side[c]] for side in (self._with, self._without))
            for i, position in enumerate(self._with[c].tolist()):
                if position in self.training.boxes:
                    boxed = self._boxed_tokens(position, self.source.read(self.training.indices[position]), c)
                    positives[i] = positives[i]._replace(boxed=boxed if boxed.any() else None)
            return search(positives, negatives, self.members, np.random.default_rng([self.seed, c]))

        positions = np.unique(np.concatenate([*self._with, *self._without])).tolist()
        bags = dict(zip(positions, in_order(example, positions, jobs), strict=True))
        return list(progress(in_order(of_class, classes, jobs), len(classes), "prototypes", "classes"))

    def _matches(self, grid: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        """(h, w, k): the responses of standardised tokens to prototypes (D, k)."""
        if not prototypes.size:
            return np.zeros((*grid.shape[:2], 0), np.float32)
        first, inverse, _ = distinct(rows := grid.reshape(-1, grid.shape[2]))
        return (unit(rows[first] @ self.whitening) @ prototypes)[inverse.reshape(grid.shape[:2])]

    def extent(self, classes: list[int]) -> Extent:
        """That of these columns of the labels."""
        return Extent.fit(self.mean, self.scale, self.covariance, self.showings(classes), self.resources.jobs)

    def showings(self, classes: list[int]) -> list[Showing]:
        """The images from which the extent of these columns is learnt."""
        best = np.array([self.prototypes[c].best for c in classes], np.float32).T

        def of_bag(position: int) -> list[Showing]:
            item = self.source.read(self.training.indices[position])
            held = np.array([i for i, c in enumerate(classes) if position in self._with[c]], int)
            stored = token_grids(item)
            grids = [standardised(grid, self.mean, self.scale) for grid in stored]
            matches = [self._matches(grid, best[:, held]) for grid in grids]
            given = [[self._given(position, i, classes[c]) for c in held] for i in range(len(grids))]
            boxed = np.array([[len(one.boxes) > 0 for one in its] for its in given], bool)
            shown = np.argmax(2 * boxed + [each.max(axis=(0, 1)) for each in matches], axis=0)  # one image will do
            return [
                Showing(
                    stored[i],
                    diffuse(grids[i], grids[i]),
                    guide_pixels(item, i),
                    item.bag.images[i].size,
                    held[shown == i],
                    matches[i][..., shown == i],
                    [*compress(given[i], shown == i)],
                    self.labels[position, classes] < 0,
                )
                for i in (np.unique(shown) if len(held) else [0])
            ]

        positions = np.unique(np.concatenate([[*self._with[c], *self._without[c][:_CONTRASTING]] for c in classes]))
        return list(chain.from_iterable(in_order(of_bag, positions, self.resources.jobs)))
