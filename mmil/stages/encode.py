"""`mmil encode`"""

from pathlib import Path
from typing import Annotated

from mmil.engine.per_bag import write_store
from mmil.engine.sharding import sharded
from mmil.errors import InputError
from mmil.options import Help, Jobs, Out, ShardOption, stage
from mmil.sources.column_order import in_column_order
from mmil.sources.derived import Derived
from mmil.sources.encodings import block_encoder, encoder
from mmil.sources.instances import instances_of
from mmil.stores.compatibility import require_made_alike
from mmil.stores.contents import Arrays, Item, digest_of_arrays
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
    shard: ShardOption = None,
    jobs: Jobs = None,
) -> Path:
    """Turn each bag into one vector: each code's largest response in each cell of a pyramid.

    Example: mmil encode features.h5 --codebook codebook.h5 -o encodings.h5
    """
    with Store(features, "features", shard_ok=True) as store, Store(codebook, "codebook") as codes:
        source = in_column_order(store, codes.recipe)
        require_made_alike(source, codes.recipe, codebook)
        if levels and levels > 1 and store.catalog.bags and "instances/boxes" not in store.shapes():
            raise InputError(f"{features}: its instances have no boxes, so there is no pyramid; leave --levels out")
        levels = levels or (1 if "import" in store.recipe else 3)
        settings = {"levels": levels, "codebook": digest_of_arrays(codes.header.learnt)}
        header = codes.header.then("encodings", "encode", settings)
        apply = encoder(header)

        def compute(item: Item) -> Arrays:
            return {"bags/encoding": apply(item.bag, instances_of(item, header.recipe, windows=True))[0]}

        encodings = Derived(sharded(source, shard), header, compute, compute_block=block_encoder(header))
        return write_store(encodings, out, [codebook], jobs)
