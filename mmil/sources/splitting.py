"""Draw a split of a catalog, check it, and write it as a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.data.tables import table_bytes
from mmil.errors import InputError, some
from mmil.messages import count
from mmil.options import Help, PerClass, TestPerClass
from mmil.sources.selection import SplitTable, bags_to_test, parts_of, require_learnable
from mmil.stores.outputs import claim_text

TEST_FRACTION = 0.2


class DrawingOptions(TypedDict, total=False):
    """The options that draw a split."""

    per_class: PerClass
    test_per_class: TestPerClass
    test_fraction: Annotated[
        float | None, Help(f"Share of each class that tests. Default: {TEST_FRACTION}.", above=0, below=1)
    ]


def write_split(catalog: Catalog, train: np.ndarray, test: np.ndarray, out: Path, store: Path) -> None:
    """Write the table that --split reads. `store` is the input, which `out` may not be."""
    rows = [(catalog.bags[i].name, "train" if train[i] else "test") for i in np.flatnonzero(train | test)]
    with claim_text(out, header := b"name,split\n", [store]) as (_, file):
        file.write(header + table_bytes(rows))


def draw_split(
    store: Path,
    catalog: Catalog,
    options: DrawingOptions,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Which bags train and which test. Adding a few bags to the catalog moves at most a few others."""
    per_class, test_per_class = options.get("per_class"), options.get("test_per_class")
    test_fraction = options.get("test_fraction")
    if per_class and test_fraction:
        raise InputError("give --per-class or --test-fraction, not both")
    if test_per_class and not per_class:
        raise InputError("--test-per-class needs --per-class")
    catalog.require_labels(store)
    labelled, unit = catalog.labelled, splits.units(catalog, warn=True)
    order = splits.drawing_order(catalog, unit, rng)
    if per_class is None:
        test = splits.hold_out(catalog.labels, unit, test_fraction or TEST_FRACTION, order) & labelled
        train = labelled & ~test
    else:
        member, names = splits.named_strata(catalog)
        member = member if catalog.negative_label else member[:, :-1]
        for name, size in zip(names, member.sum(axis=0), strict=False):
            if size < per_class + (test_per_class or 0):
                asked = f"--per-class {per_class}" + (
                    f" and --test-per-class {test_per_class}" if test_per_class else ""
                )
                raise InputError(f"{store}: class {name} has {count(size, 'bag')}, too few for {asked}")
        train = splits.take(member, unit, np.full(member.shape[1], per_class), order) & labelled
        test = labelled & ~train
        if test_per_class:
            test &= splits.take(member & test[:, None], unit, np.full(member.shape[1], test_per_class), order)
    _require_both_sides(store, catalog, unit, train, test)
    return train, test


def _require_both_sides(store: Path, catalog: Catalog, unit: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
    """A rare class may go untested, but a test of fewer than two classes would tell nothing."""
    advice = "add images or ask for fewer"
    if any(bag.group for bag in catalog.bags):
        advice += ", or pass --columns group=none with the data if its groups need not stay together"
    elif len(set(unit)) < len(unit) / 2:
        advice = "copies, and the frames of one video, count as one group, so add other images"

    def size(bags: np.ndarray) -> str:
        return f"{count(bags.sum(), 'labelled bag')}, in {count(len(set(unit[bags])), 'group')}"

    if not (train.any() and test.any()):
        side = "test" if train.any() else "train"
        raise InputError(f"{store}: its {size(catalog.labelled)}, leave none to {side} on; {advice}")
    member, names = splits.named_strata(catalog)
    on_both = member[train].any(axis=0) & member[test].any(axis=0)
    if on_both.sum() < 2 <= member.any(axis=0).sum():
        lacking = np.argmax(member.any(axis=0) & ~on_both)
        raise InputError(
            f"{store}: class {names[lacking]} has {size(member[:, lacking])}, too few to both train and test; {advice}"
        )


def shortfalls(
    catalog: Catalog, train: np.ndarray, test: np.ndarray, per_class: int | None, test_per_class: int | None
) -> Iterator[str]:
    """Where a drawn split is not what was asked for, in words."""
    member, names = splits.named_strata(catalog)
    is_class = member.any(axis=0) & np.append(np.ones(len(catalog.classes), bool), bool(catalog.negative_label))
    for side, bags, option, asked in (
        ("training", train, "--per-class", per_class),
        ("test", test, "--test-per-class", test_per_class),
    ):
        sizes = member[bags].sum(axis=0)
        if (empty := is_class & (sizes == 0)).any():
            yield f"no {side} bag of {some(names[empty].tolist())}: too few bags or groups for both sides"
        if asked and (off := np.flatnonzero(is_class & (sizes > 0) & (sizes != asked))).size:
            found = some([f"{names[c]} has {sizes[c]}" for c in off])
            yield f"{option} {asked} is met as nearly as groups, near-copies and shared labels allow: {found}"


def foreseen_split(
    catalog: Catalog, data: Path, table: SplitTable | None, options: DrawingOptions, seed: int = 0
) -> tuple[np.ndarray, bool]:
    """Each bag's part, as names, labels and groups alone foretell it, and whether that split must be drawn.

    None is drawn if `table` gives one, nor if the data set has its own and no option asks for another. Whatever
    splitting, training or scoring would refuse is refused now.
    """
    asked = any(options.get(name) for name in DrawingOptions.__annotations__)
    if table and asked:
        raise InputError("give --split or the options that draw one, not both")
    catalog.require_labels(data)
    require_learnable(catalog, None, data)
    parts = parts_of(catalog, data, table)
    draws = not table and (asked or parts is None or not (catalog.labelled & (parts == "test")).any())
    if draws:
        train, test = draw_split(data, catalog, options, np.random.default_rng(seed))
        parts = np.select([train, test], ["train", "test"], "")
    require_learnable(catalog, parts, data)
    trained = {catalog.bags[index].group for index in np.flatnonzero(catalog.labelled & (parts == "train"))} - {""}
    if all(catalog.bags[index].group in trained for index in bags_to_test(catalog.labelled, parts, data)):
        raise InputError(
            f"{data}: every test bag shares its group with a training bag; draw another split with --test-fraction, "
            "or pass --columns group=none if its groups need not stay together"
        )
    assert parts is not None
    return parts, draws
