"""Which bags a stage trains on and which it scores, and the record of what a fit saw."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data import splits
from mmil.data.catalog import Bag, Catalog, settle_validation
from mmil.data.corrections import EDITS
from mmil.data.split_tables import read_split, read_stands_for
from mmil.data.tables import plain_name
from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.stores.contents import Header, Source, Stored
from mmil.stores.history import History


class SplitTable(NamedTuple):
    """The table that --split names, with the value of --columns."""

    path: Path
    columns: str | None = None


GivenSplit = SplitTable | np.ndarray | None  # an array has each bag's part, for a fit that is not stored


def parts_of(catalog: Catalog, store: Path, split: GivenSplit, *histories: History) -> np.ndarray | None:
    """Each bag's part (train, test or blank) by `split`, else an upstream fit, else the data set; else None."""
    if isinstance(split, np.ndarray):
        return split
    if split:
        return _with_added_labels(_from_table(catalog, store, split), catalog)
    bags = catalog.bags
    for known in (history.split for history in histories if history.split):
        if any(parts := [known.get((bag.name, bag.digest), "") for bag in bags]):
            return _with_added_labels(np.array(parts), catalog)
    return _with_added_labels(np.array(parts), catalog) if any(parts := [bag.split for bag in bags]) else None


def _with_added_labels(parts: np.ndarray, catalog: Catalog) -> np.ndarray:
    """Bags that only the corrections label, and no split lists, train, unless they are tied to a test bag."""
    added = np.array([bag.corrected == "added" for bag in catalog.bags], bool) & (parts == "")
    if not added.any():
        return parts
    unit = splits.units(catalog)
    return np.where(added & ~np.isin(unit, unit[catalog.labelled & (parts == "test")]), "train", parts)


def _from_table(catalog: Catalog, store: Path, table: SplitTable) -> np.ndarray:
    split, listed = table.path, read_split(table.path, table.columns)
    names = [plain_name(name) for name in catalog.names]
    absent = sorted(listed.keys() - {*names, *(plain_name(entry.bag) for entry in catalog.skipped)})
    if len(absent) == len(listed):
        raise InputError(f"{split}: names no bag of {store}, whose names are like {names[0]}, not {absent[0]}")
    if absent:
        log.warning(f"{split}: {count(len(absent), 'name')} not in {store} ({some(absent)})")
    return np.array(settle_validation([listed.get(name, "") for name in names], catalog.labels))


class GivenBox(NamedTuple):
    """A box that the user handed to a fit."""

    image: int  # within its bag
    column: int  # its class, in the training catalog
    box: tuple[int, int, int, int]  # within the full-size image
    rejected: bool  # it is no good box of that class, though it may hold part of an object
    difficult: bool  # a crowd, or an object that need not be found
    complete: bool  # its file marks every object of that class in the image; corrections may mark only some


@dataclass
class Training:
    """The labelled training bags of a source, with the classes that they can teach."""

    source: Stored
    indices: np.ndarray
    catalog: Catalog
    history: History
    boxes: dict[int, list[GivenBox]] = field(default_factory=dict)  # by a bag's place in `catalog`
    stands_for: np.ndarray | int = 1  # bags of the data set, for each one of a sample; thresholds suit that mix
    is_stored: bool = True  # a fit that is not needs no record of its bags

    def header(self, kind: str, stage: str, settings: dict[str, Any]) -> Header:
        """The header of a fit on these bags. Its recipe changes with the bags, the split and what the user gave."""
        split, appearances = sorted(self.history.split.items()), len(self.history.appearances)
        inputs = digest_of(f"{self.catalog.fingerprint()} {split} {appearances}".encode()) if self.is_stored else ""
        settings = settings | {"bags": len(self.indices), "inputs": inputs} | self._given()
        return replace(self.source.header.then(kind, stage, settings), history=self.history)

    def _given(self) -> dict[str, Any]:
        given: dict[str, Any] = {}
        if rows := self.history.corrections:
            given["corrections"] = {"rows": len(rows), "digest": digest_of(json.dumps(rows).encode())}
        if isinstance(self.stands_for, np.ndarray):
            given["sample"] = {"of": int(self.stands_for.sum()), "digest": digest_of(self.stands_for.tobytes())}
        if boxes := [(place, box) for place, its in self.boxes.items() for box in its]:
            rejected = sum(box.rejected for _, box in boxes)
            given["true_boxes"] = {
                "images": len({(place, box.image) for place, box in boxes}),
                "boxes": len(boxes) - rejected,
                "rejected": rejected,
                "digest": digest_of(json.dumps(boxes).encode()),
            }
        return given

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Each bag's fold in an inner split."""
        return splits.folds(self.catalog.labels, self._units, count, np.random.default_rng(seed))

    @cached_property
    def _units(self) -> np.ndarray:
        return splits.units(self.catalog)

    @property
    def classes_only(self) -> Catalog:
        """The catalog of a codebook or model, which holds no bags."""
        return replace(self.catalog.take([]), root="", skipped=[], shard=None)


def training_bags(source: Stored, split: GivenSplit) -> Training:
    """The labelled bags that train a classifier, or a refusal if they cannot."""
    source.catalog.require_labels(source.path)
    indices, parts = bags_to_fit(source, split, source.catalog.labelled)
    require_learnable(source.catalog, parts, source.path)
    taken = _with_teachable_classes(source.catalog.take(indices), source.path)
    if isinstance(split, np.ndarray):
        return Training(source, indices, taken, source.header.history, is_stored=False)
    training = record_training(source, indices, taken, parts)
    if isinstance(split, SplitTable) and (counts := read_stands_for(*split)):
        training.stands_for = np.array([counts.get(plain_name(name), 1) for name in taken.names])
    return training


