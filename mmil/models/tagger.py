"""Learn a region network whose classes are nouns, with the keywords themselves as weak labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, from_group
from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.features.scaling import unit
from mmil.keywords.synonyms import companions
from mmil.keywords.unseen import UNSEEN
from mmil.messages import count, log
from mmil.metrics.ranking import auroc, average_precision
from mmil.models.mil_network.fitting import network_settings
from mmil.models.mil_network.model import MilNetwork
from mmil.models.options import Resources
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import SplitTable, Training, bags_to_fit, record_training
from mmil.stores.contents import Arrays, Header, Stored
from mmil.stores.reading import Store

PRESENT, ABSENT = 0.2, 0.05  # a keyword's weight from which it is a label, and below which it is none
_LEAST_AUROC = 0.7
VERSION = 4  # raise it with any change to the nouns that are kept


@dataclass
class NounTraining(Training):
    """Training bags whose classes are nouns."""

    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # each noun's


def noun_training(
    features: Stored, joined: WithKeywords, split: SplitTable | None, most: int, least_bags: int
) -> Training:
    """The training bags, labelled by their commonest nouns that could be seen."""
    keywords = [joined.keywords_of(index) for index in range(len(joined.catalog.bags))]
    indices, parts = bags_to_fit(features, split, np.array([len(bag["keywords/word"]) > 0 for bag in keywords]))
    bags = [keywords[index] for index in indices]
    strong, proper = Counter[str](), Counter[str]()
    for bag in bags:
        strong.update(bag["keywords/word"][bag["keywords/weight"] >= PRESENT])
        proper.update(bag["keywords/word"][(bag["keywords/weight"] >= PRESENT) & (bag["keywords/proper"] > 0)])
    nouns = [
        word for word, n in strong.most_common() if n >= least_bags and word not in UNSEEN and 2 * proper[word] < n
    ]
    column = {word: c for c, word in enumerate(sorted(nouns[:most]))}
    labels = np.full((len(bags), len(column)), -1, np.int8)
    for row, bag in zip(labels, bags, strict=True):
        for word, weight in zip(bag["keywords/word"], bag["keywords/weight"], strict=True):
            if word in column and weight >= ABSENT:
                row[column[word]] = weight >= PRESENT
    usable = (labels < 0).sum(axis=0) >= least_bags
    if not usable.any():
        raise InputError(
            f"{joined.keywords.path}: no noun is in {least_bags} training bags and missing from as many; "
            "add images, or lower --least-bags"
        )
    classes = [word for word in column if usable[column[word]]]
    catalog = replace(features.catalog.take(indices), classes=classes, labels=labels[:, usable], negative_label="")
    vectors = {
        w: v for bag in bags for w, v in zip(bag["keywords/word"], bag["keywords/vector"], strict=True) if w in column
    }
    return NounTraining(
        features, indices, catalog, record_training(features, indices, catalog, parts).history, vectors=vectors
    )


@dataclass
class NounQuality:
    """For each noun, its training bags, and its average precision and AUROC on those that were held out."""

    bags: np.ndarray
    ap: np.ndarray
    auroc: np.ndarray


class Tagger(MilNetwork):
    """A region network whose classes are the nouns that could be learnt, as far as held-out bags tell."""

    name, options, learns_from_labels = "tagger", (), False

    @classmethod
    def header_for_nouns(cls, training: Training, keywords: dict[str, Any], seed: int) -> Header:
        """`header_for`, with the settings of the keywords that label the bags."""
        settings = {"model": cls.name, "version": VERSION} | network_settings(training, {}, seed)
        return training.header("model", "train-classifier", settings | {"exclusive": False, "keywords": keywords})

    @classmethod
    def fit(cls, training: Training, header: Header, resources: Resources, checkpoint: Checkpoint) -> Self:
        learnt, logits = cls.learn(training, header.recipe["train-classifier"], resources, checkpoint)
        scored, labels = ~np.isnan(logits[:, 0]), training.catalog.labels
        columns = list(zip(logits[scored].T, labels[scored].T, strict=True))
        ap = np.array([average_precision(*pair)[1] for pair in columns])
        areas = np.array([auroc(values, truth) if truth.max() > 0 > truth.min() else 0 for values, truth in columns])
        kept, nouns = areas >= _LEAST_AUROC, np.array(training.catalog.classes, object)
        if not kept.any():
            raise InputError(f"{training.source.path}: none of {some(nouns.tolist())} could be learnt; add images")
        if not kept.all():
            lost = nouns[~kept].tolist()
            log.info(f"leaving out {count(len(lost), 'noun')} that could not be learnt ({some(lost, 8)})")
        if "extent/weights" in learnt:
            assert isinstance(training, NounTraining)
            vectors, looks = np.array([training.vectors[noun] for noun in nouns]), _looks(learnt)
            others = companions(nouns[kept].tolist(), vectors[kept], (labels > 0).sum(axis=0)[kept], looks[kept])
            if lost := nouns[kept][others].tolist():
                log.info(f"leaving out {count(len(lost), 'noun')} whose objects have a better name ({some(lost, 8)})")
            kept[kept] = ~others
        quality = NounQuality((labels > 0).sum(axis=0)[kept], ap[kept], areas[kept])
        catalog = replace(training.catalog, classes=nouns[kept].tolist(), labels=labels[:, kept])
        learnt = _of_classes(learnt, kept) | as_group(quality, "nouns")
        return cls._assemble(replace(training, catalog=catalog), header, learnt, logits[:, kept], resources)

    @cached_property
    def quality(self) -> NounQuality:
        return from_group(NounQuality, self.header.learnt, "nouns")

    @property
    def ranks_words(self) -> bool:
        return True

    def word_classes(self, words: np.ndarray, names_only: bool = False) -> np.ndarray:
        return (words[:, None] == np.array(self.classes, object)) * self.quality.ap

    def describe(self) -> dict[str, Sequence[Any]]:
        quality = {name: [*values] for name, values in vars(self.quality).items()}
        return {"noun": self.classes, **quality, "threshold": super().describe()["threshold"]}

    def figures(self) -> dict[str, dict[str, float]]:
        """How well each noun was learnt, best first."""
        order, columns = np.argsort(-self.quality.ap, kind="stable"), vars(self.quality)
        return {self.classes[c]: {name: values[c].item() for name, values in columns.items()} for c in order}


def _looks(learnt: Arrays) -> np.ndarray:
    """(C, D) of unit length: the weights of each noun's map and, where the network has them, its prototype."""
    prototypes = [learnt[name].mean(axis=0) for name in ("network/focus.prototypes",) if name in learnt]
    return unit(np.hstack([*map(unit, (learnt["extent/weights"].T, *prototypes))]))


def _of_classes(arrays: Arrays, kept: np.ndarray) -> Arrays:
    """Drop classes from the arrays that have an entry for each."""
    axes = {name: 1 for name in arrays if ".out." in name or name.startswith("network/focus.")} | {
        "network/bias": 2,
        "extent/weights": 1,
        "extent/habits": 0,
    }
    return {name: values.compress(kept, axes[name]) if name in axes else values for name, values in arrays.items()}


def nouns_learnt(tagger: Path) -> dict[str, Any]:
    """The figures that `run` prints for a tagger."""
    with Store(tagger, "model") as store:
        return {"nouns": Tagger(tagger, store.header, store.catalog, Hardware()).figures()}
