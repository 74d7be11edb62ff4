"""The ways to propose regions, each built from its part of a recipe."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mmil.data.pictures import Picture
from mmil.regions import grid
from mmil.regions.boxes import Size, rescale, working_size


class Proposer(Protocol):
    def boxes(self, picture: Picture) -> np.ndarray:
        """(n, 4) in the full-size image, n >= 1, the most promising first where the method ranks them."""


class Whole:
    def boxes(self, picture: Picture) -> np.ndarray:
        return np.array([[0, 0, *picture.size]], np.int32)


@dataclass
class Grid:
    patch_sizes: list[int]
    stride: int
    max_side: int
    max_regions: int | None

    def layout(self, size: Size) -> tuple[Size, list[grid.Windows]]:
        working = working_size(size, self.max_side, min(self.patch_sizes))
        return working, grid.windows(*working, self.patch_sizes, self.stride)

    def thin(self, rows: np.ndarray) -> np.ndarray:
        """Keep `max_regions` of the patches' rows, evenly spread."""
        if self.max_regions is None or len(rows) <= self.max_regions:
            return rows
        return rows[((np.arange(self.max_regions) + 0.5) * len(rows) / self.max_regions).astype(int)]

    def boxes(self, picture: Picture) -> np.ndarray:
        working, windows = self.layout(picture.size)
        return rescale(self.thin(grid.boxes_of(windows)), working, picture.size)


def proposer(settings: dict[str, Any]) -> Proposer:
    if settings["method"] == "whole":
        return Whole()
    return Grid(settings["patch_sizes"], settings["stride"], settings["max_side"], settings["max_regions"])
