"""Refuse stores that were not made for one another."""

from pathlib import Path
from typing import Any

from mmil.errors import InputError
from mmil.features.backbones.settings import SHORTCUTS
from mmil.stores.contents import Recipe, Source

_WHERE_FROM = ("backbone", "revision")  # weights are known by their digest, wherever they were loaded from
_AS_BEFORE = "as_before"  # true in a group of settings that changes no value, which older recipes may therefore lack


def identity(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide the values, without those that only say where weights were found."""
    return {
        name: identity(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name not in (*_WHERE_FROM, *SHORTCUTS, _AS_BEFORE)
    }


def _known_to(settings: dict[str, Any], other: Any) -> dict[str, Any]:
    """Without the settings that `other` predates, where they changed no value."""
    other = other if isinstance(other, dict) else {}
    return {
        name: _known_to(value, other.get(name)) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name in other or not (isinstance(value, dict) and value.get(_AS_BEFORE))
    }


def made_alike(source: Source, recipe: Recipe) -> bool:
    """Whether `require_made_alike` would accept it."""
    try:
        require_made_alike(source, recipe, source.path)
    except InputError:
        return False
    return True


def require_made_alike(source: Source, recipe: Recipe, other: Path, path: Path | None = None) -> None:
    """The stages behind `source` must be the first ones of `recipe`, the one in `other`, with the same settings."""
    ours, path = source.header.recipe, path or source.path
    for stage, theirs in zip(ours, recipe, strict=False):
        if stage != theirs:
            made = f"one was made by `mmil {stage}` where the other was by `mmil {theirs}`"
            raise InputError(f"{path} does not belong with {other}: {made}; make one again from the other")
        require_same_settings(stage, ours[stage], recipe[stage], path, other)


def require_same_settings(stage: str, ours: dict[str, Any], theirs: dict[str, Any], one: Path, other: Path) -> None:
    """Refuse the stores `one` and `other` if `stage` ran with different settings for them."""
    ours, theirs = identity(_known_to(ours, theirs)), identity(_known_to(theirs, ours))
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            detail = (
                "its training bags" if name == "inputs" else f"{name} ({ours.get(name)} against {theirs.get(name)})"
            )
            advice = "remake one from the other"
            if stage in ("propose", "extract"):
                advice += f", as by `mmil extract DATA --like {other}`"
            raise InputError(f"{one} does not belong with {other}: `mmil {stage}` differed in {detail}; {advice}")
