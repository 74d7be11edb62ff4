"""A bag's encoding by a codebook."""

from collections.abc import Callable

import numpy as np

from mmil.compute.groups import from_group
from mmil.compute.ragged import by_bag
from mmil.data.catalog import Bag
from mmil.geometry.boxes import centres
from mmil.sources.instances import Instances
from mmil.stores.blocks import Block
from mmil.stores.contents import Header

Encoder = Callable[[Bag, Instances], tuple[np.ndarray, np.ndarray]]


def encoder(header: Header) -> Encoder:
    """By the codebook and settings in `header`: a bag's encoding (1, E), and its instances' responses."""
    from mmil.codebooks.codebook import Codebook
    from mmil.codebooks.pyramid import pyramid_max

    codebook, levels = from_group(Codebook, header.learnt, "codes"), header.recipe["encode"]["levels"]

    def apply(bag: Bag, instances: Instances) -> tuple[np.ndarray, np.ndarray]:
        responses = codebook.responses(instances.features)
        return pyramid_max(responses, _positions(bag, instances), levels)[None], responses

    return apply


def block_encoder(header: Header) -> Callable[[Block], Block] | None:
    """The same encodings for many bags at once, if they are imported and have no pyramid."""
    from mmil.codebooks.codebook import Codebook

    if "import" not in header.recipe or header.recipe["encode"]["levels"] > 1:
        return None
    codebook = from_group(Codebook, header.learnt, "codes")

    def apply(block: Block) -> Block:
        features, sizes = block.rows["instances/features"], block.sizes["instances"]
        encodings = by_bag(lambda stack: codebook.responses(stack).max(axis=1), features, sizes)
        return Block(block.bags, {"bags/encoding": encodings}, {})

    return apply


def _positions(bag: Bag, instances: Instances) -> np.ndarray:
    """Each instance's centre, as fractions of its image, or of all the boxes where there is no image."""
    if instances.boxes is None:
        return np.zeros((len(instances.features), 2))
    if bag.images:
        return centres(instances.boxes) / np.array([image.size for image in bag.images])[instances.image]
    low, high = instances.boxes[:, :2].min(axis=0), instances.boxes[:, 2:].max(axis=0)
    return (centres(instances.boxes) - low) / np.maximum(high - low, 1)
