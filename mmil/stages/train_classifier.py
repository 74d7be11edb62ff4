"""`mmil train-classifier`"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import has_tokens
from mmil.messages import count, log
from mmil.metrics.labels import is_exclusive
from mmil.models.decisions import decision_arrays
from mmil.models.train_misvm import train_misvm
from mmil.models.train_network import Resources, Shape, network_settings, train_network
from mmil.models.train_svm import train_svm
from mmil.models.words import word_arrays
from mmil.networks.settings import ATTENTION
from mmil.options import (
    MEMORY,
    Columns,
    Device,
    Help,
    Jobs,
    Memory,
    NegativeLabel,
    Out,
    Precision,
    Seed,
    Split,
    stage,
)
from mmil.sources.joining import WithKeywords, open_stores
from mmil.sources.sampling import TrainingRows
from mmil.sources.selection import SplitTable, training_bags
from mmil.stores.contents import Arrays
from mmil.stores.outputs import claim

Pooling = Literal["max", "avg", "log", "attention", "none"]
Classifier = Literal["network", "svm", "misvm"]


@stage
def train_classifier(
    stores: Annotated[list[Path], Help("Encodings, features, keywords, or features and keywords.", metavar="STORE...")],
    out: Out,
    *,
    split: Split = None,
    classifier: Annotated[
        Classifier | None, Help("Default: svm for encodings, else network. On features, svm is the linear probe.")
    ] = None,
    pooling: Annotated[
        Pooling | None,
        Help("The network's MIL layer; none averages its inputs instead. Default: log; attention for imported bags."),
    ] = None,
    hidden: Annotated[
        int | None, Help("Units of the hidden layer. Default: none for images.", least=0, most=8192)
    ] = None,
    attention: Annotated[int, Help("Units of the gated attention.", least=1, most=8192)] = ATTENTION,
    epochs: Annotated[int | None, Help("Most passes over the bags. Default: 10, more for few bags.", least=1)] = None,
    learning_rate: Annotated[
        float | None, Help("The first step size. Default: 0.002 to 0.005.", above=0, most=1)
    ] = None,
    finetune: Annotated[bool, Help("Then train the backbone's last blocks too, from the images.")] = False,
    blocks: Annotated[int, Help("How many blocks --finetune trains.", least=1)] = 2,
    cost: Annotated[float | None, Help("The SVM's C. Default: cross-validated on the training bags.", above=0)] = None,
    negative_label: NegativeLabel = None,
    memory: Memory = MEMORY,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
    jobs: Jobs = None,
) -> Path:
    """Train a model on the training bags.

    Example: mmil train-classifier features.h5 --pooling log -o model.h5
    """
    with open_stores(stores, negative_label) as source, claim(out, "model", [*stores, split]) as output:
        encodings = source.header.kind == "encodings"
        classifier = classifier or ("svm" if encodings else "network")
        if encodings and classifier != "svm":
            raise InputError(f"{source.path}: encodings train an SVM; give features for --classifier {classifier}")
        if classifier != "network" and (pooling or hidden is not None or epochs or finetune):
            raise InputError("--pooling, --hidden, --epochs and --finetune are for the network, which takes features")
        if classifier != "network" and "crawl-keywords" in source.header.recipe:
            raise InputError("keywords train the network; leave --classifier out")
        if finetune and (len(stores) > 1 or not has_tokens(source.header.recipe)):
            raise InputError(f"{source.path}: --finetune needs a backbone's features alone, made without --crop")
        training = training_bags(source, SplitTable(split, columns) if split else None)
        fit: Callable[..., tuple[Arrays, np.ndarray]]
        if classifier == "network":
            shape = Shape(pooling, hidden, attention, epochs, learning_rate, blocks * finetune)
            settings = network_settings(training, shape, seed)
            fit = partial(train_network, training, settings, Resources(Hardware(device, precision), memory, jobs))
        elif classifier == "misvm":
            instances = TrainingRows(training, memory, 2, False, seed, math.inf)
            settings = {"model": "misvm", "cost": cost, "seed": seed, **instances.record}
            fit = partial(train_misvm, training, instances, cost, seed, jobs)
        else:
            settings, fit = {"model": "svm", "cost": cost, "seed": seed}, partial(train_svm, training, cost, seed, jobs)
        header = training.header("model", "train-classifier", settings)
        if output.up_to_date(header, training.classes_only):
            return out
        if classifier == "network":
            fit = partial(fit, checkpoint=output.checkpoint(header, training.classes_only))
        (learnt, held_out), labels = fit(), training.catalog.labels
        if isinstance(source, WithKeywords):
            header.learnt |= word_arrays(source, training)
        header.learnt |= learnt | decision_arrays(held_out, labels, classifier == "network", is_exclusive(labels))
        output.write_store(header, training.classes_only)
    log.info(f"{out}: a model of {count(len(training.catalog.classes), 'class')} from {count(len(held_out), 'bag')}")
    return out
