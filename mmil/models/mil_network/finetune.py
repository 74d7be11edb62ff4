"""Train a backbone's last blocks through the MIL layer, from the images."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group
from mmil.data.catalog import Image
from mmil.errors import InputError, UnreadableError
from mmil.features.backbones.extractor import BackboneExtractor
from mmil.geometry import tokens
from mmil.images.pictures import Picture
from mmil.models.mil_network.inputs import summary
from mmil.models.options import Resources
from mmil.networks import settings
from mmil.networks.network import Inputs, Network
from mmil.networks.training import Bags, Schedule, train
from mmil.sources.features import extracted
from mmil.sources.instances import pooled_boxes
from mmil.sources.pictures import unchanged_picture
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Source


def finetune(
    network: Network,
    frozen: Bags,
    training: Training,
    spec: dict[str, Any],
    resources: Resources,
    checkpoint: Checkpoint,
) -> tuple[Arrays, Source, Bags]:
    """The tuned weights, and the source and the bags as the tuned backbone sees them."""
    source, recipe = training.source, training.source.header.recipe
    extractor = BackboneExtractor(recipe["extract"], resources.hardware, {}, spec["finetune"])
    weights = extractor.backbone.trainable()
    if not weights:
        raise InputError(f"{extractor.backbone.name}: mmil finds no blocks in it to fine-tune")

    def inputs(position: int) -> Inputs:
        item = source.read(training.indices[position])
        pixels = [_picture(source, image).resized(*extractor.input(image.size)) for image in item.bag.images]
        grids, vectors = zip(*map(extractor.tokens, pixels), strict=True)
        regions = [grid.flatten(0, 1) for grid in grids]
        whole = torch.cat(summary(torch.cat(regions), torch.cat(vectors)))[None]
        for i, boxes in enumerate(pooled_boxes(item, recipe, windows=False) or ()):
            shares = tokens.box_weights(tokens.size_of(grids[i]), boxes, item.bag.images[i].size)
            regions[i] = torch.from_numpy(shares).to(regions[i].device) @ regions[i]
        features = {"regions": torch.cat(regions), "image": whole}
        if spec["pooling"] == "none":
            features["regions"] = features["regions"].mean(dim=0, keepdim=True)
        return network.standardised(features)

    bags = frozen._replace(inputs=inputs, values=np.full(len(frozen.fold), 2**40))  # a piece for each bag
    upstream = list(weights.values()), spec["backbone_rate"]
    train(network, bags, Schedule(**settings.FINETUNE), spec["seed"], resources.jobs, checkpoint, upstream)
    tuned = {name: weight.detach().cpu().numpy() for name, weight in weights.items()}
    return as_group(tuned, "backbone"), extracted(source, recipe, resources.hardware, tuned), bags


def _picture(source: Source, image: Image) -> Picture:
    path = Path(source.catalog.root, image.path)
    try:
        return unchanged_picture(path, image.digest, source.header.recipe)
    except UnreadableError as error:
        raise InputError(f"{path}: {error}; --finetune needs the images, so put them back or extract again") from error
