"""The settings that identify a backbone's features."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmil.errors import InputError, require_extra
from mmil.features.backbones.normalisation import normalisation
from mmil.features.hub import Pretrained, locate
from mmil.images.decoding import Decoding

BACKBONE = "dinov2-small"
VERSION = 1  # raise it with any change to the values
SIZE, CROP_SIZE = 448, 224
SHORTCUTS = "int8", "merging"  # they come with the precision, and one model takes features with or without them
_STRIDE = 32  # of a convolutional network
CLOSE_SIZE, CLOSE_TILES = 392, 2  # a closer look, at three times the tokens
_MERGING = [[3, 0.9], [5, 0.78], [7, 0.65], [9, 0.5]]  # after a block, the share of the tokens that are left
BATCH = 32  # images of SIZE or less in one pass on a GPU
_NO_WEIGHTS = "; `--features paper` needs no weights"


def backbone_settings(name: str, size: int | None, tiles: int, crop: bool, mid_layers: bool = False) -> dict[str, Any]:
    """The `extract` part of a recipe. The backbone is fetched if need be, but not loaded."""
    found = _usable(locate(name, otherwise=_NO_WEIGHTS))
    patch, own_size = _patch_and_size(found)
    size = size or own_size or (CROP_SIZE if crop else SIZE)
    identity = {"weights": found.digest(), "size": max(1, round(size / patch)) * patch, "tiles": tiles, "crop": crop}
    pixels = {"normalisation": normalisation(found), "decoding": Decoding().settings(as_before=True)}
    step = 0 if own_size or crop else patch if patch > 1 else _STRIDE  # the sides of an input are multiples of this
    pixels["grid"] = {"step": step, "as_before": not step}
    if mid_layers:
        if crop or not (layers := _middle_layers(found)):
            raise InputError(f"--mid-layers is for the token grids of DINOv2, DINOv3 and ViT, not of {found.name}")
        identity["layers"] = layers
    shortcuts: dict[str, Any] = {"int8": True} if _suits_int8(found) else {}
    # Merging blurs fine cracks, so it is left out where tokens are coarse, and wherever a closer look is asked for.
    if shortcuts and size >= SIZE and tiles == 1 and not (mid_layers or crop) and _blocks(found) == 12:
        shortcuts["merging"] = _MERGING
    return {"backbone": found.name, "revision": found.revision, **identity, **pixels, **shortcuts, "version": VERSION}


def at_precision(settings: dict[str, Any], precision: str) -> dict[str, Any]:
    """`int8` lets products and stored tokens be rounded to 8 bits, and `merging` lets the integer network merge tokens.

    A --precision that is given rules out both.
    """
    return {name: value for name, value in settings.items() if name not in SHORTCUTS or precision == "auto"}


def _suits_int8(found: Pretrained) -> bool:
    """Whether it is a DINOv2 with the layers of the small, base and large ones."""
    config = found.settings("config.json")
    usual = {"hidden_act": "gelu", "mlp_ratio": 4, "num_channels": 3, "qkv_bias": True, "use_swiglu_ffn": False}
    return (
        config.get("architectures") == ["Dinov2Model"]
        and config.get("model_type") == "dinov2"
        and all(config.get(name, value) == value for name, value in usual.items())
        and config.get("hidden_size") == 64 * config.get("num_attention_heads", 0)
    )


def closer_settings(usual: dict[str, Any]) -> dict[str, Any] | None:
    """The same backbone's settings for small objects, or None if it knows only one size."""
    if not (step := usual["grid"]["step"]):
        return None
    layers = _middle_layers(locate_again(usual))
    closer = {"size": round(CLOSE_SIZE / step) * step, "tiles": CLOSE_TILES}
    unmerged = {name: value for name, value in usual.items() if name != "merging"}
    return unmerged | closer | ({"layers": layers} if layers else {})


