"""Which bags a stage trains on and which it scores, and the record of what a fit saw."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data import splits
from mmil.data.catalog import Catalog, settle_validation
from mmil.data.path_tables import PATH, split_of
from mmil.data.tables import Row, plain_name, read_table
from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.stores.contents import Header, Source, Stored
from mmil.stores.history import History


class SplitTable(NamedTuple):
    """The table that --split names, with the value of --columns."""

    path: Path
    columns: str | None = None


def parts_of(catalog: Catalog, store: Path, split: SplitTable | None, *histories: History) -> np.ndarray | None:
    """Each bag's part (train, test or blank) by the table, else an upstream fit, else the data set; else None."""
    if split:
        return _from_table(catalog, store, split)
    bags = catalog.bags
    candidates = [[history.split.get((bag.name, bag.digest), "") for bag in bags] for history in histories]
    return next((np.array(parts) for parts in (*candidates, [bag.split for bag in bags]) if any(parts)), None)


def _from_table(catalog: Catalog, store: Path, table: SplitTable) -> np.ndarray:
    rows: dict[str, list[Row]] = defaultdict(list)
    split = table.path
    for row in read_table(split, table.columns, {"name": ("name", "bag", *PATH), "split": ("split",)}):
        rows[plain_name(row.cells["name"])].append(row)
    listed = {name: split_of(name, its_rows) for name, its_rows in rows.items()}
    names = [plain_name(name) for name in catalog.names]
    absent = sorted(listed.keys() - {*names, *(plain_name(entry.bag) for entry in catalog.skipped)})
    if len(absent) == len(listed):
        raise InputError(f"{split}: names no bag of {store}, whose names are like {names[0]}, not {absent[0]}")
    if absent:
        log.warning(f"{split}: {count(len(absent), 'name')} not in {store} ({some(absent)})")
    return np.array(settle_validation([listed.get(name, "") for name in names], catalog.labels))


@dataclass
class Training:
    """The labelled training bags of a source, with the classes that they can teach."""

    source: Stored
    indices: np.ndarray
    catalog: Catalog
    history: History

    def header(self, kind: str, stage: str, settings: dict[str, Any]) -> Header:
        """The header of a fit on these bags. Its recipe changes with the bags and with the split."""
        inputs = digest_of(f"{self.catalog.fingerprint()} {sorted(self.history.split.items())}".encode())
        header = self.source.header.then(kind, stage, settings | {"bags": len(self.indices), "inputs": inputs})
        return replace(header, history=self.history)

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Each bag's fold in an inner split."""
        return splits.folds(self.catalog.labels, splits.units(self.catalog), count, np.random.default_rng(seed))

    @property
    def classes_only(self) -> Catalog:
        """The catalog of a codebook or model, which holds no bags."""
        return replace(self.catalog.take([]), root="", skipped=[], shard=None)


def training_bags(source: Stored, split: SplitTable | None) -> Training:
    source.catalog.require_whole(source.path)
    source.catalog.require_labels(source.path)
    indices, parts = bags_to_fit(source, split, source.catalog.labelled)
    return record_training(source, indices, _teachable(source.catalog.take(indices), source.path), parts)


def bags_to_fit(source: Stored, split: SplitTable | None, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Which of the `usable` bags train, and the split that says so."""
    parts = parts_of(source.catalog, source.path, split, source.header.history)
    indices = np.flatnonzero(usable if parts is None else usable & (parts == "train"))
    if not len(indices):
        raise InputError(f"{source.path}: no bag to train on; check the split")
    return indices, parts


def record_training(source: Stored, indices: np.ndarray, taken: Catalog, parts: np.ndarray | None) -> Training:
    upstream, bags = source.header.history, source.catalog.bags
    history = History(
        upstream.digests.union(*(bag.digests() for bag in taken.bags)),
        upstream.groups | {bag.group for bag in taken.bags if bag.group},
        {}
        if parts is None
        else {(bag.name, bag.digest): str(part) for bag, part in zip(bags, parts, strict=True) if part},
    )
    return Training(source, indices, taken, history)


def _teachable(catalog: Catalog, path: Path) -> Catalog:
    present, absent = (catalog.labels > 0).any(axis=0), (catalog.labels < 0).any(axis=0)
    classes = np.array(catalog.classes, object)
    if not (present & absent).any():
        found = f"only the class {some(classes[present].tolist())}" if present.any() else "no class"
        raise InputError(f"{path}: the training bags have {found}; add a second class, or bags with a --negative-label")
    if not (present & absent).all():
        lacking = some(classes[~(present & absent)].tolist())
        log.warning(f"{path}: leaving out {lacking}: a class needs training bags both with it and without it")
    return replace(catalog, classes=classes[present & absent].tolist(), labels=catalog.labels[:, present & absent])


def bags_to_score(
    source: Source, scorable: np.ndarray, history: History, split: SplitTable | None, include_seen: bool
) -> tuple[list[int], dict[str, Any]]:
    """Which of the `scorable` bags to score, given what a fit saw, and the counts that go with every result."""
    source.catalog.require_whole(source.path)
    bags = [source.identify(index) for index in range(len(scorable))]
    parts = parts_of(replace(source.catalog, bags=bags), source.path, split, history, source.header.history)
    tests = np.flatnonzero(scorable if parts is None else scorable & (parts == "test")).tolist()
    if not tests:
        raise InputError(
            f"{source.path}: no labelled test bag to score; give a --split that has some, or use `predict`"
        )
    unseen = [index for index in tests if not history.saw(bags[index])]
    if not unseen and not include_seen:
        raise InputError(
            f"{source.path}: the model was fitted on all {count(len(tests), 'bag')} to score, or their groups; "
            "hold some out with `mmil split` and fit again, or pass --include-seen"
        )
    chosen, seen = tests if include_seen else unseen, len(tests) - len(unseen)
    return chosen, {
        "bags": len(chosen),
        "seen": seen,
        "include_seen": include_seen,
        "skipped": len(source.catalog.skipped),
    }
