"""Whether a data set's objects are so small that the backbone should look closer."""

from typing import NamedTuple

import numpy as np

from mmil.models.options import Resources
from mmil.networks.settings import FOLDS
from mmil.sources.selection import Training

SAMPLE_BAGS = 160
_SMALL = 0.135  # of an image's side: a map is a token wider than its object, so below this it is mostly halo
_TOLD_APART = 0.8  # average precision: below it, objects may have been too small to be found at all
_NOISE = 0.08  # of a sample's average precision


class Trial(NamedTuple):
    """What a sample's prototypes achieve at one scale."""

    precision: float  # mean average precision on held-out bags
    thickness: float  # of the median class's objects, as a share of an image's side

    @classmethod
    def of(cls, training: Training, seed: int, resources: Resources) -> Trial:
        from mmil.compute.libraries import single_threaded_libraries
        from mmil.models.examples import Examples
        from mmil.objects.growing import grow, thickness

        labels, fold, offsets = training.catalog.labels, training.folds(FOLDS, seed), training.source.offsets
        with single_threaded_libraries():
            examples = Examples(training, training.source, labels, fold, int(fold.max()) + 1, seed, resources)
            images = examples.showings(list(range(labels.shape[1])))
            widths = thickness(images, grow(images, examples.covariance, resources.jobs))
        side = np.sqrt(offsets["instances"][-1] / offsets["images"][-1])
        return cls(float(np.mean([each.precision for each in examples.prototypes])), float(np.median(widths) / side))

    @property
    def might_gain(self) -> bool:
        """Whether a closer look is worth trying."""
        return self.thickness < _SMALL or self.precision < _TOLD_APART

    def is_beaten_by(self, closer: Trial) -> bool:
        """For small objects a closer look need only be no worse; otherwise it must be clearly better."""
        return closer.precision > self.precision + (-_NOISE if self.thickness < _SMALL else _NOISE)
