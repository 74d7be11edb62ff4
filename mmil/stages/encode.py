"""`mmil encode`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from mmil.regions.boxes import centres
from mmil.stages.belonging import require_made_alike
from mmil.stages.instances import instances_of
from mmil.stages.parameters import Help, Jobs, Out, stage
from mmil.stages.per_bag import write_store
from mmil.stages.sources import Derived
from mmil.stores.contents import Arrays, Header, Item, Source, digest_of_arrays
from mmil.stores.reading import Store


@stage
def encode(
    features: Annotated[Path, Help("A store of features.")],
    out: Out,
    *,
    codebook: Annotated[Path, Help("A codebook learnt on features of the same settings.")],
    levels: Annotated[int, Help("Levels of the spatial pyramid; 3 gives 1 + 4 + 16 cells.", least=1, most=5)] = 3,
    jobs: Jobs = None,
) -> Path:
    """Turn each bag into one vector: each code's largest response in each cell of a pyramid.

    Example: mmil encode features.h5 --codebook codebook.h5 -o encodings.h5
    """
    with Store(features, "features") as store, Store(codebook, "codebook") as codes:
        require_made_alike(store, codes.recipe, codebook)
        settings = {"levels": levels, "codebook": digest_of_arrays(codes.header.learnt)}
        return write_store(encoded(store, codes.header.then("encodings", "encode", settings)), out, [codebook], jobs)


def encoded(source: Source, header: Header) -> Source:
    """Encodings of features, by the codebook and settings in `header`."""
    from mmil.codebooks.codebook import Codebook
    from mmil.codebooks.pyramid import pyramid_max

    codebook, levels = Codebook.from_arrays(header.learnt), header.recipe["encode"]["levels"]

    def compute(item: Item) -> Arrays:
        features, boxes, image = instances_of(item, header.recipe)
        sizes = np.array([image.size for image in item.bag.images])
        return {"bags/encoding": pyramid_max(codebook.responses(features), centres(boxes) / sizes[image], levels)[None]}

    return Derived(source, replace(header, kind="encodings"), compute)
