"""The means and standard deviations by which a backbone's authors standardised its pixels."""

from typing import Any

import numpy as np

from mmil.errors import InputError
from mmil.features.hub import Pretrained
from mmil.messages import log

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_USUAL = {  # those of each architecture's original weights, by `model_type`
    **dict.fromkeys(("dinov2", "dinov2_with_registers", "dinov3_vit", "dinov3_convnext"), _IMAGENET),
    **dict.fromkeys(("resnet", "regnet", "convnext", "convnextv2", "swin", "swinv2"), _IMAGENET),
    **dict.fromkeys(("deit", "vit_mae", "vit_msn", "poolformer", "levit", "focalnet", "hiera"), _IMAGENET),
    **dict.fromkeys(("vit", "beit", "bit", "mobilenet_v1", "mobilenet_v2", "siglip", "siglip_vision_model"), _HALVES),
    **dict.fromkeys(("clip", "clip_vision_model"), _CLIP),
}


def normalisation(found: Pretrained) -> dict[str, Any]:
    """A recipe's record of the model's own constants, for pixels from 0 to 1."""
    config = found.settings("config.json")
    try:
        constants = _of_timm(config) if found.is_timm else _of_processor(found, found.processor_settings())
        if constants is None and config.get("model_type") == "vit":  # DINO and DeiT save as it too, with ImageNet's
            log.warning(f"{found.name}: has no preprocessor_config.json, so mean and std are ViT's default of 0.5")
        constants = constants or _USUAL[config["model_type"]]
        mean, std = (np.broadcast_to(np.array(values, float), 3).round(10).tolist() for values in constants)
    except (KeyError, TypeError, ValueError) as error:
        needed = "pretrained_cfg in its config.json" if found.is_timm else "preprocessor_config.json"
        raise InputError(f"{found.name}: its pixels' mean and std are unknown; it needs its {needed}") from error
    if min(std) <= 0:
        raise InputError(f"{found.name}: its pixels' standard deviations must be above 0, not {std}")
    return {"mean": mean, "std": std, "as_before": unrecorded_normalisation(found) == {"mean": mean, "std": std}}


def unrecorded_normalisation(found: Pretrained) -> dict[str, Any]:
    """The constants of features whose recipe records none."""
    processor = found.settings("preprocessor_config.json")
    return {name: processor.get(f"image_{name}", list(_IMAGENET[i])) for i, name in enumerate(("mean", "std"))}


def _of_timm(config: dict[str, Any]) -> tuple[Any, Any]:
    own = config.get("pretrained_cfg", config)
    return own["mean"], own["std"]


def _of_processor(found: Pretrained, processor: dict[str, Any]) -> tuple[Any, Any] | None:
    if odd := [step for step in ("do_flip_channel_order", "rescale_offset") if processor.get(step)]:
        raise InputError(f"{found.name}: its image processor has a step that mmil lacks ({odd[0]})")
    if processor.get("do_normalize") is False:
        mean, std = np.zeros(3), np.ones(3)
    elif processor.get("image_mean") is None:
        return None
    else:
        mean, std = np.array(processor["image_mean"], float), np.array(processor["image_std"], float)
    white = 255 * (1 if processor.get("do_rescale") is False else processor.get("rescale_factor", 1 / 255))
    return mean / white, std / white * (std if processor.get("include_top") else 1)  # EfficientNet divides twice
