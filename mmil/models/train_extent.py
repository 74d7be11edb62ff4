"""Learn, from a trained network's evidence on the training bags, what draws its boxes."""

import numpy as np

from mmil.compute.groups import as_group
from mmil.compute.threads import in_order
from mmil.messages import progress
from mmil.models.decisions import evidence_of
from mmil.networks.network import Network
from mmil.objects.extent import Extent
from mmil.sources.instances import thinned_rows, token_grids
from mmil.stores.contents import Arrays, Source

_BAGS = 60  # of each class


def train_extent(
    network: Network, source: Source, indices: np.ndarray, labels: np.ndarray, exclusive: bool, jobs: int | None
) -> Arrays:
    def tokens(position: int) -> Arrays:
        return {"tokens": source.read(indices[position]).rows["instances/features"]}

    sample = thinned_rows(tokens, len(indices), jobs)["tokens"]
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
    chosen = np.unique(np.concatenate([bags[:: -(-len(bags) // _BAGS)] for bags in present]))
    extent.fit(sample, progress(in_order(contrasts, chosen, jobs), len(chosen), "boxes", "bags"))
    return as_group(extent, "extent")
