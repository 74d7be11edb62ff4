"""`mmil train-classifier`"""

from pathlib import Path
from typing import Annotated

import numpy as np

from mmil.data.catalog import is_exclusive
from mmil.errors import InputError
from mmil.messages import count, log
from mmil.scoring.decisions import best_thresholds
from mmil.stages.parameters import Help, Jobs, NegativeLabel, Out, Seed, Split, stage
from mmil.stages.selection import training_bags
from mmil.stages.train_svm import train_svm
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

Stores = Annotated[list[Path], Help("A store of encodings.", metavar="STORE...")]


@stage
def train_classifier(
    stores: Stores,
    out: Out,
    *,
    split: Split = None,
    cost: Annotated[float | None, Help("The SVM's C. Default: cross-validated on the training bags.", above=0)] = None,
    negative_label: NegativeLabel = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> Path:
    """Train a model on the training bags.

    Example: mmil train-classifier encodings.h5 -o model.h5
    """
    if len(stores) != 1:
        raise InputError("give one store of encodings")
    with Store(stores[0], "encodings") as store, claim(out, "model", [*stores, split]) as output:
        store.catalog = store.catalog.with_negative_label(negative_label, store.path)
        training = training_bags(store, split)
        header = training.header("model", "train-classifier", {"model": "svm", "cost": cost, "seed": seed})
        if output.holds(header):
            log.info(f"{out}: up to date")
            return out
        learnt, held_out_scores = train_svm(store, training, cost, seed, jobs)
        labels = training.catalog.labels
        header.learnt |= learnt | {"decision/at_most_one": np.array((labels > 0).sum(axis=1).max() == 1, np.int8)}
        if not is_exclusive(labels):
            header.learnt["decision/thresholds"] = best_thresholds(held_out_scores, labels)
        output.write_store(header, training.classes_only)
    log.info(f"{out}: a model of {count(labels.shape[1], 'class')} from {count(len(labels), 'bag')}")
    return out
