"""Options that choose where keywords come from: a corpus, a web service or the images' own captions."""

from pathlib import Path
from typing import Annotated

from mmil.data.catalog import Catalog
from mmil.data.options import DataOptions
from mmil.data.tables import read_text
from mmil.errors import InputError
from mmil.options import Help, flag
from mmil.stores.reading import is_hdf5
from mmil.web.names import HOST_RATE, KEYS, service_name

NEIGHBOURS = 40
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
        if self.index and (not self.corpus or is_hdf5(self.corpus)):
            raise InputError("--index is where a corpus's index is kept; name that corpus's images in --source")
        for_service = {
            "cache": self.cache,
            "max_calls": self.max_calls is not None,
            "host_rate": self.host_rate != HOST_RATE,
        }
        if not self.service and (unused := [name for name, given in for_service.items() if given]):
            raise InputError(f"{flag(unused[0])} is for a service on the web; name one in --source")

    def check(self, data: Path, catalog: Catalog, neighbours: int = NEIGHBOURS) -> None:
        """Refuse to gather keywords for these bags if they can have none, or if --neighbours would have no effect."""
        if not all(bag.images for bag in catalog.bags):
            raise InputError(f"{data}: its bags have no images, so they have no keywords")
        if self.source is None and not (catalog.shard or has_captions(catalog)):
            raise InputError(f"{data}: its images have no captions; add a caption column, or name a --source")
        if self.source is None and neighbours != NEIGHBOURS:
            raise InputError("--neighbours is for a search of similar images; name a corpus or a service in --source")
        if self.corpus and not self.corpus.exists():
            raise InputError(f"{self.corpus}: no such file or folder, nor a service")


def has_captions(catalog: Catalog) -> bool:
    """Whether any image has a caption."""
    return any(image.captions for bag in catalog.bags for image in bag.images)


def read_vocabulary(path: Path) -> set[str]:
    """The entries of the file that --vocabulary names, in lower case."""
    words = {
        " ".join(line.strip(' \t",;').lower().replace("-", " ").split()) for line in read_text(path).splitlines()
    } - {""}
    if not any(word.replace(" ", "").isalpha() for word in words):
        raise InputError(f"{path}: has no words; give one noun a line")
    return words
