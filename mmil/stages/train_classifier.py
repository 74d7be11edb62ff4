"""`mmil train-classifier`"""

from pathlib import Path
from typing import Annotated, Unpack

from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.models.kinds import CLASSIFIERS, choose_kind
from mmil.models.options import MinRecall, ModelOptions, Resources, TrainsOn
from mmil.models.thresholds import require_thresholds_for
from mmil.options import (
    MEMORY,
    Columns,
    Corrections,
    Device,
    Help,
    Jobs,
    Memory,
    NegativeLabel,
    Out,
    Precision,
    Seed,
    Split,
    TrueBoxes,
    stage,
)
from mmil.sources.joining import open_stores
from mmil.sources.selection import SplitTable, training_bags
from mmil.sources.true_boxes import with_true_boxes
from mmil.stores.outputs import claim

_CLASSIFIER = "Default: svm for encodings, else network. On features, svm is the linear probe."


@stage
def train_classifier(
    stores: Annotated[list[Path], Help("Encodings, features, keywords, or features and keywords.", metavar="STORE...")],
    out: Out,
    *,
    split: Split = None,
    corrections: Corrections = None,
    true_boxes: TrueBoxes = None,
    classifier: Annotated[str | None, Help(_CLASSIFIER, metavar="|".join(CLASSIFIERS))] = None,
    negative_label: NegativeLabel = None,
    min_recall: MinRecall = None,
    memory: Memory = MEMORY,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
    jobs: Jobs = None,
    **options: Unpack[ModelOptions],
) -> Path:
    """Train a model on the training bags.

    Example: mmil train-classifier features.h5 --split split.csv --negative-label empty -o model.h5
    """
    inputs = [*stores, split, corrections, true_boxes]
    with open_stores(stores, negative_label, corrections) as source, claim(out, "model", inputs) as output:
        data = TrainsOn.of(source.header)
        kind = choose_kind({"classifier": classifier, "true_boxes": true_boxes, **options}, data)
        training = training_bags(source, SplitTable(split, columns) if split else None)
        training = with_true_boxes(training, true_boxes, columns, kind.learns_from_boxes(options, data))
        header = kind.header_for(training, options, memory, seed)
        wanted = header
        if min_recall:
            require_thresholds_for(training.catalog.labels, source.path)
            wanted = header.then(
                "model", "train-classifier", header.recipe["train-classifier"] | {"min_recall": min_recall}
            )
        if output.up_to_date(wanted, training.classes_only):
            return out
        resources = Resources(Hardware(device, precision), memory, jobs)
        model = kind.fit(training, header, resources, output.checkpoint(header, training.classes_only))
        model = model.with_min_recall(min_recall) if min_recall else model
        output.write_store(model.header, model.catalog)
    log.info(f"{out}: a model of {count(len(model.classes), 'class')} from {count(len(training.indices), 'bag')}")
    if min_recall:
        model.log_operating_points()
    return out
