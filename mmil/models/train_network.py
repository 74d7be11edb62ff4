"""Fit the MIL network to the bags of a source."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.threads import single_threaded_libraries
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import has_tokens
from mmil.metrics.labels import is_exclusive
from mmil.models.network_inputs import branch_kinds, network_inputs, without_mil
from mmil.networks import settings
from mmil.sources.instances import thinned_rows
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Source

_BFLOAT16_FROM = 5e4  # values: below this float32 costs nothing


class Resources(NamedTuple):
    hardware: Hardware
    memory: float
    jobs: int | None


class Shape(NamedTuple):
    """The options that shape a network. None leaves one to `networks.settings`."""

    pooling: str | None = None
    hidden: int | None = None
    attention: int = settings.ATTENTION
    epochs: int | None = None
    learning_rate: float | None = None
    finetune: int = 0


def network_settings(training: Training, shape: Shape, seed: int) -> dict[str, Any]:
    recipe = training.source.header.recipe
    pooling = shape.pooling or ("attention" if "import" in recipe else "log")
    first = network_inputs(training.source.read(training.indices[0]), recipe)
    branches = {
        name: settings.branch(kind, first[name].shape[1], pooling, shape.hidden, shape.attention)
        for name, kind in branch_kinds(recipe).items()
    }
    values = int(_values(training, branches).sum())
    folds, members = settings.folds_and_members(len(training.catalog.classes), values)
    members = 1 if shape.finetune else min(members, int(training.folds(folds, seed).max()) + 1)
    schedule = settings.schedule(len(training.indices), values, "import" in recipe, shape.epochs, shape.learning_rate)
    spec = {"model": "network", "pooling": pooling, "branches": branches, "folds": folds, "members": members}
    return spec | {
        "schedule": schedule,
        "finetune": shape.finetune,
        "seed": seed,
        "exclusive": is_exclusive(training.catalog.labels),
    }


def _values(training: Training, branches: dict[str, Any]) -> np.ndarray:
    """About how many numbers each bag gives the network."""
    offsets = training.source.offsets
    counts = np.maximum(1, np.diff(offsets.get("regions", offsets["instances"]))[training.indices])
    return counts * next(iter(branches.values()))["dimension"]


def train_network(
    training: Training, spec: dict[str, Any], resources: Resources, checkpoint: Checkpoint
) -> tuple[Arrays, np.ndarray]:
    """What was learnt, and the training bags' held-out logits."""
    import torch

    from mmil.compute.devices import choose_device, choose_precision
    from mmil.models.train_extent import train_extent
    from mmil.networks import training as loop
    from mmil.networks.network import Inputs, Network

    source: Source = training.source
    labels, seed, jobs = training.catalog.labels, spec["seed"], resources.jobs
    device, values = choose_device(resources.hardware.device), _values(training, spec["branches"])
    dtype = choose_precision(resources.hardware.precision, device) if values.sum() > _BFLOAT16_FROM else torch.float32

    def features(position: int) -> Arrays:
        inputs = network_inputs(training.source.read(training.indices[position]), source.header.recipe)
        inputs = {name: inputs[name] for name in spec["branches"]}
        return without_mil(inputs) if spec["pooling"] == "none" else inputs

    def standardised(position: int) -> Inputs:
        return network.standardised(features(position), dtype)

    # As many bags as fit stay in memory; the rest are read again in each epoch.
    kept, fits = cache(standardised), np.cumsum(values) * dtype.itemsize <= resources.memory * 2**30
    fold = training.folds(spec["folds"], seed)
    bags = loop.Bags(lambda i: kept(i) if fits[i] else standardised(i), values, labels, spec["exclusive"], fold)
    with single_threaded_libraries():
        torch.set_num_threads(1)
        network = Network(spec, labels.shape[1], seed)
        network.learn_standardisation(thinned_rows(features, len(labels), jobs))
        loop.centre(network.to(device), bags)
        curve = loop.train(network, bags, loop.Schedule(**spec["schedule"]), seed, jobs, checkpoint)
        learnt: Arrays = {}
        if spec["finetune"]:
            from mmil.models.finetune import finetune

            kept.cache_clear()
            learnt, source, bags = finetune(network, bags, training, spec, resources, checkpoint)
        logits = loop.mix_experts(network, bags, jobs)
        kept.cache_clear()
        if has_tokens(source.header.recipe):
            learnt |= train_extent(network, source, training.indices, labels, spec["exclusive"], jobs)
    return learnt | network.arrays() | {"network/held_out_error": np.array(curve)}, logits