def _blocks(found: Pretrained) -> int:
    return int(found.settings("config.json").get("num_hidden_layers", 12))


def _middle_layers(found: Pretrained) -> list[int]:
    """The blocks half, three quarters and all the way up. The lower ones see less of a token's surroundings."""
    config = found.settings("config.json")
    if not config.get("model_type", "").startswith(("dinov2", "dinov3_vit")) and config.get("model_type") != "vit":
        return []
    return sorted({-(-_blocks(found) * quarters // 4) for quarters in (2, 3, 4)})


def _usable(found: Pretrained) -> Pretrained:
    if found.is_timm:
        require_extra("timm", "timm", found.name)
    return found


def _patch_and_size(found: Pretrained) -> tuple[int, int | None]:
    """The side of a patch, or 1; and the input's side, if the model has known only one."""
    config = found.settings("config.json")
    if found.is_timm:
        own, named = config.get("pretrained_cfg", config), re.search(r"patch(\d+)", config["architecture"])
        patch = config.get("model_args", config).get("patch_size", named[1] if named else 1)
        return int(patch), own["input_size"][-1] if own.get("fixed_input_size") else None
    config = config.get("vision_config", config)
    kind = config.get("model_type", "")
    patch = _side(config.get("patch_stride") or config.get("patch_size", 16 if "siglip" in kind else 1))
    return patch, None if patch == 1 or kind.startswith(("dinov2", "dinov3")) else _side(config.get("image_size", 224))


def _side(setting: int | list[int]) -> int:
    return setting[-1] if isinstance(setting, list) else setting


def has_tokens(recipe: dict[str, dict[str, Any]]) -> bool:
    """Whether features of this recipe are token grids."""
    return recipe.get("extract", {}).get("crop") is False


def locate_again(settings: Mapping[str, Any]) -> Pretrained:
    """The very weights that `settings` were made with."""
    if _is_gone(settings):
        raise InputError(
            f"{settings['backbone']}: the backbone's folder is gone; "
            "put it back or beside the model, or give its new place to `predict --backbone`"
        )
    found = locate(settings["backbone"], settings["revision"], _NO_WEIGHTS)
    if found.digest() != settings["weights"] or settings["version"] != VERSION:
        raise InputError(f"{found.name}: has changed since the features were made; extract and train again")
    return _usable(found)


def relocated(recipe: dict[str, Any], near: Path, backbone: str | None = None) -> dict[str, Any]:
    """`recipe`, naming its backbone where that is now. Only the same weights are accepted.

    `backbone` says where. Otherwise a folder that is gone is looked for by its name: beside the file `near`, above it,
    and in the working folder.
    """
    given = locate(backbone) if backbone else None
    digest, taken = given and given.digest(), []

    def moved(settings: dict[str, Any]) -> dict[str, Any]:
        settings = {name: moved(value) if isinstance(value, dict) else value for name, value in settings.items()}
        if not {"backbone", "weights"} <= settings.keys():
            return settings
        found = given if digest == settings["weights"] else None
        taken.append(found)
        if not found and _is_gone(settings):
            found = next((each for each in _namesakes(settings, near) if each.digest() == settings["weights"]), None)
        return settings | ({"backbone": found.name, "revision": found.revision} if found else {})

    recipe = moved(recipe)
    if given and not any(taken):
        raise InputError(f"--backbone {backbone}: does not hold the weights that {near} was made with")
    return recipe


def _is_gone(settings: Mapping[str, Any]) -> bool:
    return Path(settings["backbone"]).is_absolute() and not Path(settings["backbone"]).is_dir()


def _namesakes(settings: Mapping[str, Any], near: Path) -> Iterator[Pretrained]:
    parts = Path(settings["backbone"]).parts
    for folder in (*near.resolve().parents, Path.cwd()):
        for start in range(len(parts) - 1, 0, -1):
            with suppress(InputError, OSError):
                yield locate(str(folder.joinpath(*parts[start:])))
