"""Apply a model: run whichever of its stages an input has not been through, and score each bag."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mmil.errors import InputError
from mmil.scoring.decisions import decide
from mmil.stages.belonging import require_made_alike
from mmil.stages.encode import encoded
from mmil.stages.extract import extracted
from mmil.stages.sources import Derived, open_data
from mmil.stores.contents import Header, Source
from mmil.stores.reading import Store


class Model:
    def __init__(self, path: Path) -> None:
        with Store(path, "model") as store:
            self.path, self.header = path, store.header
            self.classes, self.negative_label = store.catalog.classes, store.catalog.negative_label

    def decide(self, scores: np.ndarray) -> np.ndarray:
        learnt = self.header.learnt
        return decide(scores, learnt.get("decision/thresholds"), bool(learnt["decision/at_most_one"]))

    @contextmanager
    def scoring(self, inputs: list[Path]) -> Iterator[Source]:
        """A source whose bags have the row `bags/scores`."""
        if len(inputs) != 1:
            raise InputError(f"{self.path}: takes one input, not {len(inputs)}")
        with open_data(inputs[0], None, "regions", "features", "encodings") as source:
            require_made_alike(source, self.header.recipe, self.path)
            yield self._scored(source)

    def _scored(self, source: Source) -> Source:
        from mmil.svm.classifier import Classifier

        kind, history = source.header.kind, source.header.history
        if kind in ("images", "regions"):
            source = extracted(source, self.header.recipe)
        if kind != "encodings":
            source = encoded(source, self.header)
        classifier = Classifier.from_arrays(self.header.learnt)
        header = Header("scores", history=history)
        return Derived(source, header, lambda item: {"bags/scores": classifier.scores(item.rows["bags/encoding"])})
