"""From a picture to the rows of its bag, with the paper's descriptors."""

from typing import Any

import numpy as np

from mmil.features.paper.patches import describe_boxes, describe_windows
from mmil.geometry.boxes import rescale, working_size
from mmil.images.pictures import Picture
from mmil.regions.proposers import Grid, Proposer


class PaperExtractor:
    def __init__(self, proposer: Proposer, settings: dict[str, Any]) -> None:
        self._proposer = proposer
        self._names, self._max_side = settings["descriptors"], settings["max_side"]

    def __call__(self, picture: Picture, boxes: np.ndarray | None) -> dict[str, np.ndarray]:
        if boxes is None:
            boxes = self._proposer.boxes(picture)
        if isinstance(self._proposer, Grid):  # its patches share their pixels' work
            working, windows = self._proposer.layout(picture.size)
            features = self._proposer.thin(describe_windows(picture.resized(working), windows, self._names))
        else:
            working = working_size(picture.size, self._max_side, 1)
            features = describe_boxes(picture.resized(working), rescale(boxes, picture.size, working), self._names)
        return {"instances/boxes": boxes, "instances/features": features}
