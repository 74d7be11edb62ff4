"""Learn a region network whose classes are nouns, with the keywords themselves as weak labels."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.data.catalog import Catalog
from mmil.errors import InputError, some
from mmil.keywords.unseen import UNSEEN
from mmil.messages import count, log
from mmil.metrics.ranking import auroc, average_precision
from mmil.models.decisions import decision_arrays
from mmil.models.train_network import Resources, Shape, network_settings, train_network
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import SplitTable, Training, bags_to_fit, record_training
from mmil.stores.contents import Arrays, Header, Stored
from mmil.stores.reading import Store

PRESENT, ABSENT = 0.2, 0.05  # a keyword's weight from which it is a label, and below which it is none
_LEAST_AUROC = 0.7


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
    return record_training(features, indices, catalog, parts)


def tagger_header(training: Training, keywords: dict[str, Any], seed: int) -> Header:
    settings = network_settings(training, Shape(), seed) | {"exclusive": False}
    return training.header("model", "train-classifier", settings | {"keywords": keywords})


def train_tagger(
    training: Training, header: Header, resources: Resources, checkpoint: Checkpoint
) -> tuple[Header, Catalog]:
    """The model and its classes: the nouns that were learnt, as far as held-out bags tell."""
    learnt, logits = train_network(training, header.recipe["train-classifier"], resources, checkpoint)
    scored = ~np.isnan(logits[:, 0])
    logits, labels = logits[scored], training.catalog.labels[scored]
    ap = np.array([average_precision(*pair)[1] for pair in zip(logits.T, labels.T, strict=True)])
    areas = np.array(
        [
            auroc(values, truth) if truth.max() > 0 > truth.min() else 0
            for values, truth in zip(logits.T, labels.T, strict=True)
        ]
    )
    kept, nouns = areas >= _LEAST_AUROC, np.array(training.catalog.classes, object)
    if not kept.any():
        raise InputError(f"{training.source.path}: none of {some(nouns.tolist())} could be learnt; add images")
    if not kept.all():
        log.info(
            f"leaving out {count((~kept).sum(), 'noun')} that could not be learnt ({some(nouns[~kept].tolist(), 8)})"
        )
    quality = {
        "nouns/bags": (training.catalog.labels > 0).sum(axis=0),
        "nouns/ap": ap,
        "nouns/auroc": areas,
    }
    learnt = _of_classes(learnt | quality, kept) | decision_arrays(
        logits[:, kept], labels[:, kept], logits=True, exclusive=False
    )
    catalog = replace(training.classes_only, classes=nouns[kept].tolist(), labels=np.zeros((0, kept.sum()), np.int8))
    return replace(header, learnt=learnt), catalog


def _of_classes(arrays: Arrays, kept: np.ndarray) -> Arrays:
    """Drop classes from the arrays that have an entry for each."""
    axes = {name: 0 for name in arrays if name.startswith("nouns/")}
    axes |= {name: 1 for name in arrays if ".out." in name or name == "extent/weights"}
    axes["network/bias"] = 2
    return {name: values.compress(kept, axes[name]) if name in axes else values for name, values in arrays.items()}


def nouns_learnt(tagger: Path) -> dict[str, Any]:
    with Store(tagger, "model") as store:
        return {"nouns": noun_figures(store.catalog.classes, store.header.learnt)}


def noun_figures(classes: list[str], learnt: Arrays) -> dict[str, dict[str, float]]:
    """How well each noun was learnt, best first."""
    order = np.argsort(-learnt["nouns/ap"], kind="stable")
    return {classes[c]: {name: learnt[f"nouns/{name}"][c].item() for name in ("bags", "ap", "auroc")} for c in order}
