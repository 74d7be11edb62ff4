"""What a call says of its keyword source, and the options that say it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from mmil.errors import InputError
from mmil.stages.parameters import Help
from mmil.web.names import HOST_RATE, KEYS, service_name

KeywordSource = Annotated[
    str | None,
    Help(
        f"A corpus of images with text, or its index; or, sending the images away, {', '.join(KEYS)} or the URL of a "
        "clip-retrieval server. Default: the images' own captions.",
        metavar="CORPUS|SERVICE",
    ),
]
Index = Annotated[Path | None, Help("Where a corpus's index is kept. Default: in your cache folder.")]
Cache = Annotated[
    Path | None, Help("Where a service's replies are kept. Default: in your cache folder.", metavar="DIR")
]
MaxCalls = Annotated[int | None, Help("Most calls to the service. Images beyond them wait for the next run.", least=0)]
HostRate = Annotated[float, Help("Most pages a second from any one host.", least=0.01, most=100)]


@dataclass(frozen=True)
class Where:
    source: str | None = None
    index: Path | None = None
    cache: Path | None = None
    max_calls: int | None = None
    host_rate: float = HOST_RATE

    def __post_init__(self) -> None:
        if self.service and self.index:
            raise InputError("--index is for a local corpus; a service's replies go to --cache")

    @property
    def service(self) -> str | None:
        return service_name(self.source)

    @property
    def corpus(self) -> Path | None:
        return Path(self.source) if self.source and not self.service else None
