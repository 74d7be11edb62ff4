"""Find a pretrained model's files: in a folder, in the Hugging Face cache, or else on the hub."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from mmil.errors import InputError
from mmil.messages import log

SHORT_NAMES = {
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "resnet-50": "microsoft/resnet-50",
    "siglip-base": "google/siglip-base-patch16-224",
}
_FILES = ["config.json", "preprocessor_config.json", "tokenizer*.json", "vocab.txt", "model*.safetensors*"]


class Pretrained(NamedTuple):
    name: str  # a hub id, or an absolute folder
    revision: str | None
    folder: Path

    def settings(self, file: str) -> dict[str, Any]:
        path = self.folder / file
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise InputError(f"{path}: not valid JSON ({error})") from error

    def digest(self) -> str:
        """Of the weights alone, so that a copy in a folder is the same model."""
        parts = hashlib.sha256()
        for path in sorted(self.folder.glob("model*.safetensors")):
            with path.open("rb") as file:
                parts.update(hashlib.file_digest(file, "sha256").digest())
        return parts.hexdigest()[:32]


def may_be_pretrained(name: str) -> bool:
    return name in SHORT_NAMES or Path(name).is_dir() or bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name))


def locate(name: str, revision: str | None = None, otherwise: str = "") -> Pretrained:
    """The network is touched only if the cache lacks the model. `otherwise` ends the message if that fails too."""
    if name not in SHORT_NAMES and (Path(name).is_dir() or Path(name).is_absolute()):
        found = Pretrained(str(Path(name).resolve()), None, Path(name))
    else:
        name = SHORT_NAMES.get(name, name)
        folder = _cached(name, revision) or _download(name, revision, otherwise)
        found = Pretrained(name, folder.name, folder)
    if not _is_whole(found.folder):
        raise InputError(f"{name}: has no config.json with model.safetensors, as transformers saves a model")
    return found


def _is_whole(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
    return all((folder / file).exists() for file in ("config.json", *weights))


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) and _is_whole(Path(config).parent) else None


def _download(name: str, revision: str | None, otherwise: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars, logging

    disable_progress_bars()
    logging.set_verbosity_error()
    try:
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_FILES))
    except Exception as error:  # the hub and its HTTP client each have their own
        raise InputError(
            f"{name}: not in the cache, and fetching it failed ({type(error).__name__}); "
            f"check the name, or run `mmil download {name}` where there is a network{otherwise}"
        ) from error
    log.info(f"{name}: fetched into {folder}")
    return folder
