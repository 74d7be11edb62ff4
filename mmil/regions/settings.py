"""The settings that identify each kind of proposal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmil.compute.digests import digest_of

PATCH_SIZES, STRIDE, MAX_SIDE = (48, 72, 96), 16, 500
BING_WEIGHTS = Path(__file__).with_name("bing_weights.npz")  # made by scripts/train_bing.py
SEGMENT_WEIGHTS = Path(__file__).with_name("segment_weights.npz")  # made by scripts/train_segment_ranking.py


def grid_settings(
    max_side: int, patch_sizes: Sequence[int] = PATCH_SIZES, stride: int = STRIDE, max_regions: int | None = None
) -> dict[str, Any]:
    """The `propose` part of a recipe for a grid of patches."""
    layout = {"patch_sizes": list(patch_sizes), "stride": stride, "max_side": max_side}
    return {"method": "grid", **layout, "max_regions": max_regions}


def bing_settings(max_regions: int | None, threshold: float | None) -> dict[str, Any]:
    """The `propose` part of a recipe for BING."""
    weights = digest_of(BING_WEIGHTS.read_bytes())
    return {"method": "bing", "max_regions": max_regions or 1000, "threshold": threshold, "weights": weights}


def segment_settings(max_regions: int | None, tokens: dict[str, Any]) -> dict[str, Any]:
    """The `propose` part of a recipe for segments. `tokens` are the backbone's settings."""
    weights = digest_of(SEGMENT_WEIGHTS.read_bytes())
    return {"method": "segments", "max_regions": max_regions or 100, "tokens": tokens, "weights": weights}
