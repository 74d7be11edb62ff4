"""Which bags are a shard's. The name alone decides, so adding an image moves no other."""

import re

from mmil.compute.digests import digest_of
from mmil.data.catalog import Shard
from mmil.errors import InputError

MOST_SHARDS = 10_000


def shard_of(name: str, shards: int) -> int:
    """The number of the shard that the bag called `name` falls in."""
    return int(digest_of(name.encode()), 16) % shards


def require_whole(source: object, shard: Shard | None) -> None:
    """Refuse one of several shards, where all the bags are needed."""
    if shard and shard.of > 1:
        raise InputError(f"{source}: is only shard {shard}; run `mmil merge` first")


def parse_shard(option: str | None) -> Shard | None:
    """The shard that `--shard I/N` asks for."""
    if option is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(option))
    if not match or not int(match[1]) < int(match[2]) <= MOST_SHARDS:
        raise InputError(f"--shard must be I/N, with I from 0 to N - 1 and N at most {MOST_SHARDS:,}, not {option}")
    return Shard(int(match[1]), int(match[2]))
