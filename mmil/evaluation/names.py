"""What the figures are called wherever they are shown."""

FIGURES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean class accuracy",
    "map": "mAP (11-point, VOC2007)",
    "map_area": "mAP (area, VOC2010)",
    "auroc": "AUROC",
    "precision": "mean precision",
    "recall": "mean recall",
    "specificity": "mean specificity",
    "corloc": "CorLoc",
    "pointing": "pointing game",
    "detection_map": "detection mAP (IoU 0.5)",
    "dice": "Dice",
    "count_accuracy": "objects counted right",
    "word_accuracy": "top word right",
    "pair_accuracy": "top pair right",
}
CLASS_FIGURES = {
    "precision": "precision",
    "recall": "recall",
    "specificity": "specificity",
    "ap": "AP (11)",
    "auroc": "AUROC",
    "corloc": "CorLoc",
    "pointing": "pointing",
    "detection_ap": "detection AP",
    "dice": "Dice",
    "count_accuracy": "count",
    "word_accuracy": "word",
    "pair_accuracy": "pair",
}


def percent(value: float | None, decimals: int = 2) -> str:
    """A fraction as a percentage, or a dash if there is none."""
    return "-" if value is None else f"{100 * value:.{decimals}f}"
