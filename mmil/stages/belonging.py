"""Refuse stores that were not made for one another."""

from pathlib import Path

from mmil.errors import InputError
from mmil.stores.contents import Recipe, Source


def require_made_alike(source: Source, recipe: Recipe, other: Path) -> None:
    """Every stage behind `source` must have run with the settings that `recipe`, the one in `other`, has for it."""
    for stage, settings in source.header.recipe.items():
        if stage not in recipe:
            raise InputError(f"{source.path} does not belong with {other}, which was made without `mmil {stage}`")
        for name in {**settings, **recipe[stage]}:
            ours, theirs = settings.get(name), recipe[stage].get(name)
            if ours != theirs:
                detail = "its training bags" if name == "inputs" else f"{name}: {ours} against {theirs}"
                raise InputError(
                    f"{source.path} does not belong with {other}: `mmil {stage}` differed in {detail}; "
                    "make one again from the other"
                )
