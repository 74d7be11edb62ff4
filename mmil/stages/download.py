"""`mmil download`"""

from pathlib import Path
from typing import Annotated

from mmil.features.backbones.settings import BACKBONE
from mmil.features.hub import locate
from mmil.keywords.vectors import TEXT_MODEL
from mmil.messages import log
from mmil.options import Help, stage


@stage
def download(
    names: Annotated[list[str] | None, Help("Short names or hub ids. Default: the defaults of all stages.")] = None,
) -> list[Path]:
    """Fetch pretrained weights now, for nodes with no network.

    They go into the Hugging Face cache, which the variable HF_HOME moves.

    Example: mmil download dinov2-small resnet-50
    """
    found = [locate(name) for name in ([names] if isinstance(names, str) else names or [BACKBONE, TEXT_MODEL])]
    for model in found:
        if not model.is_timm and "vocab_size" not in model.settings("config.json"):
            model.processor_settings()
        log.info(f"{model.name}: ready")
    return [model.folder for model in found]
