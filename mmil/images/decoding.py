"""The settings that say how an image's values become 8-bit pixels."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self


class Decoding(NamedTuple):
    """How images with more than 8 bits, three channels or one frame are read. A recipe records it."""

    value_range: tuple[float, float] | None = None  # the values shown as black and white; None: each image's own
    channels: tuple[int, ...] | None = None  # up to three, counted from 1; None: all
    stretch: bool = True  # False in recipes that record no decoding: 65535 is white, and only a first page is read
    frames: str | None = None  # what is taken of a stack: "first", "middle", "mean" or "max"; None: the first

    @classmethod
    def of(cls, recipe: Mapping[str, Mapping[str, Any]]) -> Self:
        """The decoding of the last stage in `recipe` that read images."""
        settings = recipe.get("extract", recipe.get("propose", {}))
        if "decoding" not in settings:
            return cls(stretch="extract" not in recipe)
        value_range, channels = settings["decoding"]["value_range"], settings["decoding"]["channels"]
        frames = settings["decoding"].get("frames", {}).get("taken")
        return cls(value_range and tuple(value_range), channels and tuple(channels), frames=frames)

    def settings(self, as_before: bool) -> dict[str, Any]:
        """As a recipe holds it. `as_before` says that the images decode as under a recipe that records nothing."""
        chosen = {"value_range": self.value_range, "channels": self.channels}
        settings = {name: list(value) if value else None for name, value in chosen.items()}
        frames = {"frames": {"taken": self.frames, "as_before": not self.joins_frames}} if self.frames else {}
        return {**settings, **frames, "as_before": as_before and not self.joins_frames}

    @property
    def joins_frames(self) -> bool:
        """Whether more than the first frame of a stack must be read."""
        return self.frames not in (None, "first")

    @property
    def is_chosen(self) -> bool:
        """Whether the user fixed a range or picked channels, which then holds for 8-bit images too."""
        return bool(self.value_range or self.channels)
