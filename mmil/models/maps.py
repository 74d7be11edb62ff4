"""What a store of predictions keeps of the instances' evidence, so that it can be drawn with no model.

images/heat (I, 32, 32) uint8                   over the whole image: the evidence for the classes found in it or,
                                                in a bag with none, for the class that scores highest
tiles/boxes (T, 4), tiles/scores (T, M)         of imported bags with coords: each instance, with its evidence
tiles/attention (T, M)                          its weight in the bag's score, if the model pools by attention
"""

import numpy as np

from mmil.data.catalog import Bag
from mmil.geometry.masks import Objects
from mmil.stores.contents import Arrays


def map_rows(bag: Bag, rows: Arrays) -> Arrays:
    """From the bag's `Model.prediction_rows`."""
    if "instances/boxes" not in rows:
        return {}
    if bag.images:
        return {"images/heat": _heat(bag, rows)}
    names = ("boxes", "scores", "attention")
    return {f"tiles/{name}": rows[f"instances/{name}"] for name in names if f"instances/{name}" in rows}


def _heat(bag: Bag, rows: Arrays) -> np.ndarray:
    """A class's map has a peak in any image, so it counts only where the class has a believed object.

    A bag with none gets the map of its best guess, which is what a reviewer of a miss wants to see.
    """
    from mmil.objects.heat import SIDE, heat_maps

    found, heat = Objects.from_rows(rows).chosen(), np.zeros((len(bag.images), SIDE, SIDE), np.uint8)
    images, its_classes = found.image, found.classes
    if not len(found) and "bags/image" in rows:
        its_classes = rows["bags/scores"].argmax(axis=1)
        images = rows["bags/image"][0, its_classes]
    for image in np.unique(images):
        here, classes = rows["instances/image"] == image, np.unique(its_classes[images == image])
        maps = heat_maps(
            rows["instances/boxes"][here], rows["instances/scores"][here][:, classes], bag.images[image].size
        )
        heat[image] = (255 * maps / np.maximum(maps.max(axis=0), 1e-9)).max(axis=1).round().reshape(SIDE, SIDE)
    return heat
