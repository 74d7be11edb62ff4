"""The tables of predictions, as `predict` writes them and `dump` prints them."""

from collections.abc import Iterator, Sequence

import numpy as np

from mmil.data.catalog import Catalog
from mmil.errors import InputError
from mmil.geometry.lengths import mask_length
from mmil.stores.blocks import Block
from mmil.stores.contents import Item
from mmil.stores.predictions import Prediction, label_names

Rows = Iterator[Sequence[object]]
BOX = ("x0", "y0", "x1", "y1")
BOX_COLUMNS = ("name", "image", "class", "score", *BOX)
OBJECT_COLUMNS = (*BOX_COLUMNS, "area", "length", "unfamiliar")


def score_columns(classes: list[str]) -> list[str]:
    return [f"score:{name}" for name in classes]


def prediction_row(prediction: Prediction) -> Sequence[object]:
    """A bag's name, its labels and its scores."""
    return prediction.bag.name, ";".join(prediction.labels), *prediction.scores


def prediction_rows(block: Block, catalog: Catalog, *more: np.ndarray) -> Rows:
    """`prediction_row` of each bag, and then its value in any `more` columns."""
    predicted, scores = [*map(tuple, block.rows["bags/predicted"].tolist())], block.rows["bags/scores"].T
    labels = {row: ";".join(label_names(np.array(row), catalog)) for row in {*predicted}}
    columns = scores.tolist() if scores.dtype == np.float64 else scores  # as float64, a float32 prints more digits
    return zip((bag.name for bag in block.bags), map(labels.get, predicted), *columns, *more, strict=True)


def best_box_rows(item: Item, classes: list[str]) -> Rows:
    """The best box of every class in a bag."""
    if "bags/boxes" not in item.rows:
        raise InputError(f"{item.bag.name}: its instances have no boxes; --instances gives their scores")
    for c, name in enumerate(classes):
        image = item.bag.images[item.rows["bags/image"][0, c]].path if item.bag.images else ""
        yield item.bag.name, image, name, item.rows["bags/scores"][0, c], *item.rows["bags/boxes"][0, c]


def object_rows(prediction: Prediction, classes: list[str], least_score: float | None) -> Rows:
    """`OBJECT_COLUMNS` of each object that is believed, or else that reaches `least_score`."""
    bag, found = prediction.bag, prediction.objects.chosen(least_score)
    mark = "" if prediction.unfamiliar is None else int(prediction.unfamiliar)
    for image, c, score, box, area, mask in zip(
        found.image, found.classes, found.scores, found.boxes, found.areas, found.masks, strict=True
    ):
        length = round(mask_length(mask, box), 1)
        yield bag.name, bag.images[image].path, classes[c], score, *box.tolist(), int(area), length, mark


def instance_places(item: Item) -> Rows:
    """Each instance's image and box, blank where it has none."""
    rows = item.rows
    blank = [""] * max(len(values) for name, values in rows.items() if name.startswith("instances/"))
    own = np.array([image.path for image in item.bag.images], object)
    paths = own[rows["instances/image"]].tolist() if "instances/image" in rows else blank
    return zip(paths, *(rows["instances/boxes"].T.tolist() if "instances/boxes" in rows else [blank] * 4), strict=True)
