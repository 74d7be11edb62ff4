"""Recognise which layout DATA has, and read it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmil.data.annotated_folders import coco_files, metadata_files, read_annotated_folder
from mmil.data.catalog import Bag, Catalog, Image, label_matrix
from mmil.data.class_folders import read_class_folders
from mmil.data.coco import read_coco
from mmil.data.folders import IMAGE_SUFFIXES, Exclusion
from mmil.data.headers import NONE, named_headers
from mmil.data.masks import with_masks_nearby
from mmil.data.options import READING, DataOptions
from mmil.data.path_tables import read_path_table
from mmil.data.voc import is_voc, read_voc
from mmil.data.yolo import is_yolo, read_yolo
from mmil.errors import InputError, some
from mmil.options import flag

Read = Callable[[Path, DataOptions, Exclusion], Catalog]


class Reader(NamedTuple):
    """A layout, the evidence for it, and the options and the roles of --columns that it `takes`."""

    layout: str
    recognises: Callable[[Path], object]
    read: Read
    takes: tuple[str, ...] = ()


def _one_image(path: Path, *_: object) -> Catalog:
    classes, labels = label_matrix([()])
    return Catalog(str(path.absolute().parent), classes, [Bag(path.name, (Image(path.name),))], labels)


def _voc(path: Path, _: DataOptions, exclusion: Exclusion) -> Catalog:
    catalog = with_masks_nearby(read_voc(path))
    return catalog.with_images(lambda image: None if exclusion.leaves_out(image.path, catalog.account) else image)


def _folders(path: Path, options: DataOptions, exclusion: Exclusion) -> Catalog:
    grouped = named_headers(options.get("columns")).get("group") != NONE
    return read_class_folders(path, exclusion, options.get("class_level"), grouped)


def _annotated(files: Callable[[Path], list[Path]], read: Read) -> Read:
    def read_folder(path: Path, options: DataOptions, exclusion: Exclusion) -> Catalog:
        catalog = read_annotated_folder(path, files(path), lambda file: read(file, options, exclusion))
        # Files that only describe the images leave the labels to their folders.
        if not catalog.classes and not options.get("columns"):
            folders = _folders(path, options, exclusion)
            return folders if len(folders.classes) > 1 else catalog
        return catalog

    return read_folder


_AUGMENTED = re.compile(r"(.+)\.rf\.[0-9a-f]{32}\.\w+")
_FIELDS = ("split", "group", "bag")
_COLUMNS = (*_FIELDS, "label", "mask", "label_separator")
# The first that recognises a path reads it.
READERS = (
    Reader("a PASCAL VOC folder", is_voc, _voc),
    Reader("a YOLO data set", is_yolo, lambda path, _, exclusion: read_yolo(path, exclusion)),
    Reader("a folder with COCO files", coco_files, _annotated(coco_files, read_coco), _FIELDS),
    Reader("a folder with metadata", metadata_files, _annotated(metadata_files, read_path_table), _COLUMNS),
    Reader("a folder of images", Path.is_dir, _folders, ("class_level",)),
    Reader("one image", lambda path: path.suffix.lower() in IMAGE_SUFFIXES, _one_image),
    Reader("a COCO file", lambda path: path.suffix.lower() == ".json", read_coco, (*_FIELDS, "images")),
    Reader("a table of paths", Path.exists, read_path_table, (*_COLUMNS, "images")),
)


def read_data(path: Path, options: DataOptions | None = None) -> Catalog:
    """The catalog of DATA in any layout. Its `account` says how it was read."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    options = options or {}
    named, exclusion = named_headers(options.get("columns")), Exclusion(options.get("exclude"))
    by_folders = options.get("class_level") and path.is_dir()
    reader = next(each for each in READERS if each.recognises(path) and (not by_folders or each.read is _folders))
    unusable = [flag(name) for name in READING if options.get(name) and name not in (*reader.takes, "exclude")]
    unusable += [
        f"--columns {role}={named[role]}"
        for role in ("label", "group", "bag", "mask")  # the other roles may be those of --split, --boxes or a corpus
        if role in named and role not in reader.takes and (named[role] != NONE or role == "label")
    ]
    if unusable:
        raise InputError(f"{path}: is {reader.layout}, to which {unusable[0]} does not apply; leave it out")
    catalog = reader.read(path, options, exclusion)
    catalog.account.layout = catalog.account.layout or reader.layout
    exclusion.require_used(path, catalog.paths)
    if not catalog.bags:
        cause = "".join(f" ({entry.name}: {entry.cause})" for entry in catalog.skipped[:1])
        raise InputError(f"{path}: no image is left to use{cause}")
    catalog = catalog if named.get("group") == NONE else _with_augmented_copies_grouped(catalog)
    return with_own_split(catalog, path, options.get("columns"))


def _with_augmented_copies_grouped(catalog: Catalog) -> Catalog:
    """Roboflow's tilted, sheared and zoomed copies of a photo are too unlike for near-copies, but share its name."""
    found = [_AUGMENTED.fullmatch(bag.name) for bag in catalog.bags]
    copies = Counter(each[1] for each in found if each)
    bags = [
        bag._replace(group=each[1]) if each and copies[each[1]] > 1 and not bag.group else bag
        for bag, each in zip(catalog.bags, found, strict=True)
    ]
    return replace(catalog, bags=bags)


def with_own_split(catalog: Catalog, path: Path, columns: str | None) -> Catalog:
    """Drop the data set's split for `--columns split=none`. Refuse one whose test bags have no class that trains."""
    if named_headers(columns).get("split") == NONE:
        return replace(catalog, bags=[bag._replace(split="") for bag in catalog.bags])
    parts, classes = np.array([bag.split for bag in catalog.bags]), np.array(catalog.classes, object)
    train, test = ((catalog.labels[parts == part] > 0).any(axis=0) for part in ("train", "test"))
    if train.any() and test.any() and not (train & test).any():
        raise InputError(
            f"{path}: its test set ({some(classes[test].tolist())}) shares no class with its training set "
            f"({some(classes[train].tolist())}); mend the names, or give --columns split=none to ignore this split"
        )
    return catalog
