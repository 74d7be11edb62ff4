"""From a picture to the rows of its bag, with a backbone."""

import ctypes
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL.Image import Image, Resampling, fromarray

from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.features import thumbnails
from mmil.features.backbones.settings import BATCH
from mmil.geometry.boxes import Size, rescale, working_size
from mmil.geometry.tokens import PIXELS, grid_like, token_boxes
from mmil.images.pictures import Picture, Resizing

if TYPE_CHECKING:
    import torch

    from mmil.features.backbones.backbone import Backbone

_CROP_SOURCE_SIDE = 2048


class Hardware(NamedTuple):
    """The values of --device and --precision."""

    device: str = "auto"
    precision: str = "auto"

    @property
    def waiting(self) -> int:
        """The threads that may wait for a GPU: enough for one batch to fill while another runs."""
        with suppress(OSError):
            if self.device != "cpu" and ctypes.CDLL("libcuda.so.1"):  # asking torch would take a second
                return 2 * BATCH
        return 0


class BackboneExtractor:
    """Computes a picture's rows with a backbone.

    The network loads with the first picture, so a run with nothing to do never loads it.
    """

    def __init__(
        self, settings: dict[str, Any], hardware: Hardware, tuned: Mapping[str, np.ndarray], trainable_blocks: int = 0
    ) -> None:
        self.settings, self.hardware = settings, hardware
        self._arguments = *hardware, tuned, trainable_blocks
        self._backbone: Backbone | None = None
        self._loading = threading.Lock()

    @property
    def backbone(self) -> "Backbone":
        with self._loading:
            if self._backbone is None:
                from mmil.features.backbones.backbone import Backbone

                self._backbone = Backbone(self.settings, *self._arguments)
        return self._backbone

    def input(self, size: Size) -> Resizing:
        """How a picture of `size` is resized for `tokens`. It keeps its shape, if the backbone allows."""
        side, tiles, step = self.settings["size"], self.settings["tiles"], self.settings.get("grid", {}).get("step")
        width, height = (step * cells for cells in grid_like(size, round(side / step))) if step else (side, side)
        return (width * tiles, height * tiles), Resampling.BICUBIC

    def tokens(self, pixels: np.ndarray) -> tuple["torch.Tensor", "torch.Tensor"]:
        """The grid (h, w, D) over all tiles, and the mean of their whole-image vectors (1, D)."""
        import torch

        tiles, pixels = self.settings["tiles"], _rgb(pixels)
        with single_threaded_libraries():
            passes = self.backbone([tile for row in np.vsplit(pixels, tiles) for tile in np.hsplit(row, tiles)])
            grids, vectors = (torch.stack(parts) for parts in zip(*passes, strict=True))
            grid = grids.unflatten(0, (tiles, tiles)).transpose(1, 2).flatten(0, 1).flatten(1, 2)
            return grid, vectors.mean(dim=0, keepdim=True)

    def __call__(self, picture: Picture, boxes: np.ndarray | None) -> dict[str, np.ndarray]:
        if self.settings["crop"] and boxes is not None:
            return {"instances/boxes": boxes, "instances/features": self._float16(self._crops(picture, boxes))}
        resizing = self.input(picture.size)
        if min(resizing[0]) >= thumbnails.FINE_ENOUGH:
            pixels, small = picture.at_sizes(resizing, thumbnails.SOURCE)
        else:
            pixels, small = picture.resized(*resizing), picture.resized(*thumbnails.SOURCE)
        grid, vector = self.tokens(pixels)
        cells = grid.shape[1], grid.shape[0]
        rows = {
            "instances/boxes": token_boxes(cells, picture.size),
            "instances/features": self._float16(grid.flatten(0, 1)),
            "images/vector": self._float16(vector),
            "images/thumbnail": thumbnails.thumbnail(small)[None],
            **({} if boxes is None else {"regions/boxes": boxes}),
        }
        if "grid" in self.settings:
            rows |= {"images/grid": np.array([cells], np.int32), "instances/pixels": _by_token(pixels, cells)}
        return rows

    def _crops(self, picture: Picture, boxes: np.ndarray) -> "torch.Tensor":
        import torch

        working, size = working_size(picture.size, _CROP_SOURCE_SIDE, 1), self.settings["size"]
        image: Image = fromarray(_rgb(picture.resized(working, Resampling.BICUBIC)))
        vectors = []
        for some in np.array_split(rescale(boxes, picture.size, working), -(-len(boxes) // BATCH)):
            cuts = [np.asarray(image.crop(box.tolist()).resize((size, size), Resampling.BICUBIC)) for box in some]
            vectors += [vector.clone() for _, vector in self.backbone(cuts)]  # a view would keep the tokens
        return torch.stack(vectors)

    @single_threaded_libraries()
    def _float16(self, values: "torch.Tensor") -> np.ndarray:
        halves = values.half()
        if not halves.float().sum().isfinite():
            raise InputError(
                f"{self.settings['backbone']}: gives values that float16 cannot hold; use another backbone"
            )
        return halves.cpu().numpy()


def _by_token(pixels: np.ndarray, cells: Size) -> np.ndarray:
    """(tokens, PIXELS, PIXELS, 3): the image under each token, by which masks follow its edges."""
    small = _rgb(np.asarray(fromarray(pixels).resize((PIXELS * cells[0], PIXELS * cells[1]), Resampling.BILINEAR)))
    return small.reshape(cells[1], PIXELS, cells[0], PIXELS, 3).swapaxes(1, 2).reshape(-1, PIXELS, PIXELS, 3)


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
