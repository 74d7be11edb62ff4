"""Models that the transformers library loads."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError, some
from mmil.features.hub import Pretrained

_ONE_SIZE = ("vit", "deit", "beit", "siglip_vision_model", "clip_vision_model")  # must be told to take others
_UNUSED = ("pooler", "mask_token", "num_batches_tracked")  # weights that no feature depends on


@single_threaded_libraries()
def load_pretrained(found: Pretrained) -> Any:
    """The model in float32, refused unless its files hold all its weights. No code or pickle of its authors is run."""
    try:
        with silenced():
            model, report = transformers.AutoModel.from_pretrained(
                found.folder,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that they are in the report
            )
    except Exception as error:  # transformers, safetensors and each architecture have their own
        raise InputError(f"{found.name}: transformers cannot load it: {str(error).strip().splitlines()[0]}") from error
    used = "vision_model." if hasattr(model, "vision_model") else ""
    unloaded = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if lacking := sorted(name for name in unloaded if name.startswith(used) and not set(name.split(".")) & {*_UNUSED}):
        raise InputError(
            f"{found.name}: {len(lacking)} of {type(model).__name__}'s weights are missing from its file or of another "
            f"shape ({some(lacking, 1)}), so its features would be random"
        )
    if report["unexpected_keys"] and "AutoModel" in found.settings("config.json").get("auto_map", ()):
        raise InputError(f"{found.name}: needs its authors' own code, which mmil does not run")
    return model.requires_grad_(False)


@contextmanager
def silenced() -> Iterator[None]:
    """Without transformers' warnings and progress bars."""
    logging = transformers.logging
    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(lambda _, args, __: logging.EmptyTqdm(*args))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


class TransformersModel:
    """An image model, or the image half of an image-and-text one. With `layers`, tokens are those blocks' mean."""

    def __init__(self, found: Pretrained, layers: Sequence[int] = ()) -> None:
        model = load_pretrained(found)
        self.module = model = getattr(model, "vision_model", model)
        parameters, config = inspect.signature(model.forward).parameters, model.config
        if "pixel_values" not in parameters:
            raise InputError(f"{found.name}: is not an image model")
        resizes = config.model_type in _ONE_SIZE or "interpolate_pos_encoding" in parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}
        self._layers = layers
        if layers:
            self._options["output_hidden_states"] = True
        if resize := getattr(getattr(model, "embeddings", None), "interpolate_pos_encoding", None):
            model.embeddings.interpolate_pos_encoding = _once_for_each_size(resize)
        if hasattr(getattr(model, "embeddings", None), "random_masking"):  # a masked autoencoder drops and shuffles
            model.embeddings.random_masking = lambda tokens, noise=None: (tokens, None, None)
        self.is_transformer = hasattr(config, "num_attention_heads")

    def grid_shape(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of tokens that the configuration promises; none if it names no patch size."""
        config = self.module.config
        patch = getattr(config, "patch_stride", None) or getattr(config, "patch_size", None) or math.inf
        down, across = patch[-2:] if isinstance(patch, list | tuple) else (patch, patch)
        if stages := len(getattr(config, "depths", ())):  # each stage after the first halves the grid
            return math.ceil(height / down / 2 ** (stages - 1)), math.ceil(width / across / 2 ** (stages - 1))
        return int(height / down), int(width / across)

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Standardised pixels (n, 3, H, W) to tokens, (n, h, w, D) or (n, tokens, D), and vectors (n, D)."""
        output = self.module(pixel_values=pixels, **self._options)
        hidden = output.last_hidden_state.float()
        if hidden.ndim == 4:
            return hidden.permute(0, 2, 3, 1), hidden.mean(dim=(2, 3))
        if hidden.shape[1] > math.prod(self.grid_shape(*pixels.shape[2:])):
            return self._with_middle_layers(hidden, output), hidden[:, 0]  # the class token
        pooled = getattr(output, "pooler_output", None)
        return hidden, hidden.mean(dim=1) if pooled is None else pooled.float()

    def _with_middle_layers(self, last: torch.Tensor, output: Any) -> torch.Tensor:
        if not self._layers:
            return last
        norm = getattr(self.module, "layernorm", None) or self.module.norm
        return sum((norm(output.hidden_states[layer].float()) for layer in self._layers[:-1]), last) / len(self._layers)


def _once_for_each_size(resize: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    known: dict[tuple[int, int], torch.Tensor] = {}

    def remembered(embeddings: torch.Tensor, height: int, width: int) -> torch.Tensor:
        if (height, width) not in known:
            known[height, width] = resize(embeddings, height, width).contiguous()
        return known[height, width]

    return remembered
