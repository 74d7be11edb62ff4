"""Fit the MIL network to the bags of a source, and then what draws its boxes."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmil.compute.threads import in_order, single_threaded_libraries
from mmil.data.catalog import is_exclusive
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import has_tokens
from mmil.networks import settings
from mmil.stages.instances import token_grids
from mmil.stages.network_inputs import branch_kinds, network_inputs, without_mil
from mmil.stages.selection import Training
from mmil.stores.contents import Arrays, Source, stacked

if TYPE_CHECKING:
    from mmil.networks.network import Network

_SAMPLE_BAGS, _SAMPLE_VALUES = 200, 12_000_000
_BFLOAT16_FROM = 5e4  # values: below this float32 costs nothing
_EXTENT_BAGS = 60  # of each class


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


def train_network(training: Training, spec: dict[str, Any], resources: Resources) -> tuple[Arrays, np.ndarray]:
    """What was learnt, and the training bags' held-out logits."""
    import torch

    from mmil.compute.devices import choose_device, choose_precision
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
        network.learn_standardisation(_sample(features, len(labels), jobs))
        loop.centre(network.to(device), bags)
        curve = loop.train(network, bags, loop.Schedule(**spec["schedule"]), seed, jobs)
        learnt: Arrays = {}
        if spec["finetune"]:
            from mmil.stages.finetune import finetune

            kept.cache_clear()
            learnt, source, bags = finetune(network, bags, training, spec, resources)
        logits = loop.mix_experts(network, bags, jobs)
        kept.cache_clear()
        if has_tokens(source.header.recipe):
            learnt |= _extent(network, source, training.indices, labels, spec["exclusive"], jobs)
    return learnt | network.arrays() | {"network/held_out_error": np.array(curve)}, logits


def _sample(features: Callable[[int], Arrays], count: int, jobs: int | None) -> Arrays:
    """Rows of each branch, evenly from up to `_SAMPLE_BAGS` bags."""
    positions = range(0, count, -(-count // _SAMPLE_BAGS))

    def thinned(position: int) -> Arrays:
        return {
            name: rows[:: 1 + rows.size * len(positions) // _SAMPLE_VALUES].astype(np.float32)
            for name, rows in features(position).items()
        }

    return stacked(list(in_order(thinned, positions, jobs)))


def evidence_of(scores: np.ndarray, exclusive: bool) -> np.ndarray:
    """Instance scores (n, C) as evidence for each class. Under a softmax only their differences mean anything."""
    return scores - scores.mean(axis=1, keepdims=True) if exclusive else scores


def _extent(
    network: "Network", source: Source, indices: np.ndarray, labels: np.ndarray, exclusive: bool, jobs: int | None
) -> Arrays:
    from mmil.regions.extent import Extent

    sample = _sample(lambda i: {"tokens": source.read(indices[i]).rows["instances/features"]}, len(indices), jobs)[
        "tokens"
    ]
    extent = Extent.untrained(sample, labels.shape[1])

    def contrasts(position: int) -> tuple[np.ndarray, np.ndarray]:
        classes, grids = np.flatnonzero(labels[position] > 0), token_grids(source.read(indices[position]))
        evidence = np.array([evidence_of(network.instance_scores("regions", grid), exclusive) for grid in grids])
        best = evidence[:, :, classes].max(axis=1).argmax(axis=0)  # of a bag's images, only one need show a class
        out = np.empty((sample.shape[1], len(classes)), np.float32)
        for image in np.unique(best):
            out[:, best == image] = extent.contrasts(grids[image], evidence[image][:, classes[best == image]])
        return classes, out

    present = [np.flatnonzero(column > 0) for column in labels.T]
    chosen = np.unique(np.concatenate([bags[:: -(-len(bags) // _EXTENT_BAGS)] for bags in present]))
    extent.fit(sample, in_order(contrasts, chosen, jobs))
    return extent.arrays()
