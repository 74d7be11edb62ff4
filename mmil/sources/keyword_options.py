"""Options that choose where keywords come from: a corpus, a web service or the images' own captions."""

from pathlib import Path
from typing import Annotated

from mmil.data.options import DataOptions
from mmil.errors import InputError
from mmil.options import Help
from mmil.web.names import HOST_RATE, KEYS, service_name

_SOURCE = (
    f"A corpus of images with text, or its index; or, sending the images away, {', '.join(KEYS)} or the URL of a "
    "clip-retrieval server. Default: the images' own captions."
)


class KeywordOptions(DataOptions, total=False):
    """Those of DATA too, since every stage that finds keywords reads images."""

    source: Annotated[str | None, Help(_SOURCE, metavar="CORPUS|SERVICE")]
    index: Annotated[Path | None, Help("Where a corpus's index is kept. Default: in your cache folder.")]
    cache: Annotated[
        Path | None, Help("Where a service's replies are kept. Default: in your cache folder.", metavar="DIR")
    ]
    max_calls: Annotated[
        int | None, Help("Most calls to the service. Images beyond them wait for the next run.", least=0)
    ]
    host_rate: Annotated[float, Help("Most pages a second from any one host.", least=0.01, most=100, default=HOST_RATE)]


class KeywordSource:
    """Where a call takes its keywords from: a `service`, a `corpus`, or with neither the images' own captions."""

    def __init__(self, options: KeywordOptions) -> None:
        self.source, self.index, self.cache = options.get("source"), options.get("index"), options.get("cache")
        self.max_calls, self.host_rate = options.get("max_calls"), options.get("host_rate", HOST_RATE)
        self.service = service_name(self.source)
        self.corpus = Path(self.source) if self.source and not self.service else None
        self.reading = DataOptions(columns=options.get("columns"))  # of a corpus that is a table
        if self.service and self.index:
            raise InputError("--index is for a local corpus; a service's replies go to --cache")
