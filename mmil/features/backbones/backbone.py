"""A pretrained image network, as a map from pixels to a grid of tokens and one vector."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from mmil.compute.batching import Batcher
from mmil.compute.devices import choose_device, choose_precision, has_onednn
from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.features.backbones.normalisation import unrecorded_normalisation
from mmil.features.backbones.settings import BATCH, SIZE, locate_again
from mmil.features.hub import Pretrained

_LEADING_TOKENS = 16  # at most: a class token and registers


class LibraryModel(Protocol):
    """What differs between the libraries that models come from."""

    module: Any
    is_transformer: bool

    def grid_shape(self, height: int, width: int) -> tuple[int, int]: ...

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]: ...


def library_model(found: Pretrained, settings: Mapping[str, Any]) -> LibraryModel:
    if found.is_timm:
        from mmil.features.backbones.timm_models import TimmModel

        return TimmModel(found, settings["size"])
    from mmil.features.backbones.transformers_models import TransformersModel

    return TransformersModel(found, settings.get("layers", ()))


class Backbone:
    """The network that a recipe's `settings` name, ready for images of any height and width that it allows.

    `tuned` replaces weights by name. The last `trainable_blocks` stay plain torch, for fine-tuning.
    """

    @single_threaded_libraries()
    def __init__(
        self,
        settings: Mapping[str, Any],
        device: str,
        precision: str,
        tuned: Mapping[str, np.ndarray],
        trainable_blocks: int = 0,
    ) -> None:
        self.device = choose_device(device)
        dtype, found = choose_precision(precision, self.device), locate_again(settings)
        self.name, self._model = found.name, library_model(found, settings)
        module = self._model.module.to(self.device)
        module.load_state_dict({name: torch.from_numpy(values) for name, values in tuned.items()}, strict=False)
        constants = settings.get("normalisation") or unrecorded_normalisation(found)
        self._mean, self._std = (255 * torch.tensor(constants[name], device=self.device) for name in ("mean", "std"))
        blocks = self._blocks()
        frozen = blocks[: max(0, len(blocks) - trainable_blocks)]
        for block in blocks[len(frozen) :]:
            block.requires_grad_(True)
        packed = has_onednn(self.device) and self._model.is_transformer
        self._autocast = dtype == torch.bfloat16 and (trainable_blocks > 0 or not packed)
        if packed:
            from mmil.features.backbones import cpu_kernels

            for block in frozen:
                cpu_kernels.pack_linear_layers(block, dtype)
            module.set_attn_implementation(cpu_kernels.ATTENTION)
        else:
            module.to(memory_format=torch.channels_last)
        self._batched = self.device.type != "cpu" and not trainable_blocks
        self._batchers: dict[tuple[int, int], Batcher[tuple[torch.Tensor, torch.Tensor]]] = {}

    def _blocks(self) -> list[torch.nn.Module]:
        """The repeated units, first to last: the members of the outermost lists of layers."""
        lists: dict[str, torch.nn.Module] = {}
        for name, module in self._model.module.named_modules():
            if re.fullmatch(r"layer\d?|layers|blocks", name.rpartition(".")[2]) and not name.startswith(tuple(lists)):
                lists[f"{name}."] = module
        return [block for members in lists.values() for block in members.children()]

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        """The weights of the last `trainable_blocks`, by name."""
        return {name: weight for name, weight in self._model.module.named_parameters() if weight.requires_grad}

    def __call__(self, images: Sequence[np.ndarray]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The tokens (h, w, D) and vector (D,) of each of some (H, W, 3) uint8 images of one size.

        A processor takes them one by one, and a GPU together with other threads' images of that size.
        """
        if not self._batched:
            return [pair for image in images for pair in zip(*self._forward(image[None]), strict=True)]
        height, width = images[0].shape[:2]
        batcher = Batcher(self._brought_back, max(1, min(BATCH, BATCH * SIZE**2 // (height * width))))
        return self._batchers.setdefault((height, width), batcher)(images)

    def _brought_back(self, pixels: np.ndarray) -> list[tuple[torch.Tensor, torch.Tensor]]:
        grids, vectors = self._forward(pixels)
        return list(zip(grids.half().cpu(), vectors.cpu(), strict=True))

    @single_threaded_libraries()
    def _forward(self, pixels: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """(n, H, W, 3) uint8 to float32 tokens (n, h, w, D) and whole-image vectors (n, D)."""
        height, width = pixels.shape[1:3]
        x = ((torch.tensor(pixels, device=self.device) - self._mean) / self._std).permute(0, 3, 1, 2)
        try:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self._autocast):
                tokens, vectors = self._model(x)
        except torch.OutOfMemoryError, torch.AcceleratorError:
            raise
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{self.name}: fails on {width} x {height} pixels, which --size sets: {cause}") from error
        if tokens.ndim == 4:
            return tokens, vectors
        rows, columns = self._model.grid_shape(height, width)
        if not rows * columns or not 0 <= tokens.shape[1] - rows * columns <= _LEADING_TOKENS:
            raise InputError(
                f"{self.name}: its {tokens.shape[1]} tokens are not one for each patch of {width} x {height} pixels, "
                "so mmil cannot tell where they lie; use another backbone"
            )
        return tokens[:, -rows * columns :].unflatten(1, (rows, columns)), vectors
