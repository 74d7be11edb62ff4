"""Fit the MIL network to the bags of a source."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_order
from mmil.features.backbones.settings import has_tokens
from mmil.metrics.labels import is_exclusive
from mmil.models.decisions import negative_column, with_negative_column
from mmil.models.mil_network.inputs import branch_kinds, network_inputs, pools_vectors, without_mil
from mmil.models.options import ModelOptions, Resources
from mmil.networks import settings
from mmil.sources.instances import instance_counts
from mmil.sources.sampling import Sampler
from mmil.sources.selection import Training
from mmil.stores.blocks import block_of, in_runs
from mmil.stores.contents import Arrays, Item, Source

_BFLOAT16_FROM = 5e4  # values: below this float32 costs nothing
_SAMPLE_VALUES, _SAMPLE_BAGS = 12_000_000, 200  # from which the inputs' means and deviations are learnt


def pooling_of(options: Mapping[str, Any], imported: bool) -> str:
    """The MIL layer that the options name, or the default for such bags."""
    return str(options.get("pooling") or ("attention" if imported else "log"))


def network_settings(training: Training, options: ModelOptions, seed: int) -> dict[str, Any]:
    """The network's shape and schedule for these bags. An option that is not given is left to `networks.settings`."""
    recipe = training.source.header.recipe
    pooling, attention = pooling_of(options, "import" in recipe), options.get("attention") or settings.ATTENTION
    blocks = (options.get("blocks") or settings.BLOCKS) if options.get("finetune") else 0
    first = network_inputs(training.source.read(training.indices[0]), recipe)
    branches = {
        name: settings.branch(kind, first[name].shape[1], pooling, options.get("hidden"), attention)
        for name, kind in branch_kinds(recipe).items()
    }
    negative = negative_column(training.catalog)
    labels = with_negative_column(training.catalog.labels, negative)
    values = int(_values(training, branches).sum())
    folds, members = settings.folds_and_members(labels.shape[1], values)
    members = 1 if blocks else min(members, int(training.folds(folds, seed).max()) + 1)
    schedule = settings.schedule(
        len(training.indices), values, "import" in recipe, options.get("epochs"), options.get("learning_rate")
    )
    spec = {"pooling": pooling, "branches": branches, "folds": folds, "members": members}
    return spec | {
        "schedule": schedule,
        "finetune": blocks,
        "seed": seed,
        "exclusive": is_exclusive(labels),
        "negative_class": negative,
        "objects": not options.get("labels_only"),
    }


def _values(training: Training, branches: dict[str, Any]) -> np.ndarray:
    """About how many numbers each bag gives the network."""
    counts = np.maximum(1, instance_counts(training.source, training.indices))
    return counts * next(iter(branches.values()))["dimension"]


def train_network(
    training: Training, spec: dict[str, Any], resources: Resources, checkpoint: Checkpoint
) -> tuple[Arrays, np.ndarray]:
    """What was learnt, and the training bags' held-out logits."""
    import torch

    from mmil.compute.devices import choose_device, choose_precision
    from mmil.models.examples import Examples
    from mmil.networks import training as loop
    from mmil.networks.chunks import LARGE_BAG
    from mmil.networks.network import FOCUS, Inputs, Network

    source: Source = training.source
    negative, seed, jobs = spec["negative_class"], spec["seed"], resources.jobs
    labels = with_negative_column(training.catalog.labels, negative)
    device, values = choose_device(resources.hardware.device), _values(training, spec["branches"])
    dtype = choose_precision(resources.hardware.precision, device) if values.sum() > _BFLOAT16_FROM else torch.float32

    def features(item: Item) -> Arrays:
        inputs = network_inputs(item, training.source.header.recipe)
        inputs = {name: inputs[name] for name in spec["branches"]}
        return without_mil(inputs) if spec["pooling"] == "none" else inputs

    def standardised(position: int) -> Inputs:
        given = features(training.source.read(training.indices[position]))
        if plain and len(large := given["regions"]) > LARGE_BAG:
            return {"regions": network.branches["regions"].standardised_in_place(torch.as_tensor(large), dtype)}
        return network.standardised(given, dtype)

    def inputs(position: int) -> Inputs:
        if position in kept:
            return kept[position]
        return kept.setdefault(position, standardised(position)) if fits[position] else standardised(position)

    def keep_small_bags() -> None:
        """Read them by blocks, as that is quicker."""
        for run in in_runs(training.source, training.indices[fits]):
            if block := block_of(training.source, run):
                whole = network.standardised({"regions": block.rows["instances/features"]}, dtype)["regions"]
                each = ({"regions": own} for own in whole.split(block.sizes["instances"].tolist()))
                kept.update(zip(np.searchsorted(training.indices, run).tolist(), each, strict=True))

    kept, plain = dict[int, Inputs](), pools_vectors(source.header.recipe, spec)
    fold = training.folds(spec["folds"], seed)
    bags = loop.Bags(inputs, values, labels, spec["exclusive"], fold)
    dimension = next(iter(spec["branches"].values()))["dimension"]
    sampler = Sampler(source, training.indices, features, values // dimension, seed)
    with single_threaded_libraries():
        network = Network(spec, labels.shape[1], seed)
        # As many bags as fit beside the largest stay in memory; the rest are read again in each epoch.
        held = values + (network.focus.weight.numel() if network.focus else 0)
        fits = np.cumsum(held) * dtype.itemsize + 4 * values.max() <= resources.memory * 2**30
        network.learn_standardisation(sampler.sample(_SAMPLE_VALUES // dimension, _SAMPLE_BAGS, jobs))
        examples = None
        if spec["branches"].get("regions", {}).get("whitened"):
            examples = Examples(training, source, labels, fold, network.members, seed, resources, negative)
            weights = np.stack([each.members for each in examples.prototypes], axis=1)
            network.start_from(examples.mean, examples.scale, examples.whitening, weights)
        network.to(device)
        if network.focus:
            some = in_order(standardised, range(0, len(fold), -(-len(fold) // _SAMPLE_BAGS)), jobs)
            network.focus.learn_standardisation(each[FOCUS] for each in some)
        if plain:
            keep_small_bags()
        loop.centre(network, bags)
        curve = loop.train(network, bags, loop.Schedule(**spec["schedule"]), seed, jobs, checkpoint)
        learnt: Arrays = {}
        if spec["finetune"]:
            from mmil.models.mil_network.finetune import finetune

            kept.clear()
            examples = None  # they are of the frozen backbone's tokens
            learnt, source, bags = finetune(network, bags, training, spec, resources, checkpoint)
        logits = loop.mix_experts(network, bags, jobs)
        kept.clear()
        if spec["objects"] and has_tokens(source.header.recipe):
            examples = examples or Examples(training, source, labels, fold, network.members, seed, resources, negative)
            learnt |= as_group(examples.extent([c for c in range(labels.shape[1]) if c != negative]), "extent")
        return learnt | as_group(network.cpu().state_dict() | {"held_out_error": curve}, "network"), logits
