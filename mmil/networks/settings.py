"""The shape of the network and the length of its training, for each kind of input."""

import math
from typing import Any

FOLDS = 5
SMALL = 5e6  # values: below this a step costs the same whatever its batch
_LARGE = 2e9  # values: above this one member is trained, not one for each fold
_STEPS_AN_EPOCH, _LARGEST_BATCH = 500, 512  # very many bags make the batches larger

# keep: the share of a bag's instances that a step sees. gain: how fast the branch's scores can move.
# whitened: instances become unit vectors in a whitened space, and the weights start at the classes' prototypes.
# parts: the weights of the equal parts of an instance's vector. clip: the most deviations that a value counts as.
_PLAIN: dict[str, Any] = {
    "hidden": 0,
    "dropout": 0,
    "input_dropout": 0,
    "keep": 1,
    "gain": 2,
    "parts": [1],
    "clip": 1000,
}
BRANCHES = {
    "tokens": _PLAIN | {"keep": 0.25},
    "whitened tokens": _PLAIN | {"gain": 25, "whitened": True},
    "regions": _PLAIN,
    "whole image": _PLAIN | {"hidden": 128, "dropout": 0.3, "input_dropout": 0.2, "parts": [1, 1, 0.5]},
    "imported": _PLAIN | {"hidden": 128, "dropout": 0.3, "clip": 4},
    "keywords": _PLAIN | {"hidden": 128, "dropout": 0.3},
}
ATTENTION = 32
BLOCKS = 2  # of a backbone, that --finetune trains
FINETUNE: dict[str, Any] = {"epochs": 3, "batch": 8, "learning_rate": 5e-4, "weight_decay": 0.0}
BACKBONE_LEARNING_RATE = 2e-4


def branch(kind: str, dimension: int, pooling: str, hidden: int | None, attention: int) -> dict[str, Any]:
    alone = kind == "whole image"
    if kind == "tokens" and pooling == "log" and not hidden:
        kind = "whitened tokens"
    spec = BRANCHES[kind] | {
        "dimension": dimension,
        "attention": attention if pooling == "attention" and not alone else 0,
    }
    if pooling in ("max", "none"):
        spec["keep"] = 1
    return spec if hidden is None or alone else spec | {"hidden": hidden}


def folds_and_members(classes: int, values: int) -> tuple[int, int]:
    folds = FOLDS if classes <= 50 else 3
    return (FOLDS, 1) if values > _LARGE else (folds, folds)


def schedule(bags: int, values: int, imported: bool, epochs: int | None, learning_rate: float | None) -> dict[str, Any]:
    batch, steps, rate = (64, 100, 5e-3) if imported and values < SMALL else (min(16, max(2, bags // 4)), 400, 2e-3)
    batch = max(batch, min(_LARGEST_BATCH, bags // _STEPS_AN_EPOCH))
    epochs = epochs or min(100, max(10, math.ceil(steps / math.ceil(bags / batch))))
    return {"epochs": epochs, "batch": batch, "learning_rate": learning_rate or rate, "weight_decay": 0.1}
