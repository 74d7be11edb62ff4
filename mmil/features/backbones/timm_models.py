"""Models that the timm library loads."""

import inspect
import math
import sys
from enum import Enum
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.features.hub import Pretrained

_TORCHVISION = ("", ".ops", ".ops.misc", ".datasets", ".transforms", ".transforms.functional")  # that timm imports


class TimmModel:
    """A timm model. One that has a fixed input size and cannot adapt is built for squares of `size`."""

    is_transformer = False  # of the transformers library, whose layers have faster kernels here

    def __init__(self, found: Pretrained, size: int) -> None:
        timm, config = import_timm(), found.settings("config.json")
        try:
            with torch.device("meta"):
                outline = timm.create_model(config["architecture"])
            accepted = inspect.signature(type(outline)).parameters.keys() - {"num_classes", "global_pool"}
            arguments = {name: config[name] for name in accepted & config.keys()}  # older files lack `model_args`
            if "dynamic_img_size" in accepted:
                arguments["dynamic_img_size"] = True
            elif outline.pretrained_cfg.get("fixed_input_size"):
                arguments["img_size"] = size
            with single_threaded_libraries():  # with its own head, since only then does timm insist on every weight
                self.module = timm.create_model(f"local-dir:{found.folder}", pretrained=True, **arguments)
        except Exception as error:  # timm, safetensors and each architecture have their own
            raise InputError(f"{found.name}: timm cannot load it: {' '.join(str(error).split())[:200]}") from error
        self.module.eval().requires_grad_(False)

    def grid_shape(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of tokens that the model promises."""
        stride = self.module.feature_info[-1]["reduction"] if hasattr(self.module, "feature_info") else math.inf
        return math.ceil(height / stride), math.ceil(width / stride)

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Standardised pixels (n, 3, H, W) to tokens, (n, h, w, D) or (n, tokens, D), and vectors (n, D)."""
        hidden = self.module.forward_features(pixels)
        width, declared = self.module.num_features, getattr(self.module, "output_fmt", "")
        vectors = self.module.forward_head(hidden, pre_logits=True)
        if hidden.ndim == 4 and declared != "NHWC" and hidden.shape[1] == width:
            hidden = hidden.permute(0, 2, 3, 1)
        if vectors.shape[1:] != (width,):  # a head that widens
            vectors = hidden.flatten(1, -2).mean(dim=1)
        return hidden.float(), vectors.float()


def import_timm() -> Any:
    """timm imports torchvision for its data loaders, which mmil never uses. Without one, empty names stand in."""
    if "timm" not in sys.modules:
        try:
            import_module("torchvision")
        except ImportError, RuntimeError:  # absent, or built for another torch
            stand_ins = {f"torchvision{name}": _EmptyNames(f"torchvision{name}") for name in _TORCHVISION}
            sys.modules.update(stand_ins)
            try:
                import_module("timm")
            finally:
                for name in stand_ins:
                    del sys.modules[name]
    return import_module("timm")


class _EmptyNames(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "InterpolationMode":
            return Enum(name, "NEAREST BILINEAR BICUBIC BOX HAMMING LANCZOS")
        return sys.modules.get(f"{self.__name__}.{name}") or type(name, (), {})
