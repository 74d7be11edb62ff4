"""The steps from a source and the options of `train-classifier` to a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

from mmil.compute.checkpoints import Checkpoint
from mmil.features.backbones.extractor import Hardware
from mmil.models.kinds import choose_kind
from mmil.models.model import Model
from mmil.models.options import ModelOptions, Resources, TrainsOn
from mmil.models.thresholds import require_thresholds_for
from mmil.options import MEMORY
from mmil.sources.selection import GivenSplit, Training, training_bags
from mmil.sources.true_boxes import with_true_boxes
from mmil.stores.contents import Header, Stored


@dataclass
class Fit:
    """A fit whose inputs have been checked, and that has not begun."""

    kind: type[Model]
    training: Training
    header: Header  # without `min_recall`, so that a checkpoint serves any
    resources: Resources
    min_recall: float | None

    @classmethod
    def of(cls, source: Stored, split: GivenSplit, options: Mapping[str, Any]) -> Self:
        data, memory = TrainsOn.of(source.header), options.get("memory", MEMORY)
        kind, training = choose_kind(options, data), training_bags(source, split)
        learns = kind.learns_from_boxes(options, data)
        training = with_true_boxes(training, options.get("true_boxes"), options.get("columns"), learns)
        if min_recall := options.get("min_recall"):
            require_thresholds_for(training.catalog.labels, source.path)
        header = kind.header_for(training, cast(ModelOptions, options), memory, options["seed"])
        hardware = Hardware(**{name: options[name] for name in Hardware._fields if name in options})
        return cls(kind, training, header, Resources(hardware, memory, options.get("jobs")), min_recall)

    @property
    def final_header(self) -> Header:
        """A store with its recipe is up to date."""
        settings = self.header.recipe["train-classifier"] | {"min_recall": self.min_recall}
        return self.header.then("model", "train-classifier", settings) if self.min_recall else self.header

    def model(self, checkpoint: Checkpoint) -> Model:
        model = self.kind.fit(self.training, self.header, self.resources, checkpoint)
        return model.with_min_recall(self.min_recall) if self.min_recall else model
