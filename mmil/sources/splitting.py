"""Draw a split of a catalog, and write it as a table."""

from pathlib import Path

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.data.tables import table_bytes
from mmil.errors import InputError
from mmil.messages import count
from mmil.stores.outputs import claim_text

TEST_FRACTION = 0.2


def write_split(catalog: Catalog, train: np.ndarray, test: np.ndarray, out: Path, store: Path) -> None:
    rows = [(catalog.bags[i].name, "train" if train[i] else "test") for i in np.flatnonzero(train | test)]
    with claim_text(out, header := b"name,split\n", [store]) as (_, file):
        file.write(header + table_bytes(rows))


def draw_split(
    store: Path,
    catalog: Catalog,
    per_class: int | None,
    test_per_class: int | None,
    test_fraction: float | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Which bags train and which test."""
    if test_per_class and not per_class:
        raise InputError("--test-per-class needs --per-class")
    catalog.require_whole(store)
    labelled, unit = catalog.labelled, splits.units(catalog)
    catalog.require_labels(store)
    if per_class is None:
        test = splits.hold_out(catalog.labels, unit, test_fraction or TEST_FRACTION, rng) & labelled
        train = labelled & ~test
    else:
        member = splits.strata(catalog.labels)
        member = member if catalog.negative_label else member[:, :-1]
        for name, size in zip([*catalog.classes, catalog.negative_label], member.sum(axis=0), strict=False):
            if size < per_class + (test_per_class or 0):
                asked = f"--per-class {per_class}" + (
                    f" and --test-per-class {test_per_class}" if test_per_class else ""
                )
                raise InputError(f"{store}: class {name} has {count(size, 'bag')}, too few for {asked}")
        train = splits.take(member, unit, np.full(member.shape[1], per_class), rng) & labelled
        test = labelled & ~train
        if test_per_class:
            test &= splits.take(member & test[:, None], unit, np.full(member.shape[1], test_per_class), rng)
    if not (train.any() and test.any()):
        raise InputError(
            f"{store}: its {count(labelled.sum(), 'labelled bag')}, in {count(len(set(unit[labelled])), 'group')}, "
            f"leave none to {'test' if train.any() else 'train'} on; add images or ask for fewer"
        )
    return train, test
