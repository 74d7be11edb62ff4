"""Which bags are a shard's. The name alone decides, so adding an image moves no other."""

import re
from typing import NamedTuple

from mmil.data.catalog import digest_of
from mmil.errors import InputError

MOST_SHARDS = 10_000


class Share(NamedTuple):
    """The I and N of `--shard I/N`."""

    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def owns(self, name: str) -> bool:
        return shard_of(name, self.of) == self.number


def shard_of(name: str, shards: int) -> int:
    return int(digest_of(name.encode()), 16) % shards


def share_of(option: str | None) -> Share | None:
    if option is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(option))
    if not match or not int(match[1]) < int(match[2]) <= MOST_SHARDS:
        raise InputError(f"--shard must be I/N, with I from 0 to N - 1 and N at most {MOST_SHARDS:,}, not {option}")
    return Share(int(match[1]), int(match[2]))
