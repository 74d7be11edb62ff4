"""Refuse stores that were not made for one another."""

from pathlib import Path
from typing import Any

from mmil.errors import InputError
from mmil.stores.contents import Recipe, Source

_WHERE_FROM = ("backbone", "revision")  # weights are known by their digest, wherever they were loaded from


def identity(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: identity(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name not in _WHERE_FROM
    }


def made_alike(source: Source, recipe: Recipe) -> bool:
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
    ours, theirs = identity(ours), identity(theirs)
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            detail = (
                "its training bags" if name == "inputs" else f"{name} ({ours.get(name)} against {theirs.get(name)})"
            )
            raise InputError(
                f"{one} does not belong with {other}: `mmil {stage}` differed in {detail}; remake one from the other"
            )
