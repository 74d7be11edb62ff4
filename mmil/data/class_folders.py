"""Folders of images whose names give the classes, the split, both or neither."""

import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mmil.data.catalog import SPLIT_NAMES, Account, Bag, Catalog, Image, label_matrix, settle_validation
from mmil.data.conflicts import settle_copies
from mmil.data.folders import Exclusion, list_images, words_of
from mmil.data.headers import GROUP_FOLDER
from mmil.data.masks import PHOTO_WORDS, find_masks
from mmil.errors import InputError, some

_WRAPPER_WORDS = PHOTO_WORDS | {"data", "dataset", "datasets", "set", "split"}
_UNLABELLED = re.compile(
    r"(un|no[ _-]?|not[ _-]?)label+e?d?s?|.*predict(ions?)?|(.*[ _-])?pred|inference", re.IGNORECASE
)
_PART = re.compile(r"(fold|split|batch|part)[ _-]?\d+", re.IGNORECASE)
_RESULTS = re.compile("results|outputs?", re.IGNORECASE)
_MOST_WRAPPERS, _MOST_PARTS = 8, 4

Folder = tuple[str, ...]


class FolderMeaning(NamedTuple):
    """A file's class and its part of the split. Either may be blank."""

    label: str = ""
    split: str = ""


def read_class_folders(root: Path, exclusion: Exclusion, class_level: int | None, grouped: bool) -> Catalog:
    """Class folders, perhaps below or above train/, val/ and test/; or images with no labels.

    If `grouped`, a folder such as patient_07/ that is no class is its images' group.
    """
    paths, skipped = list_images(root, account := Account())
    skipped = [entry for entry in skipped if not exclusion.leaves_out(entry.name, account)]
    paths, masks = find_masks(root, [path for path in paths if not exclusion.leaves_out(path, account)], account)
    if not paths:
        advice = f"{skipped[0].name}: {skipped[0].cause}" if skipped else "give one with a folder of images a class"
        raise InputError(f"{root}: no images in this folder; {advice}")
    top = paths[0].partition("/")[0] + "/"
    beside_masks = any(not mask.startswith(top) for each in masks.values() for mask in each)
    if beside_masks and not class_level and all(path.startswith(top) for path in paths):  # as scans/ is beside masks/
        places = places_of(root / top, [path.removeprefix(top) for path in paths], None)
    else:
        places = places_of(root, paths, class_level)
    classes, labels = label_matrix([[place.label] if place.label else [] for place in places])
    splits = settle_validation([place.split for place in places], labels)
    bags = [
        Bag(
            path,
            (Image(path, masks=masks.get(path, ())),),
            _group(path.rpartition("/")[0], place.label) * grouped,
            split,
        )
        for path, place, split in zip(paths, places, splits, strict=True)
    ]
    account.layout = "class folders" if classes else "a folder of unlabelled images"
    return settle_copies(Catalog(str(root.resolve()), classes, bags, labels, skipped=skipped, account=account))


@lru_cache(maxsize=64)
def _group(folder: str, label: str) -> str:
    return next((name for name in folder.split("/")[::-1] if name != label and GROUP_FOLDER.fullmatch(name)), "")


def places_of(root: Path, paths: list[str], class_level: int | None) -> list[FolderMeaning]:
    """What its folders say of each file below `root`."""
    folders = [tuple(path.split("/")[:-1]) for path in paths]
    places = _at_level(root, {*folders}, class_level) if class_level else _places(root, {*folders})
    return [places[folder] for folder in folders]


def split_in(name: str) -> tuple[str, str]:
    """The part (train, val or test) that a folder's name speaks of, if any, and what else the name says.

    >>> [split_in(name) for name in ("Training Set", "val2017", "seg_test", "train_station", "bus")]
    [('train', ''), ('val', ''), ('test', 'seg'), ('train', 'station'), ('', 'bus')]
    """
    words = [re.sub("(?<=.)(set|data|images)$", "", word) for word in words_of(name) if word not in _WRAPPER_WORDS]
    words = [word for word in words if not word.isdecimal()]
    part = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "")
    return part, "_".join(word for word in words if word not in SPLIT_NAMES)


def part_folders(root: Path) -> list[Path]:
    """`root`, and those of its folders that are named like a part of a split."""
    with os.scandir(root) as entries:
        return [root, *sorted(Path(each.path) for each in entries if not each.is_file() and split_in(each.name)[0])]


def _at_level(root: Path, folders: set[Folder], level: int) -> dict[Folder, FolderMeaning]:
    if level > max(map(len, folders)):
        raise InputError(f"{root}: --class-level is {level}, but no image lies that many folders deep")
    places = {}
    for folder in folders:
        parts = [part for part, rest in map(split_in, folder[: level - 1] + folder[level:]) if part and not rest]
        places[folder] = FolderMeaning("".join(folder[level - 1 : level]), "".join(parts[:1]))
    return places


def _children(folders: set[Folder]) -> dict[str, set[Folder]]:
    children = defaultdict(set)
    for folder in filter(None, sorted(folders)):
        children[folder[0]].add(folder[1:])
    return dict(children)


