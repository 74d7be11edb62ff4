"""The settings that identify a backbone's features."""

from typing import Any

from mmil.errors import InputError
from mmil.features.hub import Pretrained, locate

BACKBONE = "dinov2-small"
VERSION = 1  # raise it with any change to the values
SIZE, CROP_SIZE = 448, 224
BATCH = 32  # images of SIZE or less in one pass on a GPU
_NO_WEIGHTS = "; `--features paper` needs no weights"


def backbone_settings(name: str, size: int | None, tiles: int, crop: bool) -> dict[str, Any]:
    found = locate(name, otherwise=_NO_WEIGHTS)
    config = found.settings("config.json")
    config = config.get("vision_config", config)
    patch = config.get("patch_size", 16 if "siglip" in config.get("model_type", "") else 1)
    if size is None:  # other transformers have known one size only
        any_size = patch == 1 or config.get("model_type", "").startswith(("dinov2", "dinov3"))
        size = (CROP_SIZE if crop else SIZE) if any_size else config.get("image_size", 224)
    identity = {"weights": found.digest(), "size": max(1, round(size / patch)) * patch, "tiles": tiles, "crop": crop}
    return {"backbone": found.name, "revision": found.revision, **identity, "version": VERSION}


def has_tokens(recipe: dict[str, dict[str, Any]]) -> bool:
    """Whether features of this recipe are token grids."""
    return recipe.get("extract", {}).get("crop") is False


def locate_again(settings: dict[str, Any]) -> Pretrained:
    """The very weights that `settings` were made with."""
    found = locate(settings["backbone"], settings["revision"], _NO_WEIGHTS)
    if found.digest() != settings["weights"] or settings["version"] != VERSION:
        raise InputError(f"{found.name}: has changed since the features were made; extract and train again")
    return found
