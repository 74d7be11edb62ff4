"""What `--features` may name, and the settings that identify features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmil.compute.digests import digest_of
from mmil.errors import InputError
from mmil.features.hub import SHORT_NAMES, may_be_pretrained

DESCRIPTORS = {"hog": 279, "lbp": 522, "gist": 256, "sift": 100, "lab": 48}
SIFT_WORDS = Path(__file__).parent / "paper/sift_words.npy"  # made by scripts/learn_sift_words.py
PAPER_VERSION = 1  # raise it with any change to a descriptor's values


def descriptor_names(features: str) -> list[str]:
    """The descriptors that `features` names, in their fixed order; none if it names a backbone."""
    names = set(DESCRIPTORS) if features.lower() == "paper" else {name.strip().lower() for name in features.split(",")}
    if not names <= DESCRIPTORS.keys() and not may_be_pretrained(features):
        known = f"paper, some of {','.join(DESCRIPTORS)}, one of {', '.join(SHORT_NAMES)}, a hub id or a folder"
        raise InputError(f"--features {features} is none of these: {known}")
    return [name for name in DESCRIPTORS if name in names]


def paper_settings(names: Sequence[str], max_side: int) -> dict[str, Any]:
    """The `extract` part of a recipe for these patch descriptors."""
    words = {"sift_words": digest_of(SIFT_WORDS.read_bytes())} if "sift" in names else {}
    return {"descriptors": list(names), "max_side": max_side, "version": PAPER_VERSION, **words}