def _places(
    root: Path, folders: set[Folder], parent: str = "", split: str = "", depth: int = 0
) -> dict[Folder, FolderMeaning]:
    """The class and split of each folder that holds images. Folders are given by their parts below `parent`."""
    children, places = _children(folders), {folder: FolderMeaning("", split) for folder in folders if not folder}
    if len(children) == 1 and depth < _MOST_WRAPPERS:
        ((name, below),) = children.items()
        if _is_wrapper(name, below, parent, split):
            found = _places(root, below, name, split, depth + 1)
            return places | {(name, *folder): place for folder, place in found.items()}
    splits = {} if split else _split_folders(root, children)
    if not splits:
        _require_classes(root, children)
    inner = not (split or splits) and all(_has_splits(below) for below in children.values())
    for name, below in children.items():
        if name in splits and not splits[name].label:
            found = _places(root, below, name, splits[name].split)
        elif splits or _UNLABELLED.fullmatch(name) or (split == "test" and [*children] == ["unknown"]):
            found = dict.fromkeys(below, splits.get(name, FolderMeaning("", split)))
        else:
            found = {folder: FolderMeaning(name, split_in(folder[0])[0] if inner else split) for folder in below}
        places |= {(name, *folder): place for folder, place in found.items()}
    return places


def _is_wrapper(name: str, below: set[Folder], parent: str, split: str) -> bool:
    """Whether a folder that has no other beside it only wraps the data, as images/ or an unpacked archive does."""
    part, rest = split_in(name)
    if part and not split and not rest:
        return False
    for _ in range(_MOST_WRAPPERS):
        if len(inner := _children(below)) == 1:
            (below,) = inner.values()
    generic = not _WRAPPER_WORDS.isdisjoint(words_of(name))
    return generic or name == parent or bool(split and part == split) or (not split and _has_splits(below, True))


def _has_splits(folders: set[Folder], among_others: bool = False) -> bool:
    parts = {split_in(folder[0])[0] if folder else "" for folder in folders} - ({""} if among_others else set())
    return "train" in parts and len(parts) > 1 and "" not in parts


def _split_folders(root: Path, children: dict[str, set[Folder]]) -> dict[str, FolderMeaning]:
    """Those folders that are splits and not classes, as train/ is beside test/ and is not beside bus/."""
    named = {name: found for name in children if (found := split_in(name))[0]}
    parts_with = defaultdict(set)
    for part, rest in named.values():
        parts_with[rest].add(part)
    below = {name: {*_children(children[name])} for name in children}
    paired = {rest for rest, parts in parts_with.items() if len(parts) > 1}
    if len(paired) > 1 and not any(below[name] for name in named):  # train_cats, test_cats, train_dogs...
        return {name: FolderMeaning(rest, part) for name, (part, rest) in named.items()}
    alike = any(named[a][0] != named[b][0] and len(below[a] & below[b]) > 1 for a in named for b in named)
    plain = [name for name, (_, rest) in named.items() if not rest or len(children[name]) > 1]
    others = [name for name in children if name not in named and not _UNLABELLED.fullmatch(name)]
    if paired or alike or (plain and not others and len(plain) == len(named)):
        return {
            name: FolderMeaning("", part) for name, (part, rest) in named.items() if rest in paired or name in plain
        }
    if nested := [name for name in plain if not named[name][1] and len(below[name]) > 1]:
        raise InputError(
            f"{root}: {nested[0]} may be a split or a class beside {some(others or [*named])}; "
            "give --class-level 1 if it is a class, or 2 if the folders in it are"
        )
    return {}


def _require_classes(root: Path, children: dict[str, set[Folder]]) -> None:
    """Refuse folders that are likelier to be something else than classes."""
    sets = [name for name, below in children.items() if _has_splits(below, True) and max(map(len, below)) > 1]
    if len(sets) > 1:
        raise InputError(f"{root}: holds several data sets ({some(sets)}); give one of them, or --class-level")
    inner = {name: frozenset(_children(below)) for name, below in children.items() if () not in below}
    parts = [name for name, names in inner.items() if _PART.fullmatch(name) and len(names) > 1]
    if len(inner) == len(children) <= _MOST_PARTS and len(shared := {*inner.values()}) == 1:
        names = shared.pop()  # the same in each: a split under names that mmil does not know, perhaps
        if len(names) > 1 and not any(
            split_in(name)[0] or (re.search(r"\d", name) and names != {"0", "1"}) for name in names
        ):
            parts = [*inner]
    if len(parts) > 1:
        raise InputError(
            f"{root}: {some(parts)} may be classes, or parts of a data set whose classes are "
            f"{some(sorted(inner[parts[0]]))}; choose with --class-level"
        )
    if sets and len(children) > 1:
        raise InputError(f"{root}: {sets[0]} is a data set with its own split; give that folder, or --class-level")
    if results := [name for name in children if _RESULTS.fullmatch(name)]:
        raise InputError(f"{root}: is {results[0]} a class? Give --exclude {results[0]} if not, or --class-level if so")
