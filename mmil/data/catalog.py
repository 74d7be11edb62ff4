"""What a data set holds: its classes, its bags with their labels, and each bag's images."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from mmil.compute.digests import digest_of
from mmil.errors import InputError, some


class TrueBox(NamedTuple):
    """An annotated object. It only scores, unless --true-boxes hands it to a fit."""

    label: str
    box: tuple[int, int, int, int]
    difficult: bool
    polygons: tuple[tuple[float, ...], ...] = ()  # its outline, if known: each is x, y, x, y, ... in pixels
    runs: tuple[int, ...] = ()  # or its mask: height, width, then lengths of runs down the columns, background first


class Image(NamedTuple):
    """An image file, with what the data set says about it."""

    path: str  # below the catalog's root
    captions: tuple[str, ...] = ()
    objects: tuple[TrueBox, ...] = ()
    digest: str = ""  # of the file, once it has been read
    size: tuple[int, int] = (0, 0)
    masks: tuple[str, ...] = ()  # files below the root whose marked pixels are its objects; only used for scoring
    appearance: bytes = b""  # a summary of its pixels, by which near-copies are found; empty in older stores
    coco_id: int | str | None = None  # in the user's own COCO file


class Bag(NamedTuple):
    """What carries a label: one image, several, or imported vectors. No split parts the bags of a group."""

    name: str
    images: tuple[Image, ...]
    group: str = ""
    split: str = ""  # the data set's own: "train", "test" or neither
    digest: str = ""
    place: int = -1  # in a shard: its index among all the bags
    corrected: str = ""  # what a table of corrections did to its label: "confirmed", "changed" or "added"
    likeness: int = 0  # of imported vectors, whatever their order and coords; 0 in older stores

    def digests(self) -> set[str]:
        """Bags that share any of these are copies, in whole or in part."""
        return {self.digest, *[image.digest for image in self.images]} if self.images else {self.digest}


class Skipped(NamedTuple):
    """A file that should have been part of `bag`, and why it is not."""

    name: str
    cause: str
    bag: str
    digest: str = ""


class Shard(NamedTuple):
    """Which shard a catalog is, and of what."""

    number: int
    of: int
    listing: str = ""  # the fingerprint of all the bags
    sample: str = ""  # a digest of a few of their images

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@dataclass
class Account:
    """How DATA was read. It is shown to the user and never stored, so that clutter makes no store stale."""

    layout: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # the header that was used for each role
    ignored_columns: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # images that a table names, but that are not there
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # files that are no data, by cause

    def pass_over(self, name: str, cause: str) -> None:
        self.passed_over.setdefault(cause, []).append(name)


@dataclass
class Catalog:
    """A data set's classes, bags and labels, without any pixels or features."""

    root: str
    classes: list[str]
    bags: list[Bag]
    labels: np.ndarray  # (bags, classes) int8: 1 present, -1 absent, 0 unknown
    negative_label: str = ""
    skipped: list[Skipped] = field(default_factory=list)
    shard: Shard | None = None
    category_ids: dict[str, int | str] = field(default_factory=dict)  # by class, in the user's own COCO file
    account: Account = field(default_factory=Account, compare=False)

    @property
    def names(self) -> list[str]:
        return [bag.name for bag in self.bags]

    @property
    def labelled(self) -> np.ndarray:
        return np.asarray(self.labels.any(axis=1))

    def take(self, indices: Sequence[int] | np.ndarray) -> Self:
        indices = np.asarray(indices, int)
        return replace(self, bags=[*map(self.bags.__getitem__, indices.tolist())], labels=self.labels[indices])

    def with_images(self, change: Callable[[Image], Image | None]) -> Self:
        """Change every image. One that becomes None is dropped, and so is a bag that loses all its images."""
        bags = [bag._replace(images=tuple(filter(None, map(change, bag.images)))) for bag in self.bags]
        return replace(self, bags=bags).take([i for i, bag in enumerate(bags) if bag.images or not self.bags[i].images])

    @property
    def paths(self) -> list[str]:
        return [image.path for bag in self.bags for image in bag.images]

    def with_negative_label(self, name: str | None, source: object) -> Self:
        """Turn the class `name` into the mark of bags that hold no class."""
        if name is None or name == self.negative_label:
            return self
        if name not in self.classes:
            raise InputError(f"{source}: --negative-label {name} is none of its labels ({some(self.classes, 8)})")
        column = self.classes.index(name)
        classes = [other for other in self.classes if other != name]
        if not classes:
            raise InputError(f"{source}: every label is {name}; add bags of at least one class")
        return replace(self, classes=classes, labels=np.delete(self.labels, column, axis=1), negative_label=name)

    def require_labels(self, source: object) -> None:
        if not self.labelled.any():
            advice = (
                "put the images in class folders, or give a table of paths and name its column: --columns label=..."
            )
            raise InputError(f"{source}: no bag has a label; {advice}")

    def same_as(self, other: Self) -> bool:
        names = [each.name for each in fields(self) if each.compare and each.name != "labels"]
        return np.array_equal(self.labels, other.labels) and all(getattr(self, n) == getattr(other, n) for n in names)

    def fingerprint(self) -> str:
        """Changes with anything that a fit could learn from, and not with where the files lie."""
        bags = [(bag.name, bag.digest, bag.group, bag.split) for bag in self.bags]
        return digest_of(json.dumps([self.classes, self.negative_label, bags]).encode() + self.labels.tobytes())


def digest_of_bag(image_digests: Sequence[str], other_input: str = "") -> str:
    """One digest for a bag's images and any other input. That of a lone image is its own."""
    digests = [*image_digests, other_input] if other_input else image_digests
    return digests[0] if len(digests) == 1 else digest_of(" ".join(digests).encode())


def label_matrix(present: Sequence[Collection[str]], classes: Iterable[str] = ()) -> tuple[list[str], np.ndarray]:
    """Sorted classes and their labels. A bag with any label lacks the other classes; one with none is unknown."""
    names = sorted({*classes}.union(*present))
    column = {name: i for i, name in enumerate(names)}
    counts = np.array([*map(len, present)], int)
    labels = np.repeat(-(counts > 0).astype(np.int8)[:, None], len(names), axis=1)
    labels[np.repeat(np.arange(len(present)), counts), [column[name] for held in present for name in held]] = 1
    return names, labels


def labels_of_objects(
    annotated: Sequence[Sequence[TrueBox] | None], classes: Iterable[str] = ()
) -> tuple[list[str], np.ndarray]:
    """The same from each image's objects. A class with only difficult ones is 0, and so is all where there is None."""
    names, labels = label_matrix([{thing.label for thing in objects or ()} for objects in annotated], classes)
    for row, objects in zip(labels, annotated, strict=True):
        if objects is not None and not objects:
            row[:] = -1
        for name in {t.label for t in objects or ()} - {t.label for t in objects or () if not t.difficult}:
            row[names.index(name)] = 0
    return names, labels


SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "tst", "holdout"), "test"),
}


def settle_validation(parts: Sequence[str], labels: np.ndarray) -> list[str]:
    """Validation bags train where there are labelled test bags, and are the test bags otherwise."""
    has_test = "test" in compress(parts, np.asarray(labels.any(axis=1)))
    return [("train" if has_test else "test") if part == "val" else part for part in parts]
