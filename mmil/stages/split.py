"""`mmil split`"""

from pathlib import Path
from typing import Annotated, Unpack

import numpy as np

from mmil.messages import count, log
from mmil.options import Help, Out, Seed, stage
from mmil.sources.splitting import DrawingOptions, draw_split, shortfalls, write_split
from mmil.stores.reading import Store


@stage
def split(
    store: Annotated[Path, Help("Any store with labelled bags.")],
    out: Out,
    *,
    seed: Seed = 0,
    **options: Unpack[DrawingOptions],
) -> Path:
    """Divide the labelled bags into train and test, keeping groups, copies and near-copies together.

    Example: mmil split features.h5 --test-fraction 0.3 -o split.csv
    """
    with Store(store) as opened:
        catalog = opened.catalog
    train, test = draw_split(store, catalog, options, np.random.default_rng(seed))
    write_split(catalog, train, test, out, store)
    for shortfall in shortfalls(catalog, train, test, options.get("per_class"), options.get("test_per_class")):
        log.warning(f"{out}: {shortfall}")
    log.info(f"{out}: {count(train.sum(), 'training bag')} and {count(test.sum(), 'test bag')}")
    return out
