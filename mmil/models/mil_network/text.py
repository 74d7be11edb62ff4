"""The joint model's second half: a keyword network, trained by itself and fused with the regions' on held-out bags."""

from dataclasses import replace
from typing import Any

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, below
from mmil.keywords.nouns import spelling_of
from mmil.keywords.vectors import DIMENSION
from mmil.messages import count, log
from mmil.metrics.merit import cross_validated_merit
from mmil.models.decisions import with_negative_column
from mmil.models.mil_network.fitting import network_settings, train_network
from mmil.models.options import ModelOptions, Resources
from mmil.models.words import spellings_of_class
from mmil.networks.fusion import VERSION, Fusion, naming
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays


def with_text_apart(spec: dict[str, Any], training: Training, options: ModelOptions) -> dict[str, Any]:
    """From the settings of one network for both, those of the region network, with the keyword network's as "text"."""
    branches = {name: branch for name, branch in spec["branches"].items() if name != "keywords"}
    text = network_settings(_keywords_alone(training), options, spec["seed"]) | {"version": VERSION}
    return spec | {"branches": branches, "text": text}


def _keywords_alone(training: Training) -> Training:
    assert isinstance(training.source, WithKeywords)
    return replace(training, source=training.source.keywords_alone())


def _name_vectors(classes: list[str], bags: list[Arrays]) -> np.ndarray:
    """(C, D): the vector of each class's name, where that is among the keywords, else zeros."""
    vectors = {
        word: row for bag in bags for word, row in zip(bag["keywords/word"], bag["keywords/vector"], strict=True)
    }
    spelt, names = (
        {spelling_of(word): row for word, row in vectors.items()},
        np.zeros((len(classes), DIMENSION), np.float16),
    )
    for c, name in enumerate(classes):
        names[c] = next((spelt[spelling] for spelling in sorted(spellings_of_class(name)) if spelling in spelt), 0)
    return names


def views_of(regions: np.ndarray, keywords: np.ndarray, bags: list[Arrays], names: np.ndarray) -> np.ndarray:
    """What a `Fusion` takes, from the two networks' logits (B, C) and the bags' keywords."""
    named = [naming(bag["keywords/vector"], bag["keywords/weight"], names) for bag in bags]
    return np.array([regions, keywords, named])


def learn_text(
    training: Training, spec: dict[str, Any], regions: np.ndarray, resources: Resources
) -> tuple[Arrays, np.ndarray]:
    """What is learnt, and the regions' held-out logits with it. That is nothing unless the keywords help."""
    alone, exclusive = _keywords_alone(training), spec["exclusive"]
    learnt, keywords = train_network(alone, spec, resources, Checkpoint({}, None))
    labels = with_negative_column(training.catalog.labels, spec["negative_class"])
    held_out = ~np.isnan(regions + keywords)[:, 0] & training.folds(spec["folds"], spec["seed"]).any()
    rows = np.flatnonzero(held_out & (np.diff(alone.source.offsets["instances"])[training.indices] > 0))
    assert isinstance(alone.source, WithKeywords)
    bags = [alone.source.keywords_of(index) for index in training.indices]
    names = _name_vectors(training.catalog.classes, bags)
    if spec["negative_class"] is not None:
        names = np.insert(names, spec["negative_class"], 0, axis=0)
    views = views_of(regions, keywords, bags, names)
    if not (fusion := Fusion.fit(views, names, labels, exclusive, rows)):
        log.info(f"the keywords do not clearly help {count(len(rows), 'held-out bag')}, so the regions alone decide")
        return {}, regions
    fused = regions.copy()
    fused[rows] = fusion(views[:, rows], exclusive)
    before, after = (100 * cross_validated_merit(logits[rows], labels[rows]) for logits in (regions, fused))
    log.info(
        f"the keywords help: {count(len(rows), 'held-out bag')} reach {'an accuracy' if exclusive else 'a mAP'} of "
        f"{after:.1f} with them and {before:.1f} without"
    )
    return as_group(below(learnt, "network"), "text") | as_group(fusion, "fusion"), fused
