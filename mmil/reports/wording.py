"""The page's plain words for bags and for figures."""

from mmil.data.catalog import Catalog
from mmil.data.corrections import NO_CLASS

# By the keys of `evaluate --json`. {0} is the page's noun for a bag.
MEANINGS = {
    "accuracy": "The share of {0}s that got exactly their true labels.",
    "mean_class_accuracy": "The share that is right in each class, averaged, so rare classes count fully.",
    "map": "How well the scores put each class's {0}s first, whatever the threshold. 100 is a perfect order.",
    "map_area": "The same order, measured by the whole area under the curve of precision and recall.",
    "auroc": "The chance that one {0} with a class scores higher than one without it. 50 is a coin toss.",
    "precision": "When the model names a class, how often it is right.",
    "recall": "Of the {0}s that hold a class, how many the model finds.",
    "specificity": "Of the {0}s without a class, how many raise no false alarm.",
    "corloc": "How often the best box and a true object share more than half of their joint area.",
    "pointing": "How often the middle of the best box lands on a true object.",
    "detection_map": "How well all the boxes, in order of score, find all the true objects.",
    "dice": "How much the masks overlap the true ones. 100 is the same pixels.",
    "count_accuracy": "How near the number of objects found is to the true number.",
}
MEANINGS |= {"ap": MEANINGS["map"], "detection_ap": MEANINGS["detection_map"]}


def noun_of(catalog: Catalog) -> str:
    """Only those whose bags are more than one image, or vectors, need the word."""
    return "image" if all(len(bag.images) == 1 for bag in catalog.bags) else "bag"


def no_class(catalog: Catalog) -> str:
    """The label of a bag that holds no class, as `evaluate` and a table of corrections write it."""
    return catalog.negative_label or NO_CLASS
