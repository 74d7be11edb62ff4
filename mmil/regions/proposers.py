"""The ways to propose regions, each built from its part of a recipe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from mmil.errors import InputError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.geometry import grid
from mmil.geometry.boxes import Size, rescale, working_size
from mmil.geometry.tokens import as_grids
from mmil.images.pictures import Picture


class Proposer(Protocol):
    """A way to propose an image's regions."""

    def boxes(self, picture: Picture) -> np.ndarray:
        """(n, 4) in the full-size image, n >= 1, the most promising first where the method ranks them."""


class Whole:
    """Proposes the whole image as its one region."""

    def boxes(self, picture: Picture) -> np.ndarray:
        return np.array([[0, 0, *picture.size]], np.int32)


class FromTable:
    def boxes(self, picture: Picture) -> np.ndarray:
        raise InputError("the model was trained on boxes from a table; give it the regions of `mmil propose --boxes`")


@dataclass
class Grid:
    """Proposes square patches of several sizes at a fixed stride."""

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
        return self._boxes_at(picture.size).copy()

    @cached_property
    def _boxes_at(self) -> Callable[[Size], np.ndarray]:
        """Sizes recur, and laying a grid holds the GIL."""

        def laid(size: Size) -> np.ndarray:
            working, windows = self.layout(size)
            return rescale(self.thin(grid.boxes_of(windows)), working, size)

        return lru_cache(maxsize=256)(laid)


@dataclass
class Bing:
    max_regions: int
    threshold: float | None

    def boxes(self, picture: Picture) -> np.ndarray:
        from mmil.regions import bing

        fractions = bing.propose(picture.resized((bing.SIDE, bing.SIDE)), self.max_regions, self.threshold)
        return rescale(fractions, (1, 1), picture.size)


@dataclass
class Segments:
    """Proposes boxes around clusters of a backbone's tokens."""

    max_regions: int
    extractor: BackboneExtractor

    def boxes(self, picture: Picture) -> np.ndarray:
        return self.from_tokens(as_grids(self.extractor(picture, None), "instances/features")[0], picture.size)

    def from_tokens(self, tokens: np.ndarray, size: Size) -> np.ndarray:
        from mmil.regions import segments

        return rescale(segments.propose(tokens, self.max_regions), (1, 1), size)


def proposer(settings: dict[str, Any], hardware: Hardware) -> Proposer:
    """The proposer that the `propose` part of a recipe describes."""
    match settings["method"]:
        case "grid":
            return Grid(settings["patch_sizes"], settings["stride"], settings["max_side"], settings["max_regions"])
        case "bing":
            return Bing(settings["max_regions"], settings["threshold"])
        case "segments":
            return Segments(settings["max_regions"], BackboneExtractor(settings["tokens"], hardware, {}))
        case "table":
            return FromTable()
    return Whole()
