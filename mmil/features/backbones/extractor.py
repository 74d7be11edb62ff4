"""From a picture to the rows of its bag, with a backbone."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL.Image import Image, Resampling, fromarray

from mmil.compute.gpus import gpu_is_expected, has_gpu_driver
from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.features import thumbnails
from mmil.features.backbones.settings import BATCH, at_precision, locate_again
from mmil.geometry.boxes import Size, rescale, working_size
from mmil.geometry.tokens import PIXELS, grid_like, token_boxes
from mmil.images.pictures import Picture, Resizing

if TYPE_CHECKING:
    import torch

_CROP_SOURCE_SIDE = 2048
Network = Callable[[Sequence[np.ndarray]], Sequence[tuple[Any, Any]]]  # from images to their grids and vectors


class Hardware(NamedTuple):
    """The values of --device and --precision."""

    device: str = "auto"
    precision: str = "auto"

    @property
    def waiting(self) -> int:
        """The threads that may wait for a GPU: enough for one batch to fill while another runs."""
        return 2 * BATCH if self.device != "cpu" and has_gpu_driver() else 0

    @property
    def on_cpu(self) -> bool:
        if self.device == "cpu" or (self.device == "auto" and not (self.waiting or gpu_is_expected())):
            return True
        from mmil.compute.devices import choose_device

        return choose_device(self.device).type == "cpu"


class BackboneExtractor:
    """Computes a picture's rows with a backbone.

    The network loads with the first picture, so a run with nothing to do never loads it.
    """

    def __init__(
        self, settings: dict[str, Any], hardware: Hardware, tuned: Mapping[str, np.ndarray], trainable_blocks: int = 0
    ) -> None:
        self.settings, self.hardware = at_precision(settings, hardware.precision), hardware
        self._tuned, self._trainable_blocks = tuned, trainable_blocks
        self._network: Network | None = None
        self._loading = threading.Lock()

    @property
    def backbone(self) -> Any:
        """The `Network`: a `Backbone`, unless it can run in 8-bit integers."""
        with self._loading:
            self._network = self._network or self._load()
        return self._network

    def _load(self) -> Network:
        if self.settings.get("int8") and not (self._tuned or self._trainable_blocks) and self.hardware.on_cpu:
            from mmil.compute import integers

            if integers.AVAILABLE:
                from mmil.features.backbones.integer_dinov2 import IntegerDinov2

                return IntegerDinov2(locate_again(self.settings), self.settings)
        from mmil.features.backbones.backbone import Backbone

        return Backbone(self.settings, *self.hardware, self._tuned, self._trainable_blocks)

    def input(self, size: Size) -> Resizing:
        """How a picture of `size` is resized for `tokens`. It keeps its shape, if the backbone allows."""
        side, tiles, step = self.settings["size"], self.settings["tiles"], self.settings.get("grid", {}).get("step")
        width, height = (step * cells for cells in grid_like(size, round(side / step))) if step else (side, side)
        return (width * tiles, height * tiles), Resampling.BICUBIC

    def tokens(self, pixels: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The grid (h, w, D) over all tiles, and the mean of their whole-image vectors (1, D), to be trained."""
        import torch

        with single_threaded_libraries():
            return self._over_tiles(pixels, torch.stack)

    def _over_tiles(self, pixels: np.ndarray, stack: Callable[[Any], Any]) -> tuple[Any, Any]:
        tiles, pixels = self.settings["tiles"], _rgb(pixels)
        passes = self.backbone([tile for row in np.vsplit(pixels, tiles) for tile in np.hsplit(row, tiles)])
        grids, vectors = map(stack, zip(*passes, strict=True))
        _, rows, columns, width = grids.shape
        grid = grids.reshape(tiles, tiles, rows, columns, width).swapaxes(1, 2)
        return grid.reshape(tiles * rows, tiles * columns, width), vectors.mean(0)[None]

    def __call__(self, picture: Picture, boxes: np.ndarray | None, thumbnail: bool = True) -> dict[str, np.ndarray]:
        if self.settings["crop"] and boxes is not None:
            return {"instances/boxes": boxes, "instances/features": self._float16(self._crops(picture, boxes))}
        resizing = self.input(picture.size)
        if not thumbnail:
            pixels, small = picture.resized(*resizing), None
        elif min(resizing[0]) >= thumbnails.FINE_ENOUGH:
            pixels, small = picture.at_sizes(resizing, thumbnails.SOURCE)
        else:
            pixels, small = picture.resized(*resizing), picture.resized(*thumbnails.SOURCE)
        grid, vector = self._over_tiles(pixels, np.stack)
        cells = grid.shape[1], grid.shape[0]
        rows: dict[str, np.ndarray] = {
            "instances/boxes": token_boxes(cells, picture.size),
            "instances/features": self._float16(grid.reshape(-1, grid.shape[2])),
            "images/vector": self._float16(vector),
            **({} if small is None else {"images/thumbnail": thumbnails.thumbnail(small)[None]}),
            **({} if boxes is None else {"regions/boxes": boxes}),
        }
        if "grid" in self.settings:
            rows |= {"images/grid": np.array([cells], np.int32), "instances/pixels": _by_token(pixels, cells)}
        return rows | _rounded(rows["instances/features"]) if self.settings.get("int8") else rows

    def _crops(self, picture: Picture, boxes: np.ndarray) -> np.ndarray:
        working, size = working_size(picture.size, _CROP_SOURCE_SIDE, 1), self.settings["size"]
        image: Image = fromarray(_rgb(picture.resized(working, Resampling.BICUBIC)))
        vectors = []
        for some in np.array_split(rescale(boxes, picture.size, working), -(-len(boxes) // BATCH)):
            cuts = [np.asarray(image.crop(box.tolist()).resize((size, size), Resampling.BICUBIC)) for box in some]
            vectors += [np.asarray(vector).copy() for _, vector in self.backbone(cuts)]  # a view would keep the tokens
        return np.stack(vectors)

    def _float16(self, values: np.ndarray) -> np.ndarray:
        from mmil.compute.halves import narrow

        halves = values if values.dtype == np.float16 else narrow(values)
        if (halves.view(np.uint16) & 0x7FFF).max() >= 0x7C00:
            raise InputError(
                f"{self.settings['backbone']}: gives values that float16 cannot hold; use another backbone"
            )
        return halves


def _rounded(tokens: np.ndarray) -> dict[str, np.ndarray]:
    """Tokens as a store of 8 bits gives them back, so that a model scores an image and its stored rows alike."""
    from mmil.compute.halves import multiples, steps_of, times_steps

    steps = steps_of(tokens)
    return {"instances/features": times_steps(multiples(tokens, steps), steps), "instances/step": steps}


def _by_token(pixels: np.ndarray, cells: Size) -> np.ndarray:
    """(tokens, PIXELS, PIXELS, 3): the image under each token, by which masks follow its edges."""
    small = _rgb(np.asarray(fromarray(pixels).resize((PIXELS * cells[0], PIXELS * cells[1]), Resampling.BILINEAR)))
    return small.reshape(cells[1], PIXELS, cells[0], PIXELS, 3).swapaxes(1, 2).reshape(-1, PIXELS, PIXELS, 3)


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
