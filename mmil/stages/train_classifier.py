"""`mmil train-classifier`"""

from pathlib import Path
from typing import Annotated, Unpack

from mmil.messages import count, log
from mmil.models.fits import Fit
from mmil.models.kinds import CLASSIFIERS
from mmil.models.options import MinRecall, ModelOptions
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
from mmil.sources.selection import SplitTable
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
    given = {"classifier": classifier, "true_boxes": true_boxes, "min_recall": min_recall, "columns": columns}
    running = {"memory": memory, "seed": seed, "device": device, "precision": precision, "jobs": jobs}
    with open_stores(stores, negative_label, corrections) as source, claim(out, "model", inputs) as output:
        fit = Fit.of(source, SplitTable(split, columns) if split else None, {**options, **given, **running})
        if output.up_to_date(fit.final_header, classes := fit.training.classes_only):
            return out
        model = fit.model(output.checkpoint(fit.header, classes))
        output.write_store(model.header, model.catalog)
    log.info(f"{out}: a model of {count(len(model.classes), 'class')} from {count(len(fit.training.indices), 'bag')}")
    if min_recall:
        model.log_operating_points()
    return out
