"""`mmil encode`"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np

from mmil.data.catalog import Bag
from mmil.errors import InputError
from mmil.regions.boxes import centres
from mmil.stages.belonging import require_made_alike
from mmil.stages.instances import Instances, instances_of
from mmil.stages.parameters import Help, Jobs, Out, Shard, stage
from mmil.stages.per_bag import write_store
from mmil.stages.sharding import sharded
from mmil.stages.sources import Derived
from mmil.stores.contents import Arrays, Header, Item, digest_of_arrays
from mmil.stores.reading import Store


@stage
def encode(
    features: Annotated[Path, Help("A store of features.")],
    out: Out,
    *,
    codebook: Annotated[Path, Help("A codebook learnt on features of the same settings.")],
    levels: Annotated[
        int | None, Help("Levels of the pyramid. Default: 3 (1 + 4 + 16 cells); 1 for imported bags.", least=1, most=5)
    ] = None,
    shard: Shard = None,
    jobs: Jobs = None,
) -> Path:
    """Turn each bag into one vector: each code's largest response in each cell of a pyramid.

    Example: mmil encode features.h5 --codebook codebook.h5 -o encodings.h5
    """
    with Store(features, "features") as store, Store(codebook, "codebook") as codes:
        codes.catalog.require_whole(codebook)
        require_made_alike(store, codes.recipe, codebook)
        if levels and levels > 1 and store.catalog.bags and "instances/boxes" not in store.shapes():
            raise InputError(f"{features}: its instances have no boxes, so there is no pyramid; leave --levels out")
        levels = levels or (1 if "import" in store.recipe else 3)
        settings = {"levels": levels, "codebook": digest_of_arrays(codes.header.learnt)}
        header = codes.header.then("encodings", "encode", settings)
        apply = encoder(header)

        def compute(item: Item) -> Arrays:
            return {"bags/encoding": apply(item.bag, instances_of(item, header.recipe, windows=True))[0]}

        return write_store(Derived(sharded(store, shard), header, compute), out, [codebook], jobs)


def encoder(header: Header) -> Callable[[Bag, Instances], tuple[np.ndarray, np.ndarray]]:
    """By the codebook and settings in `header`: a bag's encoding (1, E), and its instances' responses."""
    from mmil.codebooks.codebook import Codebook
    from mmil.codebooks.pyramid import pyramid_max

    codebook, levels = Codebook.from_arrays(header.learnt), header.recipe["encode"]["levels"]

    def apply(bag: Bag, instances: Instances) -> tuple[np.ndarray, np.ndarray]:
        responses = codebook.responses(instances.features)
        return pyramid_max(responses, _positions(bag, instances), levels)[None], responses

    return apply


def _positions(bag: Bag, instances: Instances) -> np.ndarray:
    """Each instance's centre, as fractions of its image, or of all the boxes where there is no image."""
    if instances.boxes is None:
        return np.zeros((len(instances.features), 2))
    if bag.images:
        return centres(instances.boxes) / np.array([image.size for image in bag.images])[instances.image]
    low, high = instances.boxes[:, :2].min(axis=0), instances.boxes[:, 2:].max(axis=0)
    return (centres(instances.boxes) - low) / np.maximum(high - low, 1)