def bags_to_fit(source: Stored, split: GivenSplit, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Which of the `usable` bags train, and the split that says so."""
    parts = parts_of(source.catalog, source.path, split, source.header.history)
    indices = np.flatnonzero(usable if parts is None else usable & (parts == "train"))
    if not len(indices):
        raise InputError(f"{source.path}: no bag to train on; check the split")
    return indices, parts


def record_training(source: Stored, indices: np.ndarray, taken: Catalog, parts: np.ndarray | None) -> Training:
    """The training bags, with a history to which they and the split have been added."""
    listed = () if parts is None else zip(source.catalog.bags, parts.tolist(), strict=True)
    split = {(bag.name, bag.digest): part for bag, part in listed if part}
    return Training(source, indices, taken, source.header.history.after(taken.bags, split))


def require_learnable(catalog: Catalog, parts: np.ndarray | None, path: Path) -> None:
    """Refuse training bags that cannot teach a class, and test bags that share none with them."""
    member, names = splits.named_strata(catalog)
    train = catalog.labelled if parts is None else catalog.labelled & (parts == "train")
    trained = member[train].any(axis=0)
    if not _teachable(catalog.labels[train]).any():
        found = f"only the class {some(names[trained].tolist())}" if trained.any() else "no class"
        if _teachable(catalog.labels).any():
            raise InputError(
                f"{path}: its split has {found} to train on, and a classifier needs two; draw another with "
                "--test-fraction, an option of `run` and `split`"
            )
        raise InputError(f"{path}: the training bags have {found}; add a second class, or bags with a --negative-label")
    if parts is not None and (tested := member[parts == "test"].any(axis=0)).any() and not (tested & trained).any():
        raise InputError(
            f"{path}: its test bags ({some(names[tested].tolist())}) share no class with its training bags "
            f"({some(names[trained].tolist())}); check the labels, or draw another split with --test-fraction"
        )


def _teachable(labels: np.ndarray) -> np.ndarray:
    """(C,) bool: the classes that some bags have and others lack."""
    return np.asarray((labels > 0).any(axis=0) & (labels < 0).any(axis=0))


def _with_teachable_classes(catalog: Catalog, path: Path) -> Catalog:
    classes, kept = np.array(catalog.classes, object), _teachable(catalog.labels)
    if not kept.all():
        lacking = some(classes[~kept].tolist())
        log.warning(f"{path}: leaving out {lacking}: a class needs training bags both with it and without it")
    return replace(catalog, classes=classes[kept].tolist(), labels=catalog.labels[:, kept])


def bags_to_test(scorable: np.ndarray, parts: np.ndarray | None, path: Path) -> list[int]:
    """Which of the `scorable` bags the split holds out: all, if there is no split."""
    tests: list[int] = np.flatnonzero(scorable if parts is None else scorable & (parts == "test")).tolist()
    if not tests:
        raise InputError(f"{path}: no labelled test bag to score; give a --split that has some, or use `predict`")
    return tests


def bags_to_score(
    source: Source, scorable: np.ndarray, history: History, split: GivenSplit, include_seen: bool
) -> tuple[list[int], dict[str, Any]]:
    """Which of the `scorable` bags to score, given what a fit saw, and the counts that go with every result.

    Near-copies among image files are known only once those are read: `without_seen` leaves them out then.
    """
    catalog = replace(source.catalog, bags=[source.identify(index) for index in range(len(scorable))])
    parts = parts_of(catalog, source.path, split, history, source.header.history)
    tests, near = bags_to_test(scorable, parts, source.path), history.saw_near_copies(catalog)
    counts = {
        "seen": 0,
        "include_seen": include_seen,
        "unlisted": 0 if parts is None else int((scorable & (parts == "")).sum()),
        "skipped": len(catalog.skipped),
    }
    edits = np.array([bag.corrected in EDITS for bag in catalog.bags])
    if edited := int((edits if parts is None else edits & (parts == "test")).sum()):  # withdrawn labels too
        counts["edited"] = edited
    return _leave_out(
        tests, {index for index in tests if near[index] or history.saw(catalog.bags[index])}, counts, source
    )


def without_seen(
    source: Source, read: dict[int, Bag], history: History, counts: dict[str, Any]
) -> tuple[list[int], dict[str, Any]]:
    """The result of `bags_to_score` again, now that its bags have been `read` and their appearances are known."""
    seen = set()
    if not any(image.appearance for index in read for image in source.catalog.bags[index].images):
        near = history.saw_near_copies(replace(source.catalog.take(list(read)), bags=list(read.values())))
        seen = {index for index in compress(read, near) if not history.saw(read[index])}
    return _leave_out(list(read), seen, counts, source)


def _leave_out(
    tests: list[int], seen: set[int], counts: dict[str, Any], source: Source
) -> tuple[list[int], dict[str, Any]]:
    chosen = [index for index in tests if counts["include_seen"] or index not in seen]
    counts = counts | {"bags": len(chosen), "seen": counts["seen"] + len(seen)}
    if not chosen:
        raise InputError(
            f"{source.path}: the model was fitted on all {count(counts['seen'], 'bag')} to score, or their groups "
            "or near-copies; hold some out with `mmil split` and fit again, or pass --include-seen"
        )
    return chosen, counts
