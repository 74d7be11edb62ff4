"""What the network's branches take from a bag's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmil.features.backbones.settings import has_tokens
from mmil.sources.instances import Instances, instances_of
from mmil.stores.contents import Item, Recipe


def branch_kinds(recipe: Recipe) -> dict[str, str]:
    """The branches that stores of this recipe feed, each with its kind in `networks.settings`."""
    kinds = {}
    if has_tokens(recipe):
        kinds = {"regions": "regions" if "propose" in recipe else "tokens", "image": "whole image"}
    elif "extract" in recipe or "import" in recipe:
        kinds = {"regions": "regions" if "extract" in recipe else "imported"}
    return kinds | ({"keywords": "keywords"} if "crawl-keywords" in recipe else {})


def pools_vectors(recipe: Recipe, spec: Mapping[str, Any]) -> bool:
    """Whether the network takes imported vectors as they are, and nothing else."""
    return branch_kinds(recipe) == {"regions": "imported"} and spec["pooling"] != "none"


def network_inputs(item: Item, recipe: Recipe, instances: Instances | None = None) -> dict[str, np.ndarray]:
    """A caller that has the bag's `instances` passes them, so that its proposals are pooled once."""
    inputs = {}
    if "instances/features" in item.rows:
        inputs["regions"] = (instances or instances_of(item, recipe)).features
    if "images/vector" in item.rows:
        from mmil.compute.halves import widen

        inputs["image"] = np.hstack(summary(widen(item.rows["instances/features"]), widen(item.rows["images/vector"])))[
            None
        ]
    if "keywords/vector" in item.rows:
        scaled = item.rows["keywords/vector"] * item.rows["keywords/weight"][:, None]
        inputs["keywords"] = scaled if len(scaled) else np.zeros((1, scaled.shape[1]), np.float32)
    return inputs


def summary(tokens: Any, vectors: Any) -> list[Any]:
    """The whole image: its tokens' mean and deviation, and its own vector. Takes arrays or tensors."""
    mean = tokens.mean(0)
    return [mean, ((tokens * tokens).mean(0) - mean * mean).clip(1e-12) ** 0.5, vectors.mean(0)]


def without_mil(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Each set of instances as its mean."""
    return {name: values.mean(axis=0, keepdims=True, dtype=np.float32) for name, values in inputs.items()}
