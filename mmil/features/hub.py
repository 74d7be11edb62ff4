"""Find a pretrained model's files: in a folder, in the Hugging Face cache, or else on the hub."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
_DAY = 86_400  # seconds
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_FILES = ["config.json", *_PROCESSOR_FILES, "tokenizer*.json", "vocab.txt", "model*.safetensors*"]


class Pretrained(NamedTuple):
    """A pretrained model's files on this machine."""

    name: str  # a hub id, or an absolute folder
    revision: str | None
    folder: Path

    @property
    def is_timm(self) -> bool:
        config = self.settings("config.json")
        return "architecture" in config and config.get("model_type", "timm_wrapper") == "timm_wrapper"

    def settings(self, file: str) -> dict[str, Any]:
        """One of its JSON files; nothing if it has no such file."""
        path = self.folder / file
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise InputError(f"{path}: not valid JSON ({error})") from error

    def processor_settings(self) -> dict[str, Any]:
        """Its image processor's. Another program may have cached the model without them, so the hub is asked once."""
        for wanted in _PROCESSOR_FILES:
            if self.revision and not any((self.folder / file).exists() for file in _PROCESSOR_FILES):
                _complete(self, wanted)
        older, newer = map(self.settings, _PROCESSOR_FILES)
        return newer.get("image_processor") or older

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
        raise InputError(f"{name}: has no config.json with model.safetensors, as transformers or timm saves a model")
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

    with _fetching(name, "not in the cache", otherwise):
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_FILES))
    log.info(f"{name}: fetched into {folder}")
    return folder


def _complete(found: Pretrained, file: str) -> None:
    """Fetch a file, unless the cache knows that the model has none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if try_to_load_from_cache(found.name, file, revision=found.revision) is None:
        with _fetching(found.name, f"its {file} is not in the cache", ""), suppress(RemoteEntryNotFoundError):
            hf_hub_download(found.name, file, revision=found.revision)


@contextmanager
def _fetching(name: str, lack: str, otherwise: str) -> Iterator[None]:
    """Keep the hub's client quiet, and turn its failures into one line."""
    from huggingface_hub import constants, errors, utils

    # Some mirrors tell their users to set this to decades, which overflows the client's wait for a socket.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
    verbosity, had_bars = utils.logging.get_verbosity(), not utils.are_progress_bars_disabled()
    utils.logging.set_verbosity_error()
    if had_bars:
        utils.disable_progress_bars()
    try:
        yield
    except Exception as error:  # the hub and its HTTP client each have their own
        causes = (error, error.__cause__)
        if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
            advice = "it is gated: accept its terms on the hub, and set the variable HF_TOKEN to your access token"
        elif any(getattr(getattr(cause, "response", None), "status_code", 0) in (401, 403, 404) for cause in causes):
            advice = "check the name; for a private or gated model, set the variable HF_TOKEN to your access token"
        else:
            advice = f"check the name, or run `mmil download {name}` where there is a network"
        failed = f"{lack}, and fetching it failed ({type(error).__name__})"
        raise InputError(f"{name}: {failed}; {advice}{otherwise}") from error
    finally:
        utils.logging.set_verbosity(verbosity)
        if had_bars:
            utils.enable_progress_bars()
