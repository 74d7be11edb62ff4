"""The scores of any kind of model as logits, so that doubt can be compared between bags."""

from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from mmil.data.corrections import NO_CLASS
from mmil.stores.predictions import model_classes
from mmil.stores.reading import Store

_TINY = 1e-12


class Beliefs(NamedTuple):
    """Where a bag has at most one class, these are under a softmax, and holding no class may be a last column."""

    logits: np.ndarray  # (B, K), up to a scale
    labels: np.ndarray  # (B, K) int8
    names: list[str]
    exclusive: bool
    no_class: str

    @classmethod
    def of(cls, store: Store) -> Self:
        catalog, names = store.catalog, model_classes(store)
        scores, predicted = store.array("bags/scores").astype(np.float64), store.array("bags/predicted") > 0
        labels, no_class = catalog.labels[:, : len(names)], catalog.negative_label or NO_CLASS
        held, total = (catalog.labels > 0).sum(axis=1), scores.sum(axis=1, keepdims=True)
        exclusive = bool(max(held.max(), predicted.sum(axis=1).max()) <= 1)
        logits = scores
        if scores.min() >= 0 and scores.max() <= 1:  # probabilities, and not margins
            rest = 1 - (total if exclusive and total.max() < 1 + 1e-6 else scores)
            logits = np.log(scores.clip(_TINY) / rest.clip(_TINY))
        empty = catalog.labelled & (held == 0)
        if exclusive and (catalog.negative_label or len(names) == 1 or empty.any() or not predicted.any(axis=1).all()):
            logits, names = np.pad(logits, ((0, 0), (0, 1))), [*names, no_class]
            labels = np.column_stack([labels, np.where(empty & labels.all(axis=1), 1, -1) * catalog.labelled])
        return cls(logits, labels, names, exclusive, no_class)

    def label(self, present: np.ndarray) -> str:
        """As a table of corrections takes it."""
        return ";".join(compress(self.names, present)) or self.no_class
