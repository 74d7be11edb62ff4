"""What the figures are called wherever they are shown."""

FIGURES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean class accuracy",
    "map": "mAP (11-point, VOC2007)",
    "map_area": "mAP (area, VOC2010)",
    "auroc": "AUROC",
    "precision": "mean precision",
    "recall": "mean recall",
    "corloc": "CorLoc",
    "pointing": "pointing game",
    "word_accuracy": "top word right",
    "pair_accuracy": "top pair right",
}
CLASS_FIGURES = {
    "precision": "precision",
    "recall": "recall",
    "ap": "AP (11)",
    "auroc": "AUROC",
    "corloc": "CorLoc",
    "pointing": "pointing",
    "word_accuracy": "word",
    "pair_accuracy": "pair",
}


def percent(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{100 * value:.{decimals}f}"
