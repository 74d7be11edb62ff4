"""Which bags a run keeps the features of, if not all fit on the disk."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.data.corrections import is_corrections, read_corrections
from mmil.data.tables import plain_name, table_bytes
from mmil.data.truth import with_truth
from mmil.errors import InputError
from mmil.messages import count, log
from mmil.stores.outputs import claim_text


class Kept:
    """All the labelled bags if they hold at most `images`. Otherwise it is `sampled` from the training bags."""

    def __init__(self, catalog: Catalog, options: Mapping[str, Any], images: float) -> None:
        self._catalog, self._images, self._seed = catalog, images, options.get("seed", 0)
        self._corrected = _corrected(catalog, options.get("corrections"))
        self._boxed = _boxed(catalog, options.get("true_boxes"), options.get("columns"))
        self.sampled = len(catalog.take(np.flatnonzero(catalog.labelled | self._corrected)).paths) > images

    def stands_for(self, parts: np.ndarray) -> np.ndarray:
        """(B,): how many bags each one stands for, or 0 if it is not kept. `parts` is the split."""
        catalog = self._catalog
        if not self.sampled:
            return np.asarray(catalog.labelled | self._corrected, int)
        train, corrected = catalog.labelled & (parts == "train"), self._corrected & (parts != "test")
        counts = balanced_sample(catalog, train, corrected, self._boxed, self._images, self._seed)
        if np.count_nonzero(counts[train]) < 2 * (len(catalog.classes) + 1):
            raise InputError(f"--disk holds the features of only {count(int(self._images), 'image')}; allow more")
        return counts

    def write(self, parts: np.ndarray, out: Path) -> None:
        counts, train = self.stands_for(parts), self._catalog.labelled & (parts == "train")
        write_sample([(self._catalog.bags[i].name, str(parts[i]), int(counts[i])) for i in np.flatnonzero(counts)], out)
        what = f"all {count(int(np.count_nonzero(counts)), 'labelled bag')}"
        if self.sampled:
            among = count(int(train.sum()), "training bag")
            what = f"{np.count_nonzero(counts[train]):,} of the {among}, balanced by class"
        log.info(f"{out}: features are kept for {what}; the other bags are scored as they stream by")
        if lost := (self._boxed & train & (counts == 0)).sum():
            log.warning(f"{out}: has no room for {count(lost, 'bag')} of --true-boxes; a larger --disk would keep them")


def _boxed(catalog: Catalog, boxes: Path | None, columns: str | None) -> np.ndarray:
    """(B,) bool: the bags that --true-boxes has a box for."""
    if not boxes or is_corrections(boxes):
        return _corrected(catalog, boxes)
    return np.array(
        [any(image.objects for image in bag.images) for bag in with_truth(catalog, boxes, None, columns).bags]
    )


def _corrected(catalog: Catalog, table: Path | None) -> np.ndarray:
    """(B,) bool: the bags that a table of corrections names."""
    named = {plain_name(name) for row in (read_corrections(table) if table else ()) for name in (row.name, row.image)}
    names = ((bag.name, *(image.path for image in bag.images)) for bag in catalog.bags)
    return np.array([any(plain_name(name) in named for name in its) for its in names])


def write_sample(rows: Iterable[tuple[str, str, int]], out: Path) -> None:
    """Write bags' names, their parts and how many bags each stands for, for `extract --only` and for --split."""
    with claim_text(out, b"name,split", []) as (_, file):
        file.write(b"name,split,stands_for\n" + table_bytes(rows))


def balanced_sample(
    catalog: Catalog, wanted: np.ndarray, corrected: np.ndarray, boxed: np.ndarray, images: float, seed: int
) -> np.ndarray:
    """(B,): for each bag of a sample of at most `images`, how many of the `wanted` bags it stands for; else 0.

    The `corrected` bags come first, and then `boxed` ones up to half of the room. Then come `wanted` ones of each class
    in turn, the boxed first. Their order is by a hash of their names, so a larger budget or a few more images leave
    most of the sample as it is.
    """
    sizes = np.array([len(bag.images) for bag in catalog.bags])
    order = splits.drawing_order(catalog, np.arange(len(wanted)), np.random.default_rng([seed, 1]))
    order = np.concatenate([order[(wanted & its)[order]] for its in (boxed, ~boxed)])
    early = order[boxed[order] & (np.cumsum(sizes[order]) <= images / 2)]
    member = splits.strata(catalog.labels)
    turns = splits.in_turns(order[its] for its in member[order].T)
    taken = np.array([*dict.fromkeys(chain(np.flatnonzero(corrected).tolist(), early.tolist(), turns))], int)
    stands_for = np.zeros(len(wanted), int)
    stands_for[taken[np.cumsum(sizes[taken]) <= images]] = 1
    rarest = np.where(member, member[wanted].sum(axis=0), len(member) + 1).argmin(axis=1)
    for stratum in np.unique(rarest[wanted & (stands_for > 0)]):
        kept = np.flatnonzero((alike := wanted & (rarest == stratum)) & (stands_for > 0))
        stands_for[kept] = np.diff(np.arange(len(kept) + 1) * alike.sum() // len(kept))
    return stands_for
