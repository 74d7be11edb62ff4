"""A pretrained image network from transformers, as a map from pixels to a grid of tokens and one vector."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mmil.compute.batching import Batcher
from mmil.compute.devices import choose_device, choose_precision, has_onednn
from mmil.errors import InputError
from mmil.features.backbones.settings import BATCH, SIZE
from mmil.features.hub import Pretrained

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


def load_pretrained(found: Pretrained) -> Any:
    """The model in float32. No code and no pickle of its authors is run."""
    import transformers

    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return transformers.AutoModel.from_pretrained(
            found.folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, local_files_only=True
        ).requires_grad_(False)
    except Exception as error:  # transformers, safetensors and each architecture have their own
        raise InputError(f"{found.name}: transformers cannot load it: {str(error).strip().splitlines()[0]}") from error


class Backbone:
    """`tuned` replaces weights by name. The last `trainable_blocks` stay plain torch, for fine-tuning."""

    def __init__(
        self,
        found: Pretrained,
        size: int,
        device: str,
        precision: str,
        tuned: Mapping[str, np.ndarray],
        trainable_blocks: int = 0,
    ) -> None:
        self.name, self.device = found.name, choose_device(device)
        self._dtype = choose_precision(precision, self.device)
        model = load_pretrained(found)
        self._model = model = getattr(model, "vision_model", model).to(self.device)
        if "pixel_values" not in inspect.signature(model.forward).parameters:
            raise InputError(f"{found.name}: is not an image model")
        model.load_state_dict({name: torch.from_numpy(values) for name, values in tuned.items()}, strict=False)
        self._options = {"interpolate_pos_encoding": True} if model.config.model_type in _ONE_SIZE else {}
        normal = _IMAGENET | found.settings("preprocessor_config.json")
        self._mean, self._deviation = (255 * torch.tensor(normal[name], device=self.device) for name in _IMAGENET)
        blocks = self._blocks()
        frozen = blocks[: max(0, len(blocks) - trainable_blocks)]
        for block in blocks[len(frozen) :]:
            block.requires_grad_(True)
        packed = has_onednn(self.device) and hasattr(model.config, "num_attention_heads")
        self._autocast = self._dtype == torch.bfloat16 and (trainable_blocks > 0 or not packed)
        if packed:
            from mmil.features.backbones import cpu_kernels

            for block in frozen:
                cpu_kernels.pack_linear_layers(block, self._dtype)
            model.set_attn_implementation(cpu_kernels.ATTENTION)
        else:
            model.to(memory_format=torch.channels_last)
        if resize := getattr(getattr(model, "embeddings", None), "interpolate_pos_encoding", None):
            model.embeddings.interpolate_pos_encoding = _once_for_each_size(resize)
        self._batches: Batcher[tuple[torch.Tensor, torch.Tensor]] | None = None
        if self.device.type != "cpu" and not trainable_blocks:
            self._batches = Batcher(self._brought_back, max(1, min(BATCH, BATCH * SIZE**2 // size**2)))

    def _blocks(self) -> list[torch.nn.Module]:
        """The repeated units, first to last: the members of the outermost lists of layers."""
        lists: dict[str, torch.nn.Module] = {}
        for name, module in self._model.named_modules():
            if name.rpartition(".")[2] in ("layer", "layers", "blocks") and not name.startswith(tuple(lists)):
                lists[f"{name}."] = module
        return [block for members in lists.values() for block in members.children()]

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self._model.named_parameters() if weight.requires_grad}

    def __call__(self, images: Sequence[np.ndarray]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each image's tokens and vector. A processor takes them one by one, and a GPU with other threads' images."""
        if self._batches:
            return self._batches(images)
        return [pair for image in images for pair in zip(*self._forward(image[None]), strict=True)]

    def _brought_back(self, pixels: np.ndarray) -> list[tuple[torch.Tensor, torch.Tensor]]:
        grids, vectors = self._forward(pixels)
        return list(zip(grids.half().cpu(), vectors.cpu(), strict=True))

    def _forward(self, pixels: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """(n, size, size, 3) uint8 to float32 tokens (n, G, G, D) and whole-image vectors (n, D)."""
        x = ((torch.tensor(pixels, device=self.device) - self._mean) / self._deviation).permute(0, 3, 1, 2)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._autocast):
            output = self._model(pixel_values=x, **self._options)
        hidden = output.last_hidden_state.float()
        if hidden.ndim == 4:
            return hidden.permute(0, 2, 3, 1), hidden.mean(dim=(2, 3))
        side = int(hidden.shape[1] ** 0.5)  # the class token and any registers come first
        grid = hidden[:, -side * side :].unflatten(1, (side, side))
        if hidden.shape[1] > side * side:
            return grid, hidden[:, 0]
        pooled = getattr(output, "pooler_output", None)
        return grid, hidden.mean(dim=1) if pooled is None else pooled.float()


_ONE_SIZE = ("vit", "deit", "beit", "siglip_vision_model", "clip_vision_model")  # must be told to take others


def _once_for_each_size(resize: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    known: dict[tuple[int, int], torch.Tensor] = {}

    def remembered(embeddings: torch.Tensor, height: int, width: int) -> torch.Tensor:
        if (height, width) not in known:
            known[height, width] = resize(embeddings, height, width).contiguous()
        return known[height, width]

    return remembered
