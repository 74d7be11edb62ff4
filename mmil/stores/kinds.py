"""The table of the kinds of store. A new kind is one line here."""

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    """What the commands that take any store need to know about one kind."""

    made_by: str  # the command that writes it
    main_table: str  # the name of the table that `dump` prints by default
    split_by: Literal["bags", "classes", "lines"] | None = None  # what its shards divide, and so how they merge


# Of several stores with bags, a report describes the data from the one that comes first here.
KINDS = {
    "features": Kind("extract", "instances", "bags"),
    "regions": Kind("propose", "instances", "bags"),
    "encodings": Kind("encode", "encodings", "bags"),
    "keywords": Kind("crawl-keywords", "keywords", "bags"),
    "pairs": Kind("pair-regions", "pairs", "bags"),
    "predictions": Kind("predict", "predictions", "bags"),
    "corpus": Kind("crawl-keywords --index", "corpus", "bags"),
    "codebook": Kind("learn-codebook", "codes", "classes"),
    "model": Kind("train-classifier", "model"),
    "sweep": Kind("cross-validate", "sweep"),
    "scale": Kind("choose-scale", "bags"),
    "table": Kind("predict --shard", "bags", "lines"),  # the record beside a shard of a CSV table
    "checkpoint": Kind("train-classifier", "bags"),
}

# The kinds that describe the user's own bags. A corpus's bags are other people's pictures.
KINDS_WITH_BAGS = tuple(name for name, kind in KINDS.items() if kind.split_by == "bags" and name != "corpus")
